"""The three calls."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from baselines.eikonal.arrival import inferred_source, listed_source
from baselines.eikonal.descent import descend
from baselines.eikonal.grid import nearest
from baselines.eikonal.inputs import (
    read_field,
    read_grid,
    read_order,
    read_sources,
    read_start,
    refuse,
)
from baselines.eikonal.level_set import near_distances
from baselines.eikonal.seeds import sow
from baselines.eikonal.sweeping import solve
from ctrl_envs.common import Array


def travel_time(
    speed: ArrayLike,
    sources: ArrayLike,
    spacing: ArrayLike = 1.0,
    *,
    obstacles: ArrayLike | None = None,
    periodic: bool | Sequence[bool] = False,
    order: int = 2,
    factored: bool = True,
) -> Array:
    """The least time from any source to each node: speed · |∇T| = 1, with T = 0 at the sources.

    Args:
        speed: At each node of a grid with any number of axes. Zero is an obstacle, and so is a
            masked entry of a masked array.
        sources: A boolean mask shaped like `speed`, a list of indices, or one index. An index
            may be fractional.
        spacing: Between nodes: one length, or one for each axis.
        obstacles: A boolean mask of further nodes that no path may enter.
        periodic: Whether the last node is next to the first, on all axes or on each.
        order: Of the differences, 1 or 2.
        factored: Whether to divide out the cone around each source that touches no other, which
            would otherwise spoil the order. With False and order 1, this is Zhao's scheme.

    Returns:
        A float64 array shaped like `speed`, infinite at obstacles and wherever no path leads.
    """
    speed, blocked = read_field("speed", speed, obstacles)
    grid, order = read_grid(speed.shape, spacing, periodic), read_order(order)
    sources, points = read_sources(sources, grid)
    refuse(~(blocked | (speed >= 0) & (speed < np.inf)), speed, "speed must be finite and >= 0")
    blocked |= speed == 0
    buried = points[blocked[tuple((nearest(points) % grid.shape).T)]].tolist()
    if buried or (sources & blocked).any():
        source = (buried or np.argwhere(sources & blocked).tolist())[0]
        raise ValueError(f"the source {source} is inside an obstacle")
    seeds = sow(points, speed, blocked, grid) if len(points) else None
    times = np.where(sources, 0.0, np.inf)
    solve(times, speed, ~(blocked | sources), grid, order, factored, seeds)
    return times


def signed_distance(
    phi: ArrayLike,
    spacing: ArrayLike = 1.0,
    *,
    obstacles: ArrayLike | None = None,
    periodic: bool | Sequence[bool] = False,
    order: int = 2,
) -> Array:
    """The distance from each node to the surface φ = 0, with the sign of φ.

    The surface is located between the nodes. The other arguments are those of `travel_time`.

    Returns:
        A float64 array shaped like `phi`. It is +∞ at obstacles, and ±∞ where they seal a node off.
    """
    if getattr(phi, "dtype", None) == np.bool_:
        raise ValueError("phi must change sign, but is a mask. Pass np.where(inside, -1, 1)")
    phi, blocked = read_field("phi", phi, obstacles)
    grid, order = read_grid(phi.shape, spacing, periodic), read_order(order)
    refuse(~(blocked | np.isfinite(phi)), phi, "phi must be finite")
    phi = np.where(blocked, np.nan, phi)
    distance = near_distances(phi, grid)
    if np.isinf(distance).all():
        raise ValueError("phi is never zero and never changes sign, so there is no surface")
    inside, outside = phi < 0, phi > 0
    speed = phi
    speed.fill(1.0)  # φ is no longer needed, so this saves a grid
    # Each side is solved with the other negative, so that differences can reach across the surface.
    for side in (inside, outside):
        np.negative(distance, out=distance, where=np.isfinite(distance))
        solve(distance, speed, side & np.isinf(distance), grid, order, factored=False)
    distance[inside & np.isinf(distance)] = -np.inf
    return distance


def shortest_path(
    times: ArrayLike,
    start: ArrayLike,
    spacing: ArrayLike = 1.0,
    *,
    periodic: bool | Sequence[bool] = False,
    sources: ArrayLike | None = None,
) -> Array:
    """The quickest route from `start` to a source, down the gradient of `times`.

    Args:
        times: From `travel_time`, given the same `spacing` and `periodic`.
        start: An index, which may be fractional.
        sources: Those of `travel_time`. Without them, one between nodes is located from the times
            around it, which is exact at uniform speed.

    Returns:
        Fractional indices, (K, d), from `start` to a source, which stay out of the cell around
        every obstacle. Across a periodic seam they run on past the edge, and do not jump.
    """
    times, masked = read_field("times", times)
    if masked.any():
        times = np.where(masked, np.inf, times)
    grid = read_grid(times.shape, spacing, periodic)
    point, node = read_start(start, grid)
    points = None if sources is None else read_sources(sources, grid)[1]
    refuse(~(times >= 0), times, "times must be 0 or more")
    if times[node] == np.inf:
        raise ValueError(f"no path leads from {node}: it is in an obstacle, or sealed off")
    flat, steps = times.ravel(), np.divide(grid.spacing, min(grid.spacing))
    flat.flags.writeable = False  # on this view; numba would compile again for a read-only array
    shape, strides, seams = map(np.array, (grid.shape, grid.strides, grid.periodic))
    path, left = descend(flat, shape, strides, steps, seams, point)
    if left == 0:
        return path
    end = nearest(path[-1])
    step = (
        inferred_source(end, times, grid)
        if points is None
        else listed_source(end, times, grid, points)
    )
    if step is None:
        raise ValueError(
            f"the path stops at {path[-1].tolist()}, where the time is {left:g} and no neighbour "
            "is earlier. Pass times from travel_time, and the same periodic axes and sources"
        )
    if len(path) > 1 and abs(step).max() <= 0.5:  # in its own cell, the node would be a detour
        path = path[:-1]
    return np.vstack([path, end + step])
