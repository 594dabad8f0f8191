"""The calls that all agents share behave alike."""

import random
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from baselines import A2CAgent, GridDP, PPOAgent
from ctrl_envs import evaluate
from pinn_agent import HJBPINN
from tests.support import line

TRAIN = {
    HJBPINN: lambda env: HJBPINN(env, seed=0, width=16, depth=2).learn(70),
    GridDP: lambda env: GridDP(env, 20).learn(),
    PPOAgent: lambda env: PPOAgent(env, seed=0, envs=8, width=8).learn(1000),
    A2CAgent: lambda env: A2CAgent(env, seed=0, envs=8, width=8).learn(1000),
}
ROWS = [[1, -2], [3, 0]]  # as many states as a state has coordinates

pytestmark = pytest.mark.parametrize("cls", TRAIN)


def pendulum(**options):
    return gym.make("Pendulum-CT-v0", dt=0.01, **options)


@pytest.mark.parametrize("continuous", [False, True])
def test_shapes_follow_sb3_and_rows_equal_single_calls(cls, continuous):
    agent = TRAIN[cls](pendulum(continuous=continuous))
    shape, singles = agent.action_space.shape, [agent.predict(row)[0] for row in ROWS]
    assert all(isinstance(a, np.ndarray) and agent.action_space.contains(a) for a in singles)
    assert (singles[0].shape, agent.predict(ROWS[:1])[0].shape) == (shape, (1, *shape))
    frozen = np.array(ROWS, float)
    frozen.flags.writeable = False
    for batch in (ROWS, np.float32(ROWS), np.asfortranarray(ROWS), torch.tensor(ROWS), frozen):
        with torch.inference_mode():
            assert_allclose(agent.predict(batch)[0], singles, atol=1e-6)
        assert_allclose(agent.value(batch), [agent.value(row) for row in ROWS], atol=1e-6)
    assert (agent.control(ROWS[0]).shape, agent.control(ROWS).shape) == ((1,), (2, 1))
    assert np.ptp(agent.value([[np.pi, 1], [-np.pi, 1], [7 * np.pi, 1]])) < 1e-6


def test_bad_observations_are_named(cls):
    agent = TRAIN[cls](pendulum())
    for observation, message in [
        ([1.0, 0.0, 0.5], "cosine and sine"),
        ([np.nan, 0], "NaN"),
        ((np.zeros(2), {}), r"\(observation, info\) tuple"),
        (np.zeros((2, 2, 2)), "shape"),
        (["0", "1"], "real numbers"),
    ]:
        for call in (agent.predict, agent.value, agent.control):
            with pytest.raises(ValueError, match=message):
                call(observation)


def test_both_evaluators_agree(cls):
    env = pendulum(start=[(2, 2), (0, 0)], duration=1)
    agent = TRAIN[cls](env)
    mean, _ = evaluate_policy(agent, Monitor(env), 2)
    assert mean == pytest.approx(evaluate(agent, env, 1).returns[0], abs=1e-5)


def test_training_repeats_and_leaves_global_state_alone(cls, tmp_path, monkeypatch):
    def snapshot():
        _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
        generators = random.getstate(), keys.tolist(), position, torch.get_rng_state().tolist()
        return generators, torch.get_default_dtype(), torch.get_num_threads()

    first = TRAIN[cls](pendulum())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = snapshot()
    TRAIN[cls](pendulum()).save(tmp_path / "agent")
    assert_array_equal(cls.load(tmp_path / "agent").value(ROWS), first.value(ROWS))
    assert snapshot() == before
    assert [path.name for path in tmp_path.iterdir()] == ["agent.zip"]


def test_a_users_problem_is_asked_for_and_recognised(cls, tmp_path):
    agent, path = TRAIN[cls](line()), tmp_path / "line"
    agent.save(path)
    assert cls.load(path, line()).value([0.3]) == agent.value([0.3])
    with pytest.raises(ValueError, match="pass that Problem"):
        cls.load(path)
    with pytest.raises(ValueError, match="reward"):
        cls.load(path, line(reward=lambda x, u: x**2))
    with pytest.raises(ValueError, match=f"holds a {cls.__name__}"):
        next(other for other in TRAIN if other is not cls).load(path, line())
    with pytest.warns(UserWarning, match="returns a new agent"):
        agent.load(path, line())


def test_a_file_of_format_1_opens_and_trains_on(cls):
    path = Path(__file__).parent / "saved" / f"{cls.__name__}-1.zip"
    agent, expected = cls.load(path), np.loadtxt(path.with_suffix(".txt"))
    assert_allclose(agent.value(expected[:, :2]), expected[:, 2], atol=1e-5)
    before = agent.simulated_steps
    assert agent.learn(40).simulated_steps > before or agent.finished


def test_envs_without_an_honest_model_are_refused(cls):
    with pytest.raises(TypeError, match=r"does not expose its dynamics.*Problem"):
        cls("Pendulum-v1")
    with pytest.raises(ValueError, match=r"TransformReward.*Remove"):
        cls(gym.wrappers.TransformReward(pendulum(), lambda r: -r))
