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
from pinn_agent import HJBPINN, Tuning
from tests.pinn_agent.test_agent import ROUND
from tests.support import line

SLOW = pytest.mark.accept
UNAIDED = Tuning(prior=False)  # on a linear-quadratic problem, the prior leaves nothing to learn


def solved(case, seed):
    agent = HJBPINN(case.problem, seed=seed, tuning=UNAIDED).learn()
    assert agent.converged
    return agent


def assert_within_limits(case, name, agent):
    (group,) = (group for group, cases in GROUPS.items() if CASES[name] in cases)
    errors, starts = case.errors(agent), case.problem.sample_starts(np.random.default_rng(0), 16)
    assert all(errors.get(kind, 0) <= limit for kind, limit in LIMITS[group].items()), errors
    assert (report := agent.check(case.value, starts)).ok, report


# `make accuracy` runs every known case.
@pytest.mark.parametrize(
    "name",
    [
        "two_exits",
        pytest.param("binding_wall", marks=SLOW),
        pytest.param("noisy_exit", marks=SLOW),
        pytest.param("ring", marks=SLOW),
        pytest.param("scalar_lqr", marks=SLOW),
    ],
)
def test_known_solutions_are_learned(name, seed):
    assert_within_limits(case := CASES[name](), name, solved(case, seed))


@pytest.mark.parametrize(
    "name", ["double_integrator", "converse", "odd_units", "stiff_motor", "open_edges", "noisy_lqr"]
)
def test_where_v_is_a_quadratic_the_prior_gives_it_in_one_round(name):
    agent = HJBPINN((case := CASES[name]()).problem, seed=0).learn()
    assert (agent.converged, agent.num_timesteps) == (True, ROUND)
    assert_within_limits(case, name, agent)


@SLOW
def test_scalar_lq_finds_the_stable_root(seed):
    agent = solved(slow_lq(), seed)
    assert agent.value([1, 2, 3]) == pytest.approx(-GAIN * np.array([1, 4, 4]), rel=0.01)
    assert agent.control([1, 2, 3])[:, 0] == pytest.approx(-GAIN * np.array([1, 2, 2]), rel=0.01)


@pytest.mark.parametrize(
    ("solver", "size"),
    [
        (scaling.DEFAULT, 4),
        pytest.param(scaling.DEFAULT, 10, marks=SLOW),
        pytest.param(scaling.DEFAULT, 50, marks=SLOW),
        pytest.param(scaling.UNAIDED, 2, marks=SLOW),
    ],
)
def test_chains_of_springs(solver, size):
    result = scaling.solve(solver, size)
    assert -1e-3 < result["cost"] < 0.01
    assert result["value"] < 0.01


def test_the_grid_is_refused_on_a_long_chain():
    assert "GB" in scaling.solve(scaling.GRID, 20)["refusal"]


@SLOW
def test_the_network_alone_finds_the_constant_that_noise_adds(seed):
    case = noisy_lqr(1)
    assert case.error(solved(case, seed).value) < 0.01


def test_algorithm_1_accounts_for_noise(seed, unchecked):
    case = noisy_lqr(1)
    settings = {"iterations": 15, "epsilon": 0, "width": 32, "learning_rate": 2e-3}
    agent = HJBPINN(case.problem, method="collocation", seed=seed, **settings).learn()
    assert agent.value([0]) == pytest.approx(case.value(np.zeros((1, 1))), rel=0.05)


@SLOW
def test_mertons_problem(seed):
    agent = solved(CASES["merton"](), seed)
    assert agent.value([1]) == pytest.approx(-625, rel=0.02)
    assert agent.control([1]) == pytest.approx([0.04, 0.5], rel=0.02)
    assert (report := agent.check()).ok, report


@SLOW
@pytest.mark.parametrize("name", NAMES)
def test_the_larger_tasks_end_at_their_goals(name):
    variant = Variant(name)
    assert np.mean(variant.score(HJBPINN(variant.env, seed=0).learn())["arrived"]) >= 0.95


@SLOW
def test_a_quadrotor_soon_hovers(seed):
    variant = Variant("PlanarQuadrotor-CT-v0:bounded", episodes=20)
    assert np.mean(variant.score(HJBPINN(variant.env, seed=seed).learn(2000))["arrived"]) >= 0.8


@SLOW
def test_a_cost_in_torch_with_a_coarse_control_interval(seed):
    case = slow_lq(
        dynamics=lambda x, u: np.interp(x, [-2, 2], [-2, 2]) + u,
        reward=None,
        cost=lambda x, u: torch.sum(x**2 + u**2, dim=1),
        dt=0.05,
    )
    agent = solved(case, seed)
    assert agent.value(np.linspace(-1, 1, 5))[[0, 4]] == pytest.approx(GAIN, rel=0.01)
    assert agent.gradient([1]) == pytest.approx(2 * GAIN, rel=0.01)
    assert abs(agent.simulate([2], duration=10).x[-1]) < 0.01
    assert (report := agent.check(starts=np.linspace(-2, 2, 9))).ok
    assert report.dt == 0.05


@SLOW
def test_scalar_lq_with_no_discount(seed):
    agent = solved(slow_lq(discount_rate=0), seed)
    assert agent.value([1]) == pytest.approx(-1 - 2**0.5, rel=0.01)


@SLOW
def test_scalar_lq_with_no_discount_to_speak_of(seed, unchecked):
    """1/ρ magnifies the least steady offset, which may fail the check from near the goal."""
    agent = HJBPINN(slow_lq(discount_rate=1e-4).problem, seed=seed, tuning=UNAIDED).learn()
    assert agent.finished
    assert agent.value([1]) == pytest.approx(-1 - 2**0.5, rel=0.01)


@SLOW
def test_states_that_cannot_stay_inside_are_reported(seed):
    case = CASES["weak_control"]()
    agent = HJBPINN(case.problem, seed=seed, tuning=UNAIDED).learn()
    # V jumps at ±1, and the network blurs that, so a start within 0.002 of it fails.
    assert agent.check(starts=[-1.5, -0.9, 0.2, 0.95, 1.1]).ok
    report = agent.check()
    assert "cannot stay inside" in str(report)
    assert (report.doomed == (abs(report.starts[:, 0]) > 1)).all()
    assert case.error(agent.value) < 0.01


@SLOW
def test_such_states_do_not_spoil_v_beside_the_prior(seed, unchecked):
    case = CASES["weak_control"]()
    assert case.error(HJBPINN(case.problem, seed=seed).learn().value) < 0.01


@SLOW
def test_a_narrow_well_is_found(seed):
    assert solved(CASES["narrow_well"](), seed).value([1.05]) == pytest.approx(-0.7869, rel=0.01)


@SLOW
def test_between_two_goals_the_agent_picks_a_side(seed):
    agent = solved(CASES["two_goals"](), seed)
    assert agent.value([0]) == pytest.approx(-0.3679, rel=0.06)  # on the kink
    assert abs(agent.simulate([0]).x[-1]) == pytest.approx(1, abs=0.03)


@SLOW
def test_walkers_that_wait_at_a_goal_do_not_spoil_the_polish(seed, unchecked):
    errors = (case := CASES["two_goals"]()).errors(HJBPINN(case.problem, seed=seed).learn())
    assert errors["smooth"] < 0.001
    assert errors["kink"] < 0.03


@SLOW
def test_saving_under_a_borrowing_limit(seed):
    agent = solved(CASES["saving"](), seed)
    assert agent.control([0, 6.137])[:, 0] == pytest.approx([1, 2], rel=0.01)
    assert agent.value([0, 6.137]) == pytest.approx([0, 3.863], abs=0.039)
    assert "the wall binds at x[0] = 0" in str(agent.check(starts=[3, 6]))


@SLOW
def test_the_rocket_car_is_nearly_as_quick_as_it_can_be(seed, unchecked):
    assert_nearly_quickest(HJBPINN("RocketCar-CT-v0", seed=seed).learn())


@SLOW
def test_so_it_is_on_a_grid():
    assert_nearly_quickest(GridDP("RocketCar-CT-v0").learn())


def assert_nearly_quickest(agent):
    case, runs = CASES["rocket_car"](), evaluate(agent, "RocketCar-CT-v0", 500)
    assert case.errors(agent)["mean"] < 0.02
    assert 1 <= runs.durations.mean() / -case.value(runs.starts).mean() < 1.03


def test_learning_says_when_it_has_not_converged():
    with pytest.warns(RuntimeWarning, match="stopped before the end"):
        assert not HJBPINN(line(), seed=0).learn(10).converged
    hopeless = {"learning_rate": 1e-12, "width": 2}
    with pytest.warns(RuntimeWarning, match="runs lose"):
        agent = HJBPINN(CASES["ring"]().problem, seed=0, **hopeless).learn()
    assert agent.finished
    assert not agent.converged
    assert "more of it has stopped helping" in str(agent.check())


@SLOW
def test_a_terminal_edge_is_worth_its_payout(seed):
    problem = line("terminal", reward=lambda x, u: 0 * x - 1)
    case = Case(problem, lambda x: np.exp(-np.minimum(x, 1 - x))[:, 0] - 1)
    assert case.error(HJBPINN(problem, seed=seed).learn().value) < 0.03


def test_the_pendulum_reaches_its_score_at_any_control_interval(pendulum):
    assert pendulum.finished
    assert pendulum.epsilon == 0
    fine = evaluate(pendulum, "Pendulum-CT-v0")
    coarse = evaluate(pendulum, gym.make("Pendulum-CT-v0", dt=0.01))
    assert fine.score >= 3950
    assert coarse.returns.mean() == pytest.approx(fine.returns.mean(), rel=0.03)


@pytest.mark.parametrize("start", [[np.pi, 0], [3.14, 0], [-3.12, 0.03]])
def test_the_pendulum_swings_up_from_rest(pendulum, start):
    assert abs(pendulum.simulate(start, dt=0.005).x[-1, 0]) < 0.2


@SLOW
def test_the_cartpole_never_falls(seed, unchecked):
    agent = HJBPINN("CartPole-CT-v0", seed=seed).learn()
    assert evaluate(agent, "CartPole-CT-v0").score == 5000
    assert agent.policy.spread > 0.05  # though nothing is at stake from its starts


@SLOW
@pytest.mark.parametrize(
    ("task", "least"), [("CartPoleSwingUp-CT-v0", 2950), ("Acrobot-CT-v0", 4000)]
)
def test_the_swing_ups(task, least, seed):
    assert evaluate(HJBPINN(task, seed=seed).learn(), task).score >= least


@SLOW
@pytest.mark.parametrize(
    ("task", "least"),
    [("Pendulum-CT-v0", 3900), ("CartPoleSwingUp-CT-v0", 2950), ("Acrobot-CT-v0", 4000)],
)
def test_continuous_controls(task, least):
    env = gym.make(task, continuous=True)
    assert evaluate(HJBPINN(env, seed=0).learn(), env).score >= least


@SLOW
@pytest.mark.parametrize("rho", [0.001, 0.01])
def test_minimum_time_with_hardly_any_discount(rho, seed):
    problem = line(
        reward=lambda x, u: 0 * x - 1,
        states=[Interval(-1, 1, "exit")],
        controls=[Choices([-1, 0, 1])],
        discount_rate=rho,
    )
    case = Case(problem, lambda x: np.expm1(-rho * (1 - abs(x[:, 0]))) / rho)
    assert case.error(HJBPINN(problem, seed=seed).learn().value) < 0.03


@SLOW
def test_the_pendulum_with_hardly_any_discount(seed):
    env = gym.make("Pendulum-CT-v0", discount_rate=0.01, dt=0.01)
    agent = HJBPINN(env, seed=seed).learn()
    assert evaluate(agent, env).returns.mean() > 3.8
    assert agent.value([0, 0]) == pytest.approx(100, rel=0.03)  # 1/ρ magnifies a steady offset
