"""The decorator that makes a function of batches run as one program."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from ctrl_envs.compiler.arrays import Traced
from ctrl_envs.compiler.program import Program
from ctrl_envs.compiler.tape import Untraceable

Function = TypeVar("Function", bound=Callable[..., Any])

_programs: WeakKeyDictionary[Any, dict[tuple, Program | None]] = WeakKeyDictionary()


def forget(owner: Any) -> None:
    """Drop the programs that were traced for an object that has changed."""
    _programs.pop(owner, None)


def fused(function: Function) -> Function:
    """Run function(owner, batch, ...) as a program, if `owner.traceable`.

    Arrays and floats are the program's inputs. Each combination of the other arguments is traced
    for itself. The function runs as written if it cannot be traced, and also wherever the program
    meets a NaN, so that its own checks can name the cause.
    """

    @functools.wraps(function)
    def call(owner: Any, *arguments: Any) -> Any:
        if type(arguments[0]) is Traced or not owner.traceable:
            return function(owner, *arguments)
        inputs, key = [], [function]
        for argument in arguments:
            if isinstance(argument, float) or hasattr(argument, "shape"):
                if type(argument) is Traced:
                    return function(owner, *arguments)
                inputs.append(argument)
                argument = type(None)
            key.append(argument)
        programs = _programs.get(owner) or _programs.setdefault(owner, {})
        if (name := tuple(key)) not in programs:
            programs[name] = _trace(function, owner, name[1:], inputs)
        program = programs[name]
        result = program and program(*inputs)
        return function(owner, *arguments) if result is None else result

    return cast(Function, call)


def _trace(function: Any, owner: Any, others: tuple, inputs: list[Any]) -> Program | None:
    def on_symbols(*symbols: Any) -> Any:
        each = iter(symbols)
        return function(owner, *(next(each) if a is type(None) else a for a in others))

    try:
        return Program(on_symbols, [tuple(getattr(a, "shape", ())[1:]) for a in inputs])
    except Untraceable:
        return None
