"""The set U of controls: its Gymnasium actions, and maximising a function over it."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ctrl_envs.model.axes import Choices, Interval
from ctrl_envs.model.checks import Array, finite_array
from ctrl_envs.model.domain import uniform

# Scores K candidates for each of B states: (K, B, m) -> (K, B).
Objective = Callable[[Array], Array]

MAX_CHOICES = 4096


class FiniteControls:
    """Every combination of some `Choices`. Action i stands for row i of `table`."""

    def __init__(self, axes: Sequence[Choices]) -> None:
        if (count := math.prod(len(axis.values) for axis in axes)) > MAX_CHOICES:
            raise ValueError(
                f"the Choices make {count} combinations and the limit is {MAX_CHOICES}; "
                "use Interval controls"
            )
        self.table = np.array(list(itertools.product(*(axis.values for axis in axes))))
        self.low, self.high = self.table.min(0), self.table.max(0)
        self.size = len(axes)

    def space(self) -> spaces.Space:
        return spaces.Discrete(len(self.table))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.choice(self.table, count)

    def from_actions(self, actions: Any, batch: tuple[int, ...] = ()) -> Array:
        """The controls, (*batch, m), that actions of shape `batch` stand for."""
        index, count = np.asarray(actions), len(self.table)
        if index.shape != batch:
            raise ValueError(f"expected actions of shape {batch}, got {index.shape}")
        if index.dtype.kind not in "iu" or ((index < 0) | (index >= count)).any():
            raise ValueError(
                f"an action is an integer from 0 to {count - 1}, which stand for the controls "
                f"{self.table.tolist()}; got {actions!r}"
            )
        return self.table[index]

    def to_actions(self, u: Array) -> Array:
        return (u[:, None] == self.table).all(-1).argmax(1)

    def maximise(self, objective: Objective, count: int) -> tuple[Array, Array]:
        """The best control for each of `count` states, (B, m), and its score, (B,)."""
        scores = objective(self.table[:, None].repeat(count, 1))
        return self.table[scores.argmax(0)], scores.max(0)


class ContinuousControls:
    """A box of controls. An action is the control itself, in the problem's units."""

    SCANS = (9, 5)  # points in a scan of the whole range, then of the best one's neighbourhood
    MAX_SWEEPS = 50

    def __init__(self, axes: Sequence[Interval]) -> None:
        self.low = np.array([axis.low for axis in axes], float)
        self.high = np.array([axis.high for axis in axes], float)
        self.size = len(axes)
        self._slack = 1e-6 * np.maximum(abs(self.low), abs(self.high))  # actions are float32

    def space(self) -> spaces.Space:
        return spaces.Box(self.low.astype(np.float32), self.high.astype(np.float32))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return uniform(rng, self.low, self.high, count)

    def from_actions(self, actions: Any, batch: tuple[int, ...] = ()) -> Array:
        """The controls, (*batch, m), that actions of the same shape stand for."""
        u = finite_array("an action", actions)
        if u.shape != (*batch, self.size):
            raise ValueError(f"expected actions of shape {(*batch, self.size)}, got {u.shape}")
        clipped = np.minimum(np.maximum(u, self.low), self.high)
        if (abs(u - clipped) > self._slack).any():
            raise ValueError(
                f"an action must lie between {self.low} and {self.high}, got {u}; "
                "gymnasium.wrappers.ClipAction clips actions for you"
            )
        return clipped

    def to_actions(self, u: Array) -> Array:
        return np.ascontiguousarray(u, np.float32)

    def maximise(self, objective: Objective, count: int) -> tuple[Array, Array]:
        """The best control for each of `count` states, (B, m), and its score, (B,).

        This is coordinate ascent, repeated while coupled coordinates keep moving each other.
        """
        u = np.tile((self.low + self.high) / 2, (count, 1))
        moving = np.ones(count, bool)
        for _ in range(self.MAX_SWEEPS):
            before = u.copy()
            for j in range(self.size):
                # Rows that have settled stay put, so that a row does not depend on its batch.
                u[:, j] = np.where(moving, self._line_search(objective, u, j), u[:, j])
            moving = (abs(u - before) > 1e-4 * (self.high - self.low)).any(1)
            if self.size == 1 or not moving.any():
                break
        return u, objective(u[None])[0]

    def _line_search(self, objective: Objective, u: Array, j: int) -> Array:
        """The best value of coordinate j: scan, zoom in, and end on a parabola's vertex."""
        rows = np.arange(len(u))

        def score(values: Array) -> Array:
            candidates = u[None].repeat(len(values), 0)
            candidates[..., j] = values.clip(self.low[j], self.high[j])  # rounding can overshoot
            return objective(candidates)

        left, width = np.full(len(u), self.low[j]), self.high[j] - self.low[j]
        for points in self.SCANS:
            gap = width / (points - 1)
            grid = left + gap * np.arange(points)[:, None]
            scores = score(grid)
            best = scores.argmax(0)
            centre = best.clip(1, points - 2)
            left, width = grid[centre - 1, rows], 2 * gap
        a, b, c = (scores[centre + i, rows] for i in (-1, 0, 1))
        bend = 2 * b - a - c
        shift = np.divide(c - a, 2 * bend, out=np.zeros(len(u)), where=bend > 0)
        vertex = left + gap * (1 + shift.clip(-1, 1))
        # At a kink the parabola can be worse than the scan.
        chosen = np.where(score(vertex[None])[0] >= scores[best, rows], vertex, grid[best, rows])
        return chosen.clip(self.low[j], self.high[j])


def control_set(axes: Sequence[Any]) -> FiniteControls | ContinuousControls:
    if all(isinstance(axis, Choices) for axis in axes):
        return FiniteControls(axes)
    if all(isinstance(axis, Interval) for axis in axes):
        return ContinuousControls(axes)
    raise ValueError(f"controls must be all Interval or all Choices, got {axes!r}")
