"""Finite controls as continuous ones: the shares of time for which each choice is held.

Switching ever faster comes as near as one likes to any such mixture (Sager, Bock and Diehl 2012).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Interval, Problem
from ctrl_envs.problem.controls import ContinuousControls


def relaxed(problem: Problem, table: Array) -> Problem:
    """Its controls are a weight for each row of the table. They must add up to 1."""

    def mixed(function: Callable[[Array, Array], Array], x: Array, weights: Array) -> Any:
        parts = (function(x, np.tile(u, (len(x), 1))) for u in table)
        return sum(weights[:, [k]] * part for k, part in enumerate(parts))

    functions = {name: partial(mixed, getattr(problem, name)) for name in ("dynamics", "running")}
    return problem.variant(
        **functions, control_set=ContinuousControls([Interval(0, 1)] * len(table))
    )


def rounded(weights: Array) -> Array:
    """A choice for each step: the one that is furthest behind its share so far."""
    choices, owed = np.empty(len(weights), int), np.zeros(weights.shape[1])
    for k, share in enumerate(weights):
        owed += share
        choices[k] = owed.argmax()
        owed[choices[k]] -= 1
    return choices
