"""Every agent on every task, with one evaluator and the same starts: the paper's Table 1."""

import argparse
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ctrl_envs.envs import as_problem
from experiments.problems.presets import LARGER_TASKS, PAPER_SETTINGS, PAPER_TASKS
from experiments.runner.pool import Outcome, command_line, run
from experiments.runner.report import COLOURS, save_figure, write_csv, write_table
from experiments.runner.training import EPISODES, job
from experiments.runner.worker import Job

PAPER_PROTOCOL = ", paper's protocol"
# Table 1 of the paper, in the order of PAPER_TASKS.
PAPER: dict[str, Sequence[int | None]] = {
    "HJBPINN": (None, None, None, None),
    "Algorithm 1": (3860, 5000, 723, 506),
    "GridDP": (4134, None, None, None),
    "PPO": (3274, 5000, 971, 1387),
    "A2C": (2180, 1697, 91, None),
}
GIVEN_THE_MODEL = {"HJBPINN", "Algorithm 1", "GridDP"}
ALL_TASKS = PAPER_TASKS + LARGER_TASKS
LEFT_OUT = (
    " The larger tasks leave out GridDP, since 32 nodes an axis make a billion in six dimensions, "
    "and Algorithm 1, for which the paper has no settings there."
)


class Plan(NamedTuple):
    caption: str
    seeds: int
    decisions: int  # for PPO and A2C, for each coordinate of the state
    paper_protocol: bool
    iterations: int  # of Algorithm 1, which the paper runs for 300


PLANS = {
    "quick": Plan("Quick run: one seed, and shorter budgets", 1, 1_500_000, False, 60),
    "full": Plan("Full run: three seeds", 3, 2_500_000, True, 300),
}

Results = dict[tuple[str, str], list[Outcome]]  # by task and row


def main_jobs(plan: Plan, tasks: Sequence[str]) -> list[Job]:
    """Roughly the longest first, so that the cores finish together."""
    jobs = []
    agents = "Algorithm 1", "PPO", "A2C", "GridDP", "HJBPINN"
    for agent, task in itertools.product(agents, reversed(tasks)):
        if task in LARGER_TASKS and agent in ("Algorithm 1", "GridDP"):
            continue
        domain = as_problem(task).domain
        if agent == "GridDP":  # it has no seed
            jobs.append(job(agent, task, {}))
            continue
        budget = None if agent in GIVEN_THE_MODEL else plan.decisions * domain.size
        paper = (
            PAPER_SETTINGS[task] | {"iterations": plan.iterations} if agent == "Algorithm 1" else {}
        )
        jobs += [
            job(agent, task, {"seed": s} | paper, budget=budget, curve=True)
            for s in range(1 if paper else plan.seeds)  # Algorithm 1 takes minutes
        ]
    return jobs


def paper_protocol(outcomes: Sequence[Outcome], options: argparse.Namespace) -> list[Outcome]:
    """A decision at every dt, the task's own starts, and as many samples as the PINN took."""
    jobs, orphans = [], []
    for agent, pinn in itertools.product(("PPO", "A2C"), outcomes):
        arguments = pinn.job.arguments
        if arguments["agent"] == "HJBPINN" and arguments["task"] in PAPER_TASKS:
            task = arguments["task"]
            settings = arguments["settings"] | {"interval": as_problem(task).dt, "explore": False}
            twin = job(agent, task, settings, budget=pinn.result.get("steps"))
            if pinn.error:
                orphans.append(Outcome(twin, {}, "the PINN run that sets its budget failed"))
            else:
                jobs.append(twin)
    return run(jobs, options) + orphans


def group(outcomes: Sequence[Outcome]) -> Results:
    results: Results = defaultdict(list)
    for outcome in outcomes:
        arguments = outcome.job.arguments
        label = arguments["agent"] + PAPER_PROTOCOL * ("explore" in arguments["settings"])
        results[arguments["task"], label].append(outcome)
    order = [
        (t, agent + suffix) for t in ALL_TASKS for suffix in ("", PAPER_PROTOCOL) for agent in PAPER
    ]
    return {key: results[key] for key in order if key in results}


def summarise(task: str, label: str, outcomes: Sequence[Outcome]) -> dict[str, str]:
    """A row of the table. With any failed run it has no mean, which would flatter the agent."""
    agent, failed = outcomes[0].job.arguments["agent"], sum(bool(o.error) for o in outcomes)

    def over_seeds(key: str, form: str, statistic: Any = np.mean) -> str:
        return "" if failed else form.format(statistic([o.result[key] for o in outcomes]))

    nodes = outcomes[0].result.get("nodes")
    grid = f", {'×'.join(map(str, nodes))}" if nodes else ""
    spread = over_seeds("score", "{:.0f}", lambda s: np.std(s, ddof=1)) if outcomes[1:] else ""
    return {
        "task": task,
        "agent": label + grid,
        "given the model": "yes" if agent in GIVEN_THE_MODEL else "no",
        "score": over_seeds("score", "{:.0f}") or f"FAILED ({failed} of {len(outcomes)})",
        "± seeds": spread,
        "± rollouts": over_seeds("rollout_std", "{:.0f}"),
        "seconds": over_seeds("seconds", "{:.1f}"),
        "simulated steps": over_seeds("steps", "{:.2f}M", lambda s: np.mean(s) / 1e6),
        "decides every": over_seeds("decides_every", "{:.3g} s"),
        "paper": str(dict(zip(PAPER_TASKS, PAPER[agent], strict=True)).get(task) or ""),
    }


def plot(results: Results, caption: str, path: Path) -> None:
    tasks = list(dict.fromkeys(task for task, _ in results))
    figure = Figure((10, 3.6 * max((len(tasks) + 1) // 2, 2)), layout="constrained")
    panels = figure.subplots((len(tasks) + 1) // 2, min(len(tasks), 2), squeeze=False).ravel()
    legend = {}
    for (task, label), outcomes in results.items():
        axes = panels[tasks.index(task)]
        axes.set(title=task, xscale="log", xlabel="training time on one core (s)", ylabel="score")
        colour, hollow = COLOURS[outcomes[0].job.arguments["agent"]], PAPER_PROTOCOL in label
        for result in (o.result for o in outcomes if not o.error):
            seconds, scores = np.transpose([*result["curve"], (result["seconds"], result["score"])])
            axes.plot(seconds, scores, color=colour, linewidth=1, alpha=0.5)
            fill = "none" if hollow else colour
            (legend[label],) = axes.plot(seconds[-1], scores[-1], "o", color=colour, mfc=fill)
    for axes in panels[len(tasks) :]:
        axes.remove()
    for axes in panels[: len(tasks)]:
        axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    figure.suptitle(f"{caption}. A line follows one run, and a dot is its final agent.")
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=4)
    save_figure(figure, path)


def report(outcomes: Sequence[Outcome], plan: Plan, stem: Path) -> None:
    results = group(outcomes)
    caption = (
        f"{plan.caption}. The score is the mean over seeds and over the same {EPISODES} starts, "
        "and ± is a standard deviation. Each run had one core. A held action is simulated as one "
        "step. The paper's figures are from its own tasks and protocol, and only indicative."
    ) + LEFT_OUT * any(task in LARGER_TASKS for task, _ in results)
    write_table(stem.with_suffix(".md"), [summarise(*k, v) for k, v in results.items()], caption)
    runs = [
        {"task": task, "agent": label, "settings": json.dumps(o.job.arguments["settings"])}
        | {"status": "failed" if o.error else "ok"}
        | {key: round(v, 3) for key, v in o.result.items() if not isinstance(v, list)}
        for (task, label), group_ in results.items()
        for o in group_
    ]
    write_csv(stem.with_suffix(".csv"), runs)
    plot(results, plan.caption, stem.with_suffix(".png"))


def main(argv: Sequence[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--full", action="store_true", help=PLANS["full"].caption)
    parser.add_argument(
        "--tasks", nargs="+", choices=ALL_TASKS, default=PAPER_TASKS, metavar="TASK"
    )
    parser.add_argument("--larger", action="store_true", help=f"add {', '.join(LARGER_TASKS)}")
    options = parser.parse_args(argv)
    name = "full" if options.full else "quick"
    plan = PLANS[name]
    print(f"{plan.caption}. Finished runs are kept in {options.out}, so it is safe to interrupt.")
    tasks = list(dict.fromkeys(options.tasks + LARGER_TASKS * options.larger))
    outcomes = run(main_jobs(plan, tasks), options)
    if plan.paper_protocol:
        outcomes += paper_protocol(outcomes, options)
    report(outcomes, plan, options.out / f"compare-{name}")
    if any(outcome.error for outcome in outcomes):
        sys.exit("some runs failed")


if __name__ == "__main__":
    main()
