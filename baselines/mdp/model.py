"""A user's transitions and rewards, checked, and copied only where they must be."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
from scipy import sparse

from baselines.mdp import kernels
from baselines.mdp.arrays import stack
from baselines.mdp.rewards import mean_rewards
from baselines.mdp.table import Rows, Table
from ctrl_envs.common import Array

EPSILON = float(np.finfo(float).eps)
ALLOWANCE = 1e-5  # in the sum of a row: enough for float32, and too little for a slip
MAX_ENTRIES = 2**31 - 1  # indices have 32 bits
MAX_REWARD = 1e200  # leaves room for sums and extrapolations
VECTORS = 26  # of S floats: the most that a solver holds at once


@dataclass(frozen=True)
class Model:
    """A finite MDP, less its discount.

    Attributes:
        widths: The most entries in any of a state's rows.
        rounding: A computed r + γ P v is within this times max(|v|, |r + γ P v|) of the one that
            exact arithmetic gives, with rows that sum to exactly 1.
        reward_errors: What any rounding of the rewards themselves adds to that. It
            broadcasts to (S, A).
    """

    table: Table
    widths: Array
    rounding: float
    reward_errors: Array | float = 0.0

    @property
    def states(self) -> int:
        return len(self.widths)


def fits(needed: float) -> bool:
    """Whether there is ample room for something optional."""
    return bool(2 * needed <= psutil.virtual_memory().available)


def reserve(needed: float, what: str) -> None:
    if needed < 1e6:  # asking the system would be a large part of a small solve
        return
    if needed > (free := psutil.virtual_memory().available):
        raise MemoryError(f"{what} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free")


def read_model(transitions: Any, rewards: Any) -> Model:
    matrices, (rewards, shape) = _matrices(transitions), stack("rewards", rewards, -np.inf)
    actions, states = len(matrices), matrices[0].shape[0]
    if shape not in ((states, actions), (states,), (actions, states, states)):
        raise ValueError(
            f"rewards must be (S, A) = {states, actions} to match the transitions, or (S,) or "
            f"(A, S, S); got {shape}"
        )
    dense = not any(map(sparse.issparse, matrices)) and _mostly_filled(matrices)
    _check_size(matrices, dense)
    moves, sizes = [(_dense_rows if dense else _sparse_rows)(m) for m in matrices], None
    if len(shape) == 3:
        largest = max(len(rows.p) for rows in moves)
        reserve(64 * largest + 48 * states * actions, "taking the mean of the rewards")
        rewards, sizes = mean_rewards(moves, rewards)
    elif len(shape) == 1:
        rewards = np.broadcast_to(rewards[:, None], (states, actions))
    rewards = _plain(rewards)
    table = Table(moves, rewards, dense)
    check_rewards(table)
    widths = np.zeros(states, np.uint32)
    state, action, slack = kernels.survey(*table.arguments, ALLOWANCE, widths)
    if state >= 0:
        complaint = _complaint(table.actions[action], state)
        raise ValueError(f"the transitions of action {action} in state {state} {complaint}")
    reserve((8 if dense else 12) * int(widths.sum()), "a policy's transitions")
    longest = int(widths.max())
    if slack > longest * EPSILON:
        reserve(8 * table.entries, "rescaling the transitions")
        table = Table([rows._replace(p=rows.p.copy()) for rows in table.actions], rewards, dense)
        kernels.rescale(*table.arguments)
        slack = 0.0
    # Half an epsilon for each entry, once in the row's sum and once in its product with v.
    model = Model(table, widths, slack + (longest + 4) * EPSILON)
    return model if sizes is None else averaged(model, sizes, (longest + 2) * EPSILON)


def averaged(model: Model, sizes: Array, rounding: float) -> Model:
    """Allow for rewards that are means, exact to `rounding` of the mean `sizes` of their terms.

    Up to twice a reward's own size, that error counts as relative, like the rest of `rounding`. So
    a penalty adds nothing unless it is taken. A mean that may be 0 is set to 0 in place, because
    with a discount of 1 its sign can decide whether values are finite.
    """
    rewards = model.table.rewards
    zero = abs(rewards) <= rounding * sizes
    rewards[zero] = 0
    errors = rounding * np.maximum(sizes - 2 * abs(rewards), 0) * (1 + zero)
    return replace(model, rounding=model.rounding + 4 * rounding, reward_errors=errors)


def check_rewards(table: Table) -> None:
    """Only each state's best is limited. The others can be as low as they like."""
    if (s := kernels.unusable(table.arguments[2], MAX_REWARD)) < 0:
        return
    if (best := table.rewards[s].max()) == -np.inf:
        raise ValueError(f"state {s} has no allowed action: all of its rewards are -inf or masked")
    raise ValueError(f"rewards must be -inf or within ±{MAX_REWARD:g}, but state {s} has {best}")


def _matrices(transitions: Any) -> Any:
    """An (A, S, S) array, or a list of A square matrices, with nothing large copied."""
    expected = "transitions must be (A, S, S), or a list of A matrices of shape (S, S)"
    if sparse.issparse(transitions) and transitions.ndim != 3:
        raise ValueError(f"{expected}; got one sparse matrix of shape {transitions.shape}")
    matrices, shape = stack("transitions", transitions)
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        swapped = len(shape) == 3 and shape[0] == shape[2] != shape[1]
        raise ValueError(
            f"{expected}; got {shape}" + ". For (S, A, S), use swapaxes(0, 1)" * swapped
        )
    return matrices


def _mostly_filled(matrices: Any) -> bool:
    """Judged from a sample, since only the speed depends on the answer."""
    states = len(matrices[0])
    step = states // 50 + 1
    sample = np.array([m[::step, step // 2 :: step] for m in matrices[:: len(matrices) // 8 + 1]])
    return bool(np.count_nonzero(sample) > 0.2 * sample.size)


def _check_size(matrices: Any, dense: bool) -> None:
    actions, states = len(matrices), matrices[0].shape[0]
    what = f"an MDP with {states:,} states and {actions:,} actions"
    needed = (12 * actions + 8 * VECTORS) * states  # rewards, their ceilings, and the vectors
    reserve(needed, what)  # before the entries are counted, which takes time
    counts = [
        m.nnz if sparse.issparse(m) else m.size if dense else np.count_nonzero(m) for m in matrices
    ]
    copied = sum(n for m, n in zip(matrices, counts, strict=True) if not _ready(m, dense))
    reserve(needed + (8 if dense else 12) * (copied + max(counts)), what)  # and a policy's rows
    if sum(counts) > MAX_ENTRIES:
        raise MemoryError(f"{what} has more than the limit of {MAX_ENTRIES:,} probabilities")


def _ready(matrix: Any, dense: bool) -> bool:
    """Whether it can be read where it lies."""
    if matrix.dtype != float:
        return False
    if sparse.issparse(matrix):
        return bool(matrix.format == "csr" and matrix.indices.dtype == np.int32)
    return dense and matrix.flags.c_contiguous


def _plain(array: Array, kind: Any = float) -> Array:
    """Contiguous, aligned and of this type, as the kernels assume; a copy only if it was not."""
    return np.require(array, kind, ["C", "A"])


def _dense_rows(matrix: Array) -> Rows:
    edges = np.arange(0, matrix.size + 1, len(matrix), dtype=np.uint32)
    return Rows(edges[:-1], edges[1:], edges[:0], _plain(matrix).reshape(-1))


def _sparse_rows(matrix: Any) -> Rows:
    csr = sparse.csr_array(matrix if sparse.issparse(matrix) else np.asarray(matrix, float))
    edges, columns = (_plain(x, np.int32).view(np.uint32) for x in (csr.indptr, csr.indices))
    return Rows(edges[:-1], edges[1:], columns, _plain(csr.data))


def _complaint(rows: Rows, state: int) -> str:
    entries = slice(rows.starts[state], rows.stops[state])
    p = rows.p[entries]
    if (rows.columns[entries] >= len(rows.starts)).any():
        return f"lead outside the {len(rows.starts)} states"
    if not (p >= 0).all():
        return f"must be probabilities, but include {p.min()}"
    return (
        f"sum to {p.sum():.8g}, not 1. Each row is a distribution over next states: send an ending "
        "to an absorbing state, and forbid an action with a reward of -inf"
    )
