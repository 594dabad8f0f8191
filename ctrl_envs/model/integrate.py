"""One step of time under a held control, and what happens when it meets an edge."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.problem import Problem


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
        lost = -np.expm1(-rho * self.h * share)
        return lost / rho * self.rate + (1 - lost) * payout - penalty


def step(problem: Problem, x: Array, u: Array, h: float | Array, method: Method = RK4) -> Step:
    """Hold the controls u, (B, m), from the states x, (B, n), for a time h: a number or (B,)."""
    span = h[:, None] if isinstance(h, np.ndarray) else h
    slope = slopes = rates = 0.0 * x[:, :1]
    for node, weight in zip(*method, strict=True):
        # The user's functions need only make sense inside the box.
        stage = problem.domain.confine(x + node * span * slope) if node else x
        slope = problem.f(stage, u)
        if weight:
            slopes = slopes + weight * slope
            rates = rates + weight * problem.r(stage, u)[:, None]
    total = sum(method.weights)
    free, rate = x + span / total * slopes, rates[:, 0] / total
    if not np.isfinite(free.sum() + rate.sum()):
        row = np.isfinite(free.sum(1) + rate).argmin()
        name = "reward" if np.isfinite(free[row]).all() else "dynamics"
        raise ValueError(f"{name} gives NaN or infinity near x = {x[row]}, u = {u[row]}")
    return Step(land(problem, x, free), rate, h)


def land(problem: Problem, x: Array, free: Array) -> Landing:
    """Apply the edges to straight moves from x, in the box, to `free`, anywhere."""
    domain, count = problem.domain, len(x)
    y, share, ended = domain.confine(free), np.ones(count), np.zeros(count, bool)
    payout, penalty = np.zeros(count), np.zeros(count)
    rows = np.flatnonzero(domain.at_edge(free) | (domain.terminal.any() and domain.at_edge(x)))
    if len(rows):
        x, free = x[rows], free[rows]
        before, after = domain.clearance(x), domain.clearance(free)
        touches = domain.terminal[:, None] & ((before == 0) | (after == 0))
        ends = domain.endings[:, None] & (after < 0) | touches
        crossing = np.where(ends, 0.0, 1.0)
        moved = ends & (before > 0)
        crossing[moved] = before[moved] / (before[moved] - after[moved])
        share[rows], ended[rows] = crossing.min((0, 2)), ends.any((0, 2))
        reached = x + share[rows, None] * (free - x)
        y[rows] = domain.confine(reached)
        payout[ended] = problem.payout(y[ended])
        if domain.walls.any():
            through = np.maximum(-domain.clearance(reached), 0) * domain.walls[:, None]
            penalty[rows] = problem.wall_penalty * (through / domain.half).sum((0, 2))
    return Landing(y, share, ended, payout, penalty)
