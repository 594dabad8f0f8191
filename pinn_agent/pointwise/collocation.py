"""The paper's Algorithm 1: square the residual at uniform samples of the box and its boundary."""

import math
from typing import Any

import numpy as np
import torch

from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.problem.domain import uniform
from pinn_agent.networks.noisy import derivatives
from pinn_agent.networks.value import Weights
from pinn_agent.pointwise.boundary import Boundary, sample_boundary
from pinn_agent.pointwise.residual import boundary, interior
from pinn_agent.settings import CollocationSettings
from pinn_agent.training.optimisers import Adam
from pinn_agent.training.trainer import Batch, Metrics, Trainer

CHECK_EVERY = 5  # iterations between validations


def regulariser(v: Array, earlier: Array) -> tuple[float, Array]:
    """Equation 10 on values standardised over the batch, and its derivative by v."""
    spread = float(v.std()) or 1.0
    ours, theirs = (v - v.mean()) / spread, (earlier - earlier.mean()) / (earlier.std() or 1)
    gap = ours - theirs
    return float(np.mean(gap**2)), 2 * (gap - ours * np.mean(gap * ours)) / (spread * len(v))


class CollocationTrainer(Trainer):
    """A round is one of the algorithm's iterations."""

    optimiser = Adam
    saved = (*Trainer.saved, "leader", "anchor")
    settings: CollocationSettings

    def __init__(
        self, survey: Survey, settings: CollocationSettings, seed: int | None, device: torch.device
    ) -> None:
        super().__init__(survey, settings, seed, device)
        self.round_length = math.ceil(settings.samples / settings.batch_size)
        self.leader: tuple[float, Weights] | None = None  # the lowest loss at the present ε
        self.anchor: Weights | None = None  # the network that had it at the previous ε

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.settings.iterations

    @property
    def rounds_left(self) -> int:
        return self.settings.iterations - len(self.history)

    def restart(self) -> None:
        super().restart()
        self.leader = self.anchor = None

    def adopt(self, weights: Weights) -> None:
        if "prior.p" in weights:
            raise ValueError('these weights have a Riccati prior, which needs method="integral"')
        super().adopt(weights)

    def _gather(self) -> list[Batch]:
        settings, problem, size = self.settings, self.problem, self.settings.batch_size
        self.metrics["train/learning_rate"] = settings.learning_rate
        if self.leader and self.metrics["train/epsilon"] != self.history[-1].epsilon:
            self.anchor, self.leader = self.leader[1], None
        x = uniform(self.rng, problem.domain.low, problem.domain.high, settings.samples)
        taken = problem.is_taken(x)
        x[taken] = problem.sample(self.rng, taken.sum())
        edge = sample_boundary(problem, self.rng, settings.samples, padded=True)
        batches = [slice(i, i + size) for i in range(0, len(x), size)]
        earlier = np.empty(0)
        if self.anchor:
            network = self.network.with_weights(self.anchor)
            earlier = np.concatenate([network(x[rows])[0] for rows in batches])
        return [[x[rows], earlier[rows], *edge.rows(rows)] for rows in batches]

    def _gradients(self, batch: Batch) -> tuple[Metrics, list[Any]]:
        """Equation 11."""
        settings, problem, (x, earlier, *edge) = self.settings, self.problem, batch
        network, epsilon = self.network, self.metrics["train/epsilon"]
        jet, pullback = derivatives(problem, network, x, laplacian=epsilon > 0)
        residual = interior(problem, x, jet, epsilon)
        loss, by = float(np.mean(residual.value**2)), residual.pull(2 * residual.value / len(x))
        drift = breach = 0.0
        if len(earlier):
            drift, by_value = regulariser(jet.value, earlier)
            by = by._replace(value=by.value + settings.regulariser_weight * by_value)
        gradients = pullback(by)
        if len((points := Boundary(*edge)).x):
            on_edge, pullback = derivatives(problem, network, points.x)
            # Unless V = R is firm, a smooth solution that misses an exit is a local minimum. But
            # where the state is forced out V may jump, and firmness would bend it all around.
            rates = 5 * problem.scales.speed, 1 / problem.scales.timescale
            residual = boundary(problem, points, on_edge, *rates)
            breach = float(np.mean(residual.value**2))
            more = pullback(residual.pull(2 * settings.boundary_weight * residual.value / len(x)))
            gradients = [a + b for a, b in zip(gradients, more, strict=True)]
        total = loss + settings.boundary_weight * breach + settings.regulariser_weight * drift
        return {
            "loss/total": total,
            "loss/pointwise_residual": loss,
            "loss/boundary": breach,
            "loss/regulariser": drift,
            "curvature": float(np.mean(jet.laplacian**2)),
        }, gradients

    def _conclude(self) -> None:
        loss = self.history[-1].loss
        if self.leader is None or loss < self.leader[0]:
            self.leader = loss, self.network.weights()
        if len(self.history) % CHECK_EVERY == 0 or self.finished:
            self._note(self.validator.review())
