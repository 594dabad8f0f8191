"""Finding the masks of masked arrays, which `np.asarray` drops without a word."""

from typing import Any

import numpy as np


def has_mask(value: Any) -> bool:
    """Whether any entry is masked, however deep it lies in lists."""
    if not isinstance(value, list | tuple):
        return np.ma.is_masked(value)
    nested = any(issubclass(k, (list, tuple, np.ma.MaskedArray)) for k in set(map(type, value)))
    return nested and any(map(has_mask, value))


def gathered(value: Any) -> Any:
    """Lists that hold masked entries as one masked array, and anything else as it is."""
    if isinstance(value, list | tuple) and has_mask(value):
        return np.ma.stack(list(map(gathered, value)))
    return value


def unmasked(name: str, value: Any) -> Any:
    """`value`, for an argument in which a mask has no one meaning."""
    if has_mask(value):
        raise ValueError(
            f"{name} has masked entries, which mean nothing there. Say what they stand for, with "
            "np.ma.filled"
        )
    return value
