"""V's derivatives for a problem's residual: with noise, they include the Hessian."""

from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Jet, curvature_stencil
from ctrl_envs.problem import Problem
from pinn_agent.networks import Pullback, ValueNetwork


def derivatives(
    problem: Problem, network: ValueNetwork, x: Array, laplacian: bool = False
) -> tuple[Jet, Pullback]:
    n = x.shape[1]
    jet, pullback = network.second_order(x) if laplacian else network.first_order(x)
    if not problem.diffusion:
        return jet, pullback
    points, widths = stencil = curvature_stencil(problem, x)
    around, through_around = network.first_order(points.reshape(-1, n))

    def with_hessian(by: Jet) -> list[Any]:
        by_above = by.hessian / widths[..., None]
        by_gradient = np.hstack([by_above, -by_above]).reshape(-1, n)
        more = through_around(Jet(0 * around.value, by_gradient))
        return [a + b for a, b in zip(pullback(by), more, strict=True)]

    return jet._replace(hessian=stencil.slopes(around.gradient)), with_hessian
