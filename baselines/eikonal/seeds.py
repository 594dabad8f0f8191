"""Starting the wave from sources that lie between nodes."""

from typing import NamedTuple

import numpy as np

from baselines.eikonal.grid import Grid, nearest
from baselines.eikonal.kernels import JUMP
from ctrl_envs.common import Array


class Seeds(NamedTuple):
    """The corners of the cells that hold sources, each with the source that reaches it first."""

    nodes: Array  # flat indices
    times: Array
    source: Array  # a row of `points`
    points: Array  # (K, 2d + 1): each source's fractional index, and ∇τ / τ and the speed there


def sow(points: Array, speed: Array, blocked: Array, grid: Grid) -> Seeds:
    """Time the straight ray from each of `points`, (K, d), to each corner of its cell.

    The trapezoid rule is third order over one cell. A corner with an obstacle or a jump in speed
    on the way is left to the sweeps. No point's nearest node may be blocked.
    """
    home, axes = nearest(points), np.arange(len(grid.shape))
    offset = points - home
    shape = 2 ** len(axes), len(points)
    speeds, weights, lengths = np.empty((3, *shape))
    nodes, clear = np.empty(shape, int), np.empty(shape, bool)
    for corner in range(len(nodes)):  # a bit for each axis on which it is across from `home`
        across = corner >> axes & 1
        hop = across * np.sign(offset).astype(int)
        nodes[corner] = x = (home + hop) % grid.shape @ grid.strides
        speeds[corner] = np.where(blocked.flat[x], 0, speed.flat[x])
        weights[corner] = np.where(across, abs(offset), 1 - abs(offset)).prod(1)
        lengths[corner] = np.hypot.reduce((hop - offset) * grid.spacing, 1, initial=0.0)
        pair = speeds[[0, corner]]
        clear[corner] = pair.max(0) <= JUMP * pair.min(0)
        clear[corner] &= clear[corner - 2 ** axes[across == 1]].all(0)
    at_source = np.average(speeds, 0, weights * clear)
    # τ = T / r is the mean slowness along the ray, so its gradient is half that of the slowness.
    falls = (clear[2**axes] * (speeds[0] - speeds[2**axes]) / at_source).T
    bend = 0.5 * falls * np.sign(offset) * min(grid.spacing) / grid.spacing
    source = clear.nonzero()[1]
    times = lengths[clear] * (0.5 / at_source[source] + 0.5 / speeds[clear])
    by_time = times.argsort(kind="stable")
    nodes, first = np.unique(nodes[clear][by_time], return_index=True)
    first = by_time[first]
    return Seeds(nodes, times[first], source[first], np.column_stack([points, bend, at_source]))
