"""NumPy's elementwise functions, by name, in terms of the tape's primitives."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ctrl_envs.tracing.tape import PRIMITIVES, Node, apply, is_boolean

add, subtract, multiply, divide, minimum, maximum, less, less_equal, equal, where = (
    partial(apply, name) for name in PRIMITIVES[:10]
)
absolute, sqrt, floor, rint, exp, log, sin, cos, tanh, arctan = (
    partial(apply, name) for name in PRIMITIVES[10:-1]
)


def negative(a: Any) -> Any:
    return multiply(a, -1.0)


def square(a: Any) -> Any:
    return multiply(a, a)


def power(a: Any, b: Any) -> Any:
    if isinstance(b, Node) or b not in (0.5, *range(-8, 9)):
        return apply("pow", a, b)
    if b <= 0:
        return divide(1.0, power(a, -b)) if b else 1.0
    return sqrt(a) if b == 0.5 else multiply(a, power(a, b - 1))


def truth(a: Any) -> Any:
    return a if is_boolean(a) else less(0.0, absolute(a))


def sign(a: Any) -> Any:
    return subtract(less(0.0, a), less(a, 0.0))


def expm1(a: Any) -> Any:
    t = tanh(multiply(a, 0.5))
    return where(less(a, 1.0), divide(add(t, t), subtract(1.0, t)), subtract(exp(a), 1.0))


def arctan2(y: Any, x: Any) -> Any:
    angle = arctan(where(equal(y, 0.0), 0.0, divide(y, absolute(x))))
    return where(less(x, 0.0), subtract(where(less(y, 0.0), -math.pi, math.pi), angle), angle)


def cofactor(a: Any) -> Any:
    return sqrt(subtract(1.0, square(a)))


UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in PRIMITIVES},
    **{f.__name__: f for f in (negative, square, power, sign, expm1, arctan2)},
    "absolute": absolute,
    "fabs": absolute,
    "rint": rint,
    "arctan": arctan,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "reciprocal": lambda a: divide(1.0, a),
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: less_equal(b, a),
    "not_equal": lambda a, b: equal(equal(a, b), 0.0),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: minimum(truth(a), truth(b))),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: maximum(truth(a), truth(b))),
    **dict.fromkeys(("logical_not", "invert"), lambda a: equal(a, 0.0)),
    "clip": lambda a, low, high: minimum(maximum(a, low), high),
    "ceil": lambda a: negative(floor(negative(a))),
    "remainder": lambda a, b: subtract(a, multiply(b, floor(divide(a, b)))),
    "hypot": lambda a, b: sqrt(add(square(a), square(b))),
    "tan": lambda a: divide(sin(a), cos(a)),
    "arcsin": lambda a: arctan2(a, cofactor(a)),
    "arccos": lambda a: arctan2(cofactor(a), a),
    "sinh": lambda a: multiply(subtract(exp(a), divide(1.0, exp(a))), 0.5),
    "cosh": lambda a: multiply(add(exp(a), divide(1.0, exp(a))), 0.5),
    "arcsinh": lambda a: multiply(sign(a), log(add(absolute(a), sqrt(add(square(a), 1.0))))),
    "log1p": lambda a: log(add(a, 1.0)),
    "log10": lambda a: divide(log(a), math.log(10)),
}
