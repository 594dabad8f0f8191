"""Riccati's recursion for a linear-quadratic problem whose controls have limits."""

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel


@kernel
def sweep(moves: Array, costs: Array, tail: Array, room: Array, damping: Array) -> Array:
    """The best u as a matrix times (1, x), at each of N steps.

    The controls are eliminated one at a time. One whose limit binds at x = 0 is held there.

    Args:
        moves: The next (1, x) is this times z = (1, x, u).
        costs: A step costs zᵀ(this + diag(damping))z.
        tail: The same for the last (1, x).
        room: The lows and the highs of u, (N, m, 2).
    """
    count, n, size = moves.shape
    laws, p = np.zeros((count, size - n, size)), tail
    for k in range(count - 1, -1, -1):
        q = costs[k] + moves[k].T @ p @ moves[k]
        for j in range(size):
            q[j, j] += damping[k, j]
        for j in range(size - 1, n - 1, -1):
            law, bend = laws[k, j - n], max(abs(q[j, j]), damping[k, j])
            free = -q[j, 0] / bend
            law[0] = min(max(free, room[k, j - n, 0]), room[k, j - n, 1])
            for a in range(1, j):
                law[a] = -q[j, a] / bend * (law[0] == free)
            for a in range(j):
                for b in range(j):
                    q[a, b] += law[a] * (q[j, b] + bend * law[b]) + q[j, a] * law[b]
        for j in range(size - n):  # each law is still in terms of the controls before it
            for i in range(j):
                for a in range(n):
                    laws[k, j, a] += laws[k, j, n + i] * laws[k, i, a]
        p = np.empty((n, n))
        for a in range(n):
            for b in range(n):
                p[a, b] = (q[a, b] + q[b, a]) / 2
    return laws[:, :, :n]
