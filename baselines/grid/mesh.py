"""A regular grid over the box."""

import math
from typing import Any

import numpy as np

from ctrl_envs.common import Array, whole
from ctrl_envs.problem import Domain


class Mesh:
    """Nodes are numbered in C order. An angle has no node at +π, which is the one at -π."""

    def __init__(self, domain: Domain, nodes: Any) -> None:
        n = domain.size
        if np.ndim(nodes) and len(nodes) != n:
            raise ValueError(f"nodes must be one count, or one for each of {n} axes; got {nodes}")
        self.shape = tuple(whole("nodes", c, 2) for c in (nodes if np.ndim(nodes) else [nodes] * n))
        self.domain, self.size = domain, math.prod(self.shape)
        self.cells = np.array(self.shape, float) - ~domain.periodic
        self.spacing = (domain.high - domain.low) / self.cells
        self.diagonal = float(np.linalg.norm(self.spacing / domain.half))  # of a cell

    @classmethod
    def of(cls, domain: Domain, cells: Array) -> Mesh:
        """With up to this many cells on each axis, and a node in the middle."""
        return cls(domain, 2 * np.maximum(cells // 2, 1).astype(int) + ~domain.periodic)

    def nearest(self, x: Array) -> Array:
        """The node for each state."""
        index = np.rint((x - self.domain.low) / self.spacing).astype(int)
        return np.ravel_multi_index(tuple(index.T), self.shape, "wrap")

    def states(self, nodes: Array) -> Array:
        """The states of some nodes, (B, n)."""
        along = np.array(np.unravel_index(nodes, self.shape)).T / self.cells
        return (1 - along) * self.domain.low + along * self.domain.high  # exact at both ends

    def padded(self, values: Array, axis: int, width: int) -> Array:
        """A function at the nodes, shaped like the grid, carried on past both ends of an axis."""
        widths = np.outer(np.arange(self.domain.size) == axis, [width, width])
        if self.domain.periodic[axis]:
            return np.pad(values, widths, "wrap")
        return np.pad(values, widths, "reflect", reflect_type="odd")
