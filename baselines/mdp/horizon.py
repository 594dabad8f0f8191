"""Backward induction."""

from collections.abc import Callable

import numpy as np

from baselines.mdp.bellman import Bellman
from baselines.mdp.model import reserve
from baselines.mdp.solution import Solution
from baselines.mdp.tolerance import RELATIVE, SPREAD, reported
from ctrl_envs.common import Array


def induct(
    operator: Callable[[int], Bellman], horizon: int, final: Array, tolerance: float | None
) -> Solution:
    """V[t] = T V[t + 1] from V[horizon] = final, where `operator(t)` is T at time t."""
    states = len(final)
    reserve(16 * (horizon + 1) * states, f"a horizon of {horizon:,} with {states:,} states")
    values, policy = np.empty((horizon + 1, states)), np.empty((horizon, states), int)
    values[horizon] = final
    error, bound, size = 0.0, 0.0, float(np.abs(final).max())
    for t in reversed(range(horizon)):
        bellman = operator(t)
        backup = bellman(values[t + 1])
        values[t], policy[t] = backup.values, bellman.policy
        error = bellman.gamma * error + backup.error
        bound, size = max(bound, error), max(size, backup.most, -backup.least)
    if tolerance is None:  # nothing stops early, so each value is as close as its rounding allows
        aim = RELATIVE * np.minimum(size, SPREAD * abs(values[0]).min())
        tolerance = reported(aim, bound <= RELATIVE * size, bound)
    return Solution(values, policy, bound, tolerance, horizon)
