"""The distance to a level set, from the nodes on either side of it."""

import numpy as np

from baselines.eikonal.grid import Grid, touching
from ctrl_envs.common import Array

CHUNK = 2**13  # nodes at a time, which bounds the memory when the level set is everywhere


def near_distances(phi: Array, grid: Grid) -> Array:
    """φ / |∇φ| at the nodes on or next to φ = 0, and infinity elsewhere. NaN marks an obstacle.

    These nodes are within one cell, so a first-order gradient gives a second-order distance.
    """
    distance = np.where(phi == 0, 0.0, np.inf)
    band = ((phi > 0) & touching(phi <= 0, grid)) | ((phi < 0) & touching(phi >= 0, grid))
    nodes = np.flatnonzero(band)
    for start in range(0, len(nodes), CHUNK):
        x = nodes[start : start + CHUNK]
        slopes = [_slope(phi.ravel(), grid, x, k) for k in range(phi.ndim)]
        distance.flat[x] = phi.flat[x] / np.hypot.reduce(slopes, initial=0.0)
    return distance


def _slope(phi: Array, grid: Grid, x: Array, k: int) -> Array:
    """|∂φ| along axis k at the nodes x."""
    n, stride = grid.shape[k], grid.strides[k]
    c = x // stride % n
    to = c + np.array([[-1], [1]])
    beside = np.where(grid.periodic[k] | (to == to % n), phi[x + (to % n - c) * stride], np.nan)
    rises = (beside - phi[x]) * [[-1], [1]]
    rises = np.nan_to_num(np.where(np.isnan(rises), rises[::-1], rises))  # one-sided at an edge
    # The central difference, limited so that a kink or a jump on one side does not leak in.
    central = np.minimum(abs(rises.mean(0)), 2 * abs(rises).min(0))
    central *= np.sign(rises[0]) == np.sign(rises[1])
    # No node is further from the level set than from where it crosses an edge of that node.
    crossing = np.where(beside * np.sign(phi[x]) <= 0, abs(rises), 0).max(0)
    return np.maximum(central, crossing) / grid.spacing[k]
