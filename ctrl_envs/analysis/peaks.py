"""Finding the controls and the states at which a score is highest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem import FiniteControls, Problem


@fused
def best_by(problem: Problem, score: Callable, x: Array, *others: Any) -> tuple[Array, Array]:
    """The controls with the highest score(problem, x, u, *others), and that score."""
    return problem.control_set.maximise(partial(score, problem), problem.scales.form, x, *others)


def climb(problem: Problem, height: Callable, x: Array, u: Array, rng: Any) -> tuple[Array, ...]:
    """Raise each pair of state and control by random steps, whose size adapts."""
    controls, n = problem.control_set, x.shape[1]
    finite = isinstance(controls, FiniteControls)
    heights, radius = height(x, u), np.full((len(x), 1), 0.1)
    for _ in range(60 * min(n + u.shape[1] * (not finite), 10)):
        # Some coordinates stay put, or one that is at a kink or a bound would block the rest.
        steps = radius * rng.standard_normal((len(x), n + u.shape[1]))
        steps *= rng.random(steps.shape) < 0.5
        y = problem.domain.confine(x + steps[:, :n] * problem.domain.half)
        if finite:
            v = np.where(rng.random(radius.shape) < 0.1, controls.sample(rng, len(x)), u)
        else:
            v = u + steps[:, n:] * (controls.high - controls.low) / 2
            v = v.clip(controls.low, controls.high)
        new = height(y, v)
        up = ((new > heights) & ~problem.is_taken(y))[:, None]
        x, u, heights = np.where(up, y, x), np.where(up, v, u), np.where(up[:, 0], new, heights)
        radius = np.minimum(radius * np.where(up, 1.5, 0.88), 0.5)
    return x, u, heights
