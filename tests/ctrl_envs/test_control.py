"""The greedy controller and the evaluator, driven by closed forms rather than by a solver."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from ctrl_envs import Angle, Choices, ControlEnv, GreedyController, Interval, Problem, evaluate
from ctrl_envs.analysis import Survey
from ctrl_envs.control import unconstrained
from ctrl_envs.problem import Domain
from ctrl_envs.problem.controls import control_set
from experiments.accuracy.field.jobs import real_runs
from experiments.problems import CASES, textbook
from experiments.problems.case import lqr
from experiments.problems.field import abstract, populations
from experiments.problems.textbook import two_exits
from tests.support import Constant, line, maximise, run_episode


def greedy_on(problem, value):
    def with_gradient(x):
        steps = 1e-6 * np.eye(x.shape[1])
        return value(x), np.stack([value(x + e) - value(x - e) for e in steps], 1) / 2e-6

    return GreedyController(problem, with_gradient)


@pytest.mark.parametrize("name", [case.__name__ for case in textbook.CASES])
def test_acting_on_the_exact_value_earns_it(name):
    problem, value, *_ = CASES[name]()
    controller = greedy_on(problem, value)
    result = evaluate(controller, problem, 30, seed=3)
    starts, earned = result.starts, result.discounted_returns
    # An episode stops when the discount is 0.001.
    assert_allclose(earned, value(starts), atol=3e-3)
    assert np.median(abs(controller.residual(starts))) < 1e-6


def test_a_trap_has_zero_residual_and_never_exits():
    problem = two_exits().problem
    trap = greedy_on(problem, lambda x: np.minimum(0.3**-x, 2 * 0.3 ** (x - 1))[:, 0])
    assert trap.simulate([0.5]).x[-1, 0] == pytest.approx(0.788, abs=0.02)


@pytest.mark.parametrize("controls", [Choices([-1, 0, 1]), Interval(-1, 1)])
def test_a_rounded_kink_does_not_hold_the_state(controls):
    problem = line(reward=lambda x, u: abs(2 * x - 1) - 0.01 * u**2, controls=[controls])
    controller = greedy_on(problem, lambda x: 0.7 + 0.3 * np.sin(np.pi * (x[:, 0] - 0.5)) ** 2)
    assert abs(controller.simulate([0.5], duration=2).x[-1, 0] - 0.5) > 0.45


def test_a_slight_overestimate_of_v_does_not_block_the_exit():
    problem, value, *_ = two_exits()
    run = greedy_on(problem, lambda x: value(x) + 0.02).simulate([0.5], dt=1e-3)
    assert (run.t[-1], run.x[-1, 0]) == pytest.approx((0.5, 1))
    assert run.t.shape == (len(run.x),) == (len(run.u),)


def test_the_controller_does_not_push_into_a_wall():
    controller = greedy_on(line(), lambda x: x[:, 0])
    assert controller.control([[0.5], [1.0]]).tolist() == [[1], [0]]


def test_v_is_the_exit_reward_on_a_terminal_edge():
    controller = greedy_on(line("terminal", exit_reward=lambda x: -x), lambda x: x[:, 0] + 1)
    assert controller.value([0.5, 1]).tolist() == [1.5, -1]


def test_a_state_outside_the_box_counts_as_the_nearest_inside():
    controller = greedy_on(*CASES["scalar_lqr"]()[:2])
    assert controller.value([3]) == controller.value([1]) == pytest.approx(-2)
    assert controller.control([3]) == pytest.approx([-2])


def test_a_large_or_empty_query_keeps_its_shape():
    problem, value, *_ = CASES["scalar_lqr"]()
    controller, x = greedy_on(problem, value), np.linspace(-1, 1, 5000)
    assert_allclose(controller.control(x)[:, 0], -2 * x, atol=1e-6)
    assert controller.predict(np.empty((0, 1)))[0].shape == (0, 1)


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_the_search_over_coupled_controls_matches_scipy(seed, m):
    rng = np.random.default_rng(seed)
    a, centre = rng.normal(size=(m, m)), rng.uniform(-2, 2, m)
    curvature = a @ a.T + np.eye(m)

    def objective(u):
        return -np.log1p((((u - centre) @ curvature) * (u - centre)).sum(-1))

    _, best = maximise(objective, [Interval(-1, 1)] * m)
    reference = minimize(lambda u: -objective(u), np.zeros(m), bounds=[(-1, 1)] * m)
    assert best[0] == pytest.approx(-reference.fun, abs=1e-4)


def test_several_choices_make_one_discrete_space():
    axes = [Choices([0, 1]), Choices([5, 6, 7])]
    controls, (u, _) = control_set(axes), maximise(lambda u: u[:, 0] - abs(u[:, 1] - 6), axes)
    assert controls.space() == gym.spaces.Discrete(6)
    assert controls.from_actions(controls.encode(u), (1,)).tolist() == [[1, 6]]


def test_evaluate_matches_stepping_the_env():
    env = gym.make("CartPoleSwingUp-CT-v0", dt=0.01)
    result = evaluate(Constant(2), env, episodes=4, seed=7)
    starts = env.unwrapped.problem.sample_starts(np.random.default_rng(7), 4)
    totals, steps = np.transpose(
        [run_episode(env, lambda x: 2, options={"state": x}) for x in starts]
    )
    assert_allclose(result.returns, totals)
    assert_array_equal(np.ceil(result.durations / 0.01), steps)
    assert steps.max() < 500
    assert result.score == pytest.approx(totals.mean() / 0.01)


def test_evaluate_is_seeded_and_honours_a_time_limit():
    env = gym.make("Pendulum-CT-v0", max_episode_steps=10)
    first, again, other = (evaluate(Constant(1), env, 3, seed) for seed in (0, 0, 1))
    assert_array_equal(first.returns, again.returns)
    assert (first.returns != other.returns).all()
    assert_allclose(first.durations, 0.01)


def test_evaluate_hands_an_agent_its_own_state_back():
    class Counter:
        def predict(self, x, state=None, episode_start=None, deterministic=False):
            self.calls = (state or 0) + 1
            return np.ones(len(x), int), self.calls

    evaluate(agent := Counter(), gym.make("Pendulum-CT-v0", duration=0.02), 2)
    assert agent.calls == 20


def test_evaluate_refuses_what_it_would_misreport():
    with pytest.raises(ValueError, match="shape"):
        evaluate(Constant(1), gym.make("Pendulum-CT-v0", continuous=True), 3)
    with pytest.raises(ValueError, match="ClipReward"):
        evaluate(Constant(1), gym.wrappers.ClipReward(gym.make("Pendulum-CT-v0"), 0, 1))
    for episodes in (0, 2.5, 10**12):
        with pytest.raises(ValueError, match="episodes"):
            evaluate(Constant(1), "Pendulum-CT-v0", episodes)


@given(st.integers(-20, 19), st.integers(1, 20))
def test_the_search_never_leaves_the_interval(start, length):
    low, high = start / 10, (start + length) / 10
    u, _ = maximise(lambda u: np.sqrt(high - u[:, 0]), [Interval(low, high)])
    assert u[0, 0] == low


def test_a_high_gain_is_stable_at_a_coarse_interval():
    """Following ∇V would multiply x by -4 in each step."""
    problem, value, *_ = lqr([[0]], [[1]], 0.1, r=[[1e-4]], controls=[Interval(-20, 20)], dt=0.05)
    assert abs(greedy_on(problem, value).simulate([1], duration=1).x[-1]) < 1e-6


def test_noise_that_the_control_cannot_change_takes_no_part_in_its_choice():
    """Tracing that term for each candidate takes minutes at 50 states."""
    problem, x = CASES["noisy_lqr"]().problem, np.array([[0.5, -0.2]])
    assert unconstrained(problem, x, -x, np.full((1, 2, 2), np.nan)) == pytest.approx(-x / 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("fishery", True), ("two_goals", True), ("growth", False), ("circle", False)],
)
def test_a_control_that_jumps_with_the_costate_is_recognised(name, expected):
    assert Survey(CASES[name]().problem).switches == expected


@pytest.mark.parametrize("dt", [0.01, 0.02, 0.03])
def test_a_singular_arc_is_held_with_an_interior_control(dt):
    problem, value, *_ = CASES["fishery"]()
    run = greedy_on(problem, value).simulate([0.9], duration=6, dt=dt)
    assert_allclose(run.x[-50:], 0.45, atol=0.005)  # the golden rule
    assert_allclose(run.u[-50:], 0.55, atol=0.01)


@pytest.mark.parametrize("dt", [0.25, 0.5])
def test_a_wall_is_ridden_without_a_push_though_the_flow_curves(dt):
    """With V = 0 the epidemic runs free, until the control must hold it at capacity."""
    problem = populations.epidemic().problem.replace(dt=dt)
    agent, env = greedy_on(problem, lambda x: 0 * x[:, 0]), ControlEnv(problem)
    x, infected, pushed = env.reset(options={"state": [0.99, 0.001]})[0], [], 0
    for _ in range(round(100 / dt)):
        x, *_, info = env.step(agent.predict(x)[0])
        infected, pushed = [*infected, x[1]], pushed + info["wall_penalty"]
    assert_allclose(infected[-20:], 0.02, rtol=1e-3)
    assert pushed < 0.05  # where the best run costs 42


def test_a_control_that_acts_in_pulses_costs_much_the_same_at_any_dt():
    """This V has the right slope for a pulse to pay, and the kink at which one overshoots."""

    def value(x):
        return -(x[:, 0] ** 2 + 0.5 * np.hypot(x[:, 1], 0.01) + (x[:, 0] + x[:, 1]) ** 2)

    problem, x = abstract.cubed_force().problem, np.array([[1, 0, 0], [0.9, 0.1, 0]])
    costs = [real_runs(greedy_on(problem.replace(dt=dt), value), x) for dt in (0.01, 0.03, 0.05)]
    assert_allclose(costs, [costs[0]] * 3, rtol=0.1)


def test_slow_progress_is_not_taken_for_a_stall():
    """Full effort only just beats the drift, and V is a little too high."""
    problem = Problem(
        dynamics=lambda x, u: 1 + u,
        reward=lambda x, u: -x,
        states=[Interval(-1, 1)],
        controls=[Choices([-1.02, 0, 1])],
        discount_rate=1,
    )
    assert greedy_on(problem, lambda x: 0.2 - x[:, 0]).control([0]) == -1.02


def test_a_kink_is_left_though_the_effort_costs_more_than_the_stall():
    problem = Problem(
        dynamics=lambda x, u: u,
        reward=lambda x, u: abs(x) - abs(u),
        states=[Interval(-2, 2)],
        controls=[Choices([-1, 0, 1])],
        discount_rate=0.5,
    )
    assert greedy_on(problem, lambda x: 0.4 + x[:, 0] ** 2).control([0]) != 0


def test_a_running_clock_does_not_hide_a_stall_on_a_kink():
    def rounded(x):
        return -((np.hypot(x[:, 0], 0.02) - 1) ** 2) / (3 - 2 * x[:, 1])

    assert abs(greedy_on(abstract.two_ends().problem, rounded).simulate([0, 0]).x[-1, 0]) > 0.65


@pytest.mark.parametrize("width", [0.02, 0.04])
def test_a_start_on_a_rounded_kink_is_left_in_good_time(width):
    def rounded(x):
        return -((np.hypot(x[:, 0], width) - 1) ** 2) / (3 - 2 * x[:, 1])

    case = abstract.two_ends()
    assert case.excess(real_runs(greedy_on(case.problem, rounded), case.starts)) < 0.01


@given(st.floats(-1, 2), st.floats(-9, 9))
def test_reflection_mirrors_in_the_edges_and_wraps_angles(x, angle):
    domain = Domain([Interval(0, 1), Angle()])
    y = domain.reflect(np.array([[x, angle]]))
    assert y[0, 0] == pytest.approx(1 - abs(1 - abs(x)), abs=1e-12)
    assert np.exp(1j * y[0, 1]) == pytest.approx(np.exp(1j * angle))
