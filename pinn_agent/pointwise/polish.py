"""Pointwise updates at ε = 0, for a network that is already near the right solution.

Walkers find that solution, but their steps and their sampling limit its accuracy. The pointwise
residual has no such error, and from nearby it has no wrong solution to fall into.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.compiler import rows_of
from ctrl_envs.control import Jet
from pinn_agent.networks import ValueNetwork
from pinn_agent.training import Loss, Validator

from .boundary import Boundary, sample_boundary
from .residual import Residual, boundary, derivatives, interior


def misses(survey: Survey, network: ValueNetwork, x: Array) -> Array:
    """The size of the residual at x, as a share of what the network can resolve there."""
    heed_deadline()
    jet = derivatives(survey.problem, network, x)[0]
    residual = interior(survey.problem, x, jet, 0).value
    return abs(residual) / (survey.speed * network.head.resolution(jet.value))


def misses_anywhere(survey: Survey, network: ValueNetwork, rng: np.random.Generator) -> Array:
    """The same at some states in the box, and for the conditions on its boundary."""
    problem, rate = survey.problem, survey.speed
    points = sample_boundary(problem, rng, 256)
    inside = misses(survey, network, problem.sample(rng, 256))
    if not len(points.x):
        return inside
    jet = derivatives(problem, network, points.x)[0]
    breaches = boundary(survey, points, jet, rate, rate).value
    return np.append(inside, abs(breaches) / (rate * network.head.resolution(jet.value)))


def losses(validator: Validator, visited: Array, count: int, rng: Any) -> Iterator[Loss]:
    """For `count` batches: at the states `visited`, anywhere, at rest and on the boundary."""
    survey, network, tuning = validator.survey, validator.network, validator.tuning
    problem, domain, doom = survey.problem, survey.problem.domain, validator.doom_level
    draw = survey.births if problem.diffusion and domain.open.any() else problem.sample
    anywhere = draw(rng, count * tuning.anywhere)
    edge = sample_boundary(problem, rng, count * tuning.on_edge, padded=bool(problem.diffusion))
    before = network.with_weights(validator.best) if validator.best and doom > -np.inf else None
    for i in range(count):
        x, rests = np.concatenate([visited[i::count], anywhere[i::count]]), survey.rests
        held = rng.choice(rests, tuning.at_rest) if len(rests) else rests
        values, points = np.full(len(held), survey.top), rows_of(edge, slice(i, None, count))
        if before:
            # V jumps where doom begins. The residual cannot place a jump, so it is left as it was.
            doomed = (v := before(x)[0]) < min(doom, v.max())
            held, values = np.concatenate([held, x[doomed]]), np.append(values, v[doomed])
            x, points = x[~doomed], rows_of(points, before(points.x)[0] >= doom)
        yield _loss(validator, x, points, held, values)


def _loss(validator: Validator, x: Array, points: Boundary, held: Array, values: Array) -> Loss:
    """The residual at x and on the boundary, and V's distance from `values` at `held`."""
    survey, network, rate = validator.survey, validator.network, validator.survey.speed
    jet, pullback = derivatives(survey.problem, network, np.concatenate([x, points.x, held]))
    a, b = len(x), len(x) + len(points.x)
    inner, outer, fixed = (rows_of(jet, slice(*ends)) for ends in ((0, a), (a, b), (b, None)))
    flat = None if fixed.hessian is None else 0 * fixed.hessian
    breach = boundary(survey, points, outer, 2 * rate, 2 * rate)
    anchor = Residual(rate * (fixed.value - values), Jet(np.full(len(held), rate), 0 * held, flat))
    parts: list[tuple] = [interior(survey.problem, x, inner, 0), breach, anchor]
    residuals, slopes = zip(*parts, strict=True)
    joined = (None if by[0] is None else np.concatenate(by) for by in zip(*slopes, strict=True))
    residual = Residual(np.concatenate(residuals), Jet._make(joined))
    unit = rate * network.head.resolution(jet.value)
    error = residual.value / unit
    # A smooth network must miss the equation at a kink or a jump, and squares would bend the rest.
    typical = validator.tuning.outlier * float(np.median(abs(error[:a]))) + 1e-12
    size = np.hypot(error, typical)
    figures = {"loss/total": np.mean(size) - typical}
    figures["loss/boundary"] = np.sum(breach.value**2) / max(b - a, 1)
    return Loss(figures, pullback(residual.pull(error / (size * unit * len(error)))), a)
