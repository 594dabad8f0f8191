"""A horizon so far off that the best path waits for it, at a state of rest."""

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Problem


def without_time(problem: Problem) -> Problem | None:
    """With no horizon, if nothing else ends, discounts or disturbs it, or reads the time."""
    ends = problem.target or problem.domain.endings.sum() > 1
    if (
        not problem.horizon
        or ends
        or problem.discount_rate
        or problem.diffusion
        or problem.obstacle
    ):
        return None

    def at_first(x: Array) -> Array:
        return np.hstack([x, 0 * x[:, :1]])

    x, u = problem.probes()
    if any(not np.array_equal(g(x, u), g(at_first(x[:, :-1]), u)) for g in (problem.f, problem.r)):
        return None
    return Problem(
        dynamics=lambda x, u: problem.f(at_first(x), u)[:, :-1],
        reward=lambda x, u: problem.r(at_first(x), u),
        states=problem.states[:-1],
        controls=problem.controls,
        discount_rate=0,
    )
