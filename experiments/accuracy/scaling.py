"""Time, memory and error against dimension, on chains of masses and springs."""

import sys
from typing import Any

import numpy as np

from ctrl_envs.scoring import steer
from experiments.problems.chains import chain
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import EPISODES, STARTS_SEED, agent_class, build
from experiments.runner.worker import Job

SIZES = 2, 4, 10, 20, 50
SECONDS, LIMIT = 60, 0.01
DEFAULT, UNAIDED, GRID = "HJBPINN", "HJBPINN, no prior", "GridDP"
CAPTION = (
    "One core and one seed each. Errors are relative to the Riccati solution, as means over "
    f"{EPISODES} starts anywhere in the box. No run is given more than {SECONDS} s."
)


def solve(solver: str, size: int) -> dict[str, Any]:
    case = chain(size)
    if solver == GRID:
        try:
            agent_class(GRID)(case.problem)
        except MemoryError as refusal:
            return {"refusal": str(refusal)}
    kind = GRID if solver == GRID else DEFAULT
    settings: dict[str, Any] = {} if solver == GRID else {"seed": 0}
    if solver == UNAIDED:  # which shows what the network itself does
        from pinn_agent import Tuning  # and with it torch, which the grid's memory should not count

        settings["tuning"] = Tuning(prior=False)
    agent, watch = build(kind, case.problem, settings)
    agent.learn(time_limit=SECONDS)
    seconds = watch.seconds()

    x = case.problem.sample_starts(np.random.default_rng(STARTS_SEED), EPISODES)
    exact, dt = case.value(x), min(agent.survey.longest_hold, 0.01)
    returns = steer(agent, x, dt, 10**4).returns
    return {
        "seconds": seconds,
        "update": seconds / agent.num_timesteps if solver == UNAIDED else None,
        "cost": returns.mean() / exact.mean() - 1,
        "value": abs(agent.value(x) - exact).mean() / -exact.mean(),
    }


def row(solver: str, size: int, result: dict[str, Any]) -> dict[str, str]:
    figures = ["refused", "", "", "", ""]
    if "refusal" not in result:
        figures = [
            f"{result['seconds']:.1f}",
            f"{1e3 * result['update']:.1f}" if result["update"] else "",
            f"{result['peak_mb']:.0f}",
            f"{result['cost']:.2%}",
            f"{result['value']:.2%}",
        ]
    columns = "seconds", "ms an update", "peak MB", "excess cost", "error in V"
    return {"solver": solver, "states": str(size), **dict(zip(columns, figures, strict=True))}


def main() -> None:
    options = command_line(__doc__).parse_args()
    runs = [(solver, size) for solver in (DEFAULT, UNAIDED, GRID) for size in SIZES]
    jobs = [
        Job("experiments.accuracy.scaling:solve", {"solver": s, "size": size}) for s, size in runs
    ]
    results = dict(zip(runs, results_of(jobs, options), strict=True))
    write_table(options.out / "scaling.md", [row(*run, results[run]) for run in runs], CAPTION)
    if any(results[DEFAULT, size][error] > LIMIT for size in SIZES for error in ("cost", "value")):
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
