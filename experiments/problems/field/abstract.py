"""Test problems of the optimal control literature, which model nothing in particular."""

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, from_one_start


def bryson_denham() -> FieldCase:
    """A mass must turn back short of a wall, which the best path rides."""
    return from_one_start(
        (0, 1),
        3.8602,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0]),
        cost=lambda x, u: u[:, 0] ** 2 / 2,
        final_reward=lambda x: -500 * (x[:, 0] ** 2 + (x[:, 1] + 1) ** 2),
        states=[Interval(-0.1, 1 / 9, ("open", "wall")), Interval(-1.2, 1.2, "open")],
        controls=[Interval(-10, 10)],
        horizon=1,
    )


def cubed_force() -> FieldCase:
    """A small force costs more than a large one for part of the time, so the best one switches."""
    return from_one_start(
        (1, 0),
        1.5902,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0] ** 3),
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2 + u[:, 0] ** 2,
        states=[Interval(-1.5, 1.5, "open")] * 2,
        controls=[Interval(-2, 2)],
        horizon=8,
    )


def long_horizon(horizon: float) -> FieldCase:
    """All that matters happens in the first and the last few units of time."""
    return from_one_start(
        (1.5,),
        1.6446,
        dynamics=lambda x, u: u - x[:, :1],
        cost=lambda x, u: (x[:, 0] ** 2 + u[:, 0] ** 2) / 2,
        final_reward=lambda x: -50 * (x[:, 0] - 1) ** 2,
        states=[Interval(-2, 2)],
        controls=[Interval(-5, 5)],
        horizon=horizon,
    )


def two_ends() -> FieldCase:
    """Either of two places will do, and it starts midway."""
    problem = Problem(
        dynamics=lambda x, u: u,
        cost=lambda x, u: u[:, 0] ** 2 / 2,
        final_reward=lambda x: -((abs(x[:, 0]) - 1) ** 2),
        states=[Interval(-2, 2, "open")],
        controls=[Interval(-2, 2)],
        horizon=1,
        discount_rate=0,
    )
    return FieldCase(problem, {(0,): 1 / 3})


def van_der_pol() -> FieldCase:
    """Calm an oscillator whose speed has a floor (Vassiliadis, Sargent and Pantelides 1994)."""

    def dynamics(x: Array, u: Array) -> Array:
        speed, place, _ = x.T
        return columns((1 - place**2) * speed - place + u[:, 0], speed)

    return from_one_start(
        (0, 1),
        2.9539,
        dynamics=dynamics,
        cost=lambda x, u: (x[:, :2] ** 2).sum(1) + u[:, 0] ** 2,
        states=[Interval(-0.4, 1, ("wall", "open")), Interval(-1.2, 1.2, "open")],
        controls=[Interval(-0.3, 1)],
        horizon=5,
    )


def fuller() -> FieldCase:
    """The best control switches infinitely often before the mass comes to rest (Fuller 1960)."""
    return from_one_start(
        (0, 1),
        0.26839,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0]),
        cost=lambda x, u: x[:, 0] ** 2,
        states=[Interval(-1.5, 1.5, "open")] * 2,
        controls=[Interval(-1, 1)],
    )


def rayleigh() -> FieldCase:
    """Quench a tunnel diode's oscillation (Jacobson and Mayne 1970)."""

    def dynamics(x: Array, u: Array) -> Array:
        current, rate, _ = x.T
        return columns(rate, rate * (1.4 - 0.14 * rate**2) - current + 4 * u[:, 0])

    return from_one_start(
        (-5, -5),
        29.376,
        dynamics=dynamics,
        cost=lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(-6, 6, "open")] * 2,
        controls=[Interval(-8, 8)],
        horizon=2.5,
    )


def moving_limit() -> FieldCase:
    """The speed has a ceiling that dips as time passes (Jacobson and Lele 1969)."""
    return from_one_start(
        (0, -1),
        0.16982,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0] - x[:, 1]),
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2 + 0.005 * u[:, 0] ** 2,
        obstacle=lambda x: 8 * (x[:, 2] - 0.5) ** 2 - 0.5 - x[:, 1],
        states=[Interval(-0.5, 0.5, "open"), Interval(-1.2, 0.5, "open")],
        controls=[Interval(-20, 20)],
        horizon=1,
    )


def robbins() -> FieldCase:
    """Three integrators, whose best path touches a wall infinitely often (Robbins 1980)."""
    return from_one_start(
        (1, -2, 0),
        19.433,
        dynamics=lambda x, u: columns(x[:, 1], x[:, 2], u[:, 0]),
        cost=lambda x, u: 3 * x[:, 0] + u[:, 0] ** 2 / 2,
        states=[Interval(0, 1.5, ("wall", "open")), *[Interval(-3, 3, "open")] * 2],
        controls=[Interval(-15, 15)],
        horizon=10,
    )


def three_modes() -> FieldCase:
    """Switch among three linear systems, above a floor (Egerstedt, Wardi and Axelsson 2006)."""

    def dynamics(x: Array, u: Array) -> Array:
        (a, b, _), k = x.T, u[:, 0]
        first, second, third = k * (k - 1) / 2, 1 - k**2, k * (k + 1) / 2  # one of them is 1
        return columns(
            -first * a + second * (a + b) + third * (a - b),
            first * (a + 2 * b) + second * (a - 2 * b) + third * (a + b),
        )

    return from_one_start(
        (0.5, 0.5),
        0.99556,
        dynamics=dynamics,
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2,
        states=[Interval(0.4, 1.5, ("wall", "open")), Interval(0, 1.5, "open")],
        controls=[Choices([-1, 0, 1])],
        horizon=1,
    )


def yeo() -> FieldCase:
    """A forced system whose best control is nearly singular (Yeo 1980, as in Luus 2000)."""

    def dynamics(x: Array, u: Array) -> Array:
        return columns(x[:, 1], 16 * x[:, 3] - 8 - x[:, 2] * u[:, 0], u[:, 0])

    def cost(x: Array, u: Array) -> Array:
        a, b, c, t = x.T
        return a**2 + b**2 + 0.0005 * (b + 16 * t - 8 - 0.1 * c * u[:, 0] ** 2) ** 2

    return from_one_start(
        (0, -1, -np.sqrt(5)),
        0.11925,
        dynamics=dynamics,
        cost=cost,
        states=[Interval(-0.5, 0.5, "open"), Interval(-1.2, 1.2, "open"), Interval(-3, 3)],
        controls=[Interval(-4, 10)],
        horizon=1,
    )
