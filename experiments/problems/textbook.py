"""Textbook problems, each with wrong solutions whose residual is zero too."""

import numpy as np
from scipy.optimize import brentq

from ctrl_envs import Angle, Choices, Interval, Problem
from ctrl_envs.common import Array
from experiments.problems.case import Case, lqr


def two_exits(epsilon: float = 0) -> Case:
    """Walk to the nearer exit or the richer one (Munos 2000). V has a kink between the two.

    With `epsilon`, V is the solution of the viscous equation.
    """
    rho = -np.log(0.3)
    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: np.zeros(len(x)),
        states=[Interval(0, 1, "exit")],
        controls=[Choices([-1, 1])],
        discount_rate=rho,
        exit_reward=lambda x: 1 + x,
    )
    if not epsilon:
        return Case(
            problem,
            lambda x: np.maximum(0.3**x, 2 * 0.3 ** (1 - x))[:, 0],
            rough=lambda x: abs(x[:, 0] - 0.212142) < 0.05,
        )
    b, a = np.sort(np.roots([epsilon, 1, -rho]))

    def rise(s: Array) -> Array:  # from a minimum at s = 0
        return (a * np.exp(b * s) - b * np.exp(a * s)) / (a - b)

    if rise(np.array(1.0)) > 2:
        c = brentq(lambda c: rise(1 - c) - 2 * rise(c), 0, 0.5)
        return Case(problem, lambda x: rise(abs(x[:, 0] - c)) / rise(c))
    share = (2 - np.exp(b)) / (np.exp(a) - np.exp(b))
    return Case(problem, lambda x: (share * np.exp(a * x) + (1 - share) * np.exp(b * x))[:, 0])


def binding_wall() -> Case:
    """Drive right and rest against the wall. Only the wall picks V among smooth solutions."""
    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: x,
        states=[Interval(0, 1)],
        controls=[Interval(-1, 1)],
        discount_rate=1,
    )
    return Case(problem, lambda x: (x + 1 - np.exp(x - 1))[:, 0])


def ring() -> Case:
    """Take the short way round to the angle 2, which from some states crosses the seam."""

    def distance(x: Array) -> Array:
        return abs((x[:, 0] - 2 + np.pi) % (2 * np.pi) - np.pi)

    def value(x: Array) -> Array:
        s = distance(x)
        return (np.cos(s) + np.sin(s) + np.exp(-s)) / 2

    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: np.cos(x - 2),
        states=[Angle()],
        controls=[Interval(-1, 1)],
        discount_rate=1,
    )
    return Case(problem, value, rough=lambda x: distance(x) > 0.9 * np.pi)


def scalar_lqr() -> Case:
    """An unstable line. The Riccati equation's other root has zero residual too."""
    return lqr([[1]], [[1]], 0.5)


def double_integrator() -> Case:
    """Optimal paths leave the box, so its edges pay the exact value."""
    return lqr([[0, 1], [0, 0]], [[0], [1]], 0.5, states=[Interval(-1, 1, "exit")] * 2)


def converse() -> Case:
    """Nonlinear and undiscounted, built backwards from V (Vamvoudakis and Lewis 2010)."""

    def gain(x: Array) -> Array:
        return np.cos(2 * x[:, 0]) + 2

    def dynamics(x: Array, u: Array) -> Array:
        (a, b), g = x.T, gain(x)
        return np.column_stack([b - a, -a / 2 - b * (1 - g**2) / 2 + g * u[:, 0]])

    problem = Problem(
        dynamics=dynamics,
        reward=lambda x, u: -(x**2).sum(1) - u[:, 0] ** 2,
        states=[Interval(-1, 1)] * 2,
        controls=[Interval(-3, 3)],
        discount_rate=0,
    )
    return Case(problem, lambda x: -(x**2) @ [0.5, 1], lambda x: -gain(x)[:, None] * x[:, 1:])


CASES = (two_exits, binding_wall, ring, scalar_lqr, double_integrator, converse)
