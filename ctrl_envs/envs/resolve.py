"""Finding the problem behind an id or an env, and refusing envs that it would misdescribe."""

import copy
from typing import Any

import gymnasium as gym

from ctrl_envs.envs.base import ProblemView
from ctrl_envs.envs.single import ControlEnv
from ctrl_envs.model.problem import Problem
from ctrl_envs.systems import TASKS

ProblemLike = Any  # an env id, a Gymnasium or stable-baselines3 env, or a Problem

# Wrappers that leave the dynamics, rewards, observations and actions alone. They are matched by
# name so that stable-baselines3, and with it torch, need not be imported.
HARMLESS = {
    "gymnasium": {
        "Autoreset",
        "HumanRendering",
        "OrderEnforcing",
        "PassiveEnvChecker",
        "RecordEpisodeStatistics",
        "RecordVideo",
        "RenderCollection",
        "TimeLimit",
    },
    "stable_baselines3": {"DummyVecEnv", "Monitor", "VecMonitor", "VecVideoRecorder"},
}


def as_env(source: ProblemLike) -> Any:
    """An env as it is, or a new one from an id or a `Problem`."""
    if isinstance(source, Problem):
        return ControlEnv(source)
    return gym.make(source) if isinstance(source, str) else source


def layers(env: Any) -> list[Any]:
    """The env's wrappers from the outside in, and last the env that holds the problem."""
    found = [env]
    while not isinstance(env, ProblemView):
        inner = vars(env) if hasattr(env, "__dict__") else {}
        env = inner.get("env") or inner.get("venv") or inner.get("envs", [None])[0]
        if env is None:
            raise TypeError(
                f"{found[-1]} does not expose its dynamics f(x, u) and reward r(x, u), which the "
                f"HJB equation is made of. Use one of {list(TASKS)}, or describe the system as a "
                "ctrl_envs.Problem"
            )
        found.append(env)
    for wrapper in map(type, found[:-1]):
        if wrapper.__name__ not in HARMLESS.get(wrapper.__module__.partition(".")[0], ()):
            raise ValueError(
                f"the wrapper {wrapper.__name__} may change the rewards, observations or actions, "
                "and the problem's own f and r would not show it. Remove the wrapper, and make "
                "the change in a ctrl_envs.Problem or through gym.make's keywords"
            )
    return found


def as_problem(source: ProblemLike) -> Problem:
    """The problem behind an id or an env. A `TimeLimit` shortens its episodes."""
    *wrappers, core = layers(as_env(source))
    problem: Problem = core.problem
    for wrapper in wrappers:
        if isinstance(wrapper, gym.wrappers.TimeLimit):
            problem = copy.copy(problem)
            problem.duration = min(problem.duration, wrapper._max_episode_steps * problem.dt)
    return problem
