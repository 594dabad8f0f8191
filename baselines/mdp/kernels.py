"""The inner loops. A table is (addresses, dense, rewards), with rewards as (S, A).

addresses[a] locates action a's starts, stops, columns and p, so that the caller's matrices are read
where they lie. State s has the probabilities p[starts[s] : stops[s]], and `columns` holds their
next states unless the table is dense. `Table` owns the arrays, and `survey` checks every index.

Indices into arrays are unsigned, which spares numba its check for negative ones.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from ctrl_envs.common import Array
from ctrl_envs.common.jit import kernel, pointer

BLOCK = 4096  # states at a time, so that their rewards stay in the cache from action to action
AHEAD, ROWS_AHEAD = 256, 24  # how far to read ahead: in entries, and along a list of rows

Rows = tuple[Any, Any, Any, Any]  # pointers to one action's starts, stops, columns and p
u64: Any = np.uint64


def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(builder.gep(arguments[0], arguments[1:]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, to keep, and data
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, *flags])

    return numba.void(array, numba.int64), emit


_prefetch: Any = intrinsic(_emit_prefetch)  # only a hint, so any index is safe


@numba.njit
def _rows(addresses: Array, a: int) -> Rows:
    return (
        pointer(addresses[a, 0], np.uint32),
        pointer(addresses[a, 1], np.uint32),
        pointer(addresses[a, 2], np.uint32),
        pointer(addresses[a, 3], np.float64),
    )


@numba.njit
def _read_ahead(rows: Rows, s: int, entries: int) -> None:
    """The processor's own prefetching falls behind when loads from v miss: this halves a sweep."""
    starts, _, columns, p = rows
    _prefetch(p, starts[s] + entries)
    _prefetch(columns, starts[s] + entries)


@numba.njit(fastmath={"reassoc", "contract"})  # summing in any order lets the loop be vectorised
def _dot(p: Any, start: int, v: Array) -> float:
    total = 0.0
    for j in range(u64(len(v))):
        total += p[u64(start) + j] * v[j]
    return total


@numba.njit(inline="always")
def _expect(rows: Rows, dense: bool, s: int, v: Array) -> float:
    """The mean of v over the next states."""
    starts, stops, columns, p = rows
    total = _dot(p, starts[s], v) if dense else 0.0
    for k in range(u64(starts[s]), u64(starts[s] if dense else stops[s])):
        total += p[k] * v[columns[k]]
    return total


@numba.njit
def _above(x: float) -> np.float32:
    """A float32 that is no less than x."""
    return np.float32(max(x + 2e-7 * abs(x) + 1e-37, -3e38))


@kernel
def unusable(rewards: Array, limit: float) -> int:
    """The first state with a reward of NaN, or whose best is beyond ±limit; otherwise -1."""
    for s in range(u64(len(rewards))):
        best, wrong = -np.inf, False
        for a in range(u64(rewards.shape[1])):
            best, wrong = max(best, rewards[s, a]), wrong | np.isnan(rewards[s, a])
        if wrong or abs(best) > limit:
            return int(np.int64(s))
    return -1


@kernel
def smallest(rewards: Array) -> float:
    """The least |reward| that is not 0, or infinity."""
    least = np.inf
    for s in range(u64(len(rewards))):
        for a in range(u64(rewards.shape[1])):
            least = min(least, abs(rewards[s, a]) if rewards[s, a] else np.inf)
    return least


@kernel
def survey(
    addresses: Array, dense: bool, rewards: Array, allowance: float, widths: Array
) -> tuple[int, int, float]:
    """Check the rows of allowed actions, and raise `widths` to each state's longest.

    Returns:
        A state and an action whose row is no distribution, or -1 twice; and the furthest that a
        sum is from 1.
    """
    states, actions = rewards.shape
    ones, slack = np.ones(states if dense else 0), 0.0
    for first in range(0, states, BLOCK):
        for a in range(actions):
            starts, stops, columns, p = rows = _rows(addresses, a)
            for s in range(u64(first), u64(min(first + BLOCK, states))):
                if rewards[s, a] == -np.inf:
                    continue
                total, wrong = _dot(p, starts[s], ones), stops[s] > stops[states - 1]
                entries = range(u64(starts[s]), u64(0 if wrong else stops[s]))
                if dense:
                    for k in entries:
                        wrong |= p[k] < 0
                else:
                    _read_ahead(rows, s, AHEAD)
                    for k in entries:
                        total, wrong = total + p[k], wrong | (p[k] < 0) | (columns[k] >= states)
                if wrong or not abs(total - 1) <= allowance:
                    return int(np.int64(s)), a, slack
                slack, widths[s] = max(slack, abs(total - 1)), max(widths[s], stops[s] - starts[s])
    return -1, -1, slack


@kernel
def rescale(addresses: Array, dense: bool, rewards: Array) -> None:
    """Make the row of each allowed action sum to 1."""
    for a in range(len(addresses)):
        starts, stops, _, p = _rows(addresses, a)
        for s in range(len(rewards)):
            if rewards[s, a] > -np.inf:
                total = 0.0
                for k in range(starts[s], stops[s]):
                    total += p[k]
                for k in range(starts[s], stops[s]):
                    p[k] /= total


@kernel
def extent(a: Array, b: Array) -> tuple[float, float, float, float, float]:
    """In one pass: the least, the mean and the greatest of a - b, and the ends of a's range."""
    low, total, high, least, most = np.inf, 0.0, -np.inf, np.inf, -np.inf
    for s in range(len(a)):
        gap = a[s] - b[s]
        low, total, high = min(low, gap), total + gap, max(high, gap)
        least, most = min(least, a[s]), max(most, a[s])
    return low, total / len(a), high, least, most


@kernel
def difference(a: Array, b: Array, unit: float, out: Array) -> float:
    """Set out = (a - b) / unit, and return the largest |a - b|."""
    largest, scale = 0.0, 1 / unit
    for s in range(len(a)):
        out[s], largest = (a[s] - b[s]) * scale, max(largest, abs(a[s] - b[s]))
    return largest


@kernel
def jacobi(
    addresses: Array, dense: bool, rewards: Array, gamma: float, v: Array, out: Array
) -> None:
    """Set out = r + γ P v, for a single action."""
    rows = _rows(addresses, 0)
    for s in range(u64(len(v))):
        _read_ahead(rows, s, AHEAD)
        out[s] = rewards[s, 0] + gamma * _expect(rows, dense, s, v)


@kernel
def relative_sweep(
    addresses: Array, dense: bool, rewards: Array, gamma: float, h: Array, gain: float
) -> tuple[float, float]:
    """Sweep h + gain = r + γ P h in place, for a single action. V is h + gain / (1 - γ).

    The gain takes up the mean of the steps as they are made, so the constant part of the error,
    which plain sweeps shrink only by γ, never enters h. Returns the gain and the largest step.
    """
    rows, share, largest = _rows(addresses, 0), gamma / len(h), 0.0
    for s in range(u64(len(h))):
        _read_ahead(rows, s, AHEAD)
        step = rewards[s, 0] + gamma * _expect(rows, dense, s, h) - h[s] - gain
        h[s] += step
        gain, largest = gain + share * step, max(largest, abs(step))
    return gain, largest


@kernel
def begin(rewards: Array, policy: Array, ceilings: Array) -> None:
    """Set `policy` and `ceilings` as `challenge` would for v = 0, where Q is the reward."""
    for s in range(u64(len(rewards))):
        best, choice = -np.inf, u64(0)
        for a in range(u64(rewards.shape[1])):
            ceilings[a, s] = _above(rewards[s, a]) if rewards[s, a] > -np.inf else -np.inf
            best, choice = max(best, rewards[s, a]), u64(a) if rewards[s, a] > best else choice
        policy[s], ceilings[choice, s] = choice, -np.inf


@kernel
def challenge(
    addresses: Array,
    dense: bool,
    rewards: Array,
    gamma: float,
    v: Array,
    best: Array,
    policy: Array,
    ceilings: Array,
    rise: float,
    changed: Array,
) -> int:
    """Raise `best` from the Q of `policy` to the greatest Q, and list the states that change.

    Another action's Q is at most ceilings[a, s] + rise, and is computed only if that might win.
    The ceiling of the policy's own action is -inf, as is that of a forbidden one.
    """
    states, actions = rewards.shape
    rivals, changes = np.empty(BLOCK, np.uint64), 0
    held, before = np.empty(BLOCK), np.empty(BLOCK, policy.dtype)
    for first in range(0, states, BLOCK):
        start, size = u64(first), u64(min(BLOCK, states - first))
        for i in range(size):
            held[i], before[i] = best[start + i], policy[start + i]
        for a in range(u64(actions)):
            rows, hopeful, count = _rows(addresses, a), False, u64(0)
            for i in range(size):  # vectorised, and usually the end of the matter
                hopeful |= ceilings[a, start + i] + rise > best[start + i]
            if not hopeful:
                continue
            for s in range(start, start + size):  # with no branch to mispredict
                rivals[count] = s
                count += u64(ceilings[a, s] + rise > best[s])
            for i in range(count):
                _read_ahead(rows, rivals[min(i + u64(ROWS_AHEAD), count - u64(1))], 0)
                s = rivals[i]
                q = rewards[s, a] + gamma * _expect(rows, dense, s, v)
                ceilings[a, s] = _above(q - rise)
                if q > best[s]:
                    best[s], policy[s] = q, a
        for i in range(size):
            s = start + i
            if policy[s] != before[i]:
                ceilings[before[i], s], ceilings[policy[s], s] = _above(held[i] - rise), -np.inf
                changed[changes] = s
                changes += 1
    return changes


@kernel
def select(
    addresses: Array,
    dense: bool,
    rewards: Array,
    policy: Array,
    changed: Array,
    chain: Array,
    chain_rewards: Array,
) -> None:
    """Copy the row and the reward of each changed state's action into its slot in the chain."""
    slots, new_stops, new_columns, new_p = _rows(chain, 0)
    for i in range(len(changed)):
        s, later = changed[u64(i)], changed[u64(min(i + ROWS_AHEAD, len(changed) - 1))]
        _read_ahead(_rows(addresses, policy[later]), later, 0)
        (starts, stops, columns, p), to = _rows(addresses, policy[s]), u64(slots[s])
        for k in range(u64(starts[s]), u64(stops[s])):
            new_p[to] = p[k]
            if not dense:
                new_columns[to] = columns[k]
            to += u64(1)
        new_stops[s], chain_rewards[s, 0] = to, rewards[s, policy[s]]


@numba.njit(inline="always")
def _settle(rows: Rows, dense: bool, r: float, gamma: float, s: int, v: Array) -> float:
    """The x that solves x = r + γ P v with v[s] = x, so an absorbing state is right at once."""
    starts, stops, columns, p = rows
    v[s] = stay = onward = 0.0
    if dense:
        stay, onward = p[starts[s] + s], _dot(p, starts[s], v)
    for k in range(u64(starts[s]), u64(starts[s] if dense else stops[s])):
        if columns[k] == s:
            stay += p[k]
        else:
            onward += p[k] * v[columns[k]]
    q = r + gamma * onward
    return q * (1 / (1 - gamma * min(stay, 1.0))) if stay else q


@kernel
def there_and_back(addresses: Array, dense: bool, rewards: Array, gamma: float, v: Array) -> None:
    """Gauss–Seidel sweeps for a single action, up the states and down again."""
    rows = _rows(addresses, 0)
    for s in range(u64(len(v))):
        _read_ahead(rows, s, AHEAD)
        v[s] = _settle(rows, dense, rewards[s, 0], gamma, s, v)
    for i in range(len(v)):
        s = u64(len(v) - 1 - i)
        _read_ahead(rows, s, -AHEAD)
        v[s] = _settle(rows, dense, rewards[s, 0], gamma, s, v)


@kernel
def flood(
    addresses: Array, dense: bool, rewards: Array, gamma: float, v: Array, order: Array
) -> None:
    """Solve each state's own Bellman equation in place, along `order` and back again."""
    states, actions = rewards.shape
    for visit in range(2 * states):
        s, best = u64(order[u64(min(visit, 2 * states - 1 - visit))]), -np.inf
        for a in range(u64(actions)):
            if rewards[s, a] > -np.inf:
                best = max(best, _settle(_rows(addresses, a), dense, rewards[s, a], gamma, s, v))
        v[s] = best


@kernel
def spread(starts: Array, neighbours: Array, reached: Array, order: Array, count: int) -> int:
    """Extend order[:count], the nodes that are `reached`, breadth first. Returns the new count."""
    i = 0
    while i < count:
        for k in range(starts[order[i]], starts[order[i] + 1]):
            if not reached[neighbours[k]]:
                reached[neighbours[k]], order[count] = True, neighbours[k]
                count += 1
        i += 1
    return count


@kernel
def prune(starts: Array, rows: Array, owners: Array, alive: Array) -> None:
    """Clear `alive` for each row that may lead to a state with no live row, until none does.

    The rows that may lead to state s are rows[starts[s] : starts[s + 1]].
    """
    left = np.zeros(len(starts) - 1, np.int64)
    for row in range(len(owners)):
        left[owners[row]] += alive[row]
    dead = [s for s in range(len(left)) if not left[s]]
    while dead:
        s = dead.pop()
        for row in rows[starts[s] : starts[s + 1]]:
            if alive[row]:
                alive[row] = False
                left[owners[row]] -= 1
                if not left[owners[row]]:
                    dead.append(owners[row])
