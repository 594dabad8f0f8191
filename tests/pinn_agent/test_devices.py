"""The path that a GPU takes, on CPU tensors."""

import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.overrides import TorchFunctionMode

from ctrl_envs import Choices, Interval, Problem, evaluate
from experiments.problems import CASES
from pinn_agent import HJBPINN, Tuning, arrays, devices
from pinn_agent.integral.walkers import Pace, walk
from pinn_agent.integral.walls import Toll
from pinn_agent.networks import bodies
from tests.pinn_agent.test_agent import PENDULUM, ROUND, STATES, coarse, small
from tests.support import line

pytestmark = pytest.mark.usefixtures("unchecked")

QUADROTOR, FEW = "PlanarQuadrotor-CT-v0", Tuning(crowd=1)
WAITS = {"item", "numpy", "tolist", "cpu", "nonzero", "__array__", "__bool__", "__float__"}


@pytest.fixture
def tensors(monkeypatch):
    """Keeps the trained network's weights as tensors, as on any device but the CPU."""
    monkeypatch.setattr(
        bodies, "view", lambda t: t.detach() if t.dtype == torch.float32 else arrays.view(t)
    )
    return monkeypatch


class Waits(TorchFunctionMode):
    """Counts the calls that would wait for a GPU. V's level and scale are always on the host."""

    def __init__(self, network):
        super().__init__()
        self.count, self.hosted = 0, {network.top.data_ptr(), network.scale.data_ptr()}

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name = function.__name__
        masked = "etitem" in name and getattr(arguments[1], "dtype", None) is torch.bool
        self.count += masked or (name in WAITS and arguments[0].data_ptr() not in self.hosted)
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize(
    "problem", [PENDULUM, QUADROTOR, pytest.param(CASES["shaky_hand"]().problem, id="noise")]
)
def test_no_step_of_a_walk_and_no_update_waits_for_the_device(tensors, problem):
    trainer = small(problem, tuning=Tuning(crowd=2, walkers=64)).learn(ROUND + 1)._trainer
    survey, network, x = trainer.survey, trainer.network, trainer.walkers
    assert isinstance(x, torch.Tensor)
    assert len(x) == 256  # as many as a walk takes once the routes are found
    spread = arrays.like(x, trainer.lengths[None] / 100)
    pace = Pace(survey.h, 1, spread, 0.0, 0.0, Toll(10.0, 1.0, 0.01))
    rng = arrays.generator_for(x, np.random.default_rng(0))
    with Waits(network) as waits:
        walk(survey, network.forward, x[:100], x, pace, trainer.tuning, rng)
        for _ in range(Tuning.batches - 1):
            trainer.update()
    assert waits.count == 0
    with Waits(network) as waits:
        trainer.update()  # a walk, its targets and V's level
    assert 0 < waits.count < 8


def test_a_round_that_overflows_on_the_device_is_undone(tensors):
    agent = small(tuning=FEW).learn(ROUND)
    before, optimiser = agent.value(STATES), agent._trainer.optimiser
    sound, late = optimiser.direction, 2 * ROUND - 3
    tensors.setattr(optimiser, "direction", lambda *a: sound(*a) * (np.nan if a[2] > late else 1))
    with pytest.raises(FloatingPointError, match="diverged"):
        agent.learn(ROUND)
    assert_array_equal(agent.value(STATES), before)


def test_updates_on_tensors_match_numpy(request):
    """Algorithm 1's, since walkers on another device draw other random numbers."""
    small(method="collocation", samples=1000).learn(1).save(file := io.BytesIO())
    expected = HJBPINN.load(file).learn(5).value(STATES)
    request.getfixturevalue("tensors")
    agent = HJBPINN.load(file)
    assert isinstance(agent._trainer.optimisers[0].state["mean"], torch.Tensor)
    assert_allclose(agent.learn(5).value(STATES), expected, atol=1e-4)


@pytest.mark.accept
def test_it_learns_on_tensors_and_the_file_carries_on_without_them(tensors, seed):
    agent = HJBPINN(PENDULUM, seed=seed, width=32, tuning=FEW).learn(20 * ROUND + 3)
    assert evaluate(agent, coarse()).returns.mean() > 3.4
    agent.save(file := io.BytesIO())
    tensors.undo()
    loaded = HJBPINN.load(file)
    assert_array_equal(loaded.value(STATES), agent.value(STATES))
    assert evaluate(loaded.learn(2 * ROUND), coarse()).returns.mean() > 3.4
    assert isinstance(loaded._trainer.walkers, np.ndarray)


def test_the_host_takes_the_steps_if_f_cannot_be_traced(tensors):
    problem = line(dynamics=lambda x, u: np.array([float(push) for push in u[:, 0]])[:, None])
    agent = small(problem, tuning=FEW).learn(4 * ROUND)
    assert isinstance(agent._trainer.walkers, torch.Tensor)
    assert agent.control([0.5]) == 1


def test_so_it_does_if_a_step_is_too_long_to_trace(tensors):
    tensors.setattr("ctrl_envs.compiler.tape.MAX_LENGTH", 1000)
    problem = Problem(
        dynamics=lambda x, u: u - x,
        cost=lambda x, u: ((x - 0.5) ** 2).sum(1),
        states=[Interval(-1, 1)] * 3,
        controls=[Choices([-1, 0, 1])] * 3,
        discount_rate=1,
    )
    assert problem.traceable
    assert (small(problem, tuning=FEW).learn(4 * ROUND).control([-0.5] * 3) == 1).all()


def test_a_device_without_float64_is_refused(monkeypatch):
    def empty(*_, dtype=None, device=None):
        raise TypeError(f"Cannot convert a MPS Tensor to {dtype}")

    monkeypatch.setattr(torch, "empty", empty)
    with pytest.raises(ValueError, match=r"'mps'.*torch.float64"):
        devices.checked_device("mps")


def test_weights_on_another_device_are_named_as_the_cause():
    layer = torch.nn.Linear(1, 1, device="meta", dtype=torch.float64)
    with pytest.raises(ValueError, match=r"dynamics failed.*on CPU tensors.*meta"):
        line(dynamics=lambda x, u: layer(u))


@pytest.mark.parametrize(
    ("seconds", "choice"),
    [({"cpu": 5, "cuda": 2}, "cuda"), ({"cpu": 2, "cuda": 5}, "cpu"), ({"cpu": 1e-4}, "cpu")],
)
def test_auto_takes_the_faster_device(monkeypatch, seconds, choice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "checked_device", torch.device)
    monkeypatch.setattr(devices, "_update_time", seconds.__getitem__)
    assert devices.faster_device(lambda device: device.type).type == choice
