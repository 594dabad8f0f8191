"""A batch of episodes, in the form and with the inputs that stable-baselines3 learns best from."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ctrl_envs import ControlVectorEnv, Problem
from ctrl_envs.analysis import Features
from ctrl_envs.common import Array


def observe(features: Features, x: Array) -> Array:
    """The same features as the value network's, less its constant."""
    return np.ascontiguousarray(features(x)[:, 1:], np.float32)


def decode(problem: Problem, actions: Array) -> Array:
    """The env's actions from the policy's, whose continuous ones are in [-1, 1]."""
    if actions.dtype.kind != "f":
        return actions
    low, high = problem.control_set.low, problem.control_set.high
    return np.ascontiguousarray(low + (high - low) * (actions + 1) / 2, np.float32)


class TrainingEnv(VecEnv):
    """Adapts `ControlVectorEnv`, since stable-baselines3 has a vector interface of its own."""

    def __init__(self, problem: Problem, count: int) -> None:
        self.problem, self.features = problem, Features(problem.domain)
        self.batch = ControlVectorEnv(problem, count, autoreset_mode="SameStep")
        actions = self.batch.single_action_space
        if isinstance(actions, spaces.Box):
            actions = spaces.Box(-1, 1, actions.shape)
        shape = observe(self.features, problem.domain.middle[None]).shape[1:]
        super().__init__(count, spaces.Box(-np.inf, np.inf, shape), actions)

    def reset(self) -> Array:
        x, _ = self.batch.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observe(self.features, x)

    def step_async(self, actions: Array) -> None:
        self._actions = decode(self.problem, actions)

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        x, rewards, terminated, truncated, info = self.batch.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for i in np.flatnonzero(truncated):  # the critic stands in for the rest of these episodes
            last = observe(self.features, info["final_obs"][i][None])[0]
            infos[i] = {"TimeLimit.truncated": True, "terminal_observation": last}
        return observe(self.features, x), rewards, terminated | truncated, infos

    def close(self) -> None:
        self.batch.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.batch, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
