"""The value of one policy on a grid, by the methods of `solve_mdp`.

Its chain is nearly a flow. One sweep in the right order carries value back along every path, and
only the few states that lie on cycles need a linear solver.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from baselines.mdp.evaluation import Evaluator
from baselines.mdp.kernels import flood
from baselines.mdp.table import Rows, Table
from ctrl_envs.common import Array

SWEEPS = 40  # at most over the cycles, since the next policy would partly undo more
LEFT = 1e-3  # of the residual
NEGLIGIBLE = 1e-9  # a weight, which would join cycles that have no bearing on each other


def correction(vertices: Array, weights: Array, residual: Array, least: Array) -> Array:
    """The δ that solves δ = residual + Σ weights · δ[vertices], but is no lower than `least`."""
    size, corners = vertices.shape
    entries = np.where(weights > NEGLIGIBLE, weights, 0).ravel(), vertices.ravel()
    matrix = sparse.csr_array((*entries, np.arange(size + 1) * corners), (size, size))
    matrix.eliminate_zeros()
    labels = connected_components(matrix, connection="strong")[1]  # which follow the flow
    chain, order = _chain(matrix, residual), np.argsort(labels, kind="stable").astype(np.uint32)
    change, enough = np.zeros(size), LEFT * abs(residual).max()
    flood(*chain.arguments, 1.0, change, order)
    left = residual + matrix @ change - change
    if len(cyclic := np.flatnonzero(np.bincount(labels, abs(left) > enough)[labels])):
        evaluator = Evaluator(_chain(matrix[cyclic][:, cyclic], left[cyclic]), 1, SWEEPS)
        change[cyclic] = (change[cyclic] + evaluator(left[cyclic], 0, enough)).clip(least[cyclic])
        flood(*chain.arguments, 1.0, change, order)
    return change.clip(least)


def _chain(matrix: Any, rewards: Array) -> Table:
    ends, columns = matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32)
    return Table([Rows(ends[:-1], ends[1:], columns, matrix.data)], rewards[:, None], dense=False)
