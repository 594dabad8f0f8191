"""The set U of controls: its Gymnasium actions, and maximising a function over it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ctrl_envs.model.axes import Angle, Choices, Interval
from ctrl_envs.model.checks import Array, finite_array
from ctrl_envs.model.domain import uniform
from ctrl_envs.model.search import ALL, Form, Objective, search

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

    def maximise(
        self, objective: Objective, count: int, form: Form = "general"
    ) -> tuple[Array, Array]:
        """The best control for each of `count` states, (B, m), and its score, (B,)."""
        scores = objective(self.table[:, None].repeat(count, 1), ALL)
        return self.table[scores.argmax(0)], scores.max(0)


class ContinuousControls:
    """A box of controls. An action is the control itself, in the problem's units."""

    def __init__(self, axes: Sequence[Interval | Angle]) -> None:
        self._periodic = np.array([isinstance(axis, Angle) for axis in axes])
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
        u -= 2 * np.pi * self._periodic * np.rint(u / (2 * np.pi)) * (abs(u) > np.pi + self._slack)
        clipped = np.minimum(np.maximum(u, self.low), self.high)
        if (abs(u - clipped) > self._slack).any():
            raise ValueError(
                f"an action must lie between {self.low} and {self.high}, got {u}; "
                "gymnasium.wrappers.ClipAction clips actions for you"
            )
        return clipped

    def to_actions(self, u: Array) -> Array:
        return np.ascontiguousarray(u, np.float32)

    def maximise(
        self, objective: Objective, count: int, form: Form = "general"
    ) -> tuple[Array, Array]:
        """The best control for each of `count` states, (B, m), and its score, (B,).

        `form` says what the objective is expected to be as a function of u.
        """

        def control(z: Array) -> Array:
            z = z - 2 * self._periodic * np.rint(z / 2) if self._periodic.any() else z
            u = (1 - z) / 2 * self.low + (1 + z) / 2 * self.high  # exact at both ends
            return np.minimum(np.maximum(u, self.low), self.high)

        z, score = search(lambda z, rows: objective(control(z), rows), count, self._periodic, form)
        return control(z), score


def control_set(axes: Sequence[Any]) -> FiniteControls | ContinuousControls:
    if all(isinstance(axis, Choices) for axis in axes):
        return FiniteControls(axes)
    if not any(isinstance(axis, Choices) for axis in axes):
        return ContinuousControls(axes)
    raise ValueError(f"controls must be all Choices, or all Interval and Angle; got {axes!r}")
