"""Dynamic programming on a grid, with the calls of the neural agent."""

import math
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme, control_count, corner_count
from baselines.grid.table import Table, bytes_needed
from baselines.memory import check_memory
from ctrl_envs import GreedyController
from ctrl_envs.common import Array, finite_array, positive, whole
from ctrl_envs.common.deadline import ceilings
from ctrl_envs.common.progress import ProgressBar
from ctrl_envs.envs import ProblemLike, as_env, as_problem
from ctrl_envs.files import File, describe, intact, loader, read_agent, write_archive
from ctrl_envs.verdict import Advice

KIND = "GridDP"
TRANSITIONS = 10_000_000  # that the default `control_points` tries to stay within
MAX_SWEEPS = 1_000_000
CHECK_EVERY = 16  # sweeps between bounds, each of which costs a sweep


class GridDP(GreedyController):
    """Solves Munos's finite-element scheme by value iteration, and acts by the same scheme.

    Args:
        env: An env id, an env or a `Problem`.
        nodes: On each axis: one count, or one for each. By default about 200 in two dimensions
            and 32 in four, and more for a small goal.
        tolerance: Stop once V is provably this close to the scheme's exact solution on this
            grid. By default, 1e-4 of V's range, or less if a penalty sets that.
        control_points: How many values of each continuous control the scheme tries at every
            node, besides the node's own greedy control. By default this grows with the grid.

    Attributes:
        finished: Whether the tolerance has been met.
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
        _values: Array | None = None,  # from `load`, which needs no memory for the transitions
    ) -> None:
        self.env = as_env(env)
        super().__init__(as_problem(self.env), self._interpolate)
        self._identity = describe(self.env, self.survey)
        self.observation_space = self.problem.domain.space()
        self.action_space = self.problem.control_set.space()
        # Noise smooths V and makes each transition several, which only a line can well afford.
        sparser = self.problem.diffusion and self.problem.domain.size > 1
        detail = self.survey.refinement**-0.5 * (0.4 if sparser else 1)
        self.mesh = Mesh(self.problem.domain, nodes, detail, self.problem.obstacle)
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        if control_points is None:
            # The error falls with the square of this count, so a root keeps pace with the grid.
            budget = TRANSITIONS / (1 + 8 * self.problem.noises)
            affordable = (budget / self.mesh.size) ** (1 / self.problem.control_set.size)
            control_points = 2 * max(int(min(max(self.mesh.shape) ** 0.5, affordable / 2)), 2) + 1
        self.control_points = whole("control_points", control_points, 2)
        self._controls = control_count(self.problem, self.control_points)
        if _values is None:
            self._check_memory()
        self.scheme = Scheme(self.survey, self.mesh, self.control_points)
        # Starting from above, the best states are right almost at once.
        self._values = np.full(self.mesh.size, self.survey.top) if _values is None else _values
        self._table: Table | None = None  # kept only while learning is unfinished
        self.finished, self.error_bound, self.sweeps = False, math.inf, 0

    @property
    def converged(self) -> bool:
        """Whether it has finished, and `check()` passes. That is run on first reading, and kept."""
        return self.finished and self.check().ok

    @property
    def values(self) -> Array:
        """V at the nodes, shaped like the grid."""
        return self.problem.sign * self._values.reshape(self.mesh.shape)

    @property
    def simulated_steps(self) -> int:
        """How many steps of the dynamics the scheme simulates."""
        return self.mesh.size * self._controls

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        progress_bar: bool | None = None,
        time_limit: float | None = None,
    ) -> Self:
        """Sweep until the tolerance is met. If a ceiling comes first, warn; another call goes on.

        Args:
            total_timesteps: A ceiling on this call's sweeps; by default a million.
            progress_bar: By default, shown in a terminal or a notebook.
            time_limit: A ceiling in seconds.
        """
        limit, deadline = ceilings(total_timesteps, time_limit)
        self.problem.verify()
        if self.finished:
            return self
        if self._table is None:
            self._check_memory()
            self._table = Table(self.scheme)
        with ProgressBar(progress_bar, None, "sweep") as bar:
            if self._table.build(deadline):
                self._iterate(self._table, int(min(limit, MAX_SWEEPS)), deadline, bar)
        if self.finished:
            self._table = None
        else:
            warnings.warn(
                f"GridDP has not converged: after {self.sweeps} sweeps V may be off by "
                f"{self.error_bound:.3g}, and the tolerance is {self._tolerance():.3g}",
                RuntimeWarning,
                stacklevel=2,
            )
        return self

    def act(self, x: Array, dt: float, far: bool | None = None) -> Array:
        if self.scheme.smooth:  # then differences give ∇V better than interpolation gives V
            return super().act(x, dt, far)
        return self.scheme.policy(self._values, x, dt)

    def _version(self) -> Any:
        return self.sweeps, self.finished

    def _advise(self, lost: float) -> Advice:
        if not self.finished:
            return Advice("learn() again, which carries on where it stopped")
        text = f"more sweeps will not help: V is within {self.error_bound:.2g} of this grid's own"
        return Advice("more nodes, a smaller box, or HJBPINN", f"{text} solution")

    def _iterate(self, table: Table, limit: int, deadline: float, bar: ProgressBar) -> None:
        v = np.stack([self._values] * 2)
        self._values = v[0]  # in place, so that Ctrl-C loses nothing
        with ThreadPoolExecutor() as pool:
            for done in range(1, limit + 1):
                self.error_bound = math.inf
                if self.problem.diffusion:
                    table.follow(v)
                change = table.improve(v, self.sweeps % 2 == 1, pool)
                self.sweeps += 1
                stop = done == limit or time.monotonic() >= deadline
                if stop or self.sweeps % CHECK_EVERY == 0:
                    self.error_bound = table.error_bound(v, pool)
                    solved = self.error_bound <= self._tolerance()
                    if solved and table.refinements and self.scheme.is_coarse(v[0]):
                        solved, self.error_bound, change = False, math.inf, math.inf
                        stop |= not table.refine(v[0], deadline)
                    self.finished = bool(solved)
                    bar.show(done, None, {"error bound": self.error_bound})
                    stalled = change <= 1e-15 * abs(v[0]).max()  # rounding allows no better
                    if self.finished or stalled or stop:
                        return

    def _tolerance(self) -> float:
        # A penalty can set V's range, and says nothing of what the better states need.
        top, upper, lowest = np.quantile(self._values[:: self.mesh.size // 4096 + 1], [1, 0.75, 0])
        span = np.clip(1000 * (top - upper), 1e-5 * (top - lowest), top - lowest)
        return self.tolerance or float(max(1e-4 * span, 100 * self.survey.rounding))

    def _interpolate(self, x: Array) -> tuple[Array, Array]:
        return self.mesh.interpolate(self._values, x)

    def _approximation_in_casadi(self) -> Any:
        from baselines.grid.spline import spline

        return spline(self.mesh, self._values)

    def _check_memory(self) -> None:
        needed = bytes_needed(self.mesh, self._controls, corner_count(self.problem))
        check_memory(self.mesh.shape, needed, "Use fewer nodes or control_points, or HJBPINN")

    def save(self, path: File) -> None:
        """Write V and the settings. A name with no suffix gets .zip."""
        self.problem.verify(strict=False)
        arguments = {
            "nodes": self.mesh.shape,
            "tolerance": self.tolerance,
            "control_points": self.control_points,
        }
        progress = np.array([self.finished, self.error_bound, self.sweeps])  # JSON has no infinity
        contents = {"arguments": arguments, "values": self._values, "progress": progress}
        write_archive(path, KIND, {"problem": self._identity, **contents})

    @loader
    def load(cls, path: File, env: ProblemLike | None = None) -> Self:
        """Read a saved solution. `env` is needed for your own `Problem`."""
        saved, env = read_agent(path, KIND, env)
        with intact(path):
            values = finite_array("V", saved["values"]).reshape(saved["arguments"]["nodes"])
            agent = cls(env, **saved["arguments"], _values=values.ravel())
            finished, agent.error_bound, sweeps = saved["progress"].tolist()
            agent.finished, agent.sweeps = bool(finished), int(sweeps)
        return agent
