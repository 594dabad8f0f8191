"""A problem as a Gymnasium env."""

import sys
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.dynamics import Method, Noise, draw_noise, step
from ctrl_envs.problem import Problem

from .base import ProblemView


class ControlEnv(ProblemView, gym.Env[Array, Any]):
    """The observation is the state, and a step pays the reward integrated over `dt`.

    An exit or terminal edge terminates the episode, and `duration` truncates it.
    `info["wall_penalty"]` is what the step lost by pushing through walls.

    Args:
        task: A `Problem`, or the id of a built-in task with any of its `options`.
    """

    metadata = {"render_modes": ["human", "rgb_array"]}  # noqa: RUF012 (Gymnasium's convention)

    def __init__(self, task: Problem | str, render_mode: str | None = None, **options: Any) -> None:
        # gym.make keeps this argument for a wrapper, which could never lengthen our own episodes.
        if (caller := sys._getframe(1)).f_code is gym.make.__code__:
            steps = caller.f_locals.get("max_episode_steps")
            options["max_episode_steps"] = None if steps == -1 else steps
        self._adopt(task, render_mode, options)
        self.observation_space = self.problem.domain.space()
        self.action_space = self.problem.control_set.space()
        self._x: Array | None = None
        self._window: Any = None

    @property
    def state(self) -> Array:
        if self._x is None:
            raise gym.error.ResetNeeded("call reset() first")
        return self._x.copy()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Array, dict]:
        """Start an episode; `options={"state": x}` chooses where."""
        super().reset(seed=seed)
        self._x = self._starts(self.np_random, 1, options)[0]
        self._u, self._steps = np.zeros(self.problem.control_set.size), 0
        if self.render_mode == "human":
            self.render()
        return self.state, {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        problem = self.problem
        u = problem.control_set.from_actions(action)
        noise = draw_noise(problem, self.np_random, 1)
        found = _outcome(problem, self.state[None], u[None], problem.dt, noise)[0]
        self._x, self._u, self._steps = found[3:], u, self._steps + 1
        if self.render_mode == "human":
            self.render()
        reward, ended, penalty = found[:3].tolist()
        truncated = self._steps >= problem.steps and not ended
        return self._x.copy(), reward, bool(ended), truncated, {"wall_penalty": penalty}

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn('render() needs a mode: gym.make(id, render_mode="rgb_array")')
            return None
        from ctrl_envs.drawing.canvas import frame

        picture = partial(frame, self.problem, self.state, self._u, self._steps * self.dt)
        if self.render_mode == "rgb_array":
            return picture()
        from ctrl_envs.drawing.window import Window

        self._window = self._window or Window(self.dt)
        return self._window.show(self._steps, picture)

    def close(self) -> None:
        if self._window:
            self._window.close()
            self._window = None


@fused
def _outcome(problem: Problem, x: Array, u: Array, dt: float, noise: Noise | None) -> Array:
    """The reward, the ending, the penalty and the state, as one array since that is quickest."""
    move = step(problem, x, u, dt, Method.RK4, noise)
    return np.column_stack([move.reward, move.landing.ended, move.landing.penalty, move.landing.x])
