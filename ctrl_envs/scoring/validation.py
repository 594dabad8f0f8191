"""Judging a policy during training, on starts that no final score uses."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.dynamics import Method

from .lifetime import HORIZON, lifetimes
from .rollout import Runs, rollout

STARTS, STEPS = 64, 500
PUSH = 0.01  # of what is at stake: the least penalty that counts as pushing through a wall


class Validation(NamedTuple):
    """One policy's runs from the validation starts."""

    returns: Array  # discounted
    penalties: Array  # the part of each that was lost to walls
    perfect: bool  # no policy could have earned more
    errors: Array  # V less the returns, if there is a V
    gap: float  # their mean size, as a share of V's range

    @property
    def score(self) -> float:
        return float(self.returns.mean())


def is_safe(penalties: Array, span: float) -> Array:
    """The runs to judge by. Doomed ones say little, and their penalties swamp the rest."""
    safe = penalties < PUSH * span
    return safe | ~safe.any()


def shortfalls(gaps: Array, penalties: Array, span: float) -> Array:
    """Gaps in value as shares of V's range.

    What walls cost a doomed run is large by design, and only its order of magnitude matters.
    """
    shares = np.maximum(abs(gaps) - 0.9 * penalties, 0) / (span + penalties)
    worst = np.argsort(-shares)[: borderline(penalties > PUSH * span)]
    shares[worst] = np.minimum(shares[worst], 0.3)
    return shares


def value_range(returns: Array, penalties: Array, spread: float) -> float:
    """Over the runs that are not doomed, and at least `spread`."""
    safe = returns[penalties < PUSH * spread]
    return max(float(np.ptp(safe)) if len(safe) else 0, spread)


def borderline(doomed: Array) -> int:
    """How many starts may lie so near the jump where doom begins that the least error decides."""
    return math.ceil(doomed.sum() / 12)


def validate(
    survey: Survey, act: Callable, dt: float | None = None, value: Any = None, spread: float = 1
) -> Validation:
    """Run act(x, dt). By default dt is as fine as can be afforded, up to the survey's finest.

    With a V, `spread` is about how far below the top a typical state's value lies.
    """
    problem, rho, x = survey.plant, survey.plant.discount_rate, validation_starts(survey)
    finest = survey.h * survey.refinement
    interval = dt or min(finest, max(problem.dt, HORIZON * survey.memory / STEPS))
    if not dt and interval / 4 <= problem.dt <= interval:  # which is then affordable
        interval = problem.dt
    limit = round(3 * STEPS * min(max(finest / interval, 1), 4))  # shorter steps get as far
    limit *= 10 if problem.horizon else 1  # what happens near it matters, however far off it is
    rng = np.random.default_rng(0)

    def stretch(_: Array, x: Array, steps: range) -> Runs:
        how = interval, steps, rng, Method.MIDPOINT, value
        return deque(rollout(problem, lambda x, _: act(x, interval), x, *how), 1)[0][1]

    returns, penalties, *_ = lifetimes(problem, stretch, x, interval, limit)
    # Where ending can pay more than staying, the ceiling is not known.
    known = rho > 0 and survey.top <= survey.best_rate / rho + survey.rounding
    known &= not problem.horizon and not problem.diffusion and not any(problem.scales.payouts)
    perfect = known and returns.mean() >= survey.top - 1000 * survey.rounding
    errors = value(x)[0] - returns if value else 0 * returns
    gaps = shortfalls(errors, penalties, value_range(returns, penalties, spread))
    return Validation(returns, penalties, bool(perfect), errors, float(gaps.mean()))


def validation_starts(survey: Survey) -> Array:
    # A spawned stream is apart from any that an integer seed gives, as in `evaluate`.
    return survey.starts(np.random.default_rng(0).spawn(1)[0], STARTS)
