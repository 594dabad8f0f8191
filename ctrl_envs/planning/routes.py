"""Real runs that follow a script of controls, and then the controller."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import Domain
from ctrl_envs.scoring import Runs, Scripts, steer

NEAR = 0.02  # half-widths from where a route comes to rest


class Route(NamedTuple):
    """u[k] is held from t[k] to t[k + 1]."""

    t: Array  # (T + 1,)
    x: Array  # (T + 1, n)
    u: Array  # (T, m)
    value: float  # the whole discounted return
    ended: bool

    def states_at(self, t: Array) -> Array:
        return np.column_stack([np.interp(t, self.t, column) for column in self.x.T])

    def controls_at(self, t: Array) -> Array:
        return _held_at(self.u, self.t[1:], t)

    def script(self, dt: float) -> Array:
        return in_steps(self.u, self.t[1:], dt)

    def unwrapped(self, domain: Domain) -> Route:
        """With no jumps in its angles."""
        return self._replace(x=np.where(domain.periodic, np.unwrap(self.x, axis=0), self.x))

    def first(self, steps: int) -> Route:
        return Route(self.t[: steps + 1], self.x[: steps + 1], self.u[:steps], self.value, False)


def in_steps(u: Array, ends: Array, dt: float) -> Array:
    """Controls that are held until these times, as one for each interval of dt."""
    middles = dt * (np.arange(np.ceil(ends[-1] / dt - 1e-9)) + 0.5)
    return _held_at(u, ends, middles)


def _held_at(u: Array, ends: Array, t: Array) -> Array:
    return u[np.searchsorted(ends[:-1], t, "right")]


def follow(
    policy: Policy, start: Array, scripts: Sequence[Array], dt: float, limit: int
) -> list[Route]:
    """A run for each script, until it ends or settles, or for about `limit` steps."""
    return record(policy, np.tile(start, (len(scripts), 1)), dt, limit, scripts=Scripts.of(scripts))


def record(policy: Policy, x: Array, dt: float, limit: int, **how: Any) -> list[Route]:
    """The runs that `steer` makes."""
    paths, held, steps = [[start] for start in x], [list[Array]() for _ in x], np.zeros(len(x))

    def watch(rows: Array, taken: range, runs: Runs, u: Array) -> None:
        steps[rows] = taken.start + runs.totals[-1, :, 0]
        for j, row in enumerate(rows):
            paths[row].append(runs.x[:, j])
            held[row].append(u[:, j])

    found, routes = steer(policy, x, dt, limit, watch=watch, **how), []
    for path, u, length, value, ended in zip(
        paths, held, steps, found.returns, found.ended, strict=True
    ):
        count = max(math.ceil(length), 1)
        t = dt * np.minimum(np.arange(count + 1), length)
        routes.append(
            Route(t, np.vstack(path)[: count + 1], np.vstack(u)[:count], value, bool(ended))
        )
    return routes


def from_end(policy: Policy, route: Route) -> Array:
    """How many half-widths each node is from the last."""
    domain = policy.problem.domain
    return abs(domain.between(route.x[-1], route.x) / domain.half).max(1)


def until_rest(policy: Policy, route: Route) -> Route:
    """Without most of the time that it spends at rest, where V says all there is to say."""
    away = from_end(policy, route)
    moving = np.flatnonzero(away > NEAR * min(away.max(), 1))
    if route.ended or not len(moving):
        return route
    return route.first(
        min(int(np.searchsorted(route.t, 1.5 * route.t[moving[-1]])) + 2, len(route.u))
    )
