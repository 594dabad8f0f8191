"""V with its derivatives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem import Problem, Stencil

# V and ∇V on a batch of states in the box: (B, n) -> (B,) and (B, n).
ValueFunction = Callable[[Array], tuple[Array, Array]]

STEP = 0.01  # for the Hessian, in half-widths of the box


class Jet(NamedTuple):
    """V and its derivatives at a batch of states, or a loss's derivatives by those."""

    value: Array  # (B,)
    gradient: Array  # (B, n)
    hessian: Any = None  # (B, n, n), if it was asked for
    laplacian: Any = None  # (B,), likewise


def jet_of(problem: Problem, value: ValueFunction, x: Array, curved: bool = False) -> Jet:
    """What the control depends on: V, ∇V and, if it changes the noise or if `curved`, ∇²V."""
    if not (curved or problem.scales.steers_noise):
        return Jet(*value(x))
    around = curvature_stencil(problem, x)
    return Jet(*value(x), around.slopes(value(around.points.reshape(-1, x.shape[1]))[1]))


@fused
def curvature_stencil(problem: Problem, x: Array) -> Stencil:
    return problem.domain.stencil(x, STEP, central=True)


def concave(hessian: Array) -> Array:
    """With no way that bends up. An optimiser would seek out such errors in a learned V."""
    bends, ways = np.linalg.eigh((hessian + hessian.T) / 2)
    return ways * bends.clip(max=0) @ ways.T
