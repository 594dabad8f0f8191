"""The PINN paper's figures 1, 2 and 5 to 8: the pendulum under each ε-scheduler."""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from baselines import GridDP
from ctrl_envs.drawing.maps import Field, Slice
from experiments.papers.runs import wide_pendulum
from experiments.runner.pool import results_of
from experiments.runner.report import save_figure
from experiments.runner.worker import Job

Run = tuple[str, dict[str, float]]  # a scheduler's name and arguments


def _stepped(factor: float, every: int) -> Run:
    return "NonAdaptiveScheduler", {"factor": factor, "every": every}


def _adaptive(start: float, factor: float) -> Run:
    return "AdaptiveScheduler", {"start": start, "factor": factor}


HYBRID: Run = "HybridScheduler", {}
MAPS = {
    1: [HYBRID, _stepped(0.5, 10), _stepped(0.5, 75), _adaptive(1, 0.99), _adaptive(1e-3, 0.99)],
    5: [_stepped(0.9, 25), _stepped(0.9, 75)],
    6: [_adaptive(1, 0.9), _adaptive(1e-3, 0.9)],
    7: [_adaptive(1, 0.1), _adaptive(1e-3, 0.1)],
}
FIXED: list[Run] = [("FixedEpsilon", {"epsilon": epsilon}) for epsilon in (1, 1e-3, 1e-5)]
SYMBOLS = {"start": "ε₀", "factor": "k", "every": "N"}


def draw(options: argparse.Namespace) -> None:
    runs = [*(run for group in MAPS.values() for run in group), *FIXED]
    jobs = [
        Job("experiments.papers.runs:pendulum_maps", {"rule": r, "arguments": a}) for r, a in runs
    ]
    results = dict(zip(map(str, runs), results_of(jobs, options), strict=True))
    grid = GridDP(wide_pendulum(), (400, 801)).learn()
    plane = Slice(grid)
    truth = grid.value(plane.x)

    for number, group in MAPS.items():
        figure = Figure((12, 3.6 * (len(group) + 1) // 3), layout="constrained")
        panels = np.ravel(figure.subplots((len(group) + 1) // 3, 3))
        plane.draw(panels[0], _field("ground truth: a 400 × 801 grid", truth))
        for panel, run in zip(panels[1:], group, strict=True):
            result = results[str(run)]
            plane.draw(panel, _field(_title(run, result, truth), result["value"]))
            panel.title.set_fontsize("medium")
        save_figure(figure, options.out / f"pinn-{number}.png", grid=False)

    figure, hybrid = Figure((12, 3.6), layout="constrained"), results[str(HYBRID)]
    value, control, loss = figure.subplots(1, 3)
    plane.draw(value, _field("value", hybrid["value"]))
    plane.draw(control, _field("control", hybrid["control"])._replace(colours="RdBu_r"))
    squares = np.log10(np.square(hybrid["residual"]) + 1e-12)
    plane.draw(loss, Field("log₁₀ of the squared residual", squares, (-5, 0), "magma"))
    save_figure(figure, options.out / "pinn-2.png", grid=False)

    figure = Figure((10, 3.6), layout="constrained")
    for panel, loss_name in zip(
        figure.subplots(1, 2), ("pointwise_residual", "boundary"), strict=True
    ):
        for run, line in zip(FIXED, ("-", "-", ":"), strict=True):  # the last two nearly coincide
            losses = results[str(run)][f"loss/{loss_name}"]
            panel.semilogy(losses, line, label=f"ε = {run[1]['epsilon']:g}")
        panel.set(xlabel="iteration", title=f"{loss_name.replace('_', ' ')} loss")
        panel.legend()
    save_figure(figure, options.out / "pinn-8.png")


def _field(title: str, values: Any) -> Field:
    return Field(title, np.array(values), (min(values), max(values)))


def _title(run: Run, result: dict[str, Any], truth: np.ndarray) -> str:
    rule, arguments = run
    name = rule.removesuffix("Scheduler").replace("NonA", "Non-a").lower()
    given = [
        f"{symbol} = {arguments[key]:g}" for key, symbol in SYMBOLS.items() if key in arguments
    ]
    error = np.mean(abs(result["value"] - truth)) / np.ptp(truth)
    return (
        f"{', '.join([name, *given])}; last ε {result['train/epsilon'][-1]:.0e}\n"
        f"error {error:.0%}, score {result['last']:.0f} (kept {result['best']:.0f})"
    )
