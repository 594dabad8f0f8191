"""A problem with the best that can be done from some starts."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.common import Array

Start = tuple[float, ...]  # without the time


class FieldCase(NamedTuple):
    problem: Problem
    best: dict[Start, float]  # in `value`'s terms, for a control that may change at any time
    seconds: float = 300  # at which a solver is cut off

    @property
    def starts(self) -> Array:
        x = np.array([*self.best], float)
        return np.pad(x, [(0, 0), (0, self.problem.domain.size - x.shape[1])])

    def excess(self, found: Any) -> Array:
        """How much worse than the best each start's figure is, as a share of it. NaN if it is 0."""
        best = np.array([*self.best.values()])
        return self.problem.sign * (best - found) / np.where(best, abs(best), np.nan)


def from_one_start(start: Start, best: float, **parts: Any) -> FieldCase:
    """With one start, and no discount."""
    problem = Problem(start=[(x, x) for x in start], discount_rate=0, **parts)
    return FieldCase(problem, {start: best})


def columns(*parts: Array) -> Array:
    return np.stack(parts, 1)


def elapsed(x: Array, u: Array) -> Array:
    return np.ones(len(x))
