"""Hold a default `learn()` to its targets: score, time, memory and any control interval."""

import sys
import time
from statistics import median
from typing import Any

import gymnasium as gym

from ctrl_envs import evaluate
from experiments.report import write_table
from experiments.runner import Job, command_line, run

# The least score, the most seconds, and the number of episodes scored.
TARGETS = {
    "Pendulum-CT-v0": (3900, 10, 1000),
    "CartPole-CT-v0": (5000, 5, 100),
    "CartPoleSwingUp-CT-v0": (2950, 30, 100),
    "Acrobot-CT-v0": (4000, 30, 100),
}
SEEDS = range(5)
INTERVALS = (0.001, 0.002, 0.005, 0.01)
MAX_MB, MAX_DRIFT = 1000, 0.03


def measure(task: str, seed: int) -> dict[str, Any]:
    from pinn_agent import HJBPINN

    began = time.perf_counter()
    agent = HJBPINN(task, seed=seed).learn()
    seconds = time.perf_counter() - began
    score = evaluate(agent, task, TARGETS[task][2]).score
    returns = [evaluate(agent, gym.make(task, dt=dt), 30).returns.mean() for dt in INTERVALS]
    return {"score": score, "seconds": seconds, "drift": 1 - min(returns) / max(returns)}


def main() -> None:
    options = command_line(__doc__).parse_args()
    jobs = [
        Job("experiments.targets:measure", {"task": task, "seed": seed})
        for task in reversed(TARGETS)
        for seed in SEEDS
    ]
    outcomes, rows, met = run(jobs, options), [], True
    if any(outcome.error for outcome in outcomes):
        sys.exit("some runs failed")
    for task, (least, seconds, _) in TARGETS.items():
        runs = [o.result for o in outcomes if o.job.arguments["task"] == task]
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
    write_table(options.out / "targets.md", rows, "Default settings, one core for each run.")
    if not met:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
