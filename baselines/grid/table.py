"""Value iteration on the scheme's transitions, stored for every node and control."""

import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from baselines.grid.kernels import choose, sweep
from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme, corner_count
from ctrl_envs.common.checks import Array

CHUNK = 8192  # transitions built at a time
BLOCKS = 8  # fixed, so that the result does not depend on the number of threads


def bytes_needed(mesh: Mesh, controls: int, corners: int) -> int:
    """Three copies of V, and the arrays of `Table`."""
    return mesh.size * (24 + controls * (8 * corners + 20))


class Table:
    """The finite MDP. Its arrays have leading axes (nodes, controls)."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.controls, mesh = scheme, scheme.controls, scheme.mesh
        shape, corners = (mesh.size, len(self.controls)), corner_count(scheme.problem)
        self.vertices = np.empty((*shape, corners), np.uint32)
        self.weights = np.empty((*shape, corners), np.float32)  # λ, discounted
        self.gains = np.empty(shape)
        # 1 - exp(-ρτ), or 1 at an ending, and the scales that `improve` and `error_bound` use.
        self.leaks, self.pivots, self.horizons = np.empty((3, *shape), np.float32)
        ends = np.linspace(0, mesh.size, BLOCKS + 1).astype(int).tolist()
        self.blocks = list(itertools.pairwise(ends))
        self.threads = min(numba.config.NUMBA_NUM_THREADS, BLOCKS)  # type: ignore[attr-defined]
        self._filled = 0  # nodes

    def build(self, deadline: float = math.inf) -> bool:
        """Fill in transitions until all are done or the deadline has passed, and say which."""
        stride = math.ceil(CHUNK / len(self.controls))
        for low, high in self.blocks:
            while self._filled < high:
                stop = min(self._filled + stride, high)
                self._fill(self._filled, stop, low, high)
                self._filled = stop
                if time.monotonic() >= deadline:
                    return False
        return True

    def _fill(self, start: int, stop: int, low: int, high: int) -> None:
        scheme, mesh, k = self.scheme, self.scheme.mesh, len(self.controls)
        rows, x = slice(start, stop), mesh.states(start, stop)
        u, tau = np.tile(self.controls, (len(x), 1)), scheme.durations(x).repeat(k)
        gain, leak, vertices, weights = scheme.transition(x.T.repeat(k, 1).T, u, tau)
        if len(scheme.pinned):
            pinned = np.isin(np.arange(start, stop), scheme.pinned).repeat(k)
            gain[pinned], leak[pinned], weights[pinned] = scheme.top, 1, 0
        # A node that leads back to itself is solved for, rather than iterated towards.
        own = vertices == np.arange(start, stop, dtype=np.uint32).repeat(k)[:, None]
        weights[own] = 0
        # Other blocks are read from a copy made before the sweep, so threads never race.
        vertices += np.uint32(mesh.size) * ((vertices < low) | (vertices >= high))
        stored = leak.astype(np.float32)
        for array, values in (
            (self.vertices, vertices),
            (self.weights, weights),
            # Rounding the leak must not shift V, which is about gain / leak.
            (self.gains, gain * (stored / leak)),
            (self.leaks, stored),
            (self.pivots, 1 / (leak + np.einsum("ij->i", weights))),
            (self.horizons, 1 / leak),
        ):
            array[rows] = values.reshape(array[rows].shape)

    def improve(self, v: Array, backwards: bool, pool: ThreadPoolExecutor) -> float:
        """One Gauss–Seidel sweep in place over v, (2, nodes), whose second row is scratch."""
        return self._sweep(v, backwards, self.pivots, True, pool)

    def follow(self, v: Array) -> None:
        """Sweep with only the greedy controls, for about the cost of one sweep with them all.

        Noise carries value by a random walk, which takes far more sweeps than the controls need
        to settle. This is modified policy iteration (Puterman and Shin 1978).
        """
        v[1], size = v[0], v.shape[1]
        arrays = self.vertices, self.weights, self.gains, self.leaks
        chosen = np.arange(size)[:, None], choose(v.ravel(), *arrays)[:, None]
        vertices, *others = (array[chosen] for array in (*arrays, self.pivots))
        vertices %= size  # one thread needs no copy
        for k in range(len(self.controls)):
            sweep(v[0], (size - 1, -1, -1) if k % 2 else (0, size, 1), vertices, *others, True)

    def error_bound(self, v: Array, pool: ThreadPoolExecutor) -> float:
        """A bound on the distance from v[0] to the scheme's exact solution.

        If no node's best (Q - V) / leak exceeds c in size, then V + c is a supersolution and
        V - c a subsolution, and the solution lies between them.
        """
        return self._sweep(v, False, self.horizons, False, pool)

    def _sweep(
        self, v: Array, backwards: bool, scales: Array, update: bool, pool: ThreadPoolExecutor
    ) -> float:
        v[1] = v[0]
        arrays = self.vertices, self.weights, self.gains, self.leaks, scales

        def work(thread: int) -> float:
            return max(
                sweep(v.ravel(), (b - 1, a - 1, -1) if backwards else (a, b, 1), *arrays, update)
                for a, b in self.blocks[thread :: self.threads]
            )

        others = [pool.submit(work, thread) for thread in range(1, self.threads)]
        return max([work(0), *(other.result() for other in others)])
