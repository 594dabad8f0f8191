"""A long script with V at its end, improved by differential dynamic programming.

Each iteration is a Gauss–Newton step (Li and Todorov 2004), whose feedback keeps an unstable motion
to its route. Several dampings and strides are run at once, and the best is kept.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, scan
from ctrl_envs.control import Policy, concave, curvature_stencil
from ctrl_envs.dynamics import step
from ctrl_envs.problem import Problem

from .routes import Route
from .sampling import Progress, hold

HOLDS, HOLD = 32, 0.1  # and the length of each, in crossings of half the box
DAMPINGS = np.array([1, 0.1, 10, 300])  # as multiples of the last that was good
WARINESS, NEAR_WALL = np.array([0, 1, 0.5, 0]), 0.3  # of each damping, and in half-widths
DAMPED, STRIDES = np.array([0, 0, 1, 2, 3, 0, 1, 2]), np.array([0, 1, 1, 1, 1, 0.4, 0.4, 0.2])
NUDGE, WIDE_NUDGE = 1e-6, 1e-3  # half-widths, for first and for second differences


class Tail(NamedTuple):
    """V's derivatives where a script stops, in half-widths."""

    slope: Array
    bend: Array


class Expansion(NamedTuple):
    """The problem about each hold of a script, in half-widths."""

    moves: Array
    costs: Array
    leak: Array
    room: Array  # for u to change, below and above
    dampings: Array


class Nominal(NamedTuple):
    """Each control u[k] is held for h[k], and leads from x[k] to about x[k + 1]."""

    policy: Policy
    x: Array
    u: Array
    h: Array
    usual: float  # length of a hold
    tail: Tail
    damping: float = 1  # in ranges of the reward, for each squared half-width of change
    value: float = 0

    @classmethod
    def along(cls, policy: Policy, route: Route, dt: float, iterations: int) -> Nominal:
        """A route that ends has finer holds, or they might miss its target."""
        domain, h = policy.problem.domain, HOLD / policy.survey.speed
        h = dt * max(round(min(h, 1.25 * route.t[-1] / HOLDS if route.ended else h) / dt), 1)
        t = h * np.arange(HOLDS + 1)
        x = domain.confine(route.unwrapped(domain).states_at(t))
        u = route.controls_at(t[:-1] + h * np.linspace(0.1, 0.9, 5)[:, None]).mean(0)
        nominal = cls(policy, x, u, np.diff(t), h, _tail(policy, x[-1]))
        for _ in range(iterations):
            nominal = nominal.improved(x[0], dt)
        return nominal

    def improved(self, start: Array, dt: float) -> Nominal:
        """After one iteration, from this state."""
        return self._replace(x=np.vstack([start, self.x[1:]]))._graded(dt)._iterated()

    def _iterated(self) -> Nominal:
        policy, problem, x = self.policy, self.policy.survey.plant, self.x
        laws = self._laws()[:, DAMPED]
        u = self.u[:, None] + STRIDES[:, None] * laws[..., 0]
        nodes, h = (a[:, None].repeat(len(DAMPED), 1) for a in (x[:-1], self.h))
        begun, series = (Progress.at(x[0], len(DAMPED)), u[0]), (nodes, u, laws[..., 1:], h)
        (paths, earned, left), u = scan(_tracked, problem, begun, series, traced=problem.traceable)
        v, slopes = _worth(policy, paths[-1], policy.signature)
        best = (returns := earned[-1] + left[-1] * v).argmax()
        damping = self.damping * (DAMPINGS[DAMPED[best]] ** 0.5 if best else 3)
        x, tail = np.vstack([x[0], paths[:, best]]), self.tail._replace(slope=slopes[best])
        damping = min(max(damping, 1e-3), 100)
        return self._replace(x=x, u=u[:, best], tail=tail, damping=damping, value=returns[best])

    def later(self, dt: float) -> Nominal:
        """Without its first hold, and with another at the end if there is room."""
        policy, usual, tail = self.policy, self.usual, self.tail
        x, u, h = self.x[1:], self.u[1:], self.h[1:]
        if h.sum() < (HOLDS - 1) * usual + dt / 2:
            x = np.vstack([x, step(policy.survey.plant, x[-1:], u[-1:], usual).landing.x])
            u, h, tail = np.vstack([u, u[-1]]), np.append(h, usual), _tail(policy, x[-1])
        return self._replace(x=x, u=u, h=h, tail=tail)

    def _graded(self, dt: float) -> Nominal:
        """With its first hold halved until it is dt. A long one may cross a wall and come back."""
        problem, x, u, h = self.policy.survey.plant, self.x, self.u, self.h
        while (steps := round(h[0] / dt)) > 1:
            half = steps // 2 * dt
            x = np.vstack([x[0], step(problem, x[:1], u[:1], half).landing.x, x[1:]])
            u, h = np.vstack([u[0], u]), np.hstack([half, h[0] - half, h[1:]])
        return self._replace(x=x, u=u, h=h)

    def _laws(self) -> Array:
        """For each hold and damping, u's change as a matrix times (1, x's change)."""
        from .sweep import sweep  # numba takes a moment to import

        survey, problem = self.policy.survey, self.policy.survey.plant
        half, controls = problem.domain.half, problem.control_set
        local = _expansion(problem, self.x[:-1], self.u, self.h, self.x[1:])
        left, tail = np.append(1, 1 - local.leak).cumprod(), np.zeros((len(half) + 1,) * 2)
        tail[0, 1:] = tail[1:, 0] = self.tail.slope
        tail[1:, 1:] = self.tail.bend
        given = local.moves, left[:-1, None, None] * local.costs, -left[-1] * tail, local.room
        unit = (np.ptp(problem.scales.rates) or survey.spread * survey.speed) * self.h[-1]
        dampings = (unit * self.damping * local.dampings).swapaxes(0, 1)
        *model, dampings = map(np.ascontiguousarray, (*given, dampings))
        laws = np.stack([sweep(*model, each) for each in dampings], 1)
        laws[~(abs(laws) < 1e12)] = 0  # they may overflow on a motion that nothing can steady
        return laws * ((controls.high - controls.low)[:, None] / 2 / np.append(1, half))


def _tail(policy: Policy, x: Array) -> Tail:
    around, half = curvature_stencil(policy.survey.plant, x[None]), policy.problem.domain.half
    slopes = _worth(policy, around.points[0], policy.signature)[1]
    return Tail(slopes.mean(0), concave(around.slopes(slopes)[0] * half[:, None]))


@fused
def _worth(policy: Policy, x: Array, signature: Any) -> tuple[Array, Array]:
    """V, and its slope in half-widths. The signature gives another V another program."""
    v, p = policy.value_function(x)
    return v, p * policy.problem.domain.half


@fused
def _expansion(problem: Problem, x: Array, u: Array, h: Array, after: Array) -> Expansion:
    controls: Any = problem.control_set
    domain, (count, n) = problem.domain, x.shape
    y, reach = np.hstack([x, u]), (controls.high - controls.low) / 2
    # Differences go inwards, since the user's functions need only make sense in the box.
    signs = np.where(y > np.append(domain.middle, controls.low + reach), -1.0, 1.0)[:, None]
    units, (axes, pairs, index) = signs * np.append(domain.half, reach), _offsets(y.shape[1])
    near, wide = ((y[:, None] + each * units).reshape(-1, y.shape[1]) for each in (axes, pairs))
    move = step(problem, near[:, :n], near[:, n:], h.repeat(len(axes)))
    gain, leak = (a.reshape(count, 1, -1) for a in move.backup(problem.discount_rate))
    ends = move.landing.x.reshape(count, -1, n)
    gap = domain.between(after, ends[:, 0]) / domain.half
    slopes = (domain.between(ends[:, :1], ends[:, 1:]) / domain.half).mT * signs / NUDGE
    moves = np.hstack([np.tile(np.eye(1, len(axes)), (count, 1, 1)), np.dstack([gap, slopes])])
    r = problem.r(wide[:, :n], wide[:, n:]).reshape(count, -1)[:, index]
    bends = (r - r[:, :1] - r[..., :1] + r[:, :1, :1]) * h[:, None, None] / WIDE_NUDGE**2
    bends[:, 1:, 1:] *= signs * signs.mT
    bends[:, 0, 1:] = bends[:, 1:, 0] = ((gain[..., 1:] - gain[..., :1]) * signs)[:, 0] / NUDGE
    room = np.dstack([controls.low - u, controls.high - u]) / reach[:, None]
    room = np.where(controls.periodic[:, None], np.array([-1.0, 1.0]), room)
    return Expansion(moves, -bends, leak[:, 0, 0], room, _dampings(problem, x))


def _dampings(problem: Problem, x: Array) -> Array:
    """A wall's penalty has no slope until it is too late, so some steps are shorter near one."""
    domain, count = problem.domain, len(x)
    gaps = np.where(domain.walls[:, None], domain.clearance(x) / domain.half, np.inf).min(0)
    near = 1 + (NEAR_WALL / np.maximum(gaps, WIDE_NUDGE)) ** 2
    wary = np.hstack([np.ones((count, 1)), near, np.ones((count, problem.control_set.size))])
    return DAMPINGS[:, None] * wary[:, None] ** WARINESS[:, None]


@functools.cache
def _offsets(size: int) -> tuple[Array, Array, Array]:
    """None and one along each axis; the sums of each two of those; and where each sum is."""
    axes, (i, j) = np.eye(size + 1, size, -1), np.triu_indices(size + 1)
    index = np.empty((size + 1, size + 1), int)
    index[i, j] = index[j, i] = np.arange(len(i))
    return NUDGE * axes, WIDE_NUDGE * (axes[i] + axes[j]), index


def _tracked(problem: Problem, before: tuple[Progress, Array], item: tuple[Array, ...]) -> Any:
    (node, u, gain, h), runs = item, before[0]
    controls: Any = problem.control_set
    u = controls.confine(u + (gain * problem.domain.between(node, runs.x)[:, None]).sum(2))
    return hold(problem, runs, (u, h)), u
