"""Continuous-time control problems: describe one, simulate it, and score an agent on it.

Importing this package registers the built-in tasks with Gymnasium.
"""

import gymnasium as gym

from .controller import GreedyController, PredictiveController
from .envs import ControlEnv, ControlVectorEnv
from .planning import Plan
from .problem import Angle, Choices, Interval, Problem
from .scoring import Evaluation, Trajectory, evaluate
from .systems import TASKS
from .verdict import Report

__all__ = [
    *("Problem", "Interval", "Angle", "Choices", "TASKS", "ControlEnv", "ControlVectorEnv"),
    *("GreedyController", "PredictiveController"),
    *("evaluate", "Evaluation", "Trajectory", "Plan", "Report"),
]

_ENVS = {"entry_point": "ctrl_envs:ControlEnv", "vector_entry_point": "ctrl_envs:ControlVectorEnv"}
for _task in TASKS:
    gym.register(_task, kwargs={"task": _task}, **_ENVS)  # type: ignore[arg-type]
gym.register("Gridworld-v0", entry_point="ctrl_envs.envs.gridworld:Gridworld")
