"""The inner loops of fast sweeping, which share a file for the sake of numba's cache.

A `Grid` holds tuples, so each number of axes is compiled apart, with its loops over axes unrolled.
Nodes are flat indices x, axes are k, and `half` is 0 towards lower coordinates and 1 towards
higher. Lengths are in units of the smallest spacing. Conditions that a rough medium makes
unpredictable are written with & and as selections, since a mispredicted branch costs more.
"""

import heapq
import math
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy import inf
from numpy import uint64 as u  # unsigned indices spare numba its check for negative ones

from baselines.eikonal.grid import Grid
from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel

# For code that allocates nothing. Counting references to each array, at each node, would take ten
# times as long as the arithmetic. Python never calls it, and wrappers would take long to compile.
bare = numba.njit(  # type: ignore[call-overload]
    _nrt=False,
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

Record = Any  # from `workspace`

STALE, FIXED, RELAYS, SEEDED = 1, 2, 4, 8  # the bits of a node's state
NONE = -1  # in place of a node
BETWEEN = -2  # an origin of BETWEEN - i is points[i], a source between nodes
ROUNDING = 1e-13  # a relative change this small is not worth passing on
LATER = 1 + 1e-15  # keeps times rising along a path, even where a step is lost to rounding
HALFWAY = 1e-6  # in nodes: two images this nearly as far away are told apart by the times
JUMP = 10.0  # a greater ratio of speeds is a jump, which only plain first order crosses rightly
DETOUR = 4.0  # a wave this much later than a straight ray at the local speed is not factored


class Front(NamedTuple):
    """The solution so far. Four fields have an entry for each node, and then two for each block."""

    times: Array
    speed: Array
    state: Array  # STALE once a neighbour has changed; FIXED at sources and obstacles
    origin: Array  # the point source whose direct wave this is, or NONE
    due: Array  # the earliest time that has left a node of the block stale, or infinity
    heading: Array  # (blocks, d): the way, ±1, in which the wave last entered along each axis
    rows: Array  # from a block's first node to the first of each of its rows
    points: Array  # of `Seeds`: the sources between nodes
    between: tuple[bool, ...]  # () if there are none: known when compiling, so they cost nothing


def workspace(grid: Grid, longest: int) -> tuple[Record, Record]:
    """A sweep and a stencil, for blocks of up to `longest` nodes on an axis.

    They are records so that the size and place of each field are known when compiling.
    """
    d = len(grid.shape)
    sweep = [
        ("low", int, (d,)),  # the block's first coordinate
        ("size", int, (d,)),
        ("way", int, (d,)),  # ±1
        ("at", int, (d,)),  # the present node, counted from `low`
        ("hops", int, (d, longest, 2, 2)),  # [k, at, reach, half]: from a node to its neighbours
        ("behind", int, (d,)),  # how many nodes have gone stale after the sweep passed them
        ("exits", float, (d, 2)),  # the earliest time that has left a node beyond each face stale
        ("sink", float),  # keeps the compiler from dropping `prefetch`
    ]
    stencil = [  # one node's upwind differences ∂ₖT = w (T - a)
        ("unit", float),  # the smallest spacing
        ("h", float, (d,)),
        ("per_h", float, (d,)),
        ("half", int, (d,)),  # the side with the earlier neighbour
        ("t1", float, (d,)),  # its time
        ("a", float, (d,)),
        ("w", float, (d,)),
        ("after", float, (d,)),  # the axis counts only if T is later than this
        ("origin", int),  # the last one met
        ("source", float, (d,)),  # its coordinates
        ("at_source", float),  # the slowness there
        ("bend", float, (d,)),  # and ∇τ / τ, if it is between nodes
        ("offset", float, (d,)),  # from there, measured towards the earlier neighbour
        ("aside", float, (d,)),  # (∂ₖT / slowness)² where the axis does not count
    ]
    records = np.zeros((), sweep)[()], np.zeros((), stencil)[()]
    records[1]["unit"] = unit = min(grid.spacing)
    h = np.divide(grid.spacing, unit)
    records[1]["h"], records[1]["per_h"], records[1]["origin"] = h, 1 / h, NONE
    return records


@bare
def beside(grid: Grid, k: int, c: int, half: int) -> int:
    """The coordinate next to c, which at an edge is c itself."""
    side = 2 * half - 1
    to = c + side
    if u(to) >= u(grid.shape[k]):
        to = to - side * grid.shape[k] if grid.periodic[k] else c
    return to


@bare
def coordinate(grid: Grid, k: int, x: int) -> int:
    return x // grid.strides[k] % grid.shape[k]


@bare
def neighbour(grid: Grid, k: int, x: int, half: int) -> int:
    c = coordinate(grid, k, x)
    return x + (beside(grid, k, c, half) - c) * grid.strides[k]


@bare
def upwind(
    d: int, front: Front, sweep: Record, stencil: Record, x: int, slowness: float
) -> tuple[float, int]:
    """Choose the earlier neighbour on each axis. Returns the earliest time, and x's origin.

    That is the one whose wave gets to x soonest. With unequal spacings it need not be the earliest.
    """
    earliest, soonest, parent = inf, inf, x
    for k in range(d):
        at = u(sweep.at[k])
        lower = front.times[u(x + sweep.hops[k, at, 0, 0])]
        upper = front.times[u(x + sweep.hops[k, at, 0, 1])]
        half, t = u(upper < lower), min(lower, upper)
        stencil.half[k], stencil.t1[k] = half, t
        arrival = t + (stencil.h[k] - 1) * slowness  # less the shortest step, which all must take
        parent = x + sweep.hops[k, at, 0, half] if arrival < soonest else parent
        earliest, soonest = min(earliest, t), min(soonest, arrival)
    return earliest, front.origin[u(parent)]


@bare
def is_between(front: Front, origin: int) -> bool:
    return len(front.between) > 0 and origin <= BETWEEN


@bare
def locate(grid: Grid, front: Front, stencil: Record, origin: int) -> None:
    """Note where a source is, and the slowness there."""
    d, i = len(grid.shape), BETWEEN - origin if is_between(front, origin) else NONE
    for k in range(d):
        stencil.source[k] = front.points[i, k] if i >= 0 else coordinate(grid, k, origin)
        stencil.bend[k] = front.points[i, d + k] if i >= 0 else 0.0
    speed = front.points[i, 2 * d] if i >= 0 else front.speed[origin]
    stencil.origin, stencil.at_source = origin, stencil.unit / speed


@bare
def squared_distance(grid: Grid, sweep: Record, stencil: Record) -> float:
    """From the present node to the nearest image of the source. Fills `stencil.offset`."""
    r2 = 0.0
    for k in range(len(grid.shape)):
        n = grid.shape[k]
        cells = sweep.low[k] + sweep.at[k] - stencil.source[k]
        if grid.periodic[k]:  # halfway round, take the image that the wave came from
            lap = 2 * cells + (HALFWAY if stencil.half[k] else -HALFWAY)
            cells += n * (lap < -n) - n * (lap > n)
            if n == 2:  # one node is on both sides, so take the side that faces the source
                stencil.half[k] = cells < 0
        offset = cells * stencil.h[k]
        stencil.offset[k] = offset if stencil.half[k] else -offset
        r2 += offset * offset
    return r2


@bare
def in_shadow(d: int, front: Front, sweep: Record, stencil: Record, x: int) -> bool:
    """Whether an obstacle is next to x on a side that faces the source."""
    for k in range(d):
        outward = stencil.offset[k] > 0
        if outward or (stencil.offset[k] < 0 and stencil.t1[k] == inf):
            y = u(x + sweep.hops[k, u(sweep.at[k]), 0, u(stencil.half[k] ^ outward)])
            blocked = front.state[y] == FIXED and front.times[y] == inf
            if blocked and 2 * abs(stencil.offset[k]) > stencil.h[k]:  # or the ray keeps to x's row
                return True
    return False


@bare
def pace(t: float, r2: float, at_source: float) -> float:
    """τ = T / r, which at the source, or too near it for r² to be accurate, is the slowness."""
    return t / math.sqrt(r2) if r2 > 0.01 else at_source


@bare
def set_aside(d: int, stencil: Record, slowness: float) -> tuple[float, float]:
    """Fill `stencil.aside` for a source between nodes. Returns its sum, and a bound on T.

    The row nearest to such a source has no earlier neighbour across it, yet the rays cross it at
    an angle. Leaving that slope out would cost an order, so ∂T = τ ∂r + r ∂τ stands in for it, with
    ∂τ as at the source. It is at most the slope half a cell off a ray, or another row is earlier.
    """
    r2, total, bound = 0.0, 0.0, inf
    for k in range(d):
        r2 += stencil.offset[k] ** 2
    for k in range(d):
        z, h = stencil.offset[k] if stencil.half[k] else -stencil.offset[k], stencil.h[k]
        stencil.aside[k] = (
            min(abs(z + r2 * stencil.bend[k]), h / 2) ** 2 / r2 if abs(z) < h else 0.0
        )
        total += stencil.aside[k]
    for k in range(d if total else 0):
        along = slowness * math.sqrt(max(1 - total + stencil.aside[k], 0.0))
        bound = min(bound, max(stencil.a[k] + along / stencil.w[k], stencil.t1[k] * LATER))
    return total, bound


@bare
def differences(
    grid: Grid, front: Front, sweep: Record, stencil: Record, x: int, order: int
) -> tuple[float, float, int]:
    """Fill the stencil. Returns the slowness, a bound on T and the origin.

    With T₁ and T₂ one and two nodes upwind, the difference is (T - T₁) / h, or if T₂ < T₁ at second
    order, (3T - 4T₁ + T₂) / 2h. About a point source T is a cone, which no difference resolves, so
    there they are taken of the smooth τ = T / r (Fomel, Luo and Zhao's factored equation).
    """
    d, speed = len(grid.shape), front.speed[u(x)]
    slowness = stencil.unit / speed
    earliest, origin = upwind(d, front, sweep, stencil, x, slowness)
    r = r2 = per_r2 = at_source = 0.0
    if origin != NONE:
        if origin != stencil.origin:
            locate(grid, front, stencil, origin)
        r2 = squared_distance(grid, sweep, stencil)
        r, per_r2, at_source = math.sqrt(r2), 1 / r2, stencil.at_source
        direct = earliest <= DETOUR * slowness * r and at_source <= JUMP * slowness
        if not direct or in_shadow(d, front, sweep, stencil, x):
            origin = NONE
    bound = inf
    for k in range(d):
        at, half, h, z = u(sweep.at[k]), u(stencil.half[k]), stencil.h[k], stencil.offset[k]
        y, t1, t2, second = u(x + sweep.hops[k, at, 0, half]), stencil.t1[k], inf, False
        if order == 2:
            y2 = u(x + sweep.hops[k, at, 1, half])
            t2, other = front.times[y2], front.speed[y]
            smooth = max(speed, other) <= JUMP * min(speed, other)
            if len(front.between) > 0 and front.state[y] & SEEDED:  # it may lie between two sources
                smooth &= front.origin[y2] == front.origin[y]
            second = (t2 < t1) & (t1 < inf) & smooth
        step, w = h * (2 / 3 if second else 1.0), stencil.per_h[k] * (1.5 if second else 1.0)
        same_wave = origin != NONE and front.origin[y] == origin
        if same_wave and 2 * z * h < r2:  # or else w could vanish
            a = pace(t1, r2 + h * (2 * z + h), at_source)
            if second:
                a += (a - pace(t2, r2 + 4 * h * (z + h), at_source)) * (1 / 3)
            step = 1 / (w - z * per_r2)  # from ∂T = r ∂τ + τ ∂r
            a, w = a * (r * w * step), w - z * per_r2
        else:
            a = t1 + ((t1 - t2) * (1 / 3) if second else 0.0)
        stencil.a[k], stencil.w[k] = a, w
        # Near a turning point the difference can be slightly negative, and still estimates ∂ₖT.
        stencil.after[k] = max(t1, a - 0.5 * step * slowness)
        bound = min(bound, max(a + step * slowness, t1 * LATER))  # T from this axis alone
    return slowness, bound, origin


@bare
def root(
    d: int, stencil: Record, slowness: float, bound: float, aside: bool
) -> tuple[float, float]:
    """Solve Σ w² (T - a)² = slowness² over the axes that are upwind of the answer.

    Starts with all that could be, and drops the latest until the root is later than the rest.
    The unknown is (T - bound) / slowness, which is of order 1 whatever the units.
    With `aside`, each of the other axes adds its `stencil.aside`.
    Returns T, and the time that the `after` of every axis used is earlier than.
    """
    cut, speed = bound, 1 / slowness
    while True:
        ww = wa = aa = 0.0
        latest = -inf
        for k in range(d):
            counts = stencil.after[k] < cut
            weight = stencil.w[k] * stencil.w[k] if counts else 0.0
            a = (stencil.a[k] - bound) * speed if counts else 0.0
            ww, wa, aa = ww + weight, wa + weight * a, aa + weight * a * a
            latest = max(latest, stencil.after[k] if counts else -inf)
        if ww == 0:
            return bound, cut
        if aside:
            for k in range(d):
                aa += 0.0 if stencil.after[k] < cut else stencil.aside[k]
        discriminant = wa * wa - ww * (aa - 1)
        t = bound + (wa + math.sqrt(max(discriminant, 0.0))) * (slowness / ww)
        if discriminant >= 0 and t > latest:
            return min(t, bound), cut
        cut = latest


@bare
def wake(d: int, front: Front, sweep: Record, x: int) -> None:
    """Mark x's later neighbours stale, and note those behind the sweep or beyond the block."""
    t = front.times[u(x)]
    for k in range(d):
        at = sweep.at[k]
        for half in range(2):
            side, y = 2 * half - 1, u(x + sweep.hops[k, u(at), 0, half])
            stale = (front.times[y] > t) & (front.state[y] != FIXED)
            front.state[y] |= stale
            if u(at + side) < u(sweep.size[k]):
                sweep.behind[k] += stale & (side != sweep.way[k])
            else:
                sweep.exits[k, half] = min(sweep.exits[k, half], t if stale else inf)


@bare
def update(grid: Grid, front: Front, sweep: Record, stencil: Record, x: int, order: int) -> bool:
    """Recompute T at x. Returns False if x must be forgotten instead.

    The paper keeps min(old, new). Second-order differences of unfinished times can undershoot,
    and that rule would make the error permanent, so here a time may also rise.
    """
    d, old = len(grid.shape), front.times[u(x)]
    front.times[u(x)] = inf  # at an edge x is its own neighbour
    slowness, bound, origin = differences(grid, front, sweep, stencil, x, order)
    aside, closer = set_aside(d, stencil, slowness) if is_between(front, origin) else (0.0, inf)
    new, cut = root(d, stencil, slowness, min(bound, closer), aside > 0)
    # A seed's straight ray is more accurate than differences of the same wave.
    seeded = len(front.between) > 0 and (front.state[u(x)] & SEEDED) > 0
    if seeded and (new >= old or NONE != origin == front.origin[u(x)]):
        front.times[u(x)], front.state[u(x)] = old, SEEDED
        wake(d, front, sweep, x)
        return True
    changed = new != old and not abs(new - old) < ROUNDING * new
    front.times[u(x)] = min(old, new) if changed else old  # any later neighbour may depend on x
    if new > old + slowness:
        for k in range(d):
            if old <= stencil.after[k] < new or new == inf:
                return False
    # A node learns of a change two nodes upwind through the one between. If that one leaves an
    # earlier neighbour out of its own equation, it has to pass the news on even when unchanged.
    # So does one level with a source between nodes, whose time may be the same either way.
    relays = aside > 0
    for k in range(d):
        relays |= (order == 2) & (stencil.t1[k] < new) & (stencil.after[k] >= cut)
    if changed or relays or front.state[u(x)] & RELAYS:
        wake(d, front, sweep, x)
    front.state[u(x)] = RELAYS * relays
    front.times[u(x)], front.origin[u(x)] = new if changed else old, origin
    return True


@bare
def sweep_once(grid: Grid, front: Front, sweep: Record, stencil: Record, order: int) -> int:
    """Update the block's stale nodes in one of the 2ᵈ orders. Returns one to forget, or NONE."""
    d, row = len(grid.shape), 0
    at, way, size = sweep.at, sweep.way, sweep.size
    for k in range(d):
        at[k], sweep.behind[k] = 0 if way[k] > 0 else size[k] - 1, 0
        row += (sweep.low[k] + at[k]) * grid.strides[k]
    first, step = at[d - 1], way[d - 1]
    more = True
    while more:
        for m in range(size[d - 1]):
            x = row + m * step
            if front.state[u(x)] & STALE:
                at[d - 1] = first + m * step
                if not update(grid, front, sweep, stencil, x, order):
                    return x
        more = False
        for k in range(d - 2, -1, -1):  # to the next row, as an odometer turns
            more = 0 <= at[k] + way[k] < size[k]
            move = way[k] if more else -way[k] * (size[k] - 1)
            at[k] += move
            row += move * grid.strides[k]
            if more:
                break
    return NONE


@bare
def enter(grid: Grid, blocks: Grid, edge: int, front: Front, sweep: Record, b: int) -> None:
    """Set up the sweep of block b. The last block on each axis takes the nodes left over."""
    for k in range(len(grid.shape)):
        place = coordinate(blocks, k, b)
        low = place * edge
        sweep.way[k], sweep.exits[k, 0], sweep.exits[k, 1] = front.heading[b, k], inf, inf
        if low == sweep.low[k] and sweep.size[k]:
            continue  # as for the last block
        sweep.low[k] = low
        sweep.size[k] = edge if place < blocks.shape[k] - 1 else grid.shape[k] - low
        for at in range(sweep.size[k]):
            for half in range(2):
                c = low + at
                for reach in range(2):
                    c = beside(grid, k, c, half)
                    sweep.hops[k, at, reach, half] = (c - low - at) * grid.strides[k]


@bare
def prefetch(grid: Grid, front: Front, sweep: Record) -> None:
    """Read a node of each of the block's rows, so that the waits for memory overlap."""
    corner, total = 0, 0.0
    for k in range(len(grid.shape)):
        corner += sweep.low[k] * grid.strides[k]
    for row in front.rows:
        x = u(corner + row)
        total += front.times[x] + front.speed[x] + front.origin[x] + front.state[x]
    sweep.sink = total


@kernel
def schedule(front: Front, queue: list, b: int, t: float) -> None:
    if t < front.due[b]:
        front.due[b] = t
        heapq.heappush(queue, (t, b))


@kernel
def forget(grid: Grid, blocks: Grid, edge: int, front: Front, queue: list, x: int) -> None:
    """Reset x, which is about to rise past a neighbour, and whatever may depend on it.

    Left alone, x and its dependants would prop each other up and rise by one step in each round,
    which in a very fast pocket of a slow medium takes millions of rounds.
    """
    level = [(front.times[x], x)]
    front.times[x] = inf
    while level:
        previous, level = level, level[:0]
        for t, x in previous:
            front.state[x], b = STALE, 0
            for k in range(len(grid.shape)):
                b += min(coordinate(grid, k, x) // edge, blocks.shape[k] - 1) * blocks.strides[k]
                for half in range(2):
                    y = neighbour(grid, k, x, half)
                    if t < front.times[y] < inf and not front.state[y] & (FIXED | SEEDED):
                        level.append((front.times[y], y))
                        front.times[y] = inf
            schedule(front, queue, b, t)


@kernel
def advance(
    grid: Grid,
    blocks: Grid,
    edge: int,
    front: Front,
    sweep: Record,
    stencil: Record,
    order: int,
    visits: int,
) -> bool:
    """Settle the block that is due first, up to `visits` times. Returns whether more are due."""
    d = len(grid.shape)
    way, behind, exits = sweep.way, sweep.behind, sweep.exits
    queue = [(front.due[b], b) for b in range(len(front.due)) if front.due[b] < inf]
    heapq.heapify(queue)
    while queue and visits:
        t, b = heapq.heappop(queue)
        if t != front.due[b]:
            continue  # it was queued again for an earlier time
        front.due[b], visits = inf, visits - 1
        enter(grid, blocks, edge, front, sweep, b)
        prefetch(grid, front, sweep)
        while True:
            orphan = sweep_once(grid, front, sweep, stencil, order)
            if orphan != NONE:
                forget(grid, blocks, edge, front, queue, orphan)
                break
            turn = 0  # reverse the axis along which most is left behind
            for k in range(d):
                turn = k if behind[k] > behind[turn] else turn
            if not behind[turn]:
                break
            way[turn] = -way[turn]
        for k in range(d):
            for face in range(2):
                if exits[k, face] < inf:
                    beyond = neighbour(blocks, k, b, face)
                    front.heading[beyond, k] = 2 * face - 1
                    schedule(front, queue, beyond, exits[k, face])
    return len(queue) > 0
