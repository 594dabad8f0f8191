"""The job that solves a field case with default settings, and runs the controller."""

import math
import warnings
from collections import deque
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import in_chunks
from ctrl_envs.scoring.rollout import rollout
from experiments.problems.field import FIELD
from experiments.runner.training import build

SECONDS = 180  # at which a solver is cut off
WRONG, RIGHT = 0.05, 0.01  # the excess that no check should pass, and that none should fail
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
        value=partial(in_chunks, agent.value_function),
    )
    ((_, runs),) = deque(run, 1)
    return problem.sign * runs.totals[:, 2].reshape(-1, len(starts)).mean(0)


def solve(name: str, solver: str, settings: dict[str, Any]) -> dict[str, Any]:
    case = FIELD[name]()
    agent, watch = build(solver, case.problem, settings)
    updates = [0.0]  # when each ended. The network's check comes after the last.

    def note(*_: Any) -> bool:
        updates.append(watch.seconds())
        return True

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the flags say it
        agent.learn(time_limit=SECONDS, **{"callback": note} if solver == "HJBPINN" else {})
    seconds, converged = watch.seconds(), agent.converged
    result = {
        "seconds": seconds,
        "checking": agent.finished * (watch.seconds() - (updates[-1] or seconds)),
        "converged": converged,
        "ok": agent.check(starts=case.starts).ok,
        "runs": real_runs(agent, case.starts).tolist(),
        "values": agent.value(case.starts).tolist(),
    }
    if not case.problem.diffusion:
        result["plans"] = [agent.plan(x).value for x in case.starts]
    return result
