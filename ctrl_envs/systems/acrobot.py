"""Two links with a motor only at the elbow (Sutton and Barto's acrobot)."""

import math
from dataclasses import dataclass
from typing import Any

from ctrl_envs.common import Array, Positive
from ctrl_envs.drawing import Canvas

from .system import Bounds, Pairs, System


@dataclass(frozen=True, kw_only=True)
class Acrobot(System):
    """Swing both links upright and hold them. a1 = 0 hangs, and a2 is measured from link 1."""

    names = ("a1", "a2", "w1", "w2")
    angles = (0, 1)

    high: Bounds = (math.pi, math.pi, 12.57, 28.27)
    start: Pairs = ((-0.1, 0.1),) * 4
    max_control: Positive = 5.0
    dt: float = 0.005
    duration: float = 25.0
    mass1: Positive = 1.0
    mass2: Positive = 1.0
    length1: Positive = 1.0
    length2: Positive = 1.0
    centre1: float = 0.5  # from a link's joint to its centre of mass
    centre2: float = 0.5
    inertia1: Positive = 1.0  # about that centre
    inertia2: Positive = 1.0
    gravity: float = 9.8

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        a1, a2, w1, w2 = x
        m1, m2, l1, c1, c2 = self.mass1, self.mass2, self.length1, self.centre1, self.centre2
        cos, sin = m2 * l1 * c2 * xp.cos(a2), m2 * l1 * c2 * xp.sin(a2)
        # The mass matrix [[d11, d12], [d12, d22]] times the accelerations equals the torques.
        d22 = self.inertia2 + m2 * c2**2
        d12 = d22 + cos
        d11 = self.inertia1 + m1 * c1**2 + m2 * l1**2 + d22 + 2 * cos
        weight1 = (m1 * c1 + m2 * l1) * self.gravity * xp.sin(a1)
        weight2 = m2 * c2 * self.gravity * xp.sin(a1 + a2)
        torque1 = sin * w2 * (w2 + 2 * w1) - weight1 - weight2
        torque2 = u[0] - sin * w1**2 - weight2
        det = d11 * d22 - d12**2
        return w1, w2, (d22 * torque1 - d12 * torque2) / det, (d11 * torque2 - d12 * torque1) / det

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        a1, a2, w1, w2 = x
        l1, l2 = self.length1, self.length2
        across = l1 * xp.sin(a1) + l2 * xp.sin(a1 + a2)
        below = l1 * xp.cos(a1) + l2 * xp.cos(a1 + a2) + (l1 + l2)
        return xp.exp(-(across**2) - below**2 - 0.01 * (w1**2 + w2**2)) - 1e-4 * u[0] ** 2

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        a1, a2, l1, l2 = x[0], x[1], self.length1, self.length2
        elbow = l1 * math.sin(a1), -l1 * math.cos(a1)
        tip = elbow[0] + l2 * math.sin(a1 + a2), elbow[1] - l2 * math.cos(a1 + a2)
        canvas.view(1.2 * (l1 + l2))
        canvas.goal((0, l1 + l2))
        canvas.link((0, 0), elbow)
        canvas.link(elbow, tip)
        canvas.torque(elbow, u[0] / self.max_control)
