import csv

import gymnasium as gym
import pytest

from baselines import GridDP
from ctrl_envs import evaluate
from experiments.papers import compare
from experiments.runner.pool import Outcome
from experiments.runner.report import markdown
from experiments.runner.training import train_and_score

PENDULUM = "Pendulum-CT-v0"


def outcome(agent, seed, score):
    job = compare.job(agent, PENDULUM, {"seed": seed})
    result = {
        "rollout_std": 5,
        "seconds": 2,
        "steps": 3_000_000,
        "decides_every": 0.001,
        "curve": [],
    }
    return Outcome(job, {}, "boom") if score is None else Outcome(job, result | {"score": score})


def test_the_report_gives_means_and_shows_failures(tmp_path):
    outcomes = [outcome("HJBPINN", 0, 100), outcome("HJBPINN", 1, 300)]
    outcomes += [outcome("PPO", 0, 4000), outcome("PPO", 1, None)]
    compare.report(outcomes, compare.PLANS["quick"], tmp_path / "table")
    text = (tmp_path / "table.md").read_text(encoding="utf-8")
    assert text.startswith("Quick run")
    assert "| HJBPINN | yes | 200 | 141 | 5 | 2.0 | 3.00M | 0.001 s |  |" in text
    assert "| PPO | no | FAILED (1 of 2) |" in text
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert [row["status"] for row in rows] == ["ok", "ok", "ok", "failed"]
    assert (tmp_path / "table.png").read_bytes().startswith(b"\x89PNG")


def test_the_papers_protocol_follows_the_pinns_run(monkeypatch):
    monkeypatch.setattr(compare, "run", lambda jobs, _: [Outcome(job, {}) for job in jobs])
    earlier = [outcome("HJBPINN", 2, 100), outcome("PPO", 2, 100), outcome("HJBPINN", 3, None)]
    outcomes = compare.paper_protocol(earlier, None)
    runs = [(o.job.arguments["agent"], bool(o.error)) for o in outcomes]
    assert runs == [("PPO", False), ("A2C", False), ("PPO", True), ("A2C", True)]
    assert outcomes[0].job.arguments["settings"] == {"seed": 2, "interval": 0.001, "explore": False}
    assert outcomes[0].job.arguments["budget"] == 3_000_000


def test_a_job_scores_on_the_tasks_own_scale():
    env = gym.make(PENDULUM, dt=0.05)
    expected = evaluate(grid := GridDP(env, 40).learn(), env).returns.mean() / 0.001
    result = train_and_score("GridDP", PENDULUM, {"nodes": 40}, dt=0.05)
    assert (result["score"], result["steps"]) == (pytest.approx(expected), grid.simulated_steps)
    assert grid.simulated_steps >= 40 * 40 * 3


@pytest.mark.accept
def test_the_command_runs_every_agent(tmp_path, monkeypatch):
    monkeypatch.setitem(compare.PLANS, "quick", compare.Plan("Tiny", 1, 10_000, False, 10))
    compare.main(["--tasks", PENDULUM, "--out", str(tmp_path)])
    rows = csv.DictReader((tmp_path / "compare-quick.csv").read_text().splitlines())
    scores = {row["agent"]: float(row["score"]) for row in rows}
    assert list(scores) == ["HJBPINN", "Algorithm 1", "GridDP", "PPO", "A2C"]
    assert min(scores["HJBPINN"], scores["GridDP"]) > 3900


def test_cells_stay_text():
    assert markdown([{"a": "x|y\n<b>"}]).splitlines()[2] == r"| x\|y \<b> |"


def test_the_larger_tasks_leave_out_the_grid_and_algorithm_1(tmp_path, monkeypatch):
    result = outcome("PPO", 0, 100).result
    monkeypatch.setattr(compare, "run", lambda jobs, _: [Outcome(job, result) for job in jobs])
    compare.main(["--larger", "--out", str(tmp_path)])
    rows = list(csv.DictReader((tmp_path / "compare-quick.csv").read_text().splitlines()))
    assert len({row["task"] for row in rows}) == 7
    agents = [row["agent"] for row in rows if row["task"] == "Quadrotor-CT-v0"]
    assert agents == ["HJBPINN", "PPO", "A2C"]
    assert "leave out GridDP" in (tmp_path / "compare-quick.md").read_text(encoding="utf-8")
