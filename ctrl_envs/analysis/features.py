"""The inputs that a network gets for a state."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Domain

SPREAD = 2.0  # as a feature, an Interval spans ±2


class Clock(NamedTuple):
    """The time left, as two features.

    One is linear, so that a unit can follow steady motion towards a final state. The other is a
    logarithm, since V changes fastest just before the horizon.

    Until `lead`, the horizon is too far off to matter. The best path then waits on a turnpike, and
    V changes only by the `rate` earned there. A network's own drift would add up over that wait.
    """

    horizon: Array
    brief: Array  # the shortest time that it resolves
    lead: Array
    rate: Array

    def __call__(self, t: Array) -> tuple[Array, Array]:
        """The features, (B, 2), and their derivatives."""
        whole = self.horizon - self.lead
        left, logs = (self.horizon - t).clip(0, whole), np.log1p(whole / self.brief)
        shares = np.column_stack([left / whole, np.log1p(left / self.brief) / logs])
        slopes = np.column_stack([np.ones(len(t)) / whole, 1 / (left + self.brief) / logs])
        return SPREAD * (1 - 2 * shares), 2 * SPREAD * (t >= self.lead)[:, None] * slopes

    def waiting(self, x: Array) -> tuple[Array, Array]:
        """What each state earns until `lead`, and the gradient of that."""
        wait, by_time = np.maximum(self.lead - x[:, -1], 0), np.eye(x.shape[1])[-1]
        return self.rate * wait, -self.rate * (wait > 0)[:, None] * by_time


class Features:
    """A constant, the angles' sines, their cosines, and the other coordinates times `gains`.

    Attributes:
        axes: (F, n), with a 1 at the coordinate that each feature is a function of.
        clock: What gives the last two features, unless time is only one more coordinate.
    """

    def __init__(self, domain: Domain, gains: Any = 1, clock: Clock | None = None) -> None:
        self.clock = clock
        angles, others = np.flatnonzero(domain.periodic), np.flatnonzero(~domain.periodic)
        self._angles, self._others, self._middle = angles, others, domain.middle[others]
        self.gains = (SPREAD / domain.half * gains)[others]
        # Near zero a quantity of one sign acts by ratios, so its feature is a logarithm.
        (low, high), eye = domain.region, np.eye(domain.size)
        self._logs = np.flatnonzero((domain.open & [low > 0, high < 0]).any(0)[others])
        columns = [*angles, *angles, *others, *[-1] * bool(clock)]
        self.axes = np.vstack([0 * eye[0], eye[columns]])

    def __call__(self, x: Array) -> Array:
        """(B, F)."""
        angles, others, logs = x[:, self._angles], x[:, self._others] - self._middle, self._logs
        others[:, logs] = self._middle[logs] * np.log1p(others[:, logs] / self._middle[logs])
        others *= self.gains
        if self.clock:
            others = np.hstack([others[:, :-1], self.clock(x[:, -1])[0]])
        return np.hstack([np.ones((len(x), 1)), np.sin(angles), np.cos(angles), others])

    def derivatives(self, x: Array, features: Array) -> tuple[Array, Array]:
        """Each feature's first and second, (B, F), by its own coordinate."""
        k, logs, others = len(self._angles), self._logs, x[:, self._others]
        (sin, cos), zero = np.split(features[:, 1 : 1 + 2 * k], 2, 1), np.zeros((len(x), 1))
        slopes, bends = np.zeros_like(others) + self.gains, np.zeros_like(others)
        slopes[:, logs] *= self._middle[logs] / others[:, logs]
        bends[:, logs] = -slopes[:, logs] / others[:, logs]
        if self.clock:  # with no second derivative, which only Algorithm 1 needs
            slopes = np.hstack([slopes[:, :-1], self.clock(x[:, -1])[1]])
            bends = np.hstack([bends, zero])
        return np.hstack([zero, cos, -sin, slopes]), np.hstack([zero, -sin, -cos, bends])
