"""A default `learn()` on every problem whose answer is known, and `check()`'s verdict on it."""

import itertools
import sys
import time
from statistics import median
from typing import Any

from ctrl_envs import evaluate
from experiments.problems import CASES, GROUPS
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import build
from experiments.runner.worker import Job

# The most that each error may be, as a share of the range. The unseen problems have no target.
LIMITS = {
    "textbook": {"smooth": 0.001, "kink": 0.02, "control": 0.01},
    "awkward": {"smooth": 0.01, "kink": 0.03, "control": 0.01},
    "timed": {"mean": 0.02, "late": 0.03},
    "noisy": {"smooth": 0.02},
}
COLUMNS = {"mean": "V, mean", "smooth": "V, largest", "kink": "at a kink", "control": "control"}


def solve(agent: str, name: str, settings: dict[str, Any], checked: bool) -> dict[str, Any]:
    case = CASES[name]()
    solver, watch = build(agent, case.problem, settings)
    solver.learn()
    result = {"seconds": watch.seconds(), "converged": solver.converged, **case.errors(solver)}
    if name == "rocket_car":
        runs = evaluate(solver, case.problem, 1000)
        result["late"] = runs.durations.mean() / -case.value(runs.starts).mean() - 1
    if checked:
        began = time.perf_counter()
        result |= {"ok": solver.check().ok, "check_seconds": time.perf_counter() - began}
    return result


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    jobs = {}
    for group in options.groups:
        for case, seed in itertools.product(GROUPS[group], [*range(options.seeds), None]):
            agent, settings = ("GridDP", {}) if seed is None else ("HJBPINN", {"seed": seed})
            if agent == "HJBPINN" or group == "timed":
                arguments = {"agent": agent, "name": case.__name__, "settings": settings}
                jobs[group, case.__name__, agent, seed] = Job(
                    "experiments.accuracy.known:solve", arguments | {"checked": seed is not None}
                )
    results, rows, missed = zip(jobs, results_of(list(jobs.values()), options), strict=True), [], []
    for (group, name, agent), found in itertools.groupby(results, lambda pair: pair[0][:3]):
        runs = [result for _, result in found]
        worst = {key: max(run[key] for run in runs) for key in (*COLUMNS, "late") if key in runs[0]}
        missed += [
            f"{agent}, {name}: {k}"
            for k, most in LIMITS.get(group, {}).items()
            if worst.get(k, 0) > most
        ]
        if not all(run["converged"] and run.get("ok", True) for run in runs):
            missed.append(f"{agent}, {name}: not converged, or not passed by check()")
        seconds, late = [run["seconds"] for run in runs], worst.get("late")
        rows.append(
            {
                "problem": name
                + ", GridDP" * (agent == "GridDP")
                + (f" ({late:.1%} over the least time)" if late else ""),
                **{
                    title: f"{worst[key]:.3%}" if key in worst else ""
                    for key, title in COLUMNS.items()
                },
                "seconds, median (most)": f"{median(seconds):.0f} ({max(seconds):.0f})",
                "converged": f"{sum(run['converged'] for run in runs)}/{len(runs)}",
                "check ok": f"{sum(run['ok'] for run in runs)}/{len(runs)}"
                if "ok" in runs[0]
                else "",
            }
        )
    caption = f"The worst of {options.seeds} seeds. Errors are shares of the range of V or of u."
    write_table(options.out / f"accuracy-{'-'.join(options.groups)}.md", rows, caption)
    if missed:
        sys.exit(f"targets missed: {missed}")


if __name__ == "__main__":
    main()
