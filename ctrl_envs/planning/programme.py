"""A problem as a nonlinear programme for IPOPT, by multiple shooting. It is built once."""

from typing import Any
from weakref import WeakKeyDictionary

import casadi
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler.on_casadi import in_casadi
from ctrl_envs.dynamics import Method, annuity, drift
from ctrl_envs.problem import Domain, FiniteControls, Problem

from .mixtures import relaxed

IPOPT = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-7,
    "constr_viol_tol": 1e-10,  # the real run is open loop, and may be unstable
    "max_iter": 150,
    "mu_init": 1e-4,  # the default barrier would push the guess off its route
    "bound_push": 1e-3,
    "bound_frac": 1e-3,
    "bound_mult_init_method": "mu-based",
    # The matrices are small and banded, so MUMPS's precautions cost more than they save.
    "min_refinement_steps": 0,
    "mumps_permuting_scaling": 0,
    "mumps_scaling": 0,
    "mumps_pivot_order": 0,
}
FREE = np.array([[-np.inf], [np.inf]])  # as bounds
TAIL, EXIT, FINAL = range(3)  # what the last state is worth

_solvers: WeakKeyDictionary[Problem, dict[int, casadi.Function]] = WeakKeyDictionary()


def smoothed(problem: Problem) -> Problem:
    """With mixtures for any choices. Walls are constraints, and clipping would only add kinks."""
    domain, controls = problem.domain, problem.control_set
    problem = relaxed(problem, controls.table) if isinstance(controls, FiniteControls) else problem
    box = np.where(domain.edges == "saturate", domain.box, FREE)
    return problem.variant(domain=Domain(domain.axes, box))


def move(problem: Problem, x: Array, u: Array, h: Array) -> tuple[Array, Array]:
    """Where a step leads, with no angle wrapped, and what it earns."""
    y, rate = drift(problem, x, u, h, Method.RK4)
    return y.clip(*problem.domain.box), annuity(problem.discount_rate, h) * rate


def solver_for(problem: Problem, count: int) -> casadi.Function:
    """For `count` intervals.

    The unknowns are the states z, in half-widths; the controls w, as shares of their range; and s,
    which stretches time. The constraints are the joins, the regions' levels and any mixtures' sums.
    """
    if count in (built := _solvers.setdefault(problem, {})):
        return built[count]
    smooth = smoothed(problem)
    domain, controls = problem.domain, smooth.control_set
    n, m, symbol = domain.size, controls.size, casadi.MX.sym

    def interval(z: Array, w: Array, h: Array) -> tuple[Array, ...]:
        x, u = domain.middle + domain.half * z, controls.low + (controls.high - controls.low) * w
        y, gain = move(smooth, x, u, h)
        return (y - domain.middle) / domain.half, gain

    def at(z: Array) -> tuple[Array, ...]:
        x = smooth.domain.confine(domain.middle + domain.half * z)
        payouts = (paid(x)[:, 0] if paid else np.zeros(1) for paid in problem.payouts)
        return *payouts, *(region(x) for region in problem.regions)

    z, w, s = symbol("z", n, count + 1), symbol("w", m, count), symbol("s")
    fixed, stretching = symbol("fixed", 1, count + 1), symbol("stretching", 1, count + 1)
    kind, stake, centre = symbol("kind"), symbol("stake"), symbol("centre", n)
    v, p, hessian = symbol("v"), symbol("p", n), symbol("hessian", n, n)
    t = fixed + s * stretching
    weights = casadi.exp(-problem.discount_rate * t)
    steps = in_casadi(interval, (n,), (m,), ()).expand().map(count)(z[:, :-1], w, casadi.diff(t))
    node, d = in_casadi(at, (n,)).expand(), z[:, -1] - centre
    last = node(z[:, -1])
    paid = casadi.if_else(kind == EXIT, last[0], last[1])
    worth = casadi.if_else(kind == TAIL, v + d.T @ (p + hessian @ d / 2), paid)
    levels = [node.map(count)(z[:, 1:])[2:, :]] if problem.regions else []
    totals = [casadi.sum1(w) - 1] if isinstance(problem.control_set, FiniteControls) else []
    programme: Any = {
        "x": casadi.veccat(z, w, s),
        "p": casadi.veccat(fixed, stretching, kind, stake, centre, v, p, hessian),
        "f": -(steps[n, :] @ weights[:-1].T + weights[-1] * worth) / stake,
        "g": casadi.veccat(z[:, 1:] - steps[:n, :], *levels, *totals),
    }
    options: Any = {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False}
    built[count] = casadi.nlpsol("plan", "ipopt", programme, options | {"ipopt": IPOPT})
    return built[count]
