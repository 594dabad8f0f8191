"""What the walkers' paths say V and ∇V should be, and the loss that pulls the network there.

V's target is a λ-return. ∇V's is that return's derivative by the state, the costate of Pontryagin's
principle. The control is held fixed in it, which by the envelope theorem changes nothing at an
optimum. It says n times as much as the return does, and ∇V is what the controller acts on.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.model.checks import Array
from ctrl_envs.model.controls import tiled
from ctrl_envs.model.curvature import ValueFunction
from ctrl_envs.model.domain import NUDGE
from ctrl_envs.model.integrate import MIDPOINT, Step, annuity, drift, shocks
from ctrl_envs.model.landing import land
from ctrl_envs.model.survey import Survey
from ctrl_envs.tracing import fused, namespace
from pinn_agent.arrays import like
from pinn_agent.networks.head import Head
from pinn_agent.networks.value import Jet, ValueNetwork
from pinn_agent.residuals.integral import Pace, Paths

TRACE, SLOPE_TRACE = 5, 4  # the mean number of steps that each target looks ahead
LENGTH = 0.15  # in half-widths: an error in ∇V counts as the one in V that it makes over this far
OUTLIER = 1  # times the median error in ∇V, beyond which the loss grows only linearly
ROB = 1e6
JUMP = 0.2
SWITCH = 0.45
CAP = 1
FOCUS = 1
BALANCE = 0.3
DEBUG = 0


class Targets(NamedTuple):
    """With leading axes (steps, walkers)."""

    value: Array
    reliance: Array  # how much of that is V rather than reward
    gradient: Array


def targets_of(survey: Survey, value: ValueFunction, paths: Paths, pace: Pace) -> Targets:
    xp, cut = namespace(paths.x), paths.cut
    cut[-1] = True
    v, p, u_next = (xp.roll(part, -1, 0) for part in (paths.value, paths.gradient, paths.u))
    v[cut], p[cut] = value(paths.after[cut])
    if len(survey.rests) and CAP:  # an overshoot beside the goal would hold walkers, and sustain itself
        v = v.clip(max=survey.top)
    # Where the control jumps, the envelope theorem holds only if the jump is exactly in place.
    controls, smooth = survey.problem.control_set, survey.riccati and survey.riccati.fastest
    jumps = abs(u_next - paths.u) > like(v, SWITCH * (controls.high - controls.low))
    steady = cut | ~jumps.any(-1) | bool(smooth)

    found = [Targets(v[-1], v[-1], p[-1])]  # which the cut leaves unused
    fixed = pace.h, pace.haste, float(pace.stretch)
    rows = paths.x, paths.u, paths.gradient, paths.gain, paths.discount, cut, steady, v, p
    for t in reversed(range(len(cut))):
        noise = None if paths.noise is None else paths.noise[t]
        found.append(_back(survey.problem, *(row[t] for row in rows), *found[-1], noise, *fixed))
    return Targets(*map(xp.stack, zip(*found[:0:-1], strict=True)))


@fused
def _back(problem: Problem, x: Array, u: Array, own: Array, *given: Any) -> Targets:
    """A step's targets, from V and ∇V where it led and from the next step's targets."""
    gain, discount, cut, steady, v, p, later, reliance, costate, noise, h, haste, stretch = given
    keep, keep_slope = ((1 - cut) * np.exp(-1 / (k * stretch)) for k in (TRACE, SLOPE_TRACE))
    p = p + keep_slope[:, None] * (costate - p)
    costate, usable = _costate(problem, x, u, p, noise, h, problem.discount_rate + haste)
    return Targets(
        gain + discount * (v + keep * (later - v)),
        discount * (1 + keep * (reliance - 1)),
        np.where((usable & (steady > 0))[:, None], costate, own),
    )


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
    usable = (domain.clearance(moves[0]) > reach).all((0, 2))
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
        ended, paid = (
            arrival.landing.ended.reshape(n + 1, -1).all(0),
            arrival.discounted(rho).reshape(n + 1, -1),
        )
        costate, usable = (
            np.where(ended[:, None], (paid[1:] - paid[0]).T / nudge, costate),
            usable | ended,
        )
    return costate, usable


def regression(
    network: ValueNetwork, x: Array, values: Array, gradients: Array, typical: Array, usual: Array
) -> tuple[Any, list[Any]]:
    """The mean loss on a batch, and its gradient by the weights."""
    jet, pullback = network.first_order(x)
    fixed = network.top.item(), FOCUS * network.scale.item(), 1 / len(x)
    loss, *by = _loss(network.head, *jet[:2], values, gradients, typical, usual, *fixed)
    return loss.sum(), pullback(Jet(*by))


def typical_errors(
    network: ValueNetwork, paths: Paths, values: Array, gradients: Array
) -> list[Any]:
    """The loss's units: how far V and each part of ∇V usually are from their targets."""
    xp, n = namespace(paths.x), paths.x.shape[-1]
    errors = xp.concatenate([(paths.value - values)[..., None], paths.gradient - gradients], -1)
    sizes = abs(errors / ((FOCUS * network.scale.item())**2 + (network.top.item()-paths.value)**2)[..., None]**0.5).reshape(-1, n + 1)
    sizes = (
        xp.sqrt(sizes[:: len(paths.x) // 2 + 1]).mean(0)[None] ** 2 + 1e-30
    )  # which outliers hardly move
    if DEBUG and np.random.rand() < 0.003:
        print((sizes[0, 0] / sizes[0, 1:] / network.domain.half).round(3))
    return [sizes[:, 1:], sizes[:, 0]]


@fused
def _loss(head: Head, v: Array, p: Array, *given: Any) -> tuple[Array, Array, Array]:
    """Each state's share of the loss, and its derivatives by V and ∇V.

    Errors are relative to how far V is below the top, so that doomed states do not swamp the rest.
    """
    value, costate, typical, usual, top, scale, share = given
    unit = np.hypot(scale, top - v)
    error = np.arcsinh((top - value) / scale) - np.arcsinh((top - v) / scale)
    # Costates are wild near a kink or a jump in V, which no smooth network can fit anyway.
    typical = np.maximum(typical, usual[:, None] / (LENGTH * head.domain.half))
    weights = 1 / (unit[:, None] * typical * p.shape[1] ** 0.5)
    tilt = weights * (p - costate)
    excess = np.sqrt(1 + (tilt * tilt).sum(1) / OUTLIER**2)
    weight = BALANCE * usual**2 * p.shape[1] * (p.shape[1] - 1)
    loss = error**2 / 2 + weight * OUTLIER**2 * (excess - 1)
    error = error / np.hypot(1, error / (ROB * usual))
    return share * loss, share * error / unit, (share * weight / excess)[:, None] * tilt * weights
