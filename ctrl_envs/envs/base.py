"""What the single and the batched env have in common."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ctrl_envs.common import Array, configure, finite_array
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.systems import TASKS


class ProblemView:
    """Builds a problem from a task's id and options, and exposes its model read-only."""

    metadata: dict[str, Any]
    render_mode: str | None

    low = property(lambda self: self.problem.domain.low.copy())
    high = property(lambda self: self.problem.domain.high.copy())
    dt = property(lambda self: self.problem.dt)
    duration = property(lambda self: self.problem.duration)
    discount_rate = property(lambda self: self.problem.discount_rate)

    def _adopt(self, task: Problem | str, render_mode: str | None, options: dict[str, Any]) -> None:
        steps = options.pop("max_episode_steps", None)
        #: The keywords that rebuild this env, as JSON; None for a user's own problem.
        self.recipe: dict[str, Any] | None = None
        if isinstance(task, Problem):
            if options:
                raise TypeError(f"{sorted(options)} belong in the Problem itself")
            self.problem = task
        else:
            if task not in TASKS:
                raise ValueError(f"expected a Problem or one of {list(TASKS)}, got {task!r}")
            system = configure(TASKS[task], options, task)
            self.problem, self.recipe = system.problem(), {"task": task, **asdict(system)}
        # It shortens any episode, and lengthens one whose duration nobody chose.
        chosen = "duration" in options if self.recipe else self.problem.arguments["duration"]
        if steps is not None and not (chosen and steps > self.problem.steps):
            self.problem = self.problem.lasting(steps)
        self.recipe = self.recipe and self.recipe | {"duration": self.problem.duration}
        modes = self.metadata["render_modes"] if self.problem.draw else []
        if render_mode not in (None, *modes):
            reason = f"choose from {modes}" if modes else "the Problem has no `draw`"
            raise ValueError(f"cannot render in mode {render_mode!r}: {reason}")
        self.render_mode = render_mode
        fps = max(round(1 / self.problem.dt), 1)  # one frame a step plays in real time
        self.metadata = {**self.metadata, "render_modes": modes, "render_fps": fps}

    @property
    def controls(self) -> Array | None:
        """The control that each discrete action stands for, (K, m); None if U is continuous."""
        control_set = self.problem.control_set
        return control_set.table.copy() if isinstance(control_set, FiniteControls) else None

    def f(self, x: Any, u: Any) -> Array:
        """dx/dt for states (..., n) and controls (..., m), whose leading axes broadcast."""
        x, u, batch = self._pairs(x, u)
        return self.problem.f(x, u).reshape(*batch, x.shape[1])

    def r(self, x: Any, u: Any) -> Array:
        """The reward rate, (...), for the same."""
        x, u, batch = self._pairs(x, u)
        return self.problem.r(x, u).reshape(batch)[()]

    def _pairs(self, x: Any, u: Any) -> tuple[Array, Array, tuple[int, ...]]:
        x, u = np.atleast_1d(finite_array("x", x), finite_array("u", u))
        n, m = self.problem.domain.size, self.problem.control_set.size
        if (x.shape[-1], u.shape[-1]) != (n, m):
            raise ValueError(f"expected shapes (..., {n}) and (..., {m}), got {x.shape}, {u.shape}")
        batch = np.broadcast_shapes(x.shape[:-1], u.shape[:-1])
        x, u = np.broadcast_to(x, (*batch, n)), np.broadcast_to(u, (*batch, m))
        return x.reshape(-1, n), u.reshape(-1, m), batch

    def _starts(self, rng: np.random.Generator, count: int, options: dict | None) -> Array:
        if unknown := set(options or ()) - {"state"}:
            raise ValueError(f"unknown reset options {sorted(unknown)}; use {{'state': x}}")
        self.problem.verify()
        if not options:
            return self.problem.sample_starts(rng, count)
        x = self.problem.domain.as_starts(options["state"])
        if len(x) not in (1, count):
            raise ValueError(f"got {len(x)} starting states for {count} env(s)")
        return x.repeat(count // len(x), 0)
