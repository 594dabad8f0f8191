"""Pointwise updates at ε = 0, for a network that is already near the right solution.

Walkers find that solution, but their steps and their sampling limit its accuracy. The pointwise
residual has no such error, and from nearby it has no wrong solution to fall into.
"""

from typing import Any

import numpy as np

from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from pinn_agent.networks.noisy import derivatives
from pinn_agent.networks.value import Jet, ValueNetwork
from pinn_agent.pointwise.boundary import Boundary, sample_boundary
from pinn_agent.pointwise.residual import Residual, boundary, interior
from pinn_agent.training.trainer import Batch, Metrics
from pinn_agent.training.validator import Validator

VISITED, ANYWHERE, ON_EDGE, AT_REST = 64, 128, 32, 2  # points in a batch
FOCUS, JITTER = 0.3, 0.003  # the share of ANYWHERE that may go to the worst places, and how near
OUTLIER = 3  # times the median residual, beyond which the loss grows only linearly


def misses(survey: Survey, network: ValueNetwork, x: Array) -> Array:
    """The size of the residual at x, as a share of what the network can resolve there."""
    jet = derivatives(survey.problem, network, x)[0]
    residual = interior(survey.problem, x, jet, 0).value
    return abs(residual) / (survey.speed * network.resolution(jet.value))


def misses_anywhere(survey: Survey, network: ValueNetwork, rng: np.random.Generator) -> Array:
    """The same at some states in the box, and for the conditions on its boundary."""
    problem, rate = survey.problem, survey.speed
    points = sample_boundary(problem, rng, 256)
    inside = misses(survey, network, problem.sample(rng, 256))
    if not len(points.x):
        return inside
    jet = derivatives(problem, network, points.x)[0]
    breaches = boundary(problem, points, jet, rate, rate).value
    return np.append(inside, abs(breaches) / (rate * network.resolution(jet.value)))


def batches(
    validator: Validator, visited: Array, count: int, focus: bool, rng: np.random.Generator
) -> list[Batch]:
    """Each holds states inside, states whose V is to be held and that V, and boundary points.

    With `focus`, more go where the residual is large, which sharpens kinks.
    """
    survey, network, doom_level = validator.survey, validator.network, validator.doom_level
    problem, domain, rests = survey.problem, survey.problem.domain, survey.rests
    anywhere = problem.sample(rng, count * ANYWHERE)
    if problem.diffusion and domain.open.any():
        anywhere = survey.births(rng, count * ANYWHERE)
    if focus and doom_level == -np.inf:
        weights = misses(survey, network, anywhere) + 1e-300
        worst = rng.choice(anywhere, int(FOCUS * len(anywhere)), p=weights / weights.sum())
        near = domain.confine(rng.normal(worst, JITTER * domain.half))
        anywhere[: len(near)] = np.where(problem.is_taken(near)[:, None], worst, near)
    edge = sample_boundary(problem, rng, count * ON_EDGE, padded=bool(problem.diffusion))
    before = (
        network.with_weights(validator.best) if validator.best and doom_level > -np.inf else None
    )

    def batch(i: int) -> Batch:
        x = np.concatenate([visited[i : count * VISITED : count], anywhere[i::count]])
        held = rng.choice(rests, AT_REST) if len(rests) else rests
        values, points = np.full(len(held), survey.top), edge.rows(slice(i, None, count))
        if before:
            # V jumps where doom begins. The residual cannot place a jump, so it is left as it was.
            v = before(x)[0]
            doomed = v < min(doom_level, v.max())
            held, values = np.concatenate([held, x[doomed]]), np.append(values, v[doomed])
            x, points = x[~doomed], points.rows(before(points.x)[0] >= doom_level)
        return [x, held, values, *points]

    return [batch(i) for i in range(count)]


def gradients(survey: Survey, network: ValueNetwork, batch: Batch) -> tuple[Metrics, list[Any]]:
    problem, rate, (x, held, values, *edge) = survey.problem, survey.speed, batch
    points = Boundary(*edge)
    jet, pullback = derivatives(problem, network, np.concatenate([x, points.x, held]))
    inner, outer, fixed = jet.split(np.cumsum([len(x), len(points.x)]))
    flat = None if fixed.hessian is None else 0 * fixed.hessian
    parts = [
        interior(problem, x, inner, 0),
        boundary(problem, points, outer, 2 * rate, 2 * rate),
        Residual(rate * (fixed.value - values), Jet(np.full(len(held), rate), 0 * held, 0, flat)),
    ]
    residual = Residual.joined(parts)
    unit = rate * network.resolution(jet.value)
    error = residual.value / unit
    # A smooth network must miss the equation at a kink or a jump, and squares would bend the rest.
    typical = OUTLIER * float(np.median(abs(error[: len(x)]))) + 1e-12
    size = np.hypot(error, typical)
    figures = {"loss/total": float(np.mean(size) - typical)}
    if len(points.x):
        figures["loss/boundary"] = float(np.mean(parts[1].value ** 2))
    return figures, pullback(residual.pull(error / (size * unit * len(error))))
