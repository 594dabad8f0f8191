"""The training runs behind the PINN paper's figures."""

from typing import Any

import gymnasium as gym
import numpy as np

from ctrl_envs import evaluate
from ctrl_envs.drawing.maps import Slice
from experiments.problems.presets import PAPER_SETTINGS
from experiments.problems.textbook import two_exits
from pinn_agent import HJBPINN
from pinn_agent.schedulers import BUILT_IN

LINE = np.linspace(0, 1, 201)


def wide_pendulum() -> Any:
    """The paper draws its maps with speeds of up to 20."""
    return gym.make("Pendulum-CT-v0", high=(np.pi, 20))


def pendulum_maps(rule: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Algorithm 1 under one scheduler: its losses, and maps of its last network."""
    env, rounds, last = wide_pendulum(), [], {}
    agent = HJBPINN(
        env, seed=0, epsilon=BUILT_IN[rule](**arguments), **PAPER_SETTINGS["Pendulum-CT-v0"]
    )

    def watch(local: dict[str, Any], _: Any) -> bool:
        if local["metrics"]:
            rounds.append(local["metrics"])
            last.update(agent.get_parameters())
        return True

    best = evaluate(agent.learn(callback=watch), env).score
    agent.set_parameters(last)
    curves = {name: [metrics[name] for metrics in rounds] for name in rounds[0]}
    fields = {name: field.values.round(5).tolist() for name, field in Slice(agent).fields().items()}
    return {"best": best, "last": evaluate(agent, env).score, **curves, **fields}


def two_exits_value(method: str, epsilon: float | None, seed: int) -> dict[str, Any]:
    """V along the line, at a fixed ε or under the method's own schedule."""
    agent = HJBPINN(two_exits().problem, method=method, epsilon=epsilon, seed=seed).learn()
    return {"value": agent.value(LINE).tolist()}
