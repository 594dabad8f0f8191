"""A regular grid: its shape, spacing and seams."""

import math
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array


class Grid(NamedTuple):
    """One entry for each axis. A periodic axis of n nodes has the period n · spacing."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in nodes, in C order
    spacing: tuple[float, ...]
    periodic: tuple[bool, ...]


def lay_out(shape: tuple[int, ...], spacing: tuple[float, ...], periodic: tuple[bool, ...]) -> Grid:
    strides = tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))
    return Grid(shape, strides, spacing, periodic)


def nearest(points: Array) -> Array:
    """The node whose cell holds each fractional index. Past a seam it is not wrapped."""
    return np.floor(points + 0.5).astype(int)


def touching(mask: Array, grid: Grid) -> Array:
    """Which nodes have a neighbour in `mask`, along any axis."""
    result = np.zeros(grid.shape, bool)
    for k in range(mask.ndim):
        near, marked = np.moveaxis(result, k, 0), np.moveaxis(mask, k, 0)
        near[1:] |= marked[:-1]
        near[:-1] |= marked[1:]
        if grid.periodic[k] and grid.shape[k] > 1:
            near[[0, -1]] |= marked[[-1, 0]]
    return result
