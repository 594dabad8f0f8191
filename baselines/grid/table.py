"""The scheme as a finite MDP, with its transitions stored, and policy iteration on that."""

import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from baselines.grid.evaluation import correction
from baselines.grid.kernels import choose, sweep
from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme, control_count, corner_count
from baselines.memory import check_memory
from ctrl_envs.common import Array
from ctrl_envs.problem import Problem

CHUNK = 8192  # transitions built at a time
BLOCKS = 8  # fixed, so that the result does not depend on the number of threads


def bytes_needed(problem: Problem, mesh: Mesh, points: int) -> int:
    """The arrays of `Table`, and then V, its slopes and the evaluation of one policy."""
    controls, corners = control_count(problem, points), corner_count(problem)
    return mesh.size * (controls * (8 * corners + 20) + 150 + 8 * mesh.domain.size + 100 * corners)


def check_room(problem: Problem, mesh: Mesh, points: int) -> None:
    remedy = "Use fewer nodes or control_points, or HJBPINN"
    check_memory(mesh.shape, bytes_needed(problem, mesh, points), remedy)


class Table:
    """Its arrays have leading axes (nodes, controls).

    Continuous controls have one more column than the scheme lists, for the best in all of U.

    Attributes:
        values: V at the nodes, which sweeps change in place.
    """

    def __init__(self, scheme: Scheme, pool: ThreadPoolExecutor) -> None:
        self.scheme, self._pool, problem, size = scheme, pool, scheme.problem, scheme.mesh.size
        shape = size, control_count(problem, scheme.points)
        self.vertices = np.empty((*shape, corner_count(problem)), np.uint32)
        self.weights = np.empty(self.vertices.shape, np.float32)  # λ, discounted
        self.gains = np.empty(shape)
        # 1 - exp(-ρτ), or 1 at an ending, and the scales that `improve` and `error_bound` use.
        self.leaks, self.pivots, self.horizons = np.empty((3, *shape), np.float32)
        # Other blocks are read from the second half, a copy made before a sweep, so none race.
        self._both = np.tile(scheme.surface.values, 2)
        self.values, self._copy = np.split(self._both, 2)
        self._ends = np.linspace(0, size, BLOCKS + 1).astype(np.uint32)
        self._threads = min(numba.config.NUMBA_NUM_THREADS, BLOCKS)  # type: ignore[attr-defined]
        # Each node's own control, and its value when that was searched for.
        self._own = np.empty((size * (shape[1] > len(scheme.controls)), problem.control_set.size))
        self._searched = np.full(len(self._own), np.inf)

    def build(self, moved: float = 0) -> Iterator[None]:
        """Fill in the transitions for the present V, some nodes for each item.

        With a horizon that is backward induction: each time is solved before the earlier ones.
        A node keeps its own control until V has `moved` by this share of its distance from the top.
        """
        self.scheme = scheme = self.scheme.on(self.scheme.mesh, self.values.copy())
        size, times = scheme.mesh.size, scheme.mesh.shape[-1] if scheme.problem.horizon else 1
        batch = math.ceil(CHUNK / self.gains.shape[1])
        for k in reversed(range(times)):
            nodes = np.arange(k, size, times, dtype=np.uint32)
            for some in np.array_split(nodes, math.ceil(len(nodes) / batch)):
                self._fill(some, moved)
                yield
            if scheme.problem.horizon:
                for order in [(k, size, times), (size - times + k, -1, -times)] * 2:
                    sweep(self._both, order, *self._given, self.pivots, scheme.floor, True)
                    self._copy[k::times] = self.values[k::times]
                scheme.surface.revise(k, self.values[k::times])

    def _fill(self, nodes: Array, share: float) -> None:
        scheme, k = self.scheme, self.gains.shape[1]
        tau, v = scheme.durations(x := scheme.mesh.states(nodes)), self.values[nodes]
        u = np.tile(scheme.controls, (len(x), 1, 1))
        if len(self._own):
            if (moved := abs(v - self._searched[nodes]) > share * (scheme.survey.top - v)).any():
                self._own[nodes[moved]] = scheme.search(x[moved], tau[moved])
                self._searched[nodes[moved]] = v[moved]
            u = np.hstack([u, self._own[nodes, None]])
        each = nodes.repeat(k), x.T.repeat(k, 1).T, u.reshape(len(x) * k, -1), tau.repeat(k)
        arrays = *self._given, self.pivots, self.horizons
        for array, values in zip(arrays, self._entries(*each), strict=True):
            array[nodes] = values.reshape(len(x), *array.shape[1:])

    @property
    def _given(self) -> tuple[Array, ...]:
        return self.vertices, self.weights, self.gains, self.leaks

    def _entries(self, nodes: Array, x: Array, u: Array, tau: Array) -> tuple[Array, ...]:
        scheme = self.scheme
        gain, leak, vertices, weights = scheme.transition(x, u, tau)
        if len(scheme.pinned):
            pinned = np.isin(nodes, scheme.pinned)
            gain[pinned], leak[pinned], weights[pinned] = scheme.survey.top, 1, 0
        # A node that leads back to itself is solved for, rather than iterated towards.
        weights[vertices == nodes[:, None]] = 0
        block = np.searchsorted(self._ends, nodes, "right")[:, None]
        elsewhere = (vertices < self._ends[block - 1]) | (vertices >= self._ends[block])
        vertices += np.uint32(scheme.mesh.size) * elsewhere
        stored, pivot = leak.astype(np.float32), 1 / (leak + np.einsum("ij->i", weights))
        # Rounding the leak must not shift V, which is about gain / leak.
        return vertices, weights, gain * (stored / leak), stored, pivot, 1 / leak

    def improve(self, backwards: bool) -> float:
        """One Gauss–Seidel sweep, with every control. Returns the largest change."""
        return self._sweep(backwards, self.pivots, True)

    def greedy(self) -> tuple[Array, Array, Array]:
        """Where the best controls lead, with what weights, and the corrections they call for."""
        self._copy[:], size = self.values, len(self.values)
        best, advantage = choose(self._both, *self._given)
        weights = self.weights[chosen := (np.arange(size), best)].astype(float)
        pivot = 1 / (self.leaks[chosen] + np.einsum("ij->i", weights))
        pivot *= self.values + advantage * pivot > self.scheme.floor  # or it had better give up
        return self.vertices[chosen] % size, weights * pivot[:, None], advantage * pivot

    def evaluate(self) -> None:
        """Make V the value of its greedy policy."""
        self.values += correction(*self.greedy(), self.scheme.floor - self.values)

    def error_bound(self) -> float:
        """A bound on the distance from V to the table's exact solution.

        If no node's best (Q - V) / leak exceeds c in size, then V + c is a supersolution and
        V - c a subsolution, and the solution lies between them.
        """
        return self._sweep(False, self.horizons, False)

    def _sweep(self, backwards: bool, scales: Array, update: bool) -> float:
        self._copy[:], blocks = self.values, list(itertools.pairwise(self._ends.tolist()))
        given = *self._given, scales, self.scheme.floor, update

        def work(thread: int) -> float:
            return max(
                sweep(self._both, (b - 1, a - 1, -1) if backwards else (a, b, 1), *given)
                for a, b in blocks[thread :: self._threads]
            )

        others = [self._pool.submit(work, thread) for thread in range(1, self._threads)]
        return max([work(0), *(other.result() for other in others)])
