"""The box of states, and the geometry of its edges."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ctrl_envs.common.checks import Array, finite_array
from ctrl_envs.problem.axes import Angle, Interval

KEEP = 0.25
SPREAD = 2.0  # as a feature, an Interval spans ±2
NUDGE = 1e-4  # for differences, in half-widths: enough for a function that rounds to float32


def uniform(rng: np.random.Generator, low: Array, high: Array, count: int) -> Array:
    """Points in a box, (count, n). The first k are the same for any count."""
    return low + (high - low) * np.asfortranarray(rng.random((count, len(low))))


class Domain:
    """The state axes as arrays: (n,) for each axis, and (2, n) for the low and high ends.

    Batches of states are (B, n). They are kept in Fortran order where speed matters, because
    NumPy loops over the contiguous axis and n is small.

    `region` is the box as it was given, and sets `middle` and `half`. `low` and `high` lie
    `padding` half-widths beyond its open edges, and are walls: if they were free, a controller
    could gain by going there.
    """

    def __init__(self, axes: Sequence[Interval | Angle], padding: float | Array = 0) -> None:
        self.size = len(axes)
        self.region = low, high = np.array([(axis.low, axis.high) for axis in axes], float).T
        self.middle, self.half = (low + high) / 2, (high - low) / 2
        self.edges = np.array([axis.edges for axis in axes]).T
        self.periodic, self.open = self.edges[0] == "periodic", self.edges == "open"
        # A quantity of one sign, such as wealth, seldom makes sense across zero.
        room = np.where(
            [low > 0, high < 0],
            abs(self.region) * (1 - KEEP ** np.sqrt(np.maximum(padding, 1))),
            np.inf,
        )
        room = np.minimum(np.maximum(padding, 1) * self.half, room)
        below, above = self.open * np.minimum(padding, 1) * room
        self.low, self.high = low - below, high + above
        self.walls, self.terminal = (self.edges == "wall") | self.open, self.edges == "terminal"
        self.endings = self.terminal | (self.edges == "exit")
        self._angles, self._others = np.flatnonzero(self.periodic), np.flatnonzero(~self.periodic)
        self._gain = (SPREAD / self.half)[self._others, None]
        # Near zero such a quantity acts by ratios, so its feature is a logarithm.
        scaled = (self.open & [low > 0, high < 0]).any(0)[self._others]
        self._logs, self._log_unit = np.flatnonzero(scaled), self.middle[self._others][scaled, None]
        self._width = self.high - self.low
        self._period = self._width * self.periodic
        self._floor = np.where(self.periodic, -np.inf, self.low)
        self._ceiling = np.where(self.periodic, np.inf, self.high)

    def muted(self, gains: Array) -> "Domain":
        """The same box, with each coordinate's feature multiplied by its gain."""
        other = copy.copy(self)
        other._gain = self._gain * np.broadcast_to(gains, self.size)[self._others, None]
        return other

    def space(self) -> spaces.Box:
        return spaces.Box(self.low, self.high, dtype=np.float64)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """States in the region of interest."""
        return uniform(rng, self.region[0], self.region[1], count)

    def sample_padded(self, rng: np.random.Generator, count: int) -> Array:
        """States as likely to be in an open edge's padding as in the region."""
        x, (side, depth) = self.sample(rng, count), rng.random((2, count, self.size))
        (low, high), depth = self.region, np.sqrt(depth)
        x = np.where((side < 1 / 3) & (self.low < low), low + depth * (self.low - low), x)
        return np.where((side > 2 / 3) & (self.high > high), high + depth * (self.high - high), x)

    def sample_edges(self, rng: np.random.Generator, count: int, ends: Array) -> Array:
        """States on the faces marked in `ends`, a (2, n) mask."""
        x = self.sample(rng, count)
        side, axis = rng.choice(np.argwhere(ends), count).T
        x[np.arange(count), axis] = np.where(side, self.high[axis], self.low[axis])
        return x

    def confine(self, x: Array) -> Array:
        """The nearest state in the box: angles wrap and the other axes clip."""
        x = x - self._period * np.rint((x - self.middle) / self._width)
        return np.minimum(np.maximum(x, self.low), self.high)

    def between(self, x: Array, y: Array) -> Array:
        """y - x, with angles going the short way round."""
        return y - x - self._period * np.rint((y - x) / self._width)

    def at_edge(self, x: Array) -> Array:
        """Whether each state is on an edge or beyond it."""
        return np.logical_or.reduce((x <= self._floor) | (x >= self._ceiling), -1)

    def touching(self, x: Array, ends: Array) -> Array:
        """Whether each state is on one of the faces marked in `ends`."""
        return ((self.clearance(x) == 0) & ends[:, None]).any((0, 2))

    def reflect(self, x: Array) -> Array:
        """Mirror states that lie a little outside the box back into it."""
        under, over = np.minimum(self.clearance(x), 0)
        return self.confine(x - 2 * under + 2 * over)

    def clearance(self, x: Array) -> Array:
        """Distances to the low and high ends, (2, B, n): negative outside, infinite for angles."""
        return np.stack([x - self._floor, self._ceiling - x])

    def features(self, x: Array) -> Array:
        """Inputs for a network, (B, F): a constant, each angle's sine and cosine, and the rest."""
        angles, others = x.T[self._angles], (x - self.middle).T[self._others]
        others[self._logs] = self._log_unit * np.log1p(others[self._logs] / self._log_unit)
        parts = np.ones((1, len(x))), np.sin(angles), np.cos(angles), others * self._gain
        return np.concatenate(parts).T

    def _slopes(self, x: Array) -> Array:
        """Of the features that are not of angles, (others, B)."""
        slopes = self._gain + 0 * x.T[self._others]
        slopes[self._logs] = slopes[self._logs] * self._log_unit / x.T[self._others][self._logs]
        return slopes

    def feature_jets(self, x: Array, directions: Array) -> Array:
        """The features, their derivatives along K directions, and the sum of the second ones.

        The directions are (K, n, B) or (K, n, 1), and the result is (K + 2, F, B).
        """
        z, k, turns = self.features(x).T, len(self._angles), directions[:, self._angles]
        sin, cos, others = slice(1, 1 + k), slice(1 + k, 1 + 2 * k), slice(1 + 2 * k, None)
        jets, bend = np.zeros((len(directions) + 2, *z.shape)), -(turns**2).sum(0)
        jets[0], jets[1:-1, others] = z, directions[:, self._others] * self._slopes(x)
        jets[1:-1, sin], jets[1:-1, cos] = turns * z[cos], -turns * z[sin]
        jets[-1, sin], jets[-1, cos] = bend * z[sin], bend * z[cos]
        logs, rows = self._others[self._logs], 1 + 2 * k + self._logs
        jets[-1, rows] = -(jets[1:-1, rows] * directions[:, logs]).sum(0) / x.T[logs]
        return jets

    def pull_back(self, x: Array, features: Array, by_feature: Array) -> Array:
        """Turn a gradient by the features, (B, F), into one by the state, (B, n)."""
        k, z, by_z = len(self._angles), features.T, by_feature.T
        sin, cos, others = slice(1, 1 + k), slice(1 + k, 1 + 2 * k), slice(1 + 2 * k, None)
        by_state = np.empty_like(features, shape=(self.size, len(features)), order="C")
        by_state[self._angles] = by_z[sin] * z[cos] - by_z[cos] * z[sin]
        by_state[self._others] = by_z[others] * self._slopes(x)
        return by_state.T

    def push_forward(self, x: Array, features: Array, move: Array) -> Array:
        """Turn a small move of the state, (B, n), into one of the features, (B, F)."""
        k, z, turns = len(self._angles), features.T, move.T[self._angles]
        sin, cos, others = (
            z[1 : 1 + k],
            z[1 + k : 1 + 2 * k],
            move.T[self._others] * self._slopes(x),
        )
        return np.concatenate([0 * z[:1], turns * cos, -turns * sin, others]).T

    def as_states(self, given: Any) -> tuple[Array, bool]:
        """Check a user's state, (n,), or batch, (B, n). Returns a batch, and whether it was one."""
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict):
            raise ValueError(
                "got the (observation, info) tuple that reset() returns; "
                "unpack it first: observation, info = env.reset()"
            )
        x, n = finite_array("a state", given), self.size
        if n == 1 and x.shape != (1,) and x.ndim < 2:  # a number, or a list of them
            x = x[..., None]
        if x.ndim not in (1, 2) or x.shape[-1] != n:
            expanded = self.periodic.any() and x.shape[-1:] == (n + self.periodic.sum(),)
            hint = ". An angle is one coordinate in radians, not its cosine and sine" * int(
                expanded
            )
            raise ValueError(f"states must have shape ({n},) or (B, {n}), got {x.shape}{hint}")
        return np.asfortranarray(x.reshape(-1, n)), x.ndim == 2

    def as_starts(self, given: Any) -> Array:
        """The same for states that begin an episode, which must lie in the box."""
        x, _ = self.as_states(given)
        outside = (self.clearance(x) < -1e-6 * self.half).any((0, 2))  # allows float32 rounding
        if outside.any():
            raise ValueError(
                f"the starting state {x[outside][0]} is outside the box {self.low} to {self.high}"
            )
        return self.confine(x)
