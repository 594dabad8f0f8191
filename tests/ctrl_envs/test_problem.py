"""Describing a problem, and what its edges do."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ctrl_envs import Angle, Choices, ControlEnv, Interval
from ctrl_envs.dynamics.transition import step
from tests.support import line


def push(problem, x, u):
    env = ControlEnv(problem)
    env.reset(options={"state": [x]})
    return env.step([u])


def test_a_wall_holds_the_state_and_charges_for_the_push():
    problem = line("wall", dt=0.1)
    x, reward, terminated, _, info = push(problem, 1, 1)
    assert (x[0], terminated) == (1, False)
    assert info["wall_penalty"] == pytest.approx(problem.scales.wall_penalty * 0.1 / 0.5)
    assert reward == pytest.approx(0.1 - info["wall_penalty"])
    assert push(problem, 1, 0)[4]["wall_penalty"] == 0


def test_saturation_is_free():
    x, reward, terminated, _, info = push(line("saturate", dt=0.1), 1, 1)
    assert (x[0], reward, terminated, info) == (1, pytest.approx(0.1), False, {"wall_penalty": 0})


@pytest.mark.parametrize("edge", ["exit", "terminal"])
def test_an_ending_pays_until_the_crossing_and_then_the_exit_reward(edge):
    problem = line(edge, dt=0.1, reward=lambda x, u: 2 + 0 * x, exit_reward=lambda x: 7 * x)
    x, reward, terminated, truncated, _ = push(problem, 0.97, 1)
    assert (x[0], terminated, truncated) == (1, True, False)
    assert reward == pytest.approx(2 * 0.03 + 7)


@pytest.mark.parametrize("u", [0, -1])
def test_touching_ends_only_a_terminal_edge(u):
    assert push(line("terminal"), 1, u)[2]
    assert not push(line("exit"), 1, u)[2]


def test_each_end_has_its_own_edge():
    problem = line(("saturate", "exit"))
    assert (push(problem, 0, -1)[2], push(problem, 1, 1)[2]) == (False, True)


def test_functions_are_never_called_outside_the_box():
    problem = line("saturate", dynamics=lambda x, u: u - np.sqrt(x), dt=0.1)
    assert push(problem, 0.01, -1)[0][0] == 0


@given(
    st.lists(st.sampled_from(["wall", "saturate", "exit", "terminal"]), min_size=4, max_size=4),
    st.floats(0.01, 5),
)
def test_steps_stay_in_the_box_and_end_on_an_ending(edges, h):
    problem = line(
        states=[Interval(0, 1, tuple(edges[:2])), Angle(), Interval(-3, 5, tuple(edges[2:]))],
        controls=[Interval(-2, 2)] * 3,
    )
    rng, domain = np.random.default_rng(0), problem.domain
    x, u = domain.sample(rng, 50), problem.control_set.sample(rng, 50)
    y, share, ended, _, penalty = step(problem, x, u, h).landing
    assert ((y >= domain.low) & (y <= domain.high)).all()
    on_ending = ((domain.clearance(y) < 1e-12) & domain.endings[:, None]).any((0, 2))
    assert (ended == on_ending).all()
    assert_allclose(np.sin(y[:, 1]), np.sin(x[:, 1] + share * h * u[:, 1]), atol=1e-9)
    assert (penalty >= 0).all()


def test_starts_come_from_a_box_or_a_sampler():
    rng = np.random.default_rng(0)
    x = line(start=[(0.2, 0.3)]).sample_starts(rng, 200)
    assert 0.2 <= x.min() < 0.21 < 0.29 < x.max() <= 0.3
    x = line(start=lambda rng, count: np.full((count, 1), 0.5)).sample_starts(rng, 3)
    assert x.tolist() == [[0.5]] * 3


def test_the_default_times_follow_the_unit_of_time():
    slow, fast = line(), line(dynamics=lambda x, u: 1000 * u, discount_rate=1000)
    assert (slow.dt, slow.duration) == pytest.approx((1000 * fast.dt, 1000 * fast.duration))


def scribble(x, u):
    x += u
    return x


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reward": lambda x, u: x[:, 0] + u}, r"reward must return shape \(7,\).*\(7, 7\)"),
        ({"reward": lambda x, u: 1.0}, r"reward must return shape"),
        ({"dynamics": lambda x, u: u - np.sqrt(x - 0.5)}, r"dynamics gives NaN .* at x = "),
        ({"reward": lambda x, u: np.log(x)}, r"reward gives NaN or infinity at x = \[0\.\]"),
        ({"dynamics": lambda x, u: u if x > 0 else -u}, r"dynamics failed.*np\.where"),
        ({"reward": 5}, "reward must be a function"),
        ({"dynamics": scribble}, "in place"),
        ({"exit_reward": lambda x: x}, "never paid"),
        ({"discount_rate": -1}, "discount_rate must be zero or more"),
        ({"dt": float("nan")}, "dt must be a finite number"),
        ({"dt": 1, "duration": 0.5}, "at least dt"),
        ({"start": [(0, 2)]}, "outside the box"),
        ({"start": [0, 1]}, "pairs"),
        ({"states": [(0, 1)]}, "states must be a list of Interval or Angle"),
        ({"states": []}, "states must be a list"),
        ({"controls": [Choices([0, 1]), Interval(0, 1)]}, "all Choices, or all Interval"),
        ({"controls": [Choices(range(100))] * 6}, "limit"),
        ({"cost": lambda x, u: x}, "either reward= or cost="),
        ({"reward": None}, "either reward= or cost="),
        ({"reward": None, "cost": lambda x, u: x[:, 0] + u}, "cost must return shape"),
        ({"final_reward": lambda x: x}, "final_reward is never paid"),
        ({"horizon": 1, "exit_reward": lambda x: x[:, 0]}, "exit_reward is never paid"),
        ({"horizon": 1, "dynamics": lambda x, u: x + u}, "is the time"),
        ({"horizon": 0}, "horizon must be positive"),
        ({"target": lambda x: x > 0.5}, "target has no boundary"),
        ({"target": lambda x: x + 1}, "target has no boundary"),
        ({"obstacle": lambda x: x - 2}, "obstacle is negative all over"),
        ({"obstacle": lambda x: x - 0.5, "start": [(0, 0.4)]}, "start lies in"),
        ({"names": ["a", "b"]}, "names"),
    ],
)
def test_a_faulty_problem_is_refused_by_name(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        line(**changes)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Interval(1, 1), "low < high"),
        (lambda: Interval(0, np.inf), "finite"),
        (lambda: Interval(0, 1, "wal"), "edge must be one of"),
        (lambda: Choices([]), "non-empty"),
        (lambda: Choices([0, np.nan]), "finite"),
    ],
)
def test_a_faulty_axis_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_envs_load_neither_torch_nor_graphics():
    code = (
        "import sys, gymnasium as gym\n"
        "env = gym.make('ctrl_envs:Acrobot-CT-v0', render_mode='rgb_array')\n"
        "env.unwrapped.reset(); env.unwrapped.step(0)\n"
        "assert not {'torch', 'matplotlib', 'PIL', 'pygame'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
