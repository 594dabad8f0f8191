"""Where walkers are born."""

import functools

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics import Method, drift
from ctrl_envs.problem import Problem
from pinn_agent.training import Schedule

ROUTE_STATES = 1024
RUNS, LENGTH = 512, 80  # of the approaches, in steps


class Sampler:
    """
    Attributes:
        routes: States on the controller's latest runs, or before there are any, starts.
    """

    def __init__(self, survey: Survey, rng: np.random.Generator) -> None:
        self.survey, self.routes = survey, survey.starts(rng, ROUTE_STATES)

    def draw(self, rng: np.random.Generator, count: int, schedule: Schedule) -> Array:
        survey, problem, tuning = self.survey, self.survey.problem, schedule.tuning
        distance = tuning.nearest * (tuning.farthest / tuning.nearest) ** rng.random((count, 1))
        x = rng.normal(rng.choice(self.routes, count), distance * problem.domain.half)
        which = rng.random(count)

        aimed = bool(problem.target or survey.riccati or len(survey.rests))
        goals = survey.rests if len(survey.rests) else survey.peaks
        approaching = survey.riccati and schedule.rounds >= tuning.approach_after
        for share, draw in (
            (tuning.at_start, survey.starts),
            (tuning.at_large, self._at_large),
            (tuning.at_goal * aimed, functools.partial(survey.around, goals)),
            (tuning.approaching * bool(approaching), self._approaching),
        ):
            if len(rows := np.flatnonzero((which >= 0) & (which < share))):
                x[rows] = draw(rng, len(rows))
            which -= share
        x = survey.dispersed(rng, problem.domain.reflect(x))
        return x[~problem.is_taken(x)]

    def _at_large(self, rng: np.random.Generator, count: int) -> Array:
        """V changes fastest near a horizon, so half are at every scale of the time left."""
        survey, x = self.survey, self.survey.problem.sample(rng, count)
        if horizon := survey.problem.horizon:
            scales = (1 + (horizon - survey.lead) / survey.h) ** rng.random(count // 2)
            x[: count // 2, -1] = horizon - survey.h * (scales - 1)
        return x

    def _approaching(self, rng: np.random.Generator, count: int) -> Array:
        return rng.choice(self.approaches, count)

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
