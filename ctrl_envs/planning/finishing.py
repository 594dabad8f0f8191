"""Bringing a route to rest, which the problem's local quadratic does better than a learned V."""

import functools
from dataclasses import dataclass

import numpy as np

from ctrl_envs.analysis import Riccati, Survey, riccati_near
from ctrl_envs.common import Array
from ctrl_envs.control import Policy, Stalling
from ctrl_envs.scoring.lifetime import WINDOW

from .routes import Route

LINEAR = 0.1  # half-widths from a rest, within which a problem is nearly linear and quadratic


def rest_near(survey: Survey, route: Route, reach: float = LINEAR) -> Riccati | None:
    """A smooth rest at the best reward, within some half-widths of where a route stops."""
    domain, x = survey.plant.domain, survey.plant.domain.confine(route.x[-1])

    def will_do(local: Riccati | None) -> bool:
        least = survey.best_rate - 1e-6 * np.ptp(survey.plant.scales.rates)
        if not (local and local.fastest and local.rate >= least):
            return False
        return bool((abs(domain.between(local.rest, x) / domain.half) < reach).all())

    if route.ended or not len(survey.rests):
        return None
    if will_do(survey.riccati) and np.ptp(route.x, axis=0).all():
        return survey.riccati
    # There may be several, or one for each value of a coordinate that never moves.
    local = riccati_near(survey.problem, x, route.u[-WINDOW:].mean(0), alone=False)
    return local if will_do(local) else None


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A Riccati solution as a value function. Near its rest it is exact, as V is not."""

    survey: Survey
    local: Riccati

    def __call__(self, x: Array) -> tuple[Array, Array]:
        z = self.survey.plant.domain.between(self.local.rest, x)
        return self.survey.top - (z @ self.local.p * z).sum(1), -2 * z @ self.local.p

    def signature(self) -> tuple:
        return ()


def finisher(policy: Policy, route: Route) -> Policy:
    """The one whose V is the more accurate where a route stops."""
    survey = policy.survey
    if not (local := rest_near(survey, route)):
        return policy
    if local is survey.riccati:
        return _regulator(survey, policy.stalling)
    return Policy(survey, Quadratic(survey, local), policy.stalling)


@functools.lru_cache(4)  # with its programs
def _regulator(survey: Survey, stalling: Stalling) -> Policy:
    assert survey.riccati
    return Policy(survey, Quadratic(survey, survey.riccati), stalling)
