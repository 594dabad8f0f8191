"""A traced program gives NumPy's answers on the machine, on tensors, as ONNX and in CasADi."""

import functools
import itertools
from contextlib import suppress

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from ctrl_envs.compiler import Program, Untraceable, as_floats, rarely, scalars, variable
from ctrl_envs.compiler.on_casadi import in_casadi
from ctrl_envs.problem.snapshot import OnTensors
from pinn_agent.export import Graph

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NaNs are part of the test

# Ties, jumps and poles lie at such numbers, where random ones never fall.
AWKWARD = -3, -1.5, -1, -0.5, -0.0, 0, 2**-40, 0.25, 0.5, 1, 2, 2.5
PAIRS = np.array(list(itertools.product(AWKWARD, repeat=2)), float)
POINTS = np.vstack([PAIRS, np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)])
WIDE = np.random.default_rng(0).normal(size=(2, 30)), np.random.default_rng(1).normal(size=(30, 20))


def in_onnx(program, x):
    model = Graph(program).model([("y", (len(program.results),), np.float64)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {"state": x.astype(np.float32)})[0]


def compare(function, x=POINTS, tolerance=1e-12, with_casadi=True):
    program, true = Program(lambda x: as_floats(function(x)), [x.shape[1:]]), as_floats(function(x))
    assert_allclose(program(torch.tensor(x)), true, tolerance, tolerance)
    # onnxruntime's arctangent is in single precision.
    assert_allclose(in_onnx(program, x).reshape(true.shape), true, 1e-6, 1e-6)
    # The machine hands back to NumPy what is not finite.
    finite = np.isfinite(true.reshape(len(x), -1)).all(1)
    assert_allclose(program(x[finite]), true[finite], tolerance, tolerance)
    if with_casadi:
        symbolic = in_casadi(lambda x: as_floats(function(x)), x.shape[1:]).map(len(x))
        found = symbolic(x.T).full().T.reshape(true.shape)
        assert_allclose(found[finite], true[finite], tolerance, tolerance)
    for row in np.flatnonzero(finite)[::5]:  # one state has a loop of its own
        assert_allclose(program(x[[row]]), true[[row]], tolerance, tolerance)
    assert all(program(x[[row]]) is None for row in np.flatnonzero(~finite))


def on_columns(function):
    return lambda x: function(*x.T)


@pytest.mark.parametrize("name", sorted(set(scalars.UFUNCS) - {"where", "clip", "round"}))
def test_each_ufunc(name):
    ufunc, on_truths = getattr(np, name), name.startswith(("bitwise", "invert"))
    compare(lambda x: ufunc(*(x > 0 if on_truths else x).T[: ufunc.nin]))


IDIOMS = {
    "a NaN in the unused branch": lambda a, b: np.where(a > 0, np.log(a), np.sqrt(-a) * b),
    "a NaN constant": lambda a, b: np.where(a > 0, b, np.float64("nan")) + np.where(b, 0, np.nan),
    "the sign of a NaN": lambda a, b: np.sign(np.sqrt(a)),
    "nan_to_num": lambda a, b: np.nan_to_num(a / b, nan=3, posinf=4, neginf=-5),
    "nan_to_num of nothing": lambda a, b: np.nan_to_num(0 / a, nan=3) + np.nan_to_num(0 * b / a),
    "a guarded quotient": lambda a, b: np.where(a == 0, 1, np.sinh(1e-17 * a) / (1e-17 * a)),
    "an infinite constant": lambda a, b: np.minimum(np.where(a > 0, np.inf, b), 1),
    "a heading to the origin": lambda a, b: np.arctan2(-a, -b),
    "a remainder on a jump": lambda a, b: a % 0.1 + b // 0.1,
    "a wrapped angle": lambda a, b: (a * np.pi + np.pi) % (2 * np.pi) - np.pi,
    "powers of negatives": lambda a, b: a**3 + (b - 7) ** -2 + a**10 + b**0 + 2**a,
    "a root of a negative": lambda a, b: a ** (1 / 3),
    "a tiny log1p": lambda a, b: 1e12 * np.log1p(1e-12 * a),
    "clips": lambda a, b: np.clip(a, None, b) + a.clip(-1, 1) + np.clip(b, 1, -1) + b.clip(min=0),
    "rounding": lambda a, b: np.round(a) + b.round(),
    "counted truths": lambda a, b: np.stack([a > 0, b > 0]).sum(0) + 1 * (a > 1) + (b > 1),
    "logic": lambda a, b: ~(a > 0) & (b != 0) | np.stack([a, b]).all(0) * (a < b),
    "truths as floats": lambda a, b: (a > 0).astype(float) + (b > 0).astype(np.float32),
    "a table": lambda a, b: np.interp(a, [-1, 0, 0.3, 2], [1, 0.7, 0, 0]),
    "a table with a jump": lambda a, b: np.interp(a, [-1, 0.5, 0.5, 2], [0, 1, 3, 5]),
    "a table's exact zeros": lambda a, b: np.interp(a, [-2, -1.3, 0.1, 2], [0.1, 0.7, 0, 0]) > 0,
    "a polynomial": lambda a, b: np.polyval([1, -2, 0.5], a),
    "plain arrays of symbols": lambda a, b: np.sin(np.array([a * b, np.cos(a)])).T,
}


def in_place(x):
    y = np.zeros_like(x)
    y[:, 0] = x[:, 1]
    view = y[:, 1]
    view += np.sin(x[:, 0])
    np.multiply(y, y[:, ::-1], out=y)
    return y


def solved(x):
    a, b = x.T
    matrix = np.stack([np.stack([a, 4 + b * b], 1), np.stack([a * a + 4, 0 * a], 1)], 1)
    return np.linalg.solve(matrix, x[..., None])


MATRICES = {
    "writes": in_place,
    "solve": solved,
    "sparse": lambda x: x @ np.array([[0, 1], [-2, 0]]) + np.dot(x, [1, 2])[:, None],
    "dense": lambda x: np.tanh(x @ WIDE[0]) @ WIDE[1],
    "from the left": lambda x: (WIDE[0].T @ x.T).T,
    "batched": lambda x: x[:, :, None] @ x[:, None],
    "einsum": lambda x: np.einsum("bi,ij,bj->b", x, [[1, 2], [0, 3]], x),
    "reductions": lambda x: x.mean(1) + x.prod(1) + x.max(1) + np.linalg.norm(x, axis=1),
    "cumsum": lambda x: np.cumsum(x, 1) + np.diff(x) + np.roll(x, 1, 1),
    "argmax": lambda x: x.argmax(1),
}


@pytest.mark.parametrize("name", [*IDIOMS, *MATRICES])
def test_idioms(name):
    # CasADi takes (a + 1) - 1 as a, and so log1p is good only to the rounding of 1.
    compare(MATRICES.get(name) or on_columns(IDIOMS[name]), with_casadi=name != "a tiny log1p")


def written_in_place(x):
    y = torch.zeros_like(x)
    y[:, 0] = x[:, 1].clamp(-1, 1)
    y[:, 1] += x.abs().amax(1)
    return y


@pytest.mark.parametrize(
    "function",
    [
        written_in_place,
        lambda x: torch.stack([x[:, 1], torch.sin(x[:, 0]) - 2 * x[:, 1] ** 2], 1),
        lambda x: torch.where(x > 0, x.sqrt(), 1 - x) % 0.1 + (x != 0).double() + x.round(),
        lambda x: torch.sigmoid(x @ torch.tensor(WIDE[0])).mean(1) + torch.atan2(*x.unbind(1)),
        *(
            functools.partial(torch.linalg.norm, ord=p, dim=1)
            for p in (0, 1, 2, 3, np.inf, -np.inf)
        ),
    ],
)
def test_functions_in_torch(function):
    compare(OnTensors(function, torch.float64))


def forgiving(x):
    with suppress(Exception):
        if (x > 2).any():
            return 0 * x
    return x


@pytest.mark.parametrize(
    "function",
    [
        forgiving,
        special.erf,
        np.sort,
        lambda x: x if x[0, 0] > 0 else -x,
        lambda x: x[x > 0],
        lambda x: np.arange(9.0)[x.astype(int)],
        lambda x: x.sum(1, dtype=int),
        lambda x: x.astype(np.float16),
        lambda x: np.asarray(x, float),
        lambda x: (x > 1) + (x > 2),  # in NumPy this is never 2
        lambda x: (x > 1) * (x < 4) + (x > 2),
        lambda x: np.where(x > 0, x > 1, False) + (x > 2),
        lambda x: np.interp(x, [0, 2, 1], [0, 1, 2]),
        lambda x: np.interp(x, np.arange(999), np.arange(999)),
        OnTensors(lambda x: x.long(), torch.float64),
        OnTensors(lambda x: x.split(1, 1)[0], torch.float64),  # NumPy's takes a count, not a size
        OnTensors(lambda x: x if x.sum() > 0 else -x, torch.float64),
    ],
)
def test_what_needs_actual_numbers_is_refused(function):
    with pytest.raises(Untraceable):
        Program(function, [(2,)])


def test_the_machine_hands_back_a_batch_that_needs_a_rare_branch():
    program = Program(lambda x: -x if rarely(x > 1) else x, [(1,)])
    assert program(np.array([[0.5], [1]])).tolist() == [[0.5], [1]]
    assert program(np.array([[0.5], [2]])) is None


# Operations that every backend rounds alike, so that even their jumps must agree.
EXACT = [
    *(np.add, np.subtract, np.multiply, np.minimum, np.maximum),
    lambda a, b: np.where(a < b, a, -b),
    lambda a, b: 1.0 * (a == b) + np.sign(b),
    lambda a, b: a / (1 + abs(b)),
    lambda a, b: a % (1 + abs(b)),
    lambda a, b: np.floor(a) - np.rint(b),
]


@given(
    st.lists(st.tuples(st.sampled_from(EXACT), *[st.integers(0, 99)] * 2), min_size=1, max_size=40),
    st.lists(st.integers(0, 99), min_size=1, max_size=5),
)
def test_any_expression(steps, wanted):
    """Shared and unused terms, and constants, try the simplifier and the reuse of registers."""

    def function(x):
        terms = [*x.T, *np.full((len(x), 3), [0, 1, -2.5]).T]
        for operation, i, j in steps:
            terms.append(operation(terms[i % len(terms)], terms[j % len(terms)]))
        return np.stack([terms[-1 - i % len(terms)] for i in wanted], 1)

    compare(function, tolerance=0)


SIZES = np.array([0, 1e-100, 1e-17, 1e-9, 0.003, 0.7, 1, 3, 30, 1e3, 1e20, 1e100])
EXTREMES = np.array(list(itertools.product([*SIZES, *-SIZES[1:]], repeat=2)))


@pytest.mark.parametrize("name", sorted(set(scalars.UFUNCS) - {"where", "clip", "round"}))
def test_each_ufunc_keeps_its_relative_accuracy_at_any_size(name):
    ufunc, on_truths = getattr(np, name), name.startswith(("bitwise", "invert"))

    def function(x):
        x = np.hstack([x[:, :1], 1 / x[:, :1]]).T[None] if ufunc.nin == 1 else x.T
        return as_floats(ufunc(*(x > 0 if on_truths else x))).T

    assert_allclose(Program(function, [(2,)])(EXTREMES, strict=False), function(EXTREMES), 1e-12)


SMOOTH = [
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "arctan",
    "arcsinh",
    "abs",
    "square",
]
BINARY = ["add", "subtract", "multiply", "divide", "minimum", "maximum", "hypot"]


@pytest.mark.parametrize("xp", [np, torch])
@given(st.lists(st.tuples(st.sampled_from(SMOOTH + BINARY), *[st.integers(0, 9)] * 2), max_size=5))
def test_any_expression_with_poles_and_tiny_numbers(xp, steps):
    def function(x):
        terms = [x[:, 0], x[:, 1], 0 * x[:, 0]]
        for name, *chosen in steps:
            given = [terms[i % len(terms)] for i in chosen[: 1 + (name in BINARY)]]
            terms.append(getattr(xp, name)(*given))
        return xp.stack(terms, 1)

    function = function if xp is np else OnTensors(function, torch.float64)
    x = np.array(list(itertools.product([-1.3, -1e-17, 0, 1e-9, 0.4], repeat=2)))
    assert_allclose(Program(function, [(2,)])(x, strict=False), function(x), 1e-7)


@given(st.integers(1, 11), st.integers(1, 11), st.sampled_from("CF"), st.sampled_from([1, 3]))
def test_a_product_with_live_weights_of_any_shape_and_order(rows, columns, order, count):
    rng = np.random.default_rng(0)
    w, x = (
        np.array(rng.normal(size=(rows, columns)), order=order),
        rng.normal(size=(count, columns)),
    )
    program = Program(lambda x: (variable(w, x) @ x.T).T, [(columns,)])
    w *= 2
    assert_allclose(program(x), x @ w.T, atol=1e-12)
