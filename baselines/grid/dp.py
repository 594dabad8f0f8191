"""Dynamic programming on a grid, with the calls of the neural agent."""

import time
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from baselines.grid.mesh import Mesh
from baselines.grid.refinement import first_mesh, ladder
from baselines.grid.scheme import Scheme
from baselines.grid.solver import Solver
from baselines.grid.surface import Surface
from baselines.grid.table import check_room
from ctrl_envs import GreedyController
from ctrl_envs.analysis import Clock
from ctrl_envs.common import Array, finite_array, positive, whole
from ctrl_envs.common.deadline import ceilings
from ctrl_envs.common.progress import ProgressBar
from ctrl_envs.envs import ProblemLike, as_env, as_problem
from ctrl_envs.files import File, describe, intact, loader, read_agent, write_archive
from ctrl_envs.verdict import Advice

KIND = "GridDP"
MAX_SWEEPS = 1_000_000


class GridDP(GreedyController):
    """Solves a semi-Lagrangian scheme by policy iteration, and acts by the same scheme.

    Args:
        env: An env id, an env or a `Problem`.
        nodes: On each axis: one count, or one for each. By default the grid is refined until
            `grid_error` is under 1%, or it has about a million nodes.
        tolerance: Stop once V is provably this close to the exact solution of the last finite
            MDP. By default, 1e-4 of V's range, or less if a penalty sets that.
        control_points: How many fixed values of each continuous control a node tries, by default
            3 or 5, besides the best that a search of the whole interval finds.
    """

    def __init__(
        self,
        env: ProblemLike,
        nodes: int | Sequence[int] | None = None,
        *,
        tolerance: float | None = None,
        control_points: int | None = None,
        _values: Array | None = None,  # from `load`, which needs no memory for the transitions
        _curved: bool = True,
        _lead: float | None = None,
    ) -> None:
        self.env = as_env(env)
        super().__init__(as_problem(self.env), self._interpolate)
        self._identity = describe(self.env, self.survey)
        self.observation_space = self.problem.domain.space()
        self.action_space = self.problem.control_set.space()
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        points = 3 if self.problem.scales.form.parabolic else 5  # so that a heading goes every way
        points = whole("control_points", points if control_points is None else control_points, 2)
        self.control_points, domain = points, self.problem.domain.after(self.survey.lead)
        goal = None if nodes is None else Mesh(domain, nodes)
        if _values is None:
            check_room(self.problem, goal or first_mesh(domain), points)
            first = ladder(goal)[0] if goal else first_mesh(domain)
            _values = np.full(first.shape, self.survey.top)  # the best states are then soon right
        mesh = Mesh(domain if _lead is None else self.problem.domain.after(_lead), _values.shape)
        surface = Surface(mesh, _values.ravel(), self.problem.obstacle, _curved)
        self._solver = Solver(Scheme(self.survey, surface, points), goal, self.tolerance)

    @property
    def finished(self) -> bool:
        """Whether the tolerance has been met, on the last grid."""
        return self._solver.finished

    @property
    def converged(self) -> bool:
        """Whether it has finished, and `check()` passes. That is run on first reading, and kept."""
        return self.finished and self.check().ok

    @property
    def error_bound(self) -> float:
        """On V's distance from the finite MDP's solution. It leaves out the grid's own error."""
        return self._solver.error_bound

    @property
    def grid_error(self) -> float:
        """An estimate of V's error at four starts in five, as a share of what is at stake."""
        return self._solver.grid_error

    @property
    def sweeps(self) -> int:
        """How many have been made, on all grids."""
        return self._solver.sweeps

    @property
    def simulated_steps(self) -> int:
        """How many transitions have been stored, on all grids."""
        return self._solver.simulated_steps

    @property
    def mesh(self) -> Mesh:
        """The grid that was asked for, or else the one that it has got to."""
        solver = self._solver
        return solver.scheme.mesh if solver.finished else solver.goal or solver.scheme.mesh

    @property
    def values(self) -> Array:
        """V at the nodes, shaped like the grid."""
        values = self._solver.scheme.surface.at_nodes(self.mesh)
        return self.problem.sign * values.reshape(self.mesh.shape)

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
        solver, first = self._solver, self.sweeps
        try:
            with ProgressBar(progress_bar, None, "sweep") as bar:
                while self.sweeps - first < min(limit, MAX_SWEEPS) and solver.advance():
                    notes = {"nodes": solver.scheme.mesh.size, "grid error": self.grid_error}
                    bar.show(self.sweeps - first, None, {**notes})
                    if time.monotonic() >= deadline:
                        break
        finally:
            solver.publish()
        if not self.finished:
            shape = " × ".join(map(str, solver.scheme.mesh.shape))
            warnings.warn(
                f"GridDP has not converged: after {self.sweeps} sweeps, at {shape} nodes, V may be "
                f"off by {self.error_bound:.3g}, and the tolerance is {solver.tolerance:.3g}",
                RuntimeWarning,
                stacklevel=2,
            )
        return self

    def act(self, x: Array, dt: float, far: bool | None = None) -> Array:
        scheme = self._solver.scheme
        if scheme.smooth:  # then differences give ∇V better than interpolation gives V
            return super().act(x, dt, far)
        return scheme.policy(x, dt)

    def _version(self) -> Any:
        return self.sweeps, self.finished, self._solver.scheme

    def _advise(self, lost: float) -> Advice:
        if not self.finished:
            return Advice("learn() again, which carries on where it stopped")
        text = f"more sweeps will not help: V is within {self.error_bound:.2g} of this grid's own"
        return Advice("more nodes, a smaller box, or HJBPINN", f"{text} solution")

    @property
    def _wait(self) -> Clock | None:
        """What is earned before the grid's first time, if that is not 0."""
        lead, clock = self._solver.scheme.mesh.domain.low[-1], self.survey.clock
        return clock._replace(lead=lead) if clock and lead else None

    def _interpolate(self, x: Array) -> tuple[Array, Array]:
        surface, clock = self._solver.scheme.surface, self._wait
        if not clock:
            return surface(x)
        (v, p), (earned, by_x) = surface(surface.mesh.domain.confine(x)), clock.waiting(x)
        p[x[:, -1] < clock.lead, -1] = 0
        return v + earned, p + by_x

    def _approximation_in_casadi(self) -> Any:
        from baselines.grid.spline import spline

        return spline(self._solver.scheme.surface, self._wait)

    def save(self, path: File) -> None:
        """Write V and the settings. A name with no suffix gets .zip."""
        self.problem.verify(strict=False)
        solver, surface = self._solver, self._solver.scheme.surface
        contents = {
            "problem": self._identity,
            "arguments": {
                "nodes": solver.goal and solver.goal.shape,
                "tolerance": self.tolerance,
                "control_points": self.control_points,
            },
            "values": surface.values.reshape(surface.mesh.shape),
            "curved": surface.curved,
            "lead": float(self._wait.lead) if self._wait else 0,
            # These are arrays because JSON has no infinity.
            "progress": np.array([self.finished, self.error_bound, self.sweeps]),
            "refinement": np.array([self.grid_error, self.simulated_steps]),
        }
        write_archive(path, KIND, contents)

    @loader
    def load(cls, path: File, env: ProblemLike | None = None) -> Self:
        """Read a saved solution. `env` is needed for your own `Problem`."""
        saved, env = read_agent(path, KIND, env)
        with intact(path):
            saved = saved if "curved" in saved else _from_format_1(saved)
            values = finite_array("V", saved["values"])
            shape = {"_values": values, "_curved": saved["curved"], "_lead": saved["lead"]}
            agent = cls(env, **saved["arguments"], **shape)
            solver, (finished, bound, sweeps) = agent._solver, saved["progress"].tolist()
            solver.finished, solver.error_bound, solver.sweeps = bool(finished), bound, int(sweeps)
            solver.grid_error, steps = saved["refinement"].tolist()
            solver.simulated_steps = int(steps)
        return agent


def _from_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It had one grid, over the whole box, and V was linear between the nodes."""
    values = saved["values"].reshape(saved["arguments"]["nodes"])
    return saved | {
        "values": values,
        "curved": False,
        "lead": 0,
        "refinement": np.array([np.inf, 0]),
    }
