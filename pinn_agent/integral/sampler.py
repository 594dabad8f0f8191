"""Where walkers are born."""

import functools

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics import Method, drift
from ctrl_envs.problem import Problem
from pinn_agent.training import Schedule

RUNS, LENGTH = 512, 80  # of the approaches, in steps


class Sampler:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey

    def draw(self, rng: np.random.Generator, count: int, schedule: Schedule) -> Array:
        """If the aim is to reach a rest and hold it, favour the routes there. They are narrow."""
        x, (first, second) = self.survey.births(rng, count), rng.random((2, count))
        if not self.survey.riccati:
            return x
        if schedule.rounds >= schedule.tuning.approach_after:
            rows = np.flatnonzero(first < schedule.tuning.approaching)
            x[rows] = rng.choice(self.approaches, len(rows))
        if len(rows := np.flatnonzero(second < schedule.tuning.starting * schedule.cooled)):
            x[rows] = self.survey.problem.sample_starts(rng, len(rows))
        return x

    @functools.cached_property
    def approaches(self) -> Array:
        """States from which a peak can be reached, by running f backwards under random controls.

        Around an unstable goal they form a thin ridge of V, on which hardly any random state
        falls. Backwards in time the unstable modes are the stable ones, so a run keeps to it.
        """
        survey, problem, rng = self.survey, self.survey.problem, np.random.default_rng(0)
        x, u = rng.choice(survey.peaks, RUNS), problem.control_set.sample(rng, RUNS)
        fickle, trail, live = 20 ** -rng.random((RUNS, 1)), [x], np.ones(RUNS, bool)
        for _ in range(LENGTH):
            u = np.where(rng.random((RUNS, 1)) < fickle, problem.control_set.sample(rng, RUNS), u)
            x, possible = _step_back(problem, x, u, survey.h)
            live &= possible
            trail.append(x[live])
        return np.concatenate(trail)


@fused
def _step_back(problem: Problem, x: Array, u: Array, h: float) -> tuple[Array, Array]:
    """Where the state was a time h ago, and whether it could have been there."""
    before = drift(problem, x, u, -h, Method.MIDPOINT)[0]
    y = problem.domain.confine(before)
    return y, ~problem.domain.beyond(before) & ~problem.is_taken(y)
