"""Tracing a function that is written in torch, by replaying its graph on arrays of symbols."""

import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from .arrays import Traced, norm, variable
from .tape import Untraceable

_one_at_a_time = threading.RLock()  # torch patches its own classes while it records a graph


def _along(array: Any, axis: int, index: Any) -> tuple:
    return (slice(None),) * (axis % array.ndim) + (index,)


def _scatter(array: Any, index: tuple, values: Any) -> Any:
    result = np.array(array, object)
    result[index] = values
    return result.view(Traced)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axes=(), keepdim=False, **_: function(a, tuple(axes) or None, keepdims=keepdim)


def _constant(value: float) -> Callable[..., Any]:
    return lambda a, **_: np.full(a if isinstance(a, list) else np.shape(a), value)


def _sigmoid(a: Any) -> Any:
    return 1 / (1 + np.exp(-a))


def _convert(array: Any, dtype: torch.dtype = torch.float64, **_: Any) -> Any:
    if dtype not in (torch.float64, torch.float32):
        raise Untraceable(f"it converts its arguments to {dtype}")
    return array * 1.0


# Besides these there are NumPy's ufuncs. Its other functions may mean something else than torch's
# of the same name, as `split`, `repeat` and `max` do.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("clone", "alias", "detach", "lift_fresh_copy"), lambda a, **_: a),
    **dict.fromkeys(("view", "_unsafe_view"), np.reshape),
    **dict.fromkeys(("mm", "mv", "bmm"), np.matmul),
    **dict.fromkeys(("zeros", "zeros_like", "empty", "empty_like"), _constant(0.0)),
    **dict.fromkeys(("ones", "ones_like"), _constant(1.0)),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    **{name: getattr(operator, name) for name in ("sub", "mul", "neg")},
    **{name: _reduction(getattr(np, name)) for name in ("sum", "mean", "amax", "amin")},
    **{name: getattr(np, name) for name in ("where", "stack", "dot")},
    "_to_copy": _convert,
    "round": np.rint,
    "scalar_tensor": lambda a, **_: np.array(float(a)),
    "div": np.divide,
    "rsub": lambda a, b: b - a,
    "addmm": lambda bias, a, b: bias + a @ b,
    "relu": lambda a: np.maximum(a, 0),
    "sigmoid": _sigmoid,
    "silu": lambda a: a * _sigmoid(a),
    "softplus": lambda a, k=1, top=20: np.where(k * a > top, a, np.log1p(np.exp(k * a)) / k),
    "clamp": lambda a, low=None, high=None: np.clip(a, low, high),
    "linalg_vector_norm": lambda a, p, axes, keepdim=False: norm(a, p, tuple(axes), keepdim),
    **dict.fromkeys(("t", "permute"), np.transpose),
    "transpose": np.swapaxes,
    "unsqueeze": np.expand_dims,
    "squeeze": lambda a, axis: a.squeeze(axis) if a.shape[axis] == 1 else a,
    "expand": lambda a, shape: a + np.zeros([max(size, 1) for size in shape]),
    "cat": np.concatenate,
    "unbind": lambda a, axis=0: list(np.moveaxis(a, axis, 0)),
    "select": lambda a, axis, i: a[_along(a, axis, i)],
    "slice": lambda a, axis, *ends: a[_along(a, axis, slice(*ends))],
    "select_scatter": lambda a, b, axis, i: _scatter(a, _along(a, axis, i), b),
    "slice_scatter": lambda a, b, axis, *ends: _scatter(a, _along(a, axis, slice(*ends)), b),
    "slice_backward": lambda g, n, k, *ends: _scatter(np.zeros(n), _along(g, k, slice(*ends)), g),
    "silu_backward": lambda g, a: g * (1 + (t := np.tanh(a / 2))) * (2 + a - a * t) / 4,
    "softplus_backward": lambda g, a, k, top: np.where(k * a > top, g, g * _sigmoid(k * a)),
    "tanh_backward": lambda g, y: g * (1 - y * y),
    "sigmoid_backward": lambda g, y: g * y * (1 - y),
    "threshold_backward": lambda g, a, threshold: g * (a > threshold),
    "fill": lambda a, value: np.full(np.shape(a), value),
    "copy": lambda a, b: b + np.zeros(a.shape),
}


class Replay(torch.fx.Interpreter):
    beside: Any = None  # symbols on whose tape the graph's tensors are variables, if they are

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = target.__name__.partition(".")[0]
        function: Any = OPERATIONS.get(name) or getattr(np, name, None)
        if target is operator.getitem:
            return target(*args)
        if name not in OPERATIONS and not isinstance(function, np.ufunc):
            raise Untraceable(f"it uses torch's {name}")
        return function(*args, **kwargs)

    def get_attr(self, target: Any, args: Any, kwargs: Any) -> Any:
        array = super().get_attr(target, args, kwargs).numpy(force=True)
        live = self.beside is not None and array.dtype == float
        return variable(array, self.beside) if live else array


def replay(function: Callable, dtype: torch.dtype, *arrays: Any, live: bool = False) -> Any:
    """If `live`, the program will follow any change in the tensors that the function reads."""
    examples = [torch.full(array.shape, math.e / 10, dtype=dtype) for array in arrays]
    with _one_at_a_time, torch.no_grad():
        graph = make_fx(torch.func.functionalize(lambda *tensors: function(*tensors)))(*examples)
    interpreter = Replay(graph)
    interpreter.extra_traceback = False  # a refusal's reason is shown to the user
    interpreter.beside = arrays[0] if live else None
    return interpreter.run(*arrays)
