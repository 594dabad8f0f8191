"""V near a state of rest, from the linear-quadratic problem that the true one tends to there."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis.curvature import covariance
from ctrl_envs.common.checks import Array
from ctrl_envs.problem.controls import FiniteControls
from ctrl_envs.problem.problem import Problem

STEP = 1e-3  # for differences, in half-widths of the box and of U
NEWTON = 12  # steps at most


class Riccati(NamedTuple):
    """V ≈ (rate - noise) / ρ - zᵀPz and u ≈ control - Kz, where z = x - rest."""

    rest: Array
    control: Array
    rate: float  # the reward rate at rest, which is a local maximum
    noise: float  # tr(σσᵀP)
    p: Array
    k: Array
    fastest: float  # the rate of the closed loop's fastest mode; 0 for finite controls
    signals: Array  # for finite controls, K in units of their spacing, (m, n); otherwise (0, n)
    effort_cost: Array  # and what it costs to bring each of those back by 1


def riccati_near(problem: Problem, x: Array, u: Array) -> Riccati | None:
    """None unless r has a smooth peak near (x, u), inside the bounds, where the state can rest."""
    domain, controls, n = problem.domain, problem.control_set, len(x)
    spacing = controls.spacing_at(u) if isinstance(controls, FiniteControls) else 0 * u
    if problem.horizon or ((finite := isinstance(controls, FiniteControls)) and not spacing.all()):
        return None
    model = _relaxed(problem, u, spacing) if finite else problem
    low, high = np.append(domain.low, controls.low), np.append(domain.high, controls.high)
    half, w = np.append(domain.half, (controls.high - controls.low) / 2), np.append(x, u)
    margin = np.where(np.append(domain.periodic, 0 * u), -np.inf, 5 * STEP * half)
    paces = np.ptp(problem.scales.rates) or 1, problem.scales.speed

    for _ in range(NEWTON):  # on f = 0 and ∇r = 0 together
        w = w.clip(low + margin, high - margin)
        f, jacobian, rate, slope, bend = _expand(model, w, STEP * half)
        system = np.vstack([jacobian / paces[1], bend / paces[0]])
        errors = np.append(f / paces[1], slope / paces[0])
        move = np.linalg.lstsq(system, -errors, 1e-9)[0]
        if abs(move).max() < 1e-8:
            break
        w = w + half * move / max(abs(move).max() / 0.3, 1)
    rest, control = domain.confine(w[None, :n]), w[None, n:]
    coarse = _expand(model, w, 2 * STEP * half)[-1]
    smooth = abs(coarse - bend).max() < 0.02 * abs(bend).max()
    if finite and (abs(control - u) > 1e-4 * spacing).any():
        return None
    if abs(errors).max() > 1e-5 or not smooth or problem.is_taken(rest)[0]:
        return None

    from scipy.linalg import solve_continuous_are  # slow to import, and often not needed

    a, b, cost = jacobian[:, :n], jacobian[:, n:], -bend / 2 / abs(bend).max()
    q, cross, r = cost[:n, :n], cost[:n, n:], cost[n:, n:]
    if np.linalg.eigvalsh(r)[0] < 1e-9:
        return None
    try:
        p = solve_continuous_are(a - problem.discount_rate / 2 * np.eye(n), b, q, r, s=cross)
    except np.linalg.LinAlgError:
        return None
    k, sizes = np.linalg.solve(r, b.T @ p + cross.T), np.linalg.eigvalsh(p)
    if sizes[0] <= 1e-9 * sizes[-1]:  # a whole curve of rests, which a quadratic cannot follow
        return None
    fastest = float(abs(np.linalg.eigvals(a - b @ k)).max())
    # A control pays for effort only if it, rather than the drift, brings its signal back.
    unit, chosen = abs(bend).max(), finite & ((k @ b).diagonal() > 0.1 * fastest)
    if finite and not chosen.any():
        return None
    effort = unit * r.diagonal() * (spacing / half[n:]) ** 2  # the cost rate of each choice
    effort_cost = effort[chosen] / (k @ b).diagonal()[chosen]
    p, k = p * unit / np.outer(half[:n], half[:n]), half[n:, None] * k / half[:n]
    control, signals = u[None] if finite else control, k[chosen] / spacing[chosen, None]
    noise = float(2 * (covariance(problem, rest, control) * p).sum()) if problem.diffusion else 0
    return Riccati(
        rest[0], control[0], rate, noise, p, k, fastest * (not finite), signals, effort_cost
    )


def _relaxed(problem: Problem, centre: Array, spacing: Array) -> Any:
    """f and r between the choices: a parabola in each control, through three of them."""

    def between(function: Callable[[Array, Array], Array], x: Array, u: Array) -> Array:
        def at(control: Array) -> Array:
            return function(x, np.tile(control, (len(x), 1))).T

        total = middle = at(centre)
        for t, offset in zip(((u - centre) / spacing).T, np.diag(spacing), strict=True):
            above, below = at(centre + offset) - middle, at(centre - offset) - middle
            total = total + t * (above - below) / 2 + t * t * (above + below) / 2
        return total.T

    return SimpleNamespace(
        domain=problem.domain, f=partial(between, problem.f), r=partial(between, problem.r)
    )


def _expand(problem: Problem, w: Array, steps: Array) -> tuple[Array, Array, float, Array, Array]:
    """f and its Jacobian, and r with its gradient and Hessian, at w = (x, u), in half-widths."""
    domain, d = problem.domain, len(w)
    n, size = domain.size, steps[0] / domain.half[0]
    offsets = np.vstack([np.diag(steps), -np.diag(steps), np.zeros(d)])
    points = (w + offsets[:, None] + offsets).reshape(-1, d)
    x, u = domain.confine(points[:, :n]), points[:, n:]
    f = problem.f(x[-len(offsets) :], u[-len(offsets) :]) / domain.half
    r = problem.r(x, u).reshape(len(offsets), -1)

    def derivative(values: Array) -> Array:
        return (values[:d] - values[d : 2 * d]) / (2 * size)

    slopes = derivative(r)
    return f[-1], derivative(f).T, float(r[-1, -1]), slopes[:, -1], derivative(slopes.T)
