"""Branches on the data. NumPy skips what no row needs, and a traced program computes it anyway."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import is_traced
from .program import rows_of
from .tape import Node


def some(mask: Any) -> bool:
    """Whether any entry may be true."""
    if is_traced(mask):
        return any(isinstance(entry, Node) or entry for entry in mask.flat)
    return bool(mask.any())


def where_needed(mask: Any, function: Callable[..., Any], *arrays: Any, otherwise: Any) -> Any:
    """function(*arrays) in the rows that `mask` marks, and `otherwise` in the rest.

    Both are an array or a tuple of them. In NumPy, the function sees only the marked rows.
    """
    if not some(mask):
        return otherwise
    rows = slice(None) if is_traced(mask) else np.flatnonzero(mask)

    def merge(new: Any, old: Any) -> Any:
        if is_traced(mask):
            return np.where(mask.reshape(-1, *[1] * (old.ndim - 1)), new, old)
        merged = old.astype(np.result_type(new, old)).view(type(new if is_traced(new) else old))
        merged[rows] = new
        return merged

    if type(found := function(*rows_of(arrays, rows))) is tuple:
        return tuple(map(merge, found, otherwise, strict=True))
    return merge(found, otherwise)


def rarely(mask: Any) -> bool:
    """Whether to take a branch that only a thorough program holds.

    If the machine finds that a row does need it, NumPy answers that call. Other devices cannot hand
    over like that, so this is only for refinements.
    """
    nodes = [entry for entry in mask.flat if isinstance(entry, Node)] if is_traced(mask) else []
    if not nodes or nodes[0].tape.thorough:
        return some(mask)
    nodes[0].tape.doubts += nodes
    return False


def pick(scores: Any, candidates: Any) -> Any:
    """Each row's first candidate with the highest score: (K, B) and (K, B, m) give (B, m)."""
    return np.take_along_axis(candidates, scores.argmax(0)[None, :, None], 0)[0]
