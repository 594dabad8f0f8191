"""A machine that runs tapes. It is the same for every problem, so it is compiled once."""

import functools
import math
from typing import Any

import numba
import numpy as np

from ctrl_envs.common.deadline import heed_deadline
from ctrl_envs.common.jit import kernel, pointer

from .tape import PRIMITIVES, Node, Tape, constants_in, key_of

LANES = 128  # rows at a time: each instruction is then a few vector operations
SIN, COS, EXP, LOG = map(PRIMITIVES.index, ("sin", "cos", "exp", "log"))
TANH, ATAN, POW = map(PRIMITIVES.index, ("tanh", "atan", "pow"))
MATMUL = len(PRIMITIVES)

# Only kernels call these, and compiling no entry for Python saves a fifth of the wait.
CALLEE: Any = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inlined = numba.njit(**CALLEE, forceinline=True, error_model="numpy")


def assemble(tape: Tape, inputs: list[Node], results: list[Any]) -> tuple[Any, Any, Any]:
    """The code, table and numbers that `run` takes.

    A register is reused after its last reading, which keeps them all in the processor's cache.
    """
    nodes = tape.needed_for(results)
    constants = constants_in(nodes, results)
    register = {key: i for i, key in enumerate([*constants, *(node.key for node in inputs)])}
    last = {a.key: node for node in nodes for a in node.arguments if isinstance(a, Node)}
    last |= {a.key: a for a in results if isinstance(a, Node)}  # never read, so never reused
    spare = count = len(register)  # for the rows of a product that nothing reads
    free: list[int] = []
    code, table, numbers = [], [0] * (2 + len(results)), np.array([*constants.values()])
    products = {}  # where each one's registers are listed in the table

    def find(values: Any) -> list[int]:
        return [register[key_of(a)] for a in values]

    for node in nodes:
        heed_deadline()
        if node.operation == "matmul":
            code.append([MATMUL, 0, len(table), 0, 0])
            matrix = node.detail  # read by its address, which is good for as long as the tape is
            table += [matrix.ctypes.data, not matrix.flags.c_contiguous, *matrix.shape]
            table += find(node.arguments)
            products[node.key] = len(table)
            table += [spare] * len(node.detail)
        else:
            register[node.key] = free.pop() if free else (count := count + 1)
            if node.operation == "row":  # these follow their product at once
                table[products[node.arguments[0].key] + node.detail] = register[node.key]
                continue
            op = PRIMITIVES.index(node.operation)
            code.append([op, *find([node, *node.arguments]), 0, 0][:5])
        for a in node.arguments:
            if isinstance(a, Node) and last.get(a.key) is node:
                free.append(register[a.key])
                del last[a.key]
    table[: 2 + len(results)] = count + 1, len(constants), *find(results)
    return np.array(code, np.uint32).reshape(-1, 5), np.array(table, np.uintp), numbers


@kernel
def run(code: Any, table: Any, numbers: Any, inputs: Any, outputs: Any) -> bool:
    """Fill `outputs`, (K, B), from `inputs`, (J, B). Returns whether all are finite.

    Args:
        code: A row for each instruction: its operation, its result's register and its arguments'.
        table: The counts of registers and of constants, then each output's register, then what
            each MATMUL needs. Registers begin with the constants, followed by the inputs.
        numbers: The constants.
    """
    rows, constants, finite = inputs.shape[1], np.intp(table[1]), True
    r, vector = np.empty((np.intp(table[0]), min(rows, LANES))), np.empty(len(table))
    for j in range(constants):
        for i in range(r.shape[1]):
            r[j, i] = numbers[j]
    for start in range(0, rows, LANES):
        count = min(LANES, rows - start)
        for j in range(len(inputs)):
            for i in range(count):
                r[constants + j, i] = inputs[j, start + i]
        if rows == 1:  # a copy of the loop in which the count is a constant
            _execute(code, table, r, vector, np.intp(1))
        else:
            _execute(code, table, r, vector, count)
        for j in range(len(outputs)):
            for i in range(count):
                outputs[j, start + i] = value = r[table[2 + j], i]
                finite &= value - value == 0
    return finite


@inlined
def _execute(code: Any, table: Any, r: Any, vector: Any, count: Any) -> None:
    for k in range(len(code)):
        op, to, a, b, c = code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4]
        if op == MATMUL:
            _matmul(r, table[a:], vector, count)
        else:
            _each(op, r, count, to, a, b, c)


def _or_else(others: Any, name: str) -> Any:
    """Naming an operation gives it a loop of its own, with no branch to stop vectorising."""
    known, operate = PRIMITIVES.index(name), inlined(ARITHMETIC[name])

    def each(op: int, r: Any, count: int, to: int, a: int, b: int, c: int) -> None:
        if op != known:
            return others(op, r, count, to, a, b, c)
        for i in range(count):
            r[to, i] = operate(r[a, i], r[b, i], r[c, i])

    return inlined(each)


@inlined
def _in_library(op: int, r: Any, count: int, to: int, a: int, b: int, c: int) -> None:
    for i in range(count):
        r[to, i] = _library(op, r[a, i], r[b, i])


ARITHMETIC = {
    "multiply": lambda a, b, c: a * b,
    "add": lambda a, b, c: a + b,
    "subtract": lambda a, b, c: a - b,
    "where": lambda a, b, c: b if a else c,
    "minimum": lambda a, b, c: a if (a < b) | (a != a) else b,  # like NumPy's, it passes on a NaN
    "maximum": lambda a, b, c: a if (a > b) | (a != a) else b,
    "divide": lambda a, b, c: a / b,
    "less": lambda a, b, c: 1.0 * (a < b),
    "less_equal": lambda a, b, c: 1.0 * (a <= b),
    "equal": lambda a, b, c: 1.0 * (a == b),
    "abs": lambda a, b, c: abs(a),
    "sqrt": lambda a, b, c: math.sqrt(a),
    "floor": lambda a, b, c: np.floor(a),
    "round": lambda a, b, c: np.rint(a),
}
_each = functools.reduce(_or_else, reversed(ARITHMETIC), _in_library)


@numba.njit(**CALLEE, error_model="numpy")
def _library(op: int, a: float, b: float) -> float:
    if op == TANH:  # the library's takes three times as long as its exponential
        return 1 - 2 / (math.exp(2 * a) + 1) if abs(a) > 0.01 else math.tanh(a)
    if op == SIN:
        return math.sin(a)
    if op == COS:
        return math.cos(a)
    if op == EXP:
        return math.exp(a)
    if op == LOG:
        return math.log(a)
    if op == ATAN:
        return math.atan(a)
    return a**b if op == POW else np.fmod(a, b)


@numba.njit(**CALLEE, fastmath={"reassoc", "contract"})
def _matmul(r: Any, table: Any, x: Any, count: Any) -> None:
    """y = Mx, summed in any order. The table has M's address, whether it lies by columns, and its
    shape; then the registers of x and of y."""
    m, rows, columns = pointer(table[0], np.float64), np.intp(table[2]), np.intp(table[3])
    y, by_columns = x[columns:], table[1]
    for i in range(count):
        for j in range(columns):
            x[j] = r[table[4 + j], i]
        if by_columns:
            y[:rows] = 0
            for j in range(0, columns, 4):
                p, q, s, t = _four(j, columns)
                a, b, c, d = x[p], x[q] if q > p else 0, x[s] if s > q else 0, x[t] if t > s else 0
                p, q, s, t = p * rows, q * rows, s * rows, t * rows
                for k in range(rows):
                    y[k] += a * m[p + k] + b * m[q + k] + c * m[s + k] + d * m[t + k]
        else:
            for j in range(0, rows, 4):
                p, q, s, t = _four(j, rows)
                a = b = c = d = 0.0
                for k in range(columns):
                    a, b = a + m[p * columns + k] * x[k], b + m[q * columns + k] * x[k]
                    c, d = c + m[s * columns + k] * x[k], d + m[t * columns + k] * x[k]
                y[p], y[q], y[s], y[t] = a, b, c, d
        for k in range(rows):
            r[table[4 + columns + k], i] = y[k]


@inlined
def _four(j: int, lines: int) -> tuple[int, int, int, int]:
    """Four lines at a time read the vector a quarter as often. At the end, the last repeats."""
    return j, min(j + 1, lines - 1), min(j + 2, lines - 1), min(j + 3, lines - 1)
