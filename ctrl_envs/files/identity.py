"""Recording which problem an agent solved, without saving any of the problem's code."""

from typing import Any

import numpy as np

from ctrl_envs.analysis.curvature import covariance
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.envs.resolve import ProblemLike, as_env, as_problem, recipe_of
from ctrl_envs.envs.single import ControlEnv
from ctrl_envs.files.archive import File, intact, read_archive
from ctrl_envs.problem.controls import FiniteControls
from ctrl_envs.problem.problem import Problem

SAMPLES = 256


def describe(env: Any, survey: Survey) -> dict[str, Any]:
    """How to rebuild a built-in task, and enough about any problem to recognise it."""
    problem, rng = as_problem(env), np.random.default_rng(0)
    # Uniform samples alone would miss a small goal or obstacle.
    surfaces = [r.surface[:SAMPLES] for r in (problem.target, problem.obstacle) if r]
    x = np.concatenate([survey.peaks, survey.births(rng, SAMPLES), *surfaces])
    u = problem.control_set.sample(rng, len(x))
    ends = problem.sample_endings(rng, SAMPLES)
    return {
        "recipe": recipe_of(env),
        "shape": _shape(problem, survey),
        "points": [x, u, ends],
        "samples": _samples(problem, x, u, ends),
    }


def check_same(description: dict[str, Any], problem: Problem) -> None:
    """Raise unless the problem has the same solution. Its dt, duration and starts may differ."""
    for name, ours in _shape(problem).items():
        if ours != (saved := description["shape"][name]):
            raise ValueError(f"the agent's problem has {name} {saved}, but this one has {ours}")
    for name, ours in _samples(problem, *description["points"]).items():
        saved = description["samples"][name]
        # Loose enough for another machine's rounding, even in float32.
        if (abs(ours - saved) > 1e-5 * abs(saved).max(0, initial=0)).any():
            raise ValueError(f"this problem differs from the agent's in its {name}")


def read_agent(file: File, kind: str, env: ProblemLike | None) -> tuple[dict[str, Any], Any]:
    """A saved agent's contents, and its env: the caller's, or else the saved task."""
    saved = read_archive(file, kind)
    env = None if env is None else as_env(env)
    with intact(file):
        if env is None:
            if (recipe := saved["problem"]["recipe"]) is None:
                raise ValueError(
                    "it was trained on your own Problem, whose code is never saved; "
                    "pass that Problem as load's second argument"
                )
            env = ControlEnv(**recipe)  # not gym.make, whose ids can import modules
        check_same(saved["problem"], as_problem(env))
    return saved, env


def _shape(problem: Problem, survey: Survey | None = None) -> dict[str, Any]:
    domain, controls = problem.domain, problem.control_set
    allowed = {"low": controls.low.tolist(), "high": controls.high.tolist()}
    if isinstance(controls, FiniteControls):
        allowed = {"choices": controls.table.tolist()}
    return {
        "state bounds": np.array([domain.low, domain.high]).T.tolist(),
        "edges": domain.edges.T.tolist(),
        "controls": allowed,
        # With none of its own, one may be taken from the duration.
        "discount rate": problem.discount_rate or (survey or Survey(problem)).plant.discount_rate,
        "objective": "reward" if problem.sign > 0 else "cost",
        "sets": [name for name in ("target", "obstacle", "diffusion") if getattr(problem, name)],
    }


def _samples(problem: Problem, x: Array, u: Array, ends: Array) -> dict[str, Array]:
    return {
        "dynamics": problem.f(x, u),
        "reward": problem.r(x, u),
        "exit reward": problem.payout(ends),
        **({"diffusion": covariance(problem, x, u)} if problem.diffusion else {}),
        **{name: f(x) for name in ("target", "obstacle") if (f := getattr(problem, name))},
    }
