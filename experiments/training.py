"""The jobs that train an agent and score it. Each imports only the agent that it needs."""

import io
import pkgutil
import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym

from ctrl_envs import evaluate
from experiments.worker import Job

CLASSES = {
    "HJBPINN": "pinn_agent:HJBPINN",
    "Algorithm 1": "pinn_agent:HJBPINN",
    "GridDP": "baselines:GridDP",
    "PPO": "baselines:PPOAgent",
    "A2C": "baselines:A2CAgent",
}
EPISODES, STARTS_SEED = 100, 0


class Stopwatch:
    """A training callback that saves the agent at 1, 3, 9, ... seconds, off the clock."""

    def __init__(self) -> None:
        self.began, self.agent = time.perf_counter(), None
        self.snapshots: list[tuple[float, io.BytesIO]] = []

    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def __call__(self, *_: Any) -> bool:
        if self.agent and (now := self.seconds()) >= 3 ** len(self.snapshots):
            self.agent.save(file := io.BytesIO())
            self.snapshots.append((now, file))
            self.began += self.seconds() - now
        return True


def build(agent: str, env: Any, settings: dict[str, Any]) -> tuple[Any, Stopwatch]:
    """A new agent, and a clock that began at its construction: after imports and compilation."""
    cls = pkgutil.resolve_name(CLASSES[agent])
    if agent == "GridDP":
        cls(env, nodes=2).learn()
    else:
        cls(env)  # torch imports much of itself on first use
    watch = Stopwatch()
    return cls(env, **settings), watch


def train_and_score(
    agent: str,
    task: str,
    settings: dict[str, Any],
    budget: int | None = None,
    dt: float | None = None,
    episodes: int = EPISODES,
    curve: bool = False,
    intervals: Sequence[float] = (),
) -> dict[str, Any]:
    """Train once, and score on the starts that every agent shares.

    Args:
        budget: `learn`'s total_timesteps; by default the agent's own.
        dt: Train and score at this control interval. Scores stay on the task's own scale.
        episodes: For the final score.
        curve: Also score the agent as it was at earlier times.
        intervals: Also score it at each of these control intervals.
    """
    unit = gym.make(task).get_wrapper_attr("dt")
    env = gym.make(task, dt=dt or unit)

    def scores(agent: Any, env: Any, episodes: int = EPISODES) -> Any:
        return evaluate(agent, env, episodes, STARTS_SEED).returns / unit

    trained, watch = build(agent, env, settings)
    watch.agent = trained
    trained.learn(budget, **{"callback": watch} if curve else {})
    seconds, final = watch.seconds(), scores(trained, env, episodes)
    if agent == "GridDP" and not trained.converged:
        raise RuntimeError("GridDP did not converge")
    return {
        "score": final.mean(),
        "rollout_std": final.std(),
        "seconds": seconds,
        "steps": trained.simulated_steps,
        "decides_every": getattr(trained, "interval", trained.problem.dt),
        "curve": [
            (t, scores(type(trained).load(file), env).mean())
            for t, file in watch.snapshots
            if t < 0.8 * seconds
        ],
        "by_interval": [scores(trained, gym.make(task, dt=other)).mean() for other in intervals],
    }


def job(agent: str, task: str, settings: dict[str, Any], **options: Any) -> Job:
    arguments = {"agent": agent, "task": task, "settings": settings, **options}
    return Job("experiments.training:train_and_score", arguments)
