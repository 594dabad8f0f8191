"""Time every public call beside its peer, and hold a default `learn()` to its targets."""

import argparse
from collections.abc import Callable
from typing import Any

from experiments.accuracy import scores
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job
from experiments.speed import race
from experiments.speed.table import Row, rows_of

CAPTION = (
    "One core each, in the same run. Time to a good controller is the median of five seeds, with "
    "their range, from the agent's construction to the first look at which `evaluate` reaches the "
    "score. Looks are 10% apart in time. Imports, compilation and scoring are off the clock, and a "
    "run that has not arrived in 10 minutes counts as 10 minutes. Problems with no target have "
    "three seeds and one minute. Other calls take turns with "
    "their peers, and show the median after a first call; imports and `solve_mdp` show the best, "
    "and `check` is timed once. "
    "Peak MB is ours / the peer's whole process for training and imports, and inputs and "
    "allocations for `solve_mdp`. Elsewhere it is what our call allocates in Python and NumPy."
)


def calls(module: str, *cases: dict[str, Any]) -> Callable[[argparse.Namespace], list[Row]]:
    """A part that runs a module's `measure`, by name, so that this process imports no peer."""

    def measure(options: argparse.Namespace) -> list[Row]:
        jobs = [Job(f"experiments.speed.{module}:measure", case) for case in cases or [{}]]
        # Jobs side by side would disturb each other's microseconds.
        return rows_of(results_of(jobs, argparse.Namespace(**vars(options) | {"cores": 1})))

    return measure


PARTS = {
    "race": race.measure,
    "acting": calls("acting"),
    "export": calls("exported"),
    "envs": calls("stepping"),
    "judging": calls(
        "judging", {"name": "pendulum", "episodes": 1}, {"name": "acrobot", "episodes": 100}
    ),
    "imports": calls("importing"),
    "solvers": calls("solvers"),
}
QUALITY = "quality"  # which has a table of its own

if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=[*PARTS, QUALITY], default=[*PARTS, QUALITY])
    options = parser.parse_args()
    if rows := [row for name in PARTS if name in options.only for row in PARTS[name](options)]:
        write_table(options.out / "bench.md", [row.cells() for row in rows], CAPTION)
    if QUALITY in options.only:
        scores.check(options)
