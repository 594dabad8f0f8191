"""The value of one policy: the linear system v = r + γ P v, solved only as closely as is asked.

No one method suits every chain, so the cheapest goes first and gives way when it proves slow:

1. Sweeps for V less a constant, which converge as fast as the chain mixes, whatever γ is.
2. Gauss–Seidel sweeps, which carry value along a path at once, with Anderson's extrapolation.
3. A banded factorisation, once the sweeps have cost as much as it would.
"""

import math

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from baselines.mdp import kernels
from baselines.mdp.model import fits
from baselines.mdp.table import Table
from ctrl_envs.common import Array

MIXING = 0.8  # the first method goes on while each step is this share of the last, on average
HISTORY = 5  # iterates that Anderson's method combines
WINDOW = 20  # Gauss–Seidel sweeps, there and back, between looks at their progress
MAX_SWEEPS = 1000  # for one policy
# Costs, in the time that a sweep spends on one entry.
CALL_COST, FLOP_COST, LAYOUT_COST = 20_000, 0.1, 40


class Evaluator:
    """Follows a chain as its policy changes, and remembers which method it has needed."""

    def __init__(self, chain: Table, gamma: float, sweeps: int = MAX_SWEEPS) -> None:
        """γ may be 1 if the rows sum to less, and so have their own discount."""
        self.chain, self.gamma, self._sweeps = chain, gamma, sweeps
        self._mixes = gamma < 1
        self._credit = 0.0  # the cost of the sweeps that the last factorisation replaced

    def __call__(self, v: Array, residual: float, target: float) -> Array:
        """Improve the guess v, whose mean residual is given, until steps are within `target`."""
        if self._mixes:
            if (values := self._relative(v.copy(), residual, target)) is not None:
                return values
            self._mixes = False
        if self._credit:
            if (band := Band(self.chain)).cost <= 2 * self._credit:
                return band.solve(self.gamma)
            self._credit = 0.0
        return self._anderson(v, target)

    def _relative(self, h: Array, gain: float, target: float) -> Array | None:
        """None if it proves slow, and then h may be worse than it was."""
        allowed = math.inf
        while True:
            gain, step = kernels.relative_sweep(*self.chain.arguments, self.gamma, h, gain)
            if step <= 2 * target:  # it leaves a residual of half its size, or less
                h += gain / (1 - self.gamma)
                return h
            if not step < allowed:
                return None
            allowed = MIXING * min(allowed, 2 * step)

    def _anderson(self, v: Array, target: float) -> Array:
        """Go on from the mean of recent iterates whose weights best cancel their steps."""
        (iterates, steps), gram = np.empty((2, HISTORY, len(v))), np.zeros((HISTORY, HISTORY))
        band, before, extrapolate = None, math.inf, True
        for sweep in range(1, self._sweeps + 1):
            i, known = (sweep - 1) % HISTORY, min(sweep, HISTORY)
            iterates[i] = v
            kernels.there_and_back(*self.chain.arguments, self.gamma, iterates[i])
            step = kernels.difference(iterates[i], v, target, steps[i])
            if step <= target:
                break
            if sweep % WINDOW == 0:
                if band is None and fits(self.chain.matrix_bytes):
                    band = Band(self.chain)
                spent = sweep * 2 * (self.chain.entries + CALL_COST)
                if band and band.cost <= spent:
                    self._credit = spent
                    return band.solve(self.gamma)
                # Extrapolation may stall, and plain sweeps cannot.
                extrapolate, before = step < before, min(step, before)
            gram[i, :known] = gram[:known, i] = steps[:known] @ steps[i]
            if extrapolate:
                products = gram[:known, :known] * (1 + 1e-12 * np.eye(known))  # never singular
                weights = np.linalg.solve(products, np.ones(known))
                np.dot(weights / weights.sum(), iterates[:known], out=v)
            else:
                v[:] = iterates[i]
        v[:] = iterates[i]
        return v


class Band:
    """A chain with its states renumbered to keep the entries near the diagonal."""

    def __init__(self, chain: Table) -> None:
        matrix, states = chain.matrix(), chain.rewards.size
        self._order = reverse_cuthill_mckee(matrix)
        place = np.empty(states, np.int32)
        place[self._order] = np.arange(states)
        self._columns = place[matrix.indices]
        self._offsets = np.repeat(place, np.diff(matrix.indptr)) - self._columns
        self._p, self._rewards = matrix.data, chain.rewards[self._order, 0]
        self._below, self._above = (
            int(self._offsets.max(initial=0)),
            -int(self._offsets.min(initial=0)),
        )
        width = 2 * self._below + self._above + 1  # pivoting needs the room
        self.cost = states * width * (FLOP_COST * self._below + 2) + LAYOUT_COST * matrix.nnz
        if not fits(3 * 8 * states * width):  # SciPy makes copies
            self.cost = math.inf

    def solve(self, gamma: float) -> Array:
        shape = self._below + self._above + 1, len(self._order)
        entries = -gamma * self._p, (self._above + self._offsets, self._columns)
        diagonals, v = sparse.coo_array(entries, shape=shape).toarray(), np.empty(shape[1])
        diagonals[self._above] += 1
        v[self._order] = linalg.solve_banded((self._below, self._above), diagonals, self._rewards)
        return v
