"""What both methods share: rounds of updates, each of which happens whole or not at all."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from ctrl_envs.analysis import Survey
from ctrl_envs.common import not_negative
from ctrl_envs.common.deadline import until
from ctrl_envs.scoring import Validation
from pinn_agent.arrays import like, to_numpy
from pinn_agent.networks import Prior, ValueNetwork, Weights
from pinn_agent.schedulers import FixedEpsilon, Iteration
from pinn_agent.settings import Settings

from .optimisers import Adam
from .validator import Validator

Metrics = dict[str, float]


class Loss(NamedTuple):
    """One update's."""

    figures: dict[str, Any]  # to average over the round, "loss/total" among them
    gradients: list[Any]  # by each stack of weights
    samples: int


class Checkpoint(NamedTuple):
    """Where training stands. Replacing it is the one act by which an update happens.

    A round is a function of the state at its start, so that and a count are all it takes to get
    back to any update: after Ctrl-C, or from a file.
    """

    state: dict[str, Any]
    finished: bool = False
    taken: int = 0  # updates since then
    updates: int = 0  # in all
    samples: int = 0  # states learned from, in all
    overdue: bool = False  # whether a deadline has already cut the next update short


class Trainer(ABC):
    """A subclass says what a round's losses are, and what follows it."""

    optimiser: ClassVar[type[Adam]]
    round_length: int  # in updates
    steps: int  # that the optimisers have taken

    def __init__(self, survey: Survey, settings: Settings, seed: int | None, device: Any) -> None:
        self.survey, self.problem, self.settings = survey, survey.problem, settings
        self.tuning, self.rng = settings.tuning, np.random.default_rng(seed)
        self.network = ValueNetwork(survey, settings, device, torch.float32)
        gap = self.tuning.initial_gap * (survey.level > survey.top - 0.1 * survey.spread)
        self.network.initialise(self.rng, survey.level, survey.spread, gap, self._prior())
        self.validator = Validator(survey, self.network, self.tuning)
        self.history: list[Iteration] = []  # the rounds of this run so far
        self.figures: Metrics = {}  # that are measured once in a round
        self.reviewed = False  # whether the network is as it was at the last validation
        self._set_up()
        self._forget_moments()
        self._begin()
        self.checkpoint = Checkpoint(self._state())
        self._run: Iterator[tuple[int, Metrics]] | None = None  # None unless all else is up to date

    @abstractmethod
    def _set_up(self) -> None:
        """Set `round_length`, and make what is kept from run to run."""

    @abstractmethod
    def _begin(self) -> None:
        """Go to the start of the schedule."""

    @abstractmethod
    def _losses(self) -> Iterator[Loss]:
        """A round's. The optimiser takes a step on each before the next is asked for."""

    @abstractmethod
    def _conclude(self) -> Validation | None:
        """End a round, and return any validation that took place."""

    @property
    @abstractmethod
    def rounds_left(self) -> int:
        """As far as can now be told."""

    def _prior(self) -> Prior | None:
        return None

    @property
    def learning_rate(self) -> float:
        return self.settings.learning_rate

    @property
    def epsilon(self) -> float:
        """The viscosity of the present round, or of the last one if training is over."""
        if not self.rounds_left:
            return self.history[-1].epsilon
        assert self.settings.epsilon is not None
        return not_negative("the scheduler's ε", self.settings.epsilon(tuple(self.history)))

    @property
    def viscous(self) -> bool:
        """At a fixed ε the aim is that equation's solution, rather than the best controller."""
        return isinstance(rule := self.settings.epsilon, FixedEpsilon) and rule.epsilon > 0

    @property
    def updates_left(self) -> int:
        return self.rounds_left * self.round_length - self.checkpoint.taken

    def update(self, deadline: float = math.inf) -> Metrics | None:
        """Take one optimiser step, and return the round's metrics if it completes one, or else {}.

        At the deadline it is abandoned, and gives None. That happens to a step only once, so that
        short calls still add up.
        """
        before = self.checkpoint
        with until(math.inf if before.overdue else deadline):
            run, self._run = self.recover(), None
            samples, metrics = next(run)
            state, taken = (self._state(), 0) if metrics else (before.state, before.taken + 1)
            done, totals = not self.rounds_left, (before.updates + 1, before.samples + samples)
            self.checkpoint, self._run = Checkpoint(state, done, taken, *totals), run
            return metrics
        self.checkpoint = before._replace(overdue=True)
        return None

    def recover(self) -> Iterator[tuple[int, Metrics]]:
        """Undo whatever has happened since the last whole update."""
        if self._run is None:
            self._restore(self.checkpoint.state)
            run = self._updates()
            for _ in range(self.checkpoint.taken):
                next(run)
            self._run = run
        return self._run

    def _updates(self) -> Iterator[tuple[int, Metrics]]:
        """Takes a step for each item, which is its number of samples and any metrics."""
        while True:
            totals: dict[str, Any] = {}
            for count, (figures, gradients, samples) in enumerate(self._losses(), 1):
                self._descend(gradients)
                self._refuse_overflow(figures["loss/total"], last := count == self.round_length)
                totals = {name: totals.get(name, 0) + figure for name, figure in figures.items()}
                if not last:
                    yield samples, {}
            metrics = self.figures | {name: float(total) / count for name, total in totals.items()}
            done = Iteration(self.epsilon, metrics["loss/total"], metrics.pop("curvature"))
            metrics |= {"train/epsilon": done.epsilon, "train/delta": done.delta}
            metrics["train/learning_rate"] = self.learning_rate
            self.history.append(done)
            if validation := self._conclude():
                metrics |= {"validation/return": validation.score, "validation/gap": validation.gap}
                self.reviewed = True
            yield samples, metrics

    def _refuse_overflow(self, loss: Any, last: bool) -> None:
        """Reading a number off another device would wait for it, so that is once a round."""
        away, weights = isinstance(loss, torch.Tensor), self.network.trained()
        if (last or not away) and not math.isfinite(loss + sum(w.sum() for w in weights)):
            if away:  # any of the round's updates may be at fault
                self.checkpoint = self.checkpoint._replace(taken=0)
            raise FloatingPointError("training diverged; lower the learning_rate")

    def _descend(self, gradients: list[Any]) -> None:
        rate, weights = self.learning_rate, self.network.trained()
        self.steps, self.reviewed = self.steps + 1, False
        for weight, optimiser, gradient in zip(weights, self.optimisers, gradients, strict=True):
            weight -= rate * optimiser.direction(gradient, self.steps)

    def _forget_moments(self) -> None:
        self.optimisers = [self.optimiser(weight) for weight in self.network.trained()]
        self.steps = 0

    def current(self) -> ValueNetwork:
        """The network as it would act now, before any validation."""
        return self.network

    def result(self, deadline: float = math.inf) -> Weights:
        """The weights to act on now. Asking does not alter the course of training."""
        validator, current = self.validator, self.current()
        if validator.best is None or self.viscous:
            return current.weights()
        with until(deadline), suppress(ValueError):  # a diverged network cannot be rolled out
            if not self.reviewed and validator.holds_up(validator.run(current), validator.record):
                return current.weights()
        return validator.best

    def restart(self) -> None:
        """Begin the schedule again from the network as it is. The best one so far is kept."""
        with self._amending():
            self.history = []
            self._begin()

    def adopt(self, weights: Weights) -> None:
        """Carry on from other weights, and forget the results of the present ones."""
        with self._amending():
            self._adopt(weights)

    def _adopt(self, weights: Weights) -> None:
        self.network.set_weights(weights)
        self.validator = Validator(self.survey, self.network, self.tuning)

    def reseed(self, seed: int) -> None:
        # Jumped ahead, so as not to repeat the numbers that drew the weights.
        state = self.checkpoint.state | {"rng": np.random.PCG64(seed).jumped().state}
        self._run, self.checkpoint = None, self.checkpoint._replace(state=state)

    def resume(self, saved: dict[str, Any]) -> None:
        """From a checkpoint's fields. With other starts or another dt, it validates again."""
        self.checkpoint = Checkpoint(**saved)
        with self._amending(self.checkpoint.taken):
            pass

    @contextmanager
    def _amending(self, taken: int = 0) -> Iterator[None]:
        """Go back to the start of the round, and make a checkpoint of what the block leaves."""
        self._run, before = None, self.checkpoint
        self._restore(before.state)
        yield
        state, finished = self._state(), not self.rounds_left
        self.checkpoint = before._replace(state=state, finished=finished, taken=taken)

    def _state(self) -> dict[str, Any]:
        """A copy of all that the next round depends on."""
        moments = [{k: to_numpy(v).copy() for k, v in o.state.items()} for o in self.optimisers]
        return {
            "network": self.network.weights(),
            "optimisers": moments,
            "steps": self.steps,
            "history": np.array(self.history),
            "validator": self.validator.state(),
            "reviewed": self.reviewed,
            "rng": self.rng.bit_generator.state,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.network.set_weights(state["network"])
        model = self.network.trained()[0]
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
            optimiser.state = {key: like(model, saved[key].copy()) for key in optimiser.state}
        self.steps, self.reviewed = state["steps"], state["reviewed"]
        self.history = [Iteration(*row) for row in state["history"].tolist()]
        self.rng.bit_generator.state = state["rng"]
        self.validator.restore(state["validator"])
