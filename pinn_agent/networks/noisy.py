"""V's derivatives for a problem's residual: with noise, they include the Hessian."""

from typing import Any

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.analysis.curvature import differences, stencil
from ctrl_envs.common.checks import Array
from pinn_agent.networks.value import Jet, Pullback, ValueNetwork


def derivatives(
    problem: Problem, network: ValueNetwork, x: Array, laplacian: bool = False
) -> tuple[Jet, Pullback]:
    n = x.shape[1]
    jet, pullback = network.second_order(x, np.ones(n)) if laplacian else network.first_order(x)
    if not problem.diffusion:
        return jet, pullback
    points, widths = stencil(problem, x)
    around, through_around = network.first_order(points.reshape(-1, n))

    def with_hessian(by: Jet) -> list[Any]:
        by_above = by.hessian / widths[..., None]
        by_gradient = np.stack([-by_above, by_above], 1).reshape(-1, n)
        more = through_around(Jet(0 * around.value, by_gradient))
        return [a + b for a, b in zip(pullback(by), more, strict=True)]

    return jet._replace(hessian=differences(around.gradient, widths)), with_hessian
