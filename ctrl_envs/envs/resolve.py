"""Finding the problem behind an id or an env, and refusing envs that it would misdescribe."""

from typing import Any

import gymnasium as gym

from ctrl_envs.envs.base import ProblemView
from ctrl_envs.envs.single import ControlEnv
from ctrl_envs.problem.problem import Problem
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
        "SyncVectorEnv",
        "TimeLimit",
    },
    "stable_baselines3": {"DummyVecEnv", "Monitor", "VecMonitor", "VecVideoRecorder"},
}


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


def _unwrap(env: Any) -> tuple[Problem, dict[str, Any] | None]:
    if isinstance(env, ProblemView):
        problem, recipe = env.problem, env.recipe
    else:
        parts = getattr(env, "__dict__", {})
        inner = parts.get("envs") or [parts[name] for name in ("env", "venv") if name in parts]
        if not inner:
            raise TypeError(
                f"{env} does not expose its dynamics f(x, u) and reward r(x, u), which the HJB "
                f"equation is made of. Use one of {list(TASKS)}, or describe the system as a "
                "ctrl_envs.Problem"
            )
        (problem, recipe), *others = map(_unwrap, inner)
        if any((r or p) != (recipe or problem) for p, r in others):
            raise ValueError("the envs of a vector env must all be copies of one problem")
        if type(env).__name__ not in HARMLESS.get(type(env).__module__.partition(".")[0], ()):
            raise ValueError(
                f"the wrapper {type(env).__name__} may change the rewards, observations or "
                "actions, and the problem's own f and r would not show it. Remove the wrapper, "
                "and make the change in a ctrl_envs.Problem or through gym.make's keywords"
            )
        if isinstance(env, gym.wrappers.TimeLimit):
            problem = problem.cut_short(env._max_episode_steps)
    return problem, recipe and recipe | {"duration": problem.duration}
