"""A first run, with nothing compiled yet."""

import os
import tempfile
from typing import Any


def first_run(**run: Any) -> dict[str, float]:
    """JAX keeps nothing on disk unless asked to, so only numba's cache has to be emptied."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        from experiments.speed.arrival import replay  # only now: numba reads that on import

        return {"seconds": replay(**run)}
