"""Where the programme's nodes lie in time, and what it misses between them."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.dynamics import annuity
from ctrl_envs.problem import Problem, linearise

from .programme import move
from .routes import Route

STABLE, DENSER = 1.5, 4  # the longest interval, times the dynamics' fastest rate


class Mesh(NamedTuple):
    """The times of the nodes are `fixed` + s · `stretching`, where s is free and about 1."""

    fixed: Array
    stretching: Array


class Corrections(NamedTuple):
    """From the programme's one step in each interval, to the env's many. In half-widths."""

    defects: Any = 0.0  # (N, n): what the env adds to the end of the interval
    faces: Any = 0.0  # (2, N, n): what to add to each end of the box, so that the path stays in it
    levels: Any = 0.0  # (N, regions): likewise, to stay out of each region


def moves_of(problem: Problem, route: Route) -> Array:
    """How many half-widths each interval covers. The clock of a finite horizon does not count."""
    moves = abs(np.diff(route.x, axis=0) / problem.domain.half)
    return moves[:, : -1 if problem.horizon else None].max(1)


def mesh_for(problem: Problem, guess: Route, count: int, free: bool, dt: float | None) -> Mesh:
    """Half of the nodes follow the motion. Given dt, they fall where the control can change.

    There are up to `DENSER` times as many, where the steps would otherwise be unstable. If
    `free`, so is the time of the end.
    """
    end, h = guess.t[-1], np.diff(guess.t)
    motion = np.cumsum(np.sqrt(h * moves_of(problem, guess)) + 1e-300)
    time = annuity(problem.discount_rate / 2, guess.t)
    progress = np.append(0, motion / motion[-1]) + time / time[-1]
    t = np.interp(np.linspace(0, 2, count + 1), progress, guess.t)
    x = problem.domain.confine(guess.states_at(t[:-1:4]))
    u = problem.control_set.sample(np.random.default_rng(0), len(x))
    rate = np.median(abs(np.linalg.eigvals(linearise(problem.f, problem.domain, x, u)[1])).max(1))
    parts = np.ceil(np.diff(t) * rate * (not problem.scales.stiff) / STABLE).clip(1, DENSER)
    t = np.interp(np.arange(parts.sum() + 1), np.append(0, parts.cumsum()), t)
    if dt is None:
        return Mesh(0 * t, t) if free else Mesh(t, 0 * t)
    # The last control is held until the episode ends, so its interval may have any length.
    steps = max(np.ceil(end / dt - (2 if free else 1e-9)), 1)
    t = np.append(dt * np.unique(np.minimum(np.rint(t[:-1] / dt), steps - 1)), end)
    last = free * (t - t[-2]).clip(min=0)
    return Mesh(t - last, last)


def corrections_for(smooth: Problem, box: Array, route: Route, dt: float) -> Corrections:
    """Run each interval from its own node, in steps of dt, with no regard for walls."""
    domain, h = smooth.domain, np.diff(route.t)

    def gaps(x: Array) -> Array:
        levels = [region(domain.confine(x)) for region in smooth.regions]
        return np.column_stack([1 + (z := (x - domain.middle) / domain.half), 1 - z, *levels])

    x = route.x[:-1]
    least = ends = np.minimum(gaps(x), gaps(route.x[1:]))
    for k in range(int(np.ceil(h.max() / dt))):
        before, x = x, move(smooth, x, route.u, (h - k * dt).clip(0, dt))[0]
        least = np.minimum(least, np.minimum(gaps(x), gaps((before + x) / 2)))
    bounded = np.append(np.isfinite(box), [True] * len(smooth.regions))
    sags = bounded * np.pad(ends - least, [(0, 1), (0, 0)])
    below, above, levels = np.hsplit(np.maximum(sags[:-1], sags[1:]), [n := domain.size, 2 * n])
    defects = (x - move(smooth, route.x[:-1], route.u, h)[0]) / domain.half
    return Corrections(defects, np.stack([below, -above]), levels)
