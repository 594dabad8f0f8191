"""A default `learn()` on every problem whose answer is known, and `check()`'s verdict on it."""

import sys
from argparse import Namespace
from statistics import median
from typing import Any

from ctrl_envs import evaluate
from experiments.problems import CASES, GROUPS
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import build
from experiments.runner.worker import Job
from pinn_agent import Tuning

# The most that each error may be, as a share of the range. The unseen problems have no target.
LIMITS = {
    "textbook": {"smooth": 0.001, "kink": 0.02, "control": 0.01},
    "awkward": {"smooth": 0.01, "kink": 0.03, "control": 0.01},
    "timed": {"mean": 0.02, "late": 0.03},
    "noisy": {"smooth": 0.02},
}
COLUMNS = {"mean": "V, mean", "smooth": "V, largest", "kink": "at a kink", "control": "control"}
FLAGS = {"converged": "converged"}
DEFAULT, UNAIDED, GRID = "", "no prior", "GridDP"
MAX_UNAIDED = 4  # state coordinates; `scaling` has the larger ones

Runs = list[dict[str, Any]]  # one for each seed


def solve(name: str, solver: str, seed: int) -> dict[str, Any]:
    case, tuning = CASES[name](), Tuning(prior=solver != UNAIDED)
    if solver == GRID:
        agent, watch = build(GRID, case.problem, {})
    else:
        agent, watch = build("HJBPINN", case.problem, {"seed": seed, "tuning": tuning})
    agent.learn()
    result = {"seconds": watch.seconds(), "converged": agent.converged, **case.errors(agent)}
    if name == "rocket_car":
        runs = evaluate(agent, case.problem, 1000)
        result["late"] = runs.durations.mean() / -case.value(runs.starts).mean() - 1
    if solver != GRID:
        one_round = agent.num_timesteps == tuning.walks * tuning.batches
        result["by the prior"] = one_round
    return result


def solve_all(names: list[str], solver: str, options: Namespace) -> dict[tuple[str, str], Runs]:
    seeds = range(1 if solver == GRID else options.seeds)
    calls = [{"name": name, "solver": solver, "seed": seed} for name in names for seed in seeds]
    jobs = [Job("experiments.accuracy.known:solve", call) for call in calls]
    results = iter(results_of(jobs, options))
    return {(name, solver): [next(results) for _ in seeds] for name in names}


def summarise(name: str, solver: str, runs: Runs, limits: dict[str, float]) -> dict[str, str]:
    worst = {key: max(run[key] for run in runs) for key in (*COLUMNS, "late") if key in runs[0]}
    passes = {key: sum(run[key] for run in runs) for key in FLAGS if key in runs[0]}
    missed = [key for key, most in limits.items() if worst.get(key, 0) > most]
    missed += [key for key, count in passes.items() if count < len(runs)]
    seconds, late = [run["seconds"] for run in runs], worst.get("late")
    note = solver or "the prior alone" * runs[0]["by the prior"]
    note += f"{', ' * bool(note)}{late:.1%} over the least time" if late else ""
    return {
        "problem": f"{name} ({note})" if note else name,
        **{title: f"{worst[key]:.3%}" if key in worst else "" for key, title in COLUMNS.items()},
        "seconds, median (most)": f"{median(seconds):.0f} ({max(seconds):.0f})",
        **{title: f"{passes[k]}/{len(runs)}" if k in passes else "" for k, title in FLAGS.items()},
        "missed": ", ".join((COLUMNS | FLAGS).get(key, key) for key in missed),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    groups = {case.__name__: group for group in options.groups for case in GROUPS[group]}
    found = solve_all(list(groups), DEFAULT, options)
    # Where the prior is the answer, the default shows nothing of what the network can learn.
    unlearned = [name for name in groups if found[name, DEFAULT][0]["by the prior"]]
    small = [name for name in unlearned if CASES[name]().problem.domain.size <= MAX_UNAIDED]
    found |= solve_all(small, UNAIDED, options)
    found |= solve_all([name for name in groups if groups[name] == "timed"], GRID, options)
    rows = [
        summarise(name, solver, found[name, solver], LIMITS.get(group, {}))
        for name, group in groups.items()
        for solver in (DEFAULT, UNAIDED, GRID)
        if (name, solver) in found
    ]
    caption = f"The worst of {options.seeds} seeds. Errors are shares of the range of V or of u."
    write_table(options.out / f"accuracy-{'-'.join(options.groups)}.md", rows, caption)
    if missed := [row["problem"] for row in rows if row["missed"]]:
        sys.exit(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
