"""The whole discounted return of a policy, however long the discount takes to run out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.dynamics import annuity
from ctrl_envs.problem import Problem

from .rollout import Runs

# Takes some of the runs through some steps: their row numbers and states, and the steps' numbers.
Stretch = Callable[[Array, Array, range], Runs]

HORIZON = 5  # in units of 1/ρ, whatever the episode's length: a slow drift to failure must show
MAX_STEPS = 250_000
WINDOW = 20  # steps over which a run is judged to have settled


class Lifetimes(NamedTuple):
    """A row for each run."""

    returns: Array
    penalties: Array  # the part of the return that was lost to walls and obstacles
    low: Array  # (B, n): the extent of the path
    high: Array
    last: Array  # where it stopped
    ended: Array


def lifespan(problem: Problem) -> float:
    """The longest that a run need be followed for."""
    return problem.horizon or HORIZON * problem.scales.timescale


def lifetimes(
    problem: Problem,
    stretch: Stretch,
    x: Array,
    dt: float,
    limit: int,
    length: int = WINDOW,
    settled: float = 1e-3,
    steady: float = math.inf,
) -> Lifetimes:
    """Run from each state until it ends or settles, or for `limit` steps.

    A run has settled when at its present pace, in the problem's timescale, it would move less than
    `settled` half-widths of the box, and its reward rate would change by less than `steady` times
    the range that it has had. Unless it has ended, it is taken to go on at its latest rate, and the
    longer that counts for, the steadier it must be. Paces and rates are over `length` steps.
    """
    domain, rho, timescale = problem.domain, problem.discount_rate, problem.scales.timescale
    out = Lifetimes(
        np.zeros(len(x)), np.zeros(len(x)), x.copy(), x.copy(), x.copy(), np.zeros(len(x), bool)
    )
    longest = min(HORIZON / rho if rho else math.inf, problem.horizon or math.inf)
    windows = math.ceil(min(longest / dt, limit) / length)
    rows, for_ever = np.arange(len(x)), math.inf if rho else problem.duration
    span, rates = length * dt, np.tile([np.inf, -np.inf, 0], (len(x), 1))  # least, most, latest
    lasting = max(timescale, annuity(rho, problem.horizon or for_ever))
    for window in range(windows):
        runs = stretch(rows, x, steps := range(window * length, (window + 1) * length))
        moved = abs(domain.between(x, runs.x) / domain.half).max(1) / span
        (least, most, before), rate = rates[rows].T, runs.totals[:, 1]
        rates[rows] = np.stack([np.minimum(least, rate), np.maximum(most, rate), rate], 1)
        change = abs(rate - before) / span * math.exp(-rho * steps.stop * dt) / steady
        still = (moved * timescale < settled) & (change * lasting <= np.ptp(rates[rows, :2], 1))
        still &= window > 0 and not problem.noises
        x, over = runs.x, ~runs.live | still | (window == windows - 1)
        left: Any = problem.horizon - x[:, -1] if problem.horizon else for_ever
        # What is left, as a multiple of this window.
        tail = (cut := runs.live & over) * annuity(rho, left) / annuity(rho, span)
        earned, lost = runs.totals.T[2:] * (1 + math.exp(-rho * span) * tail)
        out.returns[rows] += earned
        out.penalties[rows] += lost
        if problem.horizon and cut.any():
            final = np.column_stack([x[cut, :-1], np.full(cut.sum(), problem.horizon)])
            weights = np.exp(-rho * (steps.stop * dt + left[cut]))
            out.returns[rows[cut]] += weights * problem.payout(final)
        if not problem.diffusion or rho * window * span < 1:  # noise gets anywhere in the end
            out.low[rows] = np.minimum(out.low[rows], runs.low)
            out.high[rows] = np.maximum(out.high[rows], runs.high)
        out.last[rows], out.ended[rows] = x, ~runs.live
        rows, x = rows[~over], np.asfortranarray(x[~over])
        if not len(rows):
            break
    return out
