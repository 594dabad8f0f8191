"""Two links in a chain, hinged on a cart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ctrl_envs.common import Array, Positive

from .cartpole import NEAR_HANGING, NEAR_ZERO
from .regulator import Regulator

if TYPE_CHECKING:
    from ctrl_envs.drawing.canvas import Canvas


@dataclass(frozen=True, kw_only=True)
class DoubleCartPole(Regulator):
    """Swing both links up, and balance them over the middle of the track. u is the force.

    Both angles are from upright. A link has no mass except at its tip.
    """

    names = ("a1", "a2", "y", "w1", "w2", "v")
    angles = (0, 1)
    control_weight = 0.0002

    high: Sequence[float] = (math.pi, math.pi, 3, 20, 25, 8)
    start: Sequence[Sequence[float]] = (NEAR_HANGING,) * 2 + (NEAR_ZERO,) * 4
    max_control: Positive = 20.0
    cart_mass: Positive = 0.5
    mass1: Positive = 0.5
    mass2: Positive = 0.5
    length1: Positive = 0.6
    length2: Positive = 0.6
    gravity: float = 9.81

    @property
    def hover(self) -> tuple[float, ...]:
        return (0.0,)

    def dynamics(self, x: Any, u: Any, xp: ModuleType) -> tuple[Any, ...]:
        a1, a2, _, w1, w2, v = x
        m0, m1, m2, l1, l2 = self.cart_mass, self.mass1, self.mass2, self.length1, self.length2
        sin1, cos1, sin, cos = xp.sin(a1), xp.cos(a1), xp.sin(a2 - a1), xp.cos(a2 - a1)
        # A massless link pulls only along itself, with the tension that keeps its length.
        share, whirl = m2 / (m1 + m2), l2 * w2**2
        stretch = l1 * w1**2 + share * cos * whirl - self.gravity * cos1 - sin1 * u[0] / m0
        tension1 = stretch / ((1 - share * cos**2) / m1 + sin1**2 / m0)
        tension2 = share * (m1 * whirl + tension1 * cos)
        push = (u[0] + tension1 * sin1) / m0
        alpha1 = (self.gravity * sin1 - push * cos1 + tension2 / m1 * sin) / l1
        return w1, w2, v, alpha1, -tension1 * sin / (m1 * l2), push

    def squared_distance(self, x: Any, xp: ModuleType) -> Any:
        _, _, _, w1, w2, v = x
        across, up = self._joints(x, xp)[-1]
        return across**2 + (up - self.length1 - self.length2) ** 2 + 0.01 * (w1**2 + w2**2 + v**2)

    def draw(self, canvas: "Canvas", x: Array, u: Array) -> None:
        cart, elbow, tip = self._joints(x, math)
        size, left, right = self.length1 + self.length2, self.lows[2], self.high[2]
        canvas.view(max(1.3 * size, 0.75 * max(-left, right)))
        canvas.rail(left, right)
        canvas.cart(cart)
        canvas.goal((0, size))
        canvas.link(cart, elbow)
        canvas.link(elbow, tip)
        canvas.force(cart, u[0] / self.max_control)

    def _joints(self, x: Any, xp: ModuleType) -> tuple[tuple[Any, Any], ...]:
        """Where the cart, the elbow and the tip are."""
        a1, a2, y, l1, l2 = x[0], x[1], x[2], self.length1, self.length2
        elbow = y + l1 * xp.sin(a1), l1 * xp.cos(a1)
        return (y, 0), elbow, (elbow[0] + l2 * xp.sin(a2), elbow[1] + l2 * xp.cos(a2))
