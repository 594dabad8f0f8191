"""States from which a peak can be reached, found by running the dynamics backwards from it.

Around an unstable goal they form a thin ridge of V, on which hardly any random state would fall.
Backwards in time the unstable modes are the stable ones, so a run keeps to the ridge by itself.
"""

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT, drift
from ctrl_envs.model.survey import Survey
from ctrl_envs.tracing import fused

RUNS, LENGTH = 512, 80
HOLD = 1.3


def approaches(survey: Survey) -> Array:
    problem, rng = survey.problem, np.random.default_rng(0)
    x, u = rng.choice(survey.peaks, RUNS), problem.control_set.sample(rng, RUNS)
    restless, trail, live = 10 ** rng.uniform(-HOLD, 0, (RUNS, 1)), [x], np.ones(RUNS, bool)
    for _ in range(LENGTH):
        u = np.where(rng.random((RUNS, 1)) < restless, problem.control_set.sample(rng, RUNS), u)
        x, free = _step_back(problem, x, u, survey.h)
        live &= free
        trail.append(x[live])
    return np.concatenate(trail)


@fused
def _step_back(problem: Problem, x: Array, u: Array, h: float) -> tuple[Array, Array]:
    """Where the state was a time h ago, and whether it could have been there."""
    before = drift(problem, x, u, -h, MIDPOINT)[0]
    y = problem.domain.confine(before)
    return y, (problem.domain.clearance(before) >= 0).all((0, 2)) & ~problem.is_taken(y)
