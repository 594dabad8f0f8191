"""The inner loops: locating a point in the triangulation, and Bellman sweeps."""

from typing import Any

import numba
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel


@kernel
def locate(
    z: Array, shape: Array, periodic: Array, v: Array, slopes: Array
) -> tuple[Array, Array, Array]:
    """The simplex around each point of z, (B, n), which is in cells; its weights; and V there.

    Kuhn's triangulation cuts each cell into n! simplices. From the cell's lowest corner, step
    along the axes in order of decreasing fractional part: the n + 1 corners met are the simplex,
    and the drops between successive fractions are the barycentric weights λ.

    A quadratic bulges above Σ λ_i V_i by λ_i λ_j b_ij for each edge, where b is how far the tangent
    at either end overshoots the other. The harmonic mean of those two is taken, so that a kink or a
    cliff nearby has little say (van Leer 1974). The weights then lean towards the higher or the
    lower corners until their mean of V has that bulge. So they are still probabilities.
    """
    count, n = z.shape
    vertices, weights = np.empty((count, n + 1), np.uint32), np.empty((count, n + 1))
    found, rises, ahead = np.empty(count), np.empty(n + 1), np.empty(n + 1)
    fractions, steps, axes = np.zeros(n + 1), np.zeros(n + 1, np.int64), np.empty(n, np.uint64)
    for b in range(count):
        corner, stride = 0, 1
        for done in range(n):
            axis = np.uint64(n - 1 - done)
            last = shape[axis] - 1
            cell = max(min(int(z[b, axis]), last if periodic[axis] else last - 1), 0)
            fraction = max(min(z[b, axis] - cell, 1.0), 0.0)
            i = done
            while i and fractions[i - 1] < fraction:
                fractions[i], steps[i], axes[i] = fractions[i - 1], steps[i - 1], axes[i - 1]
                i -= 1
            fractions[i], axes[i] = fraction, axis
            steps[i] = -last * stride if cell == last else stride
            corner += cell * stride
            stride *= shape[axis]

        above, base, mean, bulge = 1.0, v[corner], 0.0, 0.0
        for i in range(n + 1):
            node, weight = np.uint64(corner), above - fractions[i]
            vertices[b, i], weights[b, i], rises[i] = node, weight, v[node] - base
            mean += weight * rises[i]
            back = 0.0
            for j in range(i - 1, -1, -1):  # the edges from the corners before
                back += slopes[node, axes[j]]
                ahead[j] += slopes[vertices[b, j], axes[i - 1]]
                rise = rises[i] - rises[j]
                one, other = ahead[j] - rise, rise - back
                if one * other > 0:
                    bulge += weight * weights[b, j] * 2 * one * other / (one + other)
            ahead[i] = 0
            corner, above = corner + steps[i], fractions[i]

        variance, total, leaning = 1e-300, 0.0, 0.0
        for i in range(n + 1):
            variance += weights[b, i] * (rises[i] - mean) ** 2
        lean = bulge / variance
        for i in range(n + 1):
            weights[b, i] *= min(max(1 + lean * (rises[i] - mean), 1e-12), 1e12)
            total += weights[b, i]
            leaning += weights[b, i] * rises[i]
        total = 1 / total
        for i in range(n + 1):
            weights[b, i] *= total
        found[b] = base + leaning * total
    return vertices, weights, found


@kernel
def sweep(
    v: Array,
    nodes: tuple[int, int, int],
    vertices: Array,
    weights: Array,
    gains: Array,
    leaks: Array,
    scales: Array,
    floor: float,
    update: bool,
) -> float:
    """Apply the Bellman equation to range(*nodes), and return the largest correction.

    A node's correction is its best advantage times `scales`, or what takes it to the `floor`. With
    `update` it is applied at once (Gauss–Seidel).
    """
    largest = 0.0
    for node in range(nodes[0], nodes[1], nodes[2]):
        i = np.uint64(node)  # unsigned indices spare numba its check for negative ones
        here, best = v[i], floor - v[i]
        for k in range(vertices.shape[1]):
            advantage = _advantage(v, here, vertices, weights, gains, leaks, i, k)
            best = max(best, advantage * scales[i, k])
        if update:
            v[i] = here + best
        largest = max(largest, abs(best))
    return largest


@kernel
def choose(
    v: Array, vertices: Array, weights: Array, gains: Array, leaks: Array
) -> tuple[Array, Array]:
    """The control with the highest advantage at each node, and that advantage."""
    choices, best = np.zeros(len(gains), np.intp), np.full(len(gains), -np.inf)
    for i in range(len(gains)):
        for k in range(gains.shape[1]):
            advantage = _advantage(v, v[i], vertices, weights, gains, leaks, i, k)
            if advantage > best[i]:
                best[i], choices[i] = advantage, k
    return choices, best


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
