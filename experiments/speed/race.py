"""Time to a good controller: HJBPINN against the same tuned PPO in SB3 and in sbx-rl."""

import argparse
import itertools
from statistics import median
from typing import Any

from experiments.problems.courses import COURSES, in_points
from experiments.runner.pool import results_of
from experiments.runner.worker import Job
from experiments.speed.arrival import limit_of
from experiments.speed.table import Row, duration

OURS, PEERS = "HJBPINN", ("SB3 PPO", "sbx PPO")
COMPILED = OURS, PEERS[1]
SEEDS = {name: range(5 if course.lead else 3) for name, course in COURSES.items()}
SHARED = 0.9  # a run with less of a core than this was slowed by something else

Runs = dict[str, list[dict[str, Any]]]  # by agent, and then by seed


def measure(options: argparse.Namespace) -> list[Row]:
    marks = in_points({name: course.mark for name, course in COURSES.items()}, options)

    def outcomes(function: str, runs: dict[tuple[str, int, str], dict]) -> dict[tuple, dict]:
        jobs = [
            Job(
                f"experiments.speed.{function}", {"agent": agent, "name": name, "seed": seed} | rest
            )
            for (name, seed, agent), rest in runs.items()
        ]
        return dict(zip(runs, results_of(jobs, options), strict=True))

    # The agents alternate, so that a slow spell of the machine falls on all of them.
    entries = [(n, seed, agent) for n in COURSES for seed in SEEDS[n] for agent in (OURS, *PEERS)]
    warm = outcomes("arrival:time_to_mark", {key: {"mark": marks[key[0]]} for key in entries})
    firsts = itertools.product(COURSES, [0], COMPILED)
    cold = outcomes("cold:first_run", {key: {"calls": warm[key]["calls"]} for key in firsts})
    rows = []
    for name, mark in marks.items():
        runs = {
            agent: [warm[name, seed, agent] for seed in SEEDS[name]] for agent in (OURS, *PEERS)
        }
        rows += summarise(name, mark, runs)
        rows.append(first_run(name, runs, {agent: [cold[name, 0, agent]] for agent in COMPILED}))
    return rows


def summarise(name: str, mark: float, runs: Runs) -> list[Row]:
    """A row for each peer. The target applies to the faster."""
    seconds = {agent: median(run["seconds"] for run in runs[agent]) for agent in runs}
    peak = {agent: max(run["peak_mb"] for run in runs[agent]) for agent in runs}
    faster = min(PEERS, key=seconds.__getitem__)
    return [
        Row(
            what="time to a good controller",
            input=f"{name}, to {mark:.0f}",
            ours=seconds[OURS],
            note=spread(name, runs[OURS]),
            peer=f"{peer} ({spread(name, runs[peer])})",
            theirs=seconds[peer],
            target=COURSES[name].lead if peer == faster else None,
            peak_mb=(peak[OURS], peak[peer]),
        )
        for peer in PEERS
    ]


def spread(name: str, runs: list[dict[str, Any]]) -> str:
    """The range over the seeds, and anything that makes their times less than they seem."""
    times = [run["seconds"] for run in runs]
    counts = {
        "never arrived": sum(seconds >= limit_of(name) for seconds in times),
        "shared a core": sum(run["cores"] < SHARED for run in runs),
    }
    doubts = (f"{count} {doubt}" for doubt, count in counts.items() if count)
    return "; ".join([f"{duration(min(times))} to {duration(max(times))}", *doubts])


def first_run(name: str, warm: Runs, cold: Runs) -> Row:
    """Beside the faster peer. One that compiles nothing counts at its warm time."""
    first = {agent: runs[0] for agent, runs in (warm | cold).items()}
    notes = {agent: f"{duration(runs[0]['seconds'])} warm" for agent, runs in warm.items()}
    peer = min(PEERS, key=lambda agent: first[agent]["seconds"])
    return Row(
        what="the same, with compilation",
        input=f"{name}, seed 0",
        ours=first[OURS]["seconds"],
        note=notes[OURS],
        peer=f"{peer} ({notes[peer]})",
        theirs=first[peer]["seconds"],
        peak_mb=(first[OURS]["peak_mb"], first[peer]["peak_mb"]),
    )
