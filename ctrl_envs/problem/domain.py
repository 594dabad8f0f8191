"""The box of states, and the geometry of its edges."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ctrl_envs.common import Array, finite_array
from ctrl_envs.compiler import tree_map

from .axes import Angle, Interval

KEEP = 0.25  # of a quantity of one sign, at the end of a padding of one half-width
ROUNDING = 1e-6  # in half-widths: how far float32 may put a state beyond an edge
NUDGE = 1e-4  # for differences, in half-widths: enough for a function that rounds to float32


def uniform(rng: np.random.Generator, low: Array, high: Array, count: int) -> Array:
    """Points in a box, (count, n). The first k are the same for any count."""
    return low + (high - low) * np.asfortranarray(rng.random((count, len(low))))


class Stencil(NamedTuple):
    """About each of a batch: a point ahead on each axis, then one behind on each, or itself."""

    points: Array  # (B, K, n)
    widths: Array  # (B, n): from behind to ahead

    def slopes(self, values: Array) -> Array:
        """The derivatives along each axis, (B, n, k), of k values at each of the points."""
        values, n = values.reshape(*self.points.shape[:2], -1), self.widths.shape[1]
        return (values[:, :n] - values[:, n:]) / self.widths[..., None]


class Domain:
    """The state axes as arrays: (n,) for each axis, and (2, n) for the low and high ends.

    Batches of states are (B, n). They are kept in Fortran order where speed matters, because
    NumPy loops over the contiguous axis and n is small.

    `region` is the box as it was given, and sets `middle` and `half`. `box`, which is `low` and
    `high`, may be padded beyond its open edges. It ends in walls there: if those ends were free,
    a controller could gain by going to them.
    """

    def __init__(self, axes: Sequence[Interval | Angle], box: Array | None = None) -> None:
        self.axes, self.size = axes, len(axes)
        self.region = low, high = np.array([(axis.low, axis.high) for axis in axes], float).T
        self.middle, self.half = (low + high) / 2, (high - low) / 2
        self.edges = np.array([axis.edges for axis in axes]).T
        self.periodic, self.open = self.edges[0] == "periodic", self.edges == "open"
        self.box = self.low, self.high = self.region if box is None else box
        self.walls, self.terminal = (self.edges == "wall") | self.open, self.edges == "terminal"
        self.endings = self.terminal | (self.edges == "exit")
        self._limits = np.where(self.periodic, [[-np.inf], [np.inf]], self.box)

    def padded(self, padding: float | Array) -> Domain:
        """With this many half-widths beyond each open edge."""
        (low, high), wide = self.region, np.maximum(padding, 1)
        # A quantity of one sign, such as wealth, seldom makes sense across zero.
        room = np.where([low > 0, high < 0], abs(self.region) * (1 - KEEP ** np.sqrt(wide)), np.inf)
        below, above = self.open * np.minimum(padding, 1) * np.minimum(wide * self.half, room)
        return Domain(self.axes, np.array([low - below, high + above]))

    def after(self, time: float) -> Domain:
        """Less what comes before this time. Unless that is 0, time must be the last axis."""
        if not time:
            return self
        box = self.box.copy()
        box[0, -1] = time
        return Domain([*self.axes[:-1], replace(self.axes[-1], low=time)], box)

    def space(self) -> spaces.Box:
        return spaces.Box(self.low, self.high, dtype=np.float64)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """States in the region of interest."""
        return uniform(rng, self.region[0], self.region[1], count)

    def sample_box(self, rng: np.random.Generator, count: int) -> Array:
        return uniform(rng, self.low, self.high, count)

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
        x[np.arange(count), axis] = self.box[side, axis]
        return x

    def confine(self, x: Array) -> Array:
        """The nearest state in the box: angles wrap and the other axes clip."""
        return np.minimum(np.maximum(self._wrap(x), self.low), self.high)

    def reflect(self, x: Array) -> Array:
        """As `confine`, but mirrored in the edges, so that scattered states do not pile up."""
        nearest = self.confine(x)
        return self.confine(nearest + self.between(x, nearest))

    def between(self, x: Array, y: Array) -> Array:
        """y - x, with angles going the short way round."""
        return self._wrap(y - x)

    def distance(self, x: Array, y: Array) -> Array:
        """The length of that, in half-widths."""
        return np.linalg.norm(self.between(x, y) / self.half, axis=-1)

    def _wrap(self, x: Array) -> Array:
        return np.where(self.periodic, x - math.tau * np.rint(x / math.tau), x)

    def beyond(self, x: Array, ends: Any = True, by: float = ROUNDING) -> Any:
        """Whether each state is at least `by` half-widths past a face marked in `ends`, (2, n)."""
        marked = np.broadcast_to(ends & ~self.periodic, self.box.shape)[:, None]
        return ((self.clearance(x) <= -by * self.half) & marked).any((0, 2))

    def clearance(self, x: Array) -> Array:
        """Distances to the low and high ends, (2, B, n): negative outside, infinite for angles."""
        return np.where(self.periodic, np.inf, np.stack([x - self.low, self.high - x]))

    def stencil(self, x: Array, size: float = NUDGE, central: bool = False) -> Stencil:
        """For differences of this size, in half-widths, at points that are all in the box."""
        (low, high), steps, axes = self._limits, size * self.half, np.eye(self.size, dtype=bool)
        if central:
            ahead, behind = np.minimum(x + steps, high), np.maximum(x - steps, low)
        else:
            ahead, behind = np.where(x + steps > high, x - steps, x + steps), x
        points = [np.where(axes, y[:, None], x[:, None]) for y in (ahead, behind)[: 1 + central]]
        points += [] if central else [x[:, None]]
        return Stencil(self._wrap(np.concatenate(points, 1)), ahead - behind)

    def derivatives(self, function: Callable, x: Array, *fixed: Any, **how: Any) -> Array:
        """Of function(x, *fixed) by x, (B, n, k), on a `stencil`."""
        around = self.stencil(x, **how)
        fixed = tree_map(lambda a: a.repeat(around.points.shape[1], 0), fixed)
        return around.slopes(function(around.points.reshape(-1, self.size), *fixed))

    def as_states(self, given: Any) -> tuple[Array, bool]:
        """Check a user's state, (n,), or batch, (B, n). Returns a batch, and whether it was one."""
        if isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], dict):
            raise ValueError("got the (observation, info) tuple that reset() returns; unpack it")
        x, n = finite_array("a state", given), self.size
        if n == 1 and x.shape != (1,) and x.ndim < 2:  # a number, or a list of them
            x = x[..., None]
        if x.ndim not in (1, 2) or x.shape[-1] != n:
            expanded = x.shape[-1:] == (n + int(self.periodic.sum()),) != (n,)
            hint = ". An angle is one coordinate in radians, not its cosine and sine" * expanded
            raise ValueError(f"states must have shape ({n},) or (B, {n}), got {x.shape}{hint}")
        return np.asfortranarray(x.reshape(-1, n)), x.ndim == 2

    def as_starts(self, given: Any) -> Array:
        """The same for states that begin an episode, which must lie in the box."""
        x, _ = self.as_states(given)
        if len(outside := x[self.beyond(x)]):
            raise ValueError(f"the state {outside[0]} is outside the box {self.low} to {self.high}")
        return self.confine(x)
