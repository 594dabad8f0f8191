"""Checks on what users pass in, each with an error that names the cause."""

import inspect
import math
import time
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Options = TypeVar("Options")


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise ValueError(f"{name} must be positive, got {value!r}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if finite(name, value) < 0:
        raise ValueError(f"{name} must be zero or more, got {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int = 1) -> int:
    """An integer, which may be written as 1e5."""
    if (not isinstance(value, Integral) and finite(name, value) % 1) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def ceilings(total_timesteps: Any, time_limit: Any) -> tuple[float, float]:
    """`learn`'s limits, as a count and a deadline on `time.monotonic`. None means infinity."""
    count = math.inf if total_timesteps is None else whole("total_timesteps", total_timesteps, 0)
    seconds = math.inf if time_limit is None else positive("time_limit", time_limit)
    return count, time.monotonic() + seconds


def configure(cls: type[Options], given: dict[str, Any], owner: str = "this agent") -> Options:
    """A dataclass from a user's keywords."""
    known = list(inspect.signature(cls).parameters)
    if unknown := sorted(set(given) - set(known)):
        hint = ". dt, the discount and the physics belong to gym.make or the Problem"
        raise TypeError(
            f"{owner} has no option {unknown}; it takes {known}{hint * ('dt' not in known)}"
        )
    return cls(**given)


def finite_array(name: str, value: Any) -> Array:
    """A float64 copy of `value`."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers, got {value!r}") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but contains NaN or infinity: {array}")
    return array
