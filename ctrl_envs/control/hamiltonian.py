"""The Hamiltonian r + ∇V·f + ½ tr(σσᵀ∇²V) of a control, and what the edges do to it."""

from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.analysis.curvature import covariance
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, where_needed
from ctrl_envs.dynamics.landing import in_contact, land
from ctrl_envs.problem.problem import Problem

STILL, SHORTFALL = 0.03, 0.05  # as shares of a typical speed, and of the rewards' range
BERTH = 4  # standard deviations of a step's noise


def hamiltonian(problem: Problem, x: Array, u: Array, p: Array, hessian: Array | None) -> Array:
    """With no thought for the edges. Without a Hessian, the noise's term is left out."""
    scores = problem.r(x, u) + (p * problem.f(x, u)).sum(1)
    return scores if hessian is None else scores + (covariance(problem, x, u) * hessian).sum((1, 2))


@fused
def with_edges(
    problem: Problem, x: Array, u: Array, v: Array, p: Array, hessian: Any, h: Array, restless: bool
) -> Array:
    """The same, for a control that will be held for a time h. See `greedy` for `restless`."""
    f, scores = problem.f(x, u), hamiltonian(problem, x, u, p, hessian)
    if restless and not problem.diffusion:
        scores = scores - stalling(problem, f, scores - problem.discount_rate * v)
    move = h[:, None] * f
    if problem.horizon:  # it comes whatever the control, so it is no edge to steer by
        now = x[:, -1].clip(1e-9 * problem.horizon, (1 - 1e-6) * problem.horizon)
        x, move = np.column_stack([x[:, :-1], now]), np.column_stack([move[:, :-1], 0 * now])
    if problem.scales.steers_noise:
        scores = scores - _hazard(problem, x, u, x + move, h) / h
    near, change = in_contact(problem, x + move), partial(_edge_term, problem)
    return scores + where_needed(near, change, x, x + move, v, p, h, otherwise=0 * v)


def _hazard(problem: Problem, x: Array, u: Array, ahead: Array, h: Array) -> Array:
    """About what the noise will lose by pushing the state through walls in a time h.

    A path that starts on a wall pushes 0.8 deviations through it on average. The penalty is so
    steep that the rare pushes from farther off matter too, so this fades only at `BERTH`.
    """
    variance = BERTH**2 * h[:, None] * (problem.sigma(x, u) ** 2).sum(2)
    lost = land(problem, x, ahead, 2 * variance).penalty
    if problem.obstacle:  # which only straight moves can meet
        lost = lost + sum(land(problem, x, ahead + s * variance**0.5).penalty for s in (-1, 1))
    return 0.8 / BERTH * lost


def _edge_term(problem: Problem, x: Array, ahead: Array, v: Array, p: Array, h: Array) -> Array:
    """An ending swaps V for the payout, and an edge that holds takes back part of the move."""
    y, _, ended, payout, penalty = land(problem, x, ahead)
    rise = (p * problem.domain.between(np.where(ended[:, None], x, ahead), y)).sum(1)
    return np.where(ended, (payout - v - rise) / patience(problem, h), rise / h) - penalty / h


def patience(problem: Problem, dt: Any) -> Any:
    """How long an ending is weighed against V for.

    Over one short control interval, the least overestimate of V would keep the controller from
    ever taking an exit.
    """
    return np.maximum(dt, 0.05 / problem.scales.speed)


def stalling(problem: Problem, f: Array, advantage: Array) -> Array:
    """A penalty on standing still where that earns less than V, at the rate `advantage`."""
    scales = problem.scales
    span, fastest = scales.rates[1] - scales.rates[0], abs(f / problem.domain.half).max(1)
    return span * ((fastest < STILL * scales.speed) & (advantage < -SHORTFALL * span))
