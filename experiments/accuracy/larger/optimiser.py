"""Per-start trajectory optimisation: many guesses on a coarse mesh, and the best on a fine one."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.systems import DoubleCartPole, PlanarQuadrotor, Quadrotor
from experiments.accuracy.larger.guesses import Plan, bent_lines, near_misses, straight_lines
from experiments.accuracy.larger.shooting import Shooting
from experiments.problems.larger import Variant

GROWTH = 1.6  # seconds in which a mesh's intervals lengthen by a factor of e
FINALISTS = 3  # local optima that go on to the fine mesh, at most
CLOSE = 0.03  # to the best, for a finalist, as a share of the best's distance from the top
DISTINCT = 0.15  # half-widths of the box, by which two local optima must somewhere differ


class Effort(NamedTuple):
    coarse: float  # the coarse mesh's first interval; the fine one's is dt
    longest: float  # interval
    guesses: Callable[[Variant, Array, np.random.Generator], Iterator[Plan]]
    tries: int  # of those, besides the straight lines
    alike: bool = False  # if the starts nearly coincide, the first one's finalists serve for all


EFFORTS: dict[type, Effort] = {
    PlanarQuadrotor: Effort(0.07, 0.5, bent_lines, 6),
    Quadrotor: Effort(0.08, 0.5, bent_lines, 10),
    DoubleCartPole: Effort(0.03, 0.15, near_misses, 48, alike=True),
}


class Optimiser:
    """Finds the best plan from any start of one variant. The solvers are built once."""

    def __init__(self, variant: Variant, seed: int = 0, **options: Any) -> None:
        self.variant, self.effort = variant, EFFORTS[type(variant.system)]
        self._coarse = Shooting(variant.system, self._mesh(self.effort.coarse), **options)
        self._fine = Shooting(variant.system, self._mesh(variant.problem.dt), warm=True, **options)
        self._rng = np.random.default_rng(seed)
        self._known: list[Plan] = []

    def solve(self, start: Array) -> Plan:
        guesses = [self._moved(plan, start) for plan in self._known]
        guesses = guesses or self._finalists(self._local_optima(start))
        if self.effort.alike and not self._known:
            self._known = guesses
        plans = [plan for plan in map(self._fine.solve, guesses) if plan.value > -math.inf]
        if not plans:
            raise RuntimeError(f"IPOPT converged from no guess, for the start {start}")
        return max(plans, key=lambda plan: plan.value)

    def _local_optima(self, start: Array) -> list[Plan]:
        solve, effort = self._coarse.solve, self.effort
        lines = [solve(line, easy=True) for line in straight_lines(self.variant, start)]
        others = itertools.islice(effort.guesses(self.variant, start, self._rng), effort.tries)
        return [solve(guess) for guess in (*lines, *others)]

    def _finalists(self, plans: list[Plan]) -> list[Plan]:
        """The distinct plans that a finer mesh, or a start nearby, might put first."""
        domain = self.variant.problem.domain
        best, *others = sorted(plans, key=lambda plan: -plan.value)
        chosen, least = [best], best.value - CLOSE * (self.variant.top - best.value)
        for plan in others:
            gaps = (abs(domain.between(plan.x, other.x) / domain.half).max() for other in chosen)
            if plan.value > least and min(gaps) > DISTINCT:
                chosen.append(plan)
        return chosen[:FINALISTS]

    def _moved(self, plan: Plan, start: Array) -> Plan:
        """The same motion from a start nearby, which may be on the other side of ±π."""
        x = plan.x + (start - plan.x[0] - self.variant.problem.domain.between(plan.x[0], start))
        return plan._replace(x=np.vstack([start, x[1:]]))

    def _mesh(self, first: float) -> Array:
        """Times at which the env can change its control, closest while the motion is violent."""
        problem, steps = self.variant.problem, [0]
        while steps[-1] < problem.steps:
            length = min(first * math.exp(steps[-1] * problem.dt / GROWTH), self.effort.longest)
            steps.append(min(steps[-1] + round(length / problem.dt), problem.steps))
        return problem.dt * np.array(steps)


def optimise(name: str) -> dict[str, Any]:
    """The job that solves every start of a variant. Its time includes building the solvers."""
    variant, began = Variant(name), time.perf_counter()
    plans = list(map(Optimiser(variant).solve, variant.starts))
    return {
        "returns": [plan.value for plan in plans],
        "arrived": [bool(variant.at_goal(plan.x[-1])) for plan in plans],
        "seconds": time.perf_counter() - began,
    }
