"""Trained agents, judged by closed forms and by real rollouts."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from baselines import GridDP
from ctrl_envs import Choices, Interval, evaluate
from experiments.accuracy import scaling
from experiments.accuracy.known import LIMITS
from experiments.problems import CASES, GROUPS, Case
from experiments.problems.awkward import GAIN, slow_lq
from experiments.problems.larger import NAMES, Variant
from experiments.problems.noisy import noisy_lqr
from pinn_agent import HJBPINN
from tests.support import line

SLOW = pytest.mark.accept  # `make accuracy` runs every known case, on more seeds


def solved(case, seed=0):
    agent = HJBPINN(case.problem, seed=seed).learn()
    assert agent.converged
    return agent


@pytest.mark.parametrize(
    ("group", "name"),
    [
        *(("textbook", case.__name__) for case in GROUPS["textbook"]),
        *(("awkward", name) for name in ("odd_units", "stiff_motor")),
        pytest.param("timed", "finite_horizon", marks=SLOW),
        *(pytest.param("timed", name, marks=SLOW) for name in ("circle", "speed_gradient")),
        pytest.param("awkward", "open_edges", marks=SLOW),
        *(("noisy", name) for name in ("noisy_lqr", "noisy_exit")),
        *(pytest.param("noisy", name, marks=SLOW) for name in ("shaky_hand", "reflected")),
    ],
)
def test_known_solutions(group, name):
    case = CASES[name]()
    agent = solved(case)
    errors = case.errors(agent)
    assert all(errors.get(kind, 0) <= limit for kind, limit in LIMITS[group].items()), errors
    assert (
        report := agent.check(case.value, case.problem.sample_starts(np.random.default_rng(0), 16))
    ).ok, report


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=SLOW) for seed in range(1, 10))])
def test_scalar_lq_finds_the_stable_root(seed):
    agent = solved(slow_lq(), seed)
    assert agent.value([1, 2, 3]) == pytest.approx(-GAIN * np.array([1, 4, 4]), rel=0.01)
    assert agent.control([1, 2, 3])[:, 0] == pytest.approx(-GAIN * np.array([1, 2, 2]), rel=0.01)


@pytest.mark.parametrize(
    "size", [2, 10, pytest.param(20, marks=SLOW), pytest.param(50, marks=SLOW)]
)
def test_chains_of_springs(size):
    result = scaling.solve(scaling.DEFAULT, size)
    assert -1e-3 < result["cost"] < 0.01
    assert result["value"] < 0.01


def test_the_grid_is_refused_on_a_long_chain():
    assert "GB" in scaling.solve(scaling.GRID, 20)["refusal"]


def test_the_network_alone_finds_the_constant_that_noise_adds():
    case = noisy_lqr(1)
    assert case.error(solved(case).value) < 0.01


def test_algorithm_1_accounts_for_noise():
    case = noisy_lqr(1)
    settings = {"iterations": 15, "epsilon": 0, "width": 32, "learning_rate": 2e-3}
    agent = HJBPINN(case.problem, method="collocation", seed=0, **settings).learn()
    assert agent.value([0]) == pytest.approx(case.value(np.zeros((1, 1))), rel=0.05)


@SLOW
def test_mertons_problem():
    agent = solved(CASES["merton"]())
    assert agent.value([1]) == pytest.approx(-625, rel=0.02)
    assert agent.control([1]) == pytest.approx([0.04, 0.5], rel=0.02)
    assert (report := agent.check()).ok, report


@SLOW
@pytest.mark.parametrize("name", NAMES)
def test_the_larger_tasks_end_at_their_goals(name):
    variant = Variant(name)
    assert np.mean(variant.score(HJBPINN(variant.env, seed=0).learn())["arrived"]) >= 0.95


def test_a_quadrotor_soon_hovers():
    variant = Variant("PlanarQuadrotor-CT-v0:bounded", episodes=20)
    assert np.mean(variant.score(HJBPINN(variant.env, seed=0).learn(2000))["arrived"]) >= 0.8


def test_a_cost_in_torch_with_a_coarse_control_interval():
    case = slow_lq(
        dynamics=lambda x, u: np.interp(x, [-2, 2], [-2, 2]) + u,
        reward=None,
        cost=lambda x, u: torch.sum(x**2 + u**2, dim=1),
        dt=0.05,
    )
    agent = solved(case)
    assert agent.value(np.linspace(-1, 1, 5))[[0, 4]] == pytest.approx(GAIN, rel=0.01)
    assert agent.gradient([1]) == pytest.approx(2 * GAIN, rel=0.01)
    assert abs(agent.simulate([2], duration=10).x[-1]) < 0.01
    assert (report := agent.check(starts=np.linspace(-2, 2, 9))).ok
    assert report.dt == 0.05


@pytest.mark.parametrize("rho", [0, pytest.param(1e-4, marks=SLOW)])
def test_scalar_lq_with_no_discount_to_speak_of(rho):
    assert solved(slow_lq(discount_rate=rho)).value([1]) == pytest.approx(-1 - 2**0.5, rel=0.01)


def test_states_that_cannot_stay_inside_are_reported():
    case = CASES["weak_control"]()
    agent = solved(case)
    report = agent.check()
    assert report.ok
    assert "cannot stay inside" in str(report)
    assert (report.doomed == (abs(report.starts[:, 0]) > 1)).all()
    assert case.error(agent.value) < 0.01


def test_a_narrow_well_is_found():
    assert solved(CASES["narrow_well"]()).value([1.05]) == pytest.approx(-0.7869, rel=0.01)


def test_between_two_goals_the_agent_picks_a_side():
    agent = solved(CASES["two_goals"]())
    assert agent.value([0]) == pytest.approx(-0.3679, rel=0.03)
    assert abs(agent.simulate([0]).x[-1]) == pytest.approx(1, abs=0.03)


def test_saving_under_a_borrowing_limit():
    agent = solved(CASES["saving"]())
    assert agent.control([0, 6.137])[:, 0] == pytest.approx([1, 2], rel=0.01)
    assert agent.value([0, 6.137]) == pytest.approx([0, 3.863], abs=0.039)
    assert "the wall binds at x[0] = 0" in str(agent.check(starts=[3, 6]))


@pytest.mark.parametrize("solver", [GridDP, lambda problem: HJBPINN(problem, seed=0)])
def test_the_rocket_car_is_nearly_as_quick_as_it_can_be(solver):
    case = CASES["rocket_car"]()
    agent = solver(case.problem).learn()
    runs = evaluate(agent, "RocketCar-CT-v0", 500)
    assert case.errors(agent)["mean"] < 0.02
    assert 1 <= runs.durations.mean() / -case.value(runs.starts).mean() < 1.03


def test_learning_says_when_it_has_not_converged():
    with pytest.warns(RuntimeWarning, match="stopped before the end"):
        assert not HJBPINN(line(), seed=0).learn(10).converged
    with pytest.warns(RuntimeWarning, match="differs from the returns"):
        agent = HJBPINN(CASES["ring"]().problem, seed=0, learning_rate=1e-12, width=2).learn()
    assert agent.finished
    assert not agent.converged
    assert not agent.check().ok


def test_a_terminal_edge_is_worth_its_payout():
    problem = line("terminal", reward=lambda x, u: 0 * x - 1)
    case = Case(problem, lambda x: np.exp(-np.minimum(x, 1 - x))[:, 0] - 1)
    assert case.error(HJBPINN(problem, seed=0).learn().value) < 0.03


def test_the_pendulum_reaches_its_score_at_any_control_interval(pendulum):
    assert pendulum.finished
    assert pendulum.epsilon == 0
    fine = evaluate(pendulum, "Pendulum-CT-v0", 1000)
    coarse = evaluate(pendulum, gym.make("Pendulum-CT-v0", dt=0.01), 1000)
    assert fine.score >= 3900
    assert coarse.returns.mean() == pytest.approx(fine.returns.mean(), rel=0.03)


@pytest.mark.parametrize("start", [[np.pi, 0], [3.14, 0], [-3.12, 0.03]])
def test_the_pendulum_swings_up_from_rest(pendulum, start):
    assert abs(pendulum.simulate(start, dt=0.005).x[-1, 0]) < 0.2


def test_the_cartpole_never_falls():
    assert evaluate(HJBPINN("CartPole-CT-v0", seed=0).learn(), "CartPole-CT-v0").score == 5000


@pytest.mark.parametrize(
    ("task", "least"),
    [pytest.param("CartPoleSwingUp-CT-v0", 2950, marks=SLOW), ("Acrobot-CT-v0", 4000)],
)
def test_the_swing_ups(task, least):
    assert evaluate(HJBPINN(task, seed=0).learn(), task).score >= least


@pytest.mark.accept
@pytest.mark.parametrize(
    ("task", "least"),
    [("Pendulum-CT-v0", 3900), ("CartPoleSwingUp-CT-v0", 2950), ("Acrobot-CT-v0", 4000)],
)
def test_continuous_controls(task, least):
    env = gym.make(task, continuous=True)
    assert evaluate(HJBPINN(env, seed=0).learn(), env).score >= least


@pytest.mark.parametrize("rho", [0.001, pytest.param(0.01, marks=pytest.mark.accept)])
def test_minimum_time_with_hardly_any_discount(rho):
    problem = line(
        reward=lambda x, u: 0 * x - 1,
        states=[Interval(-1, 1, "exit")],
        controls=[Choices([-1, 0, 1])],
        discount_rate=rho,
    )
    case = Case(problem, lambda x: np.expm1(-rho * (1 - abs(x[:, 0]))) / rho)
    assert case.error(HJBPINN(problem, seed=0).learn().value) < 0.03


@SLOW
def test_the_pendulum_with_hardly_any_discount():
    env = gym.make("Pendulum-CT-v0", discount_rate=0.01, dt=0.01)
    agent = HJBPINN(env, seed=0).learn()
    assert evaluate(agent, env).returns.mean() > 3.8
    assert agent.value([0, 0]) == pytest.approx(100, rel=0.03)  # 1/ρ magnifies a steady offset
