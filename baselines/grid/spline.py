"""A grid's values as a function that an optimiser can differentiate twice."""

import casadi
import numpy as np

from baselines.grid.mesh import Mesh
from ctrl_envs.common import Array


def spline(mesh: Mesh, values: Array) -> casadi.Function:
    """Schoenberg's cubic, whose coefficients are the values: it never rings beside a jump in V.

    It is about as accurate as linear interpolation, whose kinks would stall Newton's method.
    """
    domain, table, knots = mesh.domain, values.reshape(mesh.shape), []
    for axis, periodic in enumerate(domain.periodic):
        widths = np.outer(np.arange(domain.size) == axis, [2, 2])
        how: dict = {"mode": "wrap"} if periodic else {"mode": "reflect", "reflect_type": "odd"}
        table = np.pad(table, widths, **how)
        knots.append(domain.low[axis] + mesh.spacing[axis] * np.arange(-4, table.shape[axis]))
    return casadi.Function.bspline("spline", knots, table.ravel("F"), [3] * domain.size)
