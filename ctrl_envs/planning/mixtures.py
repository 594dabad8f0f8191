"""Finite controls as continuous ones: the shares of time for which each choice is held.

Switching ever faster comes as near as one likes to any such mixture (Sager, Bock and Diehl 2012).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Choices, FiniteControls, Interval, Problem
from ctrl_envs.problem.controls import ContinuousControls

MAX_MIXED = 32  # choices, of which the programme has a copy of f and r for each


def with_choices(problem: Problem) -> Problem | None:
    """With a few values of each continuous control, or None if there are too many controls."""
    controls = problem.control_set
    count = min(int(MAX_MIXED ** (1 / controls.size) - 1) // 2 * 2 + 1, 9)  # with the middle
    axes = [Choices(ticks) for ticks in np.linspace(controls.low, controls.high, count).T]
    return problem.variant(control_set=FiniteControls(axes)) if count > 1 else None


def relaxed(problem: Problem, table: Array) -> Problem:
    """Its controls are a weight for each row of the table. They must add up to 1."""

    def mixed(function: Callable[[Array, Array], Array], x: Array, weights: Array) -> Any:
        parts = (function(x, np.tile(u, (len(x), 1))) for u in table)
        return sum(weights[:, [k]] * part for k, part in enumerate(parts))

    functions = {name: partial(mixed, getattr(problem, name)) for name in ("dynamics", "running")}
    return problem.variant(
        **functions, control_set=ContinuousControls([Interval(0, 1)] * len(table))
    )


def rounded(weights: Array, owed: Array, count: int, rng: np.random.Generator) -> Array:
    """For `count` steps of each of B runs, the choice that is about the furthest behind its share.

    `owed`, (B, K), says how far each is, and is kept up to date. The first run has no dither.
    """
    shares = weights.clip(min=0) + 1e-300
    shares, runs = shares / shares.sum(1, keepdims=True), np.arange(len(owed))
    dither = np.where(shares > 1e-3, rng.random((count, *owed.shape)) * (runs > 0)[:, None], -9)
    choices = np.empty((count, len(owed)), int)
    for k in range(count):
        owed += shares
        choices[k] = (owed + dither[k]).argmax(1)
        owed[runs, choices[k]] -= 1
    return choices
