"""PPO and A2C: that they learn, and that they are given the problem that the others solve."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor

from baselines import A2CAgent, PPOAgent
from ctrl_envs import Interval, evaluate
from tests.support import line

PENDULUM = "Pendulum-CT-v0"


@pytest.mark.accept
@pytest.mark.parametrize("cls", [PPOAgent, A2CAgent])
def test_the_cartpole_is_solved_and_training_stops_there(cls, seed):
    agent = cls("CartPole-CT-v0", seed=seed).learn()
    assert evaluate(agent, "CartPole-CT-v0", 20).score == 5000
    assert agent.num_timesteps < 2e6


@pytest.mark.accept
def test_continuous_controls_and_values_are_in_the_problems_units(seed):
    problem = line(
        "saturate", reward=lambda x, u: 50 - (u[:, 0] - 12) ** 2, controls=[Interval(10, 20)]
    )
    agent = PPOAgent(problem, seed=seed, interval=0.2, entropy=0).learn(250_000)
    assert_allclose(agent.control([0.9, 1]), 12, atol=0.5)
    assert_allclose(agent.value([0.9, 1]), 50, rtol=0.2)


def test_the_discount_matches_the_problems():
    for interval in (0.02, 0.001):
        agent = PPOAgent(PENDULUM, interval=interval)
        assert agent.interval == pytest.approx(interval)
        assert agent.model.gamma == pytest.approx(np.exp(-0.5 * interval))


def test_a_training_step_is_the_held_action_in_the_real_env():
    start = [(1, 1), (2, 2)]
    env = gym.make(PENDULUM, start=start)
    batch = PPOAgent(env, interval=0.02, explore=False, envs=1).model.env.venv
    batch.reset()
    env.reset()
    features, reward, _, _ = batch.step(np.array([2]))
    steps = [env.step(2) for _ in range(20)]
    angle, speed = steps[-1][0]
    assert_allclose(features[0], [np.sin(angle), np.cos(angle), speed / 5], rtol=1e-5)
    assert_allclose(reward[0], sum(step[1] for step in steps), rtol=1e-4)


def test_only_exploring_episodes_leave_the_tasks_starts():
    def angles(explore):
        features = A2CAgent("Acrobot-CT-v0", seed=0, explore=explore).model.env.reset()
        return abs(np.arctan2(features[:, 0], features[:, 2]))

    assert angles(False).max() <= 0.1 < 3 < angles(True).max()


def test_an_action_is_held_until_its_time_is_up_or_the_episode_restarts():
    agent = PPOAgent(gym.make(PENDULUM, continuous=True), seed=0, interval=0.003)
    first, later = np.array([[1, 0], [2, 0]]), np.array([[-1, 5], [-2, 5]])
    (old, state), new = agent.predict(first), agent.predict(later)[0]
    assert (old != new).all()
    for starts, expected in (([0, 1], [old[0], new[1]]), ([0, 0], [old[0], new[1]]), ([0, 0], new)):
        action, state = agent.predict(later, state, np.array(starts, bool))
        assert_allclose(action, expected)


def test_the_hold_is_a_time_whatever_the_envs_dt():
    agent = PPOAgent(gym.make(PENDULUM, continuous=True), seed=0, interval=0.02).learn(8192)
    envs = (gym.make(PENDULUM, continuous=True, duration=1, dt=dt) for dt in (0.001, 0.01))
    assert_allclose(*(evaluate(agent, env, 5).returns for env in envs), atol=1e-6)


@pytest.mark.parametrize("cls", [PPOAgent, A2CAgent])
def test_even_one_rollout_teaches(cls):
    agent = cls(PENDULUM, seed=0).learn(1)
    assert agent.model.policy.optimizer.param_groups[0]["lr"] == agent.settings.learning_rate


@pytest.mark.accept
@pytest.mark.parametrize(
    ("cls", "task", "least"),
    [
        (PPOAgent, PENDULUM, 3969),
        (A2CAgent, PENDULUM, 3800),
        (PPOAgent, "CartPoleSwingUp-CT-v0", 3040),
        (PPOAgent, "Acrobot-CT-v0", 1928),
    ],
)
def test_the_default_budget_learns(cls, task, least):
    assert evaluate(cls(task, seed=0).learn(), task, seed=1).score >= least


@pytest.mark.parametrize("cls", [PPOAgent, A2CAgent])
@pytest.mark.parametrize("continuous", [False, True])
def test_callbacks_evaluate_and_save_the_agent_itself(cls, continuous, tmp_path):
    def env():
        return Monitor(gym.make(PENDULUM, dt=0.05, continuous=continuous))

    how = {"n_eval_episodes": 1, "eval_freq": 20, "best_model_save_path": tmp_path, "verbose": 0}
    callbacks = [evaluation := EvalCallback(env(), **how), CheckpointCallback(20, tmp_path)]
    cls(env(), seed=0, envs=8, width=8).learn(400, callbacks)
    assert -0.3 < evaluation.best_mean_reward < 5
    for name in ("best_model", "rl_model_160_steps"):
        assert cls.load(tmp_path / name).action_space == env().action_space


def test_the_default_dtype_makes_no_difference():
    def value():
        return PPOAgent(PENDULUM, seed=0, envs=8, width=8).learn(400).value([1, 2])

    expected = value()
    torch.set_default_dtype(torch.float64)
    try:
        assert value() == expected
        assert torch.get_default_dtype() is torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
