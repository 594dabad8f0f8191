"""The Bellman operator, and the Markov chain of its greedy policy."""

from typing import NamedTuple

import numpy as np

from baselines.mdp import kernels
from baselines.mdp.model import EPSILON, Model
from baselines.mdp.table import Rows, Table
from ctrl_envs.common import Array


class Backup(NamedTuple):
    """T v, and what is known about it."""

    values: Array
    low: float  # the least, the mean and the greatest of the residual T v - v
    mean: float
    high: float
    least: float  # the range of T v
    most: float
    error: float  # a bound on its rounding error
    changes: int  # how many of the policy's actions changed


class Bellman:
    """T v = max_a (r + γ P v), which remembers enough to skip actions that cannot be the best.

    Between calls no Q can rise by more than γ max(v - the last v). `_rise` is the running total of
    that, and `_ceilings` holds each Q as last computed, less the total at the time. So once v has
    nearly settled, a call costs little more than one action's share of the table.

    Attributes:
        policy: Greedy for the last v, which at first is 0. A tie keeps the action that was there.
        chain: The policy's own rows, side by side so that sweeps read them in order.
    """

    def __init__(self, model: Model, gamma: float) -> None:
        self.model, self.gamma = model, gamma
        table, states = model.table, model.states
        self.policy, self._changed = np.empty(states, int), np.arange(states, dtype=np.uint32)
        self._ceilings, self._rise = np.empty(table.rewards.shape[::-1], np.float32), 0.0
        self._v, self._norm = np.zeros(states), 0.0
        self._reward_error = float(np.max(model.reward_errors))
        kernels.begin(table.arguments[2], self.policy, self._ceilings)
        ends = np.cumsum(model.widths, dtype=np.uint32)  # a slot fits any of its state's rows
        columns = np.empty(0 if table.dense else ends[-1], np.uint32)
        rows = Rows(ends - model.widths, ends, columns, np.empty(ends[-1]))
        self.chain = Table([rows], np.empty((states, 1)), table.dense)
        self._select(self._changed)

    def __call__(self, v: Array) -> Backup:
        model, out, before = self.model, np.empty_like(v), self._norm
        *_, growth, least, most = kernels.extent(v, self._v)
        self._v[:], self._norm = v, max(most, -least)
        # Rounded well upwards, so that a ceiling is never too low.
        margin = 4 * model.rounding * (before + self._norm) + 4 * EPSILON * abs(self._rise)
        self._rise += self.gamma * growth + margin
        kernels.jacobi(*self.chain.arguments, self.gamma, v, out)
        changes = kernels.challenge(
            *model.table.arguments,
            self.gamma,
            v,
            out,
            self.policy,
            self._ceilings,
            self._rise,
            self._changed,
        )
        self._select(self._changed[:changes])
        low, mean, high, least, most = kernels.extent(out, v)
        error = model.rounding * max(self._norm, most, -least) + self._reward_error
        return Backup(out, low, mean, high, least, most, error, changes)

    def sizes(self, v: Array, backed_up: Array) -> Array:
        """The larger of |T v| and γ P |v| in each state: its scale, even where terms cancel."""
        out = np.empty_like(v)
        unpaid = Table(self.chain.actions, np.zeros((len(v), 1)), self.chain.dense)
        kernels.jacobi(*unpaid.arguments, self.gamma, abs(v), out)
        return np.maximum(out, abs(backed_up), out=out)

    def _select(self, states: Array) -> None:
        chain = self.chain.addresses, self.chain.rewards
        kernels.select(*self.model.table.arguments, self.policy, states, *chain)
