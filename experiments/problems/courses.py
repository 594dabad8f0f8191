"""The problems of the benchmark, and the score that counts as a good controller on each."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ctrl_envs import Interval, Problem, evaluate
from ctrl_envs.common import Array
from experiments.runner.pool import results_of
from experiments.runner.training import EPISODES, STARTS_SEED, agent_class
from experiments.runner.worker import Job

FINE_GRID = 600, 601


def double_well(dt: float = 0.005) -> Problem:
    """Plain NumPy, as a user would write it. The force is too weak to cross the hump directly."""

    def dynamics(x: Array, u: Array) -> Array:
        y, v = x.T
        return np.stack([v, y - y**3 - 0.1 * v + u[:, 0]], axis=1)

    def reward(x: Array, u: Array) -> Array:
        return np.exp(-2 * (x[:, 0] - 1) ** 2 - 0.5 * x[:, 1] ** 2) - 0.1 * u[:, 0] ** 2

    return Problem(
        dynamics=dynamics,
        reward=reward,
        states=[Interval(-2.5, 2.5, "saturate"), Interval(-3, 3, "saturate")],
        controls=[Interval(-0.3, 0.3)],
        discount_rate=0.2,
        start=[(-1.5, 1.5), (-1, 1)],
        dt=dt,
        duration=15,
    )


class Course(NamedTuple):
    make: Callable[..., Any]  # the env or the problem, optionally at another dt
    mark: float  # the score to reach; if below 1, as a share of a fine grid's
    lead: float | None  # how many times sooner than the peer HJBPINN should reach it
    decisions: int  # PPO's budget, over which its learning rate falls to zero


COURSES = {
    "pendulum": Course(partial(gym.make, "Pendulum-CT-v0"), 0.98, 5, 1_000_000),
    "cart-pole": Course(partial(gym.make, "CartPole-CT-v0"), 5000, 2, 500_000),
    "swing-up": Course(partial(gym.make, "CartPoleSwingUp-CT-v0"), 3000, 5, 3_000_000),
    "acrobot": Course(partial(gym.make, "Acrobot-CT-v0"), 1900, 10, 2_500_000),
    # No agent's defaults were tuned on these two.
    "long pendulum, continuous": Course(
        partial(gym.make, "Pendulum-CT-v0", mass=0.7, length=1.5, continuous=True, dt=0.002),
        0.98,
        None,
        1_000_000,
    ),
    "double well, NumPy": Course(double_well, 0.98, None, 1_000_000),
}


def grid_score(name: str) -> dict[str, float]:
    env = COURSES[name].make()
    grid = agent_class("GridDP")(env, FINE_GRID).learn()
    return {"score": evaluate(grid, env, EPISODES, STARTS_SEED).score}


def in_points(marks: dict[str, float], options: argparse.Namespace) -> dict[str, float]:
    """Each course's mark as a score, with a fine grid solved for those that are shares."""
    shares = [name for name, mark in marks.items() if mark < 1]
    jobs = [Job("experiments.problems.courses:grid_score", {"name": name}) for name in shares]
    grids = zip(shares, results_of(jobs, options), strict=True)
    return marks | {name: marks[name] * grid["score"] for name, grid in grids}
