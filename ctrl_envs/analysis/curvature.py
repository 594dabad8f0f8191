"""V's Hessian, by central differences of its gradient. Noise makes the Hamiltonian need it."""

from collections.abc import Callable

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem.problem import Problem

# V and ∇V on a batch of states in the box: (B, n) -> (B,) and (B, n).
ValueFunction = Callable[[Array], tuple[Array, Array]]

STEP = 0.01  # in half-widths of the box


def hessian_of(problem: Problem, value: ValueFunction, x: Array) -> Array:
    """∇²V, (B, n, n)."""
    points, widths = stencil(problem, x)
    return differences(value(points.reshape(-1, x.shape[1]))[1], widths)


@fused
def stencil(problem: Problem, x: Array) -> tuple[Array, Array]:
    """States on either side of x along each axis, (B, 2, n, n), and how far apart, (B, n)."""
    domain, steps = problem.domain, STEP * np.diag(problem.domain.half)
    points = domain.confine(x[:, None, None] + np.array([-steps, steps]))
    return points, domain.between(points[:, 0], points[:, 1]).sum(2)


def differences(gradients: Array, widths: Array) -> Array:
    """The Hessian from ∇V at the stencil's points."""
    below, above = gradients.reshape(len(widths), 2, widths.shape[1], -1).swapaxes(0, 1)
    return (above - below) / widths[..., None]


def covariance(problem: Problem, x: Array, u: Array) -> Array:
    """½σσᵀ, (B, n, n), by which the Hamiltonian multiplies the Hessian."""
    sigma = problem.sigma(x, u)
    return sigma @ sigma.mT / 2
