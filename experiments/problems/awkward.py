"""Problems written as users write them: in odd units, stiff, rough, or with doomed states."""

from typing import Any

import numpy as np

from ctrl_envs import Interval, Problem
from ctrl_envs.common import Array
from experiments.problems.case import Case, lqr

GAIN = (1.9 + np.sqrt(1.9**2 + 4)) / 2  # the Riccati root of `slow_lq`, 2.3293


def slow_lq(**changes: Any) -> Case:
    """An unstable line with a slow discount, a wide control range, and any `changes`."""
    parts: dict[str, Any] = {
        "dynamics": lambda x, u: x + u,
        "reward": lambda x, u: -(x**2) - u**2,
        "states": [Interval(-2, 2)],
        "controls": [Interval(-10, 10)],
        "discount_rate": 0.1,
    }
    return Case(Problem(**parts | changes), lambda x: -GAIN * x[:, 0] ** 2, lambda x: -GAIN * x)


def odd_units() -> Case:
    """Two copies of it, in units eight orders apart, and with the reward rescaled and offset."""
    unit = np.array([1e4, 1e-4])
    problem = Problem(
        dynamics=lambda x, u: x + unit * u,
        reward=lambda x, u: 1e6 * (1000 - ((x / unit) ** 2 + u**2).sum(1)),
        states=[Interval(-2 * size, 2 * size) for size in unit],
        controls=[Interval(-10, 10)] * 2,
        discount_rate=0.1,
    )
    return Case(
        problem, lambda x: 1e6 * (1e4 - GAIN * ((x / unit) ** 2).sum(1)), lambda x: -GAIN * x / unit
    )


def weak_control() -> Case:
    """States beyond ±1 cannot stay inside. Near 0 the bound on u does not matter."""
    return slow_lq(controls=[Interval(-1, 1)])._replace(compared=lambda x: abs(x[:, 0]) < 0.4)


def narrow_well() -> Case:
    """The constant -2 has zero residual almost everywhere."""
    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: -1.0 * (abs(x) > 0.05),
        states=[Interval(-2, 2)],
        controls=[Interval(-1, 1)],
        discount_rate=0.5,
    )
    return Case(
        problem,
        lambda x: 2 * np.expm1(-np.maximum(abs(x[:, 0]) - 0.05, 0) / 2),
        rough=lambda x: abs(x[:, 0]) < 0.15,
    )


def two_goals() -> Case:
    """Halfway between them, V has a kink and the controller must pick a side."""

    def value(x: Array) -> Array:
        distance = abs(abs(x[:, 0]) - 1)
        return -distance - np.expm1(-distance)

    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: -abs(abs(x) - 1),
        states=[Interval(-2, 2)],
        controls=[Interval(-1, 1)],
        discount_rate=1,
    )
    return Case(problem, value, rough=lambda x: abs(x[:, 0]) < 0.2)


def saving() -> Case:
    """Log utility, an income of 1 and no borrowing. Consumption falls at the rate ρ, to 1."""
    rho, c = 0.05, np.linspace(1, 5, 40_001)
    wealth = (c - 1 - np.log(c)) / rho

    def control(x: Array) -> Array:
        return np.interp(x, wealth, c)

    problem = Problem(
        dynamics=lambda x, u: 1 - u,
        reward=lambda x, u: np.log(u),
        states=[Interval(0, 20)],
        controls=[Interval(0.1, 5)],
        discount_rate=rho,
    )
    return Case(problem, lambda x: (np.log(control(x)) + 1 / control(x) - 1)[:, 0] / rho, control)


def stiff_motor() -> Case:
    """The current follows the control a thousand times as fast as the speed does."""
    a, b = [[-1, 1], [0, -1000]], [[0], [1000]]
    return lqr(a, b, 0.1, q=np.diag([1, 0]), controls=[Interval(-1, 1)])


def open_edges() -> Case:
    """Optimal paths leave the region of interest."""
    return lqr([[0, 1], [0, 0]], [[0], [1]], 0.5, states=[Interval(-1, 1, "open")] * 2)


CASES = (slow_lq, odd_units, weak_control, narrow_well, two_goals, saving, stiff_motor, open_edges)
