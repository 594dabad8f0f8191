"""The built-in equations and the integrator, against references that share no code with them."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, PendulumEnv
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from ctrl_envs import TASKS, evaluate
from ctrl_envs.dynamics import Method, step
from tests.support import Constant

sizes = st.floats(0.3, 3)
seeds = st.integers(0, 10**6)


def model(task, **options):
    return gym.make(task, **options).unwrapped


@given(seeds, sizes, sizes, sizes)
def test_pendulum_matches_gymnasium(seed, mass, length, gravity):
    *x, u = np.random.default_rng(seed).uniform(-2, 2, 3)
    theirs = PendulumEnv(g=gravity)
    theirs.m, theirs.l, theirs.max_speed, theirs.state = mass, length, np.inf, np.array(x)
    theirs.step([u])
    ours = model("Pendulum-CT-v0", mass=mass, length=length, gravity=gravity)
    assert_allclose(ours.f(x, u), [x[1], (theirs.state[1] - x[1]) / theirs.dt], atol=1e-9)


@given(seeds, sizes, sizes, sizes)
def test_cartpole_matches_gymnasium(seed, cart, pole, length):
    *x, u = np.random.default_rng(seed).uniform(-3, 3, 5)
    theirs, order = CartPoleEnv(), [2, 3, 0, 1]
    theirs.masspole, theirs.total_mass, theirs.length = pole, cart + pole, length
    theirs.polemass_length, theirs.force_mag = pole * length, 3 * u
    theirs.state = before = np.array(x)[order]
    theirs.step(1)
    ours = model("CartPoleSwingUp-CT-v0", cart_mass=cart, pole_mass=pole, half_length=length)
    assert_allclose(ours.f(x, u), ((theirs.state - before) / theirs.tau)[order], atol=1e-9)


@given(seeds, st.lists(sizes, min_size=6, max_size=6))
def test_acrobot_matches_gymnasium(seed, values):
    *x, u = np.random.default_rng(seed).uniform(-5, 5, 5)
    theirs = AcrobotEnv()
    names = ("MASS_1", "MASS_2", "LENGTH_1", "COM_POS_1", "COM_POS_2", "MOI")
    vars(theirs).update({f"LINK_{name}": v for name, v in zip(names, values, strict=True)})
    names = ("mass1", "mass2", "length1", "centre1", "centre2", "inertia1")
    ours = model("Acrobot-CT-v0", inertia2=values[-1], **dict(zip(names, values, strict=True)))
    assert_allclose(ours.f(x, u), theirs._dsdt(np.array([*x, u]))[:4], atol=1e-9)


@pytest.mark.parametrize(
    ("task", "x", "u", "expected"),
    [
        ("Pendulum-CT-v0", [np.pi / 2, 10], 2, np.exp(-3) - 0.04),
        ("CartPole-CT-v0", [0.1, 1, 1, 1], 3, 1),
        ("CartPoleSwingUp-CT-v0", [np.pi / 2, 3, -1, 4], 3, np.exp(-1.25) - 0.09),
        ("Acrobot-CT-v0", [np.pi, np.pi / 2, 6, 8], 5, np.exp(-3) - 0.0025),
    ],
)
def test_rewards_worked_by_hand(task, x, u, expected):
    assert model(task).r(x, u) == pytest.approx(expected)


def test_an_idle_swing_up_scores_the_papers_91():
    assert evaluate(Constant(1), "CartPoleSwingUp-CT-v0", 20).score == pytest.approx(91, abs=1)


@pytest.mark.parametrize("task", TASKS)
def test_floats_numpy_and_torch_agree(task):
    system, rng = TASKS[task](), np.random.default_rng(0)
    problem = system.problem()
    x, u = problem.domain.sample(rng, 5), rng.uniform(-2, 2, (5, problem.control_set.size))
    for function in (system.f, system.r):
        expected = function(x, u)
        assert_allclose(function(torch.tensor(x), torch.tensor(u)), expected)
        assert_allclose([function(x[[i]], u[[i]])[0] for i in range(5)], expected)


def test_an_unforced_acrobot_keeps_its_energy_for_100_s():
    def energy(x):
        a1, a2, w1, w2 = x
        elbow = w1 * np.array([np.cos(a1), np.sin(a1)])
        centre2 = elbow + 0.5 * (w1 + w2) * np.array([np.cos(a1 + a2), np.sin(a1 + a2)])
        kinetic = (elbow @ elbow / 4 + centre2 @ centre2 + w1**2 + (w1 + w2) ** 2) / 2
        return kinetic + 9.8 * (2 - 1.5 * np.cos(a1) - 0.5 * np.cos(a1 + a2))

    env = model("Acrobot-CT-v0", duration=100)
    start, _ = env.reset(options={"state": [2, 1, 0, 0]})
    energies = [energy(env.step(1)[0]) for _ in range(20_000)]
    assert_allclose(energies, energy(start), rtol=1e-5)


@pytest.mark.parametrize(("method", "order"), [(Method.MIDPOINT, 2), (Method.RK4, 4)])
def test_order_of_the_state_and_the_reward(method, order):
    env, start, u = model("Acrobot-CT-v0"), [2.5, 0.5, 1, -1], np.array([[5.0]])

    def augmented(t, y):
        return [*env.f(y[:4], 5), env.r(y[:4], 5)]

    exact = solve_ivp(augmented, (0, 0.4), [*start, 0], "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]

    def errors(count):
        x, total = np.array([start], float), 0
        for _ in range(count):
            result = step(env.problem, x, u, 0.4 / count, method)
            x, total = result.landing.x, total + result.reward[0]
        return np.array([abs(x[0] - exact[:4]).max(), abs(total - exact[4])])

    assert_allclose(np.log2(errors(40) / errors(80)), order, atol=0.2)
