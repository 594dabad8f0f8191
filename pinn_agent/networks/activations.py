"""Activations. Each yields its value and then three derivatives, computed only if asked for."""

from collections.abc import Callable, Iterator
from typing import Any

from ctrl_envs.compiler import namespace

Activation = Callable[[Any], Iterator[Any]]


def swish(h: Any) -> Iterator[Any]:
    """h (1 + tanh h), which is SiLU(2h) by way of the fastest transcendental function."""
    gate = namespace(h).tanh(h)
    gate += 1
    a = h * gate
    yield a
    bell = 2 - gate  # 1 - tanh² h, once multiplied by the gate
    bell *= gate
    slope = h * bell
    slope += gate
    yield slope
    bend = h - a
    bend += 1
    bell *= 2
    bend *= bell
    yield bend
    t = gate - 1
    yield bell * (3 * t * (h * t - 1) - h)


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
