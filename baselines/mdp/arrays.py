"""A user's arrays and lists of matrices, with nothing large copied."""

from typing import Any

import numpy as np
from scipy import sparse

from baselines.masks import gathered, unmasked
from ctrl_envs.common import Array


def real_array(name: str, value: Any, fill: float | None = None) -> Array:
    """`value` as an array of any real type. Masked entries become `fill`, or else are refused."""
    if fill is None:
        unmasked(name, value)
    try:
        value = value if fill is None else gathered(value)
        array = np.asarray(value.toarray() if sparse.issparse(value) else value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got an array of {array.dtype}")
    return np.where(value.mask, fill, array) if fill and np.ma.is_masked(value) else array


def stack(name: str, value: Any, fill: float | None = None) -> tuple[Any, tuple[int, ...]]:
    """An array, or a list of equal matrices of which some may be sparse; and its shape."""
    if sparse.issparse(value) and value.ndim == 3:
        value = [value[a] for a in range(value.shape[0])]
    if getattr(value, "dtype", "") == "O" and value.ndim:
        value = list(value)
    if not (isinstance(value, list | tuple) and any(getattr(m, "ndim", 0) == 2 for m in value)):
        array = real_array(name, value, fill)
        return array, array.shape
    matrices: list[Any] = [m if sparse.issparse(m) else real_array(name, m, fill) for m in value]
    if len(shapes := {m.shape for m in matrices}) > 1:
        raise ValueError(
            f"{name} must be A matrices of shape (S, S); got matrices of shapes {sorted(shapes)}"
        )
    if any(m.dtype.kind == "c" for m in matrices):
        raise ValueError(f"{name} must hold real numbers, got complex ones")
    return matrices, (len(matrices), *shapes.pop())
