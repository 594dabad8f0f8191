"""The jobs that solve a field case with default settings, and run the controller."""

import math
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import in_chunks
from ctrl_envs.scoring.rollout import rollout
from experiments.problems.field import FIELD, FieldCase, number
from experiments.runner.training import agent_class, build
from experiments.runner.worker import Job

# The updates or sweeps of each call of `learn` that leaves an agent half trained.
STAGES = {"HJBPINN": (500, 2000), "GridDP": (4, 28)}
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


def verdicts(agent: Any, case: FieldCase) -> dict[str, list]:
    """For each listed start: the real run, V, and whether the check from there passes."""
    return {
        "runs": real_runs(agent, case.starts).tolist(),
        "values": agent.value(case.starts).tolist(),
        "passes": [agent.check(starts=x[None]).ok for x in case.starts],
    }


def solve(name: str, solver: str, settings: dict[str, Any]) -> dict[str, Any]:
    case = FIELD[name]()
    agent, watch = build(solver, case.problem, settings)
    updates = [0.0]  # when each ended. The network's check comes after the last.

    def note(*_: Any) -> bool:
        updates.append(watch.seconds())
        return True

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the flags say it
        agent.learn(time_limit=case.seconds, **{"callback": note} if solver == "HJBPINN" else {})
    seconds, converged = watch.seconds(), agent.converged
    result = {
        "seconds": seconds,
        "checking": agent.finished * (watch.seconds() - (updates[-1] or seconds)),
        "converged": converged,
        "stages": [verdicts(agent, case)],
    }
    if not case.problem.diffusion:
        result["plans"] = [agent.plan(x).value for x in case.starts]
    return result


def half_solve(name: str, solver: str, settings: dict[str, Any]) -> dict[str, list]:
    case, stages = FIELD[name](), []
    agent = agent_class(solver)(case.problem, **settings)
    for steps in STAGES[solver]:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            agent.learn(steps, time_limit=case.seconds)
        if agent.finished:
            break
        stages.append(verdicts(agent, case))
    return {"stages": stages}


def jobs(function: Callable, cases: Collection[int], seeds: int) -> list[Job]:
    """Calls of `solve` or `half_solve`: for each case, the network's seeds and then the grid."""
    agents = [*(("HJBPINN", {"seed": seed}) for seed in range(seeds)), ("GridDP", {})]
    return [
        Job(f"{__name__}:{function.__name__}", {"name": name, "solver": solver, "settings": each})
        for name in FIELD
        if number(name) in cases
        for solver, each in agents
    ]


def by_row(jobs: list[Job], results: Iterable[dict]) -> dict[tuple[str, str], list[dict]]:
    """The results of each case and solver."""
    found = defaultdict(list)
    for job, result in zip(jobs, results, strict=True):
        found[job.arguments["name"], job.arguments["solver"]].append(result)
    return found
