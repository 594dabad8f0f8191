"""Where walkers are born."""

import functools

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics.transition import MIDPOINT, drift
from pinn_agent.integral.schedule import Schedule

# Shares of births: on an approach, and in the end at the start. The rest are the survey's.
APPROACHING, STARTING = 0.3, 0.4
EARLY = 60  # rounds in which a wide ridge is found sooner without approaches
RUNS, LENGTH = 512, 80  # of the approaches, in steps


class Sampler:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey

    def draw(self, rng: np.random.Generator, count: int, schedule: Schedule) -> Array:
        """If the aim is to reach a rest and hold it, favour the routes there. They are narrow."""
        x, (first, second) = self.survey.births(rng, count), rng.random((2, count))
        if not self.survey.riccati:
            return x
        if schedule.rounds >= EARLY:
            rows = np.flatnonzero(first < APPROACHING)
            x[rows] = rng.choice(self.approaches, len(rows))
        if len(rows := np.flatnonzero(second < STARTING * schedule.cooled)):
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
    before = drift(problem, x, u, -h, MIDPOINT)[0]
    y = problem.domain.confine(before)
    return y, (problem.domain.clearance(before) >= 0).all((0, 2)) & ~problem.is_taken(y)
