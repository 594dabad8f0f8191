"""The set U of controls: its Gymnasium actions, and the one maximiser over it."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ctrl_envs.common import Array, finite_array
from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.compiler import pick, rows_of, tree_map

from .axes import Angle, Choices, Interval
from .domain import uniform
from .search import ALL, Form, Objective, pattern, search

# score(x, u, *others), (B,), where the others are batches, None or tuples of those.
Score = Callable[..., Array]

MAX_CHOICES = 4096
CHUNK = 2**22  # about how many numbers the candidates that are scored at once may take


class Controls:
    dtype: type  # of an action
    encode: Callable[[Array], Array]  # the actions that stand for some controls, but for that dtype
    _breadth: Callable[[Form], int]  # the most candidates that are scored at once for each state
    _search: Callable[[Objective, int, Form], tuple[Array, Array]]

    def maximise(self, score: Score, form: Form, x: Array, *others: Any) -> tuple[Array, Array]:
        """The best control at each state, (B, m), and its score, whose `form` in u is known."""
        size = max(CHUNK // (self._breadth(form) * (x.shape[1] + 64)), 1)
        if len(x) <= size:
            return self._search(_objective(score, x, others), len(x), form)
        parts = []
        for rows in (slice(start, start + size) for start in range(0, len(x), size)):
            heed_deadline()
            parts.append(self.maximise(score, form, *rows_of((x, *others), rows)))
        u, scores = map(np.concatenate, zip(*parts, strict=True))
        return u, scores

    def best_of(self, score: Score, candidates: Array, x: Array, *others: Any) -> tuple:
        """The same among some candidates for each state, (K, B, m). A tie goes to the first."""
        return _best(_objective(score, x, others), candidates)


def _objective(score: Score, x: Array, others: tuple) -> Objective:
    def objective(candidates: Array, rows: Any) -> Array:
        k, count, m = candidates.shape
        xs, *rest = tree_map(lambda a: np.concatenate([a[rows].T] * k, -1).T, (x, *others))
        return score(xs, candidates.reshape(-1, m), *rest).reshape(k, count)

    return objective


def _best(objective: Objective, candidates: Array) -> tuple[Array, Array]:
    scores = objective(candidates, ALL)
    return pick(scores, candidates), scores.max(0)


class FiniteControls(Controls):
    """Every combination of some `Choices`. Action i stands for row i of `table`."""

    dtype = np.int64

    def __init__(self, axes: Sequence[Choices]) -> None:
        if (count := math.prod(len(axis.values) for axis in axes)) > MAX_CHOICES:
            raise ValueError(f"{count} combinations of Choices is over the limit, {MAX_CHOICES}")
        self.table = np.array(list(itertools.product(*(axis.values for axis in axes))))
        self.low, self.high = self.table.min(0), self.table.max(0)
        self.size = len(axes)

    def space(self) -> spaces.Space:
        return spaces.Discrete(len(self.table))

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        return rng.choice(self.table, count)

    def spacing_at(self, u: Array) -> Array:
        """The gap from u to its neighbours in each coordinate, or 0 unless it is midway."""
        up, down = (np.where(d > 0, d, np.inf).min(0) for d in (self.table - u, u - self.table))
        return np.where(np.isfinite(up) & (up == down), up, 0)

    def from_actions(self, actions: Any, batch: tuple[int, ...] = ()) -> Array:
        """The controls, (*batch, m), that actions of shape `batch` stand for."""
        if not batch and type(actions) in (int, np.int64) and 0 <= actions < len(self.table):
            return self.table[actions]  # the checks on an array would take longer than a step
        index, count = np.asarray(actions), len(self.table)
        if index.shape != batch:
            raise ValueError(f"expected actions of shape {batch}, got {index.shape}")
        if index.dtype.kind not in "iu" or ((index < 0) | (index >= count)).any():
            raise ValueError(
                f"an action is an integer from 0 to {count - 1}, which stand for the controls "
                f"{self.table.tolist()}; got {actions!r}"
            )
        return self.table[index]

    def encode(self, u: Array) -> Array:
        return (u[:, None] == self.table).all(-1).argmax(1)

    def nearest(self, u: Array) -> Array:
        """The action whose control is nearest to each."""
        return abs(u[:, None] - self.table).sum(-1).argmin(1)

    def _breadth(self, form: Form) -> int:
        return len(self.table)

    def _search(self, objective: Objective, count: int, form: Form) -> tuple[Array, Array]:
        return _best(objective, self.table[:, None].repeat(count, 1))


class ContinuousControls(Controls):
    """A box of controls. An action is the control itself, in the problem's units."""

    dtype = np.float32

    def __init__(self, axes: Sequence[Interval | Angle]) -> None:
        self.periodic = np.array([isinstance(axis, Angle) for axis in axes])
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
        u -= 2 * np.pi * self.periodic * np.rint(u / (2 * np.pi)) * (abs(u) > np.pi + self._slack)
        clipped = np.minimum(np.maximum(u, self.low), self.high)
        if (abs(u - clipped) > self._slack).any():
            raise ValueError(f"the action {u} must lie between {self.low} and {self.high}; clip it")
        return clipped

    def encode(self, u: Array) -> Array:
        return u

    def confine(self, u: Array) -> Array:
        """The nearest control in the box: headings wrap, and the others clip."""
        return self._wrap(u).clip(self.low, self.high)

    def between(self, u: Array, other: Array) -> Array:
        """other - u, with headings going the short way round."""
        return self._wrap(other - u)

    def _wrap(self, u: Array) -> Array:
        return u - math.tau * self.periodic * np.rint(u / math.tau)

    def _breadth(self, form: Form) -> int:
        return max(len(pattern(self.size, form.kind).points), 17)

    def _search(self, objective: Objective, count: int, form: Form) -> tuple[Array, Array]:
        z, score = search(lambda z, k: objective(self._control(z), k), count, self.periodic, form)
        return self._control(z), score

    def _control(self, z: Array) -> Array:
        z = np.where(self.periodic, z - 2 * np.rint(z / 2), z) if self.periodic.any() else z
        u = (1 - z) / 2 * self.low + (1 + z) / 2 * self.high  # exact at both ends
        return np.minimum(np.maximum(u, self.low), self.high)


def control_set(axes: Sequence[Any]) -> FiniteControls | ContinuousControls:
    if all(isinstance(axis, Choices) for axis in axes):
        return FiniteControls(axes)
    if not any(isinstance(axis, Choices) for axis in axes):
        return ContinuousControls(axes)
    raise ValueError(f"controls must be all Choices, or all Interval and Angle; got {axes!r}")
