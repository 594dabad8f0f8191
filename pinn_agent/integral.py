"""The integral form of the ε-HJB residual.

The equation ρV - max_u [r + ∇V·f] = εΔV says that V is the value of the diffusion
dx = f dt + √(2ε) dW under the greedy control (Feynman–Kac). So the residual, integrated along
a path of that diffusion, is V at its start less the return along it. Walkers sample such paths,
and their returns become the network's targets. No second derivative is needed, and value flows
backwards along paths, which is the direction that selects the viscosity solution.
"""

from typing import NamedTuple

import numpy as np

from ctrl_envs.control.controller import ValueFunction
from ctrl_envs.control.greedy import greedy
from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT, step
from ctrl_envs.model.survey import Survey

# Times are in steps and lengths in half-widths of the box, so none depends on the user's units.
WALKERS, STEPS = 512, 16
TRACE = 5  # the mean length of the residual's integral
LIFE = 50
KICK_EVERY, KICK = 16, 0.08


class Paths(NamedTuple):
    """What the walkers saw, with leading axes (STEPS, WALKERS)."""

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
    epsilon: float,
    rng: np.random.Generator,
) -> tuple[Paths, Array]:
    """Follow the greedy diffusion from x in steps of h. Returns the paths, and where they stop."""
    problem, shape = survey.problem, (STEPS, len(x))
    domain, rho = problem.domain, problem.discount_rate
    gamma = np.exp(-rho * h)
    noise = rng.standard_normal((STEPS, domain.size, len(x))).mT
    noise *= np.sqrt(2 * epsilon * h) * domain.half
    # A kick explores. The trace is cut there, so it does not bias the equation as noise would.
    dies, kicked = rng.random(shape) < 1 / LIFE, rng.random(shape) < 1 / KICK_EVERY
    kicks, count = np.zeros_like(noise), int(kicked.sum())
    kicks[kicked] = rng.normal(0, KICK * domain.half * rng.random((count, 1)))
    newborn = survey.births(rng, 2 * len(x))

    record = []
    for t in range(STEPS):
        v, grad = value(x)
        u, hamiltonian = greedy(problem, x, v, grad, h)
        move = step(problem, x, u, h, MIDPOINT)
        ended, after = move.landing.ended, domain.confine(move.landing.x + noise[t])
        discount = gamma * ~ended
        # ∇V·noise has mean zero, and cancels the noise's first-order effect on V.
        gain = move.discounted(rho) - discount * (grad * noise[t]).sum(1)
        record.append((x, v, rho * v - hamiltonian, gain, discount, after))
        x, reborn = domain.confine(after + kicks[t]), np.flatnonzero(ended | dies[t])
        x[reborn] = newborn[rng.integers(len(newborn), size=len(reborn))]

    states, values, residuals, gains, discounts, afters = map(np.stack, zip(*record, strict=True))
    cut = dies | kicked
    cut[-1] = True
    following = np.roll(values, -1, 0)
    following[cut] = value(afters[cut])[0]
    return Paths(states, values, residuals, gains, discounts, following, cut), x


def lambda_returns(paths: Paths) -> tuple[Array, Array]:
    """Each state's λ-return, and how much of it is V rather than reward."""
    keep = np.exp(-1 / TRACE) * ~paths.cut
    returns, reliance = np.zeros((2, len(keep) + 1, keep.shape[1]))
    for t in reversed(range(len(keep))):
        future = (1 - keep[t]) * paths.following[t] + keep[t] * returns[t + 1]
        returns[t] = paths.gain[t] + paths.discount[t] * future
        reliance[t] = paths.discount[t] * (1 - keep[t] + keep[t] * reliance[t + 1])
    return returns[:-1], reliance[:-1]
