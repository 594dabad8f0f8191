"""A problem means what its functions gave when it was built."""

import collections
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
from ctrl_envs import TASKS, Choices, ControlEnv, ControlVectorEnv, GreedyController, evaluate
from ctrl_envs.dynamics import step
from pinn_agent import HJBPINN
from tests.support import line, lq, lq_gain

GAIN = 1.0
CHANGED = "dynamics no longer gives what it did"


class Bowl:
    """V = -(x - ½)², which may be traced."""

    def __call__(self, x):
        return -((x[:, 0] - 0.5) ** 2), 1 - 2 * x

    def signature(self):
        return ()


def effort(x, u):
    return -(u[:, 0] ** 2)


def moved(env, x=0.5, u=1.0):
    env.reset(options={"state": [x]})
    return env.step([u])[0][0] - x


def untraceable(function):
    return lambda x, u: function(np.asarray(x, float), np.asarray(u, float))


@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_traced_and_steps_as_its_equations_do(task):
    system, rng = TASKS[task](), np.random.default_rng(0)
    problem = system.problem()
    plain = problem.replace(dynamics=untraceable(system.f), reward=untraceable(system.r))
    x, u = problem.sample(rng, 200), problem.control_set.sample(rng, 200)
    traced, true = (step(p, x, u, 0.05) for p in (problem, plain))
    assert (problem.traceable, plain.traceable) == (True, False)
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
    ],
)
def test_an_untraceable_function_runs_as_written(dynamics, reason):
    problem = line("saturate", dynamics=dynamics, dt=1e-7)
    assert reason in problem.objection
    env, x, u = ControlVectorEnv(problem, 3), np.array([[0.1], [0.4], [0.9]]), np.ones((3, 1))
    env.reset(options={"state": x})
    assert_allclose((env.step(u)[0] - x) / 1e-7, dynamics(x, u), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("cost", lambda x, u: np.sum(x**2) + u[:, 0] ** 2),
        ("cost", lambda x, u: x[0] ** 2 + u**2),
        ("cost", lambda x, u: torch.sum(x**2) + u[:, 0] ** 2),
        ("cost", lambda x, u: (x / abs(x).max()) ** 2 + u**2),
        ("dynamics", lambda x, u: u + x - x.mean(0)),
        ("dynamics", lambda x, u: u / len(x)),
        ("dynamics", lambda x, u: u + np.linspace(0, 1, len(x))[:, None]),
        ("target", lambda x: x[:, 0] - x[0, 0] * 0.5 - 0.1),
    ],
)
def test_a_function_that_mixes_the_rows_of_a_batch_is_refused(name, function):
    with pytest.raises(ValueError, match=rf"{name} answers otherwise.*x\[:, 0\].*axis=1"):
        lq(**{name: function})


@pytest.mark.parametrize("noise", [lambda z: z, lambda z: z / 1000, lambda z: z < 0.001])
def test_a_function_that_draws_random_numbers_is_refused(noise):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"dynamics.*random.*diffusion"):
        line(dynamics=lambda x, u: u + noise(rng.random(u.shape)))


def test_a_function_may_write_each_answer_over_the_last():
    buffers = {}

    def diffusion(x, u):
        out = buffers.setdefault(len(x), np.empty((len(x), 1, 1)))
        return np.multiply(u[..., None], 0.5, out=out)

    problem = line(diffusion=diffusion, reward=effort)
    # The best u of -u² + V'u + V''u² / 8, where V' = 0.5 and V'' = -2.
    assert GreedyController(problem, Bowl()).control(0.25) == pytest.approx(0.2, rel=1e-3)


@pytest.mark.filterwarnings("ignore:cost no longer gives")
def test_a_sweep_leaves_earlier_agents_and_their_files_alone(tmp_path):
    agents = {}
    for c in (1, 10):
        agents[c] = HJBPINN(lq(cost=lambda x, u: x**2 + c * u**2), seed=0).learn()  # noqa: B023
    for effort, agent in agents.items():
        expected = -lq_gain(effort) * 0.5 / effort
        assert agent.control(0.5) == pytest.approx(expected, rel=1e-3)
        assert agent.control([0.5, 0.5]) == pytest.approx(expected, rel=1e-3)
    agents[1].save(tmp_path / "a")
    assert HJBPINN.load(tmp_path / "a", lq()).control(0.5) == pytest.approx(-0.39, abs=1e-3)
    with pytest.raises(ValueError, match=r"differs.*reward"):
        HJBPINN.load(tmp_path / "a", agents[10].problem)


@pytest.mark.filterwarnings("ignore:cost no longer gives")
def test_problems_from_a_comprehension_stay_apart():
    problems = [lq(cost=lambda x, u: x**2 + c * u**2) for c in (0.5, 1, 10)]  # noqa: B023
    values = [GridDP(problem).learn().value(1) for problem in problems]
    assert values == pytest.approx([lq_gain(c) for c in (0.5, 1, 10)], rel=0.01)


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


def changing(kind, monkeypatch, file):
    """dx/dt = u, and how to make it 2u."""
    gain, plant, slotted, module = 1.0, Plant(), Slotted(), types.ModuleType("settings")
    long, array, module.GAIN = [1.0] * 1000, np.ones((1, 1)), 1.0
    mapping, wide = collections.UserDict(gain=1.0), np.full((1, 500), 1 / 500)
    layer = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False, dtype=torch.float64))
    layer[0].weight.data.fill_(1)
    file.write_text("1")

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
        "list": (lambda x, u: long[700] * u, lambda: long.insert(700, 2.0)),
        "mapping": (lambda x, u: mapping["gain"] * u, lambda: mapping.update(gain=2.0)),
        "array": (functools.partial(lambda x, u, b: u @ b, b=array), lambda: array.fill(2)),
        "matrix": (lambda x, u: (u @ wide).sum(1), lambda: wide.fill(2 / 500)),
        "weights": (lambda x, u: layer(u), lambda: layer[0].weight.data.fill_(2)),
        "file": (lambda x, u: float(file.read_text()) * u, lambda: file.write_text("2")),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        *("global", "closure", "instance", "class", "slot", "module", "list", "mapping"),
        *("array", "matrix", "weights", "file"),
    ],
)
def test_a_later_change_is_ignored_with_one_warning(kind, monkeypatch, tmp_path):
    dynamics, change = changing(kind, monkeypatch, tmp_path / "gain")
    problem = line(dynamics=dynamics, reward=effort, dt=0.001)
    change()
    with pytest.warns(UserWarning, match=CHANGED) as caught:
        controller, env = GreedyController(problem, Bowl()), ControlEnv(problem)
        for x in ([0.25], [[0.25]] * 2):  # u = gain V' / 2
            assert controller.control(x) == pytest.approx(0.25)
            assert moved(env) == pytest.approx(0.001)
        assert env.f([0.5], [1]) == pytest.approx(1)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match=CHANGED):
        assert moved(ControlEnv(problem.replace(dt=0.002))) == pytest.approx(0.002)
    assert moved(ControlEnv(problem.replace(dynamics=dynamics))) == pytest.approx(0.002)


def test_a_change_in_what_runs_as_written_raises_everywhere_but_in_save(tmp_path):
    plant = Plant()
    problem = line(dynamics=untraceable(plant.f), reward=effort)
    agent, env = HJBPINN(problem, seed=0, width=8, depth=2), ControlEnv(problem)
    plant.gain = 2.0
    for call in (
        *(env.reset, agent.learn, agent.check, lambda: evaluate(agent, problem)),
        *(functools.partial(ask, [0.5]) for ask in (agent.predict, agent.control, agent.simulate)),
    ):
        with pytest.raises(RuntimeError, match=f"{CHANGED}.*new Problem"):
            call()
    with pytest.warns(UserWarning, match=CHANGED):
        agent.save(tmp_path / "a")
    assert HJBPINN.load(tmp_path / "a", line(reward=effort)).problem.traceable


def test_a_problem_cannot_be_changed_but_gives_changed_copies():
    start, problem = [[0.2, 0.3]], line(reward=effort, dt=0.01)
    with pytest.raises(AttributeError, match=r"replace\(dt="):
        problem.dt = 0.02
    other = problem.replace(dt=0.02, cost=lambda x, u: x, start=start)
    start[0][1] = 0.9
    assert (problem.dt, problem.sign, other.dt, other.sign) == (0.01, 1, 0.02, -1)
    assert other.replace().sample_starts(np.random.default_rng(0), 99).max() <= 0.3
    assert line().replace(dynamics=lambda x, u: 10 * u).dt == line().dt / 10


def test_a_reward_of_truths_is_a_number():
    problem = line(reward=lambda x, u: x[:, 0] > 0.5, controls=[Choices([-1, 1])])
    assert GridDP(problem).learn().value(0) == pytest.approx(np.exp(-0.5), abs=0.01)
    assert problem.traceable


def test_a_nan_that_the_probes_missed_is_still_named():
    env = ControlEnv(line(dynamics=lambda x, u: u * (x - 0.25) / abs(x - 0.25)))
    assert env.problem.traceable
    with np.errstate(invalid="ignore"), pytest.raises(ValueError, match="dynamics gives NaN"):
        moved(env, 0.25)


def test_the_interval_is_an_input_of_one_program():
    class Ramp(Bowl):
        def __call__(self, x):
            return x[:, 0], 1 + 0 * x

    controller, programs = GreedyController(line(reward=effort), Ramp()), set()
    for dt in np.linspace(0.004, 0.01, 40):  # near a wall, the control just reaches it
        assert controller.predict([0.999], dt=dt)[0] == pytest.approx(0.001 / dt, rel=1e-3)
        programs |= {program for _, program in controller._programs.values()}
    assert len(programs) == 1
    assert None not in programs


@pytest.mark.parametrize("dtype", [np.float32, np.float16, int])
def test_one_state_of_any_type_gets_its_answer_in_a_batch(dtype):
    agent = HJBPINN(line(reward=effort), seed=0)
    x = np.array([[0.3], [1], [7]]).astype(dtype)
    for call in (agent.value, agent.gradient, agent.control):
        assert_allclose([call(row) for row in x], call(x.astype(float)), atol=1e-9)
    assert [bool(program) for _, program in agent._programs.values()] == [True] * 3


def test_rounding_does_not_choose_which_way_to_stir():
    problem = line(reward=lambda x, u: -((x - 0.3) ** 2) - u**2)
    controller = GreedyController(problem, lambda x: (0.01 * x[:, 0] ** 2, 0.02 * (x - 0.8)))
    x = np.linspace(0.61, 0.9, 50)
    assert_allclose(controller.control(x)[:, 0], 0.01 * (x - 0.8) + 0.2 * np.sign(x - 0.8))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda a: pickle.loads(pickle.dumps(a))])
def test_a_copy_has_the_same_functions_and_its_own_weights(clone):
    env = ControlEnv(line(dynamics=Slotted(), reward=effort, dt=0.01))
    agent = HJBPINN(env.problem, seed=0)
    before = moved(env), agent.value(0.3)
    twin, other = clone(env), clone(agent)
    assert (moved(twin), other.value(0.3)) == before
    other.set_parameters(HJBPINN(env.problem, seed=1).get_parameters())
    assert other.value(0.3) == pytest.approx(other.value([0.3, 0])[0])
    assert agent.value(0.3) == before[1] != other.value(0.3)


def test_threads_may_share_a_problem_from_its_first_call():
    problem = line(dynamics=lambda x, u: u * torch.cos(x), reward=effort)
    controller, x = GreedyController(problem, Bowl()), np.linspace(0, 1, 64)

    def work(x):
        return moved(ControlEnv(problem), x), controller.control(x)[0]

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, x)), list(map(work, x)))
    assert problem.traceable
