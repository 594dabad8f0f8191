"""Problems of other kinds, which were written after the defaults had been fixed."""

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array
from experiments.problems.case import Case, lqr


def growth() -> Case:
    """Ramsey's model. Consumption is linear in capital when risk aversion is capital's share."""
    share, wear, rho = 0.5, 0.1, 0.04
    rate = (rho + wear * (1 - share)) / share  # c = rate · k
    problem = Problem(
        dynamics=lambda k, c: k**share - wear * k - c,
        reward=lambda k, c: c ** (1 - share) / (1 - share),
        states=[Interval(1, 30)],
        controls=[Interval(0.01, 8)],
        discount_rate=rho,
    )
    return Case(
        problem,
        lambda k: rate**-share * (k[:, 0] ** (1 - share) / (1 - share) + 1 / rho),
        lambda k: rate * k,
    )


def fishery() -> Case:
    """Harvest is linear in effort, so reach the golden-rule stock as fast as possible, and stay."""
    rho, most = 0.1, 1.5
    golden = (1 - rho) / 2

    def value(x: Array) -> Array:
        stock, t = x[:, :1], np.linspace(0, 1, 401)
        effort = most * (stock > golden)
        rise = 1 - effort  # the stock is logistic on either side
        arrival = np.log(golden * (rise - stock) / (stock * (rise - golden))) / rise
        path = rise / (1 + (rise / stock - 1) * np.exp(-rise * arrival * t))
        caught = np.trapezoid(effort * path * np.exp(-rho * arrival * t), arrival * t)
        return caught + np.exp(-rho * arrival[:, 0]) * golden * (1 - golden) / rho

    problem = Problem(
        dynamics=lambda x, u: x * (1 - x) - u * x,
        reward=lambda x, u: u * x,
        states=[Interval(0.05, 1)],
        controls=[Interval(0, most)],
        discount_rate=rho,
    )
    return Case(problem, value)


def coupled_actuators() -> Case:
    """Three states and two controls, whose costs are correlated."""
    a, b = [[0, 1, 0], [-2, 0.3, 1], [0.5, 0, -1]], [[0, 0], [1, 0.5], [0, 1]]
    box, controls = [Interval(-1, 1, "open")] * 3, [Interval(-8, 8)] * 2
    return lqr(a, b, 0.2, r=[[1, 0.6], [0.6, 1]], states=box, controls=controls)


def quartic_effort() -> Case:
    """No discount, and a quartic cost of control: the slope of V is 4 (x² / 3)^(3/4) for x > 0."""
    problem = Problem(
        dynamics=lambda x, u: u,
        cost=lambda x, u: x**2 + u**4,
        states=[Interval(-2, 2)],
        controls=[Interval(-2, 2)],
        discount_rate=0,
    )
    return Case(problem, lambda x: 1.6 * 3**-0.75 * abs(x[:, 0]) ** 2.5)


def escape() -> Case:
    """Leave a rectangle in the least time, by compass moves. V has ridges along the bisectors."""
    size = np.array([2.0, 1.0])

    def value(x: Array) -> Array:
        return (size - abs(x)).min(1)

    problem = Problem(
        dynamics=lambda x, u: u,
        cost=lambda x, u: np.ones(len(x)),
        states=[Interval(-half, half, "terminal") for half in size],
        controls=[Choices([-1, 0, 1])] * 2,
        discount_rate=0,
    )

    def rough(x: Array) -> Array:
        near = np.sort(np.hstack([size - x, size + x]), 1)
        return near[:, 1] - near[:, 0] < 0.2

    return Case(problem, value, rough=rough)


CASES = (growth, fishery, coupled_actuators, quartic_effort, escape)
