"""A function of batches, traced once and then run without Python."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import scalars
from .arrays import Symbol, Traced, is_traced, replay
from .tape import Tape, Untraceable, is_boolean, monomials

CHUNK = 192
TOLERANCE = 1e-5  # allows for a function that rounds to float32


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply it to each leaf but None of some nested tuples, which may be named."""
    if not isinstance(tree, tuple):
        return None if tree is None else function(tree)
    return tuple.__new__(type(tree), [tree_map(function, part) for part in tree])


def merged(join: Callable[[Any], Any], trees: Sequence[Any]) -> Any:
    """Some such tuples as one, each of whose leaves is join(theirs)."""
    if not isinstance(trees[0], tuple):
        return join(trees)
    return tuple.__new__(type(trees[0]), [merged(join, each) for each in zip(*trees, strict=True)])


def in_chunks(function: Callable[[Any], Any], x: Any) -> Any:
    """A function of a batch, on so few rows at a time that a network's layers stay in the cache."""
    if len(x) <= CHUNK:
        return function(x)
    return merged(np.concatenate, [function(x[i : i + CHUNK]) for i in range(0, len(x), CHUNK)])


def rows_of(batches: Any, rows: Any) -> Any:
    return tree_map(lambda batch: batch[rows], batches)


def _read(outputs: Any, layout: Any) -> Any:
    """A function's results from its program's, (K, B). The layout has a list for each array."""
    if type(layout) is not list:
        return tuple.__new__(type(layout), [_read(outputs, part) for part in layout])
    rows, shape, boolean = layout
    found = outputs[rows].T if shape else outputs[rows]
    found = found.reshape(-1, *shape) if len(shape) > 1 else found
    return found > 0 if boolean else found


class Program:
    """
    Args:
        function: Takes batches, and returns one or a tuple of them, which may be nested and named.
            No row of the result may depend on another row.
        shapes: Of one row of each argument.
        thorough: Keep the branches that are `rarely` taken.

    Raises:
        Untraceable: With the reason.
    """

    def __init__(self, function: Callable, shapes: Sequence[tuple], thorough: bool = False) -> None:
        self.tape, sizes = Tape(Symbol, thorough), [math.prod(shape) for shape in shapes]
        self.inputs: list[Any] = [Symbol(self.tape, "input", ()) for _ in range(sum(sizes))]
        self.results: list[Any] = []
        ends = itertools.accumulate(sizes, initial=0)
        self._places = list(itertools.starmap(slice, itertools.pairwise(ends)))
        symbols = np.array(self.inputs, object).view(Traced)
        arguments = [symbols[at].reshape(1, *s) for at, s in zip(self._places, shapes, strict=True)]
        try:
            with np.errstate(all="ignore"):
                self._layout = tree_map(self._append, function(*arguments))
        except Exception as error:  # anything may go wrong in code that expects numbers
            reason = str(cause := error.__cause__ or error).partition("\n")[0]
            if not isinstance(cause, Untraceable):
                reason = f"it needs actual numbers ({reason})"
            raise Untraceable(reason) from error
        if self.tape.refusal:
            raise Untraceable(self.tape.refusal)

    def __getstate__(self) -> dict[str, Any]:
        """The back ends hold addresses in this process's memory."""
        return {k: v for k, v in vars(self).items() if k not in ("_machine", "_on_tensors")}

    def __call__(self, *arguments: Any, strict: bool = True) -> Any:
        """The function's result; if `strict`, None where that is not finite or is in doubt.

        The first argument is a batch. Any other may be a single row, or a number.
        """
        if isinstance(arguments[0], np.ndarray):
            inputs = self._laid_out(arguments)
            outputs = np.empty((len(self.results) + 1, inputs.shape[1]))
            if not self._machine(inputs, outputs) and strict:
                return None
        else:
            outputs = self._on_tensors(*arguments)
        return _read(outputs, self._layout)

    def row(self, entries: list[float]) -> Any:
        """The same, and sooner, for a single row of the arguments laid end to end."""
        outputs = np.empty((len(self.results) + 1, 1))
        finite = self._machine(np.array(entries, float)[:, None], outputs)
        return _read(outputs, self._layout) if finite else None

    def scan(self, arguments: Sequence[Any], series: Sequence[Any]) -> Any:
        """The results of T calls, with that as their first axis. None if any is in doubt.

        Each call's results are the next one's first arguments. The arguments after those come from
        `series`, whose leading axes are (T, B).
        """
        inputs, carried, machine = self._laid_out(arguments), len(self.results), self._machine
        steps, count = series[0].shape[:2]
        items = np.concatenate([a.reshape(steps, count, -1) for a in series], 2).mT
        outputs = np.empty((steps, carried + 1, count))
        carry, fed = inputs[:carried], inputs[carried : carried + items.shape[1]]
        for fed[:], output in zip(items, outputs, strict=True):
            if not machine(inputs, output):
                return None
            carry[:] = output[:carried]
        flat = _read(outputs.swapaxes(0, 1).reshape(carried + 1, -1), self._layout)
        return tree_map(lambda a: a.reshape(steps, count, *a.shape[1:]), flat)

    def inline(self, *arguments: Any) -> Any:
        """The same for batches that may hold symbols, whose tape then gains these operations."""
        if not any(map(is_traced, arguments)):
            return self(*arguments, strict=False)
        rows = np.concatenate([np.asarray(a, object).reshape(len(a), -1) for a in arguments], 1)
        outputs = replay(self.tape, self.inputs, self.results, rows).T
        return _read(outputs, self._layout)

    def monomials(self, argument: int) -> set[tuple] | None:
        """The terms of the results as quadratics in one argument, or None if they are not such."""
        return monomials(self.tape, self.inputs[self._places[argument]], self.results)

    @functools.cached_property
    def _machine(self) -> Callable[..., bool]:
        from .machine import assemble, run  # numba takes a moment to import

        doubt = functools.reduce(scalars.maximum, self.tape.doubts, False)
        alarm = scalars.where(doubt, math.nan, 0.0)
        return functools.partial(run, *assemble(self.tape, self.inputs, [*self.results, alarm]))

    @functools.cached_property
    def _on_tensors(self) -> Callable[..., Any]:
        from .on_tensors import TensorProgram

        return TensorProgram(self.tape, self.inputs, self.results)

    def _laid_out(self, arguments: Sequence[Any]) -> Any:
        """As the machine takes them, (J, B)."""
        inputs = np.empty((len(self.inputs), len(arguments[0])))
        for at, a in zip(self._places, arguments):  # noqa: B905 (the keyword takes time)
            if not isinstance(a, float):
                a = (a.reshape(len(a), at.stop - at.start) if a.ndim > 2 else a).T
            inputs[at] = a
        return inputs

    def _append(self, result: Any) -> list:
        first, entries, shape = len(self.results), np.ravel(result).tolist(), np.shape(result)[1:]
        self.results += entries
        rows = slice(first, len(self.results)) if shape else first
        return [rows, shape, not shape and is_boolean(entries[0])]


def attempt(function: Callable, shapes: Sequence[tuple]) -> Program | None:
    try:
        return Program(function, shapes)
    except Untraceable:
        return None


def faithful(function: Callable[..., Any], *points: Any) -> Program:
    """The program of a function of one result, unless their answers differ at these points."""
    true, program = function(*points), Program(function, [a.shape[1:] for a in points])
    if not agree(program(*points, strict=False), true):
        raise Untraceable("its traced form gives other answers")
    return program


def agree(found: Any, true: Any, tolerance: float = TOLERANCE) -> bool:
    """Whether `found` is the first rows of `true`, but for rounding."""
    if np.array_equal(found, true[: len(found)]):
        return True
    # The largest value may be a pole or a penalty, and must not excuse an error in the others.
    size = abs(true) + np.ma.filled(np.ma.median(np.ma.masked_equal(abs(true), 0), 0), 0)
    return bool((abs(found - true[: len(found)]) <= tolerance * size[: len(found)]).all())
