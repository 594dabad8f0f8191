"""Judging a policy during training, on starts that no final score uses."""

import math
from typing import NamedTuple

import numpy as np

from ctrl_envs.analysis.curvature import ValueFunction
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.scoring.lifetime import HORIZON, lifetimes
from ctrl_envs.scoring.rollout import Policy

STARTS, STEPS = 64, 500
TOLERANCE = 0.03  # on the mean gap from V to the returns, as a share of V's range
PUSH = 0.01  # the least penalty, in the same terms, that counts as pushing through a wall


class Outcome(NamedTuple):
    returns: Array  # discounted, from each start
    penalties: Array  # the part of each that was lost to walls
    perfect: bool  # no policy could have earned more

    @property
    def score(self) -> float:
        return float(self.returns.mean())


def shortfalls(gaps: Array, penalties: Array, span: float) -> Array:
    """Gaps in value as shares of V's range.

    What walls cost a doomed run is large by design, and only its order of magnitude matters.
    """
    shares = np.maximum(abs(gaps) - 0.9 * penalties, 0) / (span + penalties)
    worst = np.argsort(-shares)[: borderline(penalties > PUSH * span)]
    shares[worst] = np.minimum(shares[worst], 0.3)
    return shares


def borderline(doomed: Array) -> int:
    """How many starts may lie so near the jump where doom begins that the least error decides."""
    return math.ceil(doomed.sum() / 12)


def validate(
    survey: Survey, policy: Policy, dt: float | None = None, value: ValueFunction | None = None
) -> Outcome:
    """By default, dt is as fine as can be afforded, and no coarser than the survey's finest."""
    problem, rho = survey.plant, survey.plant.discount_rate
    finest = survey.h * survey.refinement
    interval = dt or min(finest, max(problem.dt, HORIZON * survey.memory / STEPS))
    if not dt and interval / 2 <= problem.dt <= interval:  # which is then affordable
        interval = problem.dt
    limit = round(3 * STEPS * min(max(finest / interval, 1), 4))  # shorter steps get as far
    runs = lifetimes(
        problem, lambda x, *_: policy(x, interval), starts(survey), interval, limit, value=value
    )
    # Where ending can pay more than staying, the ceiling is not known.
    known = rho > 0 and survey.top <= survey.best_rate / rho + survey.rounding
    known &= not problem.horizon and not problem.diffusion and not any(problem.scales.payouts)
    perfect = known and runs.returns.mean() >= survey.top - 1000 * survey.rounding
    return Outcome(runs.returns, runs.penalties, bool(perfect))


def trial(survey: Survey) -> Array:
    """What a verdict depends on, besides the policy and the problem's equations."""
    return np.append(starts(survey), [survey.problem.dt, survey.problem.discount_rate])


def starts(survey: Survey) -> Array:
    # A spawned stream is apart from any that an integer seed gives, as in `evaluate`.
    return survey.problem.sample_starts(np.random.default_rng(0).spawn(1)[0], STARTS)
