"""Score against the control interval: one PINN trained once, and PPO retrained at each."""

import numpy as np
from matplotlib.figure import Figure

from ctrl_envs import TASKS
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import COLOURS, save_figure, write_table
from experiments.runner.training import job

INTERVALS = (0.1, 0.025, 0.01, 0.0025, 0.001)


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--task", choices=TASKS, default="Pendulum-CT-v0")
    options = parser.parse_args()
    task, seeds = options.task, range(3)
    jobs = [job("HJBPINN", task, {"seed": seed}, intervals=INTERVALS) for seed in seeds]
    jobs += [
        job("PPO", task, {"seed": s, "interval": dt}, dt=dt) for s in seeds for dt in INTERVALS
    ]
    results = results_of(jobs, options)
    pinn, ppo = results[: len(seeds)], results[len(seeds) :]
    scores = {
        "HJBPINN": np.array([result["by_interval"] for result in pinn]),
        "PPO": np.reshape([result["score"] for result in ppo], (len(seeds), -1)),
    }
    labels = {
        "HJBPINN": f"HJBPINN, trained once ({np.mean([r['seconds'] for r in pinn]):.0f} s)",
        "PPO": f"PPO, retrained at each ({np.mean([r['seconds'] for r in ppo]):.0f} s each)",
    }
    rows = [
        {"control interval (s)": dt}
        | {
            labels[k]: f"{s[:, i].mean():.0f} ± {s[:, i].std(ddof=1):.0f}"
            for k, s in scores.items()
        }
        for i, dt in enumerate(INTERVALS)
    ]
    caption = (
        f"{task}: the score on the task's own scale, as the mean ± s.d. of {len(seeds)} seeds."
    )
    caption += f" PPO had {ppo[0]['steps'] / 1e6:.0f} million decisions at each interval."
    write_table(options.out / "intervals.md", rows, caption)

    figure = Figure((6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for agent, s in scores.items():
        axes.plot(INTERVALS, s.mean(0), "o-", color=COLOURS[agent], label=labels[agent])
        axes.fill_between(INTERVALS, s.min(0), s.max(0), color=COLOURS[agent], alpha=0.2, lw=0)
    axes.set(xscale="log", xlabel="control interval (s)", ylabel="score")
    axes.set_title(f"{task}: the mean and range of {len(seeds)} seeds")
    axes.invert_xaxis()
    axes.legend()
    save_figure(figure, options.out / "intervals.png")


if __name__ == "__main__":
    main()
