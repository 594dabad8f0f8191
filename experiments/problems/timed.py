"""Minimum-time and finite-horizon problems."""

from typing import Any

import numpy as np

from ctrl_envs import Angle, Interval, Problem
from ctrl_envs.common import Array
from ctrl_envs.envs import as_problem
from experiments.problems.case import Case, Field

RADIUS = 0.02  # of the targets that stand for a point


def time_to_disc(x: Array, radius: float = RADIUS) -> Array:
    """The rocket car's least time: the least, over points on the circle, of a bang-bang path's."""
    best, (a, v) = np.full(len(x), np.inf), x.T
    for angle in np.linspace(0, 2 * np.pi, 720, endpoint=False):
        goal, arrival = radius * np.cos(angle), radius * np.sin(angle)
        for u in (-1, 1):  # the first thrust, which reverses at the speed `turn`
            with np.errstate(invalid="ignore"):
                root = np.sqrt(u * (goal - a) + (v**2 + arrival**2) / 2)
            for turn in (root, -root):
                first, second = u * (turn - v), u * (turn - arrival)
                best = np.where((first >= 0) & (second >= 0), np.fmin(best, first + second), best)
    return best * (np.hypot(a, v) > radius)


def rocket_car() -> Case:
    """Compared on [-1, 1]², whose optimal paths stay in the box."""
    problem = as_problem("RocketCar-CT-v0")
    return Case(problem, lambda x: -time_to_disc(x), compared=lambda x: abs(x).max(1) <= 1)


def finite_horizon(weight: float = 2) -> Case:
    """A scalar LQR on t in [0, 1], whose final reward is -weight · x²."""

    def gain(x: Array) -> Array:
        w = np.tanh(1 - x[:, 1:])
        return (weight + w) / (1 + weight * w)

    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: -(x[:, 0] ** 2) - u[:, 0] ** 2,
        states=[Interval(-1, 1)],
        controls=[Interval(-2, 2)],
        discount_rate=0,
        horizon=1,
        final_reward=lambda x: -weight * x[:, 0] ** 2,
    )
    return Case(problem, lambda x: -gain(x)[:, 0] * x[:, 0] ** 2, lambda x: -gain(x) * x[:, :1])


def free_finish() -> Case:
    return finite_horizon(0)


def _travel(speed: Field, size: float, radius: float, **parts: Any) -> Problem:
    """Choose a heading, to reach a disc about the origin in the least time."""
    parts.setdefault("target", lambda x: np.hypot(*x.T) - radius)
    return Problem(
        dynamics=lambda x, u: speed(x) * np.hstack([np.cos(u), np.sin(u)]),
        cost=lambda x, u: np.ones(len(x)),
        states=[Interval(-size, size)] * 2,
        controls=[Angle()],
        discount_rate=0,
        **parts,
    )


def circle() -> Case:
    return Case(_travel(lambda x: np.ones((len(x), 1)), 3, 1), lambda x: np.hypot(*x.T) - 1)


def speed_gradient() -> Case:
    """The speed is 2 + y, so rays are arcs of circles (Fomel, Luo and Zhao 2009)."""
    return Case(
        _travel(lambda x: 2 + x[:, 1:], 1, RADIUS),
        lambda x: np.arccosh(1 + (x**2).sum(1) / (4 * (2 + x[:, 1]))) - RADIUS / 2,
    )


def detour() -> Case:
    """A round obstacle, whose shadow is reached by two tangents and an arc."""
    goal, radius, size = np.array([-1.2, 0]), 0.6, 0.1

    def value(x: Array) -> Array:
        far, near = np.hypot(*x.T), np.hypot(*goal)
        apart = np.arccos((x @ goal / (far * near)).clip(-1, 1))
        arc = apart - np.arccos(np.minimum(radius / far, 1)) - np.arccos(radius / near)
        around = np.sqrt(abs(far**2 - radius**2)) + np.sqrt(near**2 - radius**2) + radius * arc
        return np.where(arc > 0, around, np.hypot(*(x - goal).T)) - size

    problem = _travel(
        lambda x: np.ones((len(x), 1)),
        2,
        size,
        target=lambda x: np.hypot(*(x - goal).T) - size,
        obstacle=lambda x: np.hypot(*x.T) - radius,
    )
    return Case(problem, value)


CASES = (rocket_car, finite_horizon, free_finish, circle, speed_gradient, detour)
