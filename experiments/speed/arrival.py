"""One run of the race: how long an agent trains before it first reaches a score."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from ctrl_envs import evaluate
from ctrl_envs.envs import as_problem
from experiments.problems.courses import COURSES
from experiments.runner.training import EPISODES, STARTS_SEED, Stopwatch, agent_class, build

# Seconds, which is also what a run that never arrives counts as: with a target, and without.
LIMIT, SHORT_LIMIT = 600, 60
FIRST_LOOK, SPACING = 0.05, 1.1  # seconds, and the ratio of each look's time to the last one's
COARSER, NEAR = 10, 0.99  # the screen's dt, and the share of the mark that passes it


class Race:
    """A training callback that asks `arrived` from time to time, off the clock.

    Attributes:
        seconds: When it first said yes, or the limit. None while the race is on.
        calls: How often training had called back by then.
    """

    def __init__(self, watch: Stopwatch, arrived: Callable[[], bool], limit: float = LIMIT) -> None:
        self.watch, self.arrived, self.limit = watch, arrived, limit
        self.seconds: float | None = None
        self.calls, self.due = 0, FIRST_LOOK

    def __call__(self, *_: Any) -> bool:
        self.calls += 1
        if self.watch.seconds() >= self.due:
            self.look()
        return self.seconds is None

    def look(self) -> None:
        with self.watch.paused() as now:
            self.due = min(SPACING * now, self.limit)
            if now >= self.limit or self.arrived():
                self.seconds = min(now, self.limit)

    def run(self, agent: Any, budget: int | None) -> float:
        """An agent that ends its schedule short of the mark begins it again, from where it is."""
        while self.seconds is None:
            agent.learn(budget, callback=self)
            if self.seconds is None:
                self.look()
        return self.seconds


def limit_of(name: str) -> float:
    return LIMIT if COURSES[name].lead else SHORT_LIMIT


def budget_of(agent: str, name: str) -> int | None:
    return None if agent == "HJBPINN" else COURSES[name].decisions


def time_to_mark(agent: str, name: str, seed: int, mark: float) -> dict[str, Any]:
    make = COURSES[name].make
    dt = as_problem(env := make()).dt
    began, spent = time.perf_counter(), time.process_time()
    learner, watch = build(agent, env, {"seed": seed})
    with watch.paused():
        # An agent that holds its actions is the same controller at the length of its hold.
        coarse = make(dt=getattr(learner, "interval", COARSER * dt))

    def score(env: Any) -> float:
        return evaluate(learner, env, EPISODES, STARTS_SEED).returns.mean() / dt

    race = Race(watch, lambda: score(coarse) >= NEAR * mark and score(env) >= mark, limit_of(name))
    seconds = race.run(learner, budget_of(agent, name))
    if (cores := (time.process_time() - spent) / (time.perf_counter() - began)) > 1.05:
        raise RuntimeError(f"{agent} used {cores:.2f} cores, and the race allows one")
    return {"seconds": seconds, "calls": race.calls, "cores": cores}


def replay(agent: str, name: str, seed: int, calls: int) -> float:
    """The seconds to the same point of the same run, with no warm-up.

    It is never scored, since scoring might compile something off the clock.
    """
    cls, left, seconds = agent_class(agent), calls, 0.0

    def count(*_: Any) -> bool:
        nonlocal left, seconds
        left, seconds = left - 1, watch.seconds()
        return left > 0

    watch = Stopwatch()
    # Building a problem compiles our machine. We pay for that, and a peer does not.
    with nullcontext() if agent == "HJBPINN" else watch.paused():
        env = COURSES[name].make()
    learner = cls(env, seed=seed)
    while left:
        learner.learn(budget_of(agent, name), callback=count)
    return seconds
