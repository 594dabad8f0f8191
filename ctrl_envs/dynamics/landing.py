"""What happens when a move meets an edge, the target or the obstacle."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import some, where_needed
from ctrl_envs.problem.domain import Domain
from ctrl_envs.problem.problem import Problem
from ctrl_envs.problem.regions import Region


class Landing(NamedTuple):
    """Where a batch of moves ends once the edges have had their say."""

    x: Array  # (B, n), in the box
    share: Array  # of the move that was made: below 1 when the episode ended on the way
    ended: Array
    payout: Array  # the exit reward, or 0
    penalty: Array  # for pushing through walls


class Faces(NamedTuple):
    """A move's clearance of some faces of the box. Each array is (faces, B)."""

    before: Array
    after: Array
    least: Array  # on the way

    @property
    def when(self) -> Array:
        """The share of the move at which a face is touched, if it is."""
        return self.before / (self.before + abs(self.after) + 1e-300)


def faces(domain: Domain, ends: Array, x: Array, free: Array, sway: Array | None) -> Faces:
    """For the faces marked in `ends`, (2, n), and moves from x to `free`.

    With noise, the path between those two is a Brownian bridge. Its nearest approach is drawn
    exactly (Lépingle 1995) if `sway` is each axis's variance times an exponential draw.
    """
    side, axis = np.nonzero(ends)
    inwards, limits = 1 - 2.0 * side[:, None], np.array([domain.low, domain.high])[side, axis, None]
    before, after = (inwards * (y.T[axis] - limits) for y in (x, free))
    if sway is None:
        return Faces(before, after, after)
    bow = np.sqrt((before - after) ** 2 + 2 * sway.T[axis]) - abs(before - after)
    return Faces(before, after, np.where(bow > 0, np.minimum(before, after) - bow / 2, after))


def onto(domain: Domain, ends: Array, marked: Array, x: Array) -> Array:
    """x, moved onto each of the faces in `ends` at which `marked`, (faces, B), is true."""
    columns = list(x.T)
    for (side, axis), mark in zip(np.argwhere(ends), marked, strict=True):
        columns[axis] = np.where(mark, (domain.low, domain.high)[side][axis], columns[axis])
    return np.stack(columns).T


def in_contact(problem: Problem, x: Array) -> Array:
    """Whether each state is on or beyond an edge, the target or the obstacle."""
    contact = problem.domain.at_edge(x)
    for region in problem.regions:
        contact = contact | (region(problem.domain.confine(x)) <= 0)
    return contact


def land(problem: Problem, x: Array, free: Array, sway: Array | None = None) -> Landing:
    """Apply the edges, target and obstacle to moves from x, in the box, to `free`.

    The moves are straight unless they have the `sway` of noise: see `faces`.
    """
    domain, depth = problem.domain, np.zeros(len(x))
    share, ended = depth + 1, depth > 0
    if problem.horizon:  # rounding must not leave a last sliver of time
        due = abs(free[:, -1] / problem.horizon - 1) < 1e-9
        free = np.column_stack([free[:, :-1], np.where(due, problem.horizon, free[:, -1])])
    if problem.target:
        entry = problem.target.entry(x, free)
        share, ended = np.minimum(entry, 1), entry <= 1
    near = sway is not None or domain.terminal.any() or some(domain.at_edge(free))
    if ending := near and domain.endings.any():
        edge = faces(domain, domain.endings, x, free, sway)
        touches = np.minimum(edge.before, edge.least) <= 0
        ends = (edge.least < 0) | domain.terminal[domain.endings, None] & touches
        when = np.where(ends, edge.when, 1.0)
        share, ended = np.minimum(share, when.min(0)), ended | ends.any(0)
    if some(ended):
        free = np.where(ended[:, None], x + share[:, None] * (free - x), free)
        free = onto(domain, domain.endings, ends & (when <= share), free) if ending else free
    if near and (holds := ~domain.endings & ~domain.periodic).any():
        side, axis = np.nonzero(holds)
        through = np.maximum(-faces(domain, holds, x, free, sway).least, 0).T
        depth = through @ (domain.walls[holds] / domain.half[axis])
        if sway is not None:  # the path goes on from where the edge held it
            free = (
                free + ~ended[:, None] * through @ (np.eye(domain.size)[axis].T * (1 - 2 * side)).T
            )
    y = domain.confine(free)
    if obstacle := problem.obstacle:
        entry = obstacle.entry(x, free)
        pushed = where_needed(
            entry <= 1, partial(_slide, obstacle), x, free - x, entry, otherwise=y
        )
        depth, y = depth + np.linalg.norm(domain.between(y, pushed) / domain.half, axis=1), pushed
    payout = where_needed(ended, problem.payout, y, otherwise=np.zeros(len(x)))
    return Landing(y, share, ended, payout, problem.scales.wall_penalty * depth)


def _slide(obstacle: Region, x: Array, move: Array, entry: Array) -> Array:
    """Where moves from x end if they meet the obstacle and slide along it."""
    domain = obstacle.domain
    met = domain.confine(x + entry[:, None] * move)
    # The rest of the move loses its inward part, so that it cannot come out on the far side.
    rest, normal = (1 - entry[:, None]) * move / domain.half, obstacle.normal(met)[0]
    rest = rest - np.minimum((rest * normal).sum(1, keepdims=True), 0) * normal
    y = domain.confine(met + rest * domain.half)
    return where_needed(obstacle(y) < 0, obstacle.project, y, otherwise=y)
