"""A function of batches, traced once and then run without Python."""

import functools
import math
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from ctrl_envs.compiler import scalars
from ctrl_envs.compiler.arrays import Symbol, Traced
from ctrl_envs.compiler.assembly import assemble
from ctrl_envs.compiler.tape import Tape, Untraceable, is_boolean


class Program:
    """
    Args:
        function: Takes batches, and returns one or a tuple of them, which may be nested and named.
            No row of the result may depend on another row.
        shapes: Of one row of each argument.

    Raises:
        Untraceable: With the reason.
    """

    def __init__(self, function: Callable[..., Any], shapes: Sequence[tuple[int, ...]]) -> None:
        self.tape = Tape(Symbol)
        sizes = [math.prod(shape) for shape in shapes]
        self.inputs = [self.tape.input() for _ in range(sum(sizes))]
        self.results: list[Any] = []
        self._places = [slice(end - n, end) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]
        symbols = np.array(self.inputs, object).view(Traced)
        arguments = [symbols[at].reshape(1, *s) for at, s in zip(self._places, shapes, strict=True)]
        try:
            with np.errstate(all="ignore"):
                self.unpack = self._layout(function(*arguments))
        except Exception as error:  # anything may go wrong in code that expects numbers
            reason = str(cause := error.__cause__ or error).partition("\n")[0]
            if not isinstance(cause, Untraceable):
                reason = f"it needs actual numbers ({reason})"
            raise Untraceable(reason) from error
        if self.tape.refusal:
            raise Untraceable(self.tape.refusal)

    def __call__(self, *arguments: Any) -> Any:
        """The function's result, or None if it is not finite or is in doubt.

        The first argument is a batch. Any other may be a single row, or a number.
        """
        if not isinstance(arguments[0], np.ndarray):
            return self._on_tensors(*arguments)
        inputs = np.empty((len(self.inputs), len(arguments[0])))
        for at, a in zip(self._places, arguments, strict=True):
            inputs[at] = (
                a if isinstance(a, float) else (a if a.ndim < 3 else a.reshape(len(a), -1)).T
            )
        outputs = self.run(inputs)
        return None if outputs is None else self.unpack(outputs)

    def run(self, inputs: Any) -> Any:
        """The same, with all the arguments' entries stacked, (J, B), and the result's, (K, B)."""
        outputs = np.empty((len(self.results) + 1, inputs.shape[1]))
        return outputs if self._machine(inputs, outputs) else None

    @functools.cached_property
    def _machine(self) -> Callable[..., bool]:
        from ctrl_envs.compiler.machine import run  # numba takes a moment to import

        doubt = functools.reduce(scalars.maximum, self.tape.doubts, False)
        alarm = scalars.where(doubt, math.nan, 0.0)
        return functools.partial(run, *assemble(self.tape, self.inputs, [*self.results, alarm]))

    @functools.cached_property
    def _on_tensors(self) -> Callable[..., Any]:
        from ctrl_envs.compiler.on_tensors import TensorProgram

        return TensorProgram(self)

    def _layout(self, result: Any) -> Callable[[Any], Any]:
        """Append to `results`, and return what rebuilds this part of them from (K, B)."""
        if isinstance(result, tuple):
            parts, make = [self._layout(part) for part in result], getattr(result, "_make", tuple)
            return lambda outputs: make([part(outputs) for part in parts])
        first, entries, shape = len(self.results), np.ravel(result).tolist(), np.shape(result)[1:]
        self.results += entries
        rows = slice(first, len(self.results))
        if len(shape) > 1:
            return lambda outputs: outputs[rows].T.reshape(-1, *shape)
        if shape:
            return lambda outputs: outputs[rows].T
        return (lambda outputs: outputs[first] > 0) if is_boolean(entries[0]) else itemgetter(first)
