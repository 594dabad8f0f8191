"""Rewards for each transition, (A, S, S), reduced to their means, (S, A)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from baselines.mdp.table import Rows
from ctrl_envs.common import Array


def mean_rewards(actions: Sequence[Rows], rewards: Any) -> tuple[Array, Array]:
    """r(s, a) = Σ_t P(a, s, t) R(a, s, t), and the same sum of |R|, which sets its rounding error.

    The reward of a move that cannot happen is ignored. An action is forbidden if a move that can
    happen pays -inf, or if all do. The transitions are not checked yet, so bad ones are skipped.
    """
    states = len(actions[0].starts)
    means, sizes = np.zeros((2, states, len(actions)))
    for a, (rows, paid) in enumerate(zip(actions, rewards, strict=True)):
        s, t, p = rows.moves()
        paid = sparse.csr_array(paid) if sparse.issparse(paid) else paid
        if (real := (p > 0) & (p < np.inf) & (t < states)).any():
            s, t, p = s[real], t[real], p[real]
            earned = p / np.bincount(s, p)[s] * paid[s, t]
            means[:, a] = np.bincount(s, earned, states)
            sizes[:, a] = np.bincount(s, abs(earned), states)
        means[(paid == -np.inf).sum(1) == states, a] = -np.inf
    return means, np.where(np.isfinite(means), sizes, 0)
