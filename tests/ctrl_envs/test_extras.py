"""The optional parts of a problem, as the env and the grid see them."""

import re

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.interpolate import interp1d
from scipy.linalg import expm

from baselines import GridDP
from ctrl_envs import ControlEnv, ControlVectorEnv, GreedyController, Interval, evaluate
from ctrl_envs.analysis import Survey
from ctrl_envs.dynamics import step
from experiments.problems import CASES, timed
from experiments.problems.field import FIELD
from pinn_agent import HJBPINN
from tests.ctrl_envs.test_control import greedy_on
from tests.support import Constant, line, lq, run_episode

SWEPT = line(obstacle=lambda x: x[:, 0] - 0.1 - 0.5 * x[:, 1], horizon=1.2, dt=0.01)


def test_functions_may_be_written_in_torch():
    layer = torch.nn.Linear(1, 1)  # float32, and with gradients
    problem = line(dynamics=lambda x, u: torch.sin(x) + u, reward=lambda x, u: layer(x))
    x, u = np.array([[0.3]]), np.array([[1.0]])
    assert problem.f(x, u) == np.sin(0.3) + 1
    assert problem.r(x, u) == pytest.approx(0.3 * layer.weight.item() + layer.bias.item(), abs=1e-6)


def test_a_cost_is_paid_as_a_negative_reward_and_valued_as_a_cost():
    problem = line(reward=None, cost=lambda x, u: x**0)
    assert evaluate(Constant([0.0]), problem, 1).returns[0] == pytest.approx(
        -problem.duration, rel=0.01
    )
    grid = GridDP(problem, 5).learn()
    assert (grid.value([0.5]), grid.values[0]) == pytest.approx((1, 1))


def test_padding_stops_short_of_zero_and_of_what_is_undefined():
    def box(low, high, **changes):
        domain = line(states=[Interval(low, high, "open")], **changes).domain
        return domain.low[0], domain.high[0]

    assert box(-1, 1) == (-2, 2)
    assert box(0.5, 2) == (0.125, 2.75)
    assert box(-1, 1, reward=lambda x, u: np.sqrt(1.3 - x)) == (-2, 1.25)
    assert box(0, 1, reward=lambda x, u: np.sqrt(x)) == (0, 1.5)
    assert box(-1, 1, reward=lambda x, u: interp1d([-3, 1.3], [0, 1])(x)) == (-2, 1.25)  # it raises
    problem = line("open")
    assert 0 < problem.sample_starts(np.random.default_rng(0), 1000).min() < 0.01


@pytest.mark.parametrize("dt", [0.02, 0.002])
def test_a_stiff_env_follows_the_exact_solution(dt):
    env = ControlEnv(CASES["stiff_motor"]().problem.replace(dt=dt, duration=1))
    run_episode(env, lambda x: [0.5], options={"state": [-1, 1]})
    exact = expm(np.array([[-1, 1, 0], [0, -1000, 1000], [0, 0, 0]])) @ [-1, 1, 0.5]
    assert_allclose(env.state, exact[:2], atol=1e-4)


def test_the_end_of_the_padding_is_no_free_lunch():
    case = CASES["growth"]()
    problem = line(
        dynamics=case.problem.f,
        reward=case.problem.r,
        states=[Interval(1, 30, "open")],
        controls=case.problem.controls,
        discount_rate=case.problem.discount_rate,
    )
    assert case.error(GridDP(problem).learn().value) < 0.02


def test_only_a_gap_between_time_scales_counts_as_stiff():
    assert CASES["stiff_motor"]().problem.scales.fast.tolist() == [False, True]
    limited = {"states": [Interval(-9, 9), Interval(-3, 3)], "controls": [Interval(-8, 8)]}
    assert line(
        dynamics=lambda x, u: x @ [[-0.5, -50], [2, -300]] + u * [0, 300], **limited
    ).scales.stiff
    assert not line(dynamics=lambda x, u: 1000 * (u - x)).scales.stiff
    assert not CASES["odd_units"]().problem.scales.stiff


def test_no_discount_is_made_well_posed_or_refused():
    assert Survey(line(discount_rate=0)).top == 0  # V is what is lost on the way to x = 1
    waiting = line("exit", discount_rate=0, reward=lambda x, u: -(u**2), exit_reward=lambda x: x)
    assert Survey(waiting).problem.discount_rate == 1 / waiting.duration
    for problem in (
        line("exit", discount_rate=0),
        line(
            discount_rate=0, reward=lambda x, u: -((x - 1) ** 2) - u**2, dynamics=lambda x, u: u - x
        ),
        line(discount_rate=0, reward=lambda x, u: u, dynamics=lambda x, u: u - 2),
    ):
        with pytest.raises(ValueError, match="the return is infinite"):
            GridDP(problem)


def test_with_no_discount_an_offset_does_not_matter():
    def survey(offset):
        return Survey(line("saturate", discount_rate=0, reward=lambda x, u: offset - x**2 - u**2))

    plain, raised = survey(0), survey(10)
    assert (raised.top, raised.bottom, raised.spread) == pytest.approx((0, -np.inf, plain.spread))


def test_a_duration_that_sets_the_discount_is_part_of_the_problem(tmp_path):
    def waiting(duration):
        parts = {"reward": lambda x, u: -(u**2), "exit_reward": lambda x: x, "duration": duration}
        return line("exit", discount_rate=0, **parts)

    GridDP(waiting(5), 5).save(tmp_path / "grid")
    with pytest.raises(ValueError, match="discount rate"):
        GridDP.load(tmp_path / "grid", waiting(100))


def test_a_step_cannot_jump_a_small_target():
    problem = line(target=lambda x: abs(x - 0.5) - 0.02, exit_reward=lambda x: 0 * x + 7, dt=0.2)
    env = ControlEnv(problem)
    env.reset(options={"state": [0.4]})
    x, reward, terminated, *_ = env.step([1.0])
    assert (x[0], terminated) == (pytest.approx(0.48), True)
    assert reward == pytest.approx(7.04, abs=0.01)
    assert greedy_on(problem, lambda x: x[:, 0]).value([0.5, 0.6]).tolist() == [7, 0.6]


def test_an_obstacle_holds_the_state_and_charges_for_the_push():
    problem = CASES["detour"]().problem
    env = ControlEnv(problem)
    env.reset(options={"state": [0.7, 0.01]})
    steps = [env.step([np.pi]) for _ in range(400)]
    path, penalties = np.array([s[0] for s in steps]), [s[4]["wall_penalty"] for s in steps]
    assert problem.obstacle(path).min() >= 0
    assert penalties[0] == 0 < max(penalties)
    assert path[-1, 0] < 0  # it slid round
    assert not problem.is_taken(problem.sample_starts(np.random.default_rng(0), 2000)).any()


@pytest.mark.parametrize("dt", [0.1, 0.3, 0.007])
def test_a_horizon_ends_the_episode_and_pays_the_final_reward(dt):
    problem = line(horizon=1, final_reward=lambda x: 10 * x[:, 0], start=[(0.5, 0.5)], dt=dt)
    env = ControlEnv(problem)
    assert run_episode(env, lambda x: [0.0])[0] == pytest.approx(0.5 + 5)
    assert env.state == pytest.approx([0.5, 1])


@pytest.mark.filterwarnings("ignore:.*(symmetric|spec)")
@pytest.mark.parametrize("name", ["finite_horizon", "detour", "stiff_motor", "open_edges"])
def test_any_problem_is_a_sound_env(name):
    check_env(ControlEnv(CASES[name]().problem))


@pytest.mark.parametrize(
    "name", ["finite_horizon", "circle", "speed_gradient", "detour", "stiff_motor"]
)
def test_the_grid_solves_them(name):
    case = CASES[name]()
    grid = GridDP(case.problem, 101).learn()
    assert grid.finished
    assert case.errors(grid)["mean"] < 0.02


def test_with_no_discount_the_grid_needs_no_node_at_the_rest_state():
    case = CASES["converse"]()
    assert case.error(GridDP(case.problem, 40).learn().value) < 0.1


def test_the_time_to_a_tiny_disc_is_the_textbook_time():
    x = np.array([[1.0, 0], [0, 1], [1, -1], [-1, -1]])
    assert_allclose(timed.time_to_disc(x, 1e-9), [2, 2.414214, 1.449490, 3.449490], atol=1e-5)


def barrier(thickness, **changes):
    """Head for x = 2 in the plane, past a rectangle that stands across the middle."""
    parts = {
        "dynamics": lambda x, u: u,
        "states": [Interval(-2, 2)] * 2,
        "controls": [Interval(-1, 1)] * 2,
        "obstacle": lambda x: np.maximum(abs(x[:, 0]) - thickness / 2, abs(x[:, 1]) - 1),
    }
    return line(**parts | changes)


@pytest.mark.parametrize("thickness", [0.5, 0.002, 1e-4])
@pytest.mark.parametrize("dt", [None, 0.1])
def test_a_thin_obstacle_cannot_be_jumped(thickness, dt):
    env = ControlVectorEnv(barrier(thickness, dt=dt, start=[(-1, -0.3), (-0.5, 0.5)]), 200)
    env.reset(seed=0)
    for _ in range(round(1.5 / env.dt)):
        x, *_ = env.step(np.tile([1, 0.1], (200, 1)))
    assert_allclose(x[:, 0], -thickness / 2, atol=1e-5)


@pytest.mark.parametrize("thickness", [0.5, 0.002])
def test_a_move_that_clips_a_corner_meets_the_obstacle_there(thickness):
    obstacle, rng = barrier(thickness).obstacle, np.random.default_rng(0)
    angle, share = rng.uniform(0.2, 1.37, 500), rng.uniform(0.05, 0.9, 500)
    move = 0.12 * np.column_stack([np.cos(angle), np.sin(angle)])
    for below, expected in ((1e-5, share), (-1e-5, 2)):
        x = [-thickness / 2, 1 - below] - share[:, None] * move
        assert_allclose(obstacle.entry(x, x + move, corners=True), expected, atol=1e-6)


@pytest.mark.parametrize("thickness", [0.5, pytest.param(0.002, marks=pytest.mark.accept)])
def test_going_round_an_obstacle_is_not_taken_for_pushing_through_it(thickness):
    goal = {"target": lambda x: np.hypot(x[:, 0] - 1.5, x[:, 1]) - 0.2, "discount_rate": 0}
    grid = GridDP(barrier(thickness, reward=lambda x, u: -np.ones(len(x)), **goal), 60).learn()
    assert grid.value([-0.25, 0]) == pytest.approx(-2.3 - thickness / 2, rel=0.05)  # up, then east
    assert grid.simulate([-0.25, 0], 5).t[-1] == pytest.approx(2.3 + thickness / 2, rel=0.05)
    assert (report := grid.check()).ok, report


def test_simulate_reaches_a_horizon_that_dt_does_not_divide():
    run = GreedyController(lq(horizon=1), lambda x: (0 * x[:, 0], 0 * x)).simulate([1, 0], dt=0.3)
    assert run.t == pytest.approx([0, 0.3, 0.6, 0.9, 1])
    assert run.x[-1, -1] == 1


def linear(a, b):
    return line(
        dynamics=lambda x, u: x @ a.T + u @ b.T,
        reward=lambda x, u: -(x**2).sum(1) - (u**2).sum(1),
        states=[Interval(-1, 1)] * len(a),
        controls=[Interval(-1, 1)] * b.shape[1],
        discount_rate=0,
    )


def test_a_rest_that_no_control_steadies_has_no_riccati_solution():
    a, b = np.array([[1, 1, 0], [-1, -1, 0], [0, 0, 0]]), np.array([[0], [1], [0]])
    assert Survey(linear(a, b)).riccati is None
    assert HJBPINN(linear(a, b), seed=0).learn(40).num_timesteps == 40


@given(arrays(int, (3, 4), elements=st.integers(-1, 1), fill=st.nothing()))
@example(np.array([[0, 0, 0, 1], [0, 0, 0, 1], [0, 0, -1, 0]]))  # nothing steers x[0] - x[1]
def test_any_linear_problem_is_surveyed_or_refused_with_its_cause(matrix):
    try:
        local = Survey(linear(a := matrix[:, :3], b := matrix[:, 3:])).riccati
    except ValueError as error:
        assert re.search("return is infinite|dynamics is zero", str(error))
    else:
        p = local.p if local else None
        assert p is None or np.allclose(a.T @ p + p @ a - p @ b @ b.T @ p, -np.eye(3), atol=1e-3)


@given(st.floats(0, 1), st.floats(-1, 1))
def test_an_obstacle_that_moves_sweeps_the_state_along_and_leaves_the_time_alone(t, u):
    """It pays for how far it is swept, and for nothing if it keeps ahead."""
    x, u = np.array([[0.1 + 0.5 * t + 1e-9, t]]), np.array([[u]])
    y, *_, penalty = step(SWEPT, x, u, 0.02).landing
    assert y[0] == pytest.approx(x[0] + [0.02 * max(u.item(), 0.5), 0.02], abs=1e-6)
    swept = 0.02 * max(0.5 - u.item(), 0) / SWEPT.domain.half[0]
    assert penalty / SWEPT.scales.wall_penalty == pytest.approx(swept, abs=1e-6)


@pytest.mark.parametrize("bend", [0, 0.2])
def test_a_controller_rides_such_an_obstacle_with_no_push_and_no_chatter(bend):
    def edge(t):
        return 0.1 + 0.5 * t - bend * t**2

    moving = SWEPT.replace(obstacle=lambda x: x[:, 0] - edge(x[:, 1]), cost=lambda x, u: u**2)
    run = greedy_on(moving, lambda x: -3 * x[:, 0]).simulate([0.11, 0])
    assert run.x[5:, 0] == pytest.approx(edge(run.t[5:]), abs=1e-3)
    assert run.u[5:-2, 0] == pytest.approx(0.5 - 2 * bend * run.t[5:-2], abs=0.02)
    assert step(moving, run.x[:-1], run.u[:-1], moving.dt).landing.penalty.sum() < 1e-4


def test_mildly_fast_modes_are_followed_and_a_control_that_sets_their_rate_needs_no_search():
    survey = Survey(batch := FIELD["32 fed batch"]().problem)
    assert batch.scales.stiff
    assert max(batch.dt, survey.h) < 0.03  # at 0.1, runs gained 12% by the steps' errors
    x, u = batch.probes()
    low, middle, high = (survey.problem.f(x, 0 * u + feed) for feed in (0, 1, 2))
    assert_allclose(middle, (low + high) / 2, atol=1e-9)
