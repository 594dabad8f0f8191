"""Reading the arguments of the eikonal solvers, with errors that name the cause."""

from typing import Any

import numpy as np

from baselines.eikonal.grid import Grid, lay_out, nearest
from baselines.masks import gathered, unmasked
from baselines.memory import check_memory
from ctrl_envs.common import Array, finite_array

BYTES_PER_NODE = 32  # four float64 grids, the most that any call holds at once


def read_field(name: str, value: Any, obstacles: Any = None) -> tuple[Array, Array]:
    """A C-ordered float64 array, which may be the caller's own, and where it is blocked."""
    try:
        value = gathered(value)
        field = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be an array with rows of equal length") from error
    if field.dtype.kind not in "biuf" or not field.ndim or not field.size:
        raise ValueError(
            f"{name} must be an array with a real number for each node, got shape {field.shape} "
            f"and type {field.dtype}"
        )
    check_memory(field.shape, BYTES_PER_NODE * field.size, "Use fewer nodes")
    blocked = np.zeros(field.shape, bool)
    blocked |= np.ma.getmask(value)
    if obstacles is not None:
        obstacles = gathered(obstacles)
        marked = _mask("obstacles", obstacles, field.shape)
        if (unknown := np.ma.getmask(obstacles)).any():  # harmless where the field is masked too
            unmasked("obstacles", obstacles[unknown & ~blocked])
        blocked |= marked
    return np.require(field, np.float64, ["C", "A"]), blocked


def read_grid(shape: tuple[int, ...], spacing: Any, periodic: Any) -> Grid:
    steps = finite_array("spacing", unmasked("spacing", spacing))
    seams = np.asarray(unmasked("periodic", periodic))
    if steps.shape not in ((), (len(shape),)) or (steps <= 0).any():
        raise ValueError(
            f"spacing must be a positive number, or one for each of the {len(shape)} axes, "
            f"got {spacing!r}"
        )
    if seams.shape not in ((), (len(shape),)) or seams.dtype != bool:
        raise ValueError(
            f"periodic must be True or False, or one of those for each of the {len(shape)} axes, "
            f"got {periodic!r}"
        )
    steps, seams = (np.broadcast_to(each, len(shape)) for each in (steps, seams))
    return lay_out(shape, tuple(steps.tolist()), tuple(seams.tolist()))


def read_order(order: Any) -> int:
    if np.ndim(order) or isinstance(order, bool) or order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, got {order!r}")
    return int(order)


def read_sources(sources: Any, grid: Grid) -> tuple[Array, Array]:
    """A mask of the sources on nodes, and the fractional indices of the rest, (K, d)."""
    shape, d = grid.shape, len(grid.shape)
    if isinstance(sources, tuple) and any(np.ndim(s) and hasattr(s, "shape") for s in sources):
        raise ValueError(  # d points and d axes look alike
            "sources is a tuple of arrays, as from np.nonzero. Pass the mask itself, "
            "np.argwhere(mask), or a list of indices"
        )
    try:
        sources = gathered(sources)
        given = np.asarray(sources)
    except ValueError as error:
        raise ValueError(f"each index in sources must have {d} entries, got {sources}") from error
    if given.dtype == bool:
        given = np.ma.filled(sources, False)
    else:
        unmasked("sources", sources)
    if not given.size or (given.dtype == bool and not given.any()):
        raise ValueError("there are no sources: mark or list at least one node")
    if given.dtype == bool:
        return _mask("sources", given, shape), np.empty((0, d))
    if given.shape == shape and given.size > 2 * d and np.isin(given, (0, 1)).all():
        raise ValueError("sources looks like a mask of numbers. Pass sources.astype(bool)")
    indices = finite_array("sources", given)
    indices = indices.reshape(-1, 1) if d == 1 and indices.ndim < 2 else np.atleast_2d(indices)
    if indices.shape[1:] != (d,):
        raise ValueError(
            f"sources must be a boolean mask of shape {shape}, or a list of indices with {d} "
            f"entries each, got shape {given.shape}"
        )
    beyond = np.where(grid.periodic, indices >= shape, indices > np.subtract(shape, 1))
    if (wrong := ((indices < 0) | beyond).any(1)).any():
        raise ValueError(
            f"the source {indices[wrong][0].tolist()} is not a node of a grid of shape {shape}, "
            "nor between its nodes. Sources are indices from 0, not coordinates"
        )
    mask, between = np.zeros(shape, bool), (indices % 1).any(1)
    mask[tuple(indices[~between].astype(np.intp).T)] = True
    return mask, indices[between]


def read_start(start: Any, grid: Grid) -> tuple[Array, tuple[int, ...]]:
    """A fractional index, and the node nearest to it."""
    point = np.atleast_1d(finite_array("start", unmasked("start", start)))
    if point.shape != (len(grid.shape),):
        raise ValueError(f"start must be one index with {len(grid.shape)} entries, got {start!r}")
    ends = np.subtract(grid.shape, np.logical_not(grid.periodic))
    if ((point < 0) | (point > ends)).any():
        raise ValueError(f"start {point.tolist()} is off the grid, which has shape {grid.shape}")
    return point, tuple((nearest(point) % grid.shape).tolist())


def refuse(wrong: Array, field: Array, rule: str) -> None:
    """Raise if any node is `wrong`, and name the first."""
    if wrong.any():
        node = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        raise ValueError(f"{rule}, but is {field[node]} at {node}")


def _mask(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    mask = np.asarray(value)
    if mask.shape != shape or not (mask.dtype == bool or ((mask == 0) | (mask == 1)).all()):
        raise ValueError(
            f"{name} must be a boolean mask of shape {shape}, got shape {mask.shape} and type "
            f"{mask.dtype}"
        )
    return np.ascontiguousarray(mask, bool)
