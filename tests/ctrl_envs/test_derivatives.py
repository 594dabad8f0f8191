"""A tape's own gradient is torch's, and its loop is Python's."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ctrl_envs.compiler import Program, gradient, pattern_of, scan
from tests.support import lq

WIDE = np.random.default_rng(0).normal(size=(2, 30)), np.random.default_rng(1).normal(size=(30, 20))
OPERATIONS = [
    lambda xp, a, b: a * b - a,
    lambda xp, a, b: a / (2 + xp.cos(b)),
    lambda xp, a, b: xp.minimum(a, b + 0.3) + xp.maximum(xp.sin(a), b),
    lambda xp, a, b: xp.where(a > b + 0.1, abs(b), xp.tanh(a)),
    lambda xp, a, b: xp.sqrt(1 + a * a) + xp.log(2 + xp.sin(b)),
    lambda xp, a, b: xp.exp(xp.arctan(a)) ** xp.tanh(b),
    lambda xp, a, b: xp.fmod(a, 1.7 + b * b) + xp.floor(b),
]


def assert_as_torch(function, x):
    found = Program(lambda x: gradient(function(np, x), x), [x.shape[1:]])(x)
    (true,) = torch.autograd.grad(
        function(torch, z := torch.tensor(x, requires_grad=True)).sum(), z
    )
    assert_allclose(found, true, rtol=1e-9, atol=1e-9)


@given(
    st.lists(
        st.tuples(st.sampled_from(OPERATIONS), *[st.integers(0, 9)] * 2), min_size=1, max_size=6
    )
)
def test_any_expression(steps):
    def function(xp, x):
        values = [x[:, 0], x[:, 1]]
        for operation, i, j in steps:
            values.append(operation(xp, values[i % len(values)], values[j % len(values)]))
        return values[-1]

    assert_as_torch(function, np.random.default_rng(0).normal(size=(20, 2)))


def test_a_product_with_a_matrix():
    def function(xp, x):
        return xp.sin(xp.tanh(x @ xp.asarray(WIDE[0])) @ xp.asarray(WIDE[1])).sum(1)

    assert_as_torch(function, np.random.default_rng(0).normal(size=(20, 2)))


def test_a_branch_that_is_not_taken_may_have_no_slope():
    def slope(x):
        return gradient(np.where(x[:, 0] > 0, np.sqrt(np.maximum(x[:, 0], 0)), x[:, 0]), x)

    assert_array_equal(Program(slope, [(1,)])(np.array([[0.0], [-1], [4]]))[:, 0], [1, 1, 0.25])


def test_the_pattern_leaves_out_what_only_a_condition_reads():
    def function(x):
        found = np.column_stack([x[:, 0] * x[:, 2], np.where(x[:, 0] > 0, x[:, 1], 0)])
        assert pattern_of(found, x).tolist() == [[True, False, True], [False, True, False]]
        return found

    Program(function, [(3,)])


@pytest.mark.parametrize("count", [1, 200])
def test_a_scan_is_the_same_traced_or_not(count):
    def function(problem, carry, u, h):
        return carry[0] + h * np.sin(problem.f(carry[0], u)), carry[1] + problem.r(carry[0], u)

    rng, problem = np.random.default_rng(0), lq()
    given = (rng.normal(size=(count, 1)), np.zeros(count)), rng.normal(size=(9, count, 1)), 0.1
    found, true = (scan(function, problem, *given, traced=traced) for traced in (True, False))
    for a, b in zip(found, true, strict=True):
        assert_allclose(a, b, rtol=1e-12, strict=True)
