"""Trying out a user's functions, so that a mistake is named before any training."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.tracing import is_traced

Function = Callable[..., Any]


class OnTensors:
    """Lets a function that is written in torch take and return NumPy arrays."""

    def __init__(self, function: Function, dtype: Any) -> None:
        self.function, self.dtype = function, dtype

    def __call__(self, *arrays: Array) -> Array:
        if any(map(is_traced, arrays)):
            from ctrl_envs.tracing.from_torch import replay

            return replay(self.function, self.dtype, *arrays)
        torch = sys.modules["torch"]
        with torch.no_grad():
            return np.asarray(self.function(*(torch.tensor(a, dtype=self.dtype) for a in arrays)))


def on_arrays(name: str, function: Any, *inputs: Array) -> Function:
    """The function itself if it takes NumPy batches, or else wrapped if it takes tensors."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of a batch of states, got {function!r}")
    try:
        _call(function, inputs)
    except Exception as error:
        torch = sys.modules.get("torch")  # a function that uses it has imported it
        for dtype in (torch.float64, torch.float32) if torch else ():
            with suppress(Exception):
                _call(wrapped := OnTensors(function, dtype), inputs)
                return wrapped
        shapes = " and ".join(str(array.shape) for array in inputs)
        raise ValueError(
            f"{name} failed on arrays of shape {shapes}: {error}. It must take a batch, in NumPy "
            "or torch, with one state in each row: write x[:, 0] for a coordinate, and np.where "
            "for an if"
        ) from error
    return function


def probe(name: str, function: Function, width: int, *inputs: Array) -> Array:
    """Call a user's function on a batch, and return its checked result as (B, width)."""
    for count in (7, len(inputs[0])):  # a small batch first, in case the result is (B, B)
        given = [array[:count].copy() for array in inputs]
        with np.errstate(all="ignore"):
            result = np.asarray(function(*given), float)
        shape = (count, width) if width > 1 else (count,)
        if result.shape not in (shape, (count, width)):
            allowed = f"{shape} or {(count, 1)}" if width == 1 else shape
            raise ValueError(
                f"{name} must return shape {allowed} for {count} states, not {result.shape}"
            )
        if any((a != b[:count]).any() for a, b in zip(given, inputs, strict=True)):
            raise ValueError(f"{name} changes its arguments in place; work on a copy")
    result = result.reshape(count, width)
    if (bad := ~np.isfinite(result).all(1)).any():
        where = ", ".join(f"{k} = {a[bad][0]}" for k, a in zip("xu", inputs, strict=False))
        raise NotFinite(f"{name} gives NaN or infinity at {where}")
    return result


def count_noises(diffusion: Function, n: int, timed: bool, x: Array, u: Array) -> int:
    """The k of a diffusion's (B, n, k). Its row for the time may be left out."""
    for count in (7, 11):  # so that no other axis can pass for the batch
        sigma = np.asarray(diffusion(x[:count].copy(), u[:count].copy()), float)
        if (
            sigma.ndim != 3
            or sigma.shape[:2] not in ((count, n), (count, n - timed))
            or not sigma.size
        ):
            raise ValueError(
                f"diffusion must return shape ({count}, {n - timed}, k) for {count} states, with a "
                f"column for each Brownian motion, not {sigma.shape}. For independent noises "
                "s of shape (B, n), return s[:, :, None] * np.eye(n)"
            )
    if timed and sigma[:, n - 1 :].any():
        raise ValueError("with a horizon, x[:, -1] is the time, and its row of diffusion must be 0")
    return sigma.shape[2]


class NotFinite(ValueError):
    """A user's function gave NaN or infinity."""


def _call(function: Function, inputs: tuple[Array, ...]) -> None:
    with np.errstate(all="ignore"):
        np.asarray(function(*(array.copy() for array in inputs)), float)
