"""Recording which problem an agent solved, without saving any of the problem's code."""

import math
from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import agree
from ctrl_envs.envs import ControlEnv, ProblemLike, as_env, as_problem, recipe_of
from ctrl_envs.problem import FiniteControls, Problem

from .archive import File, intact, read_archive
from .migration import problem_from_1

SAMPLES = 256


def describe(env: Any, survey: Survey) -> dict[str, Any]:
    """How to rebuild a built-in task, and enough about any problem to recognise it.

    An agent takes this when it is made, since a function that runs as written may change later.
    """
    problem, rng = survey.given, np.random.default_rng(0)
    # Uniform samples alone would miss a small goal or obstacle.
    surfaces = [r.surface[:SAMPLES] for r in problem.regions]
    x = np.concatenate([survey.peaks, survey.births(rng, SAMPLES), *surfaces])
    u = problem.control_set.sample(rng, len(x))
    ends = problem.sample_endings(rng, SAMPLES)
    defaults = [name for name in ("dt", "duration") if not problem.arguments[name]]
    return {
        "recipe": recipe_of(env),
        "shape": _geometry(problem) | {"discount rate": survey.plant.discount_rate},
        "box": problem.domain.box,
        "defaults": {name: getattr(problem, name) for name in defaults},
        "points": [x, u, ends],
        "samples": _samples(problem, x, u, ends),
    }


def check_same(described: dict[str, Any], env: Any) -> Any:
    """Raise unless the env's problem has the same solution. Its dt, duration and starts may differ.

    Returns an env with the padding and the default times that were described.
    """
    problem, shape = as_problem(env), described["shape"]
    for name, ours in _geometry(problem).items():
        if ours != shape[name]:
            raise ValueError(f"the agent's problem has {name} {shape[name]}, but this has {ours}")
    kept = {k: v for k, v in described["defaults"].items() if not problem.arguments[k]}
    kept["duration"] = max(kept.get("duration", problem.duration), kept.get("dt", problem.dt))
    same = all(getattr(problem, name) == value for name, value in kept.items())
    if not (same and np.array_equal(described["box"], problem.domain.box)):
        env = ControlEnv(problem := problem.replace(**kept, _box=described["box"]))
    for name, ours in _samples(problem, *described["points"]).items():
        if not agree(ours, described["samples"][name]):
            raise ValueError(f"this problem differs from the agent's in its {name}")
    # With no discount of its own, one may be taken from the duration.
    rate = problem.discount_rate or Survey(problem).plant.discount_rate
    if not math.isclose(rate, saved := shape["discount rate"]):
        raise ValueError(f"the agent's problem has discount rate {saved}, but this has {rate}")
    return env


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
        if saved["version"] == 1:
            saved["problem"] = problem_from_1(saved["problem"], as_problem(env))
        return saved, check_same(saved["problem"], env)


def _geometry(problem: Problem) -> dict[str, Any]:
    domain, controls = problem.domain, problem.control_set
    allowed = {"low": controls.low.tolist(), "high": controls.high.tolist()}
    if isinstance(controls, FiniteControls):
        allowed = {"choices": controls.table.tolist()}
    return {
        "state bounds": domain.region.T.tolist(),
        "edges": domain.edges.T.tolist(),
        "controls": allowed,
        "objective": "reward" if problem.sign > 0 else "cost",
        "sets": [name for name in ("target", "obstacle", "diffusion") if getattr(problem, name)],
    }


def _samples(problem: Problem, x: Array, u: Array, ends: Array) -> dict[str, Array]:
    return {
        "dynamics": problem.f(x, u),
        "reward": problem.r(x, u),
        "exit reward": problem.payout(ends),
        **({"diffusion": problem.covariance(x, u)} if problem.diffusion else {}),
        **{name: f(x) for name in ("target", "obstacle") if (f := getattr(problem, name))},
    }
