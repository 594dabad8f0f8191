"""An exported controller, in onnxruntime, gives the agent's own answers."""

import json
import os
import shutil
import subprocess
import sys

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
from tests.support import line, lq

pytestmark = pytest.mark.usefixtures("unchecked")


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


def test_the_suffix_picks_the_format(tmp_path):
    agent = HJBPINN(effort())
    for name in ("controller.c", "agent.zip"):
        with pytest.raises(ValueError, match=r"only format to export is \.onnx"):
            agent.export(tmp_path / name)
    assert agent.export(tmp_path / "run_0.5").name == "run_0.5.onnx"
    assert [path.name for path in tmp_path.iterdir()] == ["run_0.5.onnx"]


def test_a_branch_that_the_probes_never_took_is_exported_too(tmp_path):
    def dynamics(x, u):
        k = np.clip(3 - 2 * abs(x), 0.1, 1)
        return np.clip(u, -k, k)

    problem = lq(dynamics=dynamics, states=[Interval(-1, 1, "open")], controls=[Interval(-1, 1)])
    agent, x = trained(problem), np.float32([[1.4], [-1.9], [0.5]])
    (found,) = session_of(agent.export(tmp_path / "a")).run(["control"], {"state": x})
    assert_allclose(found, agent.control(x), atol=1e-5)
    assert_allclose(found[:2, 0], [-0.2, 0.1], atol=0.002)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_bad_state_shows_in_every_output_of_its_own_row(continuous, fault, tmp_path):
    agent = HJBPINN(ControlEnv("Pendulum-CT-v0", continuous=continuous), seed=0, width=8)
    x = np.float32([[fault, 0], [0, fault], [1, 1]])
    action, *others = session_of(agent.export(tmp_path / "a")).run(None, {"state": x})
    assert np.isnan(action[:2]).all() if continuous else (action[:2] == -1).all()
    assert all(np.isnan(output[:2]).all() and np.isfinite(output[2]).all() for output in others)


@pytest.mark.accept
@pytest.mark.skipif(not shutil.which("python3.11"), reason="it was built for no later Python")
@pytest.mark.parametrize("seed", [0])
def test_the_oldest_runtime_gives_the_same_answers(pendulum, tmp_path):
    site, wanted = tmp_path / "site", ["onnxruntime==1.15.0", "numpy<2"]
    wanted += ["--python-version=3.11", "--only-binary=:all:"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "-t", site, *wanted], check=True)
    odd = effort(dynamics=lambda x, u: u + np.floor(3 * x) % 2 * np.tan(x) ** 1.5 * np.log1p(x) / 9)
    agents = [pendulum, trained(odd), *(trained(make()) for make in PROBLEMS.values())]
    for k, agent in enumerate(agents):
        agent.export(tmp_path / str(k))
        np.save(tmp_path / str(k), np.float32(agent.problem.sample(np.random.default_rng(0), 50)))
    code = (
        "import numpy as np, onnxruntime\n"
        f"for k in range({len(agents)}):\n"
        "    session = onnxruntime.InferenceSession(f'{k}.onnx')\n"
        "    np.savez(str(k), *session.run(None, {'state': np.load(f'{k}.npy')}))"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(["python3.11", "-S", "-c", code], cwd=tmp_path, env=environment, check=True)
    for k in range(len(agents)):
        now = session_of(tmp_path / f"{k}.onnx").run(
            None, {"state": np.load(tmp_path / f"{k}.npy")}
        )
        for old, new in zip(np.load(tmp_path / f"{k}.npz").values(), now, strict=True):
            assert_allclose(old, new, atol=1e-5 * abs(new).max())


def test_a_module_with_a_norm_answers_alike_for_one_state_and_a_batch():
    class Peaked(nn.Linear):
        def forward(self, z):
            return torch.linalg.vector_norm(super().forward(z), np.inf, 1)

    agent, x = trained(effort(), network=seeded(Peaked(1, 4))), np.linspace(0, 1, 7)[:, None]
    for call in (agent.value, agent.gradient):
        assert_allclose([call(row) for row in x], call(x), atol=1e-9)
