"""The paper's Algorithm 1: square the residual at uniform samples of the box and its boundary."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import rows_of
from ctrl_envs.scoring import Validation
from pinn_agent.networks import Weights
from pinn_agent.settings import CollocationSettings
from pinn_agent.training import Adam, Loss, Trainer

from .boundary import Boundary, sample_boundary
from .residual import boundary, derivatives, interior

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
    settings: CollocationSettings

    def _set_up(self) -> None:
        self.round_length = math.ceil(self.settings.samples / self.settings.batch_size)

    def _begin(self) -> None:
        self.leader: tuple[float, Weights] | None = None  # the lowest loss at the present ε
        self.anchor: Weights | None = None  # the network that had it at the previous ε

    @property
    def rounds_left(self) -> int:
        return max(self.settings.iterations - len(self.history), 0)

    def _losses(self) -> Iterator[Loss]:
        settings, problem, epsilon = self.settings, self.problem, self.epsilon
        if self.leader and epsilon != self.history[-1].epsilon:
            self.anchor, self.leader = self.leader[1], None
        x = problem.domain.sample_box(self.rng, settings.samples)
        taken = problem.is_taken(x)
        x[taken] = problem.sample(self.rng, taken.sum())
        edge = sample_boundary(problem, self.rng, settings.samples, padded=True)
        anchor = self.anchor and self.network.with_weights(self.anchor)
        for start in range(0, len(x), settings.batch_size):
            rows = slice(start, start + settings.batch_size)
            earlier = anchor(x[rows])[0] if anchor else None
            yield self.loss(x[rows], rows_of(edge, rows), earlier, epsilon)

    def loss(self, x: Array, points: Boundary, earlier: Array | None, epsilon: float) -> Loss:
        """Equation 11."""
        settings, problem, network = self.settings, self.problem, self.network
        jet, pullback = derivatives(problem, network, x, viscous=epsilon > 0)
        residual = interior(problem, x, jet, epsilon)
        loss, by = float(np.mean(residual.value**2)), residual.pull(2 * residual.value / len(x))
        drift = breach = 0.0
        if earlier is not None:
            drift, by_value = regulariser(jet.value, earlier)
            by = by._replace(value=by.value + settings.regulariser_weight * by_value)
        gradients = pullback(by)
        if len(points.x):
            on_edge, pullback = derivatives(problem, network, points.x)
            # Unless V = R is firm, a smooth solution that misses an exit is a local minimum. But
            # where the state is forced out V may jump, and firmness would bend it all around.
            rates = 5 * problem.scales.speed, 1 / problem.scales.timescale
            residual = boundary(self.survey, points, on_edge, *rates)
            breach = float(np.mean(residual.value**2))
            more = pullback(residual.pull(2 * settings.boundary_weight * residual.value / len(x)))
            gradients = [a + b for a, b in zip(gradients, more, strict=True)]
        total = loss + settings.boundary_weight * breach + settings.regulariser_weight * drift
        figures = {"loss/total": total, "loss/pointwise_residual": loss, "loss/boundary": breach}
        figures["loss/regulariser"] = drift
        figures["curvature"] = float(np.mean(jet.laplacian**2)) if epsilon else 0.0
        return Loss(figures, gradients, len(x))

    def _conclude(self) -> Validation | None:
        loss = self.history[-1].loss
        if self.leader is None or loss < self.leader[0]:
            self.leader = loss, self.network.weights()
        due = len(self.history) % CHECK_EVERY == 0 or not self.rounds_left
        return self.validator.review() if due else None

    def _adopt(self, weights: Weights) -> None:
        if "prior.p" in weights:
            raise ValueError('these weights have a Riccati prior, which needs method="integral"')
        super()._adopt(weights)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"leader": self.leader, "anchor": self.anchor}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.leader, self.anchor = state["leader"], state["anchor"]
