"""Hold a default `learn()` to its targets on the larger tasks, beside three peers."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from experiments.accuracy.larger import optimum
from experiments.accuracy.larger.table import (
    LQR,
    OPTIMUM,
    OURS,
    PPO,
    SECONDS,
    Results,
    missed,
    rows,
)
from experiments.problems.larger import NAMES, NEAR, Variant
from experiments.runner.pool import command_line, results_of, run
from experiments.runner.report import write_table
from experiments.runner.training import EPISODES
from experiments.runner.worker import Job

CAPTION = (
    f"Means over the same {EPISODES} starts, with one core for each run. A start is at the goal if "
    f"it ends with √D < {NEAR} and never left the box or pushed on a wall. The shortfall is from "
    "trajectory optimisation's return, as a share of that return's distance from the goal's own. "
    "PPO has one seed, and at least the time of HJBPINN's longest run."
)


def measure(options: argparse.Namespace) -> dict[str, Results]:
    names, seeds = options.variants, options.seeds
    results: dict[str, Results] = {name: {(OPTIMUM, None): optimum.read(name)} for name in names}

    def record(method: str, function: str, runs: list[dict[str, Any]]) -> None:
        jobs = [
            Job(f"experiments.accuracy.larger.jobs:{function}", arguments) for arguments in runs
        ]
        for arguments, outcome in zip(runs, run(jobs, options), strict=True):
            seed = arguments["seed"] if method == OURS else None
            results[arguments["name"]][method, seed] = outcome.result

    pairs = [{"name": name, "seed": seed} for name in names for seed in seeds]
    record(OURS, "hjbpinn", [pair | {"seconds": SECONDS} for pair in pairs])
    twins = []
    for name in names:
        results[name][PPO, None] = {}  # stays so if there is no time to match
        if times := [ours["seconds"] for seed in seeds if (ours := results[name][OURS, seed])]:
            twins.append({"name": name, "seed": seeds[0], "seconds": max(times)})
    record(PPO, "ppo", twins)
    record(LQR, "lqr", [{"name": name} for name in names])
    return results


def main(argv: Sequence[str] | None = None) -> None:
    parser = command_line(__doc__)
    add = parser.add_argument
    add(
        "--variants", nargs="+", choices=NAMES, default=NAMES, metavar="NAME", help=", ".join(NAMES)
    )
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="SEED")
    add("--optimise", action="store_true", help=f"only remake {optimum.FILE.name}; needs CasADi")
    options = parser.parse_args(argv)
    if options.optimise:
        jobs = [
            Job("experiments.accuracy.larger.optimiser:optimise", {"name": n})
            for n in options.variants
        ]
        for name, result in zip(options.variants, results_of(jobs, options), strict=True):
            optimum.write(name, result)
        print(f"wrote {optimum.FILE}")
        return
    table, met = [], True
    for name, results in measure(options).items():
        top = Variant(name).top
        table += rows(name, results, top)
        met &= not any(missed(results, seed, top) for seed in options.seeds)
    write_table(options.out / "larger.md", table, CAPTION)
    if not met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
