"""Continuous-time control problems: describe one, simulate it, and score an agent on it.

Importing this package registers the built-in tasks with Gymnasium.
"""

import gymnasium as gym

from ctrl_envs.controller import GreedyController
from ctrl_envs.envs.single import ControlEnv
from ctrl_envs.envs.vector import ControlVectorEnv
from ctrl_envs.problem.axes import Angle, Choices, Interval
from ctrl_envs.problem.problem import Problem
from ctrl_envs.scoring.evaluation import evaluate
from ctrl_envs.scoring.report import Report
from ctrl_envs.scoring.rollout import Evaluation, Trajectory
from ctrl_envs.systems import TASKS

__all__ = [
    "TASKS",
    "Angle",
    "Choices",
    "ControlEnv",
    "ControlVectorEnv",
    "Evaluation",
    "GreedyController",
    "Interval",
    "Problem",
    "Report",
    "Trajectory",
    "evaluate",
]

for _task in TASKS:
    gym.register(
        _task,
        entry_point="ctrl_envs:ControlEnv",
        vector_entry_point="ctrl_envs:ControlVectorEnv",
        kwargs={"task": _task},
    )
gym.register("Gridworld-v0", entry_point="ctrl_envs.envs.gridworld:Gridworld")
