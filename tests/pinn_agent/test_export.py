"""An exported controller, in onnxruntime, gives the agent's own answers."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from ctrl_envs import Angle, ControlEnv, Interval
from experiments.problems import noisy
from pinn_agent import HJBPINN
from pinn_agent.cli import main
from tests.support import line


def session_of(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def compare(agent, path, dt=None):
    """Returns the names of the outputs."""
    session, problem = session_of(path), agent.problem
    x = problem.sample(np.random.default_rng(0), 100)
    x[:20] = 3 * x[:20] - 2 * problem.domain.middle  # on edges, beyond them and round angles
    x = np.where(problem.domain.open.any(0), problem.domain.confine(x), x).astype(np.float32)
    names = [output.name for output in session.get_outputs()]
    action = agent.predict(x, dt=dt)[0]
    own = {
        "action": action,
        "control": problem.control_set.from_actions(action, (len(x),)),
        "value": agent.value(x),
        "gradient": agent.gradient(x),
    }
    for rows in (slice(None), slice(1)):
        for name, found in zip(names, session.run(None, {"state": x[rows]}), strict=True):
            assert found.shape == own[name][rows].shape
            assert found.dtype == (action.dtype if name == "action" else np.float32)
            assert_allclose(found, own[name][rows], atol=1e-5 * abs(own[name]).max(), err_msg=name)
    return names


def trained(problem, **settings):
    return HJBPINN(problem, seed=0, **settings).learn(64)


def effort(**changes):
    return line(**{"reward": None, "cost": lambda x, u: (x - 0.3) ** 2 + u**2} | changes)


def seeded(*layers):
    module, rng = nn.Sequential(*layers), np.random.default_rng(0)
    for weight in module.parameters():
        weight.data = torch.tensor(rng.normal(size=weight.shape), dtype=torch.float32)
    return module


@pytest.mark.parametrize("dt", [None, 0.1])
def test_finite_controls(pendulum, tmp_path, dt):
    path = pendulum.export(tmp_path / "agent", dt)
    assert path == tmp_path / "agent.onnx"
    assert compare(pendulum, path, dt) == ["action", "control", "value", "gradient"]


PROBLEMS = {
    "continuous": lambda: ControlEnv("Pendulum-CT-v0", continuous=True),
    "cost": effort,
    "coarse": lambda: effort(dt=0.3),
    "horizon": lambda: effort(cost=lambda x, u: u**2, horizon=1, final_reward=lambda x: x[:, 0]),
    "torch": lambda: effort(dynamics=lambda x, u: u - torch.sin(x)),
    "steered noise": lambda: noisy.shaky_hand().problem,
    "heading and target": lambda: line(
        dynamics=lambda x, u: np.hstack([np.cos(u), np.sin(u)]),
        reward=lambda x, u: -np.ones(len(x)),
        states=[Interval(-1, 1)] * 2,
        controls=[Angle()],
        target=lambda x: np.hypot(*x.T) - 0.3,
    ),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_continuous_controls(name, tmp_path):
    agent = trained(PROBLEMS[name]())
    assert "action" in compare(agent, agent.export(tmp_path / "agent"))


@pytest.mark.parametrize("activation", [nn.Tanh, nn.SiLU, nn.Softplus, nn.ReLU])
def test_a_module_of_ones_own(activation, tmp_path):
    agent = trained(effort(), network=seeded(nn.Linear(1, 8), activation(), nn.Linear(8, 1)))
    assert "action" in compare(agent, agent.export(tmp_path / "agent"))


def test_a_module_that_cannot_be_traced_still_acts_but_writes_no_file(tmp_path):
    agent = HJBPINN(effort(), network=seeded(nn.Linear(1, 8), nn.GELU(), nn.Linear(8, 1)))
    assert agent.control(0.9) == pytest.approx(agent.control([0.9, 0.1])[0])
    with pytest.raises(ValueError, match=r"network cannot be exported.*gelu"):
        agent.export(tmp_path / "agent")
    assert not list(tmp_path.iterdir())


def test_untraceable_dynamics_leave_the_value_and_its_gradient(tmp_path):
    agent = trained(effort(dynamics=lambda x, u: u if (x <= 1).all() else -u))
    with pytest.warns(UserWarning, match="only V and its gradient.*branches"):
        path = agent.export(tmp_path / "agent")
    assert compare(agent, path) == ["value", "gradient"]
    assert "branches" in session_of(path).get_modelmeta().custom_metadata_map["no action"]


def test_so_does_a_search_with_no_fixed_length(tmp_path):
    problem = line(dynamics=lambda x, u: u[:, 0] * u[:, 1], controls=[Interval(-1, 1)] * 2)
    with pytest.warns(UserWarning, match="controls interact"):
        path = HJBPINN(problem, seed=0).export(tmp_path / "agent")
    assert [output.name for output in session_of(path).get_outputs()] == ["value", "gradient"]


def test_from_the_command_line(pendulum, tmp_path, capsys):
    pendulum.save(tmp_path / "agent")
    main(command := ["export", str(tmp_path / "agent"), "--dt", "0.1"])
    path = tmp_path / "agent.onnx"
    assert "action" in compare(pendulum, path, 0.1)
    notes = session_of(path).get_modelmeta().custom_metadata_map
    assert {key: json.loads(notes[key]) for key in notes} == {
        "states": ["θ", "ω"],
        "controls": ["u[0]"],
        "dt": 0.1,
    }
    with pytest.raises(SystemExit):
        main(command)
    assert "exists" in capsys.readouterr().err
