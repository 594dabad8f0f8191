"""Trained agents, judged by closed forms and by real rollouts."""

import gymnasium as gym
import numpy as np
import pytest

from ctrl_envs import Choices, Interval, evaluate
from experiments.exact import CASES, Case
from pinn_agent import HJBPINN
from tests.support import line

SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.accept) for seed in range(1, 5))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", CASES)
def test_exact_cases(name, seed):
    case = CASES[name]()
    agent = HJBPINN(case.problem, seed=seed).learn()
    assert case.error(agent.value) < 0.03
    result = evaluate(agent, case.problem, 50)
    best = case.value(result.starts)
    assert (best - result.discounted_returns).mean() < 0.03 * np.ptp(best)


def test_units_offsets_and_a_slow_discount_do_not_matter():
    size = 1e4
    problem = line(
        dynamics=lambda x, u: x + size * u,
        reward=lambda x, u: 1e6 * (1000 - (x / size) ** 2 - u**2),
        states=[Interval(-2 * size, 2 * size)],
        controls=[Interval(-10, 10)],
        discount_rate=0.1,
    )
    case = Case(problem, lambda x: 1e6 * (1e4 - 2.3293 * (x[:, 0] / size) ** 2))
    assert case.error(HJBPINN(problem, seed=0).learn().value) < 0.01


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
    ("task", "least"), [("CartPoleSwingUp-CT-v0", 2950), ("Acrobot-CT-v0", 4000)]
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


def test_the_pendulum_with_hardly_any_discount():
    env = gym.make("Pendulum-CT-v0", discount_rate=0.01, dt=0.01)
    agent = HJBPINN(env, seed=0).learn()
    assert evaluate(agent, env).returns.mean() > 3.8
    assert agent.value([0, 0]) == pytest.approx(100, rel=0.1)  # 1/ρ magnifies errors in the level
