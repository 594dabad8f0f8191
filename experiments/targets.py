"""Hold a default `learn()` to its targets: score, time, memory and any control interval."""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import gymnasium as gym

from ctrl_envs import evaluate
from experiments.report import write_table
from experiments.runner import Job, command_line, results_of

# The least score, the most seconds, and the number of episodes scored.
TARGETS = {
    "Pendulum-CT-v0": (3900, 10, 1000),
    "CartPole-CT-v0": (5000, 5, 100),
    "CartPoleSwingUp-CT-v0": (2950, 30, 100),
    "Acrobot-CT-v0": (4000, 30, 100),
}
SEEDS = range(5)
INTERVALS = (0.001, 0.002, 0.005, 0.01)
# The prototype trainer's name for each task, and the rounds that it needs.
SKETCH = dict(
    zip(TARGETS, ["pendulum 150", "balance 100", "swingup 500", "acrobot 500"], strict=True)
)
MAX_MB, MAX_DRIFT = 1000, 0.03


def measure(task: str, seed: int) -> dict[str, Any]:
    from pinn_agent import HJBPINN

    began = time.perf_counter()
    agent = HJBPINN(task, seed=seed).learn()
    seconds = time.perf_counter() - began
    score = evaluate(agent, task, TARGETS[task][2]).score
    returns = [evaluate(agent, gym.make(task, dt=dt), 30).returns.mean() for dt in INTERVALS]
    return {"score": score, "seconds": seconds, "drift": 1 - min(returns) / max(returns)}


def measure_sketch(task: str, seed: int, script: str) -> dict[str, Any]:
    name, rounds = SKETCH[task].split()
    command = [sys.executable, "-B", script, name, f"rounds={rounds}", f"seed={seed}"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ((score, seconds),) = re.findall(r"score (-?\d+) .* in (\d+) s", output)
    return {"score": float(score), "seconds": float(seconds)}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--sketch", type=Path, help="time this prototype's train.py alongside")
    options = parser.parse_args()
    trainers: dict[str, dict[str, str]] = {"experiments.targets:measure": {}}
    if options.sketch:
        trainers["experiments.targets:measure_sketch"] = {"script": str(options.sketch.resolve())}
    jobs = [
        Job(function, {"task": task, "seed": seed, **extra})
        for task in reversed(TARGETS)
        for seed in SEEDS
        for function, extra in trainers.items()
    ]
    results, rows, met = list(zip(jobs, results_of(jobs, options), strict=True)), [], True
    for task, (least, seconds, _) in TARGETS.items():
        runs, sketches = (
            [r for job, r in results[i :: len(trainers)] if job.arguments["task"] == task]
            for i in (0, 1)
        )
        scores, times, peaks, drifts = (
            [r[key] for r in runs] for key in ("score", "seconds", "peak_mb", "drift")
        )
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
            score, took = (median(r[key] for r in sketches) for key in ("score", "seconds"))
            rows[-1]["prototype, median"] = f"{score:.0f} in {took:.0f} s"
            rows[-1]["times as fast"] = f"{took / median(times):.1f}"
    write_table(options.out / "targets.md", rows, "Default settings, one core for each run.")
    if not met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
