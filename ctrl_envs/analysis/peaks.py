"""Finding where the reward is highest, and how sharply it falls away from there."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem import FiniteControls, Problem


@fused
def best_controls(problem: Problem, x: Array) -> tuple[Array, Array]:
    """The controls with the highest reward rate at each state, and that rate."""
    return problem.control_set.maximise(problem.r, problem.scales.form, x)


def reach(problem: Problem, peaks: Array, fall: float, average: Callable[..., Array]) -> float:
    """How far from the peaks, in half-widths of the box, the best rate has fallen by `fall`."""
    domain, radii = problem.domain, np.append(0, np.geomspace(0.001, 1, 31))
    ways = np.random.default_rng(0).standard_normal(peaks.shape)
    ways *= domain.half / np.linalg.norm(ways, axis=1, keepdims=True)
    x = domain.confine(peaks + radii[:, None, None] * ways).reshape(-1, domain.size)
    rates = best_controls(problem, x)[1].reshape(len(radii), -1)
    return float(radii[average(rates[0] - rates, 1) > fall].min(initial=1))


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
