"""Fast sweeping on two scales, after Chacon and Vladimirsky's heap-cell method.

Sweeping the whole grid takes another round for every turn that a path makes. So the grid is cut
into small blocks, which are visited in the order that the wave reaches them. Each is swept until
it settles, starting in the wave's direction and skipping nodes whose neighbours have not changed.
"""

import numpy as np

from baselines.eikonal.grid import Grid, lay_out, touching
from baselines.eikonal.kernels import BETWEEN, FIXED, NONE, SEEDED, STALE, Front, advance, workspace
from baselines.eikonal.seeds import Seeds
from ctrl_envs.common import Array

# Nodes in a block. Small blocks repeat less work in a rough medium. Large ones wait less for
# memory, which counts for more once a cross-section of the grid outgrows the processor's cache.
SMALL_BLOCK, LARGE_BLOCK, CACHED_SECTION = 64, 216, 2**15
VISITS = 100_000  # between returns to Python, which is when Ctrl-C is heard


def solve(
    times: Array,
    speed: Array,
    free: Array,
    grid: Grid,
    order: int,
    factored: bool,
    seeds: Seeds | None = None,
) -> None:
    """Solve speed · |∇T| = 1 at the `free` nodes, in place.

    Args:
        times: C-ordered float64. Infinite at the free nodes and at obstacles, and given elsewhere.
        factored: Whether given nodes that touch no other are point sources, at time 0.
        seeds: Times at free nodes, which stand unless another source's wave comes sooner.
    """
    d, given = times.ndim, times < np.inf
    stale = touching(given, grid)
    origin = np.full(times.size, NONE, np.int32)
    if factored:
        lone = np.flatnonzero(given & ~stale)
        origin[lone] = lone
    state, points = np.where(free, np.uint8(0), np.uint8(FIXED)), np.empty((0, 2 * d + 1))
    if seeds is not None:
        wanted, points = free.flat[seeds.nodes], seeds.points
        x = seeds.nodes[wanted]
        times.flat[x], state.flat[x] = seeds.times[wanted], SEEDED
        origin[x] = BETWEEN - seeds.source[wanted] if factored else NONE
        stale |= touching(state == SEEDED, grid)
    stale &= free
    state |= stale * np.uint8(STALE)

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
    between = () if seeds is None else (True,)
    front = Front(
        times.reshape(-1), speed, state.ravel(), origin, due, heading, rows, points, between
    )
    sweep, stencil = workspace(grid, 2 * large)
    while advance(grid, blocks, edge, front, sweep, stencil, order, VISITS):
        pass
