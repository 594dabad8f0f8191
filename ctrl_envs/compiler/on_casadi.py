"""A function of batches as a CasADi function of one row, which solvers can differentiate."""

from collections.abc import Callable
from typing import Any

import casadi
import numpy as np

from .layers import Operand, layered
from .program import Program


def _round(a: casadi.MX) -> casadi.MX:
    """CasADi has none. As in NumPy, a half goes to the even side."""
    up = casadi.floor(a + 0.5)
    return up - (up - a == 0.5) * casadi.fabs(casadi.fmod(up, 2))


# Where the name differs. CasADi would take a == a as true of NaN.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "equal": lambda a, b: (a == b) * (a >= -np.inf),
    "subtract": casadi.minus,
    "round": _round,
    **{"add": casadi.plus, "multiply": casadi.times, "divide": casadi.rdivide, "pow": casadi.power},
    **{"minimum": casadi.fmin, "maximum": casadi.fmax, "abs": casadi.fabs, "matmul": casadi.mtimes},
    **{"less": casadi.lt, "less_equal": casadi.le, "where": casadi.if_else},
}


def in_casadi(function: Callable[..., Any], *shapes: tuple[int, ...]) -> casadi.Function:
    """It takes a column for each argument, and gives all results in one. Weights are copied.

    Raises:
        Untraceable: With the reason.
    """
    program = Program(function, shapes)
    constants, layers, results = layered(program.tape, program.inputs, program.results)
    inputs = [casadi.MX.sym("argument", *shape) for shape in shapes]
    arrays = [casadi.vertcat(*inputs), casadi.MX(casadi.DM(constants))]

    def read(operand: Operand) -> casadi.MX:
        stack = casadi.vertcat(*(arrays[source] for source in operand.sources))
        return stack if operand.rows is None else stack[operand.rows, 0]

    for operation, operands, matrix in layers:
        weights = [] if matrix is None else [casadi.DM(np.array(matrix))]
        apply = OPERATIONS.get(operation) or getattr(casadi, operation)
        arrays.append(apply(*weights, *map(read, operands)))
    return casadi.Function("traced", inputs, [read(results)])
