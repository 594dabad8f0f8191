"""The compiled interpreter of tapes. It is the same for every problem, so it is compiled once."""

import math
from typing import Any

import numba
import numpy as np

from ctrl_envs.common.jit import kernel, pointer

LANES = 128  # rows at a time: each instruction is then a few vector operations
# In the order of `tape.PRIMITIVES`.
ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, WHERE = range(10)
ABS, SQRT, FLOOR, ROUND, EXP, LOG, SIN, COS, TANH, ATAN, POW, FMOD, MATMUL = range(10, 23)

inlined = numba.njit(_nrt=False, error_model="numpy", forceinline=True)  # type: ignore[call-overload]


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
        if rows == 1:
            _one_row(code, table, r, vector)
        else:
            _many_rows(code, table, r, vector, count)
        for j in range(len(outputs)):
            for i in range(count):
                outputs[j, start + i] = value = r[table[2 + j], i]
                finite &= value - value == 0
    return finite


@inlined
def _one_row(code: Any, table: Any, r: Any, vector: Any) -> None:
    for k in range(len(code)):
        op, to, a, b, c = code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4]
        if op == MATMUL:
            _matmul(r, table[a:], vector, np.intp(1))
        else:
            r[to, 0] = _operate(op, r[a, 0], r[b, 0], r[c, 0])


@inlined
def _many_rows(code: Any, table: Any, r: Any, vector: Any, count: int) -> None:
    """Naming each operation gives it a loop of its own, with no branch to stop vectorising."""
    for k in range(len(code)):
        op, to, a, b, c = code[k, 0], code[k, 1], code[k, 2], code[k, 3], code[k, 4]
        if op == MATMUL:
            _matmul(r, table[a:], vector, count)
        elif op == MULTIPLY:
            _each(MULTIPLY, r, count, to, a, b, c)
        elif op == ADD:
            _each(ADD, r, count, to, a, b, c)
        elif op == SUBTRACT:
            _each(SUBTRACT, r, count, to, a, b, c)
        elif op == DIVIDE:
            _each(DIVIDE, r, count, to, a, b, c)
        elif op == MINIMUM:
            _each(MINIMUM, r, count, to, a, b, c)
        elif op == MAXIMUM:
            _each(MAXIMUM, r, count, to, a, b, c)
        elif op == LESS:
            _each(LESS, r, count, to, a, b, c)
        elif op == LESS_EQUAL:
            _each(LESS_EQUAL, r, count, to, a, b, c)
        elif op == EQUAL:
            _each(EQUAL, r, count, to, a, b, c)
        elif op == WHERE:
            _each(WHERE, r, count, to, a, b, c)
        elif op == ABS:
            _each(ABS, r, count, to, a, b, c)
        elif op == SQRT:
            _each(SQRT, r, count, to, a, b, c)
        elif op == ROUND:
            _each(ROUND, r, count, to, a, b, c)
        else:
            for i in range(count):
                r[to, i] = _library(op, r[a, i], r[b, i])


@inlined
def _each(op: int, r: Any, count: int, to: int, a: int, b: int, c: int) -> None:
    for i in range(count):
        r[to, i] = _operate(op, r[a, i], r[b, i], r[c, i])


@inlined
def _operate(op: int, a: float, b: float, c: float) -> float:
    if op == ADD:
        return a + b
    if op == SUBTRACT:
        return a - b
    if op == MULTIPLY:
        return a * b
    if op == DIVIDE:
        return a / b
    if op == MINIMUM:  # like NumPy's, these pass on a NaN
        return a if (a < b) | (a != a) else b
    if op == MAXIMUM:
        return a if (a > b) | (a != a) else b
    if op == LESS:
        return 1.0 * (a < b)
    if op == LESS_EQUAL:
        return 1.0 * (a <= b)
    if op == EQUAL:
        return 1.0 * (a == b)
    if op == WHERE:
        return b if a else c
    if op == ABS:
        return abs(a)
    if op == SQRT:
        return math.sqrt(a)
    if op == ROUND:
        return np.rint(a)
    return _library(op, a, b)


@numba.njit(error_model="numpy")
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
    if op == FMOD:
        return np.fmod(a, b)
    return np.floor(a) if op == FLOOR else a**b


@numba.njit(fastmath={"reassoc", "contract"})  # summing in any order lets the loop be vectorised
def _matmul(r: Any, table: Any, vector: Any, count: Any) -> None:
    """The table has the matrix's address, whether it lies by columns, and its shape; then the
    vector's registers and the product's.
    """
    matrix, rows, columns = pointer(table[0], np.float64), np.intp(table[2]), np.intp(table[3])
    for i in range(count):
        if table[1]:
            vector[:rows] = 0
            for j in range(columns):
                entry = r[table[4 + j], i]
                for k in range(rows):
                    vector[k] += matrix[j * rows + k] * entry
            for k in range(rows):
                r[table[4 + columns + k], i] = vector[k]
            continue
        for j in range(columns):
            vector[j] = r[table[4 + j], i]
        for k in range(rows):
            total = 0.0
            for j in range(columns):
                total += matrix[k * columns + j] * vector[j]
            r[table[4 + columns + k], i] = total
