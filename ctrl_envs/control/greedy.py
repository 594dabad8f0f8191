"""The control that maximises the Hamiltonian, with an eye on the boundaries."""

from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, where_needed
from ctrl_envs.dynamics import refuse_nan
from ctrl_envs.problem import Problem

from .hamiltonian import Stalling, displacement, unconstrained, with_edges
from .jet import Jet


@fused
def greedy(
    problem: Problem, x: Array, jet: Jet, h: Any, stalling: Stalling | None = None
) -> tuple[Array, Array]:
    """Maximise the Hamiltonian, allowing for the boundaries within a time h: a number or (B,).

    Returns:
        The controls, (B, m), and their Hamiltonian, (B,). It is ρV where V solves the HJB equation.
    """
    controls, form, h = problem.control_set, problem.scales.form, h + np.zeros(len(x))

    def score(x: Array, u: Array, jet: Jet, h: Array) -> Array:
        return with_edges(problem, x, u, jet, h, stalling)

    if form.parabolic:
        candidates = _candidates(problem, x, jet.gradient, h, stalling)
        u, best = controls.best_of(score, candidates, x, jet, h)
    else:
        u, best = controls.maximise(score, form, x, jet, h)
    refuse_nan("the dynamics, the reward or V", best, x, u)
    return u, best


def _candidates(problem: Problem, x: Array, p: Array, h: Array, stalling: Stalling | None) -> Array:
    """The closed form, and the controls that a boundary or a stall may make better."""
    u, controls = unconstrained(problem, x, p), problem.control_set
    candidates = [u, *_near_edges(problem, x, u, p, h)]
    if stalling:
        # Equal stirs about a parabola's peak would tie, and leave the choice to rounding.
        size = stalling.stir * (controls.high - controls.low)
        stir = np.where(u < -1e-9 * size, -size, size)
        candidates += [(u + k * stir).clip(controls.low, controls.high) for k in (1, -1.001)]
    return np.stack(candidates)


def _near_edges(problem: Problem, x: Array, u: Array, p: Array, h: Array) -> tuple[Array, ...]:
    """The controls that may beat the closed form u where some control would cross a boundary.

    Across one, the score is again a quadratic, with ∇V tilted along the normal. So the best
    control is the peak of such a piece, or else lies on the seam and just reaches the boundary.
    """
    domain, half = problem.domain, problem.domain.half
    move, reach = displacement(problem, x, u, h), h[:, None] * problem.scales.steering / half
    side, axis = np.nonzero([~domain.periodic & (problem.scales.steering > 0)] * 2)
    if not len(axis) and not problem.regions:
        return ()
    # For each boundary: how far inside it u leads, its outward normal, and the reach of steering.
    gaps = [*(domain.clearance(x + move)[side, :, axis] / half[axis, None])]
    normals = [*(np.eye(domain.size)[axis].T * (2 * side - 1)).T]
    reaches = [*reach.T[axis]]
    for region in problem.regions:
        gap, normal = region.gap_after(x, move)
        gaps, normals = [*gaps, gap], [*normals, -normal * region.across]
        reaches.append((abs(normal) * reach).sum(1))
    levels = np.stack(gaps)
    crossed = (levels < 0).any(0)
    met = np.stack([g < np.where(crossed, 0, r) for g, r in zip(gaps, reaches, strict=True)])
    outward = sum(m[:, None] * normal for m, normal in zip(met, normals, strict=True))

    def rivals(*rows: Array) -> tuple[Array, ...]:
        x, u, p, h, move, out, gap = rows
        along = (p * half * out).sum(1) / np.maximum((out * out).sum(1), 1e-300)
        sliding = unconstrained(problem, x, p - along[:, None] * out / half)
        toll = np.where(gap < 0, -1.0, 1.0) * problem.scales.wall_penalty
        far = unconstrained(problem, x, p + toll[:, None] * out / half)

        def swing(share: Array) -> Array:
            moved = displacement(problem, x, u + share[:, None] * (far - u), h) - move
            return np.maximum(abs((moved * out / half).sum(1)), 1e-300)

        # The swing is nearly linear in the share, so two guesses do. They err past the seam.
        first = np.minimum(abs(gap) / swing(np.ones(len(x))), 1)
        share = first * abs(gap) / swing(first)
        share = (share + abs(share - first) / 4) * (1 + 1e-6) + 1e-9
        return sliding, u + np.minimum(share, 1)[:, None] * (far - u), far

    given = x, u, p, h, move, outward, (met * levels).sum(0)
    return where_needed(met.any(0), rivals, *given, otherwise=(u, u, u))
