"""The inputs that a network gets for a state."""

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Domain

SPREAD = 2.0  # as a feature, an Interval spans ±2


class Features:
    """A constant, the angles' sines, their cosines, and the other coordinates times `gains`.

    Attributes:
        axes: (F, n), with a 1 at the coordinate that each feature is a function of.
    """

    def __init__(self, domain: Domain, gains: Array | float = 1) -> None:
        angles, others = np.flatnonzero(domain.periodic), np.flatnonzero(~domain.periodic)
        self._angles, self._others, self._middle = angles, others, domain.middle[others]
        self._gains = (SPREAD / domain.half * gains)[others]
        # Near zero a quantity of one sign acts by ratios, so its feature is a logarithm.
        (low, high), eye = domain.region, np.eye(domain.size)
        self._logs = np.flatnonzero((domain.open & [low > 0, high < 0]).any(0)[others])
        self.axes = np.vstack([0 * eye[0], eye[angles], eye[angles], eye[others]])

    def __call__(self, x: Array) -> Array:
        """(B, F)."""
        angles, others, logs = x[:, self._angles], x[:, self._others] - self._middle, self._logs
        others[:, logs] = self._middle[logs] * np.log1p(others[:, logs] / self._middle[logs])
        ones = np.ones((len(x), 1))
        return np.hstack([ones, np.sin(angles), np.cos(angles), others * self._gains])

    def derivatives(self, x: Array, features: Array) -> tuple[Array, Array]:
        """Each feature's first and second, (B, F), by its own coordinate."""
        k, logs, others = len(self._angles), self._logs, x[:, self._others]
        (sin, cos), zero = np.split(features[:, 1 : 1 + 2 * k], 2, 1), np.zeros((len(x), 1))
        slopes, bends = np.zeros_like(others) + self._gains, np.zeros_like(others)
        slopes[:, logs] *= self._middle[logs] / others[:, logs]
        bends[:, logs] = -slopes[:, logs] / others[:, logs]
        return np.hstack([zero, cos, -sin, slopes]), np.hstack([zero, -sin, -cos, bends])
