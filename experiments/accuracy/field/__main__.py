"""Solve each field case with default settings, and set a real run beside the best there is."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.accuracy.field.jobs import by_row, jobs, solve
from experiments.problems.field import FIELD, FieldCase, number
from experiments.runner.pool import command_line, run
from experiments.runner.report import write_table

TITLES = ["best", "real run", "V", "excess", "converged", "check ok", "seconds", "to check"]
TITLES += ["a plan's excess"]
CAPTION = (
    "A real run at the problem's default dt, from the listed start and the seed where it is worst. "
    "The excess is a share of the best. The first flag is from the problem's own starts, and the "
    "second from the listed ones. A solver that is cut off has not converged."
)


def row(name: str, solver: str, case: FieldCase, results: list[dict[str, Any]]) -> dict[str, str]:
    """For the results of each seed, of which a failed one is empty."""
    cells = ["FAILED", *[""] * (len(TITLES) - 1)]
    if all(results):
        results = [result | result["stages"][-1] for result in results]
        found = {key: np.array([result[key] for result in results]) for key in results[0]}
        excess = case.excess(found["runs"])
        worst = np.unravel_index(np.nanargmax(excess), excess.shape)
        figures = [*case.best.values()][worst[1]], found["runs"][worst], found["values"][worst]
        cells = [*(f"{figure:.4g}" for figure in figures), f"{excess[worst]:z,.1%}"]
        flags = found["converged"], found["passes"].all(1)
        cells += [f"{flag.sum()}/{len(results)}" for flag in flags]
        cells += [f"{found['seconds'].max():.0f}", f"{found['checking'].max():.1f}"]
        cells += [f"{np.nanmax(case.excess(found['plans'])):z,.2%}" if "plans" in found else ""]
    return {"case": name, "solver": solver, **dict(zip(TITLES, cells, strict=True))}


def main(argv: Sequence[str] | None = None) -> None:
    parser, numbers = command_line(__doc__), sorted(set(map(number, FIELD)))
    parser.add_argument("--only", nargs="+", type=int, choices=numbers, default=numbers)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args(argv)
    outcomes = run(calls := jobs(solve, options.only, options.seeds), options)
    found = by_row(calls, (outcome.result for outcome in outcomes))
    rows = [row(name, solver, FIELD[name](), each) for (name, solver), each in found.items()]
    write_table(options.out / "field.md", rows, CAPTION)
    if failed := sum(bool(outcome.error) for outcome in outcomes):
        sys.exit(f"{failed} of {len(calls)} runs failed")


if __name__ == "__main__":
    main()
