"""A user's function as it was when the problem was built, and tried, to name a mistake early."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import Program, Untraceable, agree, as_floats, faithful, is_traced

Function = Callable[..., Any]
Shapes = Sequence[tuple]  # allowed for one row of a result; "k" is any size

COMPARED, KEPT = 512, 16  # points at which it meets its program, and its later self
SLACK = 1e-4  # in float32, even the size of a batch changes the rounding


@dataclass(frozen=True)
class OnTensors:
    """Lets a function that is written in torch take and return NumPy arrays."""

    function: Function
    dtype: Any

    def __call__(self, *arrays: Array) -> Array:
        if any(map(is_traced, arrays)):
            from ctrl_envs.compiler.from_torch import replay

            return replay(self.function, self.dtype, *arrays)
        torch = sys.modules["torch"]
        with torch.no_grad():
            return np.asarray(self.function(*(torch.tensor(a, dtype=self.dtype) for a in arrays)))


class Snapshot:
    """A function's program if it can be traced, which nothing can change. Or else the function.

    Calls give (B, k), whatever the shape of a row.

    Attributes:
        shape: Of a row of the function's result.
        program: Or None, and then `objection` says why.
    """

    def __init__(self, name: str, function: Any, shapes: Shapes, *points: Array) -> None:
        self.name, self.live = name, _on_arrays(name, function, *(a[:7] for a in points))
        self.program: Program | None = None
        self.objection = ""
        for count in (7, 11):  # so that no other axis can pass for the batch
            shapes = [self._probe(shapes, *(a[:count] for a in points))]
        # From the far end, so that each is in another row when it is tried again.
        self.shape, self.points = shapes[0], [a[::-1][:KEPT].copy() for a in points]
        self.answers = (answers := self.finite(*points))[::-1][:KEPT].copy()
        if not agree(self.finite(*points), answers, SLACK):
            raise ValueError(
                f"{name} gives other answers each time that it is called. It may not draw random "
                "numbers: give noise as the Problem's diffusion"
            )
        if not all(map(self.holds, (1, KEPT))):
            raise ValueError(
                f"{name} answers otherwise for one state than within a batch. Each row of x is a "
                "state: write x[:, 0] for a coordinate, and sum within a row, as in x.sum(axis=1)"
            )
        try:
            self.program = faithful(self._as_written, *(a[:COMPARED] for a in points))
        except Untraceable as reason:
            self.objection = f"{name}: {reason}"

    def __call__(self, *arrays: Array) -> Array:
        return self.program.inline(*arrays) if self.program else self._as_written(*arrays)

    def holds(self, count: int) -> bool:
        """Whether the user's function still gives its first answers at this many points."""
        with np.errstate(all="ignore"):
            found = self._as_written(*(a[:count].copy() for a in self.points))
        return agree(found, self.answers, SLACK)

    def finite(self, *points: Array) -> Array:
        """Its answers, unless any is NaN or infinite."""
        with np.errstate(all="ignore"):
            found = self(*points)
        if (bad := ~np.isfinite(found).all(1)).any():
            where = ", ".join(f"{k} = {a[bad][0]}" for k, a in zip("xu", points, strict=False))
            raise ValueError(f"{self.name} gives NaN or infinity at {where}")
        return found

    def _as_written(self, *arrays: Array) -> Array:
        # A copy, since the function may write its next answer over this one.
        found = as_floats(self.live(*arrays))
        return found.reshape(len(arrays[0]), math.prod(self.shape)).copy("K")

    def _probe(self, shapes: Shapes, *points: Array) -> tuple[int, ...]:
        given, count = [a.copy() for a in points], len(points[0])
        with np.errstate(all="ignore"):
            found = np.shape(self.live(*given))
        if not all(map(np.array_equal, given, points, strict=True)):
            raise ValueError(f"{self.name} changes its arguments in place; work on a copy")
        if found[:1] == (count,) and _fits(found[1:], shapes):
            return found[1:]
        expected = " or ".join(str((count, *shape)).replace("'", "") for shape in shapes)
        hint = ". For a noise s, (B, n), on each coordinate, return s[:, :, None] * np.eye(n)"
        text = f"{self.name} must return shape {expected} for {count} states, not {found}"
        raise ValueError(text + hint * (self.name == "diffusion"))


def snapshot(name: str, function: Any, shapes: Shapes, *points: Array) -> Snapshot:
    """One that another problem took is kept, unless the number of coordinates has changed."""
    if isinstance(function, Snapshot):
        if [a.shape[1] for a in points] != [a.shape[1] for a in function.points]:
            function = function.live
        elif function.name == name and _fits(function.shape, shapes):
            return function
    return Snapshot(name, function, shapes, *points)


def _fits(found: tuple, shapes: Shapes) -> bool:
    return found in [tuple(found[-1] or 1 if found and n == "k" else n for n in s) for s in shapes]


def _on_arrays(name: str, function: Any, *points: Array) -> Function:
    """The function itself if it takes NumPy batches, or else wrapped if it takes tensors."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of a batch of states, got {function!r}")
    torch, errors = sys.modules.get("torch"), []  # a function that uses it has imported it
    dtypes = (torch.float64, torch.float32) if torch else ()
    for version in (function, *(OnTensors(function, dtype) for dtype in dtypes)):
        try:
            with np.errstate(all="ignore"):
                np.asarray(version(*(a.copy() for a in points)), float)
            return version
        except Exception as error:
            errors.append(error)
    causes = "; and on CPU tensors: ".join(dict.fromkeys(map(str, errors)))
    raise ValueError(
        f"{name} failed on arrays of shape {' and '.join(str(a.shape) for a in points)}: {causes}. "
        "It must take a batch, in NumPy or in torch on the CPU, with one state in each row: write "
        "x[:, 0] for a coordinate, and np.where for an if"
    ) from errors[0]
