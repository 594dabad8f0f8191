"""From the controller's own run and some detours, to the best real run that can be found."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array
from ctrl_envs.compiler import Untraceable
from ctrl_envs.control import Policy
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.scoring import MAX_STEPS, Trajectory, coarse_step, lifespan

from .evolution import evolve
from .finishing import finisher
from .guesses import guesses, scout, scouting_limit
from .mixtures import MAX_MIXED, with_choices
from .routes import Route, follow, from_end, until_rest

GUESSES = 4
MAX_SIZE = 128  # coordinates of x and u, whose derivatives take memory as the square
COARSE, FINE = 64, 256  # intervals
HANDOVERS = np.geomspace(0.3, 0.001, 11)  # half-widths from its end, where a script may stop
SWITCHING = 0.01  # of what is at stake: the least that mixtures of controls must promise

# Routes, each with scripts to try. The controller that suits the route takes over from those.
Found = Iterator[tuple[Route, list[Array]]]


@dataclass(frozen=True)
class Plan(Trajectory):
    """A real run, until it ends or comes to rest."""

    value: float  # its discounted return, or for `cost=` its cost

    @classmethod
    def of(cls, policy: Policy, route: Route) -> Plan:
        (t, x, u, value, _), problem = route, policy.problem
        return cls(t, x.copy(), np.vstack([u, u[-1]]), problem, float(problem.sign * value))


def plan(policy: Policy, start: Array, dt: float) -> Plan:
    """With controls that change every dt."""
    if policy.problem.diffusion:
        raise ValueError("with noise no one trajectory is the best; use simulate() to see some")
    if (limit := math.ceil(lifespan(policy.survey.plant) / dt)) > MAX_STEPS:
        raise ValueError(f"a plan is limited to {MAX_STEPS} steps, and may need {limit}; raise dt")
    policy.problem.verify()
    with threadpool_limits(1, "blas"):
        (own,) = follow(policy, start, [np.empty((0, policy.problem.control_set.size))], dt, limit)
        found = improve(policy, scout(policy, start, dt), dt, limit)
    return Plan.of(policy, max(found, own, key=_value))


def improve(policy: Policy, scouts: list[Route], dt: float, limit: int) -> Route:
    """The best real run near some routes from one start."""
    best, search = scouts[0], _optimise if _is_differentiable(policy.survey.plant) else _evolve
    runs = []
    for route, scripts in search(policy, scouts, dt):
        runs += follow(finisher(policy, route), best.x[0], scripts, dt, limit)
    if not runs or max(map(_value, runs)) < best.value:
        runs += follow(policy, best.x[0], [until_rest(policy, best).script(dt)], dt, limit)
    return max(runs, key=_value)


def _is_differentiable(problem: Problem) -> bool:
    """And small enough for IPOPT."""
    from .programme import interval_of  # CasADi takes a moment to import

    controls = problem.control_set
    mixed = len(controls.table) if isinstance(controls, FiniteControls) else 0
    if problem.traceable and mixed <= MAX_MIXED and problem.domain.size + controls.size <= MAX_SIZE:
        with suppress(Untraceable):  # its tape may be too long
            return bool(interval_of(problem))
    return False


def _optimise(policy: Policy, scouts: list[Route], dt: float) -> Found:
    """Some routes on a coarse mesh, and the best of those on a fine one."""
    from .shooting import Shooting

    problem, some = policy.survey.plant, itertools.islice(guesses(policy, scouts), GUESSES)
    tries = [Shooting(policy, problem, guess) for guess in some]
    solved = [each for each in tries if each.solve(COARSE)]
    for best in sorted(solved, key=lambda each: -each.route.value):
        best.spread_nodes(COARSE)
        if (script := best.finish(FINE, dt)) is not None:
            break
    else:
        return
    yield best.route, [script]
    if best.gain_by_switching() > SWITCHING and (choices := with_choices(problem)):
        if not _is_differentiable(choices):
            return
        mixed = Shooting(policy, choices, best.route)
        if (script := mixed.finish(FINE, dt)) is not None:
            # Its pulses have few sizes, which the problem's own controls can improve on.
            t = np.append(dt * np.arange(len(script) - 1), mixed.route.t[-1])
            pulses = mixed.route._replace(t=t, x=mixed.route.states_at(t), u=script[:-1])
            free = Shooting(policy, problem, pulses)
            polished = free.finish(min(4 * len(script), 8 * FINE), dt)
            yield free.route, [each for each in (script, polished) if each is not None]


def _evolve(policy: Policy, scouts: list[Route], dt: float) -> Found:
    """Its script is open loop, so near an unstable goal feedback may do better."""
    h, rng = coarse_step(policy.survey, dt), np.random.default_rng(0)
    route = until_rest(policy, evolve(policy, scouts[0], h, scouting_limit(policy.problem, h), rng))
    times = route.t[(from_end(policy, route)[:, None] <= HANDOVERS).argmax(0)]
    script = route.script(dt)
    yield route, [script, *(script[: round(t / dt)] for t in np.unique(times))]


def _value(route: Route) -> float:
    return route.value
