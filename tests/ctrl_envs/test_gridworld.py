"""The gridworld env."""

import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from ctrl_envs.envs.gridworld import Gridworld


@pytest.mark.parametrize("options", [{}, {"n": 1, "d": 1}, {"n": 3, "d": 4}])
def test_the_checker_passes(options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make("Gridworld-v0", **options).unwrapped)


@given(st.integers(1, 5), st.integers(1, 4), st.integers(0, 1000))
def test_steps_and_both_tables_follow_the_coordinates(n, d, seed):
    env, rng = Gridworld(n, d), np.random.default_rng(seed)
    transitions, rewards = env.tables()
    state, _ = env.reset(seed=seed)
    cell = np.array(np.unravel_index(state, env.shape))
    for action in rng.integers(2 * d + 1, size=20):
        if action < 2 * d:
            cell[action // 2] = np.clip(cell[action // 2] + (1 if action % 2 else -1), 0, n - 1)
        after, reward = np.ravel_multi_index(cell, env.shape), float((cell == n - 1).all())
        assert env.step(action)[:3] == (after, reward, False)
        assert env.P[state][action] == [(1, after, reward, False)]
        assert (transitions[action][state, after], rewards[state, action]) == (1, reward)
        state = after
    assert len(env.P) == len(list(env.P)) == n**d
    assert n**d not in env.P


def test_the_corner_pays_until_the_episode_is_truncated():
    env = gym.make("Gridworld-v0", steps=3)
    env.reset(options={"state": 98})
    steps = [env.step(action)[:4] for action in (3, 3, 4)]
    assert steps == [(99, 1, False, False), (99, 1, False, False), (99, 1, False, True)]


def test_a_huge_grid_can_be_stepped_but_not_tabulated():
    env = Gridworld(n=100, d=6)
    env.reset(options={"state": 100**6 - 2})
    assert env.step(11)[:2] == (100**6 - 1, 1)
    with pytest.raises(MemoryError, match=r"100\^6 cells need .* GB"):
        env.tables()


def test_it_draws_the_plane_that_the_walker_is_in():
    env = gym.make("Gridworld-v0", n=2, d=3, render_mode="ansi")
    env.reset(options={"state": 1})
    assert env.render() == ".@\n..\n"
    env.step(1)
    assert env.render() == ".@\n.G\n"


def test_a_copy_carries_on_alike():
    env = Gridworld()
    env.reset(seed=1)
    copy = pickle.loads(pickle.dumps(env))
    assert (copy.step(1), copy.reset(), copy.P[5]) == (env.step(1), env.reset(), env.P[5])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda env: Gridworld(n=0), "n must be a whole number"),
        (lambda env: Gridworld(d=1.5), "d must be a whole number"),
        (lambda env: Gridworld(n=10, d=30), r"2\^62 cells"),
        (lambda env: Gridworld(render_mode="human"), "render_mode must be"),
        (lambda env: env.step(5), "action must be between 0 and 4"),
        (lambda env: env.step(-1), "action must be a whole number"),
        (lambda env: env.reset(options={"state": (9, 9)}), "state must be"),
        (lambda env: env.reset(options={"start": 0}), "unknown reset options"),
    ],
)
def test_bad_input_is_named(act, message):
    env = Gridworld()
    env.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        act(env)


def test_it_loads_no_solver():
    code = (
        "import sys, gymnasium; gymnasium.make('ctrl_envs:Gridworld-v0').unwrapped.tables();"
        "print({'baselines', 'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
