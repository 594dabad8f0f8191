"""A first guess at V, built into the network: the Riccati solution, as far out as it holds.

Near a state of rest V is a quadratic, and a known one. A network would learn it only roughly, and
the least error in its slope there leaves the controller short of the goal.
"""

from typing import NamedTuple

import numpy as np

from ctrl_envs.analysis import Riccati, Survey
from ctrl_envs.common import Array
from ctrl_envs.control import Jet, greedy
from ctrl_envs.problem import Domain
from pinn_agent.tuning import Tuning

RAYS, LEVELS = 64, np.geomspace(1e-4, 30, 20)  # where it is tried; levels are in typical q
BAND = 0.005  # the signal below which the cost of effort is rounded off


class Prior(NamedTuple):
    """The cost q = zᵀPz about the rest, which levels off at `ceiling`.

    The network's part of V is multiplied by a gate, which shuts where q is below `core`. Finite
    controls pay for their mean effort, not its square, which adds `effort_cost` · |`signals` z|.
    """

    rest: Array
    p: Array
    signals: Array
    effort_cost: Array
    ceiling: Array
    core: Array

    def parts(self, domain: Domain, x: Array) -> tuple:
        """The cost, the gate and their gradients."""
        q, by_x = self.quadratic(domain, x)
        eased, gate, by_gate = 1 / np.sqrt(1 + (q / self.ceiling) ** 2), 1, np.zeros(len(x))
        if self.core:
            total = q * q + self.core**2
            gate, by_gate = q * q / total, 2 * q * self.core**2 / total**2
        return q * eased, gate, (eased**3)[:, None] * by_x, by_gate[:, None] * by_x

    def quadratic(self, domain: Domain, x: Array) -> tuple[Array, Array]:
        """q and ∇q. For an angle, z is a sine, and 1 - cos keeps q above zero half a turn away."""
        z, turns = x - self.rest, domain.periodic
        sin, cos = np.sin(np.where(turns, z, 0)), np.cos(np.where(turns, z, 0))
        z, far = np.where(turns, sin, z), self.p.diagonal() * (1 - cos)
        pull = z @ self.p
        q, slope = (pull * z + far * (1 - cos)).sum(1), 2 * pull
        if len(self.effort_cost):
            signals = z @ self.signals.T
            sizes = np.sqrt(signals**2 + BAND**2)
            q = q + (sizes - BAND) @ self.effort_cost
            slope = slope + (signals / sizes * self.effort_cost) @ self.signals
        return q, slope * cos + 2 * far * sin


def find_prior(survey: Survey, pinned: bool, tuning: Tuning) -> Prior | None:
    """None unless the state can rest at a smooth peak of the reward. `pinned` fixes V there."""
    local, problem = survey.riccati, survey.problem
    if not local or not (len(survey.rests) or problem.diffusion):
        return None
    typical, ceiling = _rays(survey, local)[1], tuning.prior_finite * survey.spread
    if not len(local.effort_cost):
        wrong, inside = _trial(survey, local, tuning.prior_miss)
        if (fails := (wrong & inside).sum(1) > inside.sum(1) / 2)[0]:
            return None
        reach = LEVELS[fails].min(initial=1e6 * LEVELS[-1])
        ceiling = max(reach * typical, tuning.prior_least * survey.spread)
    core = min(ceiling, tuning.prior_core * typical) * (pinned and not problem.diffusion)
    return _prior(local, ceiling, core)


def assured_cost(survey: Survey, tuning: Tuning) -> float:
    """The q within which no limit, wall or hazard is seen to trouble the Riccati controller."""
    if not (local := survey.riccati) or len(local.effort_cost) or survey.problem.diffusion:
        return 0.0
    wrong, inside = _trial(survey, local, tuning.prior_miss)
    clear = np.logical_and.accumulate((inside & ~wrong).all(1))
    return float(min(LEVELS[clear].max(initial=0), tuning.prior_assured) * _rays(survey, local)[1])


def _prior(local: Riccati, ceiling: float = np.inf, core: float = 0) -> Prior:
    limits = np.array(ceiling, float), np.array(core, float)
    return Prior(local.rest, local.p, local.signals, local.effort_cost, *limits)


def _rays(survey: Survey, local: Riccati) -> tuple[Array, float]:
    """Some ways out from the rest, which all end where q has its typical value; and that value."""
    problem = survey.problem
    rays = problem.domain.between(local.rest, problem.sample(np.random.default_rng(0), RAYS))
    typical = float(np.median(sizes := ((rays @ local.p) * rays).sum(1)))
    return rays * np.sqrt(typical / sizes)[:, None], typical


def _trial(survey: Survey, local: Riccati, miss: float) -> tuple[Array, Array]:
    """Try the HJB equation on ever larger ellipsoids.

    Returns where it fails, and where the state may be, each with axes (levels, rays).
    """
    problem, domain, rays = survey.problem, survey.problem.domain, _rays(survey, local)[0]
    x = (local.rest + np.sqrt(LEVELS)[:, None, None] * rays).reshape(-1, domain.size)
    outside, x = domain.beyond(x, by=0), domain.confine(x)
    q, by_x = _prior(local).quadratic(domain, x)
    hessian = np.broadcast_to(-2 * local.p, (len(x), *local.p.shape)) if problem.diffusion else None
    u, rate = greedy(problem, x, Jet(survey.level - q, -by_x, hessian), 1e-9 * survey.h)
    misses = abs(local.rate - local.noise - problem.discount_rate * q - rate)
    wrong = misses > miss * (abs(local.rate - problem.r(x, u)) + local.noise)
    return wrong.reshape(-1, RAYS), ~(outside | problem.is_taken(x)).reshape(-1, RAYS)
