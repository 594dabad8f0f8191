"""Where an optimiser starts from: the controller's own run, detours from it, and blind trials."""

import math
from collections.abc import Iterator

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import Problem
from ctrl_envs.scoring import coarse_step, play
from ctrl_envs.scoring.lifetime import WINDOW

from .finishing import rest_near
from .routes import NEAR, Route, follow, until_rest

DETOURS = 23
SHORTEST, LONGEST = 0.2, 4  # of a detour, in crossings of half the box
SETTLING = 8  # and of a guess at how long it takes to come to rest
SCOUTING = 1500  # steps
DISTINCT = 0.15  # half-widths, by which two guesses must somewhere differ
TRIALS, NEAR_MISSES = 1024, 4
TRIAL_STEPS, TRIAL_STEP, TRIAL_HOLD = 50, 0.08, 0.5  # the last two in crossings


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
    goals = _goals(survey)
    for route in (scout.unwrapped(domain) for scout in scouts):
        path = route.states_at(times) / domain.half
        if route.t[-1] and all(abs(path - other).max() > DISTINCT for other in seen):
            if misses := len(goals) and not _is_content(survey, route):
                yield _to_the_goal(survey, route, goals)
            if not (misses and seen):  # the goal may be out of reach
                yield until_rest(policy, route)
            seen.append(path)


def blind_guesses(survey: Survey, own: Route) -> Iterator[Route]:
    """Those that owe nothing to V, which may be wrong about a route that it has never tried.

    They are a straight line to the goal, and the runs of random controls that pass nearest to it.
    """
    problem, domain, rng = survey.plant, survey.plant.domain, np.random.default_rng(0)
    if not len(goals := _goals(survey)) or not own.t[-1]:
        return
    yield _to_the_goal(survey, own.first(1).unwrapped(domain), goals, SETTLING / 2)
    shape, h = (TRIAL_STEPS, TRIALS), TRIAL_STEP / survey.speed
    drawn = problem.control_set.sample(rng, math.prod(shape)).reshape(*shape, -1)
    changes = (rng.random(shape) < TRIAL_STEP / TRIAL_HOLD) * np.arange(TRIAL_STEPS)[:, None]
    u = drawn[np.maximum.accumulate(changes), np.arange(TRIALS)]
    runs = play(problem, np.tile(own.x[0], (TRIALS, 1)), u, h)
    each = [domain.distance(runs.x, goal) for goal in goals]
    gaps = np.where(runs.live, np.min(each, 0), np.inf)
    for i in gaps.min(0).argsort()[:NEAR_MISSES]:
        x = np.vstack([own.x[0], runs.x[:, i]])
        trial = Route(h * np.arange(len(x)), x, u[:, i], own.value, False).unwrapped(domain)
        yield _to_the_goal(survey, trial.first(int(gaps[:, i].argmin()) + 1), goals, 1)


def _goals(survey: Survey) -> Array:
    return survey.peaks if survey.plant.target else survey.rests


def _is_content(survey: Survey, route: Route) -> bool:
    """Whether it ends, or has all but reached the best rate of reward."""
    problem = survey.plant
    lack = survey.best_rate - problem.r(problem.domain.confine(route.x[1:]), route.u)
    return route.ended or bool(not problem.target and lack[-WINDOW:].mean() <= NEAR * lack.max())


def _to_the_goal(survey: Survey, route: Route, goals: Array, closing: float = SETTLING) -> Route:
    """A route that misses it, up to where it first comes near, and then in a straight line.

    Unless there is a target, the line takes `closing` crossings, and it then rests.
    """
    domain, target = survey.plant.domain, survey.plant.target
    distances = domain.distance(route.x[1:, None], goals)
    nearest = distances.min(1)
    k = int((nearest <= nearest.min() + DISTINCT).argmax())
    t, x, u, value, _ = near = route.first(k + 1)
    local = None if target else rest_near(survey, near, reach=1)
    gap = domain.between(x[-1], local.rest if local else goals[distances[k].argmin()])
    times = [nearest[k] + survey.h * survey.speed] if target else np.unique([closing, SETTLING])
    t, rows = np.append(t, t[-1] + np.divide(times, survey.speed)), [-1] * len(times)
    return Route(t, np.vstack([x, x[rows] + gap]), np.vstack([u, u[rows]]), value, bool(target))
