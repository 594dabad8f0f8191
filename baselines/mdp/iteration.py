"""Value iteration and policy iteration, which differ only in what they do between backups."""

import math
from collections import deque

import numpy as np

from baselines.mdp import kernels
from baselines.mdp.bellman import Backup, Bellman
from baselines.mdp.evaluation import Evaluator
from baselines.mdp.model import EPSILON, fits
from baselines.mdp.solution import Solution
from baselines.mdp.table import Table
from baselines.mdp.tolerance import RELATIVE, SPREAD, reported, tolerances, unit
from ctrl_envs.common import Array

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
            bound, wanted = reach * span / 2 + rounding, tolerance or RELATIVE * size
            idle = 0 if span < narrowest else idle + (span <= 4 * rounding)
            narrowest = min(narrowest, span)
            futile = idle > PATIENCE or (rounding > wanted and span <= 2 * backup.error)
            if bound <= wanted or count >= limit or futile:
                rough = Solution(backup.values + shift, self.bellman.policy, bound, wanted, count)
                if (tolerance and rough.converged) or self._even(rough.values, v, backup, size):
                    return rough
                return self._refine(rough, v, backup, tolerance, limit)
            enough = max((wanted - rounding) * (1 - self.gamma), backup.error / 2, 1e-300)
            v = self._advance(v, backup, enough)

    def _advance(self, v: Array, backup: Backup, enough: float) -> Array:
        """The next v. A residual within ±`enough` would end the run."""
        return backup.values

    def _even(self, values: Array, v: Array, backup: Backup, size: float) -> bool:
        """Whether no state's scale is far below `size`, so that one tolerance suits them all."""
        least = size / SPREAD
        return bool(
            abs(values).min() >= least
            or unit(self.bellman.model) >= least
            or self.bellman.sizes(v, backup.values).min() >= least
        )

    def _refine(
        self, rough: Solution, v: Array, backup: Backup, tolerance: float | None, limit: int
    ) -> Solution:
        """Go on until each state's residual is within its own tolerance, or its own rounding.

        A value's error is the discounted sum of the residuals on the way from it, so a penalty
        loosens it only as far as it is incurred. MacQueen's shift would spread it to every state.
        """
        bellman, gamma, count = self.bellman, self.gamma, rough.iterations
        floor, grain = unit(bellman.model), 2 * bellman.model.rounding
        least, idle = math.inf, 0
        while True:
            sizes = np.maximum(bellman.sizes(v, backup.values), floor)
            aims = np.array(tolerance) if tolerance else tolerances(sizes)
            residual, allowed = backup.values - v, np.maximum((1 - gamma) * aims, grain * sizes)
            unmet = abs(residual) > allowed
            if not unmet.any() or count >= limit:
                break
            worst = (abs(residual) / sizes).max(where=unmet, initial=0)
            idle = 0 if worst < least else idle + (worst <= grain / (1 - gamma))
            least = min(least, worst)
            if idle > PATIENCE:  # rounding errors have piled up, so allow for more of them
                grain, idle = 2 * grain, 0
            v = self._correct(v, backup, residual, allowed)
            backup, count = bellman(v), count + 1
        largest = max(backup.high, -backup.low) * (1 + 4 * EPSILON)
        bound = (gamma * largest + backup.error) / (1 - gamma)
        tolerance = tolerance or reported(aims, rough.converged and not unmet.any(), bound)
        return Solution(backup.values, bellman.policy, bound, tolerance, count)

    def _correct(self, v: Array, backup: Backup, residual: Array, allowed: Array) -> Array:
        """The next v, when only residuals beyond ±`allowed` matter."""
        # What every residual has in common would otherwise shrink only by γ.
        low, high = (residual + allowed).min(), (residual - allowed).max()
        common = low if low > 0 else min(high, 0)
        if abs(common) <= 2 * allowed.min():
            return backup.values
        return backup.values + common * self.gamma / (1 - self.gamma)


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
        span = backup.high - backup.low
        if self._stalled(span, backup.changes):
            return self._flood(v, backup.values)
        # This falls whatever happens, so the method tends to exact policy iteration, which ends.
        self._loosest = 0.9 * min(self._loosest, 10 * span)
        target = min(span * (ROUGH if backup.changes else CLOSE), self._loosest)
        return self._evaluate(backup.values, self.gamma * backup.mean, max(target, enough))

    def _correct(self, v: Array, backup: Backup, residual: Array, allowed: Array) -> Array:
        """Solve for the change in v, in which the rounding of large values plays no part."""
        residual[abs(residual) <= allowed / 2] = 0
        largest, chain = float(abs(residual).max()), self.bellman.chain
        if self._stalled(largest, backup.changes):
            return self._flood(v, v + residual)
        self._evaluate.chain = Table(chain.actions, residual[:, None], chain.dense)
        target = largest * (ROUGH if backup.changes else CLOSE)
        return v + self._evaluate(residual.copy(), self.gamma * residual.mean(), target)

    def _stalled(self, span: float, changes: int) -> bool:
        spans = self._spans
        spans.append(span)
        if stalled := len(spans) == spans.maxlen and span > spans[0] / 2 and changes > 0:
            spans.clear()
        return stalled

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
