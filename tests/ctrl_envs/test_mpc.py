"""Looking ahead makes up for a poor V, and keeps to the problem's limits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from baselines import GridDP
from ctrl_envs import Angle, Choices, Interval, evaluate
from ctrl_envs.planning import Receding
from experiments.accuracy.field.jobs import real_runs
from experiments.problems.field import FIELD
from tests.ctrl_envs.test_check import with_gain
from tests.ctrl_envs.test_control import greedy_on
from tests.support import line, lq, lq_gain


def rippled(problem):
    """V is nearly right, and its slope is not."""
    return greedy_on(problem, lambda x: -lq_gain() * x[:, 0] ** 2 + 0.006 * np.cos(90 * x[:, 0]))


def test_it_sees_past_errors_in_the_slope():
    agent, x = rippled(lq(dt=0.02)), np.array([[1.0], [-0.7]])
    assert (real_runs(agent, x) > 1.08 * lq_gain() * x[:, 0] ** 2).all()
    assert real_runs(agent.mpc(), x) == pytest.approx(lq_gain() * x[:, 0] ** 2, rel=0.03)


@pytest.mark.accept
def test_from_hanging_the_pendulum_is_within_a_percent(pendulum):
    case = FIELD["7 hanging pendulum"]()
    assert case.excess(real_runs(pendulum.mpc(), case.starts)).max() < 0.01


@pytest.mark.parametrize("controls", [Choices([-1, 0, 1]), Interval(-1, 1)])
def test_it_stops_at_a_wall_that_v_ignores(controls):
    mpc = greedy_on(line(controls=[controls]), lambda x: x[:, 0] + 1).mpc()
    result = evaluate(mpc, mpc.problem.replace(start=[(0.3, 0.3)], duration=2), 1)
    assert result.returns == pytest.approx(2 - 0.7**2 / 2, rel=0.02)


def test_a_heading_reaches_the_target_across_its_seam():
    problem = lq(
        states=[Interval(-1, 1)] * 2,
        controls=[Angle()],
        dynamics=lambda x, u: np.column_stack([np.cos(u), np.sin(u)]),
        cost=lambda x, u: np.ones(len(x)),
        target=lambda x: (x**2).sum(1) - 0.1**2,
        discount_rate=0,
    )
    run = greedy_on(problem, lambda x: 0.1 - np.hypot(*x.T)).mpc().simulate([0.9, 0], duration=3)
    assert run.t[-1] == pytest.approx(0.8, rel=0.01)


def test_it_has_the_agents_calls_and_a_run_repeats():
    mpc = GridDP(lq(dt=0.05), 41).learn().mpc()
    assert mpc.predict([0.5])[0].shape == mpc.control([0.5]).shape == (1,)
    assert mpc.predict(np.zeros((3, 1)))[0].shape == (3, 1)
    run = mpc.simulate([1], duration=1)
    assert_array_equal(mpc.simulate([1], duration=1).u, run.u)
    assert (report := mpc.check()).ok, report
    assert not with_gain(lq(dt=0.05), 0).mpc().check().ok
    with pytest.raises(ValueError, match=r"NaN|finite"):
        mpc.control([np.nan])


def test_unrelated_states_cost_no_more_work_than_a_run(monkeypatch):
    calls, improved, mpc = [], Receding._improved, with_gain(lq(), 1).mpc()
    monkeypatch.setattr(Receding, "_improved", lambda *a: calls.append(a) or improved(*a))
    monkeypatch.setattr(Receding, "_recalled", lambda *_: None)
    for x in np.resize([-0.9, 0.9], 100):
        assert mpc.control([x]) * x < 0
    assert 32 <= len(calls) <= 100


def test_noise_is_refused():
    with pytest.raises(ValueError, match="noise"):
        with_gain(lq(diffusion=lambda x, u: 0.1 + 0 * x[..., None]), 1).mpc()
