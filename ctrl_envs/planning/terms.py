"""IPOPT for a sum of like terms, each of which has a few of the unknowns.

All copies of a term and their derivatives are one batch for the compiler's machine. CasADi's own
interpreter would take several times as long as IPOPT does.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import casadi
import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.common.deadline import heed_deadline, postponing_interrupts
from ctrl_envs.compiler import Program, gradient, pattern_of

NUDGE = 1e-6  # of an unknown, to find the Hessian from exact gradients
LEAN = {"print_time": False, "show_eval_warnings": False, "calc_lam_p": False, "no_nlp_grad": True}


class Term:
    """A function of some unknowns y, which are about 0 to 1 in size, and of parameters.

    Its first result is a cost, and the others are constraints.
    """

    def __init__(self, function: Callable[[Array, Array], Any], size: int, parameters: int) -> None:
        def slopes(y: Any, p: Any, weights: Any) -> Any:
            found = gradient(((results := function(y, p)) * weights).sum(1), y)
            self.depends, self.bends = pattern_of(results, y), np.triu(pattern_of(found, y))
            return found

        self._values = Program(function, [(size,), (parameters,)])
        self._slopes = Program(slopes, [(size,), (parameters,), (len(self._values.results),)])

    def values(self, y: Array, p: Array) -> Array:
        return self._values(y, p, strict=False)

    def jacobian(self, y: Array, p: Array) -> Array:
        """Each copy's entries at `depends`."""
        k, (i, j) = len(self.depends), np.nonzero(self.depends)
        weights = np.eye(k).repeat(len(y), 0)
        found = self._slopes(np.tile(y, (k, 1)), np.tile(p, (k, 1)), weights, strict=False)
        return found.reshape(k, *y.shape)[i, :, j].T

    def hessian(self, y: Array, p: Array, weights: Array) -> Array:
        """Each copy's entries at `bends`, for a weighted sum of its results."""
        i, j = np.nonzero(self.bends)
        moved, which = np.unique(i, return_inverse=True)
        step = np.where(y < 0.5, NUDGE, -NUDGE)  # away from any bound
        points = y + step * np.pad(np.eye(y.shape[1])[moved], [(0, 1), (0, 0)])[:, None]
        fixed = (np.tile(a, (len(points), 1)) for a in (p, weights))
        found = self._slopes(np.vstack(points), *fixed, strict=False).reshape(points.shape)
        return (found[which, :, j].T - found[-1][:, j]) / step[:, i]


class Copies(NamedTuple):
    """Of a term. Each array has a row for each."""

    term: Term
    unknowns: Array  # where its y is among the programme's, in rising order
    parameters: Array


class Solution(NamedTuple):
    x: Array
    cost: float
    constraints: Array
    multipliers: dict[str, Any]


class Programme:
    """Minimise the sum of the terms' costs. Their constraints are laid end to end."""

    def __init__(self, *copies: Copies) -> None:
        self.copies, n = copies, 1 + max(int(each.unknowns.max()) for each in copies)
        # For each copy, which row of (cost, *constraints) each of its results goes to.
        self._rows, rows, places, bends = [], 1, [], []
        for term, unknowns, _ in copies:
            count, k = len(unknowns), len(term.depends) - 1
            own = np.pad(rows + np.arange(count * k).reshape(count, k), [(0, 0), (1, 0)])
            self._rows.append(own)
            (i, j), (a, b) = np.nonzero(term.depends), np.nonzero(term.bends)
            rows += count * k
            places.append(np.stack([own[:, i].ravel(), unknowns[:, j].ravel()]))
            bends.append(np.stack([unknowns[:, a].ravel(), unknowns[:, b].ravel()]))
        self._into = np.concatenate([own.ravel() for own in self._rows])
        self._places = np.hstack(places)
        self._of_cost = self._places[0] == 0
        self._jacobian = _Sparse((rows - 1, n), self._places[:, ~self._of_cost] - [[1], [0]])
        self._hessian, self._last = _Sparse((n, n), np.hstack(bends)), (b"", np.zeros(0))

    def solve(
        self, x: Array, bounds: Sequence[Array], options: dict, **multipliers: Any
    ) -> Solution:
        """`bounds` has the lows and highs of the unknowns, and those of the constraints."""
        heed_deadline()
        jacobian, hessian = self._jacobian.pattern, self._hessian.pattern
        given = {"x": casadi.Sparsity.dense(len(x)), "p": casadi.Sparsity.dense(0)}
        f, g = casadi.Sparsity.dense(1), casadi.Sparsity.dense(jacobian.size1())
        limits = zip(("lbx", "ubx", "lbg", "ubg"), itertools.chain(*bounds), strict=True)
        with postponing_interrupts() as stop:
            nlp = _Callback("nlp", given, {"f": f, "g": g}, self._values, stop)
            derivatives: dict[str, Any] = {
                "grad_f": (given, {"f": f, "by_x": given["x"]}, self._gradient, stop),
                "jac_g": (given, {"g": g, "by_x": jacobian}, self._constraints_jacobian, stop),
                "hess_lag": (given | {"f": f, "g": g}, {"by_x": hessian}, self._bends, stop),
            }
            calls: Any = {name: _Callback(name, *parts) for name, parts in derivatives.items()}
            solver = casadi.nlpsol("plan", "ipopt", nlp, calls | LEAN | {"ipopt": options})
            found = solver(x0=x, **dict(limits), **multipliers)
        x = found["x"].full().ravel()
        (cost,), constraints = self._values(x)
        return Solution(x, cost, constraints, {f"{k}0": found[k] for k in ("lam_x", "lam_g")})

    def _values(self, x: Array, *_: Array) -> list[Array]:
        parts = [term.values(x[at], p).ravel() for term, at, p in self.copies]
        return np.split(np.bincount(self._into, np.concatenate(parts)), [1])

    def _slopes(self, x: Array) -> Array:
        """IPOPT asks for the cost's and the constraints' in turn."""
        if self._last[0] != x.tobytes():
            parts = [term.jacobian(x[at], p).ravel() for term, at, p in self.copies]
            self._last = x.tobytes(), np.concatenate(parts)
        return self._last[1]

    def _gradient(self, x: Array, _: Array) -> tuple[Any, Array]:
        """CasADi has room for the value too, here and below, but IPOPT never reads it."""
        columns, slopes = self._places[1, self._of_cost], self._slopes(x)[self._of_cost]
        return 0, np.bincount(columns, slopes, len(x))

    def _constraints_jacobian(self, x: Array, _: Array) -> tuple[Any, Array]:
        return 0, self._jacobian.entries(self._slopes(x)[~self._of_cost])

    def _bends(self, x: Array, _: Array, *weights: Array) -> tuple[Array]:
        each = zip(self.copies, map(np.concatenate(weights).take, self._rows), strict=True)
        parts = [term.hessian(x[at], p, own).ravel() for (term, at, p), own in each]
        return (self._hessian.entries(np.concatenate(parts)),)


class _Sparse:
    """A matrix whose entries are sums of numbers, each with its place: (2, count)."""

    def __init__(self, shape: tuple[int, int], places: Array) -> None:
        filled, self._into = np.unique(places[1] * shape[0] + places[0], return_inverse=True)
        columns, rows = np.divmod(filled, shape[0])
        starts = np.searchsorted(columns, np.arange(shape[1] + 1))
        self.pattern = casadi.Sparsity(*shape, starts.tolist(), rows.tolist())

    def entries(self, numbers: Array) -> Array:
        return np.bincount(self._into, numbers)


class _Callback(casadi.Callback):
    """A function of NumPy arrays, with the named patterns of its arguments and results."""

    def __init__(self, name: str, takes: dict, gives: dict, function: Callable, stop: list) -> None:
        super().__init__()
        self.function, self.stop = function, stop
        for side, patterns in {"in": takes, "out": gives}.items():  # which CasADi asks about
            setattr(self, f"get_n_{side}", patterns.__len__)
            setattr(self, f"get_name_{side}", [*patterns].__getitem__)
            setattr(self, f"get_sparsity_{side}", [*patterns.values()].__getitem__)
        self.construct(name, {})

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Any, results: Any) -> int:
        with np.errstate(all="ignore"):  # IPOPT steps back from a NaN
            found = self.function(*(np.frombuffer(a or b"") for a in arguments))
        for buffer, values in zip(results, found, strict=True):
            if buffer:
                np.frombuffer(buffer)[:] = np.nan if self.stop else values
        return 0
