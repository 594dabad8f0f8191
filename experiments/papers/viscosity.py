"""What viscosity buys: the two-exits case as ε falls, and both methods with and without it."""

import argparse
import itertools
from statistics import median
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.papers.compare import PLANS
from experiments.papers.runs import LINE
from experiments.problems.presets import PAPER_SETTINGS, PAPER_TASKS
from experiments.problems.textbook import two_exits
from experiments.runner.pool import results_of
from experiments.runner.report import COLOURS, save_figure, write_table
from experiments.runner.training import job
from experiments.runner.worker import Job

METHODS = {"HJBPINN": "integral", "Algorithm 1": "collocation"}
EPSILONS = 1, 0.1, 0.01, 0.001
SEEDS = 3


def _line_job(agent: str, epsilon: float | None, seed: int = 0) -> Job:
    arguments = {"method": METHODS[agent], "epsilon": epsilon, "seed": seed}
    return Job("experiments.papers.runs:two_exits_value", arguments)


def _error(value: Any, epsilon: float = 0) -> float:
    exact = two_exits(epsilon).value(LINE[:, None])
    return float(abs(value - exact).max() / np.ptp(exact))


def falling(options: argparse.Namespace) -> None:
    keys = list(itertools.product(METHODS, EPSILONS))
    found = dict(zip(keys, results_of([_line_job(*key) for key in keys], options), strict=True))
    figure = Figure((12, 3.8), layout="constrained")
    curves, limit, own = figure.subplots(1, 3)
    for epsilon, shade in zip((*EPSILONS[:3], 0), ("0.8", "0.65", "0.45", "0"), strict=True):
        curves.plot(
            LINE, two_exits(epsilon).value(LINE[:, None]), color=shade, label=f"ε = {epsilon}"
        )
    dense = np.geomspace(min(EPSILONS), max(EPSILONS), 30)
    limit.loglog(
        dense, [_error(two_exits(e).value(LINE[:, None])) for e in dense], "k", label="exact"
    )
    rows = []
    for (agent, method), marker in zip(METHODS.items(), "ox", strict=True):
        style = {"color": COLOURS[agent], "marker": marker, "linestyle": "", "mfc": "none"}
        values = [found[agent, epsilon]["value"] for epsilon in EPSILONS]
        for value in values[:3]:
            curves.plot(LINE[::20], value[::20], **style)
        errors = list(map(_error, values, EPSILONS, strict=True))
        limit.loglog(EPSILONS, list(map(_error, values)), label=method, **style)
        own.loglog(EPSILONS, errors, label=method, **style)
        rows.append(
            {"method": method}
            | {f"ε = {e}": f"{x:.2%}" for e, x in zip(EPSILONS, errors, strict=True)}
        )
    curves.set(xlabel="x", title="V: exact lines, learned marks")
    limit.set(xlabel="ε", title="largest error against V at ε = 0", ylabel="share of V's range")
    own.set(xlabel="ε", title="largest error against V at the same ε")
    for panel in (curves, limit, own):
        panel.legend()
    save_figure(figure, options.out / "viscosity.png")
    write_table(
        options.out / "viscosity.md", rows, "The largest error against the exact viscous V."
    )


def ablation_jobs() -> dict[tuple[str, str, float | None, int], Job]:
    """By task, agent, ε and seed. The task "" is the two-exits case."""
    jobs: dict[tuple[str, str, float | None, int], Job] = {}
    for task, agent, epsilon in itertools.product([*PAPER_TASKS, ""], reversed(METHODS), (None, 0)):
        paper = PAPER_SETTINGS.get(task, {}) if agent == "Algorithm 1" else {}
        paper = paper and paper | {"iterations": PLANS["full"].iterations}
        # In four dimensions the paper's settings take minutes for each run.
        for seed in range(SEEDS if not paper else 5 if task == PAPER_TASKS[0] else 1):
            settings = paper | {"seed": seed} | ({} if epsilon is None else {"epsilon": epsilon})
            # Under its own schedule, a run is the full comparison's, and is reused from it.
            shared = {"budget": None, "curve": True} if epsilon is None else {}
            jobs[task, agent, epsilon, seed] = (
                job(agent, task, settings, **shared) if task else _line_job(agent, epsilon, seed)
            )
    return jobs


def ablation(options: argparse.Namespace) -> None:
    jobs = ablation_jobs()
    results = dict(zip(jobs, results_of(list(jobs.values()), options), strict=True))
    rows, figure = [], Figure((13, 3.4), layout="constrained")
    for task, panel in zip(["", *PAPER_TASKS], figure.subplots(1, 5), strict=True):
        row = {"problem": task or "two exits, largest error in V (%)"}
        for k, (agent, epsilon) in enumerate(itertools.product(METHODS, (None, 0))):
            runs = [result for key, result in results.items() if key[:3] == (task, agent, epsilon)]
            scores = [run["score"] if task else 100 * _error(run["value"]) for run in runs]
            name, form = (
                f"{METHODS[agent]}, {'ε → 0' if epsilon is None else 'ε = 0'}",
                ".0f" if task else ".1f",
            )
            extent = f" ({min(scores):{form}} to {max(scores):{form}})" * (len(scores) > 1)
            row[name] = f"{median(scores):{form}}{extent}"
            panel.bar(
                k,
                median(scores),
                color=COLOURS[agent],
                alpha=1 if epsilon is None else 0.45,
                label=name,
            )
            panel.plot([k] * len(scores), scores, "k.")
        panel.set(
            xticks=[],
            title=task or "two exits",
            ylabel="score" if task else "largest error in V (%)",
        )
        rows.append(row)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    save_figure(figure, options.out / "ablation.png")
    write_table(options.out / "ablation.md", rows, "The median over seeds, and their range.")
