"""The quadrotors and the double cart-pole, against mechanics that shares no code with them."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from ctrl_envs import TASKS, ControlEnv

PLANAR, DOUBLE, SPATIAL = "PlanarQuadrotor-CT-v0", "DoubleCartPole-CT-v0", "Quadrotor-CT-v0"
PI = np.pi


def model(task, **options):
    return gym.make(task, **options).unwrapped


def sizes(rng, *names):
    return dict(zip(names, rng.uniform(0.3, 2, len(names)), strict=True))


def coast(env, state, steps):
    """The states that follow with every control at zero."""
    env.reset(options={"state": state})
    return np.array([env.step(np.zeros(env.action_space.shape))[0] for _ in range(steps)])


def attitude(x):
    return Rotation.from_euler("ZYX", x[5:2:-1]).as_matrix()


def cart_energies(q, speeds, cart_mass, mass1, mass2, length1, length2, gravity):
    """Kinetic and potential, from where the three masses are and how they move."""
    sin, cos = q[:2].sin(), q[:2].cos()
    lengths, masses = q.new_tensor([length1, length2]), q.new_tensor([mass1, mass2])
    across = speeds[2] + (lengths * cos * speeds[:2]).cumsum(0)
    down = (lengths * sin * speeds[:2]).cumsum(0)
    kinetic = (cart_mass * speeds[2] ** 2 + masses @ (across**2 + down**2)) / 2
    return kinetic, gravity * masses @ (lengths * cos).cumsum(0)


@pytest.mark.parametrize("seed", range(3))
def test_the_double_cart_pole_obeys_lagranges_equations(seed):
    rng = np.random.default_rng(seed)
    physics = sizes(rng, "cart_mass", "mass1", "mass2", "length1", "length2", "gravity")
    x, u = torch.tensor(rng.uniform(-3, 3, 6)), rng.uniform(-20, 20)

    def lagrangian(x):
        return torch.sub(*cart_energies(x[:3], x[3:], **physics))

    slope = model(DOUBLE, **physics).f(x.numpy(), u)
    by_position = torch.autograd.functional.jacobian(lagrangian, x)[:3].numpy()
    momentum_rate = torch.autograd.functional.hessian(lagrangian, x)[3:].numpy() @ slope
    assert_allclose(slope[:3], x[3:])
    assert_allclose(momentum_rate - by_position, [0, 0, u], atol=1e-9)


def test_an_unforced_double_cart_pole_keeps_its_energy():
    path = torch.tensor(coast(model(DOUBLE, dt=0.002), [1, -2, 0, 0, 0, 0], 1500))
    energies = [sum(cart_energies(x[:3], x[3:], 0.5, 0.5, 0.5, 0.6, 0.6, 9.81)) for x in path[::50]]
    assert path[:, 3].abs().max() > 5  # it is swinging hard
    assert_allclose(energies, energies[0], rtol=1e-4)  # the integrator's error at this step


@pytest.mark.parametrize("seed", range(3))
def test_the_quadrotor_obeys_newton_and_euler(seed):
    rng = np.random.default_rng(seed)
    physics = sizes(rng, "mass", "gravity", "arm", "inertia", "yaw_inertia", "twist")
    mass, gravity, arm, inertia, yaw_inertia, twist = physics.values()
    env = model(SPATIAL, **physics)
    x, u = rng.uniform(env.low, env.high), rng.uniform(0, 5, 4)
    slope, rates, z = env.f(x, u), x[9:], np.array([0, 0, 1])
    hubs = arm * np.array([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
    torque = u @ np.cross(hubs, z) + twist * (u @ [1, -1, 1, -1]) * z
    moments = np.array([inertia, inertia, yaw_inertia])
    turning = (attitude(x + 1e-7 * slope) - attitude(x - 1e-7 * slope)) / 2e-7
    assert_allclose(slope[:3], x[6:9])
    assert_allclose(turning, attitude(x) @ np.cross(np.eye(3), rates), atol=1e-6)
    assert_allclose(mass * slope[6:9], attitude(x) @ z * u.sum() - mass * gravity * z)
    assert_allclose(moments * slope[9:] + np.cross(rates, moments * rates), torque)


def test_a_tumbling_quadrotor_falls_freely_and_keeps_its_angular_momentum():
    path = coast(model(SPATIAL), [0, 0, 0, 0.2, -0.3, 1, 1, -1, 2, 2, 1, -3], 60)
    momenta = np.array([attitude(x) @ (x[9:] * [1, 1, 2]) for x in path])
    assert_allclose(path[-1, :3], [0.6, -0.6, 1.2 - 9.81 * 0.6**2 / 2])
    assert_allclose(momenta - momenta[0], 0, atol=1e-5)


def test_the_planar_quadrotor_is_the_quadrotor_rolling_in_a_plane():
    rng = np.random.default_rng(0)
    physics = sizes(rng, "mass", "gravity", "arm", "inertia")
    x, (right, left) = rng.uniform(-3, 3, 6), rng.uniform(0, 5, 2)
    plane, in_space = [1, 2, 3, 7, 8, 9], np.zeros(12)
    in_space[plane] = x
    expected = model(SPATIAL, **physics).f(in_space, [0, right, 0, left])[plane]
    assert_allclose(model(PLANAR, **physics).f(x, [right, left]), expected)


def test_the_default_rotors_worked_by_hand():
    assert_allclose(model(PLANAR).f([0, 0, PI / 2, 1, 2, 3], [4, 1]), [1, 2, 3, -5, -9.81, 15])
    slope = model(SPATIAL).f([0] * 9 + [1, 2, 3], [1, 2, 4, 0])
    assert_allclose(slope[8:], [7 - 9.81, 20 - 6, 30 + 3, 3])


@pytest.mark.parametrize(
    ("task", "options"),
    [(PLANAR, {"mass": 1.5}), (DOUBLE, {"length2": 1}), (SPATIAL, {"mass": 0.5})],
)
def test_hovering_at_the_goal_is_an_equilibrium_with_the_best_reward(task, options):
    system, env = TASKS[task](**options), model(task, **options)
    assert_allclose(env.f(system.goal, system.hover), 0, atol=1e-12)
    assert env.r(system.goal, system.hover) == pytest.approx(1)
    assert env.problem.scales.rates[1] < 1


@pytest.mark.parametrize(
    ("task", "x", "u", "distance", "cost"),
    [
        (PLANAR, [0.5, -1, PI / 3, 1, 2, 5], [5.905, 2.905], 1.25 + 1 + 0.5 + 0.25, 0.01),
        (DOUBLE, [PI / 2, PI, 0.4, 1, 2, 5], [10], 1 + 1.8**2 + 0.3, 0.02),
        (
            SPATIAL,
            [0.5, 0, -1, PI / 3, -PI / 3, PI / 2, 1, 0, 2, 3, 4, 5],
            [3.4525, 0.4525, 2.4525, 2.4525],
            1.25 + 4 + 0.5 + 0.5,
            0.02,
        ),
    ],
)
def test_rewards_worked_by_hand(task, x, u, distance, cost):
    assert TASKS[task]().squared_distance(x, np) == pytest.approx(distance)
    assert model(task).r(x, u) == pytest.approx(np.exp(-distance) - cost)
    if task != DOUBLE:
        assert model(task, reward="quadratic").r(x, u) == pytest.approx(-distance - 10 * cost)


@pytest.mark.parametrize("task", [PLANAR, SPATIAL])
@pytest.mark.parametrize("reward", ["bounded", "quadratic"])
def test_a_fall_ends_the_bounded_form_and_meets_a_wall_in_the_quadratic(task, reward):
    env = model(task, reward=reward)
    env.reset(options={"state": 0 * env.low})
    steps = [env.step(env.action_space.low) for _ in range(90)]
    ended, penalty = any(step[2] for step in steps), steps[-1][4]["wall_penalty"]
    assert (ended, penalty > 0) == (reward == "bounded", reward == "quadratic")


@pytest.mark.parametrize("task", [PLANAR, SPATIAL])
def test_the_recipe_is_json_and_rebuilds_the_env(task):
    env = model(task, reward="quadratic", mass=np.float32(1.5))
    twin = ControlEnv(**json.loads(json.dumps(env.recipe)))
    assert twin.recipe == env.recipe
    assert twin.r(env.high, env.action_space.high) == env.r(env.high, env.action_space.high) < -1


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (PLANAR, {"reward": "linear"}, "reward must be one of .*'quadratic'"),
        (PLANAR, {"reward": np.ones(2)}, "reward must be one of"),
        (PLANAR, {"mass": 3}, "hovering takes a thrust of 14.7"),
        (SPATIAL, {"inertia": 0}, "inertia must be positive"),
        (SPATIAL, {"high": [PI] * 12}, "singular"),
        (DOUBLE, {"reward": "quadratic"}, r"no option \['reward'\]"),
        (DOUBLE, {"continuous": False}, "always continuous"),
    ],
)
def test_bad_options_are_refused(task, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gym.make(task, **options)


@pytest.mark.parametrize("task", [PLANAR, DOUBLE, SPATIAL])
def test_a_picture_shows_every_position_and_angle_and_no_speed(task):
    env = model(task, render_mode="rgb_array")

    def picture(x):
        env.reset(options={"state": x})
        return env.render()

    moved = [(picture(x) != picture(0 * x)).any() for x in 0.5 * np.eye(len(env.low))]
    assert_array_equal(moved, np.repeat([True, False], len(moved) // 2))
