"""Noticing a change in anything that some functions read, far sooner than they could be called.

A program holds every global, attribute and table as it was when it was traced.
"""

import dis
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import call, getitem, is_
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

MAX_ITEMS, MAX_ENTRIES = 256, 4096  # that are watched in a container, and in an array
NAMING = {*dis.hasname, *dis.hasconst}  # a string may be meant for getattr
# Attributes that calling an object reads although its code does not name them: Python's own,
# and those of partial functions, descriptors and torch's modules.
IMPLICIT = {
    *("__call__", "__getitem__", "__getattr__", "func", "args", "keywords", "fget", "__func__"),
    *("__wrapped__", "forward", "_parameters", "_buffers", "_modules"),
}


class Watch:
    """Follows closures, defaults, containers, and the globals and attributes that code names."""

    def __init__(self, functions: Iterable[Any]) -> None:
        self._names, known = set(IMPLICIT), 0
        while known < len(self._names):  # a method may name an attribute that was passed over
            known = len(self._names)
            # Each returns an object that must stay the same one, or a summary that must stay equal.
            self._places: list[Callable[[], Any]] = []
            self._summaries: list[Callable[[], Any]] = []
            met, pending = {}, list(functions)
            while pending:
                if id(thing := pending.pop()) not in met:
                    met[id(thing)] = thing
                    pending += self._within(thing)
        self._objects = list(map(call, self._places))
        self._contents = list(map(call, self._summaries))

    def changed(self) -> bool:
        try:
            same = all(map(is_, map(call, self._places), self._objects))
        except (LookupError, AttributeError):  # it has been removed
            return True
        return not same or list(map(call, self._summaries)) != self._contents

    def _within(self, thing: Any) -> Iterator[Any]:
        """Watch what can be read from a thing, and yield it."""
        torch = sys.modules.get("torch")
        if torch and isinstance(thing, torch.Tensor):
            self._summaries.append(thing.data_ptr)
            with suppress(TypeError, RuntimeError):  # it may be on another device
                yield thing.detach().numpy()
        elif isinstance(thing, np.ndarray):
            gap = thing.size // MAX_ENTRIES
            self._summaries.append((lambda: thing.flat[::gap].tobytes()) if gap else thing.tobytes)
        elif isinstance(thing, np.random.Generator):
            self._summaries.append(lambda: repr(thing.bit_generator.state))
        elif isinstance(thing, tuple | frozenset):
            yield from list(thing)[:MAX_ITEMS]
        elif isinstance(thing, dict | list | deque):
            self._summaries.append(thing.__len__)
            keys: Any = thing if isinstance(thing, dict) else range(len(thing))
            yield from self._watch(partial(getitem, thing, key) for key in list(keys)[:MAX_ITEMS])
        elif isinstance(thing, MethodType):
            yield from (thing.__func__, thing.__self__)
        elif not _is_library(thing):
            if isinstance(thing, FunctionType):
                yield from self._within_function(thing)
            yield from self._attributes(thing)
        elif isinstance(thing, FunctionType):  # perhaps a decorator's
            yield getattr(thing, "__wrapped__", None)

    def _within_function(self, function: FunctionType) -> Iterator[Any]:
        steps, space = list(_instructions(function.__code__)), function.__globals__
        names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        self._names |= {step.argval for step in steps if isinstance(step.argval, str)}
        yield from (function.__defaults__, function.__kwdefaults__)
        yield from self._watch(partial(getitem, space, name) for name in names & space.keys())
        cells = function.__closure__ or ()
        yield from self._watch(partial(getattr, cell, "cell_contents") for cell in cells)

    def _attributes(self, thing: Any) -> Iterator[Any]:
        kinds = thing.__mro__ if isinstance(thing, type) else type(thing).__mro__
        inherited = {name: a for kind in reversed(kinds) for name, a in vars(kind).items()}
        own = getattr(thing, "__dict__", {})
        for name in self._names & (own.keys() | inherited.keys()):
            if isinstance(inherited.get(name), MemberDescriptorType):  # a slot
                yield from self._watch([partial(getattr, thing, name)])
            elif name in own or not _is_library(type(thing)):  # it may come to hide its class's
                yield from self._watch([partial(own.get, name)])
        yield from kinds

    def _watch(self, places: Iterable[Callable[[], Any]]) -> Iterator[Any]:
        for place in places:
            with suppress(AttributeError, ValueError):  # an empty slot or cell
                if not (isinstance(thing := place(), ModuleType) and _is_library(thing)):
                    self._places.append(place)
                    yield thing


def _is_library(thing: Any) -> bool:
    """Whether it is installed code, whose globals would lead on through half of Python."""
    if isinstance(thing, ModuleType):
        module = thing.__name__
    elif isinstance(thing, FunctionType):  # its __module__ may be that of a function it wraps
        module = thing.__globals__.get("__name__", "")
    else:
        module = thing.__module__ if isinstance(thing, type) else ""
    package = str(module).partition(".")[0]
    file = str(getattr(sys.modules.get(package), "__file__", ""))
    return package in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opcode in NAMING)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
