"""A grid's values as a function that an optimiser can differentiate twice."""

import casadi
import numpy as np

from baselines.grid.surface import Surface
from ctrl_envs.analysis import Clock


def spline(surface: Surface, clock: Clock | None) -> casadi.Function:
    """Schoenberg's cubic, whose coefficients are the values: it never rings beside a jump in V.

    It is about as accurate as linear interpolation, whose kinks would stall Newton's method.
    """
    mesh, domain = surface.mesh, surface.mesh.domain
    table, knots = surface.values.reshape(mesh.shape), []
    for axis in range(domain.size):
        table = mesh.padded(table, axis, 2)
        knots.append(domain.low[axis] + mesh.spacing[axis] * np.arange(-4, table.shape[axis]))
    cubic = casadi.Function.bspline("spline", knots, table.ravel("F"), [3] * domain.size)
    if not clock:
        return cubic
    wait = casadi.fmax(float(clock.lead) - (x := casadi.MX.sym("x", domain.size))[-1], 0)
    later = casadi.vertcat(x[:-1], x[-1] + wait)
    return casadi.Function("spline", [x], [cubic(later) + float(clock.rate) * wait])
