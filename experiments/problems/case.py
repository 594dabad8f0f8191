"""A problem whose solution is known, and how far an agent is from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_continuous_are

from ctrl_envs import Interval, Problem
from ctrl_envs.common import Array

Field = Callable[[Array], Array]


class Case(NamedTuple):
    problem: Problem
    value: Field
    control: Field | None = None  # where it is smooth
    rough: Field | None = None  # marks the states near a kink
    compared: Field | None = None  # marks the states where the solution is known; by default all

    def states(self) -> Array:
        problem = self.problem
        x = np.vstack([problem.sample(np.random.default_rng(0), 4000), problem.domain.region])
        return x[self.compared(x)] if self.compared else x

    def gaps(self, value: Field) -> Array:
        """From `value` to the exact V at each of `states`, as a share of V's range."""
        exact = self.value(x := self.states())
        return abs(value(x) - exact) / np.ptp(exact)

    def error(self, value: Field) -> float:
        return float(self.gaps(value).max())

    def errors(self, agent: Any) -> dict[str, float]:
        """The mean and largest errors of V, and the largest of u, as shares of their ranges."""
        x, gaps = self.states(), self.gaps(agent.value)
        rough = self.rough(x) if self.rough else np.zeros(len(x), bool)
        found = {"mean": gaps.mean(), "smooth": gaps[~rough].max()}
        if rough.any():
            found["kink"] = gaps[rough].max()
        if self.control:
            x = x[~rough & ~self.problem.is_over(x)]
            exact = self.control(x)
            spans = np.where(np.ptp(exact, axis=0) > 0, np.ptp(exact, axis=0), abs(exact[0]))
            found["control"] = (abs(agent.control(x) - exact) / spans).max()
        return {name: float(error) for name, error in found.items()}


def lqr(a: Any, b: Any, rho: float, *, q: Any = None, r: Any = None, **parts: Any) -> Case:
    """dx/dt = Ax + Bu with reward -(x'Qx + u'Ru). An exit pays the exact value."""
    a, b = np.array(a, float), np.array(b, float)
    n, m = b.shape
    q, r = np.eye(n) if q is None else np.array(q), np.eye(m) if r is None else np.array(r)
    p = solve_continuous_are(a - rho / 2 * np.eye(n), b, q, r)

    def value(x: Array) -> Array:
        return -((x @ p) * x).sum(1)

    parts = {"states": [Interval(-1, 1)] * n, "controls": [Interval(-3, 3)] * m} | parts
    problem = Problem(
        dynamics=lambda x, u: x @ a.T + u @ b.T,
        reward=lambda x, u: -((x @ q) * x).sum(1) - ((u @ r) * u).sum(1),
        discount_rate=rho,
        exit_reward=value if parts["states"][0].edge == "exit" else None,
        **parts,
    )
    return Case(problem, value, lambda x: -x @ np.linalg.solve(r, b.T @ p).T)
