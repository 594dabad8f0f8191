"""Value iteration on the scheme's transitions, stored for every node and control."""

import itertools
import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from baselines.grid.kernels import choose, sweep
from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme, corner_count
from ctrl_envs.common import Array
from ctrl_envs.problem import FiniteControls

CHUNK = 8192  # transitions built at a time
REFINEMENTS = 12  # at most. Each is a step of Newton's method, and few are needed.
BLOCKS = 8  # fixed, so that the result does not depend on the number of threads


def bytes_needed(mesh: Mesh, controls: int, corners: int) -> int:
    """Three copies of V, and the arrays of `Table`."""
    return mesh.size * (24 + controls * (8 * corners + 20))


class Table:
    """The finite MDP. Its arrays have leading axes (nodes, controls).

    Continuous controls have one more column, for each node's own. That is policy iteration on the
    whole of U: `refine` improves the column if the list is too coarse, and sweeps solve again.
    """

    def __init__(self, scheme: Scheme) -> None:
        self.scheme, self.controls, mesh = scheme, scheme.controls, scheme.mesh
        self.refinements = (
            0 if isinstance(scheme.problem.control_set, FiniteControls) else REFINEMENTS
        )
        if self.refinements:
            self.controls = np.vstack([self.controls, self.controls[:1]])
        shape, corners = (mesh.size, len(self.controls)), corner_count(scheme.problem)
        self.durations = np.empty(mesh.size if self.refinements else 0)
        self.vertices = np.empty((*shape, corners), np.uint32)
        self.weights = np.empty((*shape, corners), np.float32)  # λ, discounted
        self.gains = np.empty(shape)
        # 1 - exp(-ρτ), or 1 at an ending, and the scales that `improve` and `error_bound` use.
        self.leaks, self.pivots, self.horizons = np.empty((3, *shape), np.float32)
        ends = np.linspace(0, mesh.size, BLOCKS + 1).astype(int).tolist()
        self.blocks = list(itertools.pairwise(ends))
        self.threads = min(numba.config.NUMBA_NUM_THREADS, BLOCKS)  # type: ignore[attr-defined]
        self._filled = self._refined = 0  # nodes

    def build(self, deadline: float = math.inf) -> bool:
        """Fill in transitions until all are done or the deadline has passed, and say which."""
        scheme, k = self.scheme, len(self.controls)
        for rows in self._chunks(self._filled, math.ceil(CHUNK / k)):
            x = scheme.mesh.states(np.r_[rows])
            tau, u = scheme.durations(x), np.tile(self.controls, (len(x), 1))
            if self.refinements:
                self.durations[rows] = tau
            entries = self._entries(rows, x.T.repeat(k, 1).T, u, tau.repeat(k))
            for array, values in zip(self._arrays, entries, strict=True):
                array[rows] = values.reshape(array[rows].shape)
            self._filled = rows.stop
            if time.monotonic() >= deadline:
                return False
        return True

    def refine(self, v: Array, deadline: float = math.inf) -> bool:
        """Likewise, give each node its greedy control, unless its present one does better."""
        both = np.append(v, v)
        for rows in self._chunks(self._refined, CHUNK):
            x, tau = self.scheme.mesh.states(np.r_[rows]), self.durations[rows]
            new = self._entries(rows, x, self.scheme.greedy(v, x), tau)
            old = [array[rows, -1] for array in self._arrays]
            pairs = (
                np.stack([a, b.astype(a.dtype)], 1) for a, b in zip(old[:4], new, strict=False)
            )
            better = choose(both, rows.start, *pairs) == 1
            for ours, theirs in zip(old, new, strict=True):
                ours[better] = theirs[better]
            self._refined = rows.stop
            if time.monotonic() >= deadline:
                return False
        self._refined, self.refinements = 0, self.refinements - 1
        return True

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.vertices, self.weights, self.gains, self.leaks, self.pivots, self.horizons

    def _chunks(self, first: int, size: int) -> Iterator[slice]:
        """The nodes from `first` on, with no chunk in two blocks."""
        for low, high in self.blocks:
            for start in range(max(first, low), high, size):
                yield slice(start, min(start + size, high))

    def _entries(self, rows: slice, x: Array, u: Array, tau: Array) -> tuple[Array, ...]:
        """For `_arrays`, from equally many controls at each of some nodes."""
        scheme, nodes = self.scheme, np.arange(rows.start, rows.stop, dtype=np.uint32)
        low, high = next(block for block in self.blocks if rows.start < block[1])
        nodes = nodes.repeat(len(x) // len(nodes))
        gain, leak, vertices, weights = scheme.transition(x, u, tau)
        if len(scheme.pinned):
            pinned = np.isin(nodes, scheme.pinned)
            gain[pinned], leak[pinned], weights[pinned] = scheme.top, 1, 0
        # A node that leads back to itself is solved for, rather than iterated towards.
        weights[vertices == nodes[:, None]] = 0
        # Other blocks are read from a copy made before the sweep, so threads never race.
        vertices += np.uint32(scheme.mesh.size) * ((vertices < low) | (vertices >= high))
        stored, pivot = leak.astype(np.float32), 1 / (leak + np.einsum("ij->i", weights))
        # Rounding the leak must not shift V, which is about gain / leak.
        return vertices, weights, gain * (stored / leak), stored, pivot, 1 / leak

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
        chosen = np.arange(size)[:, None], choose(v.ravel(), 0, *arrays)[:, None]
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
