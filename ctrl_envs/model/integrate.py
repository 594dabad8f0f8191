"""One step of time under a held control, and what happens when it meets an edge."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.problem import Problem
from ctrl_envs.model.regions import Region
from ctrl_envs.model.stiffness import damped, linearise


class Method(NamedTuple):
    """An explicit Runge–Kutta method in which each stage uses only the slope before it."""

    nodes: tuple[float, ...]
    weights: tuple[int, ...]  # whole numbers, so that a constant reward is integrated exactly


MIDPOINT = Method((0, 0.5), (0, 1))
RK4 = Method((0, 0.5, 0.5, 1), (1, 2, 2, 1))


class Landing(NamedTuple):
    """Where a batch of moves ends once the edges have had their say."""

    x: Array  # (B, n), in the box
    share: Array  # of the move that was made: below 1 when the episode ended on the way
    ended: Array
    payout: Array  # the exit reward, or 0
    penalty: Array  # for pushing through walls


class Step(NamedTuple):
    landing: Landing
    rate: Array  # the mean reward rate along the step
    h: float | Array

    @property
    def reward(self) -> Array:
        """All that the step pays, undiscounted."""
        _, share, _, payout, penalty = self.landing
        return self.h * share * self.rate + payout - penalty

    def discounted(self, rho: float) -> Array:
        """The same, discounted to the step's start."""
        _, share, _, payout, penalty = self.landing
        time = annuity(rho, self.h * share)
        return time * self.rate + (1 - rho * time) * payout - penalty


def annuity(rho: float, time: Any) -> Any:
    """∫ exp(-ρt) dt from 0 to `time`."""
    return -np.expm1(-rho * time) / rho if rho else time


def step(problem: Problem, x: Array, u: Array, h: float | Array, method: Method = RK4) -> Step:
    """Hold the controls u, (B, m), from the states x, (B, n), for a time h: a number or (B,)."""
    span = h[:, None] if isinstance(h, np.ndarray) else h
    if problem.scales.stiff:
        free, rate = _implicit(problem, x, u, span)
    else:
        free, rate = _explicit(problem, x, u, span, method)
    if not np.isfinite(free.sum() + rate.sum()):
        row = np.isfinite(free.sum(1) + rate).argmin()
        name = "reward" if np.isfinite(free[row]).all() else "dynamics"
        raise ValueError(f"{name} gives NaN or infinity near x = {x[row]}, u = {u[row]}")
    return Step(land(problem, x, free), rate, h)


def _explicit(problem: Problem, x: Array, u: Array, h: Any, method: Method) -> tuple[Array, Array]:
    slope = slopes = rates = 0.0 * x[:, :1]
    for node, weight in zip(*method, strict=True):
        # The user's functions need only make sense inside the box.
        stage = problem.domain.confine(x + node * h * slope) if node else x
        slope = problem.f(stage, u)
        if weight:
            slopes = slopes + weight * slope
            rates = rates + weight * problem.r(stage, u)[:, None]
    total = sum(method.weights)
    return x + h / total * slopes, rates[:, 0] / total


def _implicit(problem: Problem, x: Array, u: Array, h: Any) -> tuple[Array, Array]:
    """Linearly implicit Euler, extrapolated to second order. It damps a mode however fast."""
    domain = problem.domain
    slope, jacobian = linearise(problem.f, domain, x, u)
    whole, first = h * damped(jacobian, h, slope), h / 2 * damped(jacobian, h / 2, slope)
    midway = domain.confine(x + first * domain.half)
    second = h / 2 * damped(jacobian, h / 2, problem.f(midway, u) / domain.half)
    return x + (2 * (first + second) - whole) * domain.half, problem.r(midway, u)


def in_contact(problem: Problem, x: Array) -> Array:
    """Whether each state is on or beyond an edge, the target or the obstacle."""
    contact = problem.domain.at_edge(x)
    for region in (problem.target, problem.obstacle):
        if region:
            contact = contact | (region(problem.domain.confine(x)) <= 0)
    return contact


def land(problem: Problem, x: Array, free: Array) -> Landing:
    """Apply the edges, target and obstacle to straight moves from x, in the box, to `free`."""
    domain, count = problem.domain, len(x)
    share, ended, depth = np.ones(count), np.zeros(count, bool), np.zeros(count)
    if problem.horizon:  # rounding must not leave a last sliver of time
        free = free.copy()
        free[abs(free[:, -1] / problem.horizon - 1) < 1e-9, -1] = problem.horizon
    if problem.target:
        entry = problem.target.entry(x, free)
        share, ended = np.minimum(entry, 1), entry <= 1
    rows = np.flatnonzero(domain.at_edge(free) | (domain.terminal.any() and domain.at_edge(x)))
    if len(rows) and domain.endings.any():
        before, after = domain.clearance(x[rows]), domain.clearance(free[rows])
        touches = domain.terminal[:, None] & ((before == 0) | (after == 0))
        ends = domain.endings[:, None] & (after < 0) | touches
        crossing = np.where(ends, 0.0, 1.0)
        moved = ends & (before > 0)
        crossing[moved] = before[moved] / (before[moved] - np.minimum(after[moved], 0))
        share[rows] = np.minimum(share[rows], crossing.min((0, 2)))
        ended[rows] |= ends.any((0, 2))
    payout = np.zeros(count)
    if ended.any():
        free = np.where(ended[:, None], x + share[:, None] * (free - x), free)
    if len(rows) and domain.walls.any():
        through = np.maximum(-domain.clearance(free[rows]), 0) * domain.walls[:, None]
        depth[rows] = (through / domain.half).sum((0, 2))
    y = domain.confine(free)
    if problem.obstacle:
        pushed = _push_out(problem.obstacle, x, free, y)
        depth += np.linalg.norm(domain.between(y, pushed) / domain.half, axis=1)
        y = pushed
    if ended.any():
        payout[ended] = problem.payout(y[ended])
    return Landing(y, share, ended, payout, problem.scales.wall_penalty * depth)


def _push_out(obstacle: Region, x: Array, free: Array, y: Array) -> Array:
    """Where moves from x to `free`, or y in the box, end if they slide along the obstacle."""
    entry, y = obstacle.entry(x, free), y.copy()
    if len(rows := np.flatnonzero(entry <= 1)):
        domain, move = obstacle.domain, (free - x)[rows]
        met = domain.confine(x[rows] + entry[rows, None] * move)
        # The rest of the move loses its inward part, so that it cannot come out on the far side.
        rest, normal = (1 - entry[rows, None]) * move / domain.half, obstacle.normal(met)[0]
        rest -= np.minimum((rest * normal).sum(1, keepdims=True), 0) * normal
        y[rows] = domain.confine(met + rest * domain.half)
        if len(rows := rows[obstacle(y[rows]) < 0]):
            y[rows] = obstacle.project(y[rows])
    return y
