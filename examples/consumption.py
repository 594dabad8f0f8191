"""A household earns a wage, saves at interest, and may borrow only up to a limit."""

import matplotlib.pyplot as plt
import numpy as np

from ctrl_envs import Interval, Problem
from pinn_agent import HJBPINN

WAGE, INTEREST, IMPATIENCE, RISK_AVERSION, LIMIT = 1.0, 0.03, 0.05, 2.0, -2.0

household = Problem(
    dynamics=lambda a, c: WAGE + INTEREST * a - c,
    reward=lambda a, c: c ** (1 - RISK_AVERSION) / (1 - RISK_AVERSION),
    states=[Interval(LIMIT, 20)],  # the borrowing limit is a wall
    controls=[Interval(0.2, 4)],
    discount_rate=IMPATIENCE,
    names=["assets"],
)

if __name__ == "__main__":
    agent = HJBPINN(household, seed=0).learn()
    print(agent.check())

    # The Euler equation: until the limit binds, consumption grows at the rate (r - ρ) / γ.
    life = agent.simulate([10.0], duration=100)
    free = life.x[:, 0] > LIMIT + 1
    growth = np.polyfit(life.t[free], np.log(life.u[free, 0]), 1)[0]
    print(
        f"consumption grows at {growth:.4f}; theory: {(INTEREST - IMPATIENCE) / RISK_AVERSION:.4f}"
    )
    print(
        f"at the limit it is {agent.control([LIMIT])[0]:.3f}; income: {WAGE + INTEREST * LIMIT:.3f}"
    )

    agent.plot()
    life.plot()
    plt.show()
