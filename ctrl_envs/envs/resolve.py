"""Finding the problem behind an id or an env, and refusing envs that it would misdescribe."""

import re
from typing import Any

import gymnasium as gym

from ctrl_envs.problem import Problem
from ctrl_envs.systems import TASKS

from .base import ProblemView
from .single import ControlEnv
from .vector import ControlVectorEnv

ProblemLike = Any  # an env id, a Gymnasium or stable-baselines3 env, or a Problem

# Wrappers that leave the dynamics, rewards, observations and actions alone. They are matched by
# name so that stable-baselines3, and with it torch, need not be imported.
HARMLESS = {
    *("Autoreset", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit", "Monitor", "VecMonitor"),
    *("HumanRendering", "RenderCollection", "RecordEpisodeStatistics", "RecordVideo"),
    *("VecVideoRecorder", "SyncVectorEnv", "AsyncVectorEnv", "DummyVecEnv", "SubprocVecEnv"),
}
REMOTE = {"AsyncVectorEnv": "call", "SubprocVecEnv": "env_method"}  # how each calls its envs
MISLEADS = (
    "may change the rewards, observations or actions, and the problem's own f and r would not "
    "show it. Remove it, and make the change in a ctrl_envs.Problem or through gym.make's keywords"
)


def as_env(source: ProblemLike) -> Any:
    """One env whose model can be trusted: `source` itself, or a new one of the same problem."""
    if isinstance(source, Problem):
        return ControlEnv(source)
    env = gym.make(source) if isinstance(source, str) else source
    problem, recipe = _unwrap(env)
    if isinstance(env, gym.vector.VectorEnv) or getattr(env, "num_envs", 1) > 1:
        return ControlEnv(**recipe) if recipe else ControlEnv(problem)
    return env


def as_problem(source: ProblemLike) -> Problem:
    """The problem behind an id or an env. A `TimeLimit` shortens its episodes."""
    return _unwrap(as_env(source))[0]


def recipe_of(env: Any) -> dict[str, Any] | None:
    """The keywords for a `ControlEnv` of the same built-in task; None for a user's problem."""
    return _unwrap(env)[1]


def is_harmless(wrapper: Any) -> bool:
    kind = type(wrapper)
    return kind.__name__ in HARMLESS and kind.__module__.startswith(("gymnasium.", "stable_base"))


def _unwrap(env: Any) -> tuple[Problem, dict[str, Any] | None]:
    if isinstance(env, ProblemView):
        ours = ControlEnv if isinstance(env, ControlEnv) else ControlVectorEnv
        for name in ("step", "reset", "f", "r"):
            if getattr(getattr(env, name), "__func__", None) is not getattr(ours, name):
                raise ValueError(f"the override of {name} in {type(env).__name__} {MISLEADS}")
        return env.problem, env.recipe
    kind, parts = type(env).__name__, getattr(env, "__dict__", {})
    if kind in REMOTE:
        inner = _local_copies(env, getattr(env, REMOTE[kind]))
    else:
        inner = parts.get("envs") or [parts[name] for name in ("env", "venv") if name in parts]
    if not inner:
        raise TypeError(
            f"{env} does not expose its dynamics f(x, u) and reward r(x, u), which the HJB "
            f"equation is made of. Use one of {list(TASKS)}, or pass a ctrl_envs.Problem itself"
        )
    (problem, recipe), *others = map(_unwrap, inner)
    if any((r or p) != (recipe or problem) for p, r in others):
        raise ValueError("the envs of a vector env must all be copies of one problem")
    if not is_harmless(env):
        raise ValueError(f"the wrapper {kind} {MISLEADS}")
    if kind == "TimeLimit" and env._max_episode_steps < problem.steps:
        problem = problem.lasting(env._max_episode_steps)
    return problem, recipe and recipe | {"duration": problem.duration}


def _local_copies(env: Any, call: Any) -> list[Any]:
    """Of built-in tasks in other processes. Asking one for what it lacks would end its process."""
    chains = [re.findall(r"<(\w+)(?=<| instance)", text) for text in call("__str__")]
    ours = all(chain[-1] == "ControlEnv" for chain in chains)
    if not (ours and all(recipes := env.get_attr("recipe"))):
        return []
    if unknown := {name for chain in chains for name in chain[:-1]} - HARMLESS:
        raise ValueError(f"the wrapper {min(unknown)} {MISLEADS}")
    copies = [ControlEnv(**recipe) for recipe in recipes]
    if all("TimeLimit" in chain for chain in chains):
        limits = env.get_attr("_max_episode_steps")
        return list(map(gym.wrappers.TimeLimit, copies, limits, strict=True))
    return copies
