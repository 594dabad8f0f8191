"""The integral form of the ε-HJB residual.

The equation ρV - max_u [r + ∇V·f] = εΔV says that V is the value of the diffusion
dx = f dt + √(2ε) dW under the greedy control (Feynman–Kac). So the residual, integrated along
a path of that diffusion, is V at its start less the return along it. Walkers sample such paths,
and their returns become the network's targets. No second derivative is needed, and value flows
backwards along paths, which is the direction that selects the viscosity solution.
"""

from typing import NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.control.greedy import ValueFunction, greedy
from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT, Landing, Step, annuity, step
from ctrl_envs.model.survey import Survey

# Times are in steps and lengths in half-widths of the box, so none depends on the user's units.
WALKERS, STEPS = 512, 16
TRACE = 5  # the mean length of the residual's integral
LIFE = 50
KICK_EVERY, KICK = 16, 0.08


class Paths(NamedTuple):
    """What the walkers saw, with leading axes (steps, walkers)."""

    x: Array
    value: Array
    residual: Array  # pointwise: ρV - max_u [r + ∇V·f]
    gain: Array  # the step's reward
    discount: Array  # on what follows the step: zero if the episode ended
    following: Array  # V where the step led
    cut: Array  # the next row is not the successor of this one


def walk(
    survey: Survey,
    value: ValueFunction,
    x: Array,
    h: float,
    sigma: Array,
    haste: float,
    rng: np.random.Generator,
) -> tuple[Paths, Array]:
    """Follow the greedy diffusion from x in steps of h. Returns the paths, and where they stop.

    Args:
        sigma: √(2ε) on each axis.
        haste: An extra discount, on how far V is from its likely level. With little or none of the
            problem's own, it keeps that finite while the policy is still poor.
    """
    k = WALKERS // len(x)  # fewer walkers take k times as many steps, each about 1/k as long
    problem, shape, x = survey.problem, (STEPS * k, len(x)), np.asfortranarray(x)
    domain, rho = problem.domain, problem.discount_rate
    gamma = np.exp(-(rho + haste) * h)
    noise = rng.standard_normal((STEPS * k, domain.size, len(x))).mT
    noise *= np.sqrt(h) * sigma
    # A kick explores. The trace is cut there, so it does not bias the equation as noise would.
    dies, kicked = rng.random(shape) < 1 / (LIFE * k), rng.random(shape) < 1 / (KICK_EVERY * k)
    kicks, count = np.zeros_like(noise), int(kicked.sum())
    kicks[kicked] = rng.normal(0, KICK * domain.half * rng.random((count, 1)))
    newborn = survey.births(rng, 2 * len(x))

    record = []
    for t in range(STEPS * k):
        v, grad = value(x)
        u, hamiltonian = greedy(problem, x, v, grad, h)
        move = step(problem, x, u, h, MIDPOINT)
        # ∇V·noise has mean zero, and cancels the noise's first-order effect on V.
        gain = -gamma * ~move.landing.ended * (grad * noise[t]).sum(1)
        if sigma.any():
            move = _diffuse(problem, x, v, move, noise[t], h * sigma**2, rng)
        after, share, ended, *_ = move.landing
        gain += move.discounted(rho + haste) + haste * survey.level * annuity(
            rho + haste, h * share
        )
        discount = gamma * ~ended
        record.append((x, v, rho * v - hamiltonian, gain, discount, after))
        x = domain.confine(after + kicks[t])
        x = (
            np.where(problem.is_taken(x)[:, None], after, x)
            if problem.target or problem.obstacle
            else x
        )
        reborn = np.flatnonzero(ended | dies[t])
        x[reborn] = newborn[rng.integers(len(newborn), size=len(reborn))]

    states, values, residuals, gains, discounts, afters = map(np.stack, zip(*record, strict=True))
    cut = dies | kicked
    cut[-1] = True
    following = np.roll(values, -1, 0)
    following[cut] = value(afters[cut])[0]
    return Paths(states, values, residuals, gains, discounts, following, cut), x


def _diffuse(
    problem: Problem,
    x: Array,
    v: Array,
    move: Step,
    noise: Array,
    variance: Array,
    rng: np.random.Generator,
) -> Step:
    """Add the noise to a step from x. It is reflected at an edge, unless the episode ends there."""
    domain, (drifted, share, ended, payout, penalty) = problem.domain, move.landing
    free = drifted + noise
    y = domain.reflect(free) if domain.at_edge(free).any() else domain.confine(free)
    if problem.obstacle:
        y = np.where(problem.obstacle(y)[:, None] < 0, drifted, y)
    if problem.target and (arrived := (problem.target(y) <= 0) & ~ended).any():
        ended[arrived], payout[arrived] = True, problem.payout(y[arrived])
    if domain.endings.any():
        # A path may touch an edge between its two ends: this is the Brownian bridge's chance of it.
        side, axis = np.nonzero(domain.endings)
        before, after = (domain.clearance(z)[side, :, axis] for z in (x, free))
        exponents = 2 * before * after / variance[axis, None]
        if len(rows := np.flatnonzero((exponents.min(0) < 10) & ~ended)):
            face = exponents[:, rows].argmin(0)
            before, after, side, axis = (
                before[face, rows],
                after[face, rows],
                side[face],
                axis[face],
            )
            touched = rng.exponential(size=len(rows)) > exponents[face, rows]
            when = before / (before + abs(after) + 1e-300)
            edge = domain.confine(x[rows] + when[:, None] * domain.between(x[rows], free[rows]))
            edge[np.arange(len(rows)), axis] = np.where(side, domain.high[axis], domain.low[axis])
            paid = problem.payout(edge)
            stops = touched & (domain.terminal[side, axis] | (paid >= v[rows]))
            rows = rows[stops]
            ended[rows], share[rows], payout[rows] = True, when[stops], paid[stops]
    return move._replace(landing=Landing(y, share, ended, payout, penalty))


def lambda_returns(paths: Paths) -> tuple[Array, Array]:
    """Each state's λ-return, and how much of it is V rather than reward."""
    keep = np.exp(-STEPS / TRACE / len(paths.cut)) * ~paths.cut
    returns, reliance = np.zeros((2, len(keep) + 1, keep.shape[1]))
    for t in reversed(range(len(keep))):
        future = (1 - keep[t]) * paths.following[t] + keep[t] * returns[t + 1]
        returns[t] = paths.gain[t] + paths.discount[t] * future
        reliance[t] = paths.discount[t] * (1 - keep[t] + keep[t] * reliance[t + 1])
    return returns[:-1], reliance[:-1]
