"""A controller's calls beside those of SB3's PPO. Their speed does not depend on the weights."""

import io
import itertools
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO

from baselines.rl.vec_env import observe
from ctrl_envs import TASKS
from ctrl_envs.common import Array
from experiments.problems.courses import COURSES
from experiments.runner.training import warm_up
from experiments.speed.table import Row
from experiments.speed.timing import Call, compare
from pinn_agent import HJBPINN

PROBLEMS = {
    name: COURSES[name].make
    for name in ("pendulum", "acrobot", "long pendulum, continuous", "double well, NumPy")
}
if (QUADROTOR := "Quadrotor-CT-v0") in TASKS:
    PROBLEMS["quadrotor, 12 states"] = partial(gym.make, QUADROTOR)
BATCH, STATES = 10_000, 1000
PREDICT_LEAD = 5
PEER = "SB3 PPO"


@cache
def agents(name: str) -> tuple[HJBPINN, PPO]:
    env = PROBLEMS[name]()
    ppo = warm_up("PPO", env, {"seed": 0})
    return warm_up("HJBPINN", env, {"seed": 0}), ppo.model


def beside_ppo(
    what: str,
    name: str,
    count: int,
    ours: Callable[[Array], Any],
    theirs: Callable[[Array], Any],
    dtype: type = float,
    **options: Any,
) -> list[Row]:
    """One state is a new one at every call. PPO is handed its features ready made."""
    problem = agents(name)[0].problem
    x = problem.sample(np.random.default_rng(0), STATES if count == 1 else count)

    def fed(call: Callable[[Array], Any], states: Array) -> Call:
        inputs = itertools.cycle(states if count == 1 else [states])
        return lambda: call(next(inputs))

    given = f"{name}, " + ("one state" if count == 1 else f"{count:,} states")
    peers = {PEER: fed(theirs, observe(agents(name)[0].survey.features(), x))}
    return compare(what, given, fed(ours, x.astype(dtype)), peers, **options)


def ppo_predict(name: str) -> Callable[[Array], Any]:
    return partial(agents(name)[1].predict, deterministic=True)


def predict(name: str) -> list[Row]:
    rows = partial(beside_ppo, "predict", name, ours=agents(name)[0].predict)
    theirs = ppo_predict(name)
    return rows(1, theirs=theirs, target=PREDICT_LEAD, tail=True) + rows(BATCH, theirs=theirs)


def value(name: str, count: int) -> list[Row]:
    agent, model = agents(name)

    def critic(features: Array) -> Array:
        with torch.no_grad():
            return model.policy.predict_values(torch.from_numpy(np.atleast_2d(features))).numpy()

    return beside_ppo("value", name, count, agent.value, critic)


def save_and_load(name: str) -> list[Row]:
    """In memory, so that the disk's speed plays no part."""

    def save(agent: Any) -> bytes:
        agent.save(file := io.BytesIO())
        return file.getvalue()

    def load(agent: Any) -> Call:
        saved = save(agent)
        return lambda: type(agent).load(io.BytesIO(saved))

    agent, model = agents(name)
    rows = compare("save", name, partial(save, agent), {PEER: partial(save, model)})
    return rows + compare("load", name, load(agent), {PEER: load(model)})


def measure() -> dict[str, list[Row]]:
    rows = [row for name in PROBLEMS for row in predict(name)]
    rows += value("acrobot", 1) + value("acrobot", BATCH)
    return {"rows": rows + save_and_load("pendulum") + save_and_load("acrobot")}
