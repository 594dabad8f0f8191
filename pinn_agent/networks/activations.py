"""Activations. Each yields its value and then three derivatives, computed only if asked for."""

from collections.abc import Callable, Iterator
from typing import Any

from ctrl_envs.tracing import namespace

Activation = Callable[[Any], Iterator[Any]]


def swish(h: Any) -> Iterator[Any]:
    """h (1 + tanh h), which is SiLU(2h) by way of the fastest transcendental function."""
    gate = 1 + namespace(h).tanh(h)
    a = h * gate
    yield a
    slope = 2 - gate
    slope *= a
    slope += gate
    yield slope
    t = gate - 1
    s, ht = 2 - 2 * t * t, h * t
    yield s * (1 - ht)
    yield s * (3 * t * (ht - 1) - h)


def tanh(h: Any) -> Iterator[Any]:
    t = namespace(h).tanh(h)
    yield t
    s = 1 - t * t
    yield s
    yield -2 * t * s
    yield s * (4 - 6 * s)


def sine(h: Any) -> Iterator[Any]:
    xp = namespace(h)
    yield (sin := xp.sin(h))
    yield (cos := xp.cos(h))
    yield -sin
    yield -cos
