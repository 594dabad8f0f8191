"""From the controller's own run and some detours, to the best real run that can be found."""

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array
from ctrl_envs.compiler import Untraceable
from ctrl_envs.control import Policy
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.scoring import MAX_STEPS, Trajectory, coarse_step, lifespan

from .evolution import evolve
from .finishing import finisher
from .guesses import blind_guesses, guesses, scout, scouting_limit
from .mixtures import MAX_MIXED, with_choices
from .routes import Route, follow, from_end, until_rest

if TYPE_CHECKING:
    from .shooting import Shooting

GUESSES = 4
MAX_SIZE = 128  # coordinates of x and u, whose derivatives take memory as the square
COARSE, FINE = 64, 256  # intervals
HANDOVERS = np.geomspace(0.3, 0.001, 11)  # half-widths from its end, where a script may stop
SLIGHT = 0.002  # of what is at stake: a gain that may be only the coarse mesh's error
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
        found = improve(policy, scout(policy, start, dt), dt, limit, thorough=True)
    return Plan.of(policy, max(found, own, key=_value))


def improve(
    policy: Policy, scouts: list[Route], dt: float, limit: int, thorough: bool = False
) -> Route:
    """The best real run near some routes from one start, or if `thorough`, far from them."""
    best, runs, smooth = scouts[0], [], _is_differentiable(policy.survey.plant)
    found = _optimise(policy, scouts, dt, thorough) if smooth else _evolve(policy, scouts, dt)
    for route, scripts in found:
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


def _optimise(policy: Policy, scouts: list[Route], dt: float, thorough: bool) -> Found:
    """A coarse mesh may flatter a blind guess, so the scouts' best is finished in any case."""
    solved = _sketched(policy, itertools.islice(guesses(policy, scouts), GUESSES))
    least = solved[0].route.value if solved else scouts[0].value
    yield from _finished(policy, solved, dt)
    if thorough:
        least += SLIGHT * abs(policy.survey.top - least)
        blind = _sketched(policy, blind_guesses(policy.survey, scouts[0]))
        yield from _finished(policy, [each for each in blind if each.route.value > least], dt)


def _sketched(policy: Policy, routes: Iterable[Route]) -> list[Shooting]:
    """Those that can be solved on a coarse mesh, best first."""
    from .shooting import Shooting

    tries = (Shooting(policy, policy.survey.plant, guess) for guess in routes)
    return sorted(
        (each for each in tries if each.solve(COARSE)), key=lambda each: -each.route.value
    )


def _finished(policy: Policy, solved: list[Shooting], dt: float) -> Found:
    """The first that can be solved on a fine mesh."""
    from .shooting import Shooting

    problem = policy.survey.plant
    for best in solved:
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
