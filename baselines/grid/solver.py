"""Policy iteration on ever finer grids, in steps between which it may be put aside."""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from baselines.grid.mesh import Mesh
from baselines.grid.refinement import ACCURACY, Probes, finer, ladder
from baselines.grid.scheme import Scheme
from baselines.grid.table import Table, check_room

TABLES = 4  # at most on one grid, but thrice as many on the first, which has no V to begin from
CHECK_EVERY = 4  # sweeps between looks at their progress
SLOW = 0.1  # of their change, which if it is left after those calls for an evaluation


class Solver:
    """It has `GridDP`'s figures of progress, besides these.

    Attributes:
        scheme: With the latest V, on the grid that it has got to.
        goal: The last grid, or None if the error is to decide.
    """

    def __init__(self, scheme: Scheme, goal: Mesh | None, tolerance: float | None) -> None:
        self.scheme, self.goal, self._tolerance = scheme, goal, tolerance
        self.finished, self.sweeps, self.simulated_steps = False, 0, 0
        self.error_bound = self.grid_error = math.inf
        self._table: Any = None  # these two are kept only while it is unfinished
        self._steps: Iterator[None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None, "_steps": None}

    @property
    def tolerance(self) -> float:
        # A penalty can set V's range, and says nothing of what the better states need.
        values, rounding = self.scheme.surface.values, self.scheme.survey.rounding
        top, upper, lowest = np.quantile(values[:: len(values) // 4096 + 1], [1, 0.75, 0])
        span = np.clip(1000 * (top - upper), 1e-5 * (top - lowest), top - lowest)
        return self._tolerance or float(max(1e-4 * span, 100 * rounding))

    def advance(self) -> bool:
        """Do a little more, and say whether any more can be done."""
        steps, self._steps = self._steps or self._solve(), None  # Ctrl-C would end a generator
        for _ in steps:
            self._steps = steps
            return True
        self._table = None
        return False

    def publish(self) -> None:
        """Bring `scheme` up to date with the sweeps."""
        if table := self._table:
            self.scheme = table.scheme.on(table.scheme.mesh, table.values.copy())

    def _solve(self) -> Iterator[None]:
        survey = self.scheme.survey
        probes, errors, coarser = Probes(survey), list[float](), None
        mesh: Mesh | None = Mesh(survey.given.domain.after(survey.lead), self.scheme.mesh.shape)
        with ThreadPoolExecutor() as pool:
            while mesh:
                self._move_to(mesh, pool)
                yield from self._settle(probes, TABLES * (1 if coarser else 3))
                if coarser:  # two grids can agree by chance, so the estimate before has a say
                    errors.append(probes.error(coarser, self.scheme.surface))
                    self.grid_error = max(errors[-1], sum(errors[-2:-1]) / 4)
                coarser = self.scheme.surface
                if self.goal:
                    mesh = next((m for m in ladder(self.goal) if m.size > coarser.mesh.size), None)
                elif len(errors) < 2 or self.grid_error > ACCURACY:
                    mesh = finer(self._table, probes)
                else:
                    break
            yield from self._iterate(self.tolerance, proved=True)
            self.publish()
            self.finished = self.error_bound <= self.tolerance

    def _move_to(self, mesh: Mesh, pool: ThreadPoolExecutor) -> None:
        self._table, self.error_bound = None, math.inf
        check_room(self.scheme.problem, mesh, self.scheme.points)
        self.scheme = self.scheme.on(mesh, self.scheme.surface.at_nodes(mesh))
        self._table = Table(self.scheme, pool)

    def _settle(self, probes: Probes, tables: int) -> Iterator[None]:
        """The controls to try and the interpolation's weights depend on V, so find them anew."""
        table, now = self._table, self.scheme.surface.read(probes.x).value
        rough = min(3 * ACCURACY, max(self.grid_error, 1e-6))  # a change that matters by now
        for _ in range(tables):
            self.error_bound = math.inf
            yield from table.build(rough)
            self.simulated_steps += table.gains.size
            yield from self._iterate(3e-4 * rough * probes.stakes(now).usual)
            self.publish()
            before, now = now, self.scheme.surface.read(probes.x).value
            if probes.gaps(before, now).max() < rough / 10:
                return

    def _iterate(self, enough: float, proved: bool = False) -> Iterator[None]:
        """Until a sweep changes V by less than `enough`, or if `proved`, its error is less."""
        table, last = self._table, math.inf
        for count in itertools.count(1):
            self.error_bound = math.inf
            change = table.improve(backwards=count % 2 == 0)
            self.sweeps += 1
            stalled = change <= 1e-15 * abs(table.values).max()  # rounding allows no better
            if proved and (change <= enough or stalled):
                self.error_bound = table.error_bound()
            if stalled or (self.error_bound if proved else change) <= enough:
                return
            yield
            if count % CHECK_EVERY == 0:
                if change > SLOW * last:
                    self.error_bound = math.inf
                    table.evaluate()
                last = change
