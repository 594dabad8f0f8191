"""The Gymnasium envs, single and batched."""

import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from ctrl_envs import TASKS, ControlEnv, evaluate
from tests.support import Constant, line, run_episode

PENDULUM = "Pendulum-CT-v0"


@pytest.mark.parametrize(
    ("task", "options"),
    [(task, {}) for task in TASKS]
    + [(task, {"continuous": True}) for task, system in TASKS.items() if not system.continuous]
    + [(task, {"reward": "quadratic"}) for task in TASKS if "Quadrotor" in task],
)
def test_both_checkers_pass(task, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*symmetric and normalized")  # controls keep their units
        check_env(gym.make(task, **options).unwrapped)
        sb3_check_env(gym.make(task, **options).unwrapped)


def test_options_reach_the_problem():
    env = gym.make(
        PENDULUM, dt=0.01, duration=0.7, discount_rate=2, high=[np.pi, 2], max_control=5
    ).unwrapped
    assert (env.dt, env.discount_rate, env.controls.tolist()) == (0.01, 2, [[-5], [0], [5]])
    assert_allclose([env.low, env.high], [[-np.pi, -2], [np.pi, 2]])
    assert run_episode(env, lambda x: 1, options={"state": [np.pi, 0]})[1] == 70
    assert all(env.observation_space.contains(env.reset(seed=i)[0]) for i in range(50))


def test_a_narrowed_angle_is_no_longer_periodic():
    env = gym.make(PENDULUM, low=[-0.5, -9], high=[1, 9])
    assert run_episode(env, lambda x: 2, options={"state": [0.9, 0]})[1] < 200
    assert env.unwrapped.state[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mas": 2}, r"no option \['mas'\].*'mass'"),
        ({"mass": 0}, "mass must be positive"),
        ({"dt": -1}, "dt must be positive"),
        ({"gravity": "10"}, "gravity must be a finite number"),
        ({"high": [1, 2, 3]}, "an entry for each"),
        ({"low": [0, -9], "high": [2 * np.pi, 9]}, "is an angle"),
        ({"low": [-1, 5], "high": [1, 9]}, "outside the box"),
        ({"continuous": "no"}, "True or False"),
        ({"start": [[0, 1], [20, 30]]}, "outside the box"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gym.make(PENDULUM, **options)


def test_f_and_r_broadcast():
    env, x = gym.make(PENDULUM).unwrapped, np.random.default_rng(0).normal(size=(5, 1, 2))
    assert env.f(x, env.controls).shape == (5, 3, 2)
    assert_allclose(env.r(x, env.controls)[3, 2], env.r(x[3, 0], [2]))
    with pytest.raises(ValueError, match="expected shapes"):
        env.f([1, 0, 0], [0])


def test_reset_keeps_its_own_copy_of_a_given_state():
    env, state = gym.make(PENDULUM), [0.3, 2.0]
    x, _ = env.reset(options={"state": state})
    assert x.tolist() == state
    state[0] = x[1] = 9
    assert_allclose(env.step(1)[0], [0.3, 2.0], atol=0.01)


@pytest.mark.parametrize(
    "options", [{"state": [1]}, {"state": [1, 2, 3]}, {"stat": [0, 0]}, {"state": [0, 11]}]
)
def test_bad_reset_options_raise(options):
    with pytest.raises(ValueError, match="state"):
        gym.make(PENDULUM).reset(options=options)


def test_the_return_and_the_length_do_not_depend_on_dt():
    def episode(dt):
        env = gym.make(PENDULUM, dt=dt, continuous=True)
        total, steps = run_episode(
            env, lambda x: np.clip([-10 * x[0] - 2 * x[1]], -2, 2), options={"state": [0.3, 0]}
        )
        return total, steps * dt

    assert_allclose(episode(0.01), episode(0.001), rtol=1e-3)


@pytest.mark.parametrize(
    ("continuous", "action"),
    [(False, a) for a in (-1, 3, np.nan, 1.5, True, None, [0, 1])]
    + [(True, a) for a in ([np.nan], [3], [0, 0], "1")],
)
def test_an_invalid_action_raises_and_moves_nothing(continuous, action):
    env = gym.make(PENDULUM, continuous=continuous).unwrapped
    x, _ = env.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    assert_array_equal(env.state, x)


def test_an_env_survives_pickling():
    env = gym.make(PENDULUM)
    env.reset(seed=0)
    assert_array_equal(pickle.loads(pickle.dumps(env)).step(2)[0], env.step(2)[0])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("continuous", [False, True])
def test_the_batched_env_matches_gymnasiums_loop_over_single_envs(mode, continuous):
    start = [(0.1, 0.1), (0, 0), (0, 0), (0, 0)]
    options = {"dt": 0.03, "duration": 0.45, "start": start, "continuous": continuous}
    ours = gym.make_vec("CartPole-CT-v0", 6, autoreset_mode=mode, **options)
    theirs = gym.make_vec("CartPole-CT-v0", 6, "sync", {"autoreset_mode": mode}, **options)
    assert ours.action_space == theirs.action_space
    assert_array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    ours.action_space.seed(0)
    endings = np.zeros(2)
    for _ in range(80):
        actions = ours.action_space.sample()
        (*got, info), (*expected, their_info) = ours.step(actions), theirs.step(actions)
        for a, b in zip(got, expected, strict=True):
            assert_allclose(a, b, atol=1e-12)
        for i in np.flatnonzero(their_info.get("_final_obs", [])):
            assert_allclose(info["final_obs"][i], their_info["final_obs"][i], atol=1e-12)
        endings += np.sum(got[2:], 1)
    assert endings.all()


def test_without_autoreset_the_caller_resets():
    env = gym.make_vec(PENDULUM, 2, autoreset_mode="Disabled")
    env.reset(options={"state": [[1, 10], [0, 0]]})
    assert env.step([2, 1])[2].tolist() == [True, False]
    with pytest.raises(gym.error.ResetNeeded):
        env.step([1, 1])
    x, _ = env.reset(options={"reset_mask": np.array([True, False]), "state": [2, 0]})
    assert x.tolist() == [[2, 0], [0, 0]]
    assert not env.step([1, 1])[2].any()


@pytest.mark.parametrize(
    ("task", "state", "side"),
    [
        (PENDULUM, [np.pi / 2, 0], -1),
        ("CartPole-CT-v0", [0, 0, -1, 0], -1),
        ("CartPoleSwingUp-CT-v0", [np.pi / 2, 0, 0, 0], 1),
        ("Acrobot-CT-v0", [np.pi / 2, 0, 0, 0], 1),
    ],
)
def test_the_picture_shows_the_state(task, state, side):
    env = gym.make(task, render_mode="rgb_array")
    env.reset(options={"state": state})
    picture = env.render()
    blue = picture[..., 2].astype(int) - picture[..., 0] > 100
    assert picture.dtype == np.uint8
    assert side * (np.nonzero(blue)[1].mean() - picture.shape[1] / 2) > 30


def test_the_window_shows_the_same_picture():
    import pygame

    window, array = (gym.make(PENDULUM, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (window, array):
        env.reset(seed=0)
        for _ in range(40):
            env.step(2)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert_array_equal(shown, array.render())
    window.close()


def test_a_problem_with_no_drawing_cannot_render():
    with pytest.raises(ValueError, match="no `draw`"):
        ControlEnv(line(), render_mode="rgb_array")


@pytest.mark.parametrize("steps", [20, 700])
def test_a_time_limit_may_be_shorter_or_longer_than_the_task(steps):
    how = {"dt": 0.01, "max_episode_steps": steps}
    env = gym.make("Pendulum-CT-v0", **how)
    assert run_episode(env, lambda x: 1)[1] == steps
    for each in (env, gym.make_vec("Pendulum-CT-v0", 2, **how)):
        assert evaluate(Constant(1), each, 1).durations == pytest.approx(steps * 0.01)


def test_a_list_of_seeds_starts_each_episode_as_a_single_env_would():
    batch, single = gym.make_vec("Pendulum-CT-v0", 3), gym.make("Pendulum-CT-v0")
    expected = [single.reset(seed=seed)[0] for seed in (4, 2, 4)]
    assert_array_equal(batch.reset(seed=[4, 2, 4])[0], expected)
    with pytest.raises(ValueError, match="2 seeds for 3 envs"):
        batch.reset(seed=[4, 2])


def test_the_error_for_an_action_out_of_range_recommends_no_wrapper():
    (env := ControlEnv("Pendulum-CT-v0", continuous=True)).reset()
    with pytest.raises(ValueError, match=r"must lie between \[-2.\] and \[2.\]; clip it$"):
        env.step([3])
