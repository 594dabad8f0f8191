"""The path that a GPU takes, on CPU tensors."""

import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.overrides import TorchFunctionMode

from ctrl_envs import Interval, evaluate
from experiments.problems import CASES
from pinn_agent import HJBPINN, arrays, devices
from pinn_agent.integral.algorithm import ROUND
from pinn_agent.integral.walkers import WALKERS, Pace, walk
from pinn_agent.networks import bodies
from tests.pinn_agent.test_agent import PENDULUM, STATES, coarse, small
from tests.support import line

QUADROTOR = "Quadrotor-CT-v0"
WAITS = {"item", "numpy", "tolist", "cpu", "nonzero", "__array__", "__bool__", "__float__"}


@pytest.fixture
def tensors(monkeypatch):
    """Keeps the trained network's weights as tensors, as on any device but the CPU."""
    monkeypatch.setattr(devices, "CROWD", 2)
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
    trainer = small(problem).learn(ROUND + 1)._trainer
    survey, network, x = trainer.survey, trainer.network, trainer.walkers
    assert isinstance(x, torch.Tensor)
    assert len(x) == 2 * WALKERS
    pace, generator = (
        Pace(survey.h, 1, trainer.lengths / 100, 0.0),
        trainer.place.generator(trainer.rng),
    )
    with Waits(network) as waits:
        walk(survey, network.forward, x, pace, generator, trainer.newborn)
        while trainer.pending:
            trainer.update()
    assert waits.count == 0
    with Waits(network) as waits:
        trainer.update()  # a walk, its targets and V's level
    assert 0 < waits.count < 8


def test_updates_on_tensors_match_numpy(monkeypatch, request):
    small().learn(1).save(file := io.BytesIO())  # with seven batches still to learn from
    expected = HJBPINN.load(file).learn(5).value(STATES)
    request.getfixturevalue("tensors")
    agent = HJBPINN.load(file)
    assert isinstance(agent._trainer.optimisers[0].state["mean"], torch.Tensor)
    # Loose, because the basis of a nearly singular covariance depends on rounding.
    assert_allclose(agent.learn(5).value(STATES), expected, atol=5e-3)


def test_it_learns_on_tensors_and_the_file_carries_on_without_them(tensors):
    agent = HJBPINN(PENDULUM, seed=0).learn(20 * ROUND + 3)
    assert evaluate(agent, coarse()).returns.mean() > 3.6
    agent.save(file := io.BytesIO())
    tensors.undo()
    loaded = HJBPINN.load(file)
    assert_array_equal(loaded.value(STATES), agent.value(STATES))
    assert evaluate(loaded.learn(2 * ROUND), coarse()).returns.mean() > 3.6
    assert loaded._trainer.walkers.shape == (WALKERS, 2)


def test_walkers_stay_on_the_host_if_f_cannot_follow(tensors):
    problem = line(
        dynamics=lambda x, u: np.array([float(push) for push in u[:, 0]])[:, None],
        states=[Interval(0, 1)],
    )
    trainer = small(problem).learn(ROUND)._trainer
    assert isinstance(trainer.walkers, np.ndarray)
    assert isinstance(trainer.network.trained()[0], torch.Tensor)


@pytest.mark.parametrize(
    ("seconds", "choice"),
    [({"cpu": 5, "cuda": 2}, "cuda"), ({"cpu": 2, "cuda": 5}, "cpu"), ({"cpu": 1e-4}, "cpu")],
)
def test_auto_takes_the_faster_device(monkeypatch, seconds, choice):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "checked_device", torch.device)
    monkeypatch.setattr(devices, "_update_time", seconds.__getitem__)
    assert devices.faster_device(lambda device: device.type).type == choice
