"""Refusing a grid that cannot fit, before any of it is allocated."""

import math
from collections.abc import Sequence

import psutil

MAX_NODES = 2**31  # the solvers keep the indices of nodes in 32 bits


def check_memory(shape: Sequence[int], needed: int, remedy: str) -> None:
    """Raise MemoryError unless a grid of this shape, which takes `needed` bytes, can be solved."""
    free = psutil.virtual_memory().available
    if needed > free or math.prod(shape) > MAX_NODES:
        raise MemoryError(
            f"a grid of {' × '.join(map(str, shape))} nodes needs {needed / 1e9:,.1f} GB. "
            f"{free / 1e9:,.1f} GB is free, and the limit is {MAX_NODES:,} nodes. {remedy}"
        )
