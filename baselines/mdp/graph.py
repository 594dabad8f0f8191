"""Where a policy can go: questions about the graph of the possible moves."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from baselines.mdp import kernels
from baselines.mdp.choices import Choices
from ctrl_envs.common import Array

LONGEST, DETOUR = 1e6, 1e3  # in steps: the most that a move counts for, and may add to a route


def cycles(choices: Choices, among: Array) -> tuple[Array, Array]:
    """The maximal end components: sets of states that the rows `among` can tour and never leave.

    Returns:
        A label for each state, shared only within a set, and which rows stay within their sets.
    """
    rows, inside = np.flatnonzero(among & ~choices.stops), np.zeros(len(among), bool)
    matrix, owners, states = choices.matrix[rows], choices.owners[rows], choices.states
    into, row = matrix.tocsc(), np.repeat(np.arange(len(rows)), np.diff(matrix.indptr))
    here, there = owners[row], matrix.indices
    moves = np.bincount(row, here != there, len(rows)) > 0
    alive = moves.copy()  # a row that stays put is a set of its own, and joins no others
    while True:
        kernels.prune(into.indptr.astype(int), into.indices.astype(int), owners.astype(int), alive)
        live = alive[row]
        graph = sparse.csr_array((live[live], (here[live], there[live])), shape=(states, states))
        labels = connected_components(graph, connection="strong")[1]
        leaving = row[live & (labels[here] != labels[there])]
        if not len(leaving):
            inside[rows] = alive | ~moves
            return labels, inside
        alive[leaving] = False


def plateaus(choices: Choices, values: Array, level: float) -> tuple[Array, Array]:
    """As `cycles`, for the sets joined by rows that pay 0 and change no value by `level` of it."""
    moves = choices.matrix.tocoo()
    here, there = choices.owners[moves.row], moves.col
    inside = (choices.rewards == 0) & (choices.errors == 0) & ~choices.stops
    inside[moves.row[abs(values[there] - values[here]) > level * abs(values[here])]] = False
    live, shape = inside[moves.row], (choices.states,) * 2
    graph = sparse.csr_array((live[live], (here[live], there[live])), shape=shape)
    return connected_components(graph, directed=False)[1], inside


def distances(choices: Choices) -> tuple[Array, Array]:
    """How far each state and each row is from a stop, if a move of chance p takes 1 / p steps."""
    rows, states = choices.matrix.shape
    moves = choices.matrix.tocoo()
    tails = np.append(moves.col, states + np.arange(rows)).astype(np.int32)
    heads = np.append(states + moves.row, choices.owners).astype(np.int32)
    steps = np.append(1 / np.maximum(moves.data, 1 / LONGEST), np.ones(rows))
    graph = sparse.csr_array((steps, (tails, heads)), shape=(states + rows,) * 2)
    far = dijkstra(graph, indices=states + np.flatnonzero(choices.stops), min_only=True)
    return far[:states], far[states:]


def way_out(choices: Choices) -> Array:
    """A policy that is sure to stop, since every step may bring it nearer. One must exist.

    Of the rows that may, it takes those that do so most on average. Others can take so long that
    their values are lost to rounding.
    """
    far, via = distances(choices)
    here, moves = far[choices.owners], choices.matrix.tocoo()
    nearer = choices.stops
    nearer[moves.row[far[moves.col] < here[moves.row]]] = True
    return choices.best(np.where(nearer & (via < here + DETOUR), -(choices.matrix @ far), -np.inf))
