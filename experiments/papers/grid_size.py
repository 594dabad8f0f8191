"""The pendulum's score against the size of the grid: the paper's figure 4."""

import numpy as np
from matplotlib.figure import Figure

from experiments.runner.pool import command_line, results_of
from experiments.runner.report import COLOURS, save_figure, write_table
from experiments.runner.training import job

SIZES = (10, 15, 20, 30, 50, 100, 200, 400)


def main() -> None:
    options = command_line(__doc__).parse_args()
    results = results_of([job("GridDP", "Pendulum-CT-v0", {"nodes": n}) for n in SIZES], options)
    mean, std, seconds = np.array(
        [[r[k] for r in results] for k in ("score", "rollout_std", "seconds")]
    )
    rows = [
        {"N": n, "score": f"{mean[i]:.0f} ± {std[i]:.0f}", "seconds": f"{seconds[i]:.2f}"}
        for i, n in enumerate(SIZES)
    ]
    write_table(options.out / "grid-size.md", rows, "GridDP on an N × N pendulum grid, one core.")

    figure = Figure((6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(SIZES, mean, "o-", color=COLOURS["GridDP"], label="mean")
    spread: dict = {
        "color": COLOURS["GridDP"],
        "alpha": 0.2,
        "lw": 0,
        "label": "± s.d. over the starts",
    }
    axes.fill_between(SIZES, mean - std, mean + std, **spread)
    axes.set(xscale="log", xlabel="nodes on each axis", ylabel="score", title="GridDP, pendulum")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.minorticks_off()
    axes.legend(loc="lower right")
    save_figure(figure, options.out / "grid-size.png")


if __name__ == "__main__":
    main()
