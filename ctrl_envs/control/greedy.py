"""The control that maximises the Hamiltonian."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT, annuity, in_contact, land, step
from ctrl_envs.model.problem import Problem
from ctrl_envs.model.survey import Survey

# V and ∇V on a batch of states in the box: (B, n) -> (B,) and (B, n).
ValueFunction = Callable[[Array], tuple[Array, Array]]

STILL, SHORTFALL = 0.03, 0.05  # as shares of a typical speed, and of the rewards' range


def act(survey: Survey, value: ValueFunction, x: Array, dt: float) -> Array:
    """The controls to hold for a time dt."""
    if dt > survey.longest_hold:
        return look_ahead(survey.plant, value, x, dt)
    return greedy(survey.problem, x, *value(x), dt, restless=True)[0]


def pairs(x: Array, candidates: Array) -> tuple[Array, Array]:
    """B states and their candidate controls, (K, B, m), as one batch of K × B."""
    return np.concatenate([x.T] * len(candidates), 1).T, candidates.reshape(-1, candidates.shape[2])


def greedy(
    problem: Problem, x: Array, v: Array, grad: Array, h: float, restless: bool = False
) -> tuple[Array, Array]:
    """Maximise H(u) = r(x, u) + ∇V·f(x, u), allowing for the edges within a time h.

    Args:
        x: States in the box, (B, n).
        v: V there, (B,).
        grad: ∇V there, (B, n).
        h: How long the control will be held.
        restless: Never stand still where that plainly earns less than V. A smooth V rounds off
            the kink where two routes part, such as at the bottom of a swing. Its slope there is
            too small to pay for any effort, and a system started on the kink would never leave.

    Returns:
        The controls, (B, m), and their H, (B,), which is ρV where V solves the HJB equation.
    """
    domain, rho = problem.domain, problem.discount_rate
    patience = _patience(problem, h)

    def hamiltonian(candidates: Array, batch: Any) -> Array:
        (k, count, _), (xs, us) = candidates.shape, pairs(x[batch], candidates)
        f, r, values, slopes = problem.f(xs, us), problem.r(xs, us), v[batch], grad[batch]
        scores = r + (f.T.reshape(-1, k, count) * slopes.T[:, None]).sum(0).ravel()
        if restless:
            scores -= _stalling(problem, f, scores - rho * np.tile(values, k))
        ahead = xs + h * f
        if problem.horizon:  # it comes whatever the control, so it is no edge to steer by
            xs[:, -1] = ahead[:, -1] = xs[:, -1].clip(1e-6 * h, (1 - 1e-6) * problem.horizon)
        rows = np.flatnonzero(in_contact(problem, ahead))
        if len(rows):
            xs, ahead, own = xs[rows], ahead[rows], rows % count
            y, _, ended, payout, penalty = land(problem, xs, ahead)
            # An ending swaps V for the payout, and an edge that holds takes back part of the move.
            rise = (slopes[own] * domain.between(np.where(ended[:, None], xs, ahead), y)).sum(1)
            swap = (payout - values[own] - rise) / patience
            scores[rows] += np.where(ended, swap, rise / h) - penalty / h
        return scores.reshape(k, count)

    return _checked(x, *problem.control_set.maximise(hamiltonian, len(x), problem.scales.form))


def look_ahead(problem: Problem, value: ValueFunction, x: Array, dt: float) -> Array:
    """Maximise the reward over dt plus V at its end.

    Following ∇V for a long interval overshoots, and with a high gain is unstable. This is not.
    """
    rho, v = problem.discount_rate, value(x)[0]

    def advantage(candidates: Array, batch: Any) -> Array:
        xs, us = pairs(x[batch], candidates)
        move = step(problem, xs, us, dt, MIDPOINT)
        y, share, ended, payout, penalty = move.landing
        time, after = annuity(rho, share * dt), value(y)[0]
        after = after + ended * (payout - after) * dt / _patience(problem, dt)
        worth = time * move.rate + (1 - rho * time) * after - penalty
        rate = (worth - np.tile(v[batch], len(candidates))) / dt
        rate -= _stalling(problem, problem.domain.between(xs, y) / dt, rate)
        return rate.reshape(candidates.shape[:2])

    return _checked(x, *problem.control_set.maximise(advantage, len(x)))[0]


def _patience(problem: Problem, dt: float) -> float:
    """How long an ending is weighed against V for.

    Over one short control interval, the least overestimate of V would keep the controller from
    ever taking an exit.
    """
    return max(dt, 0.05 / problem.scales.speed)


def _stalling(problem: Problem, f: Array, advantage: Array) -> Array:
    """A penalty on standing still where that earns less than V, at the rate `advantage`."""
    scales = problem.scales
    span, still = (
        scales.rates[1] - scales.rates[0],
        abs(f / problem.domain.half).max(1) < STILL * scales.speed,
    )
    return span * (still & (advantage < -SHORTFALL * span))


def _checked(x: Array, u: Array, best: Array) -> tuple[Array, Array]:
    if not np.isfinite(best.sum()):
        state = x[np.isfinite(best).argmin()]
        raise ValueError(f"the dynamics, the reward or V gives NaN or infinity at x = {state}")
    return u, best
