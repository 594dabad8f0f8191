"""What solvers take from the problem itself: where to look, and the scales of time and value."""

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.problem import Problem

PROBES, PEAKS = 4096, 64
FROM_START, FROM_PEAKS = 0.3, 0.4  # shares of births; the rest are anywhere in the box
STRIDE = 0.05  # half-widths of the box that a typical state moves in a step


class Survey:
    """A fixed function of the problem, so it is recomputed on loading and never saved.

    Attributes:
        peaks: States at which the best reward rate is highest.
        best_rate: That rate.
        top: The highest value that the rewards allow.
        spread: About how far below the top a typical state's value lies.
        rounding: A difference in value that is too small to mean anything.
        speed: Half-widths of the box that a typical state crosses in a unit of time.
        h: A time step in which a typical state moves a short way.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, rng, rho = problem, np.random.default_rng(0), problem.discount_rate
        domain = problem.domain
        # Starts come first so that they win ties: a flat reward has no peaks of its own.
        x = np.concatenate([problem.sample_starts(rng, PEAKS), domain.sample(rng, PROBES)])
        rates = self._best_rates(x)
        self.peaks = x[np.argsort(-rates, kind="stable")[:PEAKS]]
        heights = self._best_rates(self.peaks)
        for radius in np.geomspace(0.3, 1e-3, 100):
            moved = domain.confine(rng.normal(self.peaks, radius * domain.half))
            new = self._best_rates(moved)
            self.peaks[new > heights], heights = moved[new > heights], np.maximum(new, heights)
        self.best_rate = float(heights.max())

        # The step suits the states that training visits. The whole box would make it far too short.
        slopes = problem.f(self.births(rng, PROBES), problem.control_set.sample(rng, PROBES))
        self.speed = speed = max(float(np.median(abs(slopes / domain.half).max(1))), rho)
        self.h = STRIDE / speed

        low, high = problem.value_bounds
        self.top = max(high, self.best_rate / rho)
        # A typical shortfall in reward, suffered for ten crossings of the box or until discounted.
        running = (rho * self.top - rates.mean()) * min(1 / rho, 10 / speed)
        ending = 0.0
        if domain.endings.any():
            ending = np.ptp(problem.payout(domain.sample_edges(rng, PROBES, domain.endings)))
        self.rounding = 1e-12 * max(abs(self.top), abs(low))
        self.spread = float(max(running * (running > self.rounding), ending) or self.top - low or 1)

    def births(self, rng: np.random.Generator, count: int) -> Array:
        """States to learn from: at the start, near a peak, or anywhere."""
        problem, domain = self.problem, self.problem.domain
        which, radius = rng.random((count, 1)), 10 ** rng.uniform(-2, -0.3, (count, 1))
        offsets = radius * domain.half * rng.uniform(-1, 1, (count, domain.size))
        near_peak = domain.confine(rng.choice(self.peaks, count) + offsets)
        x = np.where(which < FROM_START + FROM_PEAKS, near_peak, domain.sample(rng, count))
        return np.asfortranarray(np.where(which < FROM_START, problem.sample_starts(rng, count), x))

    def _best_rates(self, x: Array) -> Array:
        def rates(u: Array) -> Array:
            flat = self.problem.r(np.tile(x, (len(u), 1)), u.reshape(-1, u.shape[-1]))
            return flat.reshape(u.shape[:2])

        return self.problem.control_set.maximise(rates, len(x))[1]
