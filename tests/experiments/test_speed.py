import json

import pytest

from experiments.accuracy import scores as targets
from experiments.runner import training
from experiments.runner.report import markdown
from experiments.runner.training import Stopwatch
from experiments.speed import arrival, race, timing
from experiments.speed.arrival import LIMIT, Race
from experiments.speed.table import Row, rows_of


class Clock:
    """Stands in for the time module, and moves only when told to."""

    now = 0.0

    def perf_counter(self):
        return self.now

    def spend(self, seconds):
        self.now += seconds


class Learner:
    """Each update takes a sixteenth of a second, which floats add exactly."""

    def __init__(self, clock):
        self.clock, self.trained = clock, 0

    def learn(self, budget, callback):
        for _ in range(budget):
            self.clock.spend(1 / 16)
            self.trained += 1 / 16
            if not callback():
                return


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (training, timing):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(("agent", "building"), [("HJBPINN", 8), ("sbx PPO", 0)])
def test_only_our_first_run_pays_for_building_the_problem(clock, monkeypatch, agent, building):
    course = arrival.COURSES["pendulum"]._replace(make=lambda: clock.spend(8))
    monkeypatch.setitem(arrival.COURSES, "pendulum", course)
    monkeypatch.setattr(arrival, "agent_class", lambda _: lambda env, seed: Learner(clock))
    monkeypatch.setattr(arrival, "budget_of", lambda *_: 100)
    assert arrival.replay(agent, "pendulum", 0, calls=32) == building + 2


@pytest.mark.parametrize("budget", [10**6, 100], ids=["one schedule", "several"])
def test_the_race_stops_soon_after_arrival_and_leaves_scoring_out(clock, budget):
    learner = Learner(clock)

    def arrived():
        clock.spend(1000)
        return learner.trained >= 20

    seconds = Race(Stopwatch(), arrived).run(learner, budget)
    assert seconds == learner.trained
    assert 20 <= seconds <= 20 * arrival.SPACING + 1 / 16
    assert clock.now < 60 * 1000  # it looked far less often than it was called


def test_a_run_that_arrives_too_late_counts_as_ten_minutes(clock):
    learner = Learner(clock)
    assert Race(Stopwatch(), lambda: learner.trained > 601).run(learner, 1000) == 600
    assert learner.trained == 600


def test_a_screen_alone_is_no_arrival(monkeypatch):
    real_evaluate, steps = arrival.evaluate, []

    def evaluate(agent, env, episodes, seed):
        """Perfect at once on the screen, and in the real env only at the third try."""
        steps.append(env.unwrapped.dt)
        result = real_evaluate(agent, env.unwrapped.problem.lasting(1), 1, seed)
        result.returns[:] = 5 * (steps[-1] > 0.001 or steps.count(0.001) == 3)
        return result

    monkeypatch.setattr(arrival, "evaluate", evaluate)
    result = arrival.time_to_mark("SB3 PPO", "cart-pole", 0, 5000)
    assert steps == [steps[0], 0.001] * 3
    assert 0 < result["seconds"] < LIMIT


def test_the_target_is_set_against_the_faster_peers_median():
    times = {"HJBPINN": (1, 2, 9), "SB3 PPO": (3, LIMIT, LIMIT), "sbx PPO": (7, 8, LIMIT)}
    runs = {
        agent: [{"seconds": s, "peak_mb": 300, "cores": 0.5 if s == 9 else 1} for s in seconds]
        for agent, seconds in times.items()
    }
    slower, faster = (row.cells() for row in race.summarise("swing-up", 3000, runs))
    assert (slower["times as fast"], slower["target"]) == ("300", "")
    assert (faster["times as fast"], faster["target"]) == ("4.0", "5, missed")
    assert slower["peer"] == "SB3 PPO (3.00 s to 600 s; 2 never arrived)"
    assert faster["ours"] == "2.00 s (1.00 s to 9.00 s; 1 shared a core)"


@pytest.mark.parametrize(("sb3", "peer", "ratio"), [(5, "SB3", "0.50"), (50, "sbx", "2.0")])
def test_a_first_run_is_set_against_whichever_peer_would_then_be_faster(sb3, peer, ratio):
    warm, cold = (
        {agent: [{"seconds": seconds, "peak_mb": 300}] for agent, seconds in times.items()}
        for times in ({"HJBPINN": 1, "SB3 PPO": sb3, "sbx PPO": 2}, {"HJBPINN": 10, "sbx PPO": 20})
    )
    row = race.first_run("swing-up", warm, cold).cells()
    assert (row["peer"][:3], row["times as fast"]) == (peer, ratio)


def test_a_call_is_set_beside_its_fastest_peer_without_its_first_run(clock):
    costs = iter([100, *[0.03] * 100])
    peers = {"slow": lambda: clock.spend(0.9), "quick": lambda: clock.spend(0.06)}
    rows = timing.compare("call", "x", lambda: clock.spend(next(costs)), peers, tail=True)
    assert [row.peer for row in rows] == ["quick", "quick"]
    assert [(row.ours, row.theirs) for row in rows] == [pytest.approx((0.03, 0.06))] * 2


def test_rows_come_through_json_into_the_table():
    rows = [Row("predict", "x", 8e-6, "PPO", 1.2e-3, 5, (0.25, 310)), Row("check", "y", 1.5)]
    cells = [row.cells() for row in rows_of([json.loads(json.dumps({"rows": rows}))])]
    assert markdown(cells).splitlines()[2:] == [
        "| predict | x | 8.00 µs | PPO | 1.20 ms | 150 | 5 | 0.25 / 310 |",
        "| check | y | 1.50 s |  |  |  |  |  |",
    ]


@pytest.mark.parametrize(
    ("scores", "by_interval", "missed"),
    [
        ((96, 100, 101), (99, 100), ""),
        ((99, 99, 120), (99, 100), "score"),
        ((94, 100, 101), (96, 100), "worst seed, interval"),
    ],
)
def test_final_quality_names_what_it_misses(scores, by_interval, missed):
    rest = {"seconds": 99, "peak_mb": 300, "by_interval": by_interval}
    runs = [{"score": score} | rest for score in scores]
    assert targets.summarise(targets.Target("task", 100, 1), runs)["missed"] == missed
