"""V near a state of rest, from the linear-quadratic problem that the true one tends to there."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Domain, FiniteControls, Interval, Problem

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
    slowest: float  # and of its slowest
    signals: Array  # for finite controls, K in units of their spacing, (m, n); otherwise (0, n)
    effort_cost: Array  # and what it costs to bring each of those back by 1


def riccati_near(problem: Problem, x: Array, u: Array, alone: bool = True) -> Riccati | None:
    """None unless r has a smooth peak near (x, u), inside the bounds, where the state can rest.

    If `alone`, it may not be one of a curve of rests, which a quadratic cannot follow far.
    """
    domain, controls, n = problem.domain, problem.control_set, len(x)
    spacing = controls.spacing_at(u) if isinstance(controls, FiniteControls) else 0 * u
    if problem.horizon or ((finite := isinstance(controls, FiniteControls)) and not spacing.all()):
        return None
    models = [partial(_relaxed, g, u, spacing) if finite else g for g in (problem.f, problem.r)]
    axes = [*problem.states, *map(Interval, controls.low, controls.high, strict=True)]
    both = Domain(axes, np.hstack([domain.box, [controls.low, controls.high]]))
    half, w = both.half, np.append(x, u)
    margin = np.where(both.periodic, -np.inf, 5 * STEP * half)
    paces = np.ptp(problem.scales.rates) or 1, problem.scales.speed

    for _ in range(NEWTON):  # on f = 0 and ∇r = 0 together
        w = w.clip(both.low + margin, both.high - margin)
        f, jacobian, rate, slope, bend = _expand(models, both, n, w, STEP)
        system = np.vstack([jacobian / paces[1], bend / paces[0]])
        if not alone:  # a coordinate that never moves says which rest is meant
            system[:, :n] *= jacobian.any(1)
        errors = np.append(f / paces[1], slope / paces[0])
        move = np.linalg.lstsq(system, -errors, 1e-9)[0]
        if abs(move).max() < 1e-8:
            break
        w = w + half * move / max(abs(move).max() / 0.3, 1)
    rest, control = domain.confine(w[None, :n]), w[None, n:]
    coarse = _expand(models, both, n, w, 2 * STEP)[-1]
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
    except ValueError:  # as LinAlgError is too: no control steadies the rest
        return None
    k, sizes = np.linalg.solve(r, b.T @ p + cross.T), np.linalg.eigvalsh(p)
    if alone and sizes[0] <= 1e-9 * sizes[-1]:
        return None
    modes = np.linalg.eigvals(a - b @ k)
    fastest, slowest = float(abs(modes).max()), float(-modes.real.max())
    if slowest + problem.discount_rate / 2 <= 1e-7 * fastest:  # rounding made up a finite answer
        return None
    # A control pays for effort only if it, rather than the drift, brings its signal back.
    unit, chosen = abs(bend).max(), finite & ((k @ b).diagonal() > 0.1 * fastest)
    if finite and not chosen.any():
        return None
    effort = unit * r.diagonal() * (spacing / half[n:]) ** 2  # the cost rate of each choice
    effort_cost = effort[chosen] / (k @ b).diagonal()[chosen]
    p, k = p * unit / np.outer(half[:n], half[:n]), half[n:, None] * k / half[:n]
    control, signals = u[None] if finite else control, k[chosen] / spacing[chosen, None]
    noise = float(2 * (problem.covariance(rest, control) * p).sum()) if problem.diffusion else 0
    fastest *= not finite
    return Riccati(rest[0], control[0], rate, noise, p, k, fastest, slowest, signals, effort_cost)


def _relaxed(function: Callable, centre: Array, spacing: Array, x: Array, u: Array) -> Array:
    """f or r between the choices: a parabola in each control, through three of them."""

    def at(control: Array) -> Array:
        return function(x, np.tile(control, (len(x), 1))).T

    total = middle = at(centre)
    for t, offset in zip(((u - centre) / spacing).T, np.diag(spacing), strict=True):
        above, below = at(centre + offset) - middle, at(centre - offset) - middle
        total = total + t * (above - below) / 2 + t * t * (above + below) / 2
    return total.T


def _expand(models: list, both: Domain, n: int, w: Array, size: float) -> tuple:
    """f and its Jacobian, and r with its gradient and Hessian, at w = (x, u), in half-widths."""
    f, r = (lambda w, model=model: model(w[:, :n], w[:, n:]) for model in models)
    half, w = both.half, both.confine(w[None])

    def slopes(function: Callable[[Array], Array], w: Array) -> Array:
        """One point at a time, or the Hessian would take memory as the cube of the size."""
        rows = [both.derivatives(function, point[None], size=size, central=True) for point in w]
        return np.concatenate(rows) * half[:, None]

    jacobian, bend = slopes(f, w)[0].T / half[:n, None], slopes(partial(slopes, r), w)[0]
    return f(w)[0] / half[:n], jacobian, float(r(w)[0]), slopes(r, w)[0, :, 0], bend
