"""A problem as a nonlinear programme for IPOPT, by multiple shooting."""

from enum import Enum
from weakref import WeakKeyDictionary

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.dynamics import Method, annuity, drift
from ctrl_envs.problem import Domain, FiniteControls, Problem

from .mixtures import relaxed
from .terms import Copies, Programme, Term

IPOPT = {
    "print_level": 0,
    "sb": "yes",
    "tol": 1e-7,
    "constr_viol_tol": 1e-10,  # the real run may be unstable, with its controls at their limits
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
WARM = {"warm_start_init_point": "yes", "mu_init": 1e-8}
WARM |= {f"warm_start_{a}_push": 1e-9 for a in ("bound", "slack_bound", "mult_bound")}
WARM |= {f"warm_start_{a}_frac": 1e-9 for a in ("bound", "slack_bound")}
FREE = np.array([[-np.inf], [np.inf]])  # as bounds


class Ending(Enum):
    """What the last state is worth: V, or one of the problem's payouts."""

    TAIL, EXIT, FINAL = range(3)


_terms: WeakKeyDictionary[Problem, dict[Ending | None, Term]] = WeakKeyDictionary()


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


def programme(
    problem: Problem, mesh: Array, stake: float, ending: Ending, tail: Array
) -> Programme:
    """The times of the nodes are mesh[0] + s · mesh[1]. Its cost is minus the return, over `stake`.

    The unknowns are each node's state z, in half-widths, followed by its control w, as shares of
    their range; and last s. Each interval's constraints are its join, the regions' levels at its
    end, and any mixture's sum.
    """
    terms, n, count = _terms.setdefault(problem, {}), problem.domain.size, mesh.shape[1] - 1
    interval = interval_of(problem)
    if ending not in terms:
        terms[ending] = _ending(problem, ending)
    stride, k = interval.depends.shape[1] - n - 1, np.arange(count)[:, None]
    unknowns = np.hstack([k * stride + np.arange(stride + n), 0 * k + count * stride + n])
    times = np.column_stack([np.full(count + 1, stake), *mesh])
    return Programme(
        Copies(interval, unknowns, np.hstack([times[:-1], times[1:]])),
        Copies(terms[ending], unknowns[-1:, -n - 1 :], np.append(times[-1], tail)[None]),
    )


def interval_of(problem: Problem) -> Term:
    """It is traced once."""
    if None not in (terms := _terms.setdefault(problem, {})):
        terms[None] = _interval(problem)
    return terms[None]


def _timing(problem: Problem, s: Array, p: Array) -> tuple[Array, Array]:
    """A node's time, and what a reward then adds to the programme's cost."""
    t = p[:, 1] + s * p[:, 2]
    return t, -np.exp(-problem.discount_rate * t) / p[:, 0]


def _interval(problem: Problem) -> Term:
    smooth, domain = smoothed(problem), problem.domain
    controls, n = smooth.control_set, domain.size

    def across(y: Array, p: Array) -> Array:
        z, w, after, s = np.hsplit(y, [n, -n - 1, -1])
        x, u = domain.middle + domain.half * z, controls.low + (controls.high - controls.low) * w
        (t, weight), (later, _) = (_timing(problem, s[:, 0], q) for q in np.hsplit(p, 2))
        reached, gain = move(smooth, x, u, later - t)
        end = smooth.domain.confine(domain.middle + domain.half * after)
        levels = (region(end) for region in problem.regions)
        sums = [w.sum(1) - 1] * isinstance(problem.control_set, FiniteControls)
        join = after - (reached - domain.middle) / domain.half
        return np.column_stack([weight * gain, join, *levels, *sums])

    return Term(across, 2 * n + controls.size + 1, 6)


def _ending(problem: Problem, ending: Ending) -> Term:
    domain, box, n = problem.domain, smoothed(problem).domain, problem.domain.size

    def worth(y: Array, p: Array) -> Array:
        z, weight = y[:, :-1], _timing(problem, y[:, -1], p)[1][:, None]
        if ending is Ending.TAIL:  # a quadratic model of V
            centre, v, slope, hessian = np.hsplit(p[:, 3:], [n, n + 1, 2 * n + 1])
            bend = (hessian.reshape(-1, n, n) * (z - centre)[:, None]).sum(2)
            return weight * (v + ((z - centre) * (slope + bend / 2)).sum(1, keepdims=True))
        paid = problem.payouts[ending is Ending.FINAL]
        return weight * (paid(box.confine(domain.middle + domain.half * z)) if paid else 0)

    return Term(worth, n + 1, 3 + (n + 1) ** 2)
