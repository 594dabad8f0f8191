"""Saved files: whole, exact, and inert."""

import io
import json
import pickle
import subprocess
import sys
import zipfile

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stable_baselines3 import PPO

from pinn_agent import HJBPINN, Tuning
from tests.pinn_agent.test_agent import FIRST_CHECK, PENDULUM, STATES, small
from tests.support import line
from tests.test_docs import ROOT


@pytest.fixture
def saved(tmp_path):
    small().learn(10).save(tmp_path / "agent")
    return tmp_path / "agent.zip"


def rewrite(path, edit):
    """Apply `edit` to the index and the members of an archive."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["agent.json"])
    edit(index, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"agent.json": json.dumps(index)}).items():
            archive.writestr(name, data)


def test_a_loaded_agent_is_the_same_agent(pendulum):
    pendulum.save(buffer := io.BytesIO())
    loaded = HJBPINN.load(buffer)
    assert_array_equal(loaded.gradient(STATES), pendulum.gradient(STATES))
    assert (loaded.num_timesteps, loaded.finished) == (pendulum.num_timesteps, True)


def test_a_tasks_options_are_saved(tmp_path):
    small(gym.make(PENDULUM, mass=np.float32(2), dt=0.01, continuous=True)).save(tmp_path / "a")
    agent = HJBPINN.load(tmp_path / "a")
    assert (agent.problem.dt, agent.action_space.shape) == (0.01, (1,))
    assert agent.problem.f(np.zeros((1, 2)), np.ones((1, 1)))[0, 1] == 1.5


@pytest.mark.accept
def test_a_run_resumed_in_a_new_process_is_the_unbroken_run(tmp_path):
    unbroken, broken = small(line()).learn(), small(line()).learn(3 * FIRST_CHECK + 5)
    assert unbroken._trainer.validator.baseline  # so it was polished
    broken.save(tmp_path / "a")  # in the middle of a round; the next stop is within a polish
    code = (
        "import sys\n"
        "from pinn_agent import HJBPINN\n"
        "from tests.support import line\n"
        f"for count in ({unbroken.num_timesteps - broken.num_timesteps - 50}, None):\n"
        "    agent = HJBPINN.load(sys.argv[1], line())\n"
        "    agent.learn(count, reset_num_timesteps=False).save(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "a"], cwd=ROOT, check=True)
    resumed = HJBPINN.load(tmp_path / "a", line())
    assert (resumed.num_timesteps, resumed.converged) == (unbroken.num_timesteps, True)
    for name, weight in unbroken.get_parameters()["policy"].items():
        assert_array_equal(resumed.get_parameters()["policy"][name], weight)
    assert resumed.learn(10).epsilon > 0  # a finished run starts its schedule again


def test_a_run_resumes_exactly_as_its_network_takes_on_a_prior():
    def run(*stops):
        agent = small(width=40, tuning=Tuning(least_exploring=1, most_exploring=1))
        for updates in stops:
            agent.learn(updates).save(file := io.BytesIO())
            agent = HJBPINN.load(file)
        agent._trainer.recover()
        return agent

    unbroken, broken = run(FIRST_CHECK + 50), run(FIRST_CHECK - 13, 24, 39)
    assert unbroken._trainer.network.prior
    for name in ("network", "average"):
        for key, weight in getattr(unbroken._trainer, name).weights().items():
            assert_array_equal(getattr(broken._trainer, name).weights()[key], weight)


def test_load_on_an_instance_warns_and_set_parameters_loads_in_place(saved):
    agent, expected = small(seed=1), HJBPINN.load(saved)
    with pytest.warns(UserWarning, match="set_parameters"):
        agent.load(saved)
    for source in (saved, expected.get_parameters()):
        agent = small(seed=1)
        agent.set_parameters(source)
        assert_array_equal(agent.learn(0).value(STATES), expected.value(STATES))
    with pytest.raises(ValueError, match="shapes"):
        small(width=8).set_parameters(saved)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("CartPole-CT-v0", {}, "state bounds"),
        (PENDULUM, {"mass": 1.01}, "dynamics"),
        (PENDULUM, {"continuous": True}, "controls"),
        (PENDULUM, {"discount_rate": 1}, "discount rate"),
    ],
)
def test_another_problem_is_refused(saved, task, options, message):
    env = gym.make(task, **options)
    with pytest.raises(ValueError, match=message):
        HJBPINN.load(saved, env)
    with pytest.raises(ValueError, match=message):
        small().set_env(env)
    with pytest.raises(ValueError, match=message):
        small(env).set_parameters(saved)


def test_another_control_interval_is_the_same_problem(saved):
    assert HJBPINN.load(saved, gym.make(PENDULUM, dt=0.01)).problem.dt == 0.01


def test_damaged_and_foreign_files_are_named(saved, tmp_path):
    data = saved.read_bytes()
    middle = data.index(b"NUMPY", len(data) // 2) + 125
    for broken in (data[: len(data) // 2], b"", data[:middle] + b"oops" + data[middle + 4 :]):
        saved.write_bytes(broken)
        with pytest.raises(ValueError, match=r"cannot load .*agent\.zip"):
            HJBPINN.load(saved)
    PPO("MlpPolicy", PENDULUM, device="cpu").save(tmp_path / "ppo")
    with pytest.raises(ValueError, match="by stable-baselines3"):
        HJBPINN.load(tmp_path / "ppo")
    with pytest.raises(FileNotFoundError):
        HJBPINN.load(tmp_path / "missing")


def test_a_newer_format_asks_for_an_upgrade(saved):
    rewrite(saved, lambda index, _: index.update(version=99))
    with pytest.raises(ValueError, match="upgrade"):
        HJBPINN.load(saved)


def test_loading_runs_no_code(saved, tmp_path, monkeypatch):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return marker.touch, ()

    (tmp_path / "planted.py").write_text(f"open({str(marker)!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    np.save(pickled := io.BytesIO(), np.array([Payload()]), allow_pickle=True)
    original = saved.read_bytes()
    for edit in (
        lambda _, members: members.update({"0.npy": pickled.getvalue()}),
        lambda _, members: members.update({"0.npy": pickle.dumps(Payload())}),
        lambda index, _: index["contents"]["problem"]["recipe"].update(task="planted:Env-v0"),
    ):
        saved.write_bytes(original)
        rewrite(saved, edit)
        with pytest.raises(ValueError, match="cannot load"):
            HJBPINN.load(saved)
    assert not marker.exists()


def test_a_kill_during_save_leaves_the_earlier_file_whole(saved):
    before = saved.read_bytes()
    code = (
        "import os, sys, numpy\n"
        "from pinn_agent import HJBPINN\n"
        "agent, numpy.save = HJBPINN('Pendulum-CT-v0'), lambda *a, **k: os._exit(9)\n"
        "agent.save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, saved]).returncode == 9
    assert saved.read_bytes() == before


def test_a_small_goal_that_has_moved_is_noticed(tmp_path):
    def problem(goal):
        return line(reward=lambda x, u: abs(x - goal) < 0.001)

    small(problem(0.3)).save(tmp_path / "a")
    with pytest.raises(ValueError, match="reward"):
        HJBPINN.load(tmp_path / "a", problem(0.7))


def test_the_file_is_not_blamed_for_the_env(saved):
    with pytest.raises(TypeError, match="does not expose"):
        HJBPINN.load(saved, "Pendulum-v1")


def test_a_seed_given_to_load_decides_what_follows(saved):
    first, again, other = (HJBPINN.load(saved, seed=s).learn(40).value(STATES) for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_a_name_with_a_dot_finds_its_zip(saved):
    assert HJBPINN.load(saved.rename(saved.with_name("a_0.5.zip")).with_suffix("")).seed == 0
