"""Dynamic programming on a grid, with the calls of the neural agent."""

import math
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
import psutil

from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme
from baselines.grid.table import Table, bytes_needed
from ctrl_envs import GreedyController
from ctrl_envs.envs.resolve import ProblemLike, as_env, as_problem
from ctrl_envs.files.archive import File, intact, write_archive
from ctrl_envs.files.identity import describe, read_agent
from ctrl_envs.files.loader import loader
from ctrl_envs.model.checks import Array, ceilings, finite_array, positive, whole
from ctrl_envs.model.controls import FiniteControls
from ctrl_envs.model.survey import Survey

KIND = "GridDP"
MAX_NODES = 2**31  # twice this must fit the 32 bits of a vertex's index
MAX_SWEEPS = 1_000_000
CHECK_EVERY = 16  # sweeps between bounds, each of which costs a sweep


class GridDP(GreedyController):
    """Solves Munos's finite-element scheme by value iteration, and acts by the same scheme.

    Args:
        env: An env id, an env or a `Problem`.
        nodes: On each axis: one count, or one for each. By default about 200 in two dimensions
            and 32 in four.
        tolerance: Stop once V is provably this close to the scheme's exact solution on this
            grid. By default, 1e-4 of V's range.
        control_points: How many values of each continuous control the scheme tries. By default
            this grows with the grid. Acting always searches the whole interval.

    Attributes:
        converged: Whether the tolerance has been met.
        error_bound: The bound that was last proved. It leaves out the error of the grid itself.
        sweeps: How many have been made.
    """

    def __init__(
        self,
        env: ProblemLike,
        nodes: int | Sequence[int] | None = None,
        *,
        tolerance: float | None = None,
        control_points: int | None = None,
    ) -> None:
        self.env = as_env(env)
        super().__init__(as_problem(self.env), self._interpolate)
        self.observation_space = self.problem.domain.space()
        self.action_space = self.problem.control_set.space()
        self.mesh = Mesh(self.problem.domain, nodes)
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        if control_points is None:  # the error falls with the square of this, so keeps pace
            share = max(self.mesh.shape) ** (0.5 / self.problem.control_set.size)
            control_points = 2 * math.ceil(share) + 1
        self.control_points = whole("control_points", control_points, 2)
        controls = self.problem.control_set
        self._controls = self.control_points**controls.size  # the number that the scheme tries
        if isinstance(controls, FiniteControls):
            self._controls = len(controls.table)
        self._check_memory()
        survey = Survey(self.problem)
        self.scheme = Scheme(survey, self.mesh, self.control_points)
        # Starting from above, the best states are right almost at once.
        self._values = np.full(self.mesh.size, survey.top)
        self.converged, self.error_bound, self.sweeps = False, math.inf, 0

    @property
    def values(self) -> Array:
        """V at the nodes, shaped like the grid."""
        return self._values.reshape(self.mesh.shape).copy()

    @property
    def simulated_steps(self) -> int:
        """How many steps of the dynamics the scheme simulates."""
        return self.mesh.size * self._controls

    def learn(self, total_timesteps: int | None = None, *, time_limit: float | None = None) -> Self:
        """Sweep until the tolerance is met. If a ceiling comes first, warn; another call goes on.

        Args:
            total_timesteps: A ceiling on this call's sweeps; by default a million.
            time_limit: A ceiling in seconds.
        """
        limit, deadline = ceilings(total_timesteps, time_limit)
        if self.converged:
            return self
        self._check_memory()
        table = Table(self.scheme)
        if all(time.monotonic() < deadline for _ in table.build()):
            self._iterate(table, self.sweeps + min(limit, MAX_SWEEPS), deadline)
        if not self.converged:
            warnings.warn(
                f"GridDP has not converged: after {self.sweeps} sweeps V may be off by "
                f"{self.error_bound:.3g}, and the tolerance is {self._tolerance():.3g}",
                RuntimeWarning,
                stacklevel=2,
            )
        return self

    def act(self, x: Array, dt: float | None = None) -> Array:
        return self.scheme.policy(self._values, x, dt or self.problem.dt)

    def _iterate(self, table: Table, last: float, deadline: float) -> None:
        v = np.stack([self._values] * 2)
        self._values, self.error_bound = v[0], math.inf  # in place, so that Ctrl-C loses nothing
        with ThreadPoolExecutor() as pool:
            while not self.converged:
                change = table.improve(v, self.sweeps % 2 == 1, pool) if self.sweeps < last else 0
                self.sweeps += self.sweeps < last
                stalled = change <= 1e-15 * abs(v[0, 0])  # rounding allows no better
                stop = stalled or self.sweeps >= last or time.monotonic() >= deadline
                if stop or self.sweeps % CHECK_EVERY == 0:
                    self.error_bound = table.error_bound(v, pool)
                    self.converged = bool(self.error_bound <= self._tolerance())
                if stop:
                    break

    def _tolerance(self) -> float:
        floor = 1e-10 * np.abs(self.problem.value_bounds).max()  # for a V that is constant
        return self.tolerance or float(max(1e-4 * np.ptp(self._values), floor))

    def _interpolate(self, x: Array) -> tuple[Array, Array]:
        return self.mesh.interpolate(self._values, x)

    def _check_memory(self) -> None:
        needed = bytes_needed(self.mesh, self._controls)
        free = psutil.virtual_memory().available
        if needed > free or self.mesh.size > MAX_NODES:
            raise MemoryError(
                f"a grid of {' × '.join(map(str, self.mesh.shape))} nodes needs "
                f"{needed / 1e9:,.1f} GB. {free / 1e9:,.1f} GB is free, and the limit is "
                f"{MAX_NODES:,} nodes. Use fewer nodes or control_points, or HJBPINN"
            )

    def save(self, path: File) -> None:
        """Write V and the settings. A name with no suffix gets .zip."""
        arguments = {
            "nodes": self.mesh.shape,
            "tolerance": self.tolerance,
            "control_points": self.control_points,
        }
        progress = np.array([self.converged, self.error_bound, self.sweeps])  # JSON has no infinity
        contents = {"arguments": arguments, "values": self._values, "progress": progress}
        write_archive(path, KIND, {"problem": describe(self.env), **contents})

    @loader
    def load(cls, path: File, env: ProblemLike | None = None) -> Self:
        """Read a saved solution. `env` is needed for your own `Problem`."""
        saved, env = read_agent(path, KIND, env)
        with intact(path):
            agent = cls(env, **saved["arguments"])
            agent._values = finite_array("V", saved["values"]).reshape(agent.mesh.size)
            converged, agent.error_bound, sweeps = saved["progress"].tolist()
            agent.converged, agent.sweeps = bool(converged), int(sweeps)
        return agent
