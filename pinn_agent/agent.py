"""The solver as a stable-baselines3 algorithm."""

import functools
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any, Self

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import (
    Figure,
    HumanOutputFormat,
    Logger,
    TensorBoardOutputFormat,
)
from stable_baselines3.common.type_aliases import MaybeCallback
from threadpoolctl import threadpool_limits

from ctrl_envs import GreedyController
from ctrl_envs.common.atomic import replacing
from ctrl_envs.common.checks import Array, ceilings, positive, whole
from ctrl_envs.common.progress import ProgressBar
from ctrl_envs.drawing.maps import maps
from ctrl_envs.envs.resolve import ProblemLike, as_env, as_problem
from ctrl_envs.files.archive import File, intact, write_archive
from ctrl_envs.files.identity import check_same, describe, read_agent
from ctrl_envs.files.loader import loader
from pinn_agent.devices import checked_device, faster_device
from pinn_agent.integral.algorithm import IntegralTrainer
from pinn_agent.networks.value import ValueNetwork
from pinn_agent.pointwise.collocation import CollocationTrainer
from pinn_agent.settings import choose_settings, from_json
from pinn_agent.training.trainer import Trainer

KIND = "HJBPINN"
TRAINERS: dict[str, type[Trainer]] = {
    "integral": IntegralTrainer,
    "collocation": CollocationTrainer,
}
MAPS_EVERY = 100  # rounds


class HJBPINN(GreedyController, BaseAlgorithm):
    """Trains a network to the viscosity solution of the HJB equation, and acts greedily on it.

    Args:
        env: An env id, an env or a `Problem`. Its f and r are used; it is never stepped.
        seed: Makes training repeatable. No global generator is read or changed.
        tensorboard_log: A folder for TensorBoard's logs.
        verbose: 1 prints the logged numbers too.
        device: Where to train. "auto" times the CPU against any CUDA GPU. Acting is on the CPU.
        settings: `method`, `epsilon`, `network` and their sizes; see `Settings`, and
            `CollocationSettings` for `method="collocation"`.
    """

    policy: ValueNetwork  # type: ignore[assignment]

    def __init__(
        self,
        env: ProblemLike,
        *,
        seed: int | None = None,
        tensorboard_log: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        device: torch.device | str = "auto",
        **settings: Any,
    ) -> None:
        env = as_env(env)
        self.problem = as_problem(env)
        self.settings = choose_settings(self.problem.domain.size, settings)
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
        self._auto = device == "auto"
        self._setup_model()
        self.set_random_seed(self.seed)

    def _setup_model(self) -> None:
        settings, cpu = self.settings, torch.device("cpu")
        GreedyController.__init__(self, self.problem, self._evaluate)
        trainer = functools.partial(TRAINERS[settings.method], self.survey, settings, self.seed)
        self.device = faster_device(trainer) if self._auto else self.device
        self._trainer = trainer(self.device)
        # The acting copy is float64, so that an answer does not depend on the batch it came in.
        self.policy = ValueNetwork(self.survey, settings, cpu, torch.float64)
        self.policy.register_load_state_dict_post_hook(self._retrace)
        self.policy.set_weights(self._trainer.network.weights())

    def _retrace(self, *_: Any) -> None:
        self._programs = {}

    def _evaluate(self, x: Array) -> tuple[Array, Array]:
        return self.policy.forward(x)

    @property
    def epsilon(self) -> float:
        """The present viscosity, in the units that `Settings.epsilon` describes."""
        return self._trainer.epsilon

    @property
    def simulated_steps(self) -> int:
        """How many steps of the dynamics the network has learned from."""
        return self._trainer.samples

    @property
    def finished(self) -> bool:
        """Whether training has run its whole schedule, rather than stopping on a limit."""
        return self._trainer.finished

    @property
    def converged(self) -> bool:
        """Whether it has, and V agrees with real runs. `check` is the fuller test."""
        return self._trainer.converged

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
        """Train until it has converged, and keep the network that validated best. If not, warn.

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
        log_interval = None if log_interval is None else whole("log_interval", log_interval)
        if self.finished and limit:
            trainer.restart()
        done = 0
        expected = trainer.updates_left if total_timesteps is None else int(limit)
        total_timesteps, callback = self._begin(
            expected, callback, reset_num_timesteps, tb_log_name
        )
        bar = ProgressBar(progress_bar, min(expected, trainer.updates_left), "update")
        # Matrices this small gain nothing from BLAS threads, and crawl when those must compete.
        with threadpool_limits(1, "blas"), bar:
            try:
                callback.on_training_start(locals(), globals())
                while not self.finished and done < limit and time.monotonic() < deadline:
                    metrics = trainer.update()
                    self._programs = None  # tracing after each update would not pay
                    if not trainer.pending:
                        self.policy.follow(trainer.current())
                    self.num_timesteps, done = self.num_timesteps + 1, done + 1
                    if metrics:
                        notes = {
                            "ε": metrics["train/epsilon"],
                            "return": metrics.get("validation/return"),
                        }
                        bar.show(done, int(min(trainer.updates_left, limit - done)), notes)
                        self._log(metrics, log_interval)
                    callback.update_locals(locals())
                    if not callback.on_step():
                        break
                bar.show(done, 0, {})
            finally:  # also after Ctrl-C
                self.policy.set_weights(trainer.result())
        if log_interval:
            self._record_maps()
            self.dump_logs()
        callback.on_training_end()
        self._warn_unless_converged()
        return self

    def _warn_unless_converged(self) -> None:
        if not self.finished:
            reason = "it was stopped before the end of its schedule. Call learn() to carry on"
        elif self.converged or self._trainer.viscous:
            return
        else:
            gap = self._trainer.validator.gap
            reason = (
                f"V differs from the returns of real runs by {gap:.1%} of its range or more. "
                "check() says where; learn() again, or a larger width, may help"
            )
        warnings.warn(f"HJBPINN has not converged: {reason}", RuntimeWarning, stacklevel=3)

    def _begin(
        self, updates: int, callback: MaybeCallback, reset: bool, name: str
    ) -> tuple[int, BaseCallback]:
        custom = self._custom_logger
        if not custom and self.tensorboard_log is None:  # or an empty temporary folder is left
            self.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if self.verbose else []))
        try:
            return self._setup_learn(updates, callback, reset, name)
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
        if any(isinstance(out, TensorBoardOutputFormat) for out in self.logger.output_formats):
            for name, figure in maps(self).items():
                text_formats = ("stdout", "log", "json", "csv")
                self.logger.record(f"maps/{name}", Figure(figure, close=False), text_formats)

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
        env, state = as_env(env), self._state()
        check_same(describe(self.env, self.survey), as_problem(env))
        super().set_env(env, force_reset)
        self.problem = as_problem(env)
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
        # A whole network goes with its own prior, or its lack of one.
        if not exact_match and self.policy.state_dict().keys() - weights.keys():
            weights = self.policy.weights() | weights
        self._trainer.adopt(weights)
        self.policy.set_weights(weights)

    def save(self, path: File) -> None:  # type: ignore[override]
        """Write the agent and the state of its training. A name with no suffix gets .zip."""
        arguments = {"seed": self.seed, "tensorboard_log": self.tensorboard_log}
        contents = {
            "problem": describe(self.env, self.survey),
            "arguments": arguments | self.settings.to_json(),
        }
        write_archive(path, KIND, contents | self._state())

    def export(self, path: str | os.PathLike[str], dt: float | None = None) -> Path:
        """Write the controller as ONNX, and return the path. A name with no suffix gets .onnx.

        The input is "state", (B, n) in float32. The outputs are "action", "control", "value" and
        "gradient", as from the calls of those names. If the problem cannot be traced, there are
        only the last two, and a warning says why.

        Args:
            dt: The control interval that it will run at, by default the problem's.
        """
        from pinn_agent.export import to_onnx

        path = Path(path) if Path(path).suffix else Path(path).with_suffix(".onnx")
        contents = to_onnx(self, self.problem.dt if dt is None else positive("dt", dt))
        with replacing(path) as file:
            file.write(contents)
        return path

    @loader
    def load(  # type: ignore[override]
        cls,
        path: File,
        env: ProblemLike | None = None,
        device: torch.device | str = "auto",
        **arguments: Any,
    ) -> Self:
        """Read a saved agent. No code in the file is run.

        Args:
            path: What `save` was given.
            env: Needed for your own `Problem`. It must be the problem that was solved, though
                its dt, duration and starts may differ.
            device: For further training.
            arguments: Replace the saved ones, such as `tensorboard_log`.
        """
        saved, env = read_agent(path, KIND, env)
        with intact(path):
            keywords = from_json(saved["arguments"], arguments)
        agent = cls(env, device=device, **keywords)
        with intact(path):
            agent._restore(saved)
        agent.set_random_seed(arguments.get("seed"))
        return agent

    def _state(self) -> dict[str, Any]:
        return {
            "policy": self.policy.weights(),
            "trainer": self._trainer.state(),
            "num_timesteps": self.num_timesteps,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.policy.set_weights(state["policy"])
        self._trainer.restore(state["trainer"])
        self.num_timesteps = state["num_timesteps"]
