"""Running any policy on a problem, and adding up what it earns."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.compiler import fused
from ctrl_envs.control import ValueFunction
from ctrl_envs.dynamics import Method, Step, draw_noise, step
from ctrl_envs.problem import Problem


class Runs(NamedTuple):
    """Some episodes so far, with a row for each. One that has ended stands still."""

    x: Array
    live: Array
    low: Array  # the extent of the path
    high: Array
    # The steps taken, the sum of their reward rates, the discounted return, and the part of that
    # which walls took. The first two are not in time, so a perfect score is not lost to rounding.
    totals: Array

    @classmethod
    def beginning(cls, x: Array) -> Runs:
        return cls(x, np.ones(len(x), bool), x, x, np.zeros((len(x), 4)))

    def after(self, move: Step, t: Any, rho: float, p: Array | None) -> Runs:
        """One more step, made at the time t. See `rollout` for ∇V, which is p."""
        (y, share, ended, _, penalty), weight, live = move.landing, np.exp(-rho * t), self.live > 0
        gain = move.backup(rho).gain - (0 if p is None else (p * move.shock).sum(1))
        parts = np.stack([share, move.reward / move.h, weight * gain, weight * penalty], 1)
        y, totals = np.where(live[:, None], y, self.x), self.totals + live[:, None] * parts
        return Runs(y, live & ~ended, np.minimum(self.low, y), np.maximum(self.high, y), totals)


def rollout(
    problem: Problem,
    policy: Callable[[Array, float], Array],
    x: Array,
    dt: float,
    steps: range,
    rng: np.random.Generator,
    method: Method = Method.RK4,
    value: ValueFunction | None = None,
) -> Iterator[tuple[Array, Runs]]:
    """Yield the controls of each step and the runs after it, until all have ended.

    Args:
        policy: The controls for some states at a time.
        value: ∇V·noise has mean zero whatever V is, and taking it from a return cancels most luck.
    """
    runs = Runs.beginning(x)
    for k in steps:
        heed_deadline()
        u, noise = policy(runs.x, k * dt), draw_noise(problem, rng, len(x))
        slopes = value(runs.x)[1] if value and noise else None
        yield u, (runs := _advance(problem, runs, u, k * dt, dt, method, noise, slopes))
        if not runs.live.any():
            return


@fused
def _advance(
    problem: Problem, runs: Runs, u: Array, t: float, dt: float, how: Method, noise: Any, p: Any
) -> Runs:
    return runs.after(step(problem, runs.x, u, dt, how, noise), t, problem.discount_rate, p)
