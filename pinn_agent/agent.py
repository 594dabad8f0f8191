"""The solver as a stable-baselines3 algorithm."""

import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from stable_baselines3.common import logger
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import get_system_info
from threadpoolctl import threadpool_limits

from ctrl_envs import GreedyController
from ctrl_envs.analysis import Survey
from ctrl_envs.common import positive, whole
from ctrl_envs.common.atomic import replacing
from ctrl_envs.common.deadline import ceilings, until
from ctrl_envs.common.progress import ProgressBar
from ctrl_envs.drawing.maps import maps
from ctrl_envs.envs import ProblemLike, as_env, as_problem
from ctrl_envs.files import File, check_same, describe, intact, loader, read_agent, write_archive
from ctrl_envs.verdict import Advice

from .arrays import warm_blas
from .devices import checked_device, faster_device
from .integral import IntegralTrainer
from .migration import agent_from_1, renamed, upgraded, with_clock
from .networks import ValueNetwork, Weights
from .pointwise import CollocationTrainer
from .settings import choose_settings, from_json
from .training import Trainer

KIND = "HJBPINN"
TRAINERS: dict[str, Any] = {"integral": IntegralTrainer, "collocation": CollocationTrainer}
MAPS_EVERY = 100  # rounds
FOLLOW_EVERY = 8  # updates between the copies that callbacks see
GRACE = 0.04  # of a time limit, by which the last validation and the check may overrun it
UNFINISHED = "it was stopped before the end of its schedule. Call learn() to carry on"
UNCHECKED = "HJBPINN finished with no time left to check it. Read converged to do so"


class HJBPINN(GreedyController, BaseAlgorithm):
    """Trains a network to the viscosity solution of the HJB equation, and acts greedily on it.

    Args:
        policy: "MlpPolicy", as in stable-baselines3. It may be left out, and the env come first.
        env: An env id, an env or a `Problem`. Its f and r are used; it is never stepped.
        seed: Makes training repeatable. No global generator is read or changed.
        tensorboard_log: A folder for TensorBoard's logs.
        verbose: 1 prints the logged numbers too.
        device: Where to train. "auto" times the CPU against any CUDA GPU. Acting is on the CPU.
        settings: `method`, `epsilon`, `network` and their sizes; see `Settings`, and
            `CollocationSettings` for `method="collocation"`.
    """

    policy: ValueNetwork  # type: ignore[assignment]
    _trainer: Any = None
    _published: list[bytes] | None
    _uncounted = 0

    def __init__(
        self,
        policy: Any = None,
        env: ProblemLike = None,
        *,
        seed: int | None = None,
        tensorboard_log: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        device: torch.device | str = "auto",
        **settings: Any,
    ) -> None:
        if env is not None and policy not in (None, "MlpPolicy"):
            raise ValueError(f'the only policy is "MlpPolicy", got {policy!r}; see network=')
        env = as_env(policy if env is None else env)
        self.survey = Survey(as_problem(env))
        self.settings = choose_settings(self.survey.problem.domain.size, settings)
        BaseAlgorithm.__init__(
            self,
            policy=None,  # type: ignore[arg-type]
            env=env,
            learning_rate=self.settings.learning_rate,
            tensorboard_log=None if tensorboard_log is None else os.fspath(tensorboard_log),
            verbose=verbose,
            device=checked_device("cpu" if device == "auto" else device),
            seed=None if seed is None else whole("seed", seed, 0),
        )
        self._identity = describe(env, self.survey)
        if device == "auto":
            self.device = faster_device(self._new_trainer)
        self._setup_model()
        self.set_random_seed(self.seed)

    def _new_trainer(self, device: torch.device) -> Trainer:
        return TRAINERS[self.settings.method](self.survey, self.settings, self.seed, device)

    def _setup_model(self) -> None:
        survey, tuning = self.survey, self.settings.tuning
        self._trainer = self._new_trainer(self.device)
        # The acting copy is float64, so that an answer does not depend on the batch it came in.
        self.policy = policy = ValueNetwork(survey, self.settings, "cpu", torch.float64)
        policy.predict = GreedyController(survey, policy, tuning).predict  # type: ignore[assignment]
        GreedyController.__init__(self, survey, policy, tuning)
        self.viscosity = self._trainer.epsilon if self._trainer.viscous else 0.0
        self._validations: list[list[float]] = []  # the updates before each, and its return
        self._publish(self._trainer.network)

    def _publish(self, source: ValueNetwork | Weights) -> None:
        """Give the policy these weights, and note them, so as to know a user's changes to it."""
        self._published = None
        self.policy.set_weights(source) if isinstance(source, dict) else self.policy.follow(source)
        self._published = self.policy.contents()

    def _heed_policy(self) -> None:
        """If the user has changed the policy's weights, training carries on from those."""
        if self._published not in (None, now := self.policy.contents()):
            self._trainer.adopt(self.policy.weights())
            self._published = now

    @property
    def num_timesteps(self) -> int:
        """Counted by the trainer, so that no interruption can come between the two."""
        return self._uncounted + (self._trainer.checkpoint.updates if self._trainer else 0)

    @num_timesteps.setter
    def num_timesteps(self, count: int) -> None:
        self._uncounted += count - self.num_timesteps

    @property
    def epsilon(self) -> float:
        """The present viscosity, in the units that `Settings.epsilon` describes."""
        return self._trainer.epsilon

    @property
    def simulated_steps(self) -> int:
        """How many steps of the dynamics the network has learned from."""
        return self._trainer.checkpoint.samples

    @property
    def finished(self) -> bool:
        """Whether training has run its whole schedule, rather than stopping on a limit."""
        return self._trainer.checkpoint.finished

    @property
    def converged(self) -> bool:
        """Whether it has, and `check()` passes. That is run once for each state of the weights."""
        return self.finished and self.check().ok

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str = KIND,
        reset_num_timesteps: bool = True,
        progress_bar: bool | None = None,
        time_limit: float | None = None,
    ) -> Self:
        """Train, and keep the network that validated best. Warn unless it has converged.

        A run that was stopped early carries on exactly where it left off. After a finished run,
        the schedule starts again from the trained network.

        Args:
            total_timesteps: A ceiling on this call's optimiser updates.
            callback: stable-baselines3 callbacks, called after each update.
            log_interval: Rounds between logs; validations are always logged. None logs nothing.
            tb_log_name: The run's name in TensorBoard.
            reset_num_timesteps: False continues the count and the TensorBoard run.
            progress_bar: By default, shown in a terminal or a notebook.
            time_limit: A ceiling in seconds.
        """
        trainer = self._trainer
        limit, deadline = ceilings(total_timesteps, time_limit)
        overdue = deadline + GRACE * (time_limit or 0)
        log_interval = None if log_interval is None else whole("log_interval", log_interval)
        self.problem.verify()
        self._heed_policy()
        if self.finished and limit:
            trainer.restart()
        began, done, rolling = trainer.checkpoint.updates, 0, False
        expected = trainer.updates_left if total_timesteps is None else int(limit)
        how = expected, callback, reset_num_timesteps, tb_log_name
        total_timesteps, callback = self._setup_learn(*how)
        bar = ProgressBar(progress_bar, min(expected, trainer.updates_left), "update")
        # Matrices this small gain nothing from BLAS threads, and crawl when those must compete.
        with threadpool_limits(1, "blas"), bar:
            warm_blas()
            try:
                callback.on_training_start(locals(), globals())
                while not self.finished and done < limit and time.monotonic() < deadline:
                    if not rolling:
                        callback.on_rollout_start()
                    rolling, metrics = True, trainer.update(deadline)
                    if metrics is None:
                        break
                    if trainer.checkpoint.taken % FOLLOW_EVERY == 0:
                        self._heed_policy()
                        self._publish(trainer.current())
                    done += 1
                    callback.update_locals(locals())
                    going = callback.on_step()
                    if metrics:
                        rolling = False
                        callback.on_rollout_end()
                        if (score := metrics.get("validation/return")) is not None:
                            self._validations.append([trainer.checkpoint.updates, score])
                        notes = {"ε": metrics["train/epsilon"], "return": score}
                        bar.show(done, int(min(trainer.updates_left, limit - done)), notes)
                        self._log(metrics, log_interval)
                    if not going:
                        break
                if rolling:
                    callback.on_rollout_end()
                bar.show(done, 0, {})
            except BaseException:  # such as Ctrl-C
                trainer.recover()
                raise
            finally:
                self._heed_policy()
                if trainer.checkpoint.updates > began or self._published is None:
                    self._publish(trainer.result(overdue))
        if log_interval:
            if time.monotonic() < deadline:
                self._record_maps()
            self.dump_logs()
        callback.on_training_end()
        complaint = UNCHECKED
        with until(overdue):
            complaint = "" if self.converged else f"HJBPINN has not converged: {self._fault()}"
        if complaint:
            warnings.warn(complaint, RuntimeWarning, stacklevel=2)
        return self

    def _fault(self) -> str:
        return (
            f"{self.check().failures[0].text}. check() says more" if self.finished else UNFINISHED
        )

    def _version(self) -> Any:
        return self.policy.contents(), self.policy.ansatz, self._trainer.checkpoint.updates

    def _advise(self, lost: float) -> Advice:
        if not self.finished:
            return Advice("learn() again, which carries on where it stopped")
        updates, scores = np.reshape(self._validations, (-1, 2)).T
        early = scores[updates <= 2 / 3 * self._trainer.checkpoint.updates]
        if not 0 < len(early) < len(scores) or (gain := scores.max() - early.max()) >= lost / 3:
            return Advice("learn() again, which repeats the schedule from this network")
        text = f"more of it has stopped helping. Its last third raised the return by {gain:.2g}, "
        return Advice("another seed or a larger width", f"{text}and runs still lose {lost:.2g}")

    def _setup_learn(self, *arguments: Any) -> Any:
        """With nowhere to log, stable-baselines3 would leave an empty temporary folder."""
        if not (custom := self._custom_logger) and self.tensorboard_log is None:
            outputs: Any = [logger.HumanOutputFormat(sys.stdout)] if self.verbose else []
            self.set_logger(logger.Logger(None, outputs))
        try:
            return super()._setup_learn(*arguments)
        finally:
            self._custom_logger = custom

    def _log(self, metrics: dict[str, float], interval: int | None) -> None:
        rounds = len(self._trainer.history)
        if interval and (rounds % interval == 0 or "validation/return" in metrics):
            for key, value in metrics.items():
                self.logger.record(key, value)
            if rounds % MAPS_EVERY == 0 and not self.finished:
                self._record_maps()
            self.dump_logs()

    def _record_maps(self) -> None:
        """Draw the value, control and residual, if TensorBoard is there to show them."""
        if any(isinstance(f, logger.TensorBoardOutputFormat) for f in self.logger.output_formats):
            for name, figure in maps(self).items():
                text_formats = ("stdout", "log", "json", "csv")
                self.logger.record(f"maps/{name}", logger.Figure(figure, False), text_formats)

    def dump_logs(self) -> None:
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.record("time/time_elapsed", (time.time_ns() - self.start_time) / 1e9)
        self.logger.dump(self.num_timesteps)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the agent's own generators, and leave the global ones alone."""
        if seed is not None and self.env is not None:
            self._trainer.reseed(seed)
            self.action_space.seed(seed)
            self.env.seed(seed)

    def set_env(self, env: ProblemLike, force_reset: bool = True) -> None:
        """Move to another env of the same problem. Its dt, duration and starts may differ."""
        env, state = check_same(self._identity, as_env(env)), self._state()
        self.survey = Survey(as_problem(env))
        self._identity = describe(env, self.survey)
        super().set_env(env, force_reset)
        self._setup_model()
        self._restore(state)

    def get_parameters(self) -> dict[str, dict]:
        return {"policy": {k: torch.from_numpy(v) for k, v in self.policy.weights().items()}}

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the weights from a saved file, or from what `get_parameters` returned."""
        if isinstance(load_path_or_dict, dict):
            given = load_path_or_dict["policy"]
            weights = {name: torch.as_tensor(v).numpy(force=True) for name, v in given.items()}
        else:
            weights = read_agent(load_path_or_dict, KIND, self.problem)[0]["policy"]
        weights = with_clock(renamed(weights), self.survey, self.policy)
        # A whole network goes with its own prior, or its lack of one.
        if not exact_match and self.policy.state_dict().keys() - weights.keys():
            weights = self.policy.weights() | weights
        self._trainer.adopt(weights)
        self._publish(weights)

    def save(self, path: File) -> None:  # type: ignore[override]
        """Write the agent and the state of its training. A name with no suffix gets .zip."""
        self.problem.verify(strict=False)
        arguments = {"seed": self.seed, "tensorboard_log": self.tensorboard_log}
        contents = {"problem": self._identity, "arguments": arguments | self.settings.to_json()}
        write_archive(path, KIND, contents | self._state())

    def export(self, path: str | os.PathLike[str], dt: float | None = None) -> Path:
        """Write the controller as ONNX, and return the path. A name with no suffix gets .onnx.

        The input is "state", (B, n) in float32. The outputs are "action", "control", "value" and
        "gradient", as from the calls of those names. If the problem cannot be traced, there are
        only the last two, and a warning says why.

        Args:
            dt: The control interval that it will run at, by default the problem's.
        """
        from .export import export_path, to_onnx

        path = export_path(path)
        contents = to_onnx(self, self.problem.dt if dt is None else positive("dt", dt))
        with replacing(path) as file:
            file.write(contents)
        return path

    @loader
    def load(
        cls,
        path: File,
        env: ProblemLike | None = None,
        device: torch.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **arguments: Any,
    ) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            path: What `save` was given.
            env: Needed for your own `Problem`. It must be the problem that was solved, though
                its dt, duration and starts may differ.
            device: For further training.
            custom_objects: Like `arguments`, but what does not apply here is passed over.
            print_system_info: Print the versions in use.
            force_reset: It has no effect, since no episode is ever under way.
            arguments: Replace the saved ones, such as `tensorboard_log`.
        """
        saved, env = read_agent(path, KIND, env)
        if print_system_info:
            get_system_info()
        with intact(path):
            saved = agent_from_1(saved) if saved["version"] == 1 else saved
            for name, value in (custom_objects or {}).items():
                # A rate of 0 is stable-baselines3's idiom for an agent that will only act.
                if name in saved["arguments"] and (name, value) != ("learning_rate", 0):
                    arguments.setdefault(name, value)
            keywords = from_json(saved["arguments"], arguments)
        agent = cls(env, device=device, **keywords)
        with intact(path):
            agent._restore(upgraded(saved, agent.survey, agent.policy))
        agent.set_random_seed(arguments.get("seed"))
        return agent

    def __getstate__(self) -> dict[str, Any]:
        """With no open log, and no tensor, whose memory multiprocessing would share."""
        built: tuple[str, ...] = "policy", "value_function", "_programs", "_kept", "_trainer"
        built += "_logger", "_custom_logger"
        return {k: v for k, v in vars(self).items() if k not in built} | {"saved": self._state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = state.pop("saved")
        vars(self).update(state, _custom_logger=False)
        self._setup_model()
        self._restore(saved)

    def _state(self) -> dict[str, Any]:
        self._heed_policy()
        parts = {"policy": self.policy.weights(), "trainer": self._trainer.checkpoint._asdict()}
        return parts | {"num_timesteps": self.num_timesteps, "validations": self._validations}

    def _restore(self, state: dict[str, Any]) -> None:
        """The policy needs nothing of the trainer's, and without that, training begins from it."""
        self._publish(state["policy"])
        if state.get("trainer"):
            self._trainer.resume(state["trainer"])
        else:
            self._trainer.adopt(state["policy"])
        self.num_timesteps = state["num_timesteps"]
        self._validations = list(state.get("validations", []))
