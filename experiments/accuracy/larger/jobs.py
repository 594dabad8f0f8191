"""The jobs that prepare a controller and score it. Each imports only the one that it needs."""

import time
from typing import Any

import numpy as np

from experiments.problems.larger import Variant
from experiments.runner.training import build

PROBE = 5  # rollouts over which PPO's speed is measured


def hjbpinn(name: str, seed: int, seconds: float) -> dict[str, Any]:
    variant = Variant(name)
    agent, watch = build("HJBPINN", variant.env, {"seed": seed})
    agent.learn(time_limit=seconds)
    return {"seconds": watch.seconds()} | variant.score(agent)


def ppo(name: str, seed: int, seconds: float) -> dict[str, Any]:
    """Its learning rate falls to zero over its budget, so a time limit would cut it off hot."""
    variant = Variant(name)
    budget = decisions_in(seconds, build("PPO", variant.env, {"seed": seed})[0])
    agent, watch = build("PPO", variant.env, {"seed": seed})
    agent.learn(budget)
    return {"seconds": watch.seconds(), "decisions": budget} | variant.score(agent)


def decisions_in(seconds: float, agent: Any) -> int:
    """The budget that takes about so long to learn from, found by training `agent` a little."""
    from baselines.rl.agents import CHECKS

    steps, times = agent.model.n_steps, [time.perf_counter()]
    rollout = steps * agent.model.n_envs

    def note(*_: Any) -> bool:
        times.append(time.perf_counter())
        return True

    agent.learn((PROBE + 1) * rollout, note)
    check = times[1] - times[0]  # `learn` begins with a validation
    each = np.median(np.diff(times[1::steps]))  # the median leaves the later validations out
    return rollout * max(round((seconds - CHECKS * check) / each), 1)


def lqr(name: str) -> dict[str, Any]:
    from experiments.accuracy.larger.lqr import SaturatedLQR

    variant, began = Variant(name), time.perf_counter()
    agent = SaturatedLQR(variant.system)
    return {"seconds": time.perf_counter() - began} | variant.score(agent)
