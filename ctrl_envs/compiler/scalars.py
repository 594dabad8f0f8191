"""NumPy's elementwise functions, by name, in terms of the tape's primitives."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .tape import PRIMITIVES, Node, apply, is_boolean

add, subtract, multiply, divide, minimum, maximum, less, less_equal, equal, where = (
    partial(apply, name) for name in PRIMITIVES[:10]
)
absolute, sqrt, floor, rint, exp, log, sin, cos, tanh, arctan, raised, fmod = (
    partial(apply, name) for name in PRIMITIVES[10:]
)
negative = partial(multiply, -1.0)


def power(a: Any, b: Any) -> Any:
    if isinstance(b, Node) or b not in (0.5, *range(-8, 9)):
        return raised(a, b)
    if b <= 0:
        return divide(1.0, power(a, -b)) if b else 1.0
    return sqrt(a) if b == 0.5 else multiply(a, power(a, b - 1))


def truth(a: Any) -> Any:
    return a if is_boolean(a) else equal(equal(a, 0.0), 0.0)


def plus(a: Any, b: Any) -> Any:
    """NumPy's `+`. On two truths that is "or", but their `sum` counts, and both arrive here."""
    if is_boolean(a) and is_boolean(b):
        for term in (a, b):
            if isinstance(term, Node):
                term.tape.refuse("it adds two conditions; write a | b, or 1.0 * a + b to count")
        return a or b
    return add(a, b)


def sign(a: Any) -> Any:
    return where(less(0.0, a), 1.0, where(less(a, 0.0), -1.0, a))  # which passes on a NaN


def signbit(a: Any) -> Any:
    """Unlike a < 0, it is true of -0."""
    return less(add(a, divide(1.0, a)), 0.0)


def remainder(a: Any, b: Any) -> Any:
    """Exact, where a - b floor(a / b) may land on the other side of a jump."""
    rest = fmod(a, b)
    return where(less(multiply(rest, sign(b)), 0.0), add(rest, b), rest)


def log1p(a: Any) -> Any:
    """The rounding of 1 + a cancels between the logarithm and the quotient."""
    b = add(a, 1.0)
    exact = where(equal(b, 1.0), a, divide(multiply(log(b), a), subtract(b, 1.0)))
    return where(less(a, 1.0), exact, log(b))


def expm1(a: Any) -> Any:
    t = tanh(multiply(a, 0.5))
    return where(less(a, 1.0), divide(add(t, t), subtract(1.0, t)), subtract(exp(a), 1.0))


def arctan2(y: Any, x: Any) -> Any:
    angle = arctan(where(equal(y, 0.0), 0.0, divide(y, absolute(x))))
    return where(signbit(x), subtract(where(signbit(y), -math.pi, math.pi), angle), angle)


def cofactor(a: Any) -> Any:
    return sqrt(multiply(subtract(1.0, a), add(1.0, a)))


def hypot(a: Any, b: Any) -> Any:
    return sqrt(add(multiply(a, a), multiply(b, b)))


def cosh(a: Any) -> Any:
    return multiply(add(exp(a), divide(1.0, exp(a))), 0.5)


def arcsinh(a: Any) -> Any:
    size = absolute(a)
    excess = multiply(size, divide(size, add(hypot(size, 1.0), 1.0)))
    return where(less(size, math.inf), multiply(sign(a), log1p(add(size, excess))), a)


UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: partial(apply, name) for name in PRIMITIVES},
    **{f.__name__: f for f in (power, sign, remainder, expm1, log1p, arctan2, hypot, cosh)},
    "negative": negative,
    "square": lambda a: multiply(a, a),
    "arcsinh": arcsinh,
    "add": plus,
    "multiply": lambda a, b: minimum(a, b) if is_boolean(a) and is_boolean(b) else multiply(a, b),
    "absolute": lambda a: a if is_boolean(a) else absolute(a),
    "fabs": absolute,
    "rint": rint,
    "arctan": arctan,
    **dict.fromkeys(("positive", "conjugate"), lambda a: a),
    "reciprocal": lambda a: divide(1.0, a),
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: less_equal(b, a),
    "not_equal": lambda a, b: equal(equal(a, b), 0.0),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: minimum(truth(a), truth(b))),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: maximum(truth(a), truth(b))),
    **dict.fromkeys(("logical_not", "invert"), lambda a: equal(a, 0.0)),
    "clip": lambda a, low, high: minimum(maximum(a, low), high),
    "ceil": lambda a: negative(floor(negative(a))),
    "floor_divide": lambda a, b: rint(divide(subtract(a, where(truth(b), remainder(a, b), 0)), b)),
    "isnan": lambda a: equal(equal(a, a), 0.0),
    **dict.fromkeys(("radians", "deg2rad"), lambda a: multiply(a, math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda a: multiply(a, 180 / math.pi)),
    "tan": lambda a: divide(sin(a), cos(a)),
    "arcsin": lambda a: arctan2(a, cofactor(a)),
    "arccos": lambda a: arctan2(cofactor(a), a),
    "sinh": lambda a: multiply(tanh(a), cosh(a)),
    "log10": lambda a: divide(log(a), math.log(10)),
}
