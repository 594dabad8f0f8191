"""The whole discounted return of a policy, however long the discount takes to run out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis.curvature import ValueFunction
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics.transition import MIDPOINT, Method, annuity, draw_noise, step
from ctrl_envs.problem.problem import Problem

# The controls of some of the runs: their states, their row numbers and the time -> (B, m).
Pilot = Callable[[Array, Array, float], Array]

HORIZON = 5  # in units of 1/ρ, whatever the episode's length: a slow drift to failure must show
WINDOW = 20  # steps over which a run is judged to have settled


class Lifetimes(NamedTuple):
    """A row for each run."""

    returns: Array
    penalties: Array  # the part of the return that was lost to walls and obstacles
    low: Array  # (B, n): the extent of the path
    high: Array

    def rows(self, which: Any) -> "Lifetimes":
        return Lifetimes(*(part[which] for part in self))


def lifetimes(
    problem: Problem,
    pilot: Pilot,
    x: Array,
    dt: float,
    limit: int,
    method: Method = MIDPOINT,
    settled: float = 1e-3,
    value: ValueFunction | None = None,
) -> Lifetimes:
    """Run from each state until it ends or settles, or for `limit` steps.

    A run has settled when at its present pace it would move less than `settled` half-widths of the
    box in the problem's timescale. Unless it has ended, it is taken to go on at its latest rate.

    Any noise is the same at each call. ∇V·noise has mean zero whatever `value` is, and taking it
    from the return cancels most of the luck.
    """
    domain, rho = problem.domain, problem.discount_rate
    out = Lifetimes(np.zeros(len(x)), np.zeros(len(x)), x.copy(), x.copy())
    longest = min(HORIZON / rho if rho else math.inf, problem.horizon or math.inf)
    limit *= 10 if problem.horizon else 1  # what happens near it matters, however far off it is
    windows = math.ceil(min(longest / dt, limit) / WINDOW)
    rows, for_ever = np.arange(len(x)), math.inf if rho else problem.duration
    rng, slopes = np.random.default_rng(0), None
    problem.recheck()
    for window in range(windows):
        began, live, low, high, totals = x, np.ones(len(x), bool), x, x, np.zeros((len(x), 4))
        for k in range(window * WINDOW, (window + 1) * WINDOW):
            noise, u = draw_noise(problem, rng, len(x)), pilot(x, rows, k * dt)
            slopes = value(x)[1] if value and problem.diffusion else None
            x, live, low, high, totals = _advance(
                problem, x, live, low, high, totals, u, k * dt, dt, method, noise, slopes
            )
            if not live.any():
                break
        earned, lost, rate, drain = totals.T
        time = (window + 1) * WINDOW * dt
        moved = abs(domain.between(began, x) / domain.half).max(1) / (WINDOW * dt)
        still = (moved * problem.scales.timescale < settled) & (
            window > 0 and not problem.diffusion
        )
        over = ~live | still | (window == windows - 1)
        left = problem.horizon - x[:, -1] if problem.horizon else for_ever
        tail = (live & over) * math.exp(-rho * time) * annuity(rho, left) / WINDOW
        out.returns[rows] += earned + tail * (rate - drain)
        if problem.horizon and (cut := live & over).any():
            final = np.column_stack([x[cut, :-1], np.full(cut.sum(), problem.horizon)])
            out.returns[rows[cut]] += np.exp(-rho * (time + left))[cut] * problem.payout(final)
        out.penalties[rows] += lost + tail * drain
        if (
            not problem.diffusion or rho * window * WINDOW * dt < 1
        ):  # noise gets anywhere in the end
            out.low[rows] = np.minimum(out.low[rows], low)
            out.high[rows] = np.maximum(out.high[rows], high)
        rows, x = rows[~over], np.asfortranarray(x[~over])
        if not len(rows):
            break
    return out


@fused
def _advance(problem: Problem, x: Array, *given: Any) -> tuple[Array, ...]:
    """One step of the live runs. `totals` holds what was earned and lost, and those two rates."""
    live, low, high, totals, u, time, dt, method, noise, slopes = given
    rho, live, move = problem.discount_rate, live > 0, step(problem, x, u, dt, method, noise)
    y, _, ended, _, penalty = move.landing
    luck = 0 if slopes is None else (slopes * move.shock).sum(1)
    weight, y = live * np.exp(-rho * time), np.where(live[:, None], y, x)
    parts = weight * (move.discounted(rho) - luck), weight * penalty, move.rate, penalty / dt
    return y, live & ~ended, np.minimum(low, y), np.maximum(high, y), totals + np.stack(parts, 1)
