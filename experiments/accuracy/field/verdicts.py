"""Is `check()` right? Its verdict from each listed start, beside an independent optimum."""

import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.accuracy.field.jobs import RIGHT, SECONDS, WRONG, real_runs
from experiments.problems.field import FIELD, number
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import agent_class
from experiments.runner.worker import Job

# The updates or sweeps of each call of `learn`, after which it is judged.
STAGES = {"HJBPINN": (500, 2000, None), "GridDP": (4, 28, None)}
CAPTION = (
    f"A wrong run is more than {WRONG:.0%} from the best. A right one is within {RIGHT:.0%} of it, "
    "and so is V. Each count is of listed starts, seeds and stages of training."
)


def stages(name: str, solver: str, seed: int, folder: str | None) -> Iterator[Any]:
    problem, kind, left = FIELD[name]().problem, agent_class(solver), float(SECONDS)
    agent = kind(problem, **{} if solver == "GridDP" else {"seed": seed})
    for stage, steps in enumerate(STAGES[solver]):
        path = folder and Path(folder, f"{name}, {solver}, {seed}, {stage}.zip")
        if path and path.exists():
            agent = kind.load(path, problem)
        elif not agent.finished:
            began = time.monotonic()
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                agent.learn(steps, time_limit=max(left, 0.01))
            left -= time.monotonic() - began
            if path:
                agent.save(path)
        yield agent
        if agent.finished:
            return


def judge(name: str, solver: str, seed: int, folder: str | None) -> dict[str, list]:
    """For each stage and start: the verdict, the run's excess and V's. The last stage is last."""
    case, rows = FIELD[name](), []
    starts = case.starts
    for agent in stages(name, solver, seed, folder):
        excess, error = case.excess(real_runs(agent, starts)), case.excess(agent.value(starts))
        for i in np.flatnonzero(np.isfinite(excess)):  # a best of zero has no shares
            rows.append([agent.check(starts=starts[i : i + 1]).ok, excess[i], error[i]])
    return {"rows": np.array(rows, float).tolist()}


def row(name: str, solver: str, jobs: Sequence[list]) -> dict[str, str]:
    """From the rows of each job."""
    ok, excess, error = np.concatenate(jobs).T
    passed, wrong, right = ok > 0, excess > WRONG, np.maximum(excess, abs(error)) <= RIGHT
    counts = {"verdicts": len(ok), "passes": passed.sum(), "wrong runs": wrong.sum()}
    counts |= {"false passes": (passed & wrong).sum(), "right runs": right.sum()}
    counts |= {"false fails": (right & ~passed).sum()}
    worst = f"{excess[passed].max():z.1%}" if passed.any() else ""
    cells = {title: str(count) for title, count in counts.items()}
    cells |= {"worst run passed": worst, "worst run, trained": ""}
    if name in FIELD:
        listed = np.count_nonzero([*FIELD[name]().best.values()])
        cells["worst run, trained"] = (
            f"{max(run[1] for rows in jobs for run in rows[-listed:]):z,.1%}"
        )
    return {"case": name, "solver": solver, **cells}


def main(argv: Sequence[str] | None = None) -> None:
    parser, numbers = command_line(__doc__), sorted(set(map(number, FIELD)))
    parser.add_argument("--only", nargs="+", type=int, choices=numbers, default=numbers)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--agents", help="a folder to keep agents in; any there are not retrained")
    options = parser.parse_args(argv)
    calls: Any = [
        {"name": name, "solver": solver, "seed": seed, "folder": options.agents}
        for solver, seeds in {"GridDP": 1, "HJBPINN": options.seeds}.items()
        for seed in range(seeds)
        for name in FIELD
        if number(name) in options.only
    ]
    jobs = [Job("experiments.accuracy.field.verdicts:judge", call) for call in calls]
    found: dict[tuple[str, str], list] = {(name, s): [] for name in FIELD for s in STAGES}
    for call, result in zip(calls, results_of(jobs, options), strict=True):
        found[call["name"], call["solver"]].append(result["rows"])
    table = [row(*key, each) for key, each in found.items() if each]
    table.append(total := row("all", "both", [rows for each in found.values() for rows in each]))
    write_table(options.out / "verdicts.md", table, CAPTION)
    if total["false passes"] != "0" or total["false fails"] != "0":
        sys.exit("some verdicts are false")


if __name__ == "__main__":
    main()
