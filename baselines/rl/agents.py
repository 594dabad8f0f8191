"""stable-baselines3's PPO and A2C, with the calls of the other agents and every fair advantage."""

import math
import time
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import ConstantSchedule
from stable_baselines3.common.vec_env import VecNormalize

from baselines.rl.callbacks import Callbacks
from baselines.rl.isolation import isolated
from baselines.rl.settings import Settings
from baselines.rl.vec_env import TrainingEnv, decode, observe
from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array, configure, whole
from ctrl_envs.common.deadline import ceilings
from ctrl_envs.common.progress import ProgressBar
from ctrl_envs.controller import query
from ctrl_envs.envs import ProblemLike, as_env, as_problem
from ctrl_envs.files import File, describe, intact, loader, read_agent, write_archive
from ctrl_envs.scoring import Validation, validate

DECISIONS_PER_STATE = 1_000_000  # the default budget, for each coordinate of the state
CHECKS = 25  # validations in a run, besides some early ones for problems that are solved at once
FIRST_CHECK = 2**15  # decisions
INTERVAL = 0.6  # the default, in the survey's time steps
LIFE = 2.5  # of an exploring episode, in units of 1/ρ
MAX_STRETCH = 4


class ModelFreeAgent(ABC):
    """An agent that learns from simulated steps alone, and never evaluates f or r to act.

    Args:
        env: An env id, an env or a `Problem`.
        seed: Makes training repeatable. The global generators are left as they were.
        settings: See `Settings`.

    Attributes:
        model: The stable-baselines3 algorithm.
        interval: The time for which an action is held.
    """

    defaults: ClassVar[dict[str, Any]] = {}

    def __init__(self, env: ProblemLike, *, seed: int | None = None, **settings: Any) -> None:
        self.env, self.settings = as_env(env), configure(Settings, self.defaults | settings)
        self.problem = problem = as_problem(self.env)
        self.observation_space = problem.domain.space()
        self.action_space = problem.control_set.space()
        self.seed = None if seed is None else whole("seed", seed, 0)
        self._rng, self._survey = np.random.default_rng(self.seed), Survey(problem)
        chosen, natural = self.settings, INTERVAL * self._survey.h
        repeat = max(round((chosen.interval or natural) / problem.dt), 1)

        # A held action is one Runge–Kutta step, so holding it longer costs nothing to simulate.
        self.interval, self._identity = repeat * problem.dt, describe(self.env, self._survey)
        start, duration = problem.start, problem.duration
        if chosen.explore:
            start, duration = self._survey.births, LIFE * self._survey.memory
        training = problem.variant(
            dt=self.interval, start=start, duration=max(duration, self.interval)
        )
        gamma = math.exp(-training.dt / self._survey.memory)
        # Shorter holds get longer rollouts from fewer envs, so that a rollout still spans a trace.
        stretch = min(max(round(natural / training.dt), 1), MAX_STRETCH, chosen.envs)
        batch = TrainingEnv(training, chosen.envs // stretch)
        self._features = batch.features
        self._scaled = VecNormalize(
            batch, norm_obs=False, gamma=gamma, clip_reward=math.inf, epsilon=1e-30
        )
        with isolated(seed := self._draw_seed()):
            self.model = self._algorithm(
                policy="MlpPolicy",
                env=self._scaled,
                learning_rate=chosen.learning_rate,
                n_steps=chosen.steps * stretch,
                gamma=gamma,
                gae_lambda=math.exp(-training.dt / (chosen.trace * natural)),
                ent_coef=chosen.entropy,
                policy_kwargs={
                    "net_arch": [chosen.width] * 3,
                    "activation_fn": torch.nn.ReLU,
                    "optimizer_kwargs": {"fused": True, "eps": 1e-5},
                },
                device="cpu",
            )
            batch.seed(seed)
        self.model.set_logger(Logger(None, []))
        self.num_timesteps = 0

    @abstractmethod
    def _algorithm(self, **shared: Any) -> OnPolicyAlgorithm: ...

    @property
    def simulated_steps(self) -> int:
        """How many decisions it has learned from. Each was simulated as one step."""
        return self.num_timesteps

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        *,
        progress_bar: bool | None = None,
        time_limit: float | None = None,
    ) -> Self:
        """Train, and keep the policy that validated best. A perfect one ends training early.

        Args:
            total_timesteps: Decisions to learn from, rounded up to whole rollouts. By default,
                a million for each coordinate of the state.
            callback: stable-baselines3 callbacks. They see `model`, with this agent's `predict`
                and `save`.
            progress_bar: By default, shown in a terminal or a notebook.
            time_limit: A ceiling in seconds.
        """
        limit, deadline = ceilings(total_timesteps, time_limit)
        self.problem.verify()
        budget = DECISIONS_PER_STATE * self.problem.domain.size if limit == math.inf else int(limit)
        model, settings = self.model, self.settings
        rollout, before = model.n_envs * model.n_steps, self.num_timesteps
        best, weights, due = self._validate(), self._weights(), FIRST_CHECK

        def review() -> None:
            nonlocal best, weights
            if (verdict := self._validate()).score >= best.score:
                best, weights = verdict, self._weights()

        def carry_on(*_: Any) -> bool:
            nonlocal due
            done = model.num_timesteps
            self.num_timesteps = before + done
            # As of the rollout's start: SB3 takes its end, so the last would teach nothing.
            left = 1 - (done - 1) // rollout * rollout / budget
            model.lr_schedule = ConstantSchedule(left * settings.learning_rate)
            model.ent_coef = left * settings.entropy
            if done > due:
                due = done + min(done, max(budget // CHECKS, FIRST_CHECK))
                review()
            if done % rollout == 0:
                bar.show(done, max(budget - done, 0), {"return": best.score})
            return not best.perfect and time.monotonic() < deadline

        callbacks = Callbacks(self, carry_on, callback)
        with isolated(self._draw_seed()), ProgressBar(progress_bar, budget, "decision") as bar:
            try:
                model.learn(budget, callbacks, log_interval=None)  # type: ignore[arg-type]
                review()
            finally:  # also after Ctrl-C or divergence
                self._set_weights(weights)
        return self

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        dt: float | None = None,
    ) -> tuple[Array, Any]:
        """The policy's likeliest action, held for as long as in training if `state` is passed back.

        The state is the action and the steps that it has left. Without it, each call decides anew.
        `dt` is the time between calls, by default the problem's.
        """
        repeat = max(round(self.interval / (dt or self.problem.dt)), 1)
        action, left = state or (0, 0)
        due = np.logical_or(left == 0, False if episode_start is None else episode_start)
        if due.any():
            fresh = np.asarray(query(self.problem, observation, self._decide, True))
            action = fresh if due.all() else np.where(due, fresh.T, np.transpose(action)).T
        return np.array(action), (action, np.where(due, repeat, left) - 1)

    def control(self, x: Any) -> Array:
        """The control that the policy chooses at x, in the problem's units."""
        return query(self.problem, x, self._act, True)

    def value(self, x: Any) -> Array:
        """The critic's estimate of the discounted return, under the policy's exploring form."""

        def critic(x: Array) -> Array:
            with torch.no_grad():
                v = self.model.policy.predict_values(torch.from_numpy(observe(self._features, x)))
            return v.numpy()[:, 0] * np.sqrt(self._scaled.ret_rms.var)

        return self.problem.sign * query(self.problem, x, critic, False)

    def save(self, path: File) -> None:
        """Write the networks and the settings, with no pickle. A name with no suffix gets .zip."""
        self.problem.verify(strict=False)
        interval = (
            self.settings.interval or INTERVAL * self._survey.h
        )  # whatever later defaults are
        contents = {
            "problem": self._identity,
            "arguments": {"seed": self.seed, **asdict(self.settings), "interval": interval},
            "weights": self._weights(),
            "num_timesteps": self.num_timesteps,
            "rng": self._rng.bit_generator.state,
        }
        write_archive(path, type(self).__name__, contents)

    @loader
    def load(cls, path: File, env: ProblemLike | None = None) -> Self:
        """Read a saved agent. `env` is needed for your own `Problem`."""
        saved, env = read_agent(path, cls.__name__, env)
        with intact(path):
            agent = cls(env, **saved["arguments"])
            agent._set_weights(saved["weights"])
            agent.num_timesteps = saved["num_timesteps"]
            agent._rng.bit_generator.state = saved["rng"]
        return agent

    def _decide(self, x: Array) -> Array:
        actions, _ = self.model.predict(observe(self._features, x), deterministic=True)
        return decode(self.problem, actions)

    def _act(self, x: Array, dt: float | None = None) -> Array:
        return self.problem.control_set.from_actions(self._decide(x), (len(x),))

    def _validate(self) -> Validation:
        holds = self.interval > self.problem.dt
        return validate(self._survey, self._act, self.interval if holds else None)

    def _weights(self) -> dict[str, Any]:
        """The networks, and the scale of reward in which the critic speaks."""
        networks = {k: v.numpy().copy() for k, v in self.model.policy.state_dict().items()}
        return {
            "networks": networks,
            "scale": {k: float(v) for k, v in vars(self._scaled.ret_rms).items()},
        }

    def _set_weights(self, weights: dict[str, Any]) -> None:
        self.model.policy.load_state_dict(
            {k: torch.tensor(v) for k, v in weights["networks"].items()}
        )
        for name in ("mean", "var", "count"):
            setattr(self._scaled.ret_rms, name, weights["scale"][name])

    def _draw_seed(self) -> int:
        return int(self._rng.integers(2**31))


class PPOAgent(ModelFreeAgent):
    """Proximal policy optimisation."""

    implementation: ClassVar[Any] = PPO  # or another with its arguments

    def _algorithm(self, **shared: Any) -> OnPolicyAlgorithm:
        rollout = shared["env"].num_envs * shared["n_steps"]
        return self.implementation(**shared, batch_size=min(rollout, 1024), n_epochs=4)


class A2CAgent(ModelFreeAgent):
    """Advantage actor-critic."""

    # With less entropy it settles on doing nothing before its critic has learned better.
    defaults: ClassVar[dict[str, Any]] = {
        "envs": 64,
        "steps": 16,
        "learning_rate": 2.5e-3,
        "entropy": 0.2,
    }

    def _algorithm(self, **shared: Any) -> OnPolicyAlgorithm:
        return A2C(**shared, use_rms_prop=False, normalize_advantage=True)
