"""The integral form of the ε-HJB residual.

The equation ρV - max_u [r + ∇V·f] = εΔV says that V is the value of the diffusion
dx = f dt + √(2ε) dW under the greedy control (Feynman–Kac). So the residual, integrated along
a path of that diffusion, is V at its start less the return along it. Walkers sample such paths,
and their returns become the network's targets. No second derivative is needed, and value flows
backwards along paths, which is the direction that selects the viscosity solution.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.analysis.curvature import ValueFunction
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, namespace, where_needed
from ctrl_envs.control.greedy import greedy, sense
from ctrl_envs.dynamics.landing import Landing, faces, onto
from ctrl_envs.dynamics.transition import MIDPOINT, Step, annuity, draw_noise, step
from pinn_agent.arrays import like

# Times are in steps and lengths in half-widths of the box, so none depends on the user's units.
WALKERS, STEPS = 256, 8
LIFE = 50
KICK_EVERY, KICK = 16, 0.08


class Paths(NamedTuple):
    """What the walkers saw, with leading axes (steps, walkers)."""

    x: Array
    value: Array
    gradient: Array
    u: Array
    residual: Array  # pointwise: ρV - max_u [r + ∇V·f]
    gain: Array  # the step's reward
    discount: Array  # on what follows the step: zero if the episode ended
    after: Array  # where the step led
    cut: Array  # the next row is not the successor of this one
    noise: Any  # the problem's own, as drawn for `step`


class Pace(NamedTuple):
    """
    Attributes:
        h: The time step.
        stretch: How many such steps count as one, for the rates above.
        sigma: √(2ε) on each axis, or None at ε = 0.
        extra_discount: On how far V is from its likely level. With little or none of the
            problem's own, it keeps that finite while the policy is still poor.
    """

    h: float
    stretch: int
    sigma: Array | None
    extra_discount: float


def walk(
    survey: Survey, value: ValueFunction, x: Array, pace: Pace, generator: Any, newborn: Array
) -> tuple[Paths, Array]:
    """Follow the greedy diffusion from x. Returns the paths, and where they stop.

    The states may be tensors, and then no step waits for their device.

    Args:
        generator: A NumPy generator, or its like for tensors.
        newborn: States to start again from, at least as many as walkers and steps together.
    """
    problem, xp, (count, n), k = survey.problem, namespace(x), x.shape, pace.stretch
    shape, record = (STEPS * k, count), []
    normal, chance = generator.standard_normal((*shape, n)), generator.random((*shape, 4))
    noise = draw_noise(problem, generator, *shape)
    sigma = None if pace.sigma is None else like(x, pace.sigma[None])
    fixed = pace.h, float(k), sigma, pace.extra_discount, survey.level
    for t in range(STEPS * k):
        v, p, hessian = sense(problem, value, x)
        draws = normal[t], chance[t], None if noise is None else noise[t], newborn[t : t + count]
        *seen, onward = _stride(problem, x, v, p, hessian, *draws, *fixed)
        record.append((x, v, p, *seen))
        x = onward
    paths = Paths._make([*map(xp.stack, zip(*record, strict=True)), noise])
    paths.cut[-1] = True
    return paths, x


@fused
def _stride(problem: Problem, x: Array, v: Array, p: Array, hessian: Any, *given: Any) -> tuple:
    """One step: the fields of `Paths` from u to cut, and then the state to go on from."""
    normal, chance, noise, newborn, h, stretch, sigma, extra_discount, level = given
    domain, rho, (death, kick, size, bridge) = problem.domain, problem.discount_rate, chance.T
    u, hamiltonian = greedy(problem, x, v, p, hessian, h)
    move, gamma = step(problem, x, u, h, MIDPOINT, noise), np.exp(-(rho + extra_discount) * h)
    shock = move.shock
    if sigma is not None:
        jitter = np.sqrt(h) * sigma * normal * ~move.landing.ended[:, None]
        move = _diffuse(problem, x, v, move, jitter, -np.log(1 - bridge[:, None]) * h * sigma**2)
        shock = shock + jitter
    after, share, ended, *_ = move.landing
    gain = move.discounted(rho + extra_discount) + extra_discount * level * annuity(
        rho + extra_discount, h * share
    )
    # ∇V·noise has mean zero, and cancels the noise's first-order effect on V.
    gain = gain - gamma * (p * shock).sum(1)

    # A kick explores. The trace is cut there, so it does not bias the equation as noise would.
    dies, kicked = death * LIFE * stretch < 1, kick * KICK_EVERY * stretch < 1
    y = domain.confine(after + (KICK * kicked * size)[:, None] * domain.half * normal)
    y = np.where((ended | dies)[:, None], newborn, np.where(problem.is_taken(y)[:, None], after, y))
    return u, rho * v - hamiltonian, gain, gamma * ~ended, after, dies | kicked, y


def _diffuse(problem: Problem, x: Array, v: Array, move: Step, noise: Array, sway: Array) -> Step:
    """Add ε's noise to a step from x. It is reflected at an edge, unless the episode ends there.

    It is no part of the problem, so it pays no penalty, and never forces a poor exit.
    """
    domain, (drifted, share, ended, payout, penalty) = problem.domain, move.landing
    free = drifted + noise
    y = domain.reflect(free)
    if problem.obstacle:
        y = np.where(problem.obstacle(y)[:, None] < 0, drifted, y)
    if problem.target:
        arrived = (problem.target(y) <= 0) & ~ended
        ended, payout = ended | arrived, where_needed(arrived, problem.payout, y, otherwise=payout)
    if domain.endings.any():
        edge = faces(domain, domain.endings, x, x + domain.between(x, free), sway)
        touched = (edge.least < 0) & ~ended
        when = np.where(touched, edge.when, 1.0).min(0)
        at = domain.confine(x + when[:, None] * domain.between(x, free))
        at = onto(domain, domain.endings, touched & (edge.when <= when), at)
        paid = where_needed(touched.any(0), problem.payout, at, otherwise=payout)
        stops = (touched & (domain.terminal[domain.endings, None] | (paid >= v))).any(0)
        ended, share, payout = (
            ended | stops,
            np.where(stops, when, share),
            np.where(stops, paid, payout),
        )
    return move._replace(landing=Landing(y, share, ended, payout, penalty))
