"""The scales of a problem, and the form of its functions, as found by trying them."""

import math
from typing import Any

import numpy as np

from ctrl_envs.common import Array

from .controls import FiniteControls
from .equations import Equations
from .search import Form, pattern
from .stiffness import slow_speeds

CROSSINGS = 10  # of the box, which is as long as a task is expected to take
WALL_PENALTY = 2.0  # in spans of V per half-width pushed through
MAX_PACE = 1000  # times the clock's speed, which keeps a default episode to about 100,000 steps
MILD = 30  # times the slow speed: fast modes that cost little to follow, and are risky to skip
# A few parabolas find the best of a few controls, if f and r are this near to the closed form.
FEW_CONTROLS, MISFIT, BEND = 3, 0.02, 0.3
MAX_COUPLED = 64  # controls whose products are fitted, which takes time as the sixth power


class Scales:
    """
    Attributes:
        stiff: Whether some modes are too fast to follow. The other scales then leave them out.
        fast: Marks the coordinates that such modes move.
        mild: Whether they are only a little too fast.
        speed: Half-widths of the box that a typical state crosses in a unit of time.
        pace: The speed that a controller must keep up with. Fast modes count if they are mild,
            or are all that moves besides the clock, since they are then the whole problem.
        timescale: How long rewards matter for: until discounted, or until the task is done.
        rates: The lowest and highest reward rates met.
        payouts: The same for the rewards of ending, if there is an ending.
        span: About the most that those can make V vary by.
        wall_penalty: What it costs to push a half-width through a wall.
        steering: About the most that the control changes each coordinate's rate by.
        effort: The same for the reward rate.
        steers_noise: Whether it changes the diffusion.
        fading: Marks the ends of the padding at which noise dies away, so as not to meet a wall.
        form: What the Hamiltonian is as a function of u.
    """

    def __init__(self, problem: Equations) -> None:
        (x, u), domain, rng = problem.probes(), problem.domain, np.random.default_rng
        rho, r, moves = problem.discount_rate, problem.r(x, u), speeds(problem, x, u) / domain.half
        few = min(2**20 // domain.size**2, 128)
        slow = slow_speeds(problem.f, domain, x[-few:], u[-few:], rho)
        self.stiff, self.fast = slow is not None, np.array(False) if slow is None else slow == 0
        # Where the system mostly stands still, the median would say that it never moves.
        typical = float(np.median(moves.max(1)) or moves.max(1).mean())
        self.speed = max(typical if slow is None else float(slow.max()), rho)
        if not self.speed:
            raise ValueError("dynamics is zero everywhere, and no discount sets a time")
        alone = problem.horizon and slow is not None and not slow[:-1].any()
        self.mild = typical < MILD * self.speed
        most = MAX_PACE if alone or self.mild else 1
        self.pace = float(np.clip(typical, self.speed, most * self.speed))
        slowest = min(max(float(moves.mean(0).min()), self.speed / 30), self.speed)
        longest = min(1 / rho if rho else math.inf, problem.horizon or math.inf)
        self.timescale = min(CROSSINGS / slowest, longest)
        self.rates = float(r.min()), float(r.max())
        payouts = problem.payout(problem.sample_endings(rng(0), len(x)))
        self.payouts = (float(payouts.min()), float(payouts.max())) if len(payouts) else ()
        if problem.diffusion and domain.open.any():  # noise gets to the end of the padding
            r = np.append(r, problem.r(domain.sample_edges(rng(0), len(u), domain.open), u))
        # An ending is compared with staying for ever, or with no discount, for the timescale.
        self.span = float(np.ptp(np.append(r * self.timescale, self.payouts))) or 1.0
        self.wall_penalty = WALL_PENALTY * self.span
        x, u, others, controls = x[:512], u[:512], u[-512:], problem.control_set
        sides = rng(0).random(u.shape) < 0.5
        ends = [problem.f(x, np.where(s, controls.low, controls.high)) for s in (sides, ~sides)]
        between = problem.f(x, u) - problem.f(x, others)  # a heading's two ends are the same
        self.steering = abs(np.vstack([ends[0] - ends[1], between])).max(0)
        self.effort = float(abs(problem.r(x, u) - problem.r(x, others)).max())
        noises = [problem.sigma(x, v) for v in (u, others)] if problem.diffusion else [0, 0]
        self.steers_noise = not np.array_equal(*noises)
        # A continuous control that steers the noise would take free risks where that has faded.
        gambles = self.steers_noise and not isinstance(controls, FiniteControls)
        self.fading = domain.open & bool(problem.diffusion and not gambles)
        self.form = _form(problem, domain.sample_padded(rng(0), len(u)), u, self.steers_noise)


def speeds(problem: Equations, x: Array, u: Array) -> Array:
    """How fast each coordinate moves, (B, n). Noise counts as the drift that crosses as soon."""
    noise = (problem.sigma(x, u) ** 2).sum(2) / problem.domain.half if problem.diffusion else 0
    return abs(problem.f(x, u)) + noise


def _form(problem: Equations, x: Array, u: Array, steers_noise: bool) -> Form:
    """Fit a quadratic in u to f and r at each state, and test it at that state's own control."""
    controls, (count, m) = problem.control_set, u.shape
    if isinstance(controls, FiniteControls):
        return Form()
    middle, half = (controls.low + controls.high) / 2, (controls.high - controls.low) / 2
    x, u = (a[: min(count, max(2**24 // (m * m * x.shape[1]), 16))] for a in (x, u))
    z = (u - middle) / half

    def both(u: Array) -> Array:
        u = u + np.zeros_like(z)
        noise = [problem.covariance(x, u).reshape(len(x), -1)] if steers_noise else []
        return np.column_stack([*noise, problem.f(x, u), problem.r(x, u)])

    tolerance = 1e-6 * abs(true := both(u)).max(0)  # allows for float32
    # Noise that the control steers meets the edges in a way that has no closed form.
    kinds: Any = () if steers_noise else ("separable", "quadratic")
    nearly = False
    for kind in kinds[: 1 + (m <= MAX_COUPLED)]:
        points, (i, j), fit, *_ = pattern(m, kind)
        coefficients = np.tensordot(fit, [both(middle + half * point) for point in points], 1)
        terms = np.column_stack([np.ones(len(z)), z, z[:, i] * z[:, j]])
        misfit = abs(np.einsum("bk,kbc->bc", terms, coefficients) - true)
        slopes, bends = np.split(abs(coefficients[1:, :, :-1]), [m])
        if kind == "quadratic":
            hessian = np.zeros((len(x), m, m))
            hessian[:, i, j] = coefficients[1 + m :, :, -1].T
            if np.linalg.eigvalsh(hessian + hessian.mT).max() > 4 * tolerance[-1]:
                continue
            nearly = (misfit <= MISFIT * abs(true - coefficients[0]).max(0) + tolerance).all()
            nearly &= (bends <= BEND * slopes.max(0) + tolerance[:-1]).all()
        if (misfit <= tolerance).all() and (kind == "separable" or (bends <= tolerance[:-1]).all()):
            allowed = {(), *zip(range(m)), *zip(i, j, strict=True)}
            programs = problem.dynamics.program, problem.running.program
            found = (program and program.monomials(1) for program in programs)
            return Form(kind, all(terms is not None and terms <= allowed for terms in found))
    centre = both(middle)
    rises = sum(both(np.where(alone, u, middle)) - centre for alone in np.eye(m, dtype=bool))
    if (abs(centre + rises - true) <= tolerance).all():
        return Form("additive")
    return Form("nearly quadratic" if nearly and m <= FEW_CONTROLS else "general")
