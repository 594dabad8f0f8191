"""A pendulum with too weak a motor to lift it directly."""

import math
from dataclasses import dataclass
from typing import Any

from ctrl_envs.common import Array, Positive
from ctrl_envs.drawing import Canvas

from .system import Bounds, Pairs, System


@dataclass(frozen=True, kw_only=True)
class Pendulum(System):
    """Swing a uniform rod upright (θ = 0) and hold it there. u is the torque at the pivot."""

    names = ("θ", "ω")
    angles = (0,)

    high: Bounds = (math.pi, 10)
    start: Pairs = ((-math.pi, math.pi), (-3, 3))
    max_control: Positive = 2.0
    mass: Positive = 1.0
    length: Positive = 1.0
    gravity: float = 10.0

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        theta, omega = x
        inertia = self.mass * self.length**2 / 3
        weight = self.mass * self.gravity * self.length / 2
        return omega, (weight * xp.sin(theta) + u[0]) / inertia

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        theta, omega = x
        return xp.exp(2 * (xp.cos(theta) - 1) - 0.01 * omega**2) - 0.01 * u[0] ** 2

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        size = self.length
        canvas.view(1.3 * size)
        canvas.goal((0, size))
        canvas.link((0, 0), (-size * math.sin(x[0]), size * math.cos(x[0])))
        canvas.torque((0, 0), u[0] / self.max_control)
