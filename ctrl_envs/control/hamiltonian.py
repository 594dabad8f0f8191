"""The Hamiltonian r + ∇V·f + ½ tr(σσᵀ∇²V) of a control, and what the boundaries do to it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_envs.analysis import best_by
from ctrl_envs.common import Array, NotNegative, Record
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics import Bridge, land
from ctrl_envs.problem import Problem

from .jet import Jet

BERTH = 4  # standard deviations of a step's noise


@dataclass(frozen=True, kw_only=True)
class Stalling(Record):
    """A controller never stands still where that plainly earns less than V.

    A smooth V rounds off the kink where two routes part, such as at the bottom of a swing. Its
    slope there is too small to pay for any effort, so a system started on it would never leave.
    """

    stall_speed: NotNegative = 0.1  # of a typical speed: what counts as standing still
    stall_shortfall: NotNegative = 0.02  # of the rewards' range: what counts as plainly less
    stir: NotNegative = 0.1  # of the controls' range: enough to get moving

    def penalty(self, problem: Problem, f: Array, advantage: Array) -> Array:
        """For moving at f, if that earns more than V does at the rate `advantage`.

        It outweighs any effort, but little of the progress that a slow, braking state makes.
        """
        scales, speed = problem.scales, abs(f * (problem.moving / problem.domain.half)).max(1)
        span = scales.rates[1] - scales.rates[0]
        still = (speed < self.stall_speed * scales.speed) & (not problem.diffusion)
        return (scales.effort - advantage) * (still & (advantage < -self.stall_shortfall * span))


def hamiltonian(problem: Problem, x: Array, u: Array, p: Array, hessian: Array | None) -> Array:
    """With no thought for the boundaries. Without a Hessian, the noise's term is left out."""
    return problem.r(x, u) + (p * problem.f(x, u)).sum(1) + diffusion_term(problem, x, u, hessian)


def diffusion_term(problem: Problem, x: Array, u: Array, hessian: Array | None) -> Any:
    return 0 if hessian is None else (problem.covariance(x, u) * hessian).sum((1, 2))


def unconstrained(problem: Problem, x: Array, p: Array, hessian: Any = None) -> Array:
    """The control that maximises that Hamiltonian. The noise's term takes n³ work for each try."""
    return best_by(problem, hamiltonian, x, p, hessian if problem.scales.steers_noise else None)[0]


def displacement(problem: Problem, x: Array, u: Array, h: Array) -> Array:
    """Under f for a time h. To first order only, a control that rides a wall would push it."""
    euler = h[:, None] * problem.f(x, u)
    if problem.scales.steers_noise:  # which keeps clear of walls, and format 1's grids act by this
        return euler
    return h[:, None] * problem.f(problem.domain.confine(x + euler / 2), u)


@fused
def with_edges(
    problem: Problem, x: Array, u: Array, jet: Jet, h: Array, stalling: Stalling | None
) -> Array:
    """The Hamiltonian of a control that will be held for a time h."""
    (v, p, hessian, _), f = jet, problem.f(x, u)
    scores, move = hamiltonian(problem, x, u, p, hessian), displacement(problem, x, u, h)
    if stalling:
        scores = scores - stalling.penalty(problem, f, scores - problem.discount_rate * v)
    if problem.horizon:  # it comes whatever the control, so it is no edge to steer by
        now, then = (
            (x[:, -1] + wait).clip(1e-9 * problem.horizon, (1 - 1e-6) * problem.horizon)
            for wait in (0, move[:, -1])
        )
        x, move = np.column_stack([x[:, :-1], now]), np.column_stack([move[:, :-1], then - now])
    if problem.scales.steers_noise:
        scores = scores - _hazard(problem, x, u, x + move, h) / h
    # An ending swaps V for the payout, and an edge that holds takes back part of the move.
    y, _, ended, payout, penalty = land(problem, x, x + move)
    rise = (p * problem.domain.between(np.where(ended[:, None], x, x + move), y)).sum(1)
    rise = np.where(ended, (payout - v - rise) / patience(problem, h), rise / h)
    return scores + (rise - penalty / h)


def _hazard(problem: Problem, x: Array, u: Array, ahead: Array, h: Array) -> Array:
    """About what the noise will lose by pushing the state through walls in a time h.

    A path that starts on a wall pushes 0.8 deviations through it on average. The penalty is so
    steep that the rare pushes from farther off matter too, so this fades only at `BERTH`.
    """
    sigma = BERTH * np.sqrt(h)[:, None, None] * problem.sigma(x, u)
    bridge = Bridge(sigma, np.full((len(x), x.shape[1] + len(problem.regions)), 2.0))
    return 0.8 / BERTH * land(problem, x, ahead, bridge).penalty


def patience(problem: Problem, dt: Any) -> Any:
    """How long an ending is weighed against V for.

    Over one short control interval, the least overestimate of V would keep the controller from
    ever taking an exit.
    """
    return np.maximum(dt, 0.05 / problem.scales.speed)
