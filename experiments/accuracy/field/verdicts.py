"""Is `check()` right? Its verdict from each listed start, beside an independent optimum."""

import sys
from collections.abc import Sequence

import numpy as np

from ctrl_envs.common import Array
from experiments.accuracy.field.jobs import RIGHT, WRONG, by_row, half_solve, jobs, solve
from experiments.problems.field import FIELD, FieldCase, number
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table

CAPTION = (
    f"A wrong run is more than {WRONG:.0%} from the best. A right one is within {RIGHT:.0%} of it, "
    "and so is V. Each count is of listed starts, seeds and stages of training."
)


def judged(case: FieldCase, results: list[dict]) -> Array:
    """A row for each verdict: whether it passed, the run's excess, and V's."""
    stages = [stage for result in results for stage in result["stages"]]
    passes, runs, values = ([stage[k] for stage in stages] for k in ("passes", "runs", "values"))
    rows = np.stack([passes, case.excess(runs), case.excess(values)], -1).reshape(-1, 3)
    return rows[np.isfinite(rows[:, 1])]  # a best of zero has no shares


def row(name: str, solver: str, verdicts: Array) -> dict[str, str]:
    ok, excess, error = verdicts.T
    passed, wrong, right = ok > 0, excess > WRONG, np.maximum(excess, abs(error)) <= RIGHT
    counts = {"verdicts": len(ok), "passes": passed.sum(), "wrong runs": wrong.sum()}
    counts |= {"false passes": (passed & wrong).sum(), "right runs": right.sum()}
    counts |= {"false fails": (right & ~passed).sum()}
    worst = f"{excess[passed].max():z.1%}" if passed.any() else ""
    cells = {title: str(count) for title, count in counts.items()}
    return {"case": name, "solver": solver, **cells, "worst run passed": worst}


def main(argv: Sequence[str] | None = None) -> None:
    parser, numbers = command_line(__doc__), sorted(set(map(number, FIELD)))
    parser.add_argument("--only", nargs="+", type=int, choices=numbers, default=numbers)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args(argv)
    calls = [job for each in (solve, half_solve) for job in jobs(each, options.only, options.seeds)]
    results = by_row(calls, results_of(calls, options))
    found = {key: judged(FIELD[key[0]](), each) for key, each in results.items()}
    found["all", "both"] = np.concatenate([*found.values()])
    table = [row(*key, each) for key, each in found.items()]
    write_table(options.out / "verdicts.md", table, CAPTION)
    if table[-1]["false passes"] != "0" or table[-1]["false fails"] != "0":
        sys.exit("some verdicts are false")


if __name__ == "__main__":
    main()
