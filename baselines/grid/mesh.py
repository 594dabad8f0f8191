"""A regular grid over the box, and piecewise linear functions on it."""

import math
from typing import Any

import numpy as np

from baselines.grid.kernels import locate
from ctrl_envs.common import Array, whole
from ctrl_envs.problem import Domain, Region


class Mesh:
    """Nodes are numbered in C order. An angle has no node at +π, which is the one at -π."""

    def __init__(
        self, domain: Domain, nodes: Any = None, detail: float = 1, obstacle: Region | None = None
    ) -> None:
        """`detail` multiplies the default number of nodes on each axis, within a million in all."""
        n = domain.size
        if nodes is None:
            # About 200² in two dimensions and 32⁴ in four, with a node at the middle of each axis.
            count = min(min(1600 * (5 * detail) ** n, 1.1e6) ** (1 / n), 1000 * min(detail, 1))
            nodes = 2 * max(round(count / 2), 1) + ~domain.periodic
        if np.ndim(nodes) and len(nodes) != n:
            raise ValueError(f"nodes must be one count, or one for each of {n} axes; got {nodes}")
        self.shape = tuple(whole("nodes", c, 2) for c in (nodes if np.ndim(nodes) else [nodes] * n))
        self.domain, self.size = domain, math.prod(self.shape)
        self.spacing = (domain.high - domain.low) / (np.array(self.shape, float) - ~domain.periodic)
        self.diagonal = float(np.linalg.norm(self.spacing / domain.half))  # of a cell
        # Within a thicker one, the nodes by each face take their values from that side.
        self.screen = obstacle if obstacle and obstacle.thickness < 2 * self.diagonal else None

    def states(self, nodes: Array) -> Array:
        """The states of some nodes, (B, n)."""
        index = np.array(np.unravel_index(nodes, self.shape)).T
        along = index / (np.array(self.shape) - ~self.domain.periodic)
        return (1 - along) * self.domain.low + along * self.domain.high  # exact at both ends

    def simplices(self, x: Array) -> tuple[Array, Array]:
        """The vertices around each state and their barycentric weights, both (B, n + 1)."""
        shape = len(x), self.domain.size + 1
        vertices, weights = np.empty(shape, np.uint32), np.empty(shape)
        z = np.ascontiguousarray((x - self.domain.low) / self.spacing)
        locate(z, np.array(self.shape), self.domain.periodic, vertices, weights)
        if self.screen and len(x) and (near := self.screen.distance(x)[0] < self.diagonal).any():
            weights[near] = self._in_sight(self.screen, x[near], vertices[near], weights[near])
        return vertices, weights

    def _in_sight(self, screen: Region, x: Array, vertices: Array, weights: Array) -> Array:
        """The weights less those of vertices behind the obstacle, or V would leak through it."""
        x = x.repeat(vertices.shape[1], 0)
        nodes = x + self.domain.between(x, self.states(vertices.ravel()))
        clear = screen.entry(nodes, x, corners=True) > 1 - 1e-6  # x may be on its surface
        seen = (weights + 1e-12) * clear.reshape(weights.shape)
        total = seen.sum(1, keepdims=True)
        return np.divide(seen, total, out=weights, where=total > 0)

    def interpolate(self, values: Array, x: Array) -> tuple[Array, Array]:
        """The value at x, and its gradient by differences over a cell to either side.

        A simplex's own slope is only first-order accurate, and jumps from one to the next.
        """
        domain, n = self.domain, self.domain.size
        offsets = np.concatenate([np.zeros((1, n)), np.diag(self.spacing), -np.diag(self.spacing)])
        vertices, weights = self.simplices(domain.confine((x + offsets[:, None]).reshape(-1, n)))
        v = np.einsum("ij,ij->i", values[vertices], weights).reshape(2 * n + 1, -1)
        reach = np.minimum(domain.clearance(x), self.spacing).sum(0)  # one-sided at an edge
        return v[0], (v[1 : n + 1] - v[n + 1 :]).T / reach
