"""One start's optimal control problem as a nonlinear programme, by multiple shooting."""

import math
from typing import Any

import casadi
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.dynamics import Method, annuity
from ctrl_envs.systems.regulator import Regulator
from experiments.accuracy.larger.guesses import Plan

IPOPT = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-4,
    "max_iter": 80,  # a guess that needs more seldom leads anywhere good
    "mu_init": 1e-3,  # the default barrier would outweigh an interval's reward
    # The matrices are small and banded, so MUMPS's precautions cost more than they save.
    "min_refinement_steps": 0,
    "mumps_permuting_scaling": 0,
    "mumps_scaling": 0,
    "mumps_pivot_order": 0,
}
WARM = {
    "tol": 1e-7,
    "mu_init": 1e-5,
    "bound_push": 1e-3,
    "bound_frac": 1e-3,
    "bound_mult_init_method": "mu-based",
}


class Shooting:
    """Maximise the episode's discounted return within the box, on the mesh t, with IPOPT.

    Each interval is a step like the env's. So on a mesh of every dt, the return is the env's own.
    """

    def __init__(self, system: Regulator, t: Array, warm: bool = False, **more: Any) -> None:
        """`warm` is for guesses that are nearly optimal already. `more` is for `nlpsol`."""
        problem, count = system.problem(), len(t) - 1
        domain, controls, rho = problem.domain, problem.control_set, problem.discount_rate
        x, u = casadi.MX.sym("x", domain.size, count + 1), casadi.MX.sym("u", controls.size, count)
        easy, h = casadi.MX.sym("easy"), np.diff(t)
        ends, rates = _step(system).map(count)(x[:, :-1], u, h[None], easy)
        programme = {
            "x": casadi.veccat(x, u),
            "p": easy,
            "f": -rates @ (np.exp(-rho * t[:-1]) * annuity(rho, h)),
            "g": casadi.vec(ends - x[:, 1:]),
        }
        options: dict[str, Any] = {
            "expand": True,
            "print_time": False,
            "ipopt": IPOPT | (WARM if warm else {}),
        }
        self.t, self._solver = t, casadi.nlpsol("shooting", "ipopt", programme, options | more)
        box = np.where(domain.periodic, [[-np.inf], [np.inf]], [domain.low, domain.high])
        self._bounds = np.hstack(
            [np.tile(box, count + 1), np.tile([controls.low, controls.high], count)]
        )

    def solve(self, guess: Plan, easy: bool = False) -> Plan:
        """The local optimum that `guess` leads to, from its first state.

        With `easy`, the reward is -D less the control cost, whose slope never dies away.
        """
        t, x, u, _ = guess.on(self.t)
        low, high = bounds = self._bounds.copy()
        bounds[:, : x.shape[1]] = x[0]
        found = self._solver(x0=np.append(x, u), p=easy, lbx=low, ubx=high, lbg=0, ubg=0)
        states, controls = np.split(found["x"].full().ravel(), [x.size])
        value = -float(found["f"]) if self._solver.stats()["success"] else -math.inf
        return Plan(t, states.reshape(x.shape), controls.reshape(u.shape), value)


def _step(system: Regulator) -> casadi.Function:
    """The state after holding u for a time h, and the mean reward rate on the way."""
    x, u = casadi.SX.sym("x", len(system.goal)), casadi.SX.sym("u", len(system.hover))
    h, easy = casadi.SX.sym("h"), casadi.SX.sym("easy")
    slope = move = mean = 0
    nodes, weights = Method.RK4.value
    for node, weight in zip(nodes, np.divide(weights, sum(weights)), strict=True):
        stage = casadi.vertsplit(x + node * h * slope)
        slope = casadi.vertcat(*system.dynamics(stage, u, casadi))
        gentle = -system.squared_distance(stage, casadi) - system.control_cost(u)
        move += weight * h * slope
        mean += weight * (easy * gentle + (1 - easy) * system.rate(stage, u, casadi))
    return casadi.Function("step", [x, u, h, easy], [x + move, mean], {"cse": True})
