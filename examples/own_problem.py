"""Park a boat against a current, and check the network's answer against a grid's."""

import numpy as np

from baselines import GridDP
from ctrl_envs import Interval, Problem, evaluate
from pinn_agent import HJBPINN


def dynamics(x, u):
    _, speed = x.T
    through_water = speed - 0.5
    return np.stack([speed, u[:, 0] - through_water * abs(through_water)], axis=1)


def reward(x, u):
    return -(x[:, 0] ** 2) - 0.1 * u[:, 0] ** 2


boat = Problem(
    dynamics=dynamics,
    reward=reward,
    states=[Interval(-3, 3, "saturate"), Interval(-2, 2, "saturate")],
    controls=[Interval(-1, 1)],
    discount_rate=0.5,
    start=[(-2, 2), (-1, 1)],
)

if __name__ == "__main__":
    for agent in (HJBPINN(boat, seed=0).learn(), GridDP(boat).learn()):
        earned = evaluate(agent, boat).discounted_returns.mean()
        print(f"{type(agent).__name__}: V(2, 0) = {agent.value([2, 0]):.3f}, earns {earned:.3f}")
