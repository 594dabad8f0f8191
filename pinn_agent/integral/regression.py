"""The loss that pulls V and ∇V towards their targets."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, namespace
from ctrl_envs.control import Jet
from pinn_agent.networks import Ansatz, Head, ValueNetwork
from pinn_agent.training import Loss
from pinn_agent.tuning import Tuning

from .targets import Targets
from .walkers import Paths


def regression(
    network: ValueNetwork, paths: Paths, targets: Targets, robust: bool, tuning: Tuning, rng: Any
) -> Iterator[Loss]:
    """One pass over the paths, in shuffled batches."""
    xp, head, ansatz = namespace(paths.x), network.head, network.ansatz
    unit, gaps = head.resolution(paths.value), paths.gradient - targets.gradient
    errors = (paths.value - targets.value) / unit, gaps / unit[..., None]
    # Outliers hardly move a mean of roots, and unlike a median it needs no sorting.
    usual = Jet(*(xp.sqrt(abs(error)).mean((0, 1))[None] ** 2 + 1e-30 for error in errors))
    usual = usual._replace(gradient=usual.gradient / (targets.trusted.mean() + 1e-9) ** 2)
    order = rng.permutation(count := len(unit) * unit.shape[1])
    x, *wanted = (a.reshape(count, *a.shape[2:])[order] for a in (paths.x, *targets))

    def loss_on(rows: slice) -> Loss:
        jet, pullback = network.first_order(x[rows])
        target = Targets._make(part[rows] for part in wanted)
        loss, *by = state_losses(ansatz, jet, target, usual, head, robust, tuning)
        gradients = pullback(Jet(*(part / len(loss) for part in by)))
        return Loss({"loss/total": loss.sum() / len(loss)}, gradients, len(loss))

    k = tuning.batches
    return (loss_on(slice(i * count // k, (i + 1) * count // k)) for i in range(k))


@fused
def state_losses(
    ansatz: Ansatz, jet: Jet, target: Targets, usual: Jet, head: Head, robust: bool, tuning: Tuning
) -> tuple[Array, Array, Array]:
    """Each state's loss, and its derivatives by V and ∇V, in units of the `usual` errors.

    Errors are relative to how far V is below the top, so that doomed states do not swamp the rest.
    Targets are wild near a kink or a jump in V, which no smooth network can fit anyway. So beyond
    some error the loss grows only linearly: for ∇V, and if `robust` for V too.
    """
    n, unit = jet.gradient.shape[1], head.resolution(jet.value)
    error = head.output_for(target.value) - head.output_for(jet.value)
    knee = tuning.knee * np.where(error > 0, tuning.caution, 1.0)
    damping = np.sqrt(1 + (error / knee) ** 2) if robust else 1

    least = usual.value[:, None] / (tuning.slope_length * ansatz.domain.half)
    weights = 1 / (unit[:, None] * np.maximum(usual.gradient, least) * n**0.5)
    tilt = weights * (jet.gradient - target.gradient)
    weight = tuning.balance * n * (n - 1) * usual.value**2 * target.trusted
    excess = np.sqrt(1 + (tilt**2).sum(1))

    loss = error**2 / (1 + damping) + weight * (excess - 1)
    return loss, error / (damping * unit), (weight / excess)[:, None] * tilt * weights
