"""Poles hinged on a cart: balancing one, and swinging up one or a chain of two."""

import math
from dataclasses import dataclass
from typing import Any

from ctrl_envs.common import Array, Positive
from ctrl_envs.drawing import Canvas

from .regulator import Regulator
from .system import Bounds, Pairs, System

NEAR_ZERO = (-0.05, 0.05)
NEAR_HANGING = (math.pi - 0.05, math.pi + 0.05)


def _draw_cart(canvas: Canvas, system: System, y: float, height: float) -> None:
    left, right = system.lows[2], system.high[2]
    canvas.view(max(1.3 * height, 0.75 * max(-left, right)))
    canvas.rail(left, right)
    canvas.cart((y, 0))


@dataclass(frozen=True, kw_only=True)
class CartPole(System):
    """Keep the pole within 12° of upright (θ = 0). The force on the cart is `gear` times u."""

    names = ("θ", "ω", "y", "v")
    angles = (0,)

    high: Bounds = (math.pi / 15, 10, 2.4, 5)
    start: Pairs = (NEAR_ZERO,) * 4
    max_control: Positive = 3.0
    gear: float = 3.0
    cart_mass: Positive = 1.0
    pole_mass: Positive = 0.1
    half_length: Positive = 1.0
    gravity: float = 9.8

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        theta, omega, _, v = x
        sin, cos = xp.sin(theta), xp.cos(theta)
        mass, length = self.cart_mass + self.pole_mass, self.half_length
        lever = self.pole_mass * length / mass
        push = self.gear / mass * u[0] + lever * omega**2 * sin
        alpha = (self.gravity * sin - push * cos) / (4 / 3 * length - lever * cos**2)
        return omega, alpha, v, push - lever * alpha * cos

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        return 1 + 0 * u[0]

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        theta, _, y, _ = x
        size = 2 * self.half_length
        _draw_cart(canvas, self, y, size)
        canvas.link((y, 0), (y + size * math.sin(theta), size * math.cos(theta)))
        canvas.force((y, 0), u[0] / self.max_control)


@dataclass(frozen=True, kw_only=True)
class CartPoleSwingUp(CartPole):
    """Swing the pole up from hanging, and balance it over the middle of the track."""

    high: Bounds = (math.pi, 10, 5, 5)
    start: Pairs = (NEAR_HANGING, *(NEAR_ZERO,) * 3)

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        theta, omega, y, v = x
        length = self.half_length
        miss = (y + length * xp.sin(theta)) ** 2 + (length * (xp.cos(theta) - 1)) ** 2
        return xp.exp(-miss - 0.01 * (omega**2 + v**2)) - 0.01 * u[0] ** 2

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        super().draw(canvas, x, u)
        canvas.goal((0, 2 * self.half_length))


@dataclass(frozen=True, kw_only=True)
class DoubleCartPole(Regulator):
    """Swing both links up, and balance them over the middle of the track. u is the force.

    Both angles are from upright. A link has no mass except at its tip.
    """

    names = ("a1", "a2", "y", "w1", "w2", "v")
    angles = (0, 1)
    control_weight = 0.0002
    hover = (0.0,)
    high: Bounds = (math.pi, math.pi, 3, 20, 25, 8)
    start: Pairs = (NEAR_HANGING,) * 2 + (NEAR_ZERO,) * 4
    max_control: Positive = 20.0
    cart_mass: Positive = 0.5
    mass1: Positive = 0.5
    mass2: Positive = 0.5
    length1: Positive = 0.6
    length2: Positive = 0.6
    gravity: float = 9.81

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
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

    def squared_distance(self, x: Any, xp: Any) -> Any:
        _, _, _, w1, w2, v = x
        across, up = self._joints(x, xp)[-1]
        return across**2 + (up - self.length1 - self.length2) ** 2 + 0.01 * (w1**2 + w2**2 + v**2)

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        cart, elbow, tip = self._joints(x, math)
        _draw_cart(canvas, self, x[2], size := self.length1 + self.length2)
        canvas.goal((0, size))
        canvas.link(cart, elbow)
        canvas.link(elbow, tip)
        canvas.force(cart, u[0] / self.max_control)

    def _joints(self, x: Any, xp: Any) -> tuple[tuple[Any, Any], ...]:
        """Where the cart, the elbow and the tip are."""
        a1, a2, y, l1, l2 = x[0], x[1], x[2], self.length1, self.length2
        elbow = y + l1 * xp.sin(a1), l1 * xp.cos(a1)
        return (y, 0), elbow, (elbow[0] + l2 * xp.sin(a2), elbow[1] + l2 * xp.cos(a2))
