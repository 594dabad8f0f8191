"""The training loop, one optimiser update at a time."""

import math
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ctrl_envs import Problem
from ctrl_envs.control.greedy import greedy
from ctrl_envs.control.validation import Verdict, trial, validate
from ctrl_envs.model.checks import Array
from ctrl_envs.model.survey import Survey
from pinn_agent.arrays import like, to_numpy
from pinn_agent.integral import STEPS, WALKERS, lambda_returns, walk
from pinn_agent.network import ValueNetwork, Weights
from pinn_agent.schedule import CHECK_EVERY, INVISCID, Schedule
from pinn_agent.settings import Settings
from pinn_agent.soap import Soap

BATCH = 256
WALL_REFINEMENT = 0.25
UPDATES_PER_ROUND = WALKERS * STEPS // BATCH
RELAXATION, MAX_GAIN, MAX_LIFT = 0.15, 3, 20  # see `_level`
# As shares of the spread of V: its finest scale, how far below the top it begins, the least
# gain in the validation return that is progress, and the least loss that is a relapse.
SCALE, INITIAL_GAP, PROGRESS, RELAPSE = 0.2, 0.4, 0.01, 0.001


class Trainer:
    """Each round, walkers gather returns and the network takes one pass of regression on them."""

    def __init__(
        self, problem: Problem, settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        self.problem, self.settings = problem, settings
        self.survey = survey = Survey(problem)
        self.rng = np.random.default_rng(seed)
        self.network = ValueNetwork(problem, settings.width, settings.depth, device)
        level = survey.top - INITIAL_GAP * survey.spread
        self.network.initialise(self.rng, survey.top, SCALE * survey.spread, level)
        self.optimisers = [Soap(weight) for weight in self.network.perceptron().weights]
        self.schedule = Schedule(problem.domain.size)
        self.walkers = survey.births(self.rng, WALKERS)
        self.updates = 0
        self.pending: list[tuple[Any, Any]] = []  # this round's remaining inputs and targets
        self.metrics: dict[str, float] = {}  # and what has been measured in it
        self.best: Weights | None = None
        self.record: Verdict | None = None  # the best validation so far

    @property
    def h(self) -> float:
        """The walkers' step. The error at a wall is first-order, so walls shrink it."""
        along = min(self.schedule.annealed / INVISCID, 1)
        return self.survey.h * (WALL_REFINEMENT**along if self.problem.domain.walls.any() else 1)

    @property
    def epsilon(self) -> float:
        """The viscosity, in squared half-widths of the box per unit of time."""
        return self.schedule.noise**2 / (2 * self.h)

    @property
    def updates_left(self) -> int:
        """As the schedule now stands; it grows while validation keeps improving."""
        rounds = self.schedule.total - self.schedule.rounds - bool(self.pending)
        return rounds * UPDATES_PER_ROUND + len(self.pending)

    def update(self) -> dict[str, float]:
        """Take one optimiser step. Returns the round's metrics if the step completes one."""
        if not self.pending:
            self._gather()
        perceptron, rate = self.network.perceptron(), self.metrics["train/learning_rate"]
        loss, gradients = perceptron.regression(*self.pending[-1])
        if not math.isfinite(loss):
            raise FloatingPointError("training diverged; lower the learning_rate")
        self.updates += 1
        for weight, soap, g in zip(perceptron.weights, self.optimisers, gradients, strict=True):
            weight -= rate * soap.direction(g, self.updates)
        self.metrics["loss/regression"] += float(loss) / UPDATES_PER_ROUND
        self.pending.pop()
        if self.pending:
            return {}
        self.schedule.rounds += 1
        if self.schedule.rounds % CHECK_EVERY == 0:
            self._review()
        return self.metrics

    def result(self) -> Weights:
        """The weights to act on now. Asking does not alter the course of training."""
        if self.best is None:
            return self.network.weights()
        if self.pending or self.schedule.rounds % CHECK_EVERY:  # changed since the last review
            with suppress(ValueError):  # a network that has diverged cannot be rolled out
                if self._holds_up(self._validate()):
                    return self.network.weights()
        return self.best

    def restart(self) -> None:
        """Begin the schedule again from the network as it is. The best one so far is kept."""
        self.schedule = Schedule(self.problem.domain.size)

    def reseed(self, seed: int) -> None:
        # Jumped ahead, so as not to repeat the numbers that drew the weights.
        self.rng = np.random.Generator(np.random.PCG64(seed).jumped())

    def adopt(self, weights: Weights) -> None:
        """Carry on from other weights, and forget the results of the present ones."""
        self.network.set_weights(weights)
        self.pending, self.best, self.record = [], None, None

    def _gather(self) -> None:
        network = self.network
        paths, self.walkers = walk(
            self.survey, network.forward, self.walkers, self.h, self.epsilon, self.rng
        )
        returns, reliance = lambda_returns(paths)
        targets = network.output_for(self._level(paths.value, returns, reliance)).ravel()
        order, model = self.rng.permutation(len(targets)), network.perceptron().first
        inputs = self.problem.domain.features(paths.x.reshape(len(targets), -1)[order]).T
        self.metrics = {
            "loss/regression": 0.0,
            "loss/integral_residual": float(np.mean((returns - paths.value) ** 2)),
            "loss/pointwise_residual": float(np.mean(paths.residual**2)),
            "train/epsilon": self.epsilon,
            "train/learning_rate": self.settings.learning_rate * self.schedule.rate,
        }
        self.pending = [
            (like(model, inputs[:, i : i + BATCH]), like(model, targets[order[i : i + BATCH]]))
            for i in range(0, len(targets), BATCH)
        ]

    def _level(self, values: Array, returns: Array, reliance: Array) -> Array:
        """Remove part of V's constant error (MacQueen 1966), and return the returns to match.

        A constant passes almost whole into the returns, so with little discounting it would take
        hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
        """
        network = self.network
        # Measured as the regression measures it, so that doomed states do not set the level.
        y = network.output_for(values)
        gap = network.scale.item() * np.mean(y - network.output_for(returns))
        fading = np.mean((1 - reliance) / np.cosh(y))
        if self.epsilon:
            # The gain magnifies every other error too, so while V is still moving it is capped.
            # Lifting V is safer than lowering it to where the network is too coarse to steer by.
            gain, headroom = RELAXATION / fading, self.survey.top - values.max()
            shift = max(gap * min(gain, MAX_GAIN), min(gap * min(gain, MAX_LIFT), headroom))
        else:
            # V has its shape, and its level can be set directly rather than left to be learned.
            shift = gap * 2 * RELAXATION / fading
            network.raise_by(shift)
        return returns + shift * reliance

    def _validate(self) -> Verdict:
        """Judged on V alone, without the controller's escape from a stall."""
        problem, value = self.problem, self.network.forward
        return validate(self.survey, lambda x, dt: greedy(problem, x, *value(x), dt)[0])

    def _review(self) -> None:
        verdict = self._validate()
        self.metrics["validation/return"] = verdict.score
        self.schedule.observe(verdict.score, PROGRESS * self.survey.spread, verdict.perfect)
        if self._holds_up(verdict):
            self.best = self.network.weights()
            self.record = max(verdict, self.record or verdict, key=lambda v: v.score)

    def _holds_up(self, verdict: Verdict) -> bool:
        """Near-ties go to the later network, whose ε is smaller and whose V is more accurate."""
        if self.record is None or verdict.perfect:
            return True
        losses = self.record.returns - verdict.returns  # a loss on a few starts may be luck
        tolerance = max(RELAPSE * self.survey.spread, losses.std() / math.sqrt(len(losses)))
        return not self.record.perfect and losses.mean() <= tolerance

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to continue this run exactly."""
        return {
            "network": self.network.weights(),
            "optimisers": [{k: to_numpy(v) for k, v in o.state.items()} for o in self.optimisers],
            "pending": [list(map(to_numpy, batch)) for batch in self.pending],
            "schedule": asdict(self.schedule),
            "record": self.record,
            "trial": trial(self.survey),
            "rng": self.rng.bit_generator.state,
            **{name: getattr(self, name) for name in _PLAIN},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.network.set_weights(state["network"])
        model = self.network.perceptron().first
        for soap, saved in zip(self.optimisers, state["optimisers"], strict=True):
            soap.state = {key: like(model, saved[key]) for key in soap.state}
        self.pending = [(like(model, x), like(model, y)) for x, y in state["pending"]]
        self.schedule = Schedule(**state["schedule"])
        self.record = state["record"] and Verdict(*state["record"])
        self.rng.bit_generator.state = state["rng"]
        for name in _PLAIN:
            setattr(self, name, state[name])
        if self.best and not np.allclose(state["trial"], trial(self.survey), rtol=1e-12, atol=0):
            # Returns from other starts or at another dt cannot be compared with those to come.
            self.network.set_weights(self.best)
            self.record, self.schedule.record = self._validate(), None
            self.network.set_weights(state["network"])


_PLAIN = ("walkers", "updates", "metrics", "best")
