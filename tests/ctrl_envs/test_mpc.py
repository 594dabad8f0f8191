"""Looking ahead makes up for a poor V, and keeps to the problem's limits."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import least_squares

from baselines import GridDP
from ctrl_envs import Angle, Choices, Interval, evaluate
from ctrl_envs.dynamics import step
from ctrl_envs.planning import Receding, receding
from ctrl_envs.planning.sampling import _outcomes
from ctrl_envs.planning.sweep import sweep
from experiments.accuracy.field.jobs import real_runs
from experiments.problems.field import FIELD
from pinn_agent import HJBPINN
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
@pytest.mark.parametrize("x", [0.1, 0.3, 0.6])
def test_it_stops_at_a_wall_that_v_ignores(controls, x):
    mpc = greedy_on(line(controls=[controls]), lambda x: x[:, 0] + 1).mpc()
    result = evaluate(mpc, mpc.problem.replace(start=[(x, x)], duration=2), 1)
    assert result.returns == pytest.approx(2 - (1 - x) ** 2 / 2, rel=0.005)


def test_no_script_gains_by_rounding_to_a_step_fewer():
    agent = greedy_on(line(), lambda x: x[:, 0] + 1)  # which overrates ending soon
    h = np.array([[0.1, 0.1], [0.105 + 1e-12, 0.105 - 1e-12]])
    values, _ = _outcomes(agent, np.array([0.5]), np.zeros((2, 2, 1)), h, 0.01)
    assert values[0] == values[1]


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
    assert not with_gain(lq(dt=0.05), -30).mpc().check().ok
    with pytest.raises(ValueError, match=r"NaN|finite"):
        mpc.control([np.nan])


def test_it_follows_the_agents_later_training(tmp_path, unchecked):
    agent = HJBPINN(lq(dt=0.05, controls=[Interval(-0.2, 0.2)], discount_rate=0.1), seed=0)
    before = agent.mpc().control([0.1])
    agent.learn(64).save(tmp_path / "a")
    after = agent.mpc().control([0.1])
    assert before != after == HJBPINN.load(tmp_path / "a", agent.problem).mpc().control([0.1])


def test_searches_are_rationed_and_one_that_was_put_off_is_made_up(monkeypatch):
    monkeypatch.setattr(receding, "SEARCHES", 2)
    monkeypatch.setattr(receding, "SAVING", 16)
    calls, search, mpc = [], Receding._search, with_gain(lq(), 1).mpc()
    monkeypatch.setattr(Receding, "_search", lambda *a: calls.append(a) or search(*a))
    x = np.array([[-0.9], [-0.45], [0.45], [0.9]])
    assert (mpc.control(x) * x < 0).all()
    assert len(calls) == 2
    for _ in range(20):
        mpc.control(x)
    assert len(calls) == 4


def test_a_setback_begins_another_search(monkeypatch):
    calls, search, mpc = [], Receding._search, with_gain(lq(), 1).mpc()
    monkeypatch.setattr(Receding, "_search", lambda *a: calls.append(a) or search(*a))
    for x, searches in (0.7, 1), (0.69, 1), (0.55, 1), (0.73, 2):
        mpc.control([x])
        assert len(calls) == searches


def test_it_keeps_to_a_wall_between_the_ends_of_its_holds():
    """The epidemic's best path runs along a wall, and a hold is 19 steps. V knows nothing."""
    case = FIELD["5 epidemic, one start"]()
    mpc = greedy_on(case.problem, lambda x: 0 * x[:, 0]).mpc()
    run = mpc.simulate(case.starts[0], duration=150)
    x, u = run.x, run.u
    assert x[:, 1].max() > 0.98 * case.problem.domain.high[1]
    assert step(case.problem, x[:-1], u[:-1], case.problem.dt).landing.penalty.sum() < 0.1


def test_the_interval_may_change_within_a_run():
    mpc, x = with_gain(lq(), 1).mpc(), np.array([0.5])
    for dt in (0.01, 0.014, 0.007, 0.3, 0.01):
        assert mpc.predict(x, dt=dt)[0] == pytest.approx(-lq_gain() * x, rel=0.2)


@pytest.mark.parametrize("seed", range(5))
def test_the_sweep_solves_a_linear_quadratic_problem(seed):
    rng, steps, n, m = np.random.default_rng(seed), 4, 3, 2
    moves, roots = rng.normal(size=(steps, 1 + n, 1 + n + m)), rng.normal(size=(steps, 6, 6))
    moves[:, 0], costs, tail = np.eye(6)[0], roots @ roots.mT, np.eye(1 + n)

    def roots_of_cost(u, x):
        for move, root, each in zip(moves, roots, u.reshape(steps, m), strict=True):
            yield root.T @ (z := np.append(x, each))
            x = move @ z
        yield x

    x = np.append(1, rng.normal(size=n))
    best = least_squares(lambda u: np.hstack([*roots_of_cost(u, x)]), np.zeros(steps * m)).x
    room, none = np.tile([-np.inf, np.inf], (steps, m, 1)), np.zeros((steps, 6))
    assert sweep(moves, costs, tail, room, none)[0] @ x == pytest.approx(best[:m], abs=1e-4)
    room[0, 0] = 50, 60
    assert sweep(moves, costs, tail, room, none)[0, 0] @ x == 50


def test_an_episode_owes_nothing_to_an_earlier_one():
    wells = greedy_on(
        lq(dt=0.02, cost=lambda x, u: 20 * (x**2 - 0.25) ** 2 + u**2), lambda x: 0 * x[:, 0]
    )
    (mpc := wells.mpc()).predict([0.08])
    assert mpc.predict([-0.08], episode_start=True)[0] == wells.mpc().predict([-0.08])[0] < 0
    problem = lq(dt=0.05, duration=0.5, controls=[Choices([-1, 0, 1])])
    mpc = with_gain(problem, 0.3).mpc()
    assert_array_equal(*(evaluate(mpc, problem, 3).returns for _ in range(2)))


def test_a_check_shows_the_run_that_it_judged_and_begins_no_other():
    mpc = with_gain(lq(dt=0.1, discount_rate=2, controls=[Choices([-1, 0, 1])]), -3).mpc()
    report = mpc.check(starts=[0.7])
    assert report.worst.value == pytest.approx(report.returns[0])
    plt.close(mpc.plot())
    assert not mpc._receding.runs


def test_a_motion_that_nothing_can_steady_still_gets_a_control():
    problem = lq(
        states=[Interval(-1, 1)] * 2,
        dynamics=lambda x, u: np.column_stack([u, 50 * x[:, 1]]),
        cost=lambda x, u: (x**2).sum(1) + u[:, 0] ** 2,
        dt=1,
    )
    assert with_gain(problem, lq_gain()).mpc().control([0.5, 0]) < 0


def test_noise_is_refused():
    with pytest.raises(ValueError, match="noise"):
        with_gain(lq(diffusion=lambda x, u: 0.1 + 0 * x[..., None]), 1).mpc()
