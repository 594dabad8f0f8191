"""What happens when a move meets an edge, the target or the obstacle."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import some, where_needed
from ctrl_envs.problem import Domain, Problem, Region


class Landing(NamedTuple):
    """Where a batch of moves ends once the boundaries have had their say."""

    x: Array  # (B, n), in the box
    share: Array  # of the move that was made: below 1 when the episode ended on the way
    ended: Array
    payout: Array  # the exit reward, or 0
    penalty: Array  # for pushing through walls


class Bridge(NamedTuple):
    """With noise, the path between a move's two ends is a Brownian bridge."""

    sigma: Array  # (B, n, k): the diffusion times the root of the move's time
    draws: Array  # exponential: a column for each axis, and then for each region


class Gaps(NamedTuple):
    """A move's distance from some boundaries, which is negative beyond them."""

    before: Array
    after: Array
    sway: Array | None  # a bridge's variance across the boundary, times its draw

    @property
    def least(self) -> Array:
        """On the way. A bridge's is drawn exactly, if the boundary is flat (Lépingle 1995)."""
        if self.sway is None:
            return self.after
        span = abs(self.before - self.after)
        bow = np.sqrt(span**2 + 2 * self.sway) - span
        return np.where(bow > 0, np.minimum(self.before, self.after) - bow / 2, self.after)

    @property
    def when(self) -> Array:
        """The share of the move at which the boundary is touched, if it is."""
        return self.before / (self.before + 1e-300 + abs(self.after))


def land(problem: Problem, x: Array, free: Array, bridge: Bridge | None = None) -> Landing:
    """Apply the boundaries to moves from x, in the box, to `free`: straight, or on a bridge."""
    domain, depth, grazed = problem.domain, np.zeros(len(x)), np.zeros(len(x), bool)
    share, ended = depth + 1, grazed
    if problem.horizon:  # rounding must not leave a last sliver of time
        due = abs(free[:, -1] / problem.horizon - 1) < 1e-9
        free = np.column_stack([free[:, :-1], np.where(due, problem.horizon, free[:, -1])])
    if target := problem.target:
        entry = target.entry(x, free)
        if bridge:
            gap = _from_region(target, x, domain.confine(free), bridge, domain.size)
            grazed = (gap.least <= 0) & (entry > 1)
            entry = np.where(grazed, gap.when, entry)
        share, ended = np.minimum(entry, 1), entry <= 1
    near = bridge or domain.terminal.any() or some(domain.beyond(free, by=0))
    if ending := near and domain.endings.any():
        gaps = _from_faces(problem, domain.endings, x, free, bridge)
        touches = np.minimum(gaps.before, least := gaps.least) <= 0
        ends = (least < 0) | domain.terminal[domain.endings, None] & touches
        when = np.where(ends, gaps.when, 1.0)
        grazed = grazed & (share <= when.min(0))
        share, ended = np.minimum(share, when.min(0)), ended | ends.any(0)
    if some(ended):
        free = np.where(ended[:, None], x + share[:, None] * (free - x), free)
        free = _onto(domain, ends & (when <= share), free) if ending else free
    if near and (holds := ~domain.endings & ~domain.periodic).any():
        side, axis = np.nonzero(holds)
        through = np.maximum(-_from_faces(problem, holds, x, free, bridge).least, 0).T
        depth = through @ (domain.walls[holds] / domain.half[axis])
        if bridge:  # the path goes on from where the edge held it
            inwards = np.eye(domain.size)[axis] * (1 - 2 * side[:, None])
            free = free + ~ended[:, None] * through @ inwards
    y = domain.confine(free)
    if target:
        y = where_needed(grazed, target.project, y, otherwise=y)
    if obstacle := problem.obstacle:
        y, pushed = _deflect(obstacle, x, free, y, bridge)
        depth = depth + pushed
    payout = where_needed(ended, problem.payout, y, otherwise=np.zeros(len(x)))
    return Landing(y, share, ended, payout, problem.scales.wall_penalty * depth)


def _from_faces(
    problem: Problem, ends: Array, x: Array, free: Array, bridge: Bridge | None
) -> Gaps:
    """Those marked in `ends`, (2, n). The gaps are (faces, B)."""
    side, axis = np.nonzero(ends)
    before, after = (problem.domain.clearance(y)[side, :, axis] for y in (x, free))
    felt = ~problem.scales.fading[side, axis, None]
    sway = felt * (bridge.sigma**2).sum(2).T[axis] * bridge.draws.T[axis] if bridge else None
    return Gaps(before, after, sway)


def _from_region(region: Region, x: Array, y: Array, bridge: Bridge, column: int) -> Gaps:
    (before, normal), after = region.distance(x), region.distance(y)[0]
    across = ((normal / region.domain.half)[..., None] * bridge.sigma).sum(1)
    return Gaps(before, after, (across**2).sum(1) * bridge.draws[:, column])


def _onto(domain: Domain, marked: Array, x: Array) -> Array:
    """x, moved onto each of the ending faces at which `marked`, (faces, B), is true."""
    columns = list(x.T)
    for (side, axis), mark in zip(np.argwhere(domain.endings), marked, strict=True):
        columns[axis] = np.where(mark, domain.box[side, axis], columns[axis])
    return np.stack(columns).T


def _deflect(obstacle: Region, x: Array, free: Array, y: Array, bridge: Bridge | None) -> tuple:
    """Where the obstacle leaves moves that the box would leave at y, and how far it pushes them."""
    # A controller would find any corner that goes unseen, and a shorter move be charged for it.
    domain, entry = obstacle.domain, obstacle.entry(x, free, corners=True)
    slid = where_needed(entry <= 1, partial(_slide, obstacle), x, free - x, entry, otherwise=y)
    depth = domain.distance(y, slid)
    if bridge:  # which is reflected by as much again as it strays beyond the straight line
        gap = _from_region(obstacle, x, slid, bridge, -1)
        more = np.maximum(-gap._replace(after=gap.after - depth).least - depth, 0)
        outward = obstacle.distance(slid)[1] * obstacle.across * domain.half
        slid = domain.confine(slid + more[:, None] * outward)
        depth = depth + more
    return where_needed(obstacle(slid) < 0, obstacle.project, slid, otherwise=slid), depth


def _slide(obstacle: Region, x: Array, move: Array, entry: Array) -> Array:
    """Where moves from x end if they meet the obstacle and slide along it."""
    domain = obstacle.domain
    met = domain.confine(x + entry[:, None] * move)
    # The rest of the move loses its inward part, so that it cannot come out on the far side.
    rest, normal = (1 - entry[:, None]) * move / domain.half, obstacle.distance(met)[1]
    rest = rest - np.minimum((rest * normal).sum(1, keepdims=True), 0) * normal * obstacle.across
    return domain.confine(met + rest * domain.half)
