"""Steps of the acrobot, single and batched, beside Gymnasium's own, which is fourth-order too."""

import itertools
from typing import Any

import gymnasium as gym

from experiments.speed.table import Row
from experiments.speed.timing import Call, compare

OURS, THEIRS = "ctrl_envs:Acrobot-CT-v0", "Acrobot-v1"
ENVS = 256
STEP_LEAD, BATCH_LEAD = 1, 20


def stepper(env: Any) -> Call:
    """Steps with random actions, which are drawn beforehand."""
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = itertools.cycle([env.action_space.sample() for _ in range(100)])

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(next(actions))
        if terminated or truncated:
            env.reset()

    resets_itself = isinstance(env, gym.vector.VectorEnv)
    return (lambda: env.step(next(actions))) if resets_itself else step


def measure() -> dict[str, list[Row]]:
    rows, ours, theirs = [], gym.make(OURS), gym.make(THEIRS)
    pairs = {"from gym.make": (ours, theirs), "unwrapped": (ours.unwrapped, theirs.unwrapped)}
    for how, (env, peer) in pairs.items():
        peers = {f"Gymnasium's {THEIRS}": stepper(peer)}
        rows += compare("env step", f"acrobot, {how}", stepper(env), peers, STEP_LEAD)
    batch = stepper(gym.make_vec(OURS, ENVS))
    for label, task in ((THEIRS, THEIRS), ("our env", OURS)):
        peers = {f"SyncVectorEnv of {label}": stepper(gym.make_vec(task, ENVS, "sync"))}
        rows += compare("batched env step", f"{ENVS} acrobots", batch, peers, BATCH_LEAD)
    return {"rows": rows}
