"""Derivatives of what a tape computes, as further operations on it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Traced
from .scalars import (
    add,
    cos,
    divide,
    equal,
    less,
    log,
    multiply,
    negative,
    raised,
    sin,
    subtract,
    where,
)
from .tape import SINGULAR, Node


def _split(seed: Any, first: Any) -> tuple[Any, Any]:
    return where(first, seed, 0.0), where(first, 0.0, seed)


# From the derivative s by an operation's result y, to those by its arguments. Others pass on none.
RULES: dict[str, Callable[..., tuple]] = {
    "add": lambda s, y, a, b: (s, s),
    "subtract": lambda s, y, a, b: (s, negative(s)),
    "multiply": lambda s, y, a, b: (multiply(s, b), multiply(s, a)),
    "divide": lambda s, y, a, b: (divide(s, b), negative(multiply(divide(s, b), y))),
    "minimum": lambda s, y, a, b: _split(s, equal(y, a)),
    "maximum": lambda s, y, a, b: _split(s, equal(y, a)),
    "where": lambda s, y, c, a, b: (0.0, *_split(s, c)),
    "abs": lambda s, y, a: (where(less(a, 0.0), negative(s), s),),
    "sqrt": lambda s, y, a: (divide(s, add(y, y)),),
    "exp": lambda s, y, a: (multiply(s, y),),
    "log": lambda s, y, a: (divide(s, a),),
    "sin": lambda s, y, a: (multiply(s, cos(a)),),
    "cos": lambda s, y, a: (negative(multiply(s, sin(a))),),
    "tanh": lambda s, y, a: (multiply(s, subtract(1.0, multiply(y, y))),),
    "atan": lambda s, y, a: (divide(s, add(1.0, multiply(a, a))),),
    "pow": lambda s, y, a, b: (
        multiply(multiply(s, b), raised(a, subtract(b, 1.0))),
        multiply(multiply(s, y), log(a)) if isinstance(b, Node) else 0.0,
    ),
    "fmod": lambda s, y, a, b: (s, multiply(s, divide(subtract(y, a), b))),
}


def gradient(result: Traced, x: Traced) -> Traced:
    """Of one symbol, (1,), by an argument of its program, (1, n), in reverse mode."""
    (last,), tape = np.ravel(result).tolist(), x.flat[0].tape
    seeds: dict[Any, Any] = {last.key: 1.0} if isinstance(last, Node) else {}
    by_row: dict[Any, dict[int, Any]] = defaultdict(dict)
    for node in reversed(tape.needed_for([last])):
        operation, arguments, seed = node.operation, node.arguments, seeds.get(node.key, 0.0)
        parts: Any = ()
        if operation == "row":
            by_row[arguments[0].key][node.detail] = seed
        elif operation == "matmul":
            rows = [by_row[node.key].get(i, 0.0) for i in range(len(node.detail))]
            parts = (np.array([rows], object).view(Traced) @ node.detail)[0]
        elif operation in RULES and node.key in seeds:
            parts = RULES[operation](seed, node, *arguments)
            if operation in SINGULAR and isinstance(arguments[-1], Node):
                # A branch that is not taken may have an infinite slope.
                parts = [where(equal(seed, 0.0), 0.0, part) for part in parts]
        for a, part in zip(arguments, parts, strict=False):
            if isinstance(a, Node) and not a.boolean:
                seeds[a.key] = add(seeds.get(a.key, 0.0), part)
    return np.array([[seeds.get(entry.key, 0.0) for entry in x.flat]], object).view(Traced)


def pattern_of(results: Traced, x: Traced) -> Any:
    """Marks the derivatives of some symbols, (1, k), by x, (1, n), that may not be zero: (k, n)."""
    entries, marks = np.ravel(results).tolist(), {a.key: 1 << i for i, a in enumerate(x.flat)}
    for node in x.flat[0].tape.needed_for(entries):
        if not node.boolean and node.operation not in ("floor", "round"):
            marks[node.key] = 0
            for a in node.arguments:
                marks[node.key] |= marks.get(getattr(a, "key", None), 0)
    bits = [marks.get(getattr(a, "key", None), 0) for a in entries]
    return np.array([[b >> i & 1 for i in range(x.size)] for b in bits], bool).reshape(-1, x.size)
