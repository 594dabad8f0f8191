"""What the walkers' paths say V and ∇V should be.

V's target is a λ-return. ∇V's is that return's derivative by the state, the costate of Pontryagin's
principle. The control is held fixed in it, which by the envelope theorem changes nothing at an
optimum. It says n times as much as the return does, and ∇V is what the controller acts on.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, namespace
from ctrl_envs.control.greedy import greedy
from ctrl_envs.dynamics.landing import land
from ctrl_envs.dynamics.transition import MIDPOINT, Step, annuity, drift, shocks
from ctrl_envs.numerics.search import CLOSED
from ctrl_envs.problem.controls import tiled
from ctrl_envs.problem.domain import NUDGE
from pinn_agent.arrays import like
from pinn_agent.integral.walkers import Pace, Paths
from pinn_agent.networks.value import ValueNetwork

# The mean number of steps that a target looks ahead: a return, a costate, and a revised costate.
TRACE, SLOPE_TRACE, REVISED_TRACE = 10, 4, 12
SWITCH = 0.45  # of the controls' range: a change in one step that counts as a jump
JUMP = 0.2  # of the Hamiltonian's terms: likewise


class Targets(NamedTuple):
    """With leading axes (steps, walkers)."""

    value: Array
    reliance: Array  # how much of that is V rather than reward
    gradient: Array


def targets_of(survey: Survey, network: ValueNetwork, paths: Paths, pace: Pace) -> Targets:
    xp, cut = namespace(paths.x), paths.cut
    v, p = (xp.roll(part, -1, 0) for part in (paths.value, paths.gradient))  # where each step led
    v[cut], p[cut] = network.forward(paths.after[cut])
    if len(survey.rests):  # an overshoot beside the goal would hold walkers, and sustain itself
        v = v.clip(max=survey.top)
    # On a line, V's own targets already say all that there is to say about its slope.
    slopes = paths.gradient if p.shape[2] == 1 else costates(survey, network, paths, p, pace)
    return Targets(*lambda_returns(paths, v, TRACE * pace.stretch), slopes)


def lambda_returns(paths: Paths, following: Array, trace: float) -> tuple[Array, Array]:
    """The returns, given V where each step led, and the share of each that relies on V."""
    keep, ahead, relied = math.exp(-1 / trace) * like(following, ~paths.cut), 0.0, 0.0
    returns, reliance = 0 * following, 0 * following
    for t in reversed(range(len(keep))):
        v, discount = following[t], paths.discount[t]
        returns[t] = ahead = paths.gain[t] + discount * (v + keep[t] * (ahead - v))
        reliance[t] = relied = discount * (1 + keep[t] * (relied - 1))
    return returns, reliance


def costates(
    survey: Survey, network: ValueNetwork, paths: Paths, following: Array, pace: Pace
) -> Array:
    """The same for ∇V. Where no costate can be trusted, the target is ∇V itself."""
    problem, scales, controls = survey.problem, survey.problem.scales, survey.problem.control_set
    smooth = survey.riccati and survey.riccati.fastest
    revising = smooth and scales.form in CLOSED and not scales.steers_noise
    trace = (REVISED_TRACE if revising else SLOPE_TRACE) * pace.stretch
    keep = math.exp(-1 / trace) * like(following, ~paths.cut)
    # Where the control jumps, the envelope theorem holds only if the jump is exactly in place.
    # But about a known rest a jump is only chatter, which costates are needed to cure.
    most = math.inf if smooth or network.head.prior else SWITCH
    changes = abs(namespace(keep).roll(paths.u, -1, 0) - paths.u)
    steady = paths.cut | (changes / like(keep, controls.high - controls.low + 1e-300) <= most).all(
        -1
    )

    errors, rho = 0 * following, problem.discount_rate + pace.extra_discount
    error = errors[-1]
    for t in reversed(range(len(keep))):
        x, u, own, p = paths.x[t], paths.u[t], paths.gradient[t], following[t]
        error = keep[t, :, None] * error
        if revising and t + 1 < len(keep):
            u, y = _revise(problem, x, paths.value[t], own + error, u, paths.after[t], pace.h)
            p = network.forward(y)[1]
        noise = None if paths.noise is None else paths.noise[t]
        costate, usable = _costate(problem, x, u, p + error, noise, pace.h, rho)
        errors[t] = error = (usable & steady[t])[:, None] * (costate - own)
    return paths.gradient + errors


@fused
def _revise(problem: Problem, x: Array, v: Array, p: Array, u: Array, y: Array, h: float) -> tuple:
    """The control for a better ∇V = p, and where it leads, given that u led to y.

    This is the feedback term of differential dynamic programming. With it an error in the costate
    fades at the closed loop's rate, where otherwise it would grow at the open loop's.
    """
    better = greedy(problem, x, v, p, None, h)[0]
    return better, problem.domain.confine(y + h * (problem.f(x, better) - problem.f(x, u)))


@fused
def _costate(
    problem: Problem, x: Array, u: Array, p: Array, noise: Any, h: float, rho: float
) -> tuple[Array, Array]:
    """The derivative of a step's worth if ∇V = p where it ends, and whether that is all of ∇V.

    It is taken by differences, so f and r need only be callable.
    """
    domain, n, gamma = problem.domain, x.shape[1], np.exp(-rho * h)
    nudge = np.where(x > domain.middle, -NUDGE, NUDGE) * domain.half  # never out of the box
    xs = (x + np.eye(n + 1, n, -1)[:, None] * nudge).reshape(-1, n)
    us, noises = tiled(n + 1, u, noise)
    ends, rates = drift(problem, xs, us, h, MIDPOINT)
    reach, worth = h * problem.scales.steering, annuity(rho, h) * rates
    if noise is not None:
        ends = ends + shocks(problem, xs, us, h, noises)[0]
        reach = reach + 3 * np.sqrt(h * (problem.sigma(x, u) ** 2).sum(2))
    moves, worth = ends.reshape(n + 1, -1, n), worth.reshape(n + 1, -1)
    costate = (worth[1:] - worth[0] + gamma * ((moves[1:] - moves[0]) * p).sum(2)).T / nudge

    # A boundary adds a term of its own, which only the returns can show.
    y = domain.confine(moves[0])
    usable: Any = (domain.clearance(moves[0]) > reach).all((0, 2))
    for region in problem.regions:
        normal, slope = region.normal(y)
        usable = usable & (region(y) > slope * (abs(normal) * reach / domain.half).sum(1))
    if noise is not None:
        return costate, usable
    # So does a jump in f or r, which gives itself away by changing the Hamiltonian.
    flows = np.concatenate([costate * problem.f(x, u), -gamma * p * problem.f(y, u)], 1)
    earned = gamma * problem.r(y, u) - problem.r(x, u) + rho * worth[0]
    sizes = abs(flows).sum(1) + 0.01 * np.ptp(problem.scales.rates)
    usable = usable & (abs(flows.sum(1) - earned) <= JUMP * sizes)
    if problem.target or domain.terminal.any():  # but the term for arriving is known
        arrival = Step(land(problem, xs, ends), rates, h, 0 * xs)
        ended: Any = arrival.landing.ended.reshape(n + 1, -1).all(0)
        paid = arrival.discounted(rho).reshape(n + 1, -1)
        costate = np.where(ended[:, None], (paid[1:] - paid[0]).T / nudge, costate)
        usable = usable | ended
    return costate, usable
