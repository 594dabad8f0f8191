"""The integral form of the ε-HJB residual.

The equation ρV - max_u [r + ∇V·f] = εΔV says that V is the value of the diffusion
dx = f dt + √(2ε) dW under the greedy control (Feynman–Kac). So the residual, integrated along
a path of that diffusion, is V at its start less the return along it. Walkers sample such paths,
and their returns become the network's targets. No second derivative is needed, and value flows
backwards along paths, which is the direction that selects the viscosity solution.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.compiler import fused, namespace
from ctrl_envs.control import Jet, follow, jet_of
from ctrl_envs.dynamics import Method, Noise, diffuse, draw_noise, step
from ctrl_envs.problem import Domain, Problem
from pinn_agent.arrays import to_numpy
from pinn_agent.tuning import Tuning

from .walls import Toll, approach_cost

DWELLING = 0.25  # of a usual step's length: what a step that goes nowhere counts for


class Paths(NamedTuple):
    """What the walkers saw, with leading axes (steps, walkers)."""

    x: Array
    value: Array
    gradient: Array
    u: Array
    gain: Array  # of the step's backup
    leak: Array
    after: Array  # where the step led
    cut: Array  # the next row is not the successor of this one
    normal: Any = None  # the increments of the problem's own noise

    def along(self, domain: Domain, count: int, rng: np.random.Generator) -> Array:
        """Some of the states, spread mostly by distance: by time, they would pile up at a goal."""
        x, y = (to_numpy(part).reshape(-1, domain.size) for part in (self.x, self.after))
        lengths = domain.distance(x, y).astype(float) + 1e-30
        odds = lengths + DWELLING * lengths.mean()
        return rng.choice(x, count, p=odds / odds.sum())


class Pace(NamedTuple):
    h: float  # the time step
    stretch: int  # how many such steps count as one, for the rates in `Tuning`
    spread: Array | None  # √(2εh) on each axis, (1, n), or None at ε = 0
    # A discount on how far V is from `level`. With little or none of the problem's own, it keeps
    # that finite while the policy is still poor.
    extra_discount: float
    level: float  # the value of a good state
    toll: Toll
    assured: float = 0.0  # see `assured_cost`


class Draws(NamedTuple):
    """What chance holds for one step."""

    noise: Noise | None  # the problem's own
    shake: Noise  # ε's, which also gives a kick's direction
    chances: Array  # of death, of a kick, and its size
    newborn: Array


def walk(
    survey: Survey, value: Any, x: Array, newborn: Array, pace: Pace, tuning: Tuning, rng: Any
) -> tuple[Paths, Array]:
    """Follow the greedy diffusion from x. Returns the paths, and where they stop.

    The states may be tensors, and then no step waits for their device. `newborn` has states to
    start again from, as many as walkers and steps together.
    """
    problem, (count, n), record = survey.problem, x.shape, []
    for t in range(tuning.steps * pace.stretch):
        heed_deadline()
        noise, shake = draw_noise(problem, rng, count), draw_noise(problem, rng, count, n)
        assert shake
        draws = Draws(noise, shake, rng.random((count, 3)), newborn[t : t + count])
        jet = jet_of(problem, value, x)
        u = follow(survey, value, x, jet, pace.h)
        *seen, onward = _stride(problem, x, u, jet, draws, pace, tuning)
        record.append((x, jet.value, jet.gradient, u, *seen, *(noise or ())[:1]))
        x = onward
    paths = Paths(*map(namespace(x).stack, zip(*record, strict=True)))
    paths.cut[-1] = True
    return paths, x


@fused
def _stride(
    problem: Problem, x: Array, u: Array, jet: Jet, draws: Draws, pace: Pace, tuning: Tuning
) -> Any:
    """One step: the fields of `Paths` from gain to cut, and then the state to go on from."""
    domain, rho = problem.domain, problem.discount_rate
    h, stretch, spread, extra, level, toll, _ = pace
    move = step(problem, x, u, h, Method.MIDPOINT, draws.noise)
    price = toll.price(problem, level - jet.value)
    depth = move.landing.penalty / problem.scales.wall_penalty
    rate = move.rate - price * approach_cost(problem, move.landing.x, u, toll.berth)
    move = move._replace(landing=move.landing._replace(penalty=price * depth), rate=rate)
    if spread is not None:
        move = diffuse(problem, x, jet.value, move, draws.shake, spread)
    gain, leak = move._replace(rate=move.rate + extra * level).backup(rho + extra)
    # ∇V·noise has mean zero, and cancels the noise's first-order effect on V.
    gain = gain - np.exp(-(rho + extra) * h) * (jet.gradient * move.shock).sum(1)

    # A kick explores. The trace is cut there, so it does not bias the equation as noise would.
    (after, _, ended, *_), (death, kick, size) = move.landing, draws.chances.T
    dies, kicked = death * tuning.life * stretch < 1, kick * tuning.kick_every * stretch < 1
    shove = (tuning.kick * kicked * size**3)[:, None] * domain.half * draws.shake.normal
    y = np.where(problem.is_taken(y := domain.reflect(after + shove))[:, None], after, y)
    y = np.where((ended | dies)[:, None], draws.newborn, y)
    return gain, leak, after, dies | kicked, y
