"""What the walkers' paths say V and ∇V should be.

V's target is a λ-return. ∇V's is that return's derivative by the state, the costate of Pontryagin's
principle. The control is held fixed in it, which by the envelope theorem changes nothing at an
optimum. It says n times as much as the return does, and ∇V is what the controller acts on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.compiler import fused, namespace
from ctrl_envs.control import Jet, greedy
from ctrl_envs.dynamics import Backup, Landing, Method, Noise, Step, drift, land
from ctrl_envs.problem import Problem
from pinn_agent.arrays import like
from pinn_agent.networks import Ansatz, ValueNetwork
from pinn_agent.tuning import Tuning

from .walkers import Pace, Paths
from .walls import approach_cost


class Targets(NamedTuple):
    """With leading axes (steps, walkers)."""

    value: Array
    gradient: Array
    trusted: Array  # 1 where that is a costate, and 0 where it is only ∇V itself
    reliance: Array  # how much of the value is V rather than reward


def targets_of(
    survey: Survey, network: ValueNetwork, paths: Paths, pace: Pace, tuning: Tuning
) -> Targets:
    xp, cut = namespace(paths.x), paths.cut
    v, p = (xp.roll(part, -1, 0) for part in (paths.value, paths.gradient))  # where each step led
    v[cut], p[cut] = network.forward(paths.after[cut])
    if len(survey.rests):  # an overshoot beside the goal would hold walkers, and sustain itself
        v = v.clip(max=survey.top)
    # On a line, V's own targets already say all that there is to say about its slope.
    errors = costate_errors(survey, network, paths, p, pace, tuning) if p.shape[2] > 1 else 0 * p
    returns, reliance = lambda_returns(paths, v, tuning.trace * pace.stretch)
    trusted = (errors != 0).any(-1)
    if pace.assured and network.prior and network.prior.core:
        flat = paths.x.reshape(-1, p.shape[2]), returns.reshape(-1)
        lift = _below_the_prior(network.ansatz, *flat, survey.top, pace.assured).reshape(v.shape)
        returns, trusted = returns + lift, trusted & (lift == 0)
    return Targets(returns, paths.gradient + errors, like(v, trusted), reliance)


@fused
def _below_the_prior(ansatz: Ansatz, x: Array, returns: Array, top: float, near: float) -> Array:
    """How far returns from near the rest fall short, if twice the Riccati cost q is allowed.

    Where V is too steep there, walkers overshoot the rest at every step. That costs enough to keep
    V steep, so it would never mend.
    """
    prior: Any = ansatz.prior
    q = prior.quadratic(ansatz.domain, x)[0]
    return (q < near) * np.maximum(top - 2 * q - returns, 0)


def lambda_returns(paths: Paths, following: Array, trace: float) -> tuple[Array, Array]:
    """The returns, given V where each step led, and the share of each that relies on V."""
    keep = math.exp(-1 / trace) * like(following, ~paths.cut)
    returns, reliance, ahead, relied = 0 * following, 0 * following, 0 * keep[0], 0 * keep[0]
    for t in reversed(range(len(keep))):
        v, backup = following[t], Backup(paths.gain[t], paths.leak[t])
        returns[t] = ahead = backup(v + keep[t] * (ahead - v))
        reliance[t] = relied = (1 - backup.leak) * (1 + keep[t] * (relied - 1))
    return returns, reliance


def costate_errors(
    survey: Survey, network: ValueNetwork, paths: Paths, ahead: Array, pace: Pace, tuning: Tuning
) -> Array:
    """The same for ∇V, less ∇V itself. It is 0 where no costate can be trusted."""
    problem = survey.problem
    revising = problem.scales.form.parabolic and not survey.switches
    trace = (tuning.revised_trace if revising else tuning.slope_trace) * pace.stretch
    keep = math.exp(-1 / trace) * like(ahead, ~paths.cut)
    error = (errors := 0 * ahead)[-1]
    for t in reversed(range(len(keep))):
        heed_deadline()
        x, u, own, p = paths.x[t], paths.u[t], paths.gradient[t], ahead[t]
        error = keep[t, :, None] * error
        if revising and t + 1 < len(keep):
            u, y = _revise(problem, x, Jet(paths.value[t], own + error), u, paths.after[t], pace.h)
            p = network.forward(y)[1]
        noise = None if paths.normal is None else Noise(paths.normal[t], None)
        costate, usable = _costate(
            problem, x, u, Jet(paths.value[t], p + error), noise, pace, tuning
        )
        errors[t] = error = usable[:, None] * (costate - own)
    return errors


@fused
def _revise(problem: Problem, x: Array, jet: Jet, u: Array, y: Array, h: float) -> tuple:
    """The control for a better ∇V, and where it leads, given that u led to y.

    This is the feedback term of differential dynamic programming. With it an error in the costate
    fades at the closed loop's rate, where otherwise it would grow at the open loop's.
    """
    better = greedy(problem, x, jet, h)[0]
    return better, problem.domain.confine(y + h * (problem.f(x, better) - problem.f(x, u)))


@fused
def _costate(
    problem: Problem, x: Array, u: Array, jet: Jet, noise: Any, pace: Pace, tuning: Tuning
) -> tuple[Array, Array]:
    """The derivative of a step's backup given ∇V where it ends, and whether that is all of ∇V."""
    domain, scales, (v, p, *_), h = problem.domain, problem.scales, jet, pace.h
    rho = problem.discount_rate + pace.extra_discount
    price = pace.toll.price(problem, pace.level - v)
    arrives = (problem.target or domain.terminal.any()) and not noise

    def toll(x: Array, u: Array, price: Array) -> Array:
        return price * approach_cost(problem, domain.confine(x), u, pace.toll.berth)

    def advance(x: Array, u: Array, noise: Any, price: Array) -> Step:
        """The boundaries matter only for arriving, since at any other the costate is dropped."""
        (free, rate), zero = drift(problem, x, u, h, Method.MIDPOINT), np.zeros(len(x))
        rate = rate - toll(free, u, price)
        if noise:
            free = free + noise.scaled(problem.sigma(x, u) * np.reshape(h, (-1, 1, 1)) ** 0.5)[0]
        unhindered = Landing(free, zero + 1, zero > 0, zero, zero)
        return Step(land(problem, x, free) if arrives else unhindered, rate, h, 0 * free)

    def worth(x: Array, u: Array, noise: Any, price: Array, p: Array, y: Array) -> Array:
        move = advance(x, u, noise, price)
        following = (p * domain.between(y, move.landing.x)).sum(1)
        return np.column_stack([move.backup(rho)(following), move.landing.ended])

    move = advance(x, u, noise, price)
    (y, _, ended, *_), (gain, leak) = move.landing, move.backup(rho)
    costate, changes = domain.derivatives(worth, x, u, noise, price, p, y).transpose(2, 0, 1)

    # A boundary adds a term of its own, which only the returns can show.
    shake = np.sqrt(h * (problem.sigma(x, u) ** 2).sum(2)) if noise else 0
    reach = tuning.holding * h * scales.steering + 3 * shake
    usable, y = (domain.clearance(y) > reach).all((0, 2)), domain.confine(y)
    for region in problem.regions:
        distance, normal = region.distance(y)
        usable = usable & (distance > (abs(normal) * reach / domain.half).sum(1))
    if noise:
        return costate, usable
    # So does a jump in f or r, which gives itself away by changing the Hamiltonian.
    flows = np.hstack([costate * problem.f(x, u), (leak[:, None] - 1) * p * problem.f(y, u)])
    earned = (1 - leak) * problem.r(y, u) - problem.r(x, u) + rho * gain
    earned = earned - toll(y, u, price) + toll(x, u, price)
    sizes = abs(flows).sum(1) + 0.01 * np.ptp(scales.rates)
    usable = usable & (abs(flows.sum(1) - earned) <= tuning.jump * sizes)
    return costate, np.where(ended, (changes == 0).all(1), usable)
