"""The larger tasks' benchmark: how it judges, and that its peers are what they claim to be."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ctrl_envs import evaluate
from ctrl_envs.scoring.rollout import rollout
from experiments.accuracy.larger import __main__ as command
from experiments.accuracy.larger import jobs, optimum
from experiments.accuracy.larger.guesses import Plan, bent_lines, near_misses, straight_lines
from experiments.accuracy.larger.lqr import SaturatedLQR
from experiments.accuracy.larger.optimiser import Optimiser
from experiments.accuracy.larger.shooting import Shooting
from experiments.problems.larger import NAMES, Variant, shortfall
from experiments.runner.pool import Outcome

PLANAR, WALLED, DOUBLE = NAMES[:3]


def near_the_goal(name, size, **options):
    start = [(-size, size)] * len(Variant(name).system.names)
    return Variant(name, 8, start=start, **options)


def test_scores_and_starts_are_those_of_evaluate():
    variant = Variant(PLANAR, 10, duration=2)
    agent = SaturatedLQR(variant.system)
    expected = evaluate(agent, variant.env, 10, seed=0)
    assert_array_equal(variant.starts, expected.starts)
    assert_array_equal(variant.score(agent)["returns"], expected.discounted_returns)


@pytest.mark.parametrize("name", [PLANAR, WALLED])
def test_only_an_episode_that_ends_near_the_goal_and_meets_no_edge_arrives(name):
    def arrives(height, speed, floor, duration):
        start = [(value, value) for value in (0, height, 0, 0, speed, 0)]
        variant = Variant(
            name, 1, start=start, low=[-5, floor, -np.pi, -8, -8, -15], duration=duration
        )
        return variant.score(SaturatedLQR(variant.system))["arrived"] == [True]

    assert arrives(0, -0.2, -5, 1)
    assert not arrives(0, -0.2, -0.001, 1)  # though it is within 0.1 all the while
    assert arrives(0.095, 0, -5, 0.01)
    assert not arrives(0.105, 0, -5, 0.01)


@pytest.mark.parametrize("name", NAMES)
def test_lqr_holds_the_goal_and_beats_a_weaker_or_a_stronger_gain(name):
    variant = near_the_goal(name, 0.003, duration=4)
    agent = SaturatedLQR(variant.system)
    gain, losses = agent.gain, []
    for factor in (1, 0.7, 1.4):  # holding u for dt moves the best factor a little below 1
        agent.gain = factor * gain
        losses.append(variant.top - evaluate(agent, variant.env, 8).discounted_returns.mean())
    assert 0 < losses[0] < min(*losses[1:], 1e-3)


def test_lqr_has_the_discounted_gains_of_a_double_integrator():
    # Height alone: y'' = u1 + u2, at a cost of y² + 0.1v² + 0.02(u1² + u2²) = ... + 0.01y''².
    gain = SaturatedLQR(Variant(WALLED).system).gain.sum(0)[[1, 4]]
    p12, p22 = 0.01 * gain
    p11 = (1 - p12**2 / 0.01) / 0.5
    assert p11 - p12 * p22 / 0.01 == pytest.approx(0.5 * p12)
    assert 0.1 + 2 * p12 - p22**2 / 0.01 == pytest.approx(0.5 * p22)


def test_a_shortfall_is_a_share_of_the_optimums_distance_from_the_top():
    assert shortfall([1.0, 1.8], [1.4, 1.6], top=2) == pytest.approx(0.2)
    assert shortfall([-3.3], [-3], top=0) == pytest.approx(0.1)


@pytest.mark.parametrize("name", NAMES)
def test_the_kept_optimum_is_current_and_beats_lqr_from_every_start(name):
    returns = np.array(optimum.read(name)["returns"])
    assert (jobs.lqr(name)["returns"] < returns).all()
    assert (returns < Variant(name).top).all()


def test_an_optimum_for_another_problem_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(optimum, "FILE", tmp_path / "optimum.json")
    optimum.write(PLANAR, {"seconds": 1, "returns": [0.5], "arrived": [True]})
    assert optimum.read(PLANAR)["returns"] == [0.5]
    with pytest.raises(ValueError, match="--optimise"):
        optimum.read(WALLED)
    monkeypatch.setattr(type(Variant(PLANAR).system), "control_weight", 0.003)
    with pytest.raises(ValueError, match="--optimise"):
        optimum.read(PLANAR)


def test_guesses_lead_from_the_start_to_the_goal_either_way_round():
    variant, rng = Variant(DOUBLE), np.random.default_rng(0)
    start = variant.starts[0]
    lines = list(straight_lines(variant, start))
    others = [next(guesses(variant, start, rng)) for guesses in (bent_lines, near_misses)]
    assert len({tuple(line.x[-1].round(3)) for line in lines}) == 4
    for guess in lines + others:
        _, x, u, _ = guess.on(np.linspace(0, 8, 41))
        assert_array_equal(x[0], start)
        assert_allclose(variant.problem.domain.confine(x[-1]), 0, atol=1e-9)
        assert u[-1] == 0


def test_a_plan_moves_to_a_finer_and_longer_mesh():
    plan = Plan(np.array([0, 1, 2]), np.array([[0], [4], [2]]), np.array([[7], [9]]))
    _, x, u, _ = plan.on(np.array([0, 0.5, 1, 1.5, 3]))
    assert (x[:, 0].tolist(), u[:, 0].tolist()) == ([0, 2, 4, 3, 2], [7, 7, 9, 9])


@pytest.mark.parametrize("speedup", [1, 2])
@pytest.mark.parametrize("perfect_at", [np.inf, 1000])
def test_ppo_gets_at_least_our_time_unless_it_is_perfect(monkeypatch, speedup, perfect_at):
    class Agent:  # which is its own stopwatch, on a machine that may speed up after the trial
        def learn(self, budget):
            self.num_timesteps = min(budget, perfect_at)

        def seconds(self):
            rate = 3e4 * (speedup if self.num_timesteps > jobs.TRIAL else 1)
            return 10 + self.num_timesteps / rate

    monkeypatch.setattr(jobs, "build", lambda *_: (Agent(),) * 2)
    monkeypatch.setattr(Variant, "score", lambda *_: {})
    result = jobs.ppo(DOUBLE, 0, 150)
    if perfect_at < jobs.TRIAL:
        assert result["decisions"] == jobs.TRIAL
    else:
        assert 150 <= result["seconds"] <= 150 * jobs.SPARE


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "none"),
        ({"hjbpinn": {"lost": 0.06}}, "shortfall"),
        ({"hjbpinn": {"arrived": 94, "seconds": 400}}, "time, goal"),
        ({"lqr": {"lost": 0.03}}, "beat LQR"),
        ({"ppo": {"lost": 0.03}}, "beat PPO"),
        ({"ppo": None}, "beat PPO"),
        ({"hjbpinn": None}, "failed"),
    ],
)
def test_the_command_writes_its_table_and_then_fails_on_a_miss(
    changes, verdict, tmp_path, monkeypatch
):
    best, top, given = np.array(optimum.read(PLANAR)["returns"]), Variant(PLANAR).top, {}

    def outcome(job):
        method = job.function.partition(":")[2]
        given[method] = job.arguments
        if (change := changes.get(method, {})) is None:
            return Outcome(job, {}, "boom")
        made = {"lost": 0.04 if method == "hjbpinn" else 0.5, "arrived": 95, "seconds": 42} | change
        returns, arrived = best - made["lost"] * (top - best), np.arange(100) < made["arrived"]
        return Outcome(job, made | {"returns": returns, "arrived": arrived})

    monkeypatch.setattr(command, "run", lambda jobs, _: [outcome(job) for job in jobs])
    argv = ["--variants", PLANAR, "--seeds", "2", "--out", str(tmp_path)]
    if verdict == "none":
        command.main(argv)
        assert given["ppo"] == {"name": PLANAR, "seed": 2, "seconds": 42}
    else:
        with pytest.raises(SystemExit, match="a target was missed"):
            command.main(argv)
    lines = (tmp_path / "larger.md").read_text(encoding="utf-8").splitlines()
    (ours,) = (line for line in lines if "| HJBPINN, seed 2 |" in line)
    assert ours.endswith(f"| {verdict} |")


@pytest.mark.accept
@pytest.mark.parametrize("name", NAMES)
def test_the_kept_optimum_is_that_of_the_envs_own_steps(name):
    variant, count = Variant(name), 4
    problem, starts = variant.problem, variant.starts[:count]
    every_step = Shooting(variant.system, problem.dt * np.arange(problem.steps + 1), warm=True)
    plans = [every_step.solve(plan) for plan in map(Optimiser(variant).solve, starts)]
    values = [plan.value for plan in plans]
    gap = shortfall(optimum.read(name)["returns"][:count], values, variant.top)
    assert abs(gap) < 0.003

    # With no feedback the rounding errors grow, so LQR takes over once the hard part is done.
    lqr = SaturatedLQR(variant.system)

    def replay(x, t):
        planned = np.array([plan.u[round(t / problem.dt)] for plan in plans])
        return planned if t < 1.8 else lqr.predict(x)[0]

    steps, rng = range(problem.steps), np.random.default_rng(0)
    *_, (_, runs) = rollout(problem, replay, starts, problem.dt, steps, rng)
    played = runs.totals[:, 2]
    assert abs(shortfall(played, values, variant.top)) < 0.003
