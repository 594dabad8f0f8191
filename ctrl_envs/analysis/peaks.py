"""Finding the controls and the states at which a score is highest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem import FiniteControls, Problem

SWITCH_PROBES = 48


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


def switches(problem: Problem) -> bool:
    """Whether a continuous control jumps as ∇V varies. Bisection closes in on any jumps."""
    controls, steering = problem.control_set, problem.scales.steering
    if isinstance(controls, FiniteControls) or problem.scales.steers_noise:
        return False
    x, u = (a[:SWITCH_PROBES] for a in problem.probes())
    # Costates at which the control's effect outweighs its cost.
    effort = abs(problem.r(x, u) - problem.r(x, u[::-1])).mean() or 1
    p = np.random.default_rng(0).standard_normal((2, *x.shape))
    p *= 10 * effort / np.where(steering, steering, np.inf)

    def best(p: Array) -> Array:
        def hamiltonian(x: Array, u: Array, p: Array) -> Array:
            return problem.r(x, u) + (p * problem.f(x, u)).sum(1)

        return controls.maximise(hamiltonian, problem.scales.form, x, p)[0]

    def jump(u: Array, other: Array) -> Array:
        return abs(controls.between(u, other) / (controls.high - controls.low)).max(1)

    ends = np.array([*map(best, p)])
    for _ in range(24):
        if np.mean(jump(*ends) > 0.1) < 0.05:
            return False
        middle = best(p.mean(0))
        calmer = (jump(ends[0], middle) > jump(middle, ends[1])).astype(int), np.arange(len(x))
        ends[calmer], p[calmer] = middle, p.mean(0)
    return True
