"""Following travel times downhill."""

import math

import numpy as np

from baselines.jit import kernel
from ctrl_envs.model.checks import Array


@kernel
def descend(
    times: Array, shape: Array, strides: Array, spacing: Array, periodic: Array, start: Array
) -> tuple[Array, float]:
    """The path from `start`, as fractional indices (K, d), and the time where it ends.

    Each node owns the cell centred on it. The path crosses a cell in a straight line along -∇T,
    and has a component only towards an earlier neighbour. So it enters neither an obstacle nor
    the same cell twice. Across a seam the indices run on, so that the path stays continuous.
    """
    d, x = len(shape), 0
    node, point, velocity = np.empty(d, np.int64), start.copy(), np.empty(d)
    for k in range(d):
        node[k] = math.floor(start[k] + 0.5)
        x += node[k] % shape[k] * strides[k]
    path, drops = list(start), np.empty(2)
    while times[x] > 0:
        for k in range(d):
            c = node[k] % shape[k]
            for half in range(2):
                to = c + 2 * half - 1
                there = periodic[k] or 0 <= to < shape[k]
                beside = times[x + (to % shape[k] - c) * strides[k]] if there else np.inf
                drops[half] = times[x] - beside
            ahead, rise = max(drops[0], drops[1], 0.0), -min(drops[0], drops[1])
            if 0 <= rise < np.inf:  # the central difference, limited where the speed jumps
                ahead = min((ahead + rise) / 2, 2 * ahead)
            velocity[k] = (ahead if drops[1] > drops[0] else -ahead) / times[x] / spacing[k] ** 2
        duration, axis = np.inf, -1
        for k in range(d):
            if velocity[k]:
                to_face = (node[k] + math.copysign(0.5, velocity[k]) - point[k]) / velocity[k]
                if to_face < duration:
                    duration, axis = to_face, k
        if axis < 0:
            break  # no neighbour is earlier
        side, c = 1 if velocity[axis] > 0 else -1, node[axis] % shape[axis]
        node[axis] += side
        x += (node[axis] % shape[axis] - c) * strides[axis]
        if duration > 0:
            for k in range(d):
                point[k] += duration * velocity[k]
                path.append(point[k])
    if len(path) > d or (point != node).any():
        for k in range(d):
            path.append(float(node[k]))
    return np.array(path).reshape(-1, d), times[x]
