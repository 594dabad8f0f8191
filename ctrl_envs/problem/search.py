"""Maximising a batch of functions over the cube [-1, 1]^m, from their values alone.

One pass scores a pattern of points in a window, fits a quadratic to the scores and tries that
quadratic's own maximum. If f is affine in u and r at most quadratic, the Hamiltonian is such a
quadratic, and one pass with a few points is the closed form. Unless that is proven, the fit is
checked for each row. For any other function a fuller pattern scans the cube, and then closes in.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import Untraceable, is_traced, pick, rarely, some, where_needed

# Scores K candidates for each of some rows of the batch: (K, B, m), rows -> (K, B).
Objective = Callable[[Array, Any], Array]
# Quadratic with no products of different coordinates; any concave quadratic; nearly either; a sum
# of one function of each coordinate; or anything else.
Kind = Literal[
    "separable", "quadratic", "nearly separable", "nearly quadratic", "additive", "general"
]

ALL = slice(None)
# Misfits, over the scores' range, that pass in a large window and in a small one.
EXACT, SMOOTH = 1e-6, 2e-3
RESOLUTION = 1e-3  # the smallest window, as a share of the cube's width
MAX_PASSES, LINE_PASSES = 60, 4  # one coordinate reaches the resolution in the second


@dataclass(frozen=True)
class Form:
    """What is known of an objective."""

    kind: Kind = "general"
    proven: bool = False  # by its tape, rather than by trial

    @property
    def closed(self) -> bool:
        return self.kind in ("separable", "quadratic")

    @property
    def parabolic(self) -> bool:
        """Whether a few parabolas find the maximum, with no scan."""
        return self.kind not in ("additive", "general")


class Pattern(NamedTuple):
    points: Array  # (K, m)
    pairs: tuple[Array, Array]  # the products z_i z_j in the model
    fit: Array  # scores -> coefficients of 1, z and those products
    misfit: Array  # scores -> what the model leaves over
    shrink: float  # the next window's size over this one's


@functools.cache
def pattern(m: int, kind: Kind, variant: int = 0) -> Pattern:
    if kind == "additive":
        return pattern(1, "general")
    eye, rng = np.eye(m), np.random.default_rng(variant)
    i, j = np.diag_indices(m) if kind.endswith("separable") else np.triu_indices(m)
    # The random point is more than the model needs, and so tests it.
    parts = [np.zeros((1, m)), -eye, eye, (eye[i] + eye[j])[i < j], rng.uniform(-1, 1, (1, m))]
    if kind == "general" and m == 1:  # ties go to the middle
        parts = [np.array(sorted(np.linspace(-1, 1, 17), key=abs))[:, None]]
    elif kind == "general":
        corners = np.array(list(itertools.product((-1, 1), repeat=m))) if m < 6 else eye[:0]
        parts += [corners, rng.uniform(-1, 1, ((24 if variant else 100) * m, m))]
    points = np.concatenate(parts)
    terms = np.column_stack([np.ones(len(points)), points, points[:, i] * points[:, j]])
    fit = np.linalg.pinv(terms)
    if kind != "general":  # then the fit is a few differences, and most of it is zero
        fit = np.column_stack([np.linalg.inv(terms[:-1]).round(12), 0 * fit[:, -1]])
    misfit = np.eye(len(terms)) - terms @ fit
    return Pattern(points, (i, j), fit, misfit[misfit.any(1)], 1 / 8 if m == 1 else 0.5)


def search(objective: Objective, count: int, periodic: Array, form: Form) -> tuple[Array, Array]:
    """The best point for each of `count` rows, (B, m), and its score, (B,).

    A row's answer does not depend on the rest of its batch.
    """
    z, rows = np.zeros((count, len(periodic))), np.arange(count)
    if form.kind == "general":
        return _scan(objective, periodic, rows)
    if form.kind == "additive":
        return _scan_each(objective, periodic, rows, z)
    points, best = pattern(len(periodic), form.kind), np.full(count, -np.inf)
    if not form.closed:
        for radius in (1, 1 / 5, 1 / 25):
            found, score, _ = _pass(objective, ALL, z.clip(radius - 1, 1 - radius), radius, points)
            z, best = np.where((score < best)[:, None], z, found), np.maximum(score, best)
        return z, best
    z, best, misfit = _pass(objective, ALL, z, 1, points)
    if form.proven or not rarely(wrong := misfit > EXACT):
        return z, best
    scan = functools.partial(_scan_each, objective, periodic)
    return where_needed(wrong, scan, rows, z, otherwise=(z, best))


def _scan_each(objective: Objective, periodic: Array, rows: Array, z: Array) -> tuple[Array, Array]:
    """Scan one coordinate after another, from z."""
    for j in range(len(periodic)):
        along = functools.partial(_along, objective, rows, z, j)
        found, best = _scan(along, periodic[[j]], np.arange(len(rows)))
        z = np.column_stack([z[:, :j], found, z[:, j + 1 :]])
    return z, best


def _along(objective: Objective, rows: Array, z: Array, j: int, line: Array, some: Any) -> Array:
    """The objective as a function of coordinate j alone, in some of the rows."""
    others = z[some] + np.zeros(line.shape)
    return objective(np.concatenate([others[..., :j], line, others[..., j + 1 :]], -1), rows[some])


def _scan(objective: Objective, periodic: Array, rows: Array) -> tuple[Array, Array]:
    """Search the whole cube, and then ever smaller windows."""
    m = len(periodic)

    def refine(k: int, rows: Array, z: Array, best: Array, radius: Array) -> tuple[Array, ...]:
        # The points differ from pass to pass, so that some lie along any ridge.
        points, room = pattern(m, "general", k), 1 - radius + 9 * periodic
        centre = z.clip(-room, room)
        found, score, misfit = _pass(objective, rows, centre, radius, points)
        better = ~(score <= best)  # a NaN is passed on, for the caller to report
        # The maximum may lie beyond a side of the window, unless that is a side of the cube.
        sides = (abs(found - centre) > 0.75 * radius) & (periodic | (abs(found) < 1 - 1e-9))
        travelling = better & sides.any(1) & (k > 0 and m > 1)
        radius = radius * np.where(travelling, 1, points.shrink)[:, None]
        going = travelling | (misfit > (SMOOTH if k > 1 else EXACT)) & (radius[:, 0] > RESOLUTION)
        return np.where(better[:, None], found, z), np.where(better, score, best), radius, going

    ones, middle = np.ones((len(rows), 1)), np.zeros((len(rows), m))
    if m > 1 and is_traced(objective(middle[None], rows)):  # before a whole scan fills the tape
        raise Untraceable("its controls interact, and their search has no fixed length")
    found = refine(0, rows, middle, -np.inf * ones[:, 0], ones)
    for k in range(1, MAX_PASSES if m > 1 else LINE_PASSES):
        if some(going := found[-1]):
            again = functools.partial(refine, k)
            found = where_needed(going, again, rows, *found[:-1], otherwise=found)
    return found[0], found[1]


def _pass(objective: Objective, rows: Any, centre: Array, radius: Any, pattern: Pattern) -> tuple:
    """The best point found in each row's window, its score, and how badly a quadratic fits."""
    points, pairs, m = pattern.points, pattern.pairs, centre.shape[1]
    scores = objective(centre + radius * points[:, None], rows)
    top, z = scores.max(0), pick(scores, points[:, None])
    rises = scores - scores[0]
    coefficients = (pattern.fit @ rises).T
    linear, products = coefficients[:, 1 : 1 + m], coefficients[:, 1 + m :]
    peak = _peak(linear, products, pairs, z)
    score = objective((centre + radius * peak)[None], rows)[0]
    foretold = (linear * peak).sum(1) + (products * peak[:, pairs[0]] * peak[:, pairs[1]]).sum(1)
    misfit = np.maximum(abs(pattern.misfit @ rises).max(0), abs(score - scores[0] - foretold))
    z = np.where((score > top)[:, None], peak, z)
    scale = abs(rises).max(0) + 1e-8 * abs(top) + 1e-300  # allows for rounding in flat scores
    return centre + radius * z, np.maximum(score, top), misfit / scale


def _peak(linear: Array, products: Array, pairs: tuple[Array, Array], start: Array) -> Array:
    """The maximum in the cube of linear · z + Σ products z_i z_j. It is global if concave."""
    count, m = linear.shape
    if products.shape[1] == m:
        return _vertex(linear, 2 * products)
    hessian = np.zeros_like(products, shape=(count, m, m))
    hessian[:, *pairs] = products
    hessian = hessian + hessian.mT
    z, ridge = start.copy(), 1e-10 * abs(hessian).max((1, 2), keepdims=True) + 1e-300
    for _ in range(2 * m):  # an active-set method: coordinate ascent finds the bounds that hold
        for j in range(m):
            z[:, j] = 0
            z[:, j] = _vertex(linear[:, j] + (hessian[:, j] * z).sum(1), hessian[:, j, j])
        free = abs(z) < 1
        slope = free * (linear + np.einsum("bij,bj->bi", hessian, z))
        system = hessian * free[:, None] * free[..., None] - ridge * np.eye(m)
        move = -np.linalg.solve(system, slope[..., None])[..., 0]
        overshoot = (abs(move) / np.maximum(1 - np.sign(move) * z, 1e-300)).max(1, initial=1)
        z += ((slope * move).sum(1) > 0)[:, None] * move / overshoot[:, None]
    return z.clip(-1, 1)


def _vertex(slope: Array, bend: Array) -> Array:
    """The maximum in [-1, 1] of slope · z + bend · z² / 2."""
    inside = abs(slope) < -bend
    return np.where(inside, slope / np.where(inside, -bend, 1), np.where(slope < 0, -1.0, 1.0))
