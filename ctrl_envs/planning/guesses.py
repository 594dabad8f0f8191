"""Where an optimiser starts from: the controller's own run, and detours from it."""

import math
from collections.abc import Iterator

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import Problem
from ctrl_envs.scoring import coarse_step
from ctrl_envs.scoring.lifetime import WINDOW

from .finishing import rest_near
from .routes import NEAR, Route, follow, until_rest

DETOURS = 23
SHORTEST, LONGEST = 0.2, 4  # of a detour, in crossings of half the box
SETTLING = 8  # and of a guess at how long it takes to come to rest
SCOUTING = 1500  # steps
DISTINCT = 0.15  # half-widths, by which two guesses must somewhere differ


def scouting_limit(problem: Problem, h: float) -> int:
    """In steps of h. A guess that stopped short of a horizon would be no guess at the problem."""
    return max(SCOUTING, math.ceil((problem.horizon or 0) / h))


def scout(policy: Policy, start: Array, dt: float, *more: Array) -> list[Route]:
    """The controller's run, and runs that first hold one or two other controls. Best first.

    So do any `more` scripts, which have a control for each `coarse_step`.
    """
    controls, rng = policy.problem.control_set, np.random.default_rng(0)
    h = coarse_step(policy.survey, dt)
    corners = np.where(rng.random((DETOURS, 2, controls.size)) < 0.5, controls.low, controls.high)
    times = SHORTEST * (LONGEST / SHORTEST) ** rng.random((DETOURS, 2)) / policy.survey.speed
    times[::2, 1] = 0
    scripts = [u.repeat(np.ceil(t / h).astype(int), 0) for u, t in zip(corners, times, strict=True)]
    scripts = [corners[0, :0], *scripts, *more]
    routes = follow(policy, start, scripts, h, scouting_limit(policy.problem, h))
    return sorted(routes, key=lambda route: -route.value)


def guesses(policy: Policy, scouts: list[Route]) -> Iterator[Route]:
    """Those that differ from all better ones, with their angles unwrapped."""
    survey, domain, seen = policy.survey, policy.problem.domain, list[Array]()
    times = np.linspace(0, max(until_rest(policy, scout).t[-1] for scout in scouts[:4]), 32)
    goals = survey.peaks if survey.plant.target else survey.rests
    for route in (scout.unwrapped(domain) for scout in scouts):
        path = route.states_at(times) / domain.half
        if route.t[-1] and all(abs(path - other).max() > DISTINCT for other in seen):
            if misses := len(goals) and not _is_content(survey, route):
                yield _to_the_goal(survey, route, goals)
            if not (misses and seen):  # the goal may be out of reach
                yield until_rest(policy, route)
            seen.append(path)


def _is_content(survey: Survey, route: Route) -> bool:
    """Whether it ends, or has all but reached the best rate of reward."""
    problem = survey.plant
    lack = survey.best_rate - problem.r(problem.domain.confine(route.x[1:]), route.u)
    return route.ended or bool(not problem.target and lack[-WINDOW:].mean() <= NEAR * lack.max())


def _to_the_goal(survey: Survey, route: Route, goals: Array) -> Route:
    """A route that misses it, up to where it first comes near, and then in a straight line."""
    domain, target = survey.plant.domain, survey.plant.target
    gaps = domain.between(route.x[1:, None], goals)
    distances = np.linalg.norm(gaps / domain.half, axis=2)
    nearest = distances.min(1)
    k = int((nearest <= nearest.min() + DISTINCT).argmax())
    t, x, u, value, _ = near = route.first(k + 1)
    local = None if target else rest_near(survey, near, reach=1)
    gap = domain.between(x[-1], local.rest) if local else gaps[k, distances[k].argmin()]
    time = nearest[k] / survey.speed + survey.h if target else SETTLING / survey.speed
    t, x = np.append(t, t[-1] + time), np.vstack([x, x[-1] + gap])
    return Route(t, x, np.vstack([u, u[-1]]), value, bool(target))
