"""An update happens whole or not at all, so nothing that cuts training short changes its course."""

import copy
import itertools
import multiprocessing
import pickle
import sys
import time

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from pinn_agent import HJBPINN, Tuning
from tests.pinn_agent.test_agent import STATES, small
from tests.support import lq
from tests.test_docs import ROOT

# Every stage in a few dozen small updates.
BRIEF = Tuning(
    **{"walks": 1, "batches": 2, "walkers": 16, "steps": 2, "check_every": 2},
    **{
        "least_exploring": 2,
        "most_exploring": 2,
        "least_annealing": 1,
        "polish": 2,
        "run_every": 3,
    },
    **{"rough": 1e9, "prior": False},
)
X = np.linspace(-1, 1, 9)
OURS = str(ROOT / "pinn_agent")

pytestmark = pytest.mark.filterwarnings("ignore:HJBPINN has not converged")


class Interrupter:
    """Raises as Ctrl-C does, after this many lines of the agent's code."""

    def __init__(self, lines):
        self.left = lines

    def __call__(self, frame, event, _):
        if not frame.f_code.co_filename.startswith(OURS):
            return None
        self.left -= event == "line"
        if self.left < 0:
            raise KeyboardInterrupt
        return self

    def __enter__(self):
        sys.settrace(self)

    def __exit__(self, kind, *_):
        sys.settrace(None)
        return kind is KeyboardInterrupt


def brief(method):
    own = {"tuning": BRIEF} if method == "integral" else {"iterations": 6, "samples": 200}
    return small(lq(discount_rate=20, dt=0.01), method=method, width=4, **own)


@pytest.mark.parametrize(
    ("method", "points"),
    [
        ("integral", 100),
        ("collocation", 100),
        pytest.param("integral", 300, marks=pytest.mark.accept),
    ],
)
def test_ctrl_c_at_any_line_changes_nothing(method, points, tmp_path, unchecked):
    unbroken, rng, interrupts = brief(method), np.random.default_rng(0), 0
    with (counter := Interrupter(10**9)):
        unbroken.learn()
    per_update = (10**9 - counter.left) // unbroken.num_timesteps
    while interrupts < points:
        agent = brief(method)
        while not agent.finished:
            # Mostly within an update, and now and then far enough to get through a validation.
            with (interrupter := Interrupter(int(per_update * rng.lognormal(-0.5, 1.5)))):
                agent.learn(reset_num_timesteps=False)
            interrupts += interrupter.left < 0
            assert agent.value(0.5) == pytest.approx(agent.value([0.5, 0])[0])
            if interrupts % 50 == 0:
                agent.save(tmp_path / "a")
                agent = HJBPINN.load(tmp_path / "a", agent.problem)
        assert agent.num_timesteps == unbroken.num_timesteps
        assert_array_equal(agent.learn(0).value(X), unbroken.value(X))


def test_a_deadline_is_heeded_within_an_update_and_short_calls_add_up(monkeypatch):
    unbroken, agent, clock = brief("integral").learn(), brief("integral"), itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    assert agent.learn(time_limit=2).num_timesteps == 0
    while not agent.finished:
        agent.learn(time_limit=6, reset_num_timesteps=False)
    assert_array_equal(agent.value(X), unbroken.value(X))


def eight_more(agent):
    return agent.learn(8)


def through_a_pool(agent):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for _ in range(5):
            agent = pool.apply(eight_more, (agent,))
    return agent


def through_copies(agent):
    for clone in [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))] * 2:
        agent = clone(eight_more(agent))
    return eight_more(agent)


@pytest.mark.parametrize("route", [through_a_pool, through_copies])
def test_training_goes_on_in_a_copy(route):
    assert_array_equal(route(small()).value(STATES), small().learn(40).value(STATES))


@pytest.mark.parametrize("how", ["in place", "state dict", "data"])
def test_a_change_to_the_policys_weights_holds_everywhere(how):
    agent, expected = small().learn(8), small(seed=1).learn(8)
    agent.value(STATES[0])  # so that there is a program to go stale
    with torch.no_grad():
        agent.policy.head = expected.policy.head
        for ours, theirs in zip(*(a.policy.parameters() for a in (agent, expected)), strict=True):
            if how == "in place":
                ours.mul_(0).add_(theirs)
            elif how == "data":
                ours.data = theirs.clone()
    if how == "state dict":
        agent.policy.load_state_dict(expected.policy.state_dict())
    for each in (agent, agent.learn(0), copy.deepcopy(agent)):
        assert_allclose([each.value(x) for x in STATES], expected.value(STATES), atol=1e-12)
        assert_array_equal(each.value(STATES), expected.value(STATES))
    gaps = [agent.learn(1).value(STATES) - other.value(STATES) for other in (expected, small())]
    assert abs(gaps[0]).max() < abs(gaps[1]).max() / 2
