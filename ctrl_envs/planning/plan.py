"""From the controller's own run and some detours, to the best real run that can be found."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import FiniteControls
from ctrl_envs.scoring import Trajectory
from ctrl_envs.scoring.lifetime import HORIZON

from .evolution import evolve
from .routes import Route, finisher, follow, from_end, until_rest

DETOURS = 31
SHORTEST, LONGEST = 0.2, 4  # of a detour, in crossings of half the box
SETTLING = 8  # and of a guess at how long it takes to come to rest
SCOUTING = 1500  # steps at most
GUESSES, DISTINCT = 4, 0.15  # routes to optimise, which differ somewhere by so many half-widths
NODES = 32, 256  # the fewest and the most on the coarse mesh
FINER = 4  # times as many on the fine one
MAX_MIXED = 32  # choices, of which the programme has a copy of f and r for each
PASSES = 3  # of corrections
HANDOVERS = np.geomspace(0.3, 0.001, 11)  # half-widths from its end, where a script may stop
STEADY = 1e-9  # half-widths, by which corrections that are final still change
MAX_STEPS = 250_000


@dataclass(frozen=True)
class Plan(Trajectory):
    """A real run, until it ends or comes to rest."""

    value: float  # its discounted return, or for `cost=` its cost


def plan(policy: Policy, start: Array, dt: float) -> Plan:
    """With controls that change every dt."""
    survey, problem = policy.survey, policy.survey.plant
    if problem.diffusion:
        raise ValueError("with noise no one trajectory is the best; use simulate() to see some")
    longest = HORIZON * survey.memory if problem.discount_rate else problem.duration
    if (limit := math.ceil((problem.horizon or longest) / dt)) > MAX_STEPS:
        raise ValueError(f"a plan is limited to {MAX_STEPS} steps, and may need {limit}; raise dt")
    problem.verify()
    with threadpool_limits(1, "blas"):
        t, x, u, value, _ = _best_run(policy, start, dt, limit)
    return Plan(t, x.copy(), np.vstack([u, u[-1]]), policy.problem, float(problem.sign * value))


def _best_run(policy: Policy, start: Array, dt: float, limit: int) -> Route:
    survey, problem, rng = policy.survey, policy.problem, np.random.default_rng(0)
    controls = problem.control_set
    h = dt * max(int(min(survey.h * survey.refinement, survey.longest_hold) / dt), 1)
    scouts = _scout(policy, start, h, rng)
    few = not isinstance(controls, FiniteControls) or len(controls.table) <= MAX_MIXED
    if problem.traceable and few:
        found, script = _optimise(policy, scouts, dt)
    else:
        found = until_rest(policy, evolve(policy, scouts[0], h, SCOUTING, rng))
        script = found.script(dt)
    # A script is open loop, so near an unstable goal feedback may do better.
    times = found.t[(from_end(policy, found)[:, None] <= HANDOVERS).argmax(0)]
    scripts = [script, *(script[: round(t / dt)] for t in np.unique(times))]
    runs = follow(finisher(policy, found), start, scripts, dt, limit)
    runs += follow(policy, start, [script[:0], until_rest(policy, scouts[0]).script(dt)], dt, limit)
    return max(runs, key=lambda route: route.value)


def _scout(policy: Policy, start: Array, h: float, rng: np.random.Generator) -> list[Route]:
    """The controller's run, and runs that first hold one or two other controls. Best first."""
    controls = policy.problem.control_set
    corners = np.where(rng.random((DETOURS, 2, controls.size)) < 0.5, controls.low, controls.high)
    times = SHORTEST * (LONGEST / SHORTEST) ** rng.random((DETOURS, 2)) / policy.survey.speed
    times[::2, 1] = 0
    scripts = [u.repeat(np.ceil(t / h).astype(int), 0) for u, t in zip(corners, times, strict=True)]
    routes = follow(policy, start, [corners[0, :0], *scripts], h, SCOUTING)
    return sorted(routes, key=lambda route: -route.value)


def _optimise(policy: Policy, scouts: list[Route], dt: float) -> tuple[Route, Array]:
    """Some routes on a coarse mesh, and the best of those on a fine one, with its script."""
    from .shooting import Corrections, Shooting  # CasADi takes a moment to import

    solved = []
    for guess in itertools.islice(_guesses(policy, scouts), GUESSES):
        count = int(np.clip(2 ** math.ceil(math.log2(guess.t[-1] / policy.survey.h / 3)), *NODES))
        programme = Shooting(policy, guess)
        mesh = programme.mesh(guess, count)
        solved.append((programme.solve(programme.guess, mesh), programme))
    if not (solved := [each for each in solved if each[0].value > -math.inf]):
        return scouts[0], scouts[0].script(dt)
    route, programme = max(solved, key=lambda each: each[0].value)
    count, route = FINER * len(route.u), until_rest(policy, route)
    finer, before = programme.solve(route, programme.mesh(route, count, dt)), Corrections()
    for _ in range(PASSES):
        if finer.value == -math.inf:
            break
        route, corrections = finer, programme.corrections(finer, dt)
        if all(np.all(abs(a - b) < STEADY) for a, b in zip(before, corrections, strict=True)):
            break
        finer, before = programme.corrected(corrections), corrections
    route = finer if finer.value > -math.inf else route
    return route, programme.script(route, dt)


def _guesses(policy: Policy, scouts: list[Route]) -> Iterator[Route]:
    """Those that differ from all better ones, with their angles unwrapped."""
    domain, seen = policy.problem.domain, list[Array]()
    times = np.linspace(0, max(until_rest(policy, scout).t[-1] for scout in scouts[:GUESSES]), 32)
    for scout in scouts:
        route = scout._replace(x=np.where(domain.periodic, np.unwrap(scout.x, axis=0), scout.x))
        path = route.states_at(times) / domain.half
        if route.t[-1] and all(abs(path - other).max() > DISTINCT for other in seen):
            seen.append(path)
            yield until_rest(policy, route)
            if not route.ended and finisher(policy, route) is policy:
                yield from _to_the_goal(policy.survey, route)


def _to_the_goal(survey: Survey, route: Route) -> Iterator[Route]:
    """A route that misses it, up to where it is nearest, and from there in a straight line."""
    domain, target = survey.plant.domain, survey.plant.target
    if len(goals := survey.peaks if target else survey.rests):
        gaps = domain.between(route.x[1:, None], goals)
        distances = np.linalg.norm(gaps / domain.half, axis=2)
        k, goal = np.unravel_index(distances.argmin(), distances.shape)
        t, x, u, value, _ = route.first(int(k) + 1)
        time = distances[k, goal] / survey.speed + survey.h if target else SETTLING / survey.speed
        t, x = np.append(t, t[-1] + time), np.vstack([x, x[-1] + gaps[k, goal]])
        yield Route(t, x, np.vstack([u, u[-1]]), value, bool(target))
