"""Following travel times downhill."""

import math

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel


@kernel
def descend(
    times: Array, shape: Array, strides: Array, spacing: Array, periodic: Array, start: Array
) -> tuple[Array, float]:
    """The path from `start`, as fractional indices (K, d), and the time where it ends.

    Each node owns the cell centred on it. A point crosses each cell in a straight line along -∇T,
    with a component only towards an earlier neighbour, so it enters neither an obstacle nor the
    same cell twice. The path joins the middles of those crossings.
    """
    d, x = len(shape), 0
    node = np.empty(d, np.int64)  # runs on across a seam, so that the path stays continuous
    offset, velocity, beside = np.empty(d), np.empty(d), np.empty((d, 2))
    for k in range(d):
        node[k] = math.floor(start[k] + 0.5)
        offset[k] = start[k] - node[k]
        x += node[k] % shape[k] * strides[k]
    path, first = list(start), x
    while times[x] > 0:
        duration, axis = np.inf, -1
        for k in range(d):
            c = node[k] % shape[k]
            for half in range(2):
                to = c + 2 * half - 1
                there = periodic[k] or 0 <= to < shape[k]
                beside[k, half] = times[x + (to % shape[k] - c) * strides[k]] if there else np.inf
            velocity[k] = downhill(beside[k, 0], times[x], beside[k, 1]) / spacing[k] ** 2
            if velocity[k]:
                to_face = (math.copysign(0.5, velocity[k]) - offset[k]) / velocity[k]
                if to_face < duration:
                    duration, axis = to_face, k
        if axis < 0:
            break  # no neighbour is earlier
        for k in range(d):
            middle = offset[k] + velocity[k] * duration / 2
            offset[k] += velocity[k] * duration
            if x != first:
                # Keep inside the cell, and go no nearer to an obstacle or an edge than its node.
                low, high = beside[k, 0] < np.inf, beside[k, 1] < np.inf
                path.append(node[k] + min(max(middle, -0.499 * low), 0.499 * high))
        side, c = 1 if velocity[axis] > 0 else -1, node[axis] % shape[axis]
        node[axis] += side
        offset[axis] = -0.5 * side
        x += (node[axis] % shape[axis] - c) * strides[axis]
    if x != first or offset.any():
        for k in range(d):
            path.append(float(node[k]))
    return np.array(path).reshape(-1, d), times[x]


@kernel
def downhill(lower: float, t: float, upper: float) -> float:
    """-∂T / T per node, from three times along an axis; 0 if the middle one is the earliest."""
    drop, rise = max(t - min(lower, upper), 0.0), max(lower, upper) - t
    if 0 <= rise < np.inf:
        drop = min((drop + rise) / 2, 2 * drop)  # central, but limited where the speed jumps
    return (drop if upper < lower else -drop) / t
