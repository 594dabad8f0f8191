"""Small problems and agents that several test files use."""

import numpy as np

from ctrl_envs import Interval, Problem
from ctrl_envs.problem.controls import control_set
from ctrl_envs.problem.search import Form


def line(edge="wall", **changes):
    """dx/dt = u on [0, 1], paying x."""
    parts = {
        "dynamics": lambda x, u: u,
        "reward": lambda x, u: x[:, 0],
        "states": [Interval(0, 1, edge)],
        "controls": [Interval(-1, 1)],
        "discount_rate": 1,
    }
    return Problem(**parts | changes)


def lq(**changes):
    """dx/dt = u on [-1, 1], at a cost of x² + u². V is lq_gain() x²."""
    parts = {
        "dynamics": lambda x, u: u,
        "cost": lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2,
        "states": [Interval(-1, 1)],
        "controls": [Interval(-2, 2)],
        "discount_rate": 0.5,
    }
    return Problem(**parts | changes)


def lq_gain(effort=1):
    """The P of V = Px², when u² costs this much: the root of P² / effort + ρP = 1."""
    return effort * (np.sqrt(0.25 + 4 / effort) - 0.5) / 2


def maximise(score, axes, kind="general"):
    """For one state that does not matter."""
    return control_set(axes).maximise(lambda x, u: score(u), Form(kind), np.zeros((1, 1)))


class Constant:
    """Always takes one action."""

    def __init__(self, action):
        self.action = action

    def predict(self, observation, deterministic=False):
        return np.array([self.action] * len(observation)), None


def run_episode(env, policy, **reset):
    """Returns an episode's return and its number of steps."""
    x, _ = env.reset(**reset)
    total, steps, over = 0.0, 0, False
    while not over:
        x, reward, terminated, truncated, _ = env.step(policy(x))
        total, steps, over = total + reward, steps + 1, terminated or truncated
    return total, steps
