"""The jobs that prepare a controller and score it. Each imports only the one that it needs."""

import time
from typing import Any

from experiments.problems.larger import Variant
from experiments.runner.training import build

TRIAL = 2**20  # decisions in PPO's first run
SPARE = 1.3  # its next run aims high, since longer ones spend less of their time on validation


def hjbpinn(name: str, seed: int, seconds: float) -> dict[str, Any]:
    variant = Variant(name)
    agent, watch = build("HJBPINN", variant.env, {"seed": seed})
    agent.learn(time_limit=seconds)
    return {"seconds": watch.seconds()} | variant.score(agent)


def ppo(name: str, seed: int, seconds: float) -> dict[str, Any]:
    """Train afresh on larger budgets, until a whole run takes at least `seconds`.

    Its learning rate falls to zero over its budget, so a time limit would cut it off hot.
    """
    variant, budget = Variant(name), TRIAL
    while True:
        agent, watch = build("PPO", variant.env, {"seed": seed})
        agent.learn(budget)
        took, perfect = watch.seconds(), agent.num_timesteps < budget
        if took >= seconds or perfect:
            return {"seconds": took, "decisions": budget} | variant.score(agent)
        budget = round(budget * SPARE * seconds / took)


def lqr(name: str) -> dict[str, Any]:
    from experiments.accuracy.larger.lqr import SaturatedLQR

    variant, began = Variant(name), time.perf_counter()
    agent = SaturatedLQR(variant.system)
    return {"seconds": time.perf_counter() - began} | variant.score(agent)
