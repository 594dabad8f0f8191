"""First guesses for trajectory optimisation, which finds only the local optimum near each."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.dynamics.transition import step
from experiments.problems.larger import Variant

BEND = 0.3  # of a bent line, in half-widths of the box
TRIALS, TRIAL_STEPS, TRIAL_DT = 4096, 80, 0.02
HOLD = 0.2  # the mean time for which a trial keeps a control


class Plan(NamedTuple):
    """u[k] is held from t[k] to t[k + 1]. Angles are not wrapped."""

    t: Array  # (N + 1,)
    x: Array  # (N + 1, n)
    u: Array  # (N, m)
    value: float = -math.inf  # the discounted return, once the plan is a local optimum

    def on(self, t: Array) -> Plan:
        """The same motion on another mesh. It stays as it ended, if that mesh is longer."""
        x = np.column_stack([np.interp(t, self.t, column) for column in self.x.T])
        return Plan(t, x, self.u[np.searchsorted(self.t[1:-1], (t[:-1] + t[1:]) / 2)])


def straight_lines(variant: Variant, start: Array) -> Iterator[Plan]:
    """To the goal in a second, with each angle that has far to go turning either way."""
    system, domain = variant.system, variant.problem.domain
    move = domain.between(start, np.array(system.goal))
    ways = [
        (short, short - math.copysign(2 * math.pi, short)) if far else (short,)
        for short, far in zip(move, domain.periodic & (abs(move) > math.pi / 2), strict=True)
    ]
    t = np.linspace(0, 1, 5)
    for way in itertools.product(*ways):
        yield Plan(t, start + np.outer(t, way), np.tile(system.hover, (len(t) - 1, 1)))


def bent_lines(variant: Variant, start: Array, rng: np.random.Generator) -> Iterator[Plan]:
    """The straight lines in turn and without end, bent and retimed at random."""
    for t, x, u, _ in itertools.cycle(straight_lines(variant, start)):
        bends = BEND * variant.problem.domain.half * rng.uniform(-1, 1, x.shape)
        bends[[0, -1]] = 0
        yield Plan(rng.uniform(0.5, 2) * t, x + bends, u)


def near_misses(variant: Variant, start: Array, rng: np.random.Generator) -> Iterator[Plan]:
    """Trials of random controls, each cut where it came nearest the goal, the nearest first.

    They obey the dynamics. From lines, which do not, IPOPT seldom finds a swing-up.
    """
    system, problem, domain = variant.system, variant.problem, variant.problem.domain
    x, u = [np.tile(start, (TRIALS, 1))], [problem.control_set.sample(rng, TRIALS)]
    distances, ended = [], np.zeros(TRIALS, bool)
    for _ in range(TRIAL_STEPS):
        landing = step(problem, x[-1], u[-1], TRIAL_DT).landing
        ended |= landing.ended
        distances.append(np.where(ended, np.inf, system.squared_distance(landing.x.T, np)))
        change = rng.random((TRIALS, 1)) < TRIAL_DT / HOLD
        x.append(x[-1] + domain.between(x[-1], landing.x))
        u.append(np.where(change, problem.control_set.sample(rng, TRIALS), u[-1]))
    paths, controls, nearest = np.stack(x, 1), np.stack(u, 1), np.argmin(distances, 0) + 1
    for i in np.min(distances, 0).argsort():
        k = nearest[i]
        goal = paths[i, k] + domain.between(paths[i, k], np.array(system.goal))
        t = np.append(TRIAL_DT * np.arange(k + 1), TRIAL_DT * k + HOLD)
        yield Plan(
            t, np.vstack([paths[i, : k + 1], goal]), np.vstack([controls[i, :k], system.hover])
        )
