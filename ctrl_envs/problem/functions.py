"""Trying out a user's functions, so that a mistake is named before any training."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import is_traced

Function = Callable[..., Any]


class OnTensors:
    """Lets a function that is written in torch take and return NumPy arrays."""

    def __init__(self, function: Function, dtype: Any) -> None:
        self.function, self.dtype = function, dtype

    def __call__(self, *arrays: Array) -> Array:
        if any(map(is_traced, arrays)):
            from ctrl_envs.compiler.from_torch import replay

            return replay(self.function, self.dtype, *arrays)
        torch = sys.modules["torch"]
        with torch.no_grad():
            return np.asarray(self.function(*(torch.tensor(a, dtype=self.dtype) for a in arrays)))


class Copied:
    """For a function that returns the same buffer each time, and so overwrites its last answer."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *arrays: Array) -> Array:
        return np.array(self.function(*arrays))


def on_arrays(name: str, function: Any, *inputs: Array) -> Function:
    """The function itself if it takes NumPy batches, or else wrapped if it takes tensors."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of a batch of states, got {function!r}")
    try:
        return _tried(function, inputs)
    except Exception as error:
        torch = sys.modules.get("torch")  # a function that uses it has imported it
        for dtype in (torch.float64, torch.float32) if torch else ():
            with suppress(Exception):
                return _tried(OnTensors(function, dtype), inputs)
        shapes = " and ".join(str(array.shape) for array in inputs)
        raise ValueError(
            f"{name} failed on arrays of shape {shapes}: {error}. It must take a batch, in NumPy "
            "or torch, with one state in each row: write x[:, 0] for a coordinate, and np.where "
            "for an if"
        ) from error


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
    k = 0
    for count in (7, 11):  # so that no other axis can pass for the batch
        with np.errstate(all="ignore"):
            sigma = np.asarray(diffusion(x[:count].copy(), u[:count].copy()), float)
        k = k or (sigma.shape[-1] if sigma.ndim else 0)
        if not k or sigma.shape not in ((count, n, k), (count, n - timed, k)):
            raise ValueError(
                f"diffusion must return shape ({count}, {n - timed}, k) for {count} states, with a "
                f"column for each Brownian motion, not {sigma.shape}. For independent noises "
                "s of shape (B, n), return s[:, :, None] * np.eye(n)"
            )
    if timed and sigma[:, n - 1 :].any():
        raise ValueError("with a horizon, x[:, -1] is the time, and its row of diffusion must be 0")
    return k


class NotFinite(ValueError):
    """A user's function gave NaN or infinity."""


def _tried(function: Function, inputs: tuple[Array, ...]) -> Function:
    with np.errstate(all="ignore"):
        first, second = (np.asarray(function(*(a.copy() for a in inputs))) for _ in range(2))
        first.astype(float)  # which raises unless they are numbers
    return Copied(function) if np.may_share_memory(first, second) else function
