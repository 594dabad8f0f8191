"""A pole hinged on a cart: balancing it, and swinging it up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ctrl_envs.common import Array, Positive

from .system import System

if TYPE_CHECKING:
    from ctrl_envs.drawing.canvas import Canvas

NEAR_ZERO = (-0.05, 0.05)
NEAR_HANGING = (math.pi - 0.05, math.pi + 0.05)


@dataclass(frozen=True, kw_only=True)
class CartPole(System):
    """Keep the pole within 12° of upright (θ = 0). The force on the cart is `gear` times u."""

    names = ("θ", "ω", "y", "v")
    angles = (0,)

    high: Sequence[float] = (math.pi / 15, 10, 2.4, 5)
    start: Sequence[Sequence[float]] = (NEAR_ZERO,) * 4
    max_control: Positive = 3.0
    gear: float = 3.0
    cart_mass: Positive = 1.0
    pole_mass: Positive = 0.1
    half_length: Positive = 1.0
    gravity: float = 9.8

    def dynamics(self, x: Any, u: Any, xp: ModuleType) -> tuple[Any, ...]:
        theta, omega, _, v = x
        sin, cos = xp.sin(theta), xp.cos(theta)
        mass, length = self.cart_mass + self.pole_mass, self.half_length
        lever = self.pole_mass * length / mass
        push = self.gear / mass * u[0] + lever * omega**2 * sin
        alpha = (self.gravity * sin - push * cos) / (4 / 3 * length - lever * cos**2)
        return omega, alpha, v, push - lever * alpha * cos

    def rate(self, x: Any, u: Any, xp: ModuleType) -> Any:
        return 1 + 0 * u[0]

    def draw(self, canvas: "Canvas", x: Array, u: Array) -> None:
        theta, _, y, _ = x
        size = 2 * self.half_length
        left, right = self.lows[2], self.high[2]
        canvas.view(max(1.3 * size, 0.75 * max(-left, right)))
        canvas.rail(left, right)
        canvas.cart((y, 0))
        canvas.link((y, 0), (y + size * math.sin(theta), size * math.cos(theta)))
        canvas.force((y, 0), u[0] / self.max_control)


@dataclass(frozen=True, kw_only=True)
class CartPoleSwingUp(CartPole):
    """Swing the pole up from hanging, and balance it over the middle of the track."""

    high: Sequence[float] = (math.pi, 10, 5, 5)
    start: Sequence[Sequence[float]] = (NEAR_HANGING, *(NEAR_ZERO,) * 3)

    def rate(self, x: Any, u: Any, xp: ModuleType) -> Any:
        theta, omega, y, v = x
        length = self.half_length
        miss = (y + length * xp.sin(theta)) ** 2 + (length * (xp.cos(theta) - 1)) ** 2
        return xp.exp(-miss - 0.01 * (omega**2 + v**2)) - 0.01 * u[0] ** 2

    def draw(self, canvas: "Canvas", x: Array, u: Array) -> None:
        super().draw(canvas, x, u)
        canvas.goal((0, 2 * self.half_length))
