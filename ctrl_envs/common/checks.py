"""Checks on what users pass in, each with an error that names the cause."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def finite(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)


def _finite_and(holds: Callable[[float], bool], must: str) -> Callable[[str, Any], float]:
    def check(name: str, value: Any) -> float:
        if not holds(finite(name, value)):
            raise ValueError(f"{name} must {must}, got {value!r}")
        return float(value)

    return check


positive = _finite_and(lambda a: a > 0, "be positive")
not_negative = _finite_and(lambda a: a >= 0, "be zero or more")
fraction = _finite_and(lambda a: 0 < a < 1, "lie between 0 and 1")


def whole(name: str, value: Any, least: int = 1) -> int:
    """An integer, which may be written as 1e5."""
    if (not isinstance(value, Integral) and finite(name, value) % 1) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(value)


def truth(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def finite_array(name: str, value: Any) -> Array:
    """A float64 copy of `value`."""
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers, got {value!r}") from error
    if not np.isfinite(array).all() or (hasattr(value, "mask") and np.ma.is_masked(value)):
        raise ValueError(f"{name} must be finite, but has NaN, infinity or a masked entry: {value}")
    return array
