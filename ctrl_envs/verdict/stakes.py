"""What a loss is measured against. V's range will not do, since a penalty may set that."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.scoring import PUSH

FLOOR = 0.1  # of what is usually at stake: the least that is, even at the goal
AT_GOAL = 0.005  # half-widths


class Stakes(NamedTuple):
    each: Array
    usual: float  # at the problem's own starts


def stakes_of(survey: Survey, best: Array, penalties: Array, usual: Array) -> Stakes:
    """From some starts' best returns, and their least penalties. `usual` picks out some rows.

    It is a return's distance from the goal's own. That may be out of all reach, so where returns
    have one sign, and zero is thus a natural level, it is no more than their distance from zero.
    """
    each = abs(survey.top - best)
    safe = penalties <= PUSH * each
    low, high = np.quantile(best[safe | ~safe.any()], [0, 1])
    if min(-low, high) <= FLOOR * (high - low):
        each = np.minimum(each, abs(best))
    some = each[usual[safe[usual] | ~safe[usual].any()]]
    some = some[some > 1000 * survey.rounding]
    typical = float(np.median(some)) if len(some) else survey.spread
    return Stakes(np.maximum(each, FLOOR * typical), typical)


def usual_starts(survey: Survey, drawn: Array, rng: np.random.Generator) -> Array:
    """Some of the problem's own, but states from anywhere for any that are at the goal."""
    domain = survey.plant.domain
    gaps = abs(domain.between(drawn[:, None], survey.rests) / domain.half).max(2)
    return np.where((gaps < AT_GOAL).any(1)[:, None], survey.plant.sample(rng, len(drawn)), drawn)
