"""Transitions and rewards, as the kernels take them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ctrl_envs.common import Array


class Rows(NamedTuple):
    """One action's transitions: contiguous arrays of uint32, and `p` of float64.

    State s has the probabilities p[starts[s] : stops[s]]. `columns` holds their next states, or is
    empty if every row lists every state.
    """

    starts: Array
    stops: Array
    columns: Array
    p: Array

    def moves(self) -> tuple[Array, Array, Array]:
        """The state, the next state and the probability of each entry, if the rows have no gaps."""
        states = np.arange(len(self.starts), dtype=np.uint32)
        s = np.repeat(states, self.stops - self.starts)
        t = self.columns if len(self.columns) else np.resize(states, len(s))
        return s, t[: len(s)], self.p[: len(s)]

    def matrix(self, wanted: Array) -> Any:
        """A sparse copy, (S, S), in which only the wanted rows have entries."""
        states = len(self.starts)
        lengths = (self.stops - self.starts).astype(int) * wanted
        ends = np.cumsum(lengths)
        k = np.arange(ends[-1]) + np.repeat(self.stops - ends, lengths)
        columns = self.columns[k] if len(self.columns) else k % states
        parts = self.p[k], columns.astype(np.int32), np.append(0, ends).astype(np.int32)
        matrix = sparse.csr_array(parts, shape=(states, states))
        matrix.eliminate_zeros()
        return matrix


class Table:
    """Keeps alive the arrays whose addresses the kernels are given.

    Attributes:
        rewards: (S, A), contiguous float64.
        arguments: The first three of a kernel.
        entries: How many probabilities are held.
    """

    def __init__(self, actions: Sequence[Rows], rewards: Array, dense: bool) -> None:
        self.actions, self.rewards, self.dense = tuple(actions), rewards, dense
        self.addresses = np.array([[x.ctypes.data for x in rows] for rows in actions], np.uintp)
        view = rewards.view()
        view.flags.writeable = False  # one type, whoever owns it, so that kernels compile once
        self.arguments = self.addresses, dense, view
        self.entries = sum(len(rows.p) for rows in actions)

    @property
    def matrix_bytes(self) -> int:
        """The most memory that making `matrix`, and one more copy of it, takes."""
        return 40 * (self.entries + self.rewards.size)

    def matrix(self) -> Any:
        """A sparse (A·S, S) array. Row a·S + s is action a in state s, and empty if forbidden."""
        allowed = -np.inf < self.rewards.T
        return sparse.vstack(list(map(Rows.matrix, self.actions, allowed, strict=True)), "csr")
