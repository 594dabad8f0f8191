"""The training loop, one optimiser update at a time."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ctrl_envs.control.controller import ValueFunction
from ctrl_envs.control.greedy import greedy
from ctrl_envs.control.rollout import rollout
from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT
from ctrl_envs.model.problem import Problem
from pinn_agent.arrays import like, to_numpy
from pinn_agent.integral import STEPS, WALKERS, constant_error, lambda_returns, walk
from pinn_agent.network import ValueNetwork, Weights
from pinn_agent.schedule import CHECK_EVERY, Schedule
from pinn_agent.settings import Settings
from pinn_agent.soap import Soap
from pinn_agent.survey import Survey

BATCH = 256
UPDATES_PER_ROUND = WALKERS * STEPS // BATCH
RELAXATION = 0.15  # the share of V's constant error that each round removes
VALIDATION_STARTS, VALIDATION_STEPS = 64, 400
# As shares of the spread of V: its finest scale, how far below the top it begins, the least
# gain in the validation return that is progress, and the least loss that is a relapse.
SCALE, INITIAL_GAP, PROGRESS, RELAPSE = 0.2, 0.6, 0.01, 0.005


class Trainer:
    """Each round, walkers gather returns and the network takes one pass of regression on them."""

    def __init__(
        self, problem: Problem, settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        self.problem, self.settings = problem, settings
        self.survey = survey = Survey(problem)
        self.rng = np.random.default_rng(seed)
        self.network = ValueNetwork(problem.domain, settings.width, settings.depth, device)
        level = survey.top - INITIAL_GAP * survey.spread
        self.network.initialise(self.rng, survey.top, SCALE * survey.spread, level)
        self.optimisers = [Soap(weight) for weight in self.network.perceptron().weights]
        self.schedule = Schedule(problem.domain.size)
        self.walkers = survey.births(self.rng, WALKERS)
        self.updates = 0
        self.pending: list[tuple[Any, Any]] = []  # this round's remaining inputs and targets
        self.metrics: dict[str, float] = {}  # and what has been measured in it
        self.best: Weights | None = None
        self.record: float | None = None  # the highest validation return so far
        # A spawned stream is apart from any that an integer seed gives, as in `evaluate`.
        held_out = np.random.default_rng(0).spawn(1)[0]
        self.validation_starts = problem.sample_starts(held_out, VALIDATION_STARTS)

    @property
    def epsilon(self) -> float:
        """The viscosity, in squared half-widths of the box per unit of time."""
        return self.schedule.noise**2 / (2 * self.survey.h)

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
        reviewed = not self.pending and self.schedule.rounds % CHECK_EVERY == 0
        if self.best and (reviewed or not self._holds_up(self.validate(self.network)[0])):
            return self.best
        return self.network.weights()

    def validate(self, value: ValueFunction) -> tuple[float, bool]:
        """The greedy policy's mean discounted return, and whether no policy could earn more."""
        problem, survey, rho = self.problem, self.survey, self.problem.discount_rate
        horizon = min(problem.duration, 5 / rho)
        # As fine a step as can be afforded, but never a coarser one than the walkers take.
        dt = max(problem.dt, min(survey.h, horizon / VALIDATION_STEPS))
        count = min(math.ceil(horizon / dt), 4 * VALIDATION_STEPS)

        def policy(x: Array, dt: float) -> Array:
            return greedy(problem, x, *value(x), dt)[0]

        runs = rollout(problem, policy, self.validation_starts, dt, count, MIDPOINT)
        score = float(runs.discounted_returns.mean())
        ceiling = -survey.top * math.expm1(-rho * dt * count)
        unpaid = problem.exit_reward is None and survey.top * rho <= survey.best_rate * (1 + 1e-9)
        return score, unpaid and score >= ceiling - 1e-9 * survey.spread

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
        paths, self.walkers = walk(self.survey, network, self.walkers, self.epsilon, self.rng)
        returns, reliance = lambda_returns(paths)
        # States count as they do in the regression, so that doomed ones do not set the level.
        weights = 1 / np.cosh(network.output_for(paths.value))
        shift = constant_error(returns - paths.value, reliance, weights)
        targets = network.output_for(returns + RELAXATION * shift * reliance).ravel()
        order, model = self.rng.permutation(len(targets)), network.perceptron().first
        inputs = network.inputs(paths.x.reshape(len(targets), -1)[order])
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

    def _review(self) -> None:
        score, perfect = self.validate(self.network)
        self.metrics["validation/return"] = score
        self.schedule.observe(score, PROGRESS * self.survey.spread, perfect)
        if self._holds_up(score):
            self.best = self.network.weights()
            self.record = score if self.record is None else max(score, self.record)

    def _holds_up(self, score: float) -> bool:
        """Near-ties go to the later network, whose ε is smaller and whose V is more accurate."""
        return self.record is None or score >= self.record - RELAPSE * self.survey.spread

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to continue this run exactly."""
        return {
            "network": self.network.weights(),
            "optimisers": [{k: to_numpy(v) for k, v in o.state.items()} for o in self.optimisers],
            "pending": [list(map(to_numpy, batch)) for batch in self.pending],
            "schedule": asdict(self.schedule),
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
        self.rng.bit_generator.state = state["rng"]
        for name in _PLAIN:
            setattr(self, name, state[name])


_PLAIN = ("walkers", "updates", "metrics", "best", "record", "validation_starts")
