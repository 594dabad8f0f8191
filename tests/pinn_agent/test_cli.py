import re

import pytest
from PIL import Image

from ctrl_envs import ControlEnv
from pinn_agent import HJBPINN
from pinn_agent.cli import main, parser


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, pendulum):
    monkeypatch.chdir(tmp_path)
    pendulum.save("agent")


def test_train_saves_and_never_replaces_a_file_unasked(capsys):
    command = ["train", "Pendulum-CT-v0", "--set", "dt=0.02", "--time-limit", "0.2"]
    main(command)
    assert re.search(r"stopped early.*\nscore \d+", capsys.readouterr().out)
    assert HJBPINN.load("Pendulum-CT-v0.zip").problem.dt == 0.02
    with pytest.raises(SystemExit):
        main(command)
    assert "exists" in capsys.readouterr().err


def test_a_word_needs_no_quotes():
    args = parser().parse_args(["train", "Quadrotor-CT-v0", "--set", "reward=quadratic"])
    assert ControlEnv(args.task, **dict(args.set)).recipe["reward"] == "quadratic"


def test_score_at_another_control_interval(capsys):
    main(["score", "agent", "--dt", "0.01", "--episodes", "50"])
    assert 370 < int(capsys.readouterr().out.split()[1]) < 430


def test_film_plays_in_real_time():
    main(["film", "agent", "--start", "-3", "0", "--duration", "1"])
    with Image.open("agent.gif") as film:
        assert (film.n_frames, film.info["duration"]) == (26, 40)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train Pendulum-v1", "invalid choice"),
        ("train Pendulum-CT-v0 --set mass=heavy", "mass must be a finite number"),
        ("train Pendulum-CT-v0 --set mass", "NAME=VALUE"),
        ("train Quadrotor-CT-v0 --set reward=cubic", "must be one of"),
        ("export missing", "missing.zip"),
        ("export agent --dt 0", "dt must be positive"),
        ("train Pendulum-CT-v0 --out agent.zip/inside", "agent.zip"),
        ("score missing", "missing.zip"),
        ("film agent --out film.mp4", ".gif"),
        ("film agent --start 1", "shape"),
        ("film agent --duration 1e6", "limited"),
    ],
)
def test_mistakes_get_a_message_and_no_traceback(capsys, command, message):
    with pytest.raises(SystemExit) as stop:
        main(command.split())
    assert stop.value.code == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("word", ["False", "false"])
def test_truths_may_be_written_as_in_python(word):
    args = parser().parse_args(["train", "Pendulum-CT-v0", "--set", f"continuous={word}"])
    assert args.set == [("continuous", False)]


def test_a_negative_number_is_no_option():
    assert parser().parse_args(["film", "a", "--start", "-1", "-1e-3"]).start == [-1, -0.001]


@pytest.mark.parametrize("command", ["export", "film"])
def test_nothing_is_written_over_the_agent(command, tmp_path):
    before = (agent := tmp_path / "agent.zip").read_bytes()
    for name in ("twin.onnx", "twin.gif"):
        (tmp_path / name).symlink_to(agent)
    for out in ("agent.zip", "twin.onnx", "twin.gif"):
        with pytest.raises(SystemExit):
            main([command, "agent.zip", "--out", out])
    assert agent.read_bytes() == before


@pytest.mark.parametrize("saved", ["run_0.5", "run_0.5.zip"])
def test_a_name_with_a_dot_keeps_it(saved, tmp_path):
    (tmp_path / "agent.zip").rename(saved)
    main(["export", "run_0.5"])
    assert {path.name for path in tmp_path.iterdir()} == {saved, "run_0.5.onnx"}
