"""Problems whose value function is known in closed form, for tests and experiments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_continuous_are

from ctrl_envs import Angle, Choices, Interval, Problem
from ctrl_envs.model.checks import Array


class Case(NamedTuple):
    problem: Problem
    value: Callable[[Array], Array]

    def error(self, value: Callable[[Array], Array]) -> float:
        """The largest gap between `value` and the exact V, as a share of V's range."""
        domain = self.problem.domain
        x = np.vstack([domain.sample(np.random.default_rng(0), 4000), domain.low, domain.high])
        exact = self.value(x)
        return float(abs(value(x) - exact).max() / np.ptp(exact))


def two_exits() -> Case:
    """Walk to the nearer exit or the richer one (Munos 2000). V has a kink between the two."""
    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: np.zeros(len(x)),
        states=[Interval(0, 1, "exit")],
        controls=[Choices([-1, 1])],
        discount_rate=-np.log(0.3),
        exit_reward=lambda x: 1 + x,
    )
    return Case(problem, lambda x: np.maximum(0.3**x, 2 * 0.3 ** (1 - x))[:, 0])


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

    def value(x: Array) -> Array:
        s = abs((x[:, 0] - 2 + np.pi) % (2 * np.pi) - np.pi)
        return (np.cos(s) + np.sin(s) + np.exp(-s)) / 2

    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: np.cos(x - 2),
        states=[Angle()],
        controls=[Interval(-1, 1)],
        discount_rate=1,
    )
    return Case(problem, value)


def scalar_lqr() -> Case:
    """An unstable line. The Riccati equation's other root has zero residual too."""
    return _lqr(np.ones((1, 1)), np.ones((1, 1)), exits=False)


def double_integrator() -> Case:
    """Optimal paths leave the box, so its edges pay the exact value."""
    return _lqr(np.array([[0.0, 1], [0, 0]]), np.array([[0.0], [1]]), exits=True)


def _lqr(a: Array, b: Array, exits: bool, rho: float = 0.5) -> Case:
    n, m = b.shape
    p = solve_continuous_are(a - rho / 2 * np.eye(n), b, np.eye(n), np.eye(m))

    def value(x: Array) -> Array:
        return -((x @ p) * x).sum(1)

    problem = Problem(
        dynamics=lambda x, u: x @ a.T + u @ b.T,
        reward=lambda x, u: -(x**2).sum(1) - (u**2).sum(1),
        states=[Interval(-1, 1, "exit" if exits else "wall")] * n,
        controls=[Interval(-3, 3)] * m,
        discount_rate=rho,
        exit_reward=value if exits else None,
    )
    return Case(problem, value)


CASES = {
    case.__name__: case for case in (two_exits, binding_wall, ring, scalar_lqr, double_integrator)
}
