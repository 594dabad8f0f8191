"""Whatever a user's functions do, envs and controllers answer as if they ran as written."""

import copy
import functools
import pickle
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from baselines import GridDP
from ctrl_envs import TASKS, Choices, ControlEnv, ControlVectorEnv, GreedyController
from ctrl_envs.controller import MAX_PROGRAMS
from ctrl_envs.dynamics.transition import RK4, step
from ctrl_envs.problem.problem import MAX_REVISIONS
from pinn_agent import HJBPINN
from tests.support import line

GAIN = 1.0


def bowl(x):
    return -((x[:, 0] - 0.5) ** 2), 1 - 2 * x


def effort(x, u):
    return -(u[:, 0] ** 2)


def moved(env, x=0.5, u=1.0):
    env.reset(options={"state": [x]})
    return env.step([u])[0][0] - x


def as_written(problem):
    other = copy.copy(problem)
    other._snapshot.object("the test says so")
    return other


@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_traced_and_steps_as_its_equations_do(task):
    problem, rng = ControlEnv(task).problem, np.random.default_rng(0)
    x, u = problem.sample(rng, 200), problem.control_set.sample(rng, 200)
    traced, true = (step(p, x, u, 0.05, RK4) for p in (problem, as_written(problem)))
    assert problem.traceable
    assert_allclose(traced.landing.x, true.landing.x, atol=1e-11)
    assert_allclose(traced.reward, true.reward, atol=1e-9)


def piecewise(x, u):
    return np.array([[v if y < 0.6 else -v] for y, v in zip(x[:, 0], u[:, 0], strict=True)])


@pytest.mark.parametrize(
    ("dynamics", "reason"),
    [
        (piecewise, "branches"),
        (lambda x, u: u * np.array([1.0, 2, 3, 4, 5])[(4 * x).astype(int)], "int64"),
        (lambda x, u: u * CubicSpline([0, 0.5, 1], [1, 2, 1])(x), "plain numbers"),
        (lambda x, u: u + x - x.mean(0), "within a batch"),
        (lambda x, u: u / len(x), "within a batch"),
        (lambda x, u: u + np.linspace(0, 1, len(x))[:, None], "within a batch"),
    ],
)
def test_an_untraceable_function_runs_as_written(dynamics, reason):
    problem = line("saturate", dynamics=dynamics, dt=1e-7)
    assert reason in problem.objection
    env, x, u = ControlVectorEnv(problem, 3), np.array([[0.1], [0.4], [0.9]]), np.ones((3, 1))
    env.reset(options={"state": x})
    assert_allclose((env.step(u)[0] - x) / 1e-7, dynamics(x, u), rtol=1e-5)


def test_random_numbers_are_not_frozen_however_slight_or_rare():
    rng = np.random.default_rng(0)
    slight = line(dynamics=lambda x, u: u + 1e-9 * np.random.default_rng().random(u.shape))
    rare = line(dynamics=lambda x, u: u + (rng.random(u.shape) < 1e-9))
    assert "random" in slight.objection
    assert "random" in rare.objection
    assert moved(env := ControlEnv(slight)) != moved(env)


def test_a_function_that_keeps_records_sees_every_call_and_no_symbols():
    record = types.SimpleNamespace(calls=0, farthest=0.0)

    def dynamics(x, u):
        record.calls, record.farthest = record.calls + 1, np.maximum(record.farthest, x.max())
        return u

    moved(env := ControlEnv(line(dynamics=dynamics)))
    record.calls = 0
    moved(env)
    assert (record.calls, record.farthest) == (4, 1)


def test_a_function_may_write_each_answer_over_the_last():
    buffers = {}

    def diffusion(x, u):
        out = buffers.setdefault(len(x), np.empty((len(x), 1, 1)))
        return np.multiply(u[..., None], 0.5, out=out)

    problem = line(diffusion=diffusion, reward=effort)
    # The best u of -u² + V'u + V''u² / 8, where V' = 0.5 and V'' = -2.
    assert GreedyController(problem, bowl).control(0.25) == pytest.approx(0.2, rel=1e-3)


class Plant:
    gain = 1.0

    @property
    def strength(self):
        return self.gain

    def f(self, x, u):
        return self.strength * u


@dataclass(slots=True)
class Slotted:
    gain: float = 1.0

    def __call__(self, x, u):
        return self.gain * u


def changing(kind, monkeypatch):
    """dx/dt = u, and how to make it 2u."""
    gain, plant, slotted, module = 1.0, Plant(), Slotted(), types.ModuleType("settings")
    options, array, module.GAIN = {"gains": [1.0]}, np.ones((1, 1)), 1.0
    layer = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False, dtype=torch.float64))
    layer[0].weight.data.fill_(1)

    def rebind():
        nonlocal gain
        gain = 2.0

    return {
        "global": (lambda x, u: GAIN * u, lambda: monkeypatch.setitem(globals(), "GAIN", 2.0)),
        "closure": (lambda x, u: gain * u, rebind),
        "instance": (plant.f, lambda: setattr(plant, "gain", 2.0)),
        "class": (plant.f, lambda: monkeypatch.setattr(Plant, "gain", 2.0)),
        "slot": (slotted, lambda: setattr(slotted, "gain", 2.0)),
        "module": (lambda x, u: module.GAIN * u, lambda: setattr(module, "GAIN", 2.0)),
        "list": (lambda x, u: options["gains"][0] * u, lambda: options["gains"].insert(0, 2.0)),
        "array": (functools.partial(lambda x, u, b: u @ b, b=array), lambda: array.fill(2)),
        "weights": (lambda x, u: layer(u), lambda: layer[0].weight.data.fill_(2)),
    }[kind]


@pytest.mark.parametrize(
    "kind", ["global", "closure", "instance", "class", "slot", "module", "list", "array", "weights"]
)
def test_a_change_in_what_a_function_reads_shows_at_once(kind, monkeypatch):
    dynamics, change = changing(kind, monkeypatch)
    problem = line(dynamics=dynamics, reward=effort, dt=0.001)
    controller, env = GreedyController(problem, bowl), ControlEnv(problem)
    controller._programs = {}
    for gain in (1, 2):  # u = gain V' / 2
        assert controller.control([0.25]) == pytest.approx(gain / 4)
        assert controller.control([[0.25]] * 2) == pytest.approx(gain / 4)
        assert moved(env) == pytest.approx(gain * 0.001)
        assert problem.traceable
        change()


def test_a_change_that_no_probe_would_meet():
    goal = np.array([0.3])
    env = ControlEnv(line(reward=lambda x, u: abs(x - goal) < 1e-6, dt=0.01))
    for place in np.linspace(0.1, 0.9, MAX_REVISIONS + 3):
        goal[0] = place
        env.reset(options={"state": goal})
        assert env.step([0])[1] == pytest.approx(0.01)
    assert "keeps changing" in env.problem.objection


def test_a_change_that_cannot_be_watched_is_found_by_calling(tmp_path):
    (file := tmp_path / "gain").write_text("1")
    env = ControlEnv(line(dynamics=lambda x, u: float(file.read_text()) * u, dt=0.01))
    assert moved(env) == pytest.approx(0.01)
    file.write_text("2")
    assert moved(env) == pytest.approx(0.02)


def test_a_reward_of_truths_is_a_number():
    problem = line(reward=lambda x, u: x[:, 0] > 0.5, controls=[Choices([-1, 1])])
    assert GridDP(problem).learn().value(0) == pytest.approx(np.exp(-0.5), abs=0.01)
    assert problem.traceable


def test_a_nan_that_the_probes_missed_is_still_named():
    env = ControlEnv(line(dynamics=lambda x, u: u * (x - 0.25) / abs(x - 0.25)))
    assert env.problem.traceable
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="dynamics gives NaN"):
        moved(env, 0.25)


def test_the_interval_may_change_between_calls():
    problem = line(reward=effort, dt=0.01)
    env, controller = ControlEnv(problem), GreedyController(problem, lambda x: (x[:, 0], 1 + 0 * x))
    controller._programs = {}
    for problem.dt in (0.01, 0.02):  # near a wall, the control just reaches it
        assert moved(env) == pytest.approx(problem.dt)
        assert controller.control([0.999]) == pytest.approx(0.001 / problem.dt, rel=0.03)
    for dt in np.linspace(0.004, 0.01, MAX_PROGRAMS):
        assert controller.predict([0.999], dt=dt)[0] == pytest.approx(0.001 / dt, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, int])
def test_one_state_of_any_type_gets_its_answer_in_a_batch(dtype):
    agent = HJBPINN(line(reward=effort), seed=0)
    x = np.array([[0.3], [1], [7]]).astype(dtype)
    for call in (agent.value, agent.gradient, agent.control):
        assert_allclose([call(row) for row in x], call(x.astype(float)), atol=1e-9)
    assert all(agent._programs.values())


def test_rounding_does_not_choose_which_way_to_stir():
    problem = line(reward=lambda x, u: -((x - 0.3) ** 2) - u**2)
    controller = GreedyController(problem, lambda x: (0.01 * x[:, 0] ** 2, 0.02 * (x - 0.8)))
    x = np.linspace(0.61, 0.9, 50)
    assert_allclose(controller.control(x)[:, 0], 0.01 * (x - 0.8) + 0.2 * np.sign(x - 0.8))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_follows_its_own_functions_and_weights(clone):
    env = ControlEnv(line(dynamics=Slotted(), reward=effort, dt=0.01))
    agent = HJBPINN(env.problem, seed=0)
    before = moved(env), agent.value(0.3)
    twin, other = clone(env), clone(agent)
    twin.problem.dynamics.gain = 2.0
    assert other.value(0.3) == before[1]
    other.set_parameters(HJBPINN(env.problem, seed=1).get_parameters())
    assert (moved(twin), other.value(0.3)) == pytest.approx((0.02, other.value([0.3, 0])[0]))
    assert (moved(env), agent.value(0.3)) == before
    assert other.value(0.3) != before[1]


def test_threads_may_share_a_problem_from_its_first_call():
    problem = line(dynamics=lambda x, u: u * torch.cos(x), reward=effort)
    controller, x = GreedyController(problem, bowl), np.linspace(0, 1, 64)
    controller._programs = {}

    def work(x):
        return moved(ControlEnv(problem), x), controller.control(x)[0]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, x)), list(map(work, x)))
    assert problem.traceable
