"""The jobs that train an agent and score it. Each imports only the agent that it needs."""

import io
import pkgutil
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import gymnasium as gym

from ctrl_envs import evaluate
from experiments.runner.worker import Job

# Each agent's class, and enough of its timesteps to have used all that compiles on first use.
AGENTS = {
    "HJBPINN": ("pinn_agent:HJBPINN", 700),
    "Algorithm 1": ("pinn_agent:HJBPINN", 10),
    "GridDP": ("baselines:GridDP", None),
    "PPO": ("baselines:PPOAgent", 1),
    "A2C": ("baselines:A2CAgent", 1),
    "SB3 PPO": ("experiments.speed.ppo:RacingPPO", 1),
    "sbx PPO": ("experiments.speed.sbx_ppo:SbxPPO", 20_000),
}
EPISODES, STARTS_SEED = 100, 0


class Stopwatch:
    """Seconds since it was made, less its pauses."""

    def __init__(self) -> None:
        self.began = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self.began

    @contextmanager
    def paused(self) -> Iterator[float]:
        yield (now := self.seconds())
        self.began += self.seconds() - now


def agent_class(agent: str) -> Any:
    return pkgutil.resolve_name(AGENTS[agent][0])


def warm_up(agent: str, env: Any, settings: dict[str, Any]) -> Any:
    """A briefly trained agent. Training it imports and compiles what later ones need."""
    brief = agent_class(agent)(env, **{"nodes": 2} if agent == "GridDP" else settings)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # has not converged
        return brief.learn(AGENTS[agent][1])


def build(agent: str, env: Any, settings: dict[str, Any]) -> tuple[Any, Stopwatch]:
    """A new agent, and a clock that began at its construction: after imports and compilation."""
    warm_up(agent, env, settings)
    watch = Stopwatch()
    return agent_class(agent)(env, **settings), watch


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

    def keep(*_: Any) -> bool:
        """Save the agent at 1, 3, 9, ... seconds."""
        if watch.seconds() >= 3 ** len(snapshots):
            with watch.paused() as now:
                trained.save(file := io.BytesIO())
                snapshots.append((now, file))
        return True

    snapshots: list[tuple[float, io.BytesIO]] = []
    trained, watch = build(agent, env, settings)
    trained.learn(budget, **{"callback": keep} if curve else {})
    seconds, final = watch.seconds(), scores(trained, env, episodes)
    if agent == "GridDP" and not trained.finished:
        raise RuntimeError("GridDP did not finish")
    return {
        "score": final.mean(),
        "rollout_std": final.std(),
        "seconds": seconds,
        "steps": trained.simulated_steps,
        "nodes": trained.mesh.shape if agent == "GridDP" else None,
        "decides_every": getattr(trained, "interval", trained.problem.dt),
        "curve": [
            (t, scores(type(trained).load(file), env).mean())
            for t, file in snapshots
            if t < 0.8 * seconds
        ],
        "by_interval": [scores(trained, gym.make(task, dt=other)).mean() for other in intervals],
    }


def job(agent: str, task: str, settings: dict[str, Any], **options: Any) -> Job:
    arguments = {"agent": agent, "task": task, "settings": settings, **options}
    return Job("experiments.runner.training:train_and_score", arguments)
