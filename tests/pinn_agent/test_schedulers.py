"""The ε-schedulers, against sequences worked out from the paper's equations 12 and 13."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pinn_agent import (
    HJBPINN,
    AdaptiveScheduler,
    FixedEpsilon,
    HybridScheduler,
    Iteration,
    NonAdaptiveScheduler,
)
from tests.support import line

pytestmark = pytest.mark.usefixtures("unchecked")

METHODS = [{"method": "integral"}, {"method": "collocation", "samples": 300, "iterations": 6}]


def sequence(scheduler, losses, curvatures=None):
    """ε for each iteration, and for the one after them."""
    history = []
    for loss, curvature in zip(losses, curvatures or [1] * len(losses), strict=True):
        history.append(Iteration(scheduler(history), loss, curvature))
    return [*(iteration.epsilon for iteration in history), scheduler(history)]


def test_fixed():
    assert sequence(FixedEpsilon(0.3), [3, 4, 5]) == [0.3] * 4


def test_non_adaptive_steps_whatever_the_loss():
    assert sequence(NonAdaptiveScheduler(8, 0.5, 3), [1, 5, 2, 0, 9, 9, 1]) == [
        8,
        8,
        8,
        4,
        4,
        4,
        2,
        2,
    ]


def test_adaptive_needs_a_stalled_loss_and_a_delta_that_has_not_fallen():
    losses, curvatures = [5, 4, 4, 6, 7, 7], [1, 2, 4, 1.9, 0.95, 0.95]
    # It waits for two losses; the loss fell; 0.5 · 2/4; δ fell by itself; exactly by k; 0.5 · 1.
    assert sequence(AdaptiveScheduler(1, 0.5), losses, curvatures) == [
        1,
        1,
        1,
        0.25,
        0.25,
        0.25,
        0.125,
    ]


def test_adaptive_waits_for_its_patience():
    found = sequence(AdaptiveScheduler(1, 0.5, patience=2), [1, 2, 1, 2, 3, 4, 0])
    assert found == [1, 1, 1, 1, 1, 0.5, 0.25, 0.25]


def test_hybrid_follows_table_2():
    found = sequence(HybridScheduler(), list(range(53)))
    assert found == pytest.approx(
        [*np.repeat(0.1 ** np.arange(5), 10), *1e-5 * 0.99 ** np.arange(4)]
    )


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10)), min_size=1, max_size=30))
def test_epsilon_never_rises(rows):
    for scheduler in (AdaptiveScheduler(), HybridScheduler(every=2, updates=2)):
        found = sequence(scheduler, *map(list, zip(*rows, strict=True)))
        assert found == sorted(found, reverse=True)
        assert found[-1] >= 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: FixedEpsilon(-1),
        lambda: NonAdaptiveScheduler(factor=1),
        lambda: AdaptiveScheduler(patience=0),
        lambda: HybridScheduler(start=float("nan")),
    ],
)
def test_bad_arguments_are_refused(make):
    with pytest.raises(ValueError, match="must"):
        make()


@pytest.mark.parametrize("method", METHODS)
def test_a_users_scheduler_drives_either_method(method, tmp_path):
    seen = []

    def harmonic(history):
        seen[:] = history
        return 1 / (1 + len(history))

    agent = HJBPINN(line(), seed=0, epsilon=harmonic, **method)
    agent.learn(100 if len(method) == 1 else 10).save(tmp_path / "a")
    assert [iteration.epsilon for iteration in seen] == [1, 1 / 2, 1 / 3]
    assert all(iteration.loss > 0 and iteration.delta > 0 for iteration in seen)
    with pytest.raises(ValueError, match="pass it again as epsilon="):
        HJBPINN.load(tmp_path / "a", line())
    loaded = HJBPINN.load(tmp_path / "a", line(), epsilon=harmonic)
    assert_array_equal(loaded.learn(5).value([0.3]), agent.learn(5).value([0.3]))
    with pytest.raises(ValueError, match="scheduler's ε"):
        HJBPINN(line(), epsilon=lambda history: -1, **method).learn(1)


def test_a_built_in_scheduler_is_saved(tmp_path):
    HJBPINN(line(), epsilon=AdaptiveScheduler(0.5, patience=3)).save(tmp_path / "a")
    assert HJBPINN.load(tmp_path / "a", line()).settings.epsilon == AdaptiveScheduler(
        0.5, patience=3
    )
