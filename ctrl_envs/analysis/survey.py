"""What solvers take from the problem itself: where to look, and the scales of time and value."""

import copy
import functools
import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import (
    CROSSINGS,
    MAX_PACE,
    Domain,
    FiniteControls,
    Problem,
    Softened,
    jacobian_of,
    speeds,
)

from .features import Clock, Features
from .peaks import best_by, climb, switches
from .riccati import Riccati, riccati_near
from .turnpike import without_time

PROBES, PEAKS = 4096, 64
FROM_START, FROM_PEAKS = 0.3, 0.4  # shares of births; the rest are anywhere in the box
STRIDE = 0.05  # half-widths of the box that a typical state moves in a step
COARSE = 0.03  # and beyond which V is not linear enough to steer by
SOFTENING = 0.03  # and in the time to which stiff modes are slowed
STEADY = 0.7  # the longest step that does not ring, over the closed loop's shortest time
IN_PADDING = 0.5  # with noise, the share of the other births that may be there
WIDER = 16  # times the padding, which noise then seldom crosses
FINEST = 0.1  # the least refinement
SETTLING = 15  # crossings of the box, and time constants, to get to a turnpike and from it
TURN = 0.3  # the most that a step may be of the time in which the flow typically turns or grows
MAX_SEARCHED = 12  # controls that must be searched for together, at thousands of calls of f each


class Survey:
    """A fixed function of the problem, so it is recomputed on loading and never saved.

    Attributes:
        given: The user's problem.
        plant: The one to judge a policy on: the same, made well posed if it has no discount.
        problem: The one to solve: the same, with any stiff modes softened.
        peaks: States to aim for: on the target, or where the best reward rate is highest.
        best_rate: That rate.
        riccati: V near the peak, if the state can rest there and the problem is smooth; or None.
        top, bottom: The highest and lowest values that the rewards allow.
        spread: About how far below the top a typical state's value lies.
        rounding: A difference in value that is too small to mean anything.
        speed: Half-widths of the box that a typical state crosses in a unit of time.
        h: A time step in which a typical state moves a short way, under a random control.
        gait: The same under a good control, if one is known and it is gentler.
        stride: The same for exploring, which may be long enough to ring about the rest.
        refinement: The share of h that is short enough to resolve a small goal, or a pulse.
        extra_discount: What the discount rate lacks for V to settle in the time of the task.
        memory: 1/ρ, or with little or no discount, a time that is long enough to stand in for it.
        switches: Whether a continuous control jumps as ∇V varies.
        lead: The time until which a horizon is too far off to matter, which is often 0.
    """

    problem: Problem

    def __init__(self, problem: Problem) -> None:
        problem.verify(quick=True)
        self.given, m = problem, problem.control_set.size
        searched = problem.scales.form.kind == "general"
        if searched and m > MAX_SEARCHED and not isinstance(problem.control_set, FiniteControls):
            raise ValueError(
                f"the {m} controls interact, and solvers take at most {MAX_SEARCHED} such. More "
                "need f to be affine in u and r a concave quadratic, or each to act alone"
            )
        self.lead, self._waiting_rate = _wait(problem)
        if self.lead and problem.scales.pace > problem.scales.speed:
            # Nothing happens at the clock's pace, so the fast modes are the whole problem.
            problem = problem.variant(stiff=False, speed=problem.scales.pace)
        self._adopt(problem)
        problem, scales, rng = self.problem, problem.scales, np.random.default_rng(0)
        # Starts come first so that they win ties: a flat reward has no peaks of its own.
        x = np.concatenate([problem.sample_starts(rng, PEAKS), problem.sample(rng, PROBES)])
        u, rates = best_by(problem, Problem.r, x)
        best = np.argsort(-rates, kind="stable")[:PEAKS]
        self.peaks, u, heights = climb(problem, problem.r, x[best], u[best], rng)
        self.riccati = riccati_near(problem, self.peaks[heights.argmax()], u[heights.argmax()])
        if self.riccati and self.riccati.rate < heights.max() - 1e-9 * np.ptp(rates):
            self.riccati = None
        if self.riccati:  # Newton's method is exact, where in many dimensions the climb is rough
            near = abs(problem.domain.between(self.riccati.rest, self.peaks) / problem.domain.half)
            near = (near.max(1) < 0.1) | (heights < self.riccati.rate - 1e-3 * np.ptp(rates))
            near[heights.argmax()] = True
            self.peaks[near], u[near], heights[near] = self.riccati[:3]
        self.best_rate, self._summits = float(heights.max()), (self.peaks, u)
        self._shortfall = self.best_rate - float(rates.mean())
        # The goal's radius: the target's, or that at which the peak has half given way.
        if target := problem.target:
            self.peaks = rng.choice(target.surface, PEAKS)
            radius = np.ptp(target.surface / problem.domain.half, axis=0).max() / 2
        else:
            radius = self._falls_by(0.5, np.median)
        # The step suits the states that training visits. The whole box would make it far too short.
        slopes = speeds(problem, self.births(rng, PROBES), problem.control_set.sample(rng, PROBES))
        self.speed = self._typical(slopes)
        self.h, self._paces = STRIDE / self.speed, slopes.mean(0) + 1e-300
        if scales.stiff:  # the softened modes set the step, but not the speed
            self.speed, self.h = scales.speed, SOFTENING / scales.speed / 2
            if scales.mild:
                self.h = min(self.h, STRIDE / scales.pace)
        longest = self.h if scales.stiff else TURN / self._fastest_rate()
        self.h = self.gait = self.stride = min(self.h, longest)
        if self.riccati and self.riccati.fastest:
            gait = min(max(self.h, STRIDE / self._regulated_speed(self.riccati, rng)), longest)
            steady = STEADY / self.riccati.fastest
            self.h, self.gait = min(self.h, steady), min(gait, steady)
            self.stride = min(gait, 2 * steady)

        self.switches, finest = switches(problem), radius / 3 / STRIDE
        if self.switches and not scales.form.parabolic:
            # Half such a control may do little, so it acts in pulses, which must not overshoot.
            pulse = self.h * (problem.scales.steering / problem.domain.half).max() / 2
            finest = min(finest, 2 * COARSE / pulse)
        self.refinement = float(np.clip(finest, FINEST, 1))
        rho = problem.discount_rate
        self.memory = min(1 / rho if rho else math.inf, 10 * scales.timescale)
        # A difference in the reward rate that would change V by a ten-thousandth of its spread.
        self._slack = 1e-4 * self._shortfall + 1e-12 * abs(self.best_rate)
        self._slack *= scales.timescale / self.memory
        if not rho:
            self._without_discount()
        self._bound_values()
        if problem.horizon and self.lead:
            self._skip_the_wait(problem.horizon)
        rho = self.problem.discount_rate
        task = min(scales.timescale, (problem.horizon or math.inf) - self.lead)
        self.extra_discount = 1 / task - rho if rho * task < 0.999 else 0.0

    @property
    def rests(self) -> Array:
        """States, perhaps none, at which V is exactly `top`, since they can earn it by staying."""
        return self._equilibria if self._staying_is_best else self.peaks[:0]

    @functools.cached_property
    def longest_hold(self) -> float:
        """The longest control interval for which following ∇V will do.

        Such a controller may dither about its rest by one step, which is costly if the reward
        falls away sharply there. One that `switches` is eased, and so does not dither.
        """
        speed = min(self.speed, self.problem.scales.speed)
        if self.riccati and self.riccati.fastest:  # then it does not dither, but it may ring
            return min(2 * COARSE / speed, STEADY / 2 / self.riccati.fastest)
        sharp = self._falls_by(0.003, np.mean) if len(self.rests) and not self.switches else 1
        return min(COARSE * self.refinement * (1 + self.switches), sharp) / speed

    def features(self, clock: Clock | None = None) -> Features:
        """Inputs for a network."""
        scales = self.plant.scales
        # V hardly depends on a fast coordinate, yet the control multiplies that slope by its rate.
        faint = scales.fast & (scales.stiff or not clock)
        return Features(self.plant.domain, np.where(faint, SOFTENING, 1), clock)

    @functools.cached_property
    def clock(self) -> Clock | None:
        if not (horizon := self.problem.horizon):
            return None
        return Clock(*np.array([horizon, self.h, self.lead, self._waiting_rate]))

    def starts(self, rng: np.random.Generator, count: int) -> Array:
        """The problem's, less any wait on a turnpike, which would teach nothing."""
        x = self.problem.sample_starts(rng, count)
        return np.column_stack([x[:, :-1], x[:, -1].clip(min=self.lead)]) if self.lead else x

    def _skip_the_wait(self, horizon: float) -> None:
        """Solve only the last part of a long horizon."""
        domain = self.problem.domain
        self.problem = self.problem.variant(domain=Domain(domain.after(self.lead).axes, domain.box))
        self.peaks[:, -1] = self.lead + self.peaks[:, -1] * (1 - self.lead / horizon)

    @functools.cached_property
    def walled(self) -> Problem:
        """The problem for a controller that declines every exit."""
        domain = copy.copy(self.problem.domain)
        domain.walls, domain.endings = domain.walls | (domain.edges == "exit"), domain.terminal
        return self.problem.variant(domain=domain)

    @functools.cached_property
    def widened(self) -> Problem:
        """The plant with far more padding, if its functions make sense there."""
        plant, domain = self.plant, self.plant.domain
        padding = WIDER * abs(domain.box - domain.region) / domain.half
        with suppress(ValueError):
            return plant.variant(domain=plant.tried_on(domain.padded(padding), plant.probes()[1]))
        return plant

    @property
    def level(self) -> float:
        """About the value of a good state.

        It is the top, unless the best reward cannot be kept up, as when it means spending capital.
        """
        rho = self.problem.discount_rate
        if self.riccati and rho and self._staying_is_best:
            return self.top - self.riccati.noise / rho
        if (horizon := self.problem.horizon) and self.best_rate > 0 and not self.lead:
            unsteady = self.best_rate - max(float(self._steadiest[1].max()), 0)
            return self.top - unsteady * min(1 / rho if rho else horizon, horizon)
        if self.problem.can_end or not rho or len(self.rests):
            return self.top - max(self.best_rate, 0) * self.lead
        return float(self._steadiest[1].max()) / rho

    @functools.cached_property
    def _steadiest(self) -> tuple[Array, Array]:
        """States that earn most while hardly moving, and the rates that they earn."""
        problem, rates = self.problem, self.problem.scales.rates

        def less_motion(x: Array, u: Array) -> Array:
            motion = ((problem.f(x, u) / self._paces) ** 2).sum(1)
            return problem.r(x, u) - (np.ptp(rates) or abs(rates[0]) or 1) * motion

        x, _, steady = climb(problem, less_motion, *self._summits, np.random.default_rng(0))
        return x, np.where(problem.is_over(x), -np.inf, steady)

    @functools.cached_property
    def _equilibria(self) -> Array:
        """Those at which the best rate can be held."""
        if self.problem.diffusion:
            return self.peaks[:0]
        if self.riccati:
            return self.peaks[self.problem.r(*self._summits) >= self.riccati.rate]
        x, steady = self._steadiest
        lost = self.best_rate - steady
        # In many dimensions the climb ends short, and with no discount some anchor is needed.
        nearly = not self.problem.discount_rate and lost.min() < 1e-3 * self._shortfall
        return x[lost <= max(self._slack, lost.min() if nearly else 0)]

    def births(self, rng: np.random.Generator, count: int) -> Array:
        """States that matter: at the start, near a peak, or anywhere."""
        problem, which = self.problem, rng.random((count, 1))
        near = problem.domain.confine(self.around(self.peaks, rng, count))
        usable = (which < FROM_START + FROM_PEAKS) & ~problem.is_taken(near)[:, None]
        x = self.dispersed(rng, np.where(usable, near, problem.sample(rng, count)))
        return np.asfortranarray(np.where(which < FROM_START, self.starts(rng, count), x))

    def around(self, centres: Array, rng: np.random.Generator, count: int) -> Array:
        """At every scale of distance. They may lie outside the box, or in a set."""
        domain, radius = self.problem.domain, 10 ** rng.uniform(-2, -0.3, (count, 1))
        offsets = radius * domain.half * rng.uniform(-1, 1, (count, domain.size))
        return rng.choice(centres, count) + offsets

    def dispersed(self, rng: np.random.Generator, x: Array) -> Array:
        """With noise, V all over the padded box bears on V here, so some states are moved there."""
        if not self.problem.diffusion:
            return x
        moved = rng.random((len(x), 1)) < IN_PADDING
        return np.where(moved, self.problem.domain.sample_padded(rng, len(x)), x)

    def _adopt(self, plant: Problem) -> None:
        self.plant, self.problem, scales = plant, plant, plant.scales
        if scales.stiff:
            controls = plant.control_set
            about = (controls.low + controls.high) / 2 if scales.form.closed else None
            slowed = Softened(plant.f, plant.domain, SOFTENING / scales.speed, about)
            self.problem = plant.variant(dynamics=slowed, stiff=False)

    def _typical(self, slopes: Array) -> float:
        """The speed that stands for these sizes of f, (B, n)."""
        problem = self.problem
        median = float(np.median((slopes / problem.domain.half).max(1)))
        return max(median, problem.scales.speed / 30, problem.discount_rate)

    def _regulated_speed(self, local: Riccati, rng: np.random.Generator) -> float:
        """Under the Riccati controller, which may use a small part of generous limits."""
        problem, controls, x = self.problem, self.problem.control_set, self.births(rng, PROBES)
        u = local.control - problem.domain.between(local.rest, x) @ local.k.T
        return self._typical(speeds(problem, x, u.clip(controls.low, controls.high)))

    def _fastest_rate(self) -> float:
        """Of f's modes, at a typical state. One that grows from near zero hardly moves at first."""
        problem, rng = self.problem, np.random.default_rng(0)
        x = self.births(rng, min(2**20 // problem.domain.size**2, 128))
        u = problem.control_set.sample(rng, len(x))
        jacobian = jacobian_of(problem.f, problem.domain, x, u)
        return float(np.median(abs(np.linalg.eigvals(jacobian)).max(1))) + 1e-300

    def _highest_payout(self) -> float:
        """At the horizon. Samples alone would miss the peak of a steep one."""
        problem = self.problem

        def final(x: Array, _: Array) -> Array:
            return problem.payout(np.column_stack([x[:, :-1], np.full(len(x), problem.horizon)]))

        return float(climb(problem, final, *self._summits, np.random.default_rng(0))[2].max())

    def _falls_by(self, share: float, average: Callable[..., Array]) -> float:
        """How far from a peak, in half-widths, the best rate has lost this share of its lead."""
        lead = max(self._shortfall, 1e-6 * np.ptp(self.problem.scales.rates))
        domain, radii = self.problem.domain, np.append(0, np.geomspace(0.001, 1, 31))
        ways = np.random.default_rng(0).standard_normal(self.peaks.shape)
        ways *= domain.half / np.linalg.norm(ways, axis=1, keepdims=True)
        x = domain.confine(self.peaks + radii[:, None, None] * ways).reshape(-1, domain.size)
        rates = best_by(self.problem, Problem.r, x)[1].reshape(len(radii), -1)
        return float(radii[average(rates[0] - rates, 1) > share * lead].min(initial=1))

    def _without_discount(self) -> None:
        """Make the problem well posed, or say why it cannot be."""
        problem, free = self.plant, abs(self.best_rate) <= self._slack
        if not problem.can_end and len(self._equilibria):
            # V is then what is lost on the way to rest.
            rates = tuple(rate - self.best_rate for rate in problem.scales.rates)
            self._adopt(problem.variant(offset=self.best_rate, rates=rates))
            self.best_rate = 0.0
        elif not problem.can_end or (self.best_rate > self._slack and len(self._equilibria)):
            held = "can be earned for ever" if problem.can_end else "cannot be held at rest"
            held += " against the noise" * bool(problem.diffusion)
            raise ValueError(
                f"with discount_rate=0 the return is infinite: the best reward rate, "
                f"{self.best_rate:.3g}, {held}. Give a discount_rate or a horizon"
            )
        elif free:
            self.best_rate = 0.0
            if max(problem.scales.payouts) > 0 and not problem.horizon:
                # Waiting is free, so nothing else would make the controller collect its reward.
                self._adopt(problem.variant(discount_rate=1 / problem.duration))

    def _bound_values(self) -> None:
        problem, scales, rho = self.problem, self.problem.scales, self.problem.discount_rate
        longest = min(1 / rho if rho else math.inf, problem.horizon or math.inf)
        worst, staying = (r * longest if r else 0.0 for r in (scales.rates[0], self.best_rate))
        low, high = scales.payouts or (math.inf, -math.inf)
        if problem.horizon:  # it must end, so rewards and a payout add up
            self.top, staying = max(high, self._highest_payout()) + max(staying, 0), -math.inf
        elif math.isinf(staying):
            self.top, staying = high + max(self.best_rate, 0) * scales.timescale, -math.inf
        else:
            self.top = max(staying, high)
        self.bottom = min(worst, 0) + min(low, 0) if problem.horizon or not rho else min(worst, low)
        if problem.domain.walls.any() or problem.obstacle:
            self.bottom = -math.inf
        self.rounding = 1e-12 * max(abs(self.top), abs(scales.rates[0]) * self.memory)
        self._staying_is_best = staying >= self.top - self.rounding
        # A typical shortfall in reward, suffered for ten crossings of the box or until discounted.
        running = abs(rho * self.top - self.best_rate) + self._shortfall
        running *= min(longest, CROSSINGS / self.speed)
        ending = high - low if problem.can_end else 0
        whole = self.top - min(scales.rates[0] * self.memory, low)
        running *= running > self.rounding
        self.spread = float(max(running, ending) or whole or 1)


def _wait(problem: Problem) -> tuple[float, float]:
    """How long the best path waits for a horizon at a smooth peak of the reward, and that rate."""
    horizon, scales = problem.horizon or 0, problem.scales
    # At the most pace, even the env's steps are too long to follow the motion.
    if horizon * scales.pace > SETTLING and scales.pace < MAX_PACE * scales.speed:
        with suppress(ValueError):  # if the best reward cannot be held
            if (timeless := without_time(problem)) and (local := Survey(timeless).riccati):
                pace = min(local.slowest, CROSSINGS / timeless.scales.timescale)
                return max(horizon - SETTLING / pace, 0), local.rate
    return 0, 0
