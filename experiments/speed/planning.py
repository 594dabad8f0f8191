"""`plan` beside IPOPT from cold guesses, and `mpc` beside the optimum."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.common import Array
from ctrl_envs.envs import as_problem
from ctrl_envs.scoring.rollout import rollout
from experiments.accuracy.field.references import HINTS
from experiments.accuracy.field.transcription import ColdStarts, Hint
from experiments.accuracy.larger import optimum
from experiments.accuracy.larger.optimiser import Optimiser
from experiments.accuracy.larger.shooting import IPOPT
from experiments.problems.field import FIELD
from experiments.problems.larger import Variant
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job
from pinn_agent import HJBPINN

STARTS, GUESSES, FINE = 10, 8, 240
SAME = 0.01  # of what is at stake: a plan that is this near the best known has found its route
# The peer's functions are compiled as C, since CasADi's interpreter would take most of its time.
COMPILED: Any = {
    "expand": False,
    "jit": True,
    "compiler": "shell",
    "jit_options": {"flags": ["-O1"]},
}
FURUTA, PENDULUM, DOUBLE = "8 Furuta pendulum", "Pendulum-CT-v0", "DoubleCartPole-CT-v0"
SWING_UPS = {
    PENDULUM: HINTS[7],
    "CartPoleSwingUp-CT-v0": Hint((0, 0, 0, 0), 7, growth=3, mixture=(-3, 0, 3)),
    "Acrobot-CT-v0": Hint((math.pi, 0, 0, 0), 7, mixture=(-5, 0, 5)),
    FURUTA: HINTS[8],
}
LARGER = "Quadrotor-CT-v0", DOUBLE, "PlanarQuadrotor-CT-v0"


def trained(task: str, seed: int, folder: str | None) -> HJBPINN:
    env = FIELD[task]().problem if task in FIELD else task
    path = Path(f"{folder}/{task}, {seed}.zip")
    if folder and path.exists():
        return HJBPINN.load(path, env)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        agent = HJBPINN(env, seed=seed).learn()
    if folder:
        agent.save(path)
    return agent


def stored(task: str) -> Array:
    """A larger task's optima, with a stay at the goal after the episode, as a plan counts it."""
    return np.array(optimum.read(f"{task}:bounded")["returns"]) + _after(task)


def _after(task: str) -> float:
    problem = as_problem(task)
    return math.exp(-problem.discount_rate * problem.duration) / problem.discount_rate


def peer(task: str, problem: Problem) -> Callable[[Array], float]:
    """The best return from a start. It is the programme's own, which no real run has to earn."""
    if task in SWING_UPS:
        hint = SWING_UPS[task]._replace(guesses=GUESSES)
        ipopt = IPOPT | {"tol": 1e-5, "max_iter": 150}
        cold = ColdStarts(problem, hint, FINE, 1, COMPILED | {"ipopt": ipopt})
        return lambda start: -cold.least_cost(start)
    optimiser = Optimiser(Variant(f"{task}:bounded"), **COMPILED)
    optimiser.effort = optimiser.effort._replace(
        tries=min(optimiser.effort.tries, GUESSES), alike=False
    )

    def solve(start: Array) -> float:
        try:
            return optimiser.solve(start).value + _after(task)
        except RuntimeError:  # from no guess
            return -math.inf

    return solve


def race(task: str, folder: str | None) -> dict[str, Any]:
    """Neither side's time includes what it builds once."""
    agent = trained(task, 0, folder)
    problem = agent.problem
    *starts, other = problem.sample_starts(np.random.default_rng(0), STARTS + 1)
    first = _timed(partial(agent.plan, other))[1]
    with TemporaryDirectory() as scratch, chdir(scratch):  # for the compiler's files
        rival, building = _timed(partial(peer, task, problem))
        sides = [lambda x: problem.sign * agent.plan(x).value, rival]
        found = np.array([[_timed(partial(side, x)) for side in sides] for x in starts])
        del rival, sides  # which removes them
    (ours, theirs), seconds = found.T
    best = np.max([ours, theirs, *[stored(task)[:STARTS] if task in LARGER else ours]], 0)
    short = (best - [ours, theirs]) / abs(agent.survey.top - best)
    return {
        "found": (short <= SAME).sum(1).tolist(),
        "seconds": seconds.mean(1).tolist(),
        "once": [first, building],
        "short": [float(short[0].mean()), float(short[0].max())],
    }


def predictive(task: str, seed: int, folder: str | None) -> dict[str, Any]:
    """Each run's shortfall, with and without looking ahead, and the time of each action."""
    agent = trained(task, seed, folder)
    problem, times = agent.problem, list[float]()
    if task == DOUBLE:
        starts, best = Variant(f"{task}:bounded").starts[:3], stored(task)[:3]
        stakes = agent.survey.top - best
    else:
        case = FIELD["7 hanging pendulum" if task == PENDULUM else task]()
        starts, best = case.starts, problem.sign * np.array([*case.best.values()])
        stakes = abs(best)

    def earned(controller: Any, x: Array) -> float:
        def act(x: Array, _: float) -> Array:
            u, seconds = _timed(partial(controller.control, x))
            times.append(seconds)
            return u

        rho, rng = problem.discount_rate, np.random.default_rng(0)
        steps = problem.count_steps(5 / rho, problem.dt)
        *_, (u, runs) = rollout(problem, act, x[None], problem.dt, range(steps), rng)
        return runs.totals[0, 2] + runs.live[0] * math.exp(-5) * problem.r(runs.x, u)[0] / rho

    greedy = [earned(agent, x) for x in starts]
    agent.mpc().control(starts[0])  # which traces its programs
    times.clear()
    ahead = [earned(agent.mpc(), x) for x in starts]
    short = ((best - np.array([greedy, ahead])) / stakes).max(1)
    return {"short": short.tolist(), "mean": float(np.mean(times)), "first": times[0]}


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="for mpc")
    parser.add_argument("--agents", help="a folder to keep agents in; any there are not retrained")
    options = parser.parse_args()
    tasks, seeds, folder = [*LARGER, *SWING_UPS], range(options.seeds), {"folder": options.agents}
    races = [Job("experiments.speed.planning:race", {"task": task} | folder) for task in tasks]
    rows = [
        {
            "task": task,
            "best route: plan, IPOPT": "{}, {}".format(*result["found"]),
            "seconds: plan, IPOPT": "{:.2f}, {:.2f}".format(*result["seconds"]),
            "time over IPOPT's": f"{np.divide(*result['seconds']):.2f}",
            "once: the first plan, compiling IPOPT's": "{:.1f}, {:.0f}".format(*result["once"]),
            "a plan's shortfall: mean, worst": "{:.2%}, {:.2%}".format(*result["short"]),
        }
        for task, result in zip(tasks, results_of(races, options), strict=True)
    ]
    write_table(options.out / "plans.md", rows, f"From {STARTS} starts, on one core.")
    rows = []
    for task in (PENDULUM, FURUTA, DOUBLE):
        calls = [{"task": task, "seed": seed} | folder for seed in seeds]
        runs = results_of([Job("experiments.speed.planning:predictive", c) for c in calls], options)
        greedy, ahead = (", ".join(f"{run['short'][k]:.1%}" for run in runs) for k in (0, 1))
        mean, first = (f"{1e3 * median(run[key] for run in runs):.2g}" for key in ("mean", "first"))
        rows.append(
            {
                "task": task,
                "predict": greedy,
                "mpc": ahead,
                "ms an action": mean,
                "the first": first,
            }
        )
    write_table(options.out / "mpc.md", rows, "The worst start's shortfall, for each seed.")


if __name__ == "__main__":
    main()
