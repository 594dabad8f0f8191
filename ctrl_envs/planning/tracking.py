"""From a solution on a mesh to a control for each of the env's steps.

Where the motion is unstable, the least error would grow until the run left its route. So the
controls are revised at each node, by the linear-quadratic regulator about the route.
"""

from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.scoring import play

from .mixtures import rounded
from .routes import Route

EFFORT = 0.03  # what a change of control weighs, against one of state
ROUNDINGS = 48  # of the shares of finite controls, of which the best is kept


def script_for(problem: Problem, route: Route, slopes: Array, dt: float) -> Array:
    """For a route whose nodes, but for the last, are multiples of dt.

    Args:
        route: With mixtures for any finite controls.
        slopes: Of each interval's end by its state and control, (N, n, n + m), all scaled as the
            programme's unknowns are.
    """
    domain, h, rng = problem.domain, np.diff(route.t), np.random.default_rng(0)
    controls: Any = problem.control_set
    mixed = isinstance(controls, FiniteControls)
    low, span = (0, 1) if mixed else (controls.low, controls.high - controls.low)
    gains = _gains(slopes, (route.u - low) / span, h, mixed)
    # One more step keeps it from stopping just short of its end.
    counts = np.diff(np.append(np.rint(route.t[:-1] / dt), np.ceil(route.t[-1] / dt - 1e-9) + 1))
    x = np.tile(domain.confine(route.x[0]), (ROUNDINGS if mixed else 1, 1))
    owed, strayed, parts = np.zeros((len(x), route.u.shape[1])), np.zeros(len(x)), []
    for node, u, gain, count in zip(route.x, route.u, gains, counts.astype(int), strict=False):
        off = domain.between(node, x) / domain.half
        u, strayed = u - span * (off @ gain.T), strayed + count * (off**2).sum(1)
        if count:
            held = controls.table[rounded(u, owed, count, rng)] if mixed else controls.confine(u)
            parts.append(np.broadcast_to(held, (count, len(x), controls.size)))
            x = play(problem, x, parts[-1], dt).x[-1]
    return np.concatenate(parts)[:, strayed.argmin()]


def _gains(slopes: Array, w: Array, h: Array, mixed: bool) -> Array:
    """Riccati's recursion. A control that is at a limit is little use, so it weighs more."""
    n = slopes.shape[1]
    p, gains = np.eye(n) * h[-1], np.zeros((len(h), w.shape[1], n))
    efforts = h[:, None] * EFFORT / ((w * (1 - w)).clip(min=0) + 0.01) + 1e-300
    for k in reversed(range(len(h))):
        a, b = slopes[k, :, :n], slopes[k, :, n:]
        b = b - mixed * b @ w[k, :, None]  # what one choice gains, the others lose
        gains[k] = np.linalg.lstsq(np.diag(efforts[k]) + b.T @ p @ b, b.T @ p @ a)[0]
        closed = a - b @ gains[k]
        p = h[k] * np.eye(n) + closed.T @ p @ closed + gains[k].T * efforts[k] @ gains[k]
        p /= max(abs(p).max() / (1e12 * h[k] + 1e-300), 1)  # where nothing can steady it
    return gains
