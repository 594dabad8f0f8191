"""Real runs that follow a script of controls, and then the controller."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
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
        return self.u[np.searchsorted(self.t[1:-1], t, "right")]

    def script(self, dt: float) -> Array:
        """Its controls, one for each interval of dt."""
        return self.controls_at(dt * (np.arange(np.ceil(self.t[-1] / dt - 1e-9)) + 0.5))

    def first(self, steps: int) -> Route:
        return Route(self.t[: steps + 1], self.x[: steps + 1], self.u[:steps], self.value, False)


def follow(
    policy: Policy, start: Array, scripts: Sequence[Array], dt: float, limit: int
) -> list[Route]:
    """A run for each script, until it ends or settles, or for about `limit` steps."""
    x, parts = np.tile(start, (len(scripts), 1)), [list[tuple]() for _ in scripts]

    def watch(rows: Array, steps: range, runs: Runs, u: Array) -> None:
        for j, row in enumerate(rows):
            parts[row].append(
                (runs.x[:, j], u[:, j], steps.start + runs.totals[-1, j, 0], runs.live[-1, j])
            )

    def route(windows: list[tuple], value: float) -> Route:
        states, controls, (*_, steps), (*_, live) = zip(*windows, strict=True)
        count = max(math.ceil(steps), 1)
        t, path = dt * np.minimum(np.arange(count + 1), steps), np.vstack([start, *states])
        return Route(t, path[: count + 1], np.vstack(controls)[:count], value, not live)

    returns = steer(policy, x, dt, limit, Scripts.of(scripts), watch=watch).returns
    return list(map(route, parts, returns))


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
