"""A user's transitions and rewards, checked, and copied only where they must be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from scipy import sparse

from baselines.mdp import kernels
from baselines.mdp.table import Rows, Table
from ctrl_envs.common.checks import Array

EPSILON = float(np.finfo(float).eps)
ALLOWANCE = 1e-5  # in the sum of a row: enough for float32, and too little for a slip
MAX_ENTRIES = 2**31 - 1  # indices have 32 bits
MAX_REWARD = 1e200  # leaves room for sums and extrapolations
VECTORS = 20  # of S floats: the most that a solver holds at once


@dataclass(frozen=True)
class Model:
    """A finite MDP, less its discount.

    Attributes:
        widths: The most entries in any of a state's rows.
        rounding: A computed r + γ P v is within this times max(|v|, |r + γ P v|) of the one that
            exact arithmetic gives, with rows that sum to exactly 1.
        reward_error: What any rounding of the rewards themselves adds to that.
    """

    table: Table
    widths: Array
    rounding: float
    reward_error: float = 0.0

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


def real_array(name: str, value: Any) -> Array:
    """`value` as an array of any real type, with no copy if it is one already."""
    try:
        array = np.asarray(value.toarray() if sparse.issparse(value) else value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got an array of {array.dtype}")
    return array


def read_model(transitions: Any, rewards: Any) -> Model:
    matrices, rewards = _matrices(transitions), real_array("rewards", rewards)
    actions, states = len(matrices), matrices[0].shape[0]
    if rewards.shape != (states, actions):
        raise ValueError(
            f"rewards must be (S, A) = {states, actions} to match the transitions, "
            f"got {rewards.shape}"
        )
    dense = not any(map(sparse.issparse, matrices)) and _mostly_filled(matrices)
    _check_size(matrices, dense)
    rewards = _plain(rewards)
    table = Table([(_dense_rows if dense else _sparse_rows)(m) for m in matrices], rewards, dense)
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
    return Model(table, widths, slack + (longest + 4) * EPSILON)


def check_rewards(table: Table) -> None:
    """Only each state's best is limited. The others can be as low as they like."""
    if (s := kernels.unusable(table.arguments[2], MAX_REWARD)) < 0:
        return
    if (best := table.rewards[s].max()) == -np.inf:
        raise ValueError(f"state {s} has no allowed action: all of its rewards are -inf")
    raise ValueError(f"rewards must be -inf or within ±{MAX_REWARD:g}, but state {s} has {best}")


def _matrices(transitions: Any) -> Any:
    """An (A, S, S) array, or a list of A square matrices, with nothing large copied."""
    expected = "transitions must be (A, S, S), or a list of A matrices of shape (S, S)"
    if sparse.issparse(transitions):
        if transitions.ndim != 3:
            raise ValueError(f"{expected}; got one sparse matrix of shape {transitions.shape}")
        transitions = [transitions[a] for a in range(transitions.shape[0])]
    listed = isinstance(transitions, list | tuple) or getattr(transitions, "dtype", "") == "O"
    matrices: Any
    if listed and any(hasattr(m, "shape") for m in transitions):
        matrices = [m if sparse.issparse(m) else real_array("transitions", m) for m in transitions]
        if len(shapes := {m.shape for m in matrices}) > 1:
            raise ValueError(f"{expected}; got matrices of shapes {sorted(shapes)}")
        if any(m.dtype.kind == "c" for m in matrices):
            raise ValueError("transitions must hold real numbers, got complex ones")
        shape = (len(matrices), *shapes.pop())
    else:
        matrices = real_array("transitions", list(transitions) if listed else transitions)
        shape = matrices.shape
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        swapped = len(shape) == 3 and shape[0] == shape[2] != shape[1]
        raise ValueError(
            f"{expected}; got {shape}" + ". For (S, A, S), use swapaxes(0, 1)" * swapped
        )
    return matrices


def _mostly_filled(matrices: Any) -> bool:
    """Validatord from a sample, since only the speed depends on the answer."""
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
