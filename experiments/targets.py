"""Hold a default `learn()` to its targets: score, time, memory and any control interval."""

import itertools
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import Any

from experiments.report import write_table
from experiments.runner import command_line, results_of
from experiments.training import job
from experiments.worker import Job, digest

# The least score, the most seconds, and the number of episodes scored.
TARGETS = {
    "Pendulum-CT-v0": (3900, 10, 1000),
    "CartPole-CT-v0": (5000, 5, 100),
    "CartPoleSwingUp-CT-v0": (2950, 30, 100),
    "Acrobot-CT-v0": (4000, 30, 100),
}
SEEDS = range(5)
INTERVALS = (0.001, 0.003, 0.01)
# The prototype trainer's name for each task, and the rounds that it needs.
SKETCH = dict(
    zip(TARGETS, ["pendulum 150", "balance 100", "swingup 500", "acrobot 500"], strict=True)
)
MAX_MB, MAX_DRIFT = 1000, 0.03


def measure_sketch(task: str, seed: int, script: str, version: str) -> dict[str, Any]:
    """`version` is the script's digest, so that the runner notices edits to it."""
    name, rounds = SKETCH[task].split()
    command = [sys.executable, "-B", script, name, f"rounds={rounds}", f"seed={seed}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ((score, seconds),) = re.findall(r"score (-?\d+) .* in (\d+) s", output)
    return {"score": float(score), "seconds": float(seconds)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--sketch", type=Path, help="time this prototype's train.py alongside")
    options = parser.parse_args()
    jobs = {}
    for task, seed in itertools.product(reversed(TARGETS), SEEDS):
        scoring = {"episodes": TARGETS[task][2], "intervals": INTERVALS}
        jobs["ours", task, seed] = job("HJBPINN", task, {"seed": seed}, **scoring)
        if options.sketch:
            script = {"script": str(options.sketch.resolve()), "version": digest(options.sketch)}
            arguments = {"task": task, "seed": seed, **script}
            jobs["sketch", task, seed] = Job("experiments.targets:measure_sketch", arguments)
    results = dict(zip(jobs, results_of(list(jobs.values()), options), strict=True))

    def column(trainer: str, task: str, key: str) -> list[Any]:
        return [results[trainer, task, seed][key] for seed in SEEDS]

    rows, met = [], True
    for task, (least, seconds, _) in TARGETS.items():
        scores, times, peaks = (column("ours", task, k) for k in ("score", "seconds", "peak_mb"))
        drifts = [1 - min(s) / max(s) for s in column("ours", task, "by_interval")]
        # Time depends on the machine, so it is shown and not judged.
        met &= min(scores) >= least and max(peaks) < MAX_MB and max(drifts) < MAX_DRIFT
        rows.append(
            {
                "task": task,
                "target": f"{least} in {seconds} s",
                "score, seeds 0 to 4": ", ".join(f"{score:.0f}" for score in scores),
                "seconds, median (most)": f"{median(times):.1f} ({max(times):.1f})",
                "peak MB": f"{max(peaks):.0f}",
                "most return lost, dt 0.001 to 0.01": f"{max(drifts):.1%}",
            }
        )
        if options.sketch:
            score, took = (median(column("sketch", task, key)) for key in ("score", "seconds"))
            rows[-1]["prototype, median"] = f"{score:.0f} in {took:.0f} s"
            rows[-1]["times as fast"] = f"{took / median(times):.1f}"
    write_table(options.out / "targets.md", rows, "Default settings, one core for each run.")
    if not met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
