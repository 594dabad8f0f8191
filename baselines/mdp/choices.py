"""An undiscounted MDP as a list of choices, which can be picked from and merged."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ctrl_envs.common import Array

STOP = -1  # in place of an action


@dataclass(frozen=True)
class Choices:
    """A row for each allowed action of each state. A policy is a row for each state.

    Attributes:
        matrix: The chances of the next states, (rows, states). An empty row ends the episode.
        owners: The state in which each row may be chosen.
        errors: How far each reward may be from the user's own.
        names: The user's state and action, (rows, 2), which merging does not change.
        rounding, unit: Arithmetic is exact to `rounding` of its terms, and `unit` is the least
            size that matters.
    """

    matrix: Any
    owners: Array
    rewards: Array
    errors: Array
    names: Array
    rounding: float
    unit: float

    @property
    def states(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def stops(self) -> Array:
        return np.diff(self.matrix.indptr) == 0

    def take(self, rows: Array) -> Self:
        fields = "matrix", "owners", "rewards", "errors", "names"
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def with_stops(self, states: Array) -> Self:
        """With a further row for each of `states`, which ends the episode and pays nothing."""
        nothing = np.zeros(len(states))
        return replace(
            self,
            matrix=sparse.vstack(
                [self.matrix, sparse.csr_array((len(states), self.states))], "csr"
            ),
            owners=np.append(self.owners, states),
            rewards=np.append(self.rewards, nothing),
            errors=np.append(self.errors, nothing),
            names=np.vstack([self.names, np.full((len(states), 2), STOP)]),
        )

    def merged(self, labels: Array) -> Self:
        """With the states that share a label made one. Labels count from 0."""
        parts = self.matrix.data.copy(), labels[self.matrix.indices], self.matrix.indptr.copy()
        matrix = sparse.csr_array(parts, shape=(len(self.owners), labels.max() + 1))
        matrix.sum_duplicates()
        return replace(self, matrix=matrix, owners=labels[self.owners])

    def greatest(self, scores: Array) -> Array:
        """The greatest score of each state's rows."""
        top = np.full(self.states, -np.inf)
        np.maximum.at(top, self.owners, scores)
        return top

    def best(self, scores: Array) -> Array:
        """The policy with the greatest scores. A tie goes to the first row."""
        rows = np.flatnonzero(scores == self.greatest(scores)[self.owners])
        policy = np.full(self.states, len(scores))
        np.minimum.at(policy, self.owners[rows], rows)
        return policy

    def around(self, sizes: Array) -> Array:
        """The size in each row's state, plus the mean size in the next."""
        return sizes[self.owners] + self.matrix @ sizes

    def gains(self, v: Array) -> tuple[Array, Array]:
        """r + P v - v for each row, and a bound on its error."""
        noise = self.rounding * (abs(self.rewards) + self.around(abs(v)) + self.unit)
        return self.rewards + self.matrix @ v - v[self.owners], noise + self.errors
