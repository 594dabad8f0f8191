"""The inner loops: locating a point in the triangulation, and Bellman sweeps."""

from typing import Any

import numba
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel


@kernel
def locate(z: Array, shape: Array, periodic: Array, vertices: Array, weights: Array) -> None:
    """Find the simplex around each point of z, (B, n), which is in units of cells.

    Kuhn's triangulation cuts each cell into n! simplices. From the cell's lowest corner, step
    along the axes in order of decreasing fractional part: the n + 1 corners met are the simplex,
    and the drops between successive fractions are the barycentric weights.
    """
    n = len(shape)
    fractions, steps = np.empty(n), np.empty(n, np.int64)
    for b in range(len(z)):
        corner, stride = 0, 1
        for done, axis in enumerate(range(n - 1, -1, -1)):
            last = shape[axis] - 1
            cell = max(min(int(z[b, axis]), last if periodic[axis] else last - 1), 0)
            fraction = max(min(z[b, axis] - cell, 1.0), 0.0)
            i = done
            while i and fractions[i - 1] < fraction:
                fractions[i], steps[i] = fractions[i - 1], steps[i - 1]
                i -= 1
            fractions[i], steps[i] = fraction, -last * stride if cell == last else stride
            corner += cell * stride
            stride *= shape[axis]
        above = 1.0
        for i in range(n):
            vertices[b, i], weights[b, i] = corner, above - fractions[i]
            corner, above = corner + steps[i], fractions[i]
        vertices[b, n], weights[b, n] = corner, above


@kernel
def sweep(
    v: Array,
    nodes: tuple[int, int, int],
    vertices: Array,
    weights: Array,
    gains: Array,
    leaks: Array,
    scales: Array,
    update: bool,
) -> float:
    """Apply the Bellman equation to range(*nodes), and return the largest correction.

    A node's correction is its best advantage times `scales`. With `update` it is applied at once
    (Gauss–Seidel).
    """
    largest = 0.0
    for node in range(nodes[0], nodes[1], nodes[2]):
        i = np.uint64(node)  # unsigned indices spare numba its check for negative ones
        here, best = v[i], -np.inf
        for k in range(vertices.shape[1]):
            advantage = _advantage(v, here, vertices, weights, gains, leaks, i, k)
            best = max(best, advantage * scales[i, k])
        if update:
            v[i] = here + best
        largest = max(largest, abs(best))
    return largest


@kernel
def choose(
    v: Array, first: int, vertices: Array, weights: Array, gains: Array, leaks: Array
) -> Array:
    """The control with the highest advantage at each of some nodes, from `first` on."""
    choices = np.zeros(len(vertices), np.intp)
    for i in range(len(vertices)):
        best = -np.inf
        for k in range(vertices.shape[1]):
            advantage = _advantage(v, v[first + i], vertices, weights, gains, leaks, i, k)
            if advantage > best:
                best, choices[i] = advantage, k
    return choices


@numba.njit(inline="always")
def _advantage(
    v: Array, here: float, vertices: Any, weights: Any, gains: Any, leaks: Any, i: Any, k: int
) -> float:
    """Q - V = gain - leak · V + Σ weight · (V at the vertex - V), for node i and control k.

    Written in differences, float32 weights lose nothing however large V is.
    """
    advantage = gains[i, k] - leaks[i, k] * here
    for j in range(vertices.shape[2]):
        advantage += weights[i, k, j] * (v[vertices[i, k, j]] - here)
    return advantage
