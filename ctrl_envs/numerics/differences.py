"""Derivatives by finite differences."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array


class Stencil(NamedTuple):
    """About each of a batch: a point ahead on each axis, then one behind on each, or itself."""

    points: Array  # (B, K, n)
    widths: Array  # (B, n): from behind to ahead

    def slopes(self, values: Array) -> Array:
        """The derivatives along each axis, (B, n, k), of k values at each of the points."""
        (count, n), size = self.widths.shape, self.points.shape[1]
        values = values.reshape(count, size, -1)
        return (values[:, :n] - values[:, n:]) / self.widths[..., None]


def stencil(x: Array, steps: Array, low: Array, high: Array, central: bool) -> Stencil:
    """For forward or central differences, with no point beyond `low` or `high`."""
    if central:
        ahead, behind = np.minimum(x + steps, high), np.maximum(x - steps, low)
    else:
        ahead, behind = np.where(x + steps > high, x - steps, x + steps), x
    axes, x = np.eye(x.shape[1], dtype=bool), x[:, None]
    parts = np.where(axes, ahead[:, None], x), np.where(axes, behind[:, None], x) if central else x
    return Stencil(np.concatenate(parts, 1), ahead - behind)
