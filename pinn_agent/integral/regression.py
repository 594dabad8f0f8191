"""The loss that pulls V and ∇V towards their targets."""

from typing import Any

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, namespace
from pinn_agent.integral.targets import Targets
from pinn_agent.integral.walkers import Paths
from pinn_agent.networks.head import Head
from pinn_agent.networks.value import Jet, ValueNetwork

BALANCE = 0.2  # the weight of ∇V's error beside V's, for each pair of coordinates
LENGTH = 0.15  # in half-widths: ∇V's usual error counts as no less than V's over this distance


def usual_errors(network: ValueNetwork, paths: Paths, targets: Targets) -> list[Array]:
    """The loss's units: how far V, (1,), and ∇V, (1, n), usually are from their targets."""
    xp, unit = namespace(paths.x), network.resolution(paths.value)
    errors = (
        (paths.value - targets.value) / unit,
        (paths.gradient - targets.gradient) / unit[..., None],
    )
    # Outliers hardly move a mean of roots, and unlike a median it needs no sorting.
    return [xp.sqrt(abs(error)).mean((0, 1))[None] ** 2 + 1e-30 for error in errors]


def regression(network: ValueNetwork, batch: list[Array], noisy: bool) -> tuple[Any, list[Any]]:
    """The mean loss, and its gradient by the weights.

    Args:
        batch: States, the targets for V and ∇V, and `usual_errors`.
        noisy: Whether the returns are random, so that only their mean will do.
    """
    x, *targets = batch
    jet, pullback = network.first_order(x)
    fixed = network.top.item(), network.scale.item(), 1 / len(x), noisy
    loss, *by = _loss(network.head, *jet[:2], *targets, *fixed)
    return loss.sum(), pullback(Jet(*by))


@fused
def _loss(head: Head, v: Array, p: Array, *given: Any) -> tuple[Array, Array, Array]:
    """Each state's share of the loss, and its derivatives by V and ∇V.

    Errors are relative to how far V is below the top, so that doomed states do not swamp the rest.
    Targets are wild near a kink or a jump in V, which no smooth network can fit anyway, so beyond
    the usual error the loss grows only linearly.
    """
    value, costate, usual, usual_tilt, top, scale, share, noisy = given
    n, unit = p.shape[1], np.hypot(scale, top - v)
    error = np.arcsinh((top - value) / scale) - np.arcsinh((top - v) / scale)
    damping = 1 if noisy else np.hypot(1, error / usual)

    usual_tilt = np.maximum(usual_tilt, usual[:, None] / (LENGTH * head.domain.half))
    weights = 1 / (unit[:, None] * usual_tilt * n**0.5)
    tilt, weight = weights * (p - costate), BALANCE * n * (n - 1) * usual**2
    excess = np.sqrt(1 + (tilt * tilt).sum(1))

    loss = error**2 / (1 + damping) + weight * (excess - 1)
    by_gradient = (weight / excess)[:, None] * tilt * weights
    return share * loss, share * error / (damping * unit), share * by_gradient
