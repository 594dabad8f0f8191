"""Running a function of batches, or a loop over it, as one program."""

import functools
from collections.abc import Callable
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from ctrl_envs.common.deadline import heed_deadline

from .arrays import Traced, is_traced, namespace
from .program import Program, attempt, merged, rows_of, tree_map

_loops: WeakKeyDictionary[Any, dict[tuple, Program | None]] = WeakKeyDictionary()


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """Run function(owner, batch, ...) as a program, if `owner.traceable`. No owner may change.

    Arrays and floats, alone or in tuples, are the program's inputs. Each combination of the other
    arguments is traced for itself. The function runs as written if it cannot be traced, and also
    wherever the program meets a NaN, so that its own checks can name the cause.
    """
    cache: WeakKeyDictionary[Any, dict[tuple, Program | None]] = WeakKeyDictionary()

    @functools.wraps(function)
    def call(owner: Any, *arguments: Any) -> Any:
        inputs: list[Any] = []
        key, programs = _extract(arguments, inputs, []), cache.get(owner) or {}
        if (program := programs.get(key, ...)) is ...:
            if any(map(is_traced, inputs)):
                return function(owner, *arguments)
            program = _trace(function, owner, arguments, inputs) if owner.traceable else None
            cache.setdefault(owner, programs)[key] = program
        if program and (result := program(*inputs)) is not None:
            return result
        if (xp := namespace(inputs[0])) is np:
            return function(owner, *arguments)
        hosted = tree_map(lambda a: a.numpy(force=True) if xp.is_tensor(a) else a, arguments)
        return tree_map(lambda a: xp.tensor(a, device=inputs[0].device), function(owner, *hosted))

    return cast(Function, call)


def scan(function: Callable, owner: Any, carry: Any, series: Any, *fixed: Any, traced: bool) -> Any:
    """Each carry = function(owner, carry, item, *fixed), stacked, for the items of `series`.

    Its arrays have leading axes (T, B). If `traced`, the function runs as if it were `fused`, and
    a step costs a few microseconds besides its arithmetic.
    """
    heed_deadline()
    _extract((series,), fed := list[Any](), [])
    if traced:
        arguments, inputs = (carry, rows_of(series, 0), *fixed), list[Any]()
        key, programs = _extract(arguments, inputs, [function]), _loops.setdefault(owner, {})
        if key not in programs:
            programs[key] = _trace(function, owner, arguments, inputs)
        if (program := programs[key]) and (result := program.scan(inputs, fed)) is not None:
            return result
    carries = [
        carry := function(owner, carry, rows_of(series, k), *fixed) for k in range(len(fed[0]))
    ]
    return merged(np.array, carries)


def _extract(arguments: tuple, inputs: list[Any], key: list[Any]) -> tuple:
    """Append the arrays and floats to `inputs`. The key has the rest, and marks any symbols."""
    for a in arguments:
        if isinstance(a, tuple):
            _extract(a, inputs, key)
        elif type(a) is np.ndarray or isinstance(a, float) or hasattr(a, "shape"):
            inputs.append(a)
            key.append(Traced if type(a) is Traced else float)
        else:
            key.append(a)
    return tuple(key)


def _trace(function: Any, owner: Any, arguments: tuple, inputs: list[Any]) -> Program | None:
    def on_symbols(*symbols: Any) -> Any:
        each, given = iter(symbols), set(map(id, inputs))
        return function(owner, *tree_map(lambda a: next(each) if id(a) in given else a, arguments))

    return attempt(on_symbols, [tuple(getattr(a, "shape", ())[1:]) for a in inputs])
