"""The control that maximises the Hamiltonian."""

from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.analysis.curvature import ValueFunction, covariance, hessian_of
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, is_traced, where_needed
from ctrl_envs.control.hamiltonian import hamiltonian, patience, stalling, with_edges
from ctrl_envs.dynamics.transition import MIDPOINT, annuity, step
from ctrl_envs.numerics.search import CLOSED, Form
from ctrl_envs.problem.controls import ContinuousControls, best_of, on_pairs
from ctrl_envs.problem.problem import Problem

STIR = 0.1  # of the controls' range: enough to stop standing still


def act(survey: Survey, value: ValueFunction, x: Array, dt: float) -> Array:
    """The controls to hold for a time dt."""
    if dt > survey.longest_hold:
        return look_ahead(survey.plant, value, x, dt)
    return greedy(survey.problem, x, *sense(survey.problem, value, x), dt, True)[0]


def sense(problem: Problem, value: ValueFunction, x: Array) -> tuple[Array, Array, Array | None]:
    """What the control depends on: V, ∇V and, only if it changes the noise, ∇²V."""
    return *value(x), hessian_of(problem, value, x) if problem.scales.steers_noise else None


@fused
def greedy(
    problem: Problem, x: Array, v: Array, p: Array, hessian: Any, h: Any, restless: bool = False
) -> tuple[Array, Array]:
    """Maximise the Hamiltonian, allowing for the edges within a time h.

    Args:
        x: States in the box, (B, n).
        v, p, hessian: V and its derivatives there, as from `sense`.
        h: How long the control will be held: a number, or (B,).
        restless: Never stand still where that plainly earns less than V. A smooth V rounds off
            the kink where two routes part, such as at the bottom of a swing. Its slope there is
            too small to pay for any effort, and a system started on the kink would never leave.

    Returns:
        The controls, (B, m), and their Hamiltonian, (B,). It is ρV where V solves the HJB equation.
    """
    controls, form = problem.control_set, problem.scales.form
    h = h + 0 * v

    def score(x: Array, u: Array, v: Array, p: Array, hessian: Any, h: Array) -> Array:
        return with_edges(problem, x, u, v, p, hessian, h, restless)

    objective = on_pairs(score, x, v, p, hessian, h)
    if form not in CLOSED:
        return _checked(x, *controls.maximise(objective, len(x), form))
    u = _closed_form(problem, x, p)
    candidates = [u, *_near_edges(problem, x, u, p, h)]
    if restless:
        # Equal stirs about a parabola's peak would tie, and leave the choice to rounding.
        size = STIR * (controls.high - controls.low)
        stir = np.where(u < -1e-9 * size, -size, size)
        candidates += [(u + k * stir).clip(controls.low, controls.high) for k in (1, -1.001)]
    return _checked(x, *best_of(objective, np.stack(candidates)))


def _closed_form(problem: Problem, x: Array, p: Array) -> Array:
    objective = on_pairs(partial(hamiltonian, problem), x, p, None)
    return problem.control_set.maximise(objective, len(x), problem.scales.form)[0]


def _near_edges(problem: Problem, x: Array, u: Array, p: Array, h: Array) -> tuple[Array, ...]:
    """The controls that may beat the closed form u where some control would cross a boundary.

    Across one, the score is again a quadratic, with ∇V tilted along the normal. So the best
    control is the peak of such a piece, or else lies on the seam and just reaches the boundary.
    """
    domain, half = problem.domain, problem.domain.half
    f, reach = problem.f(x, u), h[:, None] * problem.scales.steering / half
    ahead = x + h[:, None] * f
    side, axis = np.nonzero(
        ~domain.periodic & (problem.scales.steering > 0) & np.ones((2, 1), bool)
    )
    if not len(axis) and not problem.regions:
        return ()
    # For each boundary: how far inside it u leads, its outward normal, and the reach of steering.
    gaps = [*(domain.clearance(ahead)[side, :, axis] / half[axis, None])]
    normals = [*(np.eye(domain.size)[axis].T * (2 * side - 1)).T]
    reaches = [*reach.T[axis]]
    for region in problem.regions:
        normal, slope = region.normal(inside := domain.confine(ahead))
        gaps, normals = [*gaps, region(inside) / slope], [*normals, -normal]
        reaches.append((abs(normal) * reach).sum(1))
    levels = np.stack(gaps)
    crossed = (levels < 0).any(0)
    met = np.stack([g < np.where(crossed, 0, r) for g, r in zip(gaps, reaches, strict=True)])
    outward = sum(m[:, None] * normal for m, normal in zip(met, normals, strict=True))

    def rivals(*rows: Array) -> tuple[Array, ...]:
        x, u, p, h, f, out, gap = rows
        along = (p * half * out).sum(1) / np.maximum((out * out).sum(1), 1e-300)
        sliding = _closed_form(problem, x, p - along[:, None] * out / half)
        toll = np.where(gap < 0, -1.0, 1.0) * problem.scales.wall_penalty
        far = _closed_form(problem, x, p + toll[:, None] * out / half)
        swing = h * ((problem.f(x, far) - f) * out / half).sum(1)
        share = abs(gap) / np.maximum(abs(swing), 1e-300) * (1 + 1e-6) + 1e-9  # just past the seam
        return sliding, u + np.minimum(share, 1)[:, None] * (far - u), far

    given = x, u, p, h, f, outward, (met * levels).sum(0)
    return where_needed(met.any(0), rivals, *given, otherwise=(u, u, u))


def look_ahead(problem: Problem, value: ValueFunction, x: Array, dt: float) -> Array:
    """Maximise the reward over dt plus V at its end.

    Following ∇V for a long interval overshoots, and with a high gain is unstable. This is not.
    """
    controls, rho = problem.control_set, problem.discount_rate

    def advantage(x: Array, u: Array, v: Array, hessian: Array | None) -> Array:
        move = step(problem, x, u, dt, MIDPOINT)
        y, share, ended, payout, penalty = move.landing
        time, after = annuity(rho, share * dt), value(y)[0]
        after = after + ended * (payout - after) * dt / patience(problem, dt)
        rate = (time * move.rate + (1 - rho * time) * after - penalty - v) / dt
        if hessian is not None:
            return rate + (covariance(problem, x, u) * hessian).sum((1, 2))
        return rate - (not problem.diffusion) * stalling(
            problem, problem.domain.between(x, y) / dt, rate
        )

    v, _, hessian = sense(problem, value, x)
    objective = on_pairs(advantage, x, v, hessian)
    if (
        isinstance(controls, ContinuousControls)
        and controls.size > 1
        and problem.scales.form in CLOSED
    ):
        return _checked(x, *controls.close_in(objective, len(x)))[0]
    form: Form = "additive" if problem.scales.form == "additive" else "general"
    return _checked(x, *controls.maximise(objective, len(x), form))[0]


def _checked(x: Array, u: Array, best: Array) -> tuple[Array, Array]:
    if not is_traced(x) and not np.isfinite(best.sum()):
        state = x[np.isfinite(best).argmin()]
        raise ValueError(f"the dynamics, the reward or V gives NaN or infinity at x = {state}")
    return u, best
