"""Hold a default `learn()` to its targets: score, seeds, time, memory and any control interval."""

import argparse
import itertools
import sys
from statistics import median
from typing import Any, NamedTuple

from experiments.problems.courses import in_points
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import job


class Target(NamedTuple):
    task: str
    score: float  # the least median; if below 1, as a share of a fine grid's
    seconds: float


TARGETS = {
    "pendulum": Target("Pendulum-CT-v0", 0.995, 10),
    "cart-pole": Target("CartPole-CT-v0", 5000, 5),
    "swing-up": Target("CartPoleSwingUp-CT-v0", 3150, 30),
    "acrobot": Target("Acrobot-CT-v0", 4250, 30),
}
SEEDS = range(10)
INTERVALS = (0.001, 0.003, 0.01)  # on the first seed only, since scoring is slow
MAX_MB, MAX_DRIFT, MAX_SHORTFALL = 1000, 0.03, 0.05


def summarise(target: Target, runs: list[dict[str, Any]]) -> dict[str, str]:
    """A row of the table, for a target in points and a run on each seed."""
    scores, times, peaks = ([run[key] for run in runs] for key in ("score", "seconds", "peak_mb"))
    shortfall = 1 - min(scores) / median(scores)
    drift = 1 - min(runs[0]["by_interval"]) / max(runs[0]["by_interval"])
    # Time depends on the machine, so it is shown and not judged.
    met = {
        "score": median(scores) >= target.score,
        "worst seed": shortfall <= MAX_SHORTFALL,
        "memory": max(peaks) < MAX_MB,
        "interval": drift < MAX_DRIFT,
    }
    return {
        "task": target.task,
        "target": f"{target.score:.0f} in {target.seconds} s",
        "score, median": f"{median(scores):.0f}",
        "worst seed (below the median)": f"{min(scores):.0f} ({shortfall:.1%})",
        "seconds, median (most)": f"{median(times):.1f} ({max(times):.1f})",
        "peak MB": f"{max(peaks):.0f}",
        "return lost, dt 0.001 to 0.01": f"{drift:.1%}",
        "missed": ", ".join(name for name in met if not met[name]),
    }


def check(options: argparse.Namespace) -> None:
    least = in_points({name: target.score for name, target in TARGETS.items()}, options)
    jobs = {
        (name, seed): job(
            "HJBPINN", TARGETS[name].task, {"seed": seed}, intervals=() if seed else INTERVALS
        )
        for name, seed in itertools.product(reversed(TARGETS), SEEDS)
    }
    results = dict(zip(jobs, results_of(list(jobs.values()), options), strict=True))
    rows = [
        summarise(target._replace(score=least[name]), [results[name, seed] for seed in SEEDS])
        for name, target in TARGETS.items()
    ]
    caption = (
        f"A default `learn()` on {len(SEEDS)} seeds, one core for each run. The pendulum's target "
        f"is {TARGETS['pendulum'].score:.1%} of a fine grid's score on the same starts."
    )
    write_table(options.out / "targets.md", rows, caption)
    if any(row["missed"] for row in rows):
        sys.exit("a target was missed")


if __name__ == "__main__":
    check(command_line(__doc__).parse_args())
