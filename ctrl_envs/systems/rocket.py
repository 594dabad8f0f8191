"""A railway car with a rocket at each end."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_envs.common import Array, Positive
from ctrl_envs.drawing import Canvas

from .system import Bounds, Pairs, System


@dataclass(frozen=True, kw_only=True)
class RocketCar(System):
    """Stop at the origin in the least time. u is the acceleration, and the box has walls.

    Attributes:
        radius: Of the disc of positions and speeds that counts as stopped.
    """

    names = ("position", "speed")
    angles = ()
    edge = "wall"

    high: Bounds = (2, 2)
    start: Pairs = ((-1, 1), (-1, 1))
    max_control: Positive = 1.0
    dt: float = 0.01
    duration: float = 10.0
    discount_rate: float = 0.0
    radius: Positive = 0.02

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        return x[1], u[0]

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        return 0 * u[0] - 1

    def target(self, x: Array) -> Array:
        return np.hypot(x[:, 0], x[:, 1]) - self.radius

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        left, right = self.lows[0], self.high[0]
        canvas.view(0.8 * max(-left, right))
        canvas.rail(left, right)
        canvas.cart((x[0], 0))
        canvas.goal((0, 0))
        canvas.force((x[0], 0), u[0] / self.max_control)
