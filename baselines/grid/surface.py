"""V between the nodes."""

from typing import NamedTuple

import numpy as np

from baselines.grid.kernels import locate
from baselines.grid.mesh import Mesh
from ctrl_envs.common import Array
from ctrl_envs.problem import Region


class Reading(NamedTuple):
    """At each of a batch of states."""

    vertices: Array  # of the simplex around it, (B, n + 1)
    weights: Array  # probabilities, (B, n + 1)
    value: Array  # their mean of V


class Surface:
    """Quadratic where V is smooth, and never beyond the values at a simplex's corners.

    Linear interpolation acts as noise would, and against a heavy final cost that is dear.
    But a V that format 1 saved was solved for with it, so that one is not `curved`.
    """

    def __init__(
        self, mesh: Mesh, values: Array, obstacle: Region | None = None, curved: bool = True
    ) -> None:
        self.mesh, self.values, self.curved = mesh, values, curved
        # Within a thicker one, the nodes by each face take their values from that side.
        self.screen = obstacle if obstacle and obstacle.thickness < 2 * mesh.diagonal else None
        self._slopes = np.zeros((mesh.size, mesh.domain.size), np.float32)  # for each cell
        self._differentiate(slice(None), slice(None))

    def revise(self, k: int, values: Array) -> None:
        """Change V at the k-th node of the last axis, once it is right at those beyond."""
        self.values[k :: self.mesh.shape[-1]] = values
        self._differentiate(slice(k, k + 3), slice(2))

    def _differentiate(self, part: slice, kept: slice) -> None:
        """Take central differences within part of the last axis, and keep some of them."""
        shape, periodic = self.mesh.shape, self.mesh.domain.periodic
        v, slopes = self.values.reshape(shape)[..., part], self._slopes.reshape(*shape, -1)
        for axis in np.flatnonzero(self.curved & (np.array(v.shape) > 2)):
            if periodic[axis]:
                slope = (np.roll(v, -1, axis) - np.roll(v, 1, axis)) / 2
            else:
                slope = np.gradient(v, axis=axis, edge_order=2)
            slopes[..., part, axis][..., kept] = slope[..., kept]

    def read(self, x: Array) -> Reading:
        mesh, domain = self.mesh, self.mesh.domain
        z = np.asfortranarray((x - domain.low) / mesh.spacing)
        shape = np.array(mesh.shape)
        found = Reading(*locate(z, shape, domain.periodic, self.values, self._slopes))
        if self.screen and len(x) and (near := self.screen.distance(x)[0] < mesh.diagonal).any():
            vertices = found.vertices[near]
            weights = self._in_sight(self.screen, x[near], vertices, found.weights[near])
            found.weights[near] = weights
            found.value[near] = np.vecdot(self.values[vertices], weights)
        return found

    def at_nodes(self, mesh: Mesh) -> Array:
        """V at those of any grid."""
        if mesh.shape == self.mesh.shape and (mesh.spacing == self.mesh.spacing).all():
            return self.values
        chunks = np.array_split(np.arange(mesh.size), mesh.size // 2**16 + 1)
        return np.concatenate([self.read(mesh.states(nodes)).value for nodes in chunks])

    def _in_sight(self, screen: Region, x: Array, vertices: Array, weights: Array) -> Array:
        """The weights less those of vertices behind the obstacle, or V would leak through it."""
        x = x.repeat(vertices.shape[1], 0)
        nodes = x + self.mesh.domain.between(x, self.mesh.states(vertices.ravel()))
        clear = screen.entry(nodes, x, corners=True) > 1 - 1e-6  # x may be on its surface
        seen = (weights + 1e-12) * clear.reshape(weights.shape)
        total = seen.sum(1, keepdims=True)
        return np.divide(seen, total, out=weights, where=total > 0)

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """The value at x, and its gradient by differences over a cell to either side.

        A simplex's own slope jumps from one to the next.
        """
        domain, spacing, n = self.mesh.domain, self.mesh.spacing, self.mesh.domain.size
        offsets = np.concatenate([np.zeros((1, n)), np.diag(spacing), -np.diag(spacing)])
        v = self.read(domain.confine((x + offsets[:, None]).reshape(-1, n))).value
        v = v.reshape(2 * n + 1, -1)
        reach = np.minimum(domain.clearance(x), spacing).sum(0)  # one-sided at an edge
        return v[0], (v[1 : n + 1] - v[n + 1 :]).T / reach
