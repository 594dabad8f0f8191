"""Arrays of symbols, on which ordinary NumPy code runs.

They are arrays of objects, so indexing, stacking and broadcasting are NumPy's own. Only the
arithmetic is taken over.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import scalars
from .tape import Node, Tape, Untraceable, apply

DENSE = 400  # nonzero entries from which a product with a matrix is one operation
MAX_KNOTS = 128  # a program visits every knot of a table, where NumPy bisects
FLOATS = np.float64, np.float32  # a program keeps the digits that the second would round away
IDENTITIES = {"add": 0.0, "multiply": 1.0, "logical_or": False, "logical_and": True}


def is_traced(array: Any) -> bool:
    return isinstance(array, (Traced, Node))


def namespace(array: Any) -> ModuleType:
    """NumPy, or torch for a tensor."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def as_floats(value: Any) -> Any:
    """What a user's function returned, as an array of float64 or of symbols."""
    array = np.asarray(value)
    if array.dtype == object and any(isinstance(entry, Node) for entry in array.flat):
        return array.view(Traced).astype(float)
    return array.astype(float, copy=False)


def _ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **how: Any) -> Any:
    name = ufunc.__name__
    if (dtype := how.pop("dtype", None)) is not None and not name.startswith("logical"):
        _only_floats(dtype)
    if name == "matmul":
        result = _matmul(*inputs)
    elif name in scalars.UFUNCS and how.pop("where", True) is True:
        if method == "reduce" and name in IDENTITIES:
            how.setdefault("initial", IDENTITIES[name])
        result = getattr(_on_objects(name, ufunc.nin), method)(*map(_objects, inputs), **how)
    else:
        raise Untraceable(f"it uses np.{name}")
    if out is None:
        return _traced(result)
    out[0][...] = result
    return out[0]


def _only_floats(dtype: Any) -> None:
    if np.dtype(dtype) not in (*FLOATS, object):
        raise Untraceable(f"it converts its arguments to {np.dtype(dtype)}")


def _function(_: Any, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
    if function is not np.transpose:
        arguments = [_traced(_objects(a)) if type(a) is Variable else a for a in arguments]
    if function in FUNCTIONS:
        return _traced(FUNCTIONS[function](*arguments, **keywords))
    return _traced(function._implementation(*arguments, **keywords))


class Symbol(Node, NDArrayOperatorsMixin):
    """A node with a number's operators."""

    __slots__ = ()
    __array_ufunc__, __array_function__ = _ufunc, _function

    def __getattr__(self, name: str) -> Any:
        """A plain array of objects asks each one for its own `sin` and so on."""
        if name not in scalars.UFUNCS:
            raise AttributeError(name)
        return functools.partial(scalars.UFUNCS[name], self)


class Traced(np.ndarray):
    """An array of symbols and constants."""

    __array_ufunc__, __array_function__ = _ufunc, _function  # type: ignore[assignment]

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        _only_floats(dtype)
        return self * 1.0  # which makes numbers of truths

    def argmax(self, axis: int) -> Any:  # type: ignore[override]
        best, *others = np.moveaxis(self, axis, 0)
        index = np.zeros_like(best)
        for k, other in enumerate(others, 1):
            index, best = np.where(other > best, k, index), np.maximum(other, best)
        return index


class Variable(np.ndarray):
    """Numbers that a program reads from their own memory at each call, and so may change."""

    __array_ufunc__, __array_function__ = _ufunc, _function  # type: ignore[assignment]

    def __array_finalize__(self, source: Any) -> None:
        self.tape: Any = getattr(source, "tape", None)


def variable(array: np.ndarray, beside: Any) -> Any:
    """An array as a `Variable` on the tape of the symbols `beside`."""
    if array.dtype != float or not array.flags.forc:
        raise Untraceable("its weights are not contiguous arrays of float64")
    view = array.view(Variable)
    view.tape = _tape_of(beside)
    return view


def _tape_of(array: Any) -> Any:
    return next((entry.tape for entry in array.flat if isinstance(entry, Node)), None)


def _objects(value: Any) -> Any:
    if type(value) is not Variable:
        return np.array([value])[0, ...] if isinstance(value, Node) else np.asarray(value, object)
    if value.flags.c_contiguous:
        return _product(value.reshape(-1, 1), np.ones(1, object)).reshape(value.shape)
    return np.stack([_objects(value[i, ...]) for i in range(len(value))])


def _traced(result: Any) -> Any:
    if isinstance(result, list | tuple):
        return type(result)(map(_traced, result))
    return result.view(Traced) if getattr(result, "dtype", None) == np.object_ else result


@functools.cache
def _on_objects(name: str, arity: int) -> Any:
    return np.frompyfunc(scalars.UFUNCS[name], arity, 1, identity=None)


def _matmul(a: Any, b: Any) -> Any:
    a, b = np.asanyarray(a), np.asanyarray(b)
    if a.ndim == 1 or b.ndim == 1:
        return (a * b).sum(-1) if b.ndim == 1 else (a[:, None] * b).sum(-2)
    if not b.dtype.hasobject and b.ndim == 2:
        return _matmul(b.T, _traced(_objects(a)).mT).mT
    if a.dtype.hasobject or a.ndim > 2:
        return (a[..., None] * b[..., None, :, :]).sum(-2)
    rows = np.apply_along_axis(functools.partial(_product, a), -2, _objects(b))
    return rows.view(Traced)


def _product(matrix: Any, vector: Any) -> Any:
    """A matrix of numbers times a vector."""
    if type(matrix) is Variable and matrix.flags.forc:
        tape, matrix = matrix.tape, np.asarray(matrix)
        name: Any = matrix.ctypes.data, matrix.shape, matrix.strides
    elif type(matrix) is Variable:
        return _matmul(_traced(_objects(matrix)), vector)
    elif (tape := _tape_of(vector)) and np.count_nonzero(matrix) >= DENSE:
        name = (matrix := np.array(matrix, float, order="C")).tobytes()
    else:
        terms = ([scalars.multiply(float(a[j]), vector[j]) for j in a.nonzero()[0]] for a in matrix)
        return np.array([functools.reduce(scalars.add, row, 0.0) for row in terms], object)
    product = tape.record("matmul", tuple(vector), name, matrix)
    return np.array([tape.record("row", (product,), i, i) for i in range(len(matrix))])


def replay(tape: Tape, inputs: list[Node], results: list[Any], rows: Any) -> Any:
    """Some results of a tape, (B, K), with each row of symbols and numbers as its inputs."""
    nodes, outputs = tape.needed_for(results), []
    for row in rows:
        known = {node.key: entry for node, entry in zip(inputs, row, strict=True)}
        for node in nodes:
            given = [known[a.key] if isinstance(a, Node) else a for a in node.arguments]
            if node.operation == "matmul":
                known[node.key] = _product(node.detail, np.array(given, object))
            elif node.operation == "row":
                known[node.key] = given[0][node.detail]
            else:
                known[node.key] = apply(node.operation, *given)
        outputs.append([known[a.key] if isinstance(a, Node) else a for a in results])
    return np.array(outputs, object).view(Traced)


def _take_along_axis(array: Any, indices: Any, axis: int) -> Any:
    taken, *others = np.split(array, array.shape[axis], axis)
    taken = taken + np.zeros(indices.shape)
    for k, other in enumerate(others, 1):
        taken = np.where(indices == k, other, taken)
    return taken


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)
    if len(xp) > MAX_KNOTS or (np.diff(xp) < 0).any():
        raise Untraceable(f"its table for np.interp is out of order or over {MAX_KNOTS} long")
    y = fp[0]
    for knot, level, slope in zip(xp, fp, np.diff(fp) / np.diff(xp), strict=False):
        y = np.where(x < knot, y, level + slope * (x - knot))
    return np.where(x >= xp[-1], fp[-1], y)


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """NumPy's own leaves an array of objects as it is."""
    high = sys.float_info.max if posinf is None else posinf
    low = -sys.float_info.max if neginf is None else neginf
    finite = np.where(x > sys.float_info.max, high, np.where(x < -sys.float_info.max, low, x))
    return np.where(np.isnan(x), nan, finite)


def norm(x: Any, ord: float | None = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Of vectors, as both NumPy and torch define it."""
    if ord is None or ord == 2:
        return np.sqrt((x * x).sum(axis, keepdims=keepdims))
    if abs(ord) == np.inf:
        return (abs(x).max if ord > 0 else abs(x).min)(axis, keepdims=keepdims)
    total = (abs(x) ** ord if ord else 1.0 * (x != 0)).sum(axis, keepdims=keepdims)
    return total ** (1 / (ord or 1))


def _solve(a: Any, b: Any) -> Any:
    """Gauss–Jordan elimination, with partial pivoting."""
    n, rows = a.shape[-1], list(np.moveaxis(np.concatenate([a, b], -1), -2, 0))
    for i in range(n):
        for j in range(i + 1, n):
            swap = (abs(rows[j][..., i]) > abs(rows[i][..., i]))[..., None]
            rows[i], rows[j] = np.where(swap, rows[j], rows[i]), np.where(swap, rows[i], rows[j])
        pivot = rows[i] / rows[i][..., i, None]
        rows = [pivot if j == i else row - row[..., i, None] * pivot for j, row in enumerate(rows)]
    return np.stack(rows, -2)[..., n:]


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: lambda *arrays: _on_objects("where", 3)(*map(_objects, arrays)),
    np.dot: _matmul,
    np.interp: _interp,
    np.nan_to_num: _nan_to_num,
    np.take_along_axis: _take_along_axis,
    np.linalg.norm: norm,
    np.linalg.solve: _solve,
}
