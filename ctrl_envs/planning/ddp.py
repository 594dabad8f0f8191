"""A long script with V at its end, improved by differential dynamic programming.

Each iteration is a Gauss–Newton step (Li and Todorov 2004), whose feedback keeps an unstable motion
to its route. Several dampings and strides are run at once, and the best is kept.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import scan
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
        policy, problem, x = self.policy, self.policy.survey.plant, self.x.copy()
        laws = self._laws()[:, DAMPED]
        u = self.u[:, None] + STRIDES[:, None] * laws[..., 0]
        nodes, h = (a[:, None].repeat(len(DAMPED), 1) for a in (x[:-1], self.h))
        begun, series = (Progress.at(x[0], len(DAMPED)), u[0]), (nodes, u, laws[..., 1:], h)
        (paths, earned, left), u = scan(_tracked, problem, begun, series, traced=problem.traceable)
        v, p = policy.value_function(paths[-1])
        best = (returns := earned[-1] + left[-1] * v).argmax()
        damping = self.damping * (DAMPINGS[DAMPED[best]] ** 0.5 if best else 3)
        x[1:], tail = paths[:, best], self.tail._replace(slope=p[best] * problem.domain.half)
        damping = min(max(damping, 1e-3), 100)
        return self._replace(x=x, u=u[:, best], tail=tail, damping=damping, value=returns[best])

    def later(self, dt: float) -> Nominal:
        """Without its first hold, and with another at the end if there is room."""
        policy, x, u, h, usual, tail = self[:6]
        x, u, h = x[1:], u[1:], h[1:]
        if h.sum() < (HOLDS - 1) * usual + dt / 2:
            x = np.vstack([x, step(policy.survey.plant, x[-1:], u[-1:], usual).landing.x])
            u, h, tail = np.vstack([u, u[-1]]), np.append(h, usual), _tail(policy, x[-1])
        return self._replace(x=x, u=u, h=h, tail=tail)

    def _graded(self, dt: float) -> Nominal:
        """With its first hold halved until it is dt. A long one may cross a wall and come back."""
        policy, x, u, h = self[:4]
        while (steps := round(h[0] / dt)) > 1:
            half = steps // 2 * dt
            x = np.vstack([x[0], step(policy.survey.plant, x[:1], u[:1], half).landing.x, x[1:]])
            u, h = np.vstack([u[0], u]), np.hstack([half, h[0] - half, h[1:]])
        return self._replace(x=x, u=u, h=h)

    def _laws(self) -> Array:
        """For each hold and damping, u's change as a matrix times (1, x's change)."""
        from .sweep import sweep  # numba takes a moment to import

        survey, problem = self.policy.survey, self.policy.survey.plant
        controls: Any = problem.control_set
        half, reach = problem.domain.half, (controls.high - controls.low) / 2
        moves, costs, left = _expansion(problem, self.x, self.u, self.h)
        tail = np.zeros((len(half) + 1,) * 2)
        tail[0, 1:] = tail[1:, 0] = -left * self.tail.slope
        tail[1:, 1:] = -left * self.tail.bend
        room = np.stack([controls.low - self.u, controls.high - self.u], 2) / reach[:, None]
        room[:, controls.periodic] = -1, 1
        unit = (np.ptp(problem.scales.rates) or survey.spread * survey.speed) * self.h[-1]
        # A wall's penalty has no slope until it is too late, so some steps are shorter near one.
        domain, wary = problem.domain, np.ones(costs.shape[:2])
        gaps = np.where(domain.walls[:, None], domain.clearance(self.x[:-1]) / half, np.inf).min(0)
        wary[:, 1 : 1 + len(half)] += (NEAR_WALL / gaps.clip(min=WIDE_NUDGE)) ** 2
        dampings = unit * self.damping * DAMPINGS * wary[..., None] ** WARINESS
        laws = [
            sweep(moves, costs, tail, room, each.copy()) for each in dampings.transpose(2, 0, 1)
        ]
        # The recursion may overflow on a motion that nothing can steady.
        return (
            np.nan_to_num(np.stack(laws, 1)).clip(-1e12, 1e12) * reach[:, None] / np.append(1, half)
        )


def _tail(policy: Policy, x: Array) -> Tail:
    around, half = curvature_stencil(policy.survey.plant, x[None]), policy.problem.domain.half
    slopes = policy.value_function(around.points[0])[1] * half
    return Tail(slopes.mean(0), concave(around.slopes(slopes)[0] * half[:, None]))


def _expansion(problem: Problem, x: Array, u: Array, h: Array) -> tuple[Array, Array, float]:
    """`sweep`'s moves and costs about a script, in half-widths; and the weight of what follows."""
    domain, controls, (count, n) = problem.domain, problem.control_set, x[:-1].shape
    y, reach = np.hstack([x[:-1], u]), (controls.high - controls.low) / 2
    # Differences go inwards, since the user's functions need only make sense in the box.
    signs = np.where(y > np.append(domain.middle, controls.low + reach), -1, 1)[:, None]
    units, (axes, pairs, index) = signs * np.append(domain.half, reach), _offsets(y.shape[1])
    near, wide = ((y[:, None] + each * units).reshape(-1, y.shape[1]) for each in (axes, pairs))
    move = step(problem, near[:, :n], near[:, n:], h.repeat(len(axes)))
    gain, leak = (a.reshape(count, 1, -1) for a in move.backup(problem.discount_rate))
    ends, left = move.landing.x.reshape(count, -1, n), np.cumprod([1, *1 - leak[:, 0, 0]])
    moves = np.zeros((count, 1 + n, len(axes)))
    moves[:, 0, 0], moves[:, 1:, 0] = 1, domain.between(x[1:], ends[:, 0]) / domain.half
    moves[:, 1:, 1:] = (domain.between(ends[:, :1], ends[:, 1:]) / domain.half).mT * signs / NUDGE
    r = problem.r(wide[:, :n], wide[:, n:]).reshape(count, -1)[:, index]
    bends = (r - r[:, :1] - r[..., :1] + r[:, :1, :1]) * h[:, None, None] / WIDE_NUDGE**2
    bends[:, 1:, 1:] *= signs * signs.mT
    bends[:, 0, 1:] = bends[:, 1:, 0] = ((gain[..., 1:] - gain[..., :1]) * signs)[:, 0] / NUDGE
    return moves, -left[:-1, None, None] * bends, left[-1]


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
