"""Describe two of Gymnasium's own envs as problems, then drive the unmodified envs."""

import gymnasium as gym
import numpy as np

from ctrl_envs import Angle, Interval, Problem
from pinn_agent import HJBPINN

pendulum = Problem(  # time is in seconds
    dynamics=lambda x, u: np.stack([x[:, 1], 15 * np.sin(x[:, 0]) + 3 * u[:, 0]], axis=1),
    cost=lambda x, u: x[:, 0] ** 2 + 0.1 * x[:, 1] ** 2 + 0.001 * u[:, 0] ** 2,
    states=[Angle(), Interval(-8, 8, "saturate")],
    controls=[Interval(-2, 2)],
    discount_rate=0.2,  # 0.99 for each step
    start=[(-np.pi, np.pi), (-1, 1)],
    dt=0.05,
    duration=10,
)

mountain_car = Problem(  # time is in steps
    dynamics=lambda x, u: np.stack([x[:, 1], 0.0015 * u[:, 0] - 0.0025 * np.cos(3 * x[:, 0])], 1),
    reward=lambda x, u: -0.1 * u[:, 0] ** 2,
    states=[Interval(-1.2, 0.45, ("saturate", "exit")), Interval(-0.07, 0.07, "saturate")],
    controls=[Interval(-1, 1)],
    discount_rate=0,
    exit_reward=lambda x: np.full(len(x), 100.0),
    start=[(-0.6, -0.4), (0, 0)],
    dt=1,
    duration=999,
)

# Each env's problem, and how a batch of its observations gives the states.
ENVS = {
    "Pendulum-v1": (pendulum, lambda o: np.stack([np.arctan2(o[:, 1], o[:, 0]), o[:, 2]], axis=1)),
    "MountainCarContinuous-v0": (mountain_car, lambda o: o),
}


def play(name, policy, episodes=100):
    """The mean return of a function from a batch of observations to their actions."""
    envs = gym.make_vec(name, episodes, "sync")
    observations, _ = envs.reset(seed=0)
    returns, running = np.zeros(episodes), np.ones(episodes, bool)
    while running.any():
        observations, rewards, terminated, truncated, _ = envs.step(policy(observations))
        returns += running * rewards
        running &= ~(terminated | truncated)
    return returns.mean()


def score(name, agent):
    return play(name, lambda observations: agent.predict(ENVS[name][1](observations))[0])


if __name__ == "__main__":
    for name, (problem, _) in ENVS.items():
        print(f"{name}: {score(name, HJBPINN(problem, seed=0).learn()):.1f} over 100 episodes")
