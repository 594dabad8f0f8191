"""Accuracy where the controller goes: its routes, the walls that they meet, and a far horizon."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ctrl_envs import Interval
from ctrl_envs.analysis import Clock, Survey
from experiments.accuracy.field.jobs import real_runs
from experiments.problems.field import FIELD, abstract, economics, vehicles
from pinn_agent import HJBPINN, Tuning
from pinn_agent.integral.routes import states_on_routes
from pinn_agent.integral.walls import Toll, approach_cost
from tests.support import line, lq

SLOW = pytest.mark.accept


def test_births_go_along_the_runs_and_mostly_where_v_misjudges_them():
    """The cost hides a bump at 0.5, which the prior knows nothing of."""

    def cost(x, u):
        return x[:, 0] ** 2 + u[:, 0] ** 2 + 0.5 * (abs(x[:, 0] - 0.5) < 0.05)

    network, rng = HJBPINN(lq(), seed=0)._trainer.network, np.random.default_rng(0)
    survey = Survey(lq(cost=cost, start=[(-0.8, 0.8)]))
    x = states_on_routes(survey, network, survey.starts(rng, 1000), Tuning(), rng)
    assert abs(x).max() <= 0.8
    assert np.mean(x > 0.45) > 0.6
    assert 0.05 < np.mean(x < 0) < 0.25


def test_nearing_a_wall_costs_as_a_smeared_push_and_resting_or_leaving_is_free():
    problem, berth = abstract.bryson_denham().problem, 0.01
    x, u = np.zeros((10_001, 3)), np.zeros((10_001, 1))
    x[:, 0] = np.linspace(0, 1 / 9, len(x))
    for speed in (0.2, 1):
        x[:, 1] = speed
        cost = np.trapezoid(approach_cost(problem, x, u, berth), x[:, 0] / speed)
        assert cost == pytest.approx(berth, rel=0.01)
    for x[:, 1] in (0, -1):
        assert not approach_cost(problem, x, u, berth).any()


def test_a_wall_that_the_control_can_stop_at_has_no_berth():
    assert not approach_cost(line(), np.full((1, 1), 0.999), np.ones((1, 1)), 0.01).any()


def test_the_toll_rises_with_what_is_at_stake_up_to_the_envs_own():
    problem = abstract.bryson_denham().problem
    prices = Toll(10, 4, 0.01).price(problem, np.array([0, 6, 1e6]))
    assert_allclose(prices, [40, 100, problem.scales.wall_penalty])


@given(st.floats(0.001, 0.999), st.sampled_from([0, 90]))
def test_the_clock_spans_two_features_and_knows_their_derivatives(share, lead):
    clock, t = Clock(*np.array([100, 0.1, lead, 0])), lead + share * (100 - lead)
    assert_allclose(clock(np.array([0, lead, 100]))[0].T, [[-2, -2, 2]] * 2, atol=1e-12)
    (before, _, after), (_, slope, _) = clock(t + np.array([-1e-6, 0, 1e-6]))
    assert slope == pytest.approx((after - before) / 2e-6, rel=1e-5)


@pytest.mark.parametrize("horizon", [100, 1000])
def test_steps_follow_the_dynamics_however_far_off_the_horizon(horizon):
    near, far = (Survey(abstract.long_horizon(each).problem) for each in (10, horizon))
    assert far.h == pytest.approx(near.h, rel=0.1)
    assert near.lead == 0
    assert 5 < horizon - far.lead < 30


@pytest.mark.parametrize(
    "changes",
    [
        {"cost": lambda x, u: (x[:, 0] - x[:, 1] / 100) ** 2 + u[:, 0] ** 2},
        {"discount_rate": 0.001},
        {"dynamics": lambda x, u: u, "cost": lambda x, u: u**2},  # it should move all the while
        {"dynamics": lambda x, u: u, "cost": lambda x, u: 1e-4 * x[:, :1] ** 2 + u**2},
        {"dynamics": lambda x, u: -(6 + u) / 10, "reward": lambda x, u: np.log(6 + u)},  # a cake
    ],
)
def test_no_time_is_skipped_unless_the_best_path_would_wait(changes):
    assert Survey(abstract.long_horizon(100).problem.replace(**changes)).lead == 0


def test_a_wait_earns_the_best_rate_and_is_saved():
    problem = abstract.long_horizon(1000).problem
    problem = problem.replace(reward=lambda x, u: 1 - x[:, 0] ** 2 - u[:, 0] ** 2)
    HJBPINN(problem, seed=0).learn(10).save(file := io.BytesIO())
    agent = HJBPINN.load(file, problem)
    assert agent.value([0.3, 0]) - agent.value([0.3, 500]) == pytest.approx(500)
    assert agent.gradient([0.3, 0])[1] == pytest.approx(-1)
    assert agent.control([0.3, 0]) == pytest.approx(agent.control([0.3, 500]))


def test_the_top_is_the_peak_of_a_steep_final_reward_and_all_that_comes_before():
    assert Survey(vehicles.lane_change().problem).top == pytest.approx(0, abs=1e-3)
    slow = line(states=[Interval(0, 1, "saturate")], discount_rate=0, horizon=1000)
    assert Survey(slow).top == pytest.approx(1000)


def test_the_level_under_a_horizon_counts_only_on_a_rate_that_can_be_kept_up():
    survey = Survey(economics.battery().problem)
    assert survey.top > 5000  # if it could sell all day, at the highest price
    assert survey.level == pytest.approx(40 * 4, abs=1)


@pytest.mark.filterwarnings("ignore:HJBPINN has not converged")
def test_the_scale_comes_down_to_what_is_at_stake_however_wide_vs_range(seed):
    trainer = HJBPINN(abstract.bryson_denham().problem, seed=seed).learn(32 * 50)._trainer
    assert trainer.survey.spread > 2000
    assert trainer.network.spread < 12  # a run costs 4


@pytest.mark.parametrize("name", ["3 horizon of 100", "38 Robbins"])  # most of whose box is doomed
def test_vs_level_soon_passes_back_from_the_horizon(name, seed):
    case = FIELD[name]()
    agent = HJBPINN(case.problem, seed=seed).learn(32 * 20)
    assert abs(case.excess(agent.value(case.starts))) < 1


@SLOW
@pytest.mark.parametrize(
    "name",
    [
        *("1 Bryson–Denham", "3 horizon of 100", "3 horizon of 1000", "5 epidemic, one start"),
        *("12 two ends", "17 default", "25 Fuller", "34 moving limit"),
    ],
)
def test_field_cases_are_solved_by_default(name, seed):
    case = FIELD[name]()
    agent = HJBPINN(case.problem, seed=seed).learn()
    assert agent.converged
    assert abs(case.excess(agent.value(case.starts))).max() < 0.02
    if not case.problem.diffusion:
        assert case.excess(real_runs(agent, case.starts)).max() < 0.02


@SLOW
def test_a_steep_final_cost_is_met_at_the_end_of_steady_motion(seed):
    case = vehicles.lane_change()
    with pytest.warns(RuntimeWarning, match="not converged"):  # the best is 0.003
        agent = HJBPINN(case.problem, seed=seed).learn()
    assert real_runs(agent, case.starts) < 1


@SLOW
def test_with_no_discount_and_no_prior_v_stays_level_with_the_rest(seed):
    case = FIELD["25 Fuller"]()
    agent = HJBPINN(case.problem, seed=seed).learn(32 * 60)
    assert agent.value([[0, 0], [0, 1]]) == pytest.approx([0, 0.268], abs=0.04)
