"""What both methods share: rounds of updates under an ε-scheduler, saved and resumed exactly."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import torch

from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array, not_negative
from pinn_agent.arrays import like, to_numpy
from pinn_agent.networks.prior import Prior
from pinn_agent.networks.value import ValueNetwork, Weights
from pinn_agent.schedulers import FixedEpsilon, Iteration
from pinn_agent.settings import Settings
from pinn_agent.training.optimisers import Adam
from pinn_agent.training.validator import Validation, Validator

Batch = list[Array]
Metrics = dict[str, float]

# On the gap from V to its returns. `check` allows less, but of the range over the whole box.
TOLERANCE = 0.04
INITIAL_GAP = 0.4  # how far below the top V begins, in spreads


class Trainer(ABC):
    """Each round gathers some batches, and the optimiser takes one step on each."""

    optimiser: ClassVar[type[Adam]]
    round_length: int  # in updates
    saved: ClassVar[tuple[str, ...]] = ("updates", "taken", "samples", "reviewed")

    def __init__(
        self, survey: Survey, settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        self.survey, self.problem, self.settings = survey, survey.problem, settings
        self.rng = np.random.default_rng(seed)
        self.network = ValueNetwork(survey, settings, device)
        gap = INITIAL_GAP * (survey.level > survey.top - 0.1 * survey.spread)
        self.network.initialise(self.rng, survey.level, survey.spread, gap, self._prior())
        self.validator = Validator(survey, self.network)
        self.updates: int
        self._forget_moments()
        self.samples = 0  # states learned from
        self.taken = 0  # updates in this round
        self.metrics: Metrics = {}  # and what has been measured in it
        self.pending: list[Batch] = []  # gathered, and not yet learned from
        self.history: list[Iteration] = []  # the rounds of this run so far
        self.reviewed = False  # whether the network is as it was at the last validation

    @property
    @abstractmethod
    def finished(self) -> bool: ...

    @property
    @abstractmethod
    def rounds_left(self) -> int:
        """As far as can now be told."""

    @property
    def updates_left(self) -> int:
        return self.rounds_left * self.round_length - self.taken

    @abstractmethod
    def _gather(self) -> list[Batch]:
        """Batches for some of the round. The first call sets the learning rate in the metrics."""

    @abstractmethod
    def _gradients(self, batch: Batch) -> tuple[Metrics, list[Any]]:
        """Figures to average over the round, "loss/total" among them, and that loss's gradient."""

    @abstractmethod
    def _conclude(self) -> None:
        """End a round."""

    def _prior(self) -> Prior | None:
        return None

    @property
    def epsilon(self) -> float:
        """The viscosity of the present round, or of the last one if training is over."""
        if self.finished:
            return self.history[-1].epsilon
        assert self.settings.epsilon is not None
        return not_negative("the scheduler's ε", self.settings.epsilon(tuple(self.history)))

    @property
    def viscous(self) -> bool:
        """At a fixed ε the aim is that equation's solution, rather than the best controller."""
        return isinstance(rule := self.settings.epsilon, FixedEpsilon) and rule.epsilon > 0

    @property
    def converged(self) -> bool:
        return self.finished and self.validator.gap <= TOLERANCE

    def update(self) -> Metrics:
        """Take one optimiser step. Returns the round's metrics if the step completes one."""
        if not self.taken:
            self.metrics = {"train/epsilon": self.epsilon}
        if not self.pending:
            self.pending = self._gather()
        metrics, (figures, gradients) = self.metrics, self._gradients(self.pending[-1])
        # Reading a loss off another device would wait for it, so there it is read once a round.
        loss, last = figures["loss/total"], self.taken + 1 == self.round_length
        if (last or not isinstance(loss, torch.Tensor)) and not math.isfinite(loss):
            raise FloatingPointError("training diverged; lower the learning_rate")
        self.updates, self.taken, self.reviewed = self.updates + 1, self.taken + 1, False
        self._descend(gradients)
        for name, figure in figures.items():
            metrics[name] = metrics.get(name, 0) + _number(figure) / self.round_length
        self.samples += len(self.pending.pop()[0])
        if not last:
            return {}
        self.metrics, self.taken = (metrics := {k: float(v) for k, v in metrics.items()}), 0
        done = Iteration(metrics["train/epsilon"], metrics["loss/total"], metrics.pop("curvature"))
        self.history.append(done)
        metrics["train/delta"] = done.delta
        self._conclude()
        return metrics

    def _descend(self, gradients: list[Any]) -> None:
        rate, weights = self.metrics["train/learning_rate"], self.network.trained()
        for weight, optimiser, gradient in zip(weights, self.optimisers, gradients, strict=True):
            weight -= rate * optimiser.direction(gradient, self.updates)

    def current(self) -> ValueNetwork:
        """The network as it would act now, before any validation."""
        return self.network

    def result(self) -> Weights:
        """The weights to act on now. Asking does not alter the course of training."""
        validator, current = self.validator, self.current()
        if validator.best is None or self.viscous:
            return current.weights()
        if not self.reviewed:
            with suppress(ValueError):  # a network that has diverged cannot be rolled out
                if validator.holds_up(validator.run(network=current), validator.record):
                    return current.weights()
        return validator.best

    def restart(self) -> None:
        """Begin the schedule again from the network as it is. The best one so far is kept."""
        self.history = []

    def reseed(self, seed: int) -> None:
        # Jumped ahead, so as not to repeat the numbers that drew the weights.
        self.rng = np.random.Generator(np.random.PCG64(seed).jumped())

    def adopt(self, weights: Weights) -> None:
        """Carry on from other weights, and forget the results of the present ones."""
        self.network.set_weights(weights)
        self.pending, self.taken, self.validator = [], 0, Validator(self.survey, self.network)

    def _forget_moments(self) -> None:
        self.optimisers = [self.optimiser(weight) for weight in self.network.trained()]
        self.updates = 0

    def _note(self, validation: Validation) -> None:
        self.metrics |= {"validation/return": validation.score, "validation/gap": validation.gap}
        self.reviewed = True

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to continue this run exactly."""
        return {
            "network": self.network.weights(),
            "optimisers": [{k: to_numpy(v) for k, v in o.state.items()} for o in self.optimisers],
            "history": np.array(self.history),
            "validator": self.validator.state(),
            "rng": self.rng.bit_generator.state,
            **{name: getattr(self, name) for name in self.saved},
            "pending": [[to_numpy(part) for part in batch] for batch in self.pending],
            "metrics": {name: float(figure) for name, figure in self.metrics.items()},
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Returns whether earlier validation returns can be compared with those to come."""
        self.network.set_weights(state["network"])
        model = self.network.trained()[0]
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.state = {key: like(model, saved[key]) for key in optimiser.state}
        self.history = [Iteration(*row) for row in state["history"].tolist()]
        self.rng.bit_generator.state = state["rng"]
        for name in (*self.saved, "pending", "metrics"):
            setattr(self, name, state[name])
        return self.validator.restore(state["validator"])


def _number(figure: Any) -> Any:
    """In double precision, so that a sum is the same if it is saved halfway."""
    return figure.double() if isinstance(figure, torch.Tensor) else float(figure)
