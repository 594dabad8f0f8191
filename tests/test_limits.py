"""Memory is in proportion to the job, and a job past a stated size is refused at once."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from ctrl_envs import Choices, Interval
from pinn_agent import HJBPINN
from tests.support import lq


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def plant(states, controls, push=lambda a: a, axis=None):
    b = np.random.default_rng(0).normal(size=(controls, states)) / controls**0.5
    return lq(
        dynamics=lambda x, u: push(u @ b) - x,
        cost=lambda x, u: (x**2).sum(1) + (u**2).sum(1),
        states=[Interval(-1, 1)] * states,
        controls=[axis or Interval(-1, 1)] * controls,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((500, 1), "states is limited to 256"),
        ((1, 500), "controls is limited to 256"),
        ((4, 20, np.tanh), "20 controls interact.*at most 12"),
        ((4, 20, np.tanh, Choices([0, 1])), "over the limit, 4096"),
    ],
)
def test_too_large_a_problem_is_refused(arguments, message):
    with within(100), pytest.raises(ValueError, match=message):
        HJBPINN(plant(*arguments))


@pytest.mark.accept
@pytest.mark.parametrize(
    "arguments", [(256, 2), (4, 256), (4, 64), (4, 12, np.tanh), (4, 12, np.tanh, Choices([0, 1]))]
)
def test_the_largest_problems_train_in_a_gigabyte_or_two(arguments):
    with within(2000):
        agent = HJBPINN(plant(*arguments), seed=0).learn(1)
        assert agent.control(np.zeros((10, arguments[0]))).shape == (10, arguments[1])
