"""Infections, fish, insects and cells."""

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, Start, columns, from_one_start

OUTBREAK = 0.999, 1e-5


def epidemic(start: Start | None = None) -> FieldCase:
    """Lock down as little as keeps the infected within the hospitals' capacity. Time is in days."""

    def dynamics(x: Array, u: Array) -> Array:
        infections = 0.25 * (1 - u[:, 0]) * x[:, 0] * x[:, 1]
        return columns(-infections, infections - 0.1 * x[:, 1])

    problem = Problem(
        dynamics=dynamics,
        cost=lambda x, u: u[:, 0] ** 2 + 2 * x[:, 1],
        states=[Interval(0, 1), Interval(0, 0.02)],
        controls=[Interval(0, 0.7)],
        discount_rate=1 / 365,
        start=[(x, x) for x in start] if start else None,
    )
    best: dict[Start, float] = {(0.99, 0.001): 42.382, (0.9, 0.015): 36.803, (0.7, 0.01): 14.329}
    return FieldCase(problem, {start: (best | {OUTBREAK: 39.489})[start]} if start else best)


def fishing() -> FieldCase:
    """Fish or do not, to bring predators and prey to a balance (Sager 2005)."""

    def dynamics(x: Array, u: Array) -> Array:
        prey, predators, _ = x.T
        return x[:, :2] * columns(1 - predators - 0.4 * u[:, 0], prey - 1 - 0.2 * u[:, 0])

    return from_one_start(
        (0.5, 0.7),
        1.34408,
        dynamics=dynamics,
        cost=lambda x, u: ((x[:, :2] - 1) ** 2).sum(1),
        states=[Interval(0, 2.5)] * 2,
        controls=[Choices([0, 1])],
        horizon=12,
    )


def insect_colony() -> FieldCase:
    """Raise workers, and at the right moment only queens (Macevicz and Oster 1976)."""
    return from_one_start(
        (1, 0),
        42.305,
        dynamics=lambda x, u: columns(
            (0.5 * u[:, 0] - 0.1) * x[:, 0], (1 - u[:, 0]) * x[:, 0] - 0.05 * x[:, 1]
        ),
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 1],
        states=[Interval(0, 60), Interval(0, 60)],
        controls=[Interval(0, 1)],
        horizon=10,
    )


def chemotherapy() -> FieldCase:
    """Hold down a tumour that grows by Gompertz's law (Fister and Panetta 2003)."""
    return from_one_start(
        (0.975,),
        20.573,
        dynamics=lambda x, u: -x[:, :1] * (0.3 * np.log(x[:, :1]) + 0.45 * u),
        cost=lambda x, u: 3 * x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(0.05, 1)],
        controls=[Interval(0, 3)],
        horizon=20,
    )
