"""Many copies of a problem, stepped as one batch."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ctrl_envs.common import Array, whole
from ctrl_envs.dynamics import Method, draw_noise, step
from ctrl_envs.problem import Problem

from .base import ProblemView


class ControlVectorEnv(ProblemView, VectorEnv[Array, Array, Array]):
    """`ControlEnv` for a batch, in any of Gymnasium's autoreset modes. `gym.make_vec` builds it."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium's convention)

    def __init__(
        self,
        task: Problem | str,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self._adopt(task, render_mode, options)
        self.metadata["autoreset_mode"] = self._mode = AutoresetMode(autoreset_mode)
        self.num_envs = whole("num_envs", num_envs)
        self.single_observation_space = self.problem.domain.space()
        self.single_action_space = self.problem.control_set.space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._x = np.zeros((self.num_envs, self.problem.domain.size), order="F")
        self._u = np.zeros((self.num_envs, self.problem.control_set.size))
        self._steps = np.zeros(self.num_envs, int)
        self._done, self._started = np.zeros((2, self.num_envs), bool)

    def reset(self, *, seed: Any = None, options: dict | None = None) -> tuple[Array, dict]:
        """Options are "state", one for all or one for each, and Gymnasium's "reset_mask".

        With a list of seeds, each episode starts as a single env's would with its own.
        """
        seeds = list(seed) if np.ndim(seed) else None
        if seeds is None:
            super().reset(seed=seed)
        elif len(seeds) != self.num_envs:
            raise ValueError(f"got {len(seeds)} seeds for {self.num_envs} envs")
        elif any(s is not None for s in seeds):
            self.np_random = np.random.default_rng([s for s in seeds if s is not None] + [1])
        options = dict(options or {})
        which = np.asarray(options.pop("reset_mask", np.ones(self.num_envs, bool)))
        if which.dtype != bool or which.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {which!r}")
        x = self._starts(self.np_random, self.num_envs, options)
        for i, own in enumerate([] if options else seeds or []):
            if own is not None:
                x[i] = self.problem.sample_starts(np.random.default_rng(own), 1)
        self._restart(which, x[which])
        return self._x.copy(), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        problem, stale = self.problem, self._done
        if not self._started.all() or (self._mode is AutoresetMode.DISABLED and stale.any()):
            raise gym.error.ResetNeeded("call reset() first: an episode is over or has not begun")
        self._u = problem.control_set.from_actions(actions, (self.num_envs,))
        noise = draw_noise(problem, self.np_random, self.num_envs)
        result = step(problem, self._x, self._u, problem.dt, Method.RK4, noise)
        self._x, self._steps = result.landing.x, self._steps + 1
        live = ~stale  # in the default mode, the step after an ending is spent on the reset
        terminated = result.landing.ended & live
        truncated = (self._steps >= problem.steps) & live & ~terminated
        info: dict[str, Any] = {"wall_penalty": result.landing.penalty * live}
        info["_wall_penalty"] = live
        self._done = terminated | truncated
        if self._mode is AutoresetMode.SAME_STEP and self._done.any():
            stale = self._done.copy()
            final = np.full(self.num_envs, None)
            for i in np.flatnonzero(stale):
                final[i] = self._x[i].copy()
            ending = {key: value * stale for key, value in info.items()}
            info |= {"final_obs": final, "final_info": ending}
            info |= {"_final_obs": stale, "_final_info": stale}
        if stale.any():
            self._restart(stale, problem.sample_starts(self.np_random, int(stale.sum())))
        return self._x.copy(), result.reward * live, terminated, truncated, info

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        from ctrl_envs.drawing.canvas import frame

        rows = zip(self._x, self._u, self._steps * self.dt, strict=True)
        return tuple(frame(self.problem, x, u, t) for x, u, t in rows)

    def _restart(self, which: Array, starts: Array) -> None:
        self._x[which], self._u[which], self._steps[which] = starts, 0, 0
        self._done[which], self._started[which] = False, True
