"""Timing calls side by side."""

import time
import tracemalloc
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from experiments.speed.table import Row

Call = Callable[[], Any]

OURS = "ours"
TURN = 0.02  # seconds, or one call if that is longer
MOST_TURNS, FEWEST_TURNS = 15, 3


def in_turns(calls: Mapping[str, Call], patience: float = 1) -> dict[str, Array]:
    """The seconds of every call but each one's first, which may compile.

    They take turns, so that a busy moment slows them all. Slow ones stop after `patience` seconds.
    """
    for call in calls.values():
        call()
    clock = time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline = clock() + patience
    for turn in range(1, MOST_TURNS + 1):
        for name, call in calls.items():
            end = clock() + TURN
            while (began := clock()) < end:
                call()
                times[name].append(clock() - began)
        if turn >= FEWEST_TURNS and clock() > deadline:
            break
    return {name: np.array(taken) for name, taken in times.items()}


def allocated_mb(call: Call) -> float:
    """The most that a call holds at once in Python's and NumPy's memory."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def compare(
    what: str,
    given: str,
    ours: Call,
    peers: dict[str, Call],
    target: float | None = None,
    tail: bool = False,
) -> list[Row]:
    """Our median time beside the fastest peer's, and with `tail` the 99th percentiles too."""
    times = in_turns({OURS: ours} | peers)
    peer = min(peers, key=lambda name: np.median(times[name]))

    def row(what: str, percentile: float) -> Row:
        found = {name: float(np.percentile(t, percentile)) for name, t in times.items()}
        return Row(what, given, found[OURS], peer, found[peer])

    median = row(what, 50)._replace(target=target, peak_mb=(allocated_mb(ours),))
    return [median, row(f"{what}, 99th percentile", 99)] if tail else [median]
