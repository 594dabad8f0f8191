"""The job that solves a field case with default settings, and runs the controller."""

import math
import warnings
from collections import deque
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.scoring.rollout import rollout
from experiments.problems.field import FIELD
from experiments.runner.training import build

NOISY_RUNS = 1000
LEFT = 1e-4  # of the discount, where a run with no ending is cut off


def real_runs(agent: Any, starts: Array) -> Array:
    """What the env pays from each start at the problem's dt, in `value`'s terms."""
    problem, rho = agent.problem, agent.problem.discount_rate
    duration = problem.horizon or (-math.log(LEFT) / rho if rho else problem.duration)
    x = np.tile(starts, (NOISY_RUNS if problem.diffusion else 1, 1))
    steps, rng = range(problem.count_steps(duration, problem.dt)), np.random.default_rng(0)
    run = rollout(
        problem,
        lambda x, _: agent.control(x),
        x,
        problem.dt,
        steps,
        rng,
        value=agent.value_function,
    )
    ((_, runs),) = deque(run, 1)
    return problem.sign * runs.totals[:, 2].reshape(-1, len(starts)).mean(0)


def solve(name: str, solver: str, settings: dict[str, Any], seconds: float) -> dict[str, Any]:
    case = FIELD[name]()
    agent, watch = build(solver, case.problem, settings)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the flags say it
        agent.learn(time_limit=seconds)
    result = {
        "seconds": watch.seconds(),
        "converged": agent.converged,
        "ok": agent.check().ok,
        "runs": real_runs(agent, case.starts).tolist(),
        "values": agent.value(case.starts).tolist(),
    }
    if not case.problem.diffusion:
        result["plans"] = [agent.plan(x).value for x in case.starts]
    return result
