"""Value iteration and policy iteration, which differ only in what they do between backups."""

import math
from collections import deque

import numpy as np

from baselines.mdp import kernels
from baselines.mdp.bellman import Backup, Bellman
from baselines.mdp.evaluation import Evaluator
from baselines.mdp.model import EPSILON, fits
from baselines.mdp.solution import Solution, goal
from ctrl_envs.common.checks import Array

PATIENCE = 30  # iterations without progress, at the level of rounding errors
# The share of the residual that evaluation leaves, while the policy changes and once it does not.
ROUGH, CLOSE = 0.1, 0.005


class ValueIteration:
    """v ← T v, stopped by MacQueen's bounds.

    If T v - v lies between `low` and `high`, then V - T v lies between γ / (1 - γ) times each, and
    so does the greedy policy's value less T v. This holds however v was found, so nothing that a
    subclass does between backups can make the bound false.
    """

    def __init__(self, bellman: Bellman) -> None:
        self.bellman, self.gamma = bellman, bellman.gamma

    def run(self, tolerance: float | None, limit: int) -> Solution:
        """Stop at the tolerance, at `limit` iterations, or when rounding allows no progress."""
        v, reach = self.bellman.chain.rewards.flatten(), self.gamma / (1 - self.gamma)
        count, narrowest, idle = 0, math.inf, 0
        while True:
            backup, count = self.bellman(v), count + 1
            shift, span = reach * (backup.low + backup.high) / 2, backup.high - backup.low
            size = max(backup.most + shift, -backup.least - shift)
            rounding = backup.error / (1 - self.gamma)
            rounding += 4 * EPSILON * (reach * max(backup.high, -backup.low) + size)
            bound, wanted = reach * span / 2 + rounding, goal(tolerance, size)
            idle = 0 if span < narrowest else idle + (span <= 4 * rounding)
            narrowest = min(narrowest, span)
            futile = idle > PATIENCE or (rounding > wanted and span <= 2 * backup.error)
            if bound <= wanted or count >= limit or futile:
                return Solution(backup.values + shift, self.bellman.policy, bound, wanted, count)
            enough = max((wanted - rounding) * (1 - self.gamma), backup.error / 2, 1e-300)
            v = self._advance(v, backup, enough)

    def _advance(self, v: Array, backup: Backup, enough: float) -> Array:
        """The next v. A residual within ±`enough` would end the run."""
        return backup.values


class PolicyIteration(ValueIteration):
    """Evaluates each greedy policy, roughly at first and more closely as the policy settles."""

    def __init__(self, bellman: Bellman) -> None:
        super().__init__(bellman)
        self._evaluate, self._loosest = Evaluator(bellman.chain, self.gamma), math.inf
        # With more actions a flood costs more, so it waits for longer.
        self._spans: deque[float] = deque(maxlen=3 + len(bellman.model.table.actions) // 3)
        self._flooded = False
        self._predecessors: tuple[Array, Array] | None = None

    def _advance(self, v: Array, backup: Backup, enough: float) -> Array:
        spans, span = self._spans, backup.high - backup.low
        spans.append(span)
        if len(spans) == spans.maxlen and span > spans[0] / 2 and backup.changes:
            spans.clear()
            return self._flood(v, backup.values)
        # This falls whatever happens, so the method tends to exact policy iteration, which ends.
        self._loosest = 0.9 * min(self._loosest, 10 * span)
        target = min(span * (ROUGH if backup.changes else CLOSE), self._loosest)
        return self._evaluate(backup.values, self.gamma * backup.mean, max(target, enough))

    def _flood(self, v: Array, backed_up: Array) -> Array:
        """Sweep every action in place, since a backup carries news of a reward by only one step.

        The states' own order is tried first. After that the sweep spreads backwards from the
        states that have just gained most, which finds its way through a maze.
        """
        table, order = self.bellman.model.table, np.arange(len(v), dtype=np.uint32)
        if self._flooded and self._predecessors is None and fits(table.matrix_bytes):
            into = table.matrix().tocsc()
            self._predecessors = into.indptr, into.indices % len(v)
        if self._predecessors is not None:
            gain = backed_up - v
            reached = gain >= (gain.min() + gain.max()) / 2
            count = np.count_nonzero(reached)
            order[:count] = np.flatnonzero(reached)
            count = kernels.spread(*self._predecessors, reached, order, count)
            order[count:] = np.flatnonzero(~reached)
        self._flooded = True
        kernels.flood(*table.arguments, self.gamma, backed_up, order)
        return backed_up
