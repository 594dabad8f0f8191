"""Use V as the terminal cost of your own MPC, which then needs only a short horizon."""

import casadi
import numpy as np

from ctrl_envs import Interval, Problem
from pinn_agent import HJBPINN

RHO, DT, STEPS = 0.2, 0.05, 5


def rates(position, speed, force):
    """A Van der Pol oscillator."""
    return [speed, (1 - position**2) * speed - position + force]


def cost(position, speed, force):
    return position**2 + 0.1 * force**2


def step(x, u):
    """The midpoint rule: the next state, and the cost on the way."""
    middle = x + DT / 2 * casadi.vertcat(*rates(x[0], x[1], u))
    return x + DT * casadi.vertcat(*rates(middle[0], middle[1], u)), DT * cost(*middle.nz, u)


def mpc(terminal_cost):
    """A function from the state to the first control of the best few."""
    opti = casadi.Opti()
    start, u = opti.parameter(2), opti.variable(STEPS)
    x, total = start, 0
    for k in range(STEPS):
        x, spent = step(x, u[k])
        total += np.exp(-RHO * k * DT) * spent
    opti.minimize(total + np.exp(-RHO * STEPS * DT) * terminal_cost(x))
    opti.subject_to(opti.bounded(-1, u, 1))
    opti.solver("ipopt", {"print_time": False}, {"print_level": 0, "sb": "yes"})
    return opti.to_function("mpc", [start], [u[0]])


def run(controller, x):
    total = 0
    for t in np.arange(0, 15, DT):
        x, spent = step(x, controller(x))
        total += np.exp(-RHO * t) * float(spent)
    return total


oscillator = Problem(
    dynamics=lambda x, u: np.stack(rates(*x.T, *u.T), axis=1),
    cost=lambda x, u: cost(*x.T, *u.T),
    states=[Interval(-3, 3, "open")] * 2,
    controls=[Interval(-1, 1)],
    discount_rate=RHO,
    start=[(-1.5, 1.5)] * 2,
)

if __name__ == "__main__":
    agent, start = HJBPINN(oscillator, seed=0).learn(), [1.0, 1.0]
    print(f"with no terminal cost: {run(mpc(lambda x: 0), casadi.DM(start)):.3f}")
    print(f"with V: {run(mpc(agent.to_casadi()), casadi.DM(start)):.3f}")
    print(f"the best plan: {agent.plan(start).value:.3f}")
