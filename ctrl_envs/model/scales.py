"""The scales of a problem, and the form of its functions, as found by trying them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.controls import FiniteControls
from ctrl_envs.model.search import Form, pattern
from ctrl_envs.model.stiffness import slow_speeds

if TYPE_CHECKING:
    from ctrl_envs.model.problem import Problem

CROSSINGS = 10  # of the box, which is as long as a task is expected to take
WALL_PENALTY = 2.0  # in spans of V per half-width pushed through


class Scales:
    """
    Attributes:
        stiff: Whether some modes are too fast to follow. The other scales then leave them out.
        fast: Marks the coordinates that such modes move.
        speed: Half-widths of the box that a typical state crosses in a unit of time.
        timescale: How long rewards matter for: until discounted, or until the task is done.
        rates: The lowest and highest reward rates met.
        payouts: The same for the rewards of ending, if there is an ending.
        wall_penalty: What it costs to push a half-width through a wall.
        form: What r + p·f is as a function of u.
    """

    def __init__(self, problem: "Problem", x: Array, u: Array, payouts: Array) -> None:
        rho, r = problem.discount_rate, problem.r(x, u)
        moves = abs(problem.f(x, u) / problem.domain.half)
        slow = slow_speeds(problem.f, problem.domain, x[-128:], u[-128:], rho)
        self.stiff, self.fast = slow is not None, np.array(False) if slow is None else slow == 0
        # Where the system mostly stands still, the median would say that it never moves.
        typical = float(np.median(moves.max(1)) or moves.max(1).mean())
        self.speed = max(typical if slow is None else float(slow.max()), rho)
        if not self.speed:
            raise ValueError(
                "dynamics is zero everywhere, and with no discount nothing sets a time"
            )
        slowest = max(float(moves.mean(0).min()), self.speed / 30)
        self.timescale = min(
            CROSSINGS / min(slowest, self.speed),
            1 / rho if rho else math.inf,
            problem.horizon or math.inf,
        )
        self.rates = float(r.min()), float(r.max())
        self.payouts = (float(payouts.min()), float(payouts.max())) if len(payouts) else ()
        # An ending is compared with staying for ever, or with no discount, for the timescale.
        staying = np.array(self.rates) * self.timescale
        span = np.ptp(np.append(staying, self.payouts))
        self.wall_penalty = WALL_PENALTY * (float(span) or 1.0)
        self.form = _form(problem, x[:512], u[:512])


def _form(problem: "Problem", x: Array, u: Array) -> Form:
    """Fit a quadratic in u to f and r at each state, and test it at that state's own control."""
    controls, m = problem.control_set, u.shape[1]
    if isinstance(controls, FiniteControls):
        return "general"
    middle, half = (controls.low + controls.high) / 2, (controls.high - controls.low) / 2
    z = (u - middle) / half

    def both(u: Array) -> Array:
        return np.column_stack([problem.f(x, u), problem.r(x, u)])

    forms: tuple[Form, ...] = "separable", "quadratic"
    for form in forms:
        points, (i, j), fit, *_ = pattern(m, form)
        levels = np.array([both(np.tile(middle + half * point, (len(x), 1))) for point in points])
        coefficients = np.tensordot(fit, levels, 1)
        terms = np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])
        tolerance = 1e-6 * abs(levels).max((0, 1))  # allows for float32
        if (abs(np.einsum("bk,kbc->bc", terms, coefficients) - both(u)) > tolerance).any():
            continue
        if form == "separable":
            return form
        hessian = np.zeros((len(x), m, m))
        hessian[:, i, j] = coefficients[1 + m :, :, -1].T
        affine = (abs(coefficients[1 + m :, :, :-1]) <= tolerance[:-1]).all()
        if affine and np.linalg.eigvalsh(hessian + hessian.mT).max() <= 4 * tolerance[-1]:
            return form
    return "general"
