"""The agent's contract with its callers and with stable-baselines3."""

import copy
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CheckpointCallback,
    EvalCallback,
    ProgressBarCallback,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ctrl_envs import ControlEnv, Interval, evaluate
from pinn_agent import HJBPINN, Tuning
from pinn_agent.training import Schedule, Stage
from tests.support import lq, lq_gain

pytestmark = pytest.mark.usefixtures("unchecked")

PENDULUM = "Pendulum-CT-v0"
ROUND, CHECK_EVERY = Tuning.walks * Tuning.batches, Tuning.check_every
FIRST_CHECK = CHECK_EVERY * ROUND
STATES = np.random.default_rng(0).uniform(-3, 3, (20, 2))


def small(env=PENDULUM, **arguments):
    return HJBPINN(env, **{"seed": 0, "width": 16, "depth": 2} | arguments)


def coarse(**options):
    return gym.make(PENDULUM, dt=0.02, **options)


def test_angles_are_periodic_before_and_after_training(pendulum):
    x = [[np.pi, 1], [-np.pi, 1], [7 * np.pi, 1]]
    for agent in (small(), pendulum):
        assert np.ptp(agent.value(x)) < 1e-12
        assert np.ptp(agent.predict(x)[0]) == 0


def test_v_stays_within_what_the_rewards_allow(pendulum):
    v = pendulum.value(pendulum.problem.domain.sample(np.random.default_rng(0), 20_000))
    assert -0.13 < v.min() < v.max() < 2.02  # r lies in [-0.04, 1] and ρ is 0.5


def test_everything_works_in_inference_mode():
    with torch.inference_mode():
        agent = small().learn(5)
        agent.predict([0, 1])
    assert_array_equal(agent.learn(5).value(STATES), small().learn(10).value(STATES))


def test_the_seed_decides_the_run():
    first, again, other = (small(seed=seed).learn(40).value(STATES) for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Monitor(gym.wrappers.RepeatAction(coarse(), 2)), "RepeatAction"),
        (lambda: VecNormalize(DummyVecEnv([coarse])), "VecNormalize"),
        (lambda: DummyVecEnv([lambda: gym.wrappers.ClipReward(coarse(), 0, 1)]), "ClipReward"),
    ],
)
def test_wrappers_are_found_at_any_depth(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HJBPINN(make())


@pytest.mark.parametrize(
    "arguments",
    [{"width": 10**9}, {"depth": 1}, {"learning_rate": 0}, {"device": "cuda:99"}, {"dt": 0.01}],
)
def test_bad_settings_are_named(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        small(**arguments)


def test_sb3_callbacks_and_evaluation(tmp_path, monkeypatch):
    agent = small(DummyVecEnv([lambda: Monitor(coarse())]))
    evaluation = EvalCallback(
        Monitor(coarse()), n_eval_episodes=1, eval_freq=25, best_model_save_path=tmp_path, verbose=0
    )
    callbacks = [CheckpointCallback(20, tmp_path), evaluation, ProgressBarCallback()]
    assert isinstance(agent.learn(50, callbacks), BaseAlgorithm)
    assert HJBPINN.load(tmp_path / "rl_model_40_steps.zip").num_timesteps == 40
    assert HJBPINN.load(tmp_path / "best_model").num_timesteps in (25, 50)
    monkeypatch.setattr(ControlEnv, "step", None)  # training never steps the env
    assert agent.learn(5, reset_num_timesteps=False).num_timesteps == 55
    assert agent.learn(5).num_timesteps == 5


def test_a_callback_or_the_clock_stops_training():
    assert small().learn(callback=lambda local, _: local["done"] < 7).num_timesteps == 7
    assert not small().learn(time_limit=1e-9).finished


def test_ctrl_c_leaves_a_usable_agent(tmp_path):
    def interrupt(local, _):
        if local["done"] == 50:
            raise KeyboardInterrupt
        return True

    agent = small()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(callback=interrupt)
    agent.save(tmp_path / "agent")
    resumed = HJBPINN.load(tmp_path / "agent").learn(20)
    assert_array_equal(resumed.value(STATES), small().learn(70).value(STATES))


@pytest.mark.parametrize("ruin", [-1, np.nan])
def test_the_best_network_outlives_a_relapse(ruin):
    agent = HJBPINN(PENDULUM, seed=0).learn(FIRST_CHECK)
    good = agent.value(STATES)
    for network in (agent._trainer.network, agent._trainer.average):
        network.trained()[-1][...] *= ruin
    try:
        agent.learn(1)
    except ValueError, FloatingPointError:
        assert np.isnan(ruin)
    assert_array_equal(agent.value(STATES), good)


def test_a_step_that_overflows_is_reported_and_undone(monkeypatch):
    agent = HJBPINN(PENDULUM, seed=0)
    optimiser = agent._trainer.optimiser
    sound = optimiser.direction
    monkeypatch.setattr(optimiser, "direction", lambda *a: sound(*a) * (np.nan if a[2] > 3 else 1))
    with pytest.raises(FloatingPointError, match="diverged"):
        agent.learn(10)
    assert_array_equal(agent.value(STATES), HJBPINN(PENDULUM, seed=0).learn(3).value(STATES))


def test_the_schedule_waits_for_a_plateau_and_ends_at_zero_viscosity():
    def run(score):
        schedule, noises = Schedule(Tuning(), effort=2, detail=1), []
        for stage in (Stage.EXPLORE, Stage.ANNEAL):
            schedule.enter(stage)
            while schedule.rounds < schedule.ends:
                noises.append(schedule.warmth)
                schedule.rounds += 1
                if stage is Stage.EXPLORE and schedule.rounds % CHECK_EVERY == 0:
                    schedule.observe(score(schedule.rounds), 0.5, perfect=False)
        assert noises == sorted(noises, reverse=True)
        assert noises[0] > noises[-10] == 0
        return schedule.began, schedule.rounds

    assert run(lambda rounds: 0) == (60, 220)
    assert run(lambda rounds: min(rounds, 40)) == (80, 240)
    assert run(lambda rounds: rounds) == (100, 260)


def test_tensorboard_shows_the_run_and_continues_it(tmp_path):
    small(tensorboard_log=tmp_path / "runs").learn(FIRST_CHECK).save(tmp_path / "agent")
    HJBPINN.load(tmp_path / "agent").learn(2 * ROUND, reset_num_timesteps=False)
    (run,) = (tmp_path / "runs").iterdir()
    events = EventAccumulator(str(run)).Reload()
    assert set(events.Tags()["images"]) == {"maps/value", "maps/control", "maps/residual"}
    assert [event.step for event in events.Scalars("validation/return")] == [FIRST_CHECK]
    steps = [ROUND * (k + 1) for k in range(CHECK_EVERY + 2)]
    for tag in ("loss/total", "loss/integral_residual", "train/epsilon", "train/delta"):
        assert [event.step for event in events.Scalars(tag)] == steps


@pytest.mark.parametrize("terminal", [False, True])
def test_the_progress_bar_shows_only_in_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    small().learn(40)
    assert ("40/40" in capsys.readouterr().err) == terminal


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: gym.make_vec(PENDULUM, 2, **options),
        lambda **options: gym.make_vec(PENDULUM, 2, "sync", **options),
        lambda **options: make_vec_env(PENDULUM, 2, env_kwargs=options),
    ],
)
def test_a_vector_env_stands_for_its_problem(make):
    env = make(dt=0.01, max_episode_steps=10)
    assert_allclose(evaluate(small(env).learn(5), env, 2).durations, 0.1)


def test_a_vector_of_different_problems_is_refused():
    with pytest.raises(ValueError, match="one problem"):
        small(DummyVecEnv([coarse, lambda: coarse(mass=2)]))


@pytest.mark.accept
def test_training_after_a_move_to_harder_starts_is_kept():
    agent = HJBPINN(coarse(start=[(-0.05, 0.05)] * 2), seed=0).learn(FIRST_CHECK)
    agent.set_env(coarse())
    before = agent.value(STATES)
    assert (agent.learn(3 * FIRST_CHECK).value(STATES) != before).all()


def test_the_habits_of_stable_baselines3(tmp_path, capsys):
    agent = HJBPINN("MlpPolicy", coarse(), seed=0, width=16, depth=2, tensorboard_log=tmp_path)
    agent.learn(40).save(tmp_path / "a")
    assert_array_equal(agent.policy.predict(STATES)[0], agent.predict(STATES)[0])
    assert_array_equal(copy.deepcopy(agent).learn(5).value(STATES), agent.learn(5).value(STATES))
    objects = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "tensorboard_log": None}
    how = {"custom_objects": objects, "force_reset": False, "print_system_info": True}
    loaded = HJBPINN.load(tmp_path / "a", **how)
    assert (loaded.tensorboard_log, loaded.learning_rate) == (None, agent.learning_rate)
    assert "PyTorch" in capsys.readouterr().out
    with pytest.raises(ValueError, match="CnnPolicy"):
        HJBPINN("CnnPolicy", coarse())


def test_a_round_is_a_rollout_to_callbacks():
    events = []

    class Recorder(BaseCallback):
        def _on_rollout_start(self):
            events.append(("start", self.model.num_timesteps))

        def _on_rollout_end(self):
            events.append(("end", self.model.num_timesteps))

        def _on_step(self):
            return True

    small().learn(ROUND + 5, Recorder())
    assert events == [("start", 0), ("end", ROUND), ("start", ROUND), ("end", ROUND + 5)]


@pytest.mark.parametrize(
    "make",
    [
        lambda make: SubprocVecEnv([make], "fork"),
        lambda make: SubprocVecEnv([make] * 2, "fork"),
        lambda make: gym.vector.AsyncVectorEnv([make] * 2, context="fork"),
    ],
)
def test_envs_in_other_processes_are_understood_or_refused(make):
    with closing(make(lambda: coarse(mass=2, max_episode_steps=10))) as env:
        agent = small(env).learn(5)
        assert agent.problem.f(np.zeros((1, 2)), np.ones((1, 1)))[0, 1] == 1.5
        assert_allclose(evaluate(agent, env, 2).durations, 0.2)
    for inner, message in (
        (lambda: gym.wrappers.ClipReward(coarse(), 0, 1), "ClipReward"),
        (lambda: gym.make("Pendulum-v1"), "does not expose"),
    ):
        with closing(make(inner)) as env, pytest.raises((TypeError, ValueError), match=message):
            small(env)


@pytest.mark.parametrize("name", ["step", "reset", "f", "r"])
def test_an_override_that_training_would_not_see_is_refused(name):
    def override(self, *arguments, **keywords):
        return getattr(ControlEnv, name)(self, *arguments, **keywords)

    (patched := ControlEnv(PENDULUM)).__dict__[name] = lambda *_: None
    for env in (type("Flipped", (ControlEnv,), {name: override})(PENDULUM), patched):
        with pytest.raises(ValueError, match=f"override of {name}"):
            small(env)
    assert small(type("Named", (ControlEnv,), {"render": override})(PENDULUM))


def test_beyond_an_open_edge_v_is_refused_and_a_loop_still_gets_a_control():
    agent = small(lq(states=[Interval(-1, 1, "open")], controls=[Interval(-5, 5)])).learn()
    assert agent.value([1.5]) == pytest.approx(lq_gain() * 1.5**2, rel=1e-3)
    for call in (agent.value, agent.gradient, agent.residual):
        for x in (np.array([5.0]), [[0], [-5]]):
            with pytest.raises(ValueError, match="beyond the padded box"):
                call(x)
    with pytest.warns(UserWarning, match="beyond the padded box") as caught:
        controls = [agent.control(np.array([5.0])), agent.predict([5])[0], agent.control([2])]
    assert len(caught) == 1
    assert_allclose(controls, -2 * lq_gain(), rtol=1e-3)
