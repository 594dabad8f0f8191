"""The last step of a path, to a source between nodes, where no node has a time of 0."""

import math

import numpy as np

from baselines.eikonal.grid import Grid, nearest
from ctrl_envs.common import Array


def listed_source(node: Array, times: Array, grid: Grid, points: Array) -> Array | None:
    """The step from `node` to the nearest of `points` within a cell, with no obstacle between."""
    steps = points - node
    steps -= np.rint(steps / grid.shape) * grid.shape * grid.periodic
    for step in sorted(steps[(abs(steps) < 1).all(1)], key=lambda x: math.hypot(*x * grid.spacing)):
        box = np.transpose([node, nearest(node + step)] % np.array(grid.shape))
        if times[np.ix_(*box)].max() < np.inf:
            return step
    return None


def inferred_source(node: Array, times: Array, grid: Grid) -> Array | None:
    """The step from a local minimum of `times` to the source that made it, if one seems to have."""
    node, h = node % grid.shape, np.divide(grid.spacing, min(grid.spacing))
    around = node + np.eye(len(node), dtype=int)[:, None] * [[-1], [1]]  # (axes, sides, d)
    wrapped, t = around % grid.shape, times[tuple(node)]
    beyond = times.flat[wrapped @ grid.strides]
    there = ((around == wrapped) | grid.periodic).all(2) & (wrapped != node).any(2)
    beside = np.where(there, beyond, np.inf)
    slope = np.max((beside - t) / h[:, None], where=beside < np.inf, initial=0)
    # A source is less than a cell away. Rough speeds can hide that, so the benefit of the doubt
    # goes to times with no source on a node, unless they go on falling across an undeclared seam.
    if not (t < slope * h.sum() or 0 < times.min() <= t <= beyond.min()):
        return None
    step, known = np.zeros(len(node)), beside.min(1) < np.inf
    if known.any():
        step[known] = _apex(t, beside.min(1)[known], h[known]) * (2 * beside.argmin(1)[known] - 1)
    return step


def _apex(t: float, beside: Array, h: Array) -> Array:
    """How far, in nodes, a cone's tip is from the time t towards the time `beside` on each axis.

    For a tip at p and a slowness s, t² = s² Σ (h p)² and beside² - t² = s² h² (1 - 2p). Eliminating
    p leaves a quadratic in s², whose larger root puts the tip inside the cell.
    """
    unit = beside.max()  # so that no square overflows
    rise = (beside / unit) ** 2 - (t / unit) ** 2
    a, b, c = h @ h / 4, (t / unit) ** 2 + rise.sum() / 2, ((rise / h) ** 2).sum() / 4
    s2 = (b + math.sqrt(max(b * b - 4 * a * c, 0))) / (2 * a)
    return np.clip(0.5 - rise / (2 * s2 * h**2), -0.499, 0.5)
