"""Small problems and agents that several test files use."""

import numpy as np

from ctrl_envs import Interval, Problem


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
