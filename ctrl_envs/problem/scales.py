"""The scales of a problem, and the form of its functions, as found by trying them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.numerics.search import CLOSED, Form, pattern
from ctrl_envs.problem.controls import FiniteControls
from ctrl_envs.problem.stiffness import slow_speeds

if TYPE_CHECKING:
    from ctrl_envs.problem.problem import Problem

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
        steering: About the most that the control changes each coordinate's rate by.
        steers_noise: Whether it changes the diffusion.
        form: What the Hamiltonian is as a function of u.
        searches_freely: Whether the search for its maximum has no fixed length, and so no trace.
    """

    def __init__(self, problem: "Problem", x: Array, u: Array, payouts: Array) -> None:
        rho, r = problem.discount_rate, problem.r(x, u)
        moves = speeds(problem, x, u) / problem.domain.half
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
        domain = problem.domain
        padded = (
            domain.sample_edges(np.random.default_rng(0), len(u), domain.open)
            if problem.diffusion and domain.open.any()
            else x
        )
        staying = np.append(r, problem.r(padded, u)) * self.timescale
        span = np.ptp(np.append(staying, self.payouts))
        self.wall_penalty = WALL_PENALTY * (float(span) or 1.0)
        x, u, others = x[:512], u[:512], u[-512:]
        self.steering = _steering(problem, x)
        noises = [problem.sigma(x, v) for v in (u, others)] if problem.diffusion else [0, 0]
        self.steers_noise = not np.array_equal(*noises)
        self.form = _form(problem, x, u, self.steers_noise)
        coupled = self.form == "general" and not isinstance(problem.control_set, FiniteControls)
        self.searches_freely = coupled and problem.control_set.size > 1


def speeds(problem: "Problem", x: Array, u: Array) -> Array:
    """How fast each coordinate moves, (B, n). Noise counts as the drift that crosses as soon."""
    drift = abs(problem.f(x, u))
    if not problem.diffusion:
        return drift
    return drift + (problem.sigma(x, u) ** 2).sum(2) / problem.domain.half


def _steering(problem: "Problem", x: Array) -> Array:
    controls = problem.control_set
    sides = np.random.default_rng(0).random((len(x), controls.size)) < 0.5
    one, other = (problem.f(x, np.where(s, controls.low, controls.high)) for s in (sides, ~sides))
    return abs(one - other).max(0)


def _form(problem: "Problem", x: Array, u: Array, steers_noise: bool) -> Form:
    """Fit a quadratic in u to f and r at each state, and test it at that state's own control."""
    controls, m = problem.control_set, u.shape[1]
    if isinstance(controls, FiniteControls):
        return "general"
    middle, half = (controls.low + controls.high) / 2, (controls.high - controls.low) / 2
    z = (u - middle) / half

    def both(u: Array) -> Array:
        parts = [problem.f(x, u), problem.r(x, u)]
        if steers_noise:
            sigma = problem.sigma(x, u)
            parts.insert(0, (sigma @ sigma.mT).reshape(len(x), -1))
        return np.column_stack(parts)

    tolerance = 1e-6 * abs(both(u)).max(0)  # allows for float32
    # Noise that the control steers meets the edges in a way that has no closed form.
    for form in () if steers_noise else CLOSED:
        points, (i, j), fit, *_ = pattern(m, form)
        levels = np.array([both(np.tile(middle + half * point, (len(x), 1))) for point in points])
        coefficients = np.tensordot(fit, levels, 1)
        terms = np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])
        if (abs(np.einsum("bk,kbc->bc", terms, coefficients) - both(u)) > tolerance).any():
            continue
        if form == "separable":
            return form
        hessian = np.zeros((len(x), m, m))
        hessian[:, i, j] = coefficients[1 + m :, :, -1].T
        affine = (abs(coefficients[1 + m :, :, :-1]) <= tolerance[:-1]).all()
        if affine and np.linalg.eigvalsh(hessian + hessian.mT).max() <= 4 * tolerance[-1]:
            return form
    centre = both(np.tile(middle, (len(x), 1)))
    rises = sum(both(np.where(alone, u, middle)) - centre for alone in np.eye(m, dtype=bool))
    return "general" if (abs(centre + rises - both(u)) > tolerance).any() else "additive"
