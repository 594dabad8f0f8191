"""Fast sweeping on two scales, after Chacon and Vladimirsky's heap-cell method.

Sweeping the whole grid takes another round for every turn that a path makes. So the grid is cut
into small blocks, which are visited in the order that the wave reaches them. Each is swept until
it settles, starting in the wave's direction and skipping nodes whose neighbours have not changed.
"""

import numpy as np

from baselines.eikonal.grid import Grid, lay_out, touching
from baselines.eikonal.kernels import FIXED, NONE, STALE, Front, advance, workspace
from ctrl_envs.common.checks import Array

# Nodes in a block. Small blocks repeat less work in a rough medium. Large ones wait less for
# memory, which counts for more once a cross-section of the grid outgrows the processor's cache.
SMALL_BLOCK, LARGE_BLOCK, CACHED_SECTION = 64, 216, 2**15
VISITS = 100_000  # between returns to Python, which is when Ctrl-C is heard


def solve(times: Array, speed: Array, free: Array, grid: Grid, order: int, factored: bool) -> None:
    """Solve speed · |∇T| = 1 at the `free` nodes, in place.

    Args:
        times: C-ordered float64. Infinite at the free nodes and at obstacles, and given elsewhere.
        factored: Whether given nodes that touch no other are point sources, at time 0.
    """
    given = times < np.inf
    stale = touching(given, grid) & free
    state = np.where(free, stale * np.uint8(STALE), np.uint8(FIXED))
    origin = np.full(times.size, NONE, np.int32)
    if factored:
        points = np.flatnonzero(given & ~touching(given, grid))
        origin[points] = points

    d = times.ndim
    small, large = (max(round(nodes ** (1 / d)), 2) for nodes in (SMALL_BLOCK, LARGE_BLOCK))
    edge = small if times.size ** (1 - 1 / d) <= CACHED_SECTION else large
    blocks = lay_out(tuple(max(n // edge, 1) for n in grid.shape), grid.spacing, grid.periodic)
    for k, count in enumerate(blocks.shape):
        stale = np.logical_or.reduceat(stale, edge * np.arange(count), axis=k)
    due = np.where(stale, 0.0, np.inf).ravel()
    heading = np.ones((due.size, d), np.int8)
    starts = np.ndindex(*(min(edge, n) for n in grid.shape[:-1]), 1)
    rows = np.dot(list(starts), grid.strides)

    speed = speed.ravel()
    speed.flags.writeable = False  # on this view; numba would compile again for a read-only array
    front = Front(times.reshape(-1), speed, state.ravel(), origin, due, heading, rows)
    sweep, stencil = workspace(grid, 2 * large)
    while advance(grid, blocks, edge, front, sweep, stencil, order, VISITS):
        pass
