"""Stiff dynamics, in which some modes die away far faster than the rest of the state moves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctrl_envs.common import Array

from .domain import Domain

Dynamics = Callable[[Array, Array], Array]

SKEW = 1 + 1e-11  # so that a round step and a round unstable rate never make I - hJ singular
GAP = 20  # between the fast modes' rate and the slow coordinates' speed


def jacobian_of(f: Dynamics, domain: Domain, x: Array, u: Array) -> Array:
    """J, (B, n, n), in half-widths of the box."""
    return domain.derivatives(f, x, u).mT * (domain.half / domain.half[:, None])


def linearise(f: Dynamics, domain: Domain, x: Array, u: Array) -> tuple[Array, Array]:
    """f, (B, n), in the same units, and J."""
    return f(x, u) / domain.half, jacobian_of(f, domain, x, u)


def damped(jacobian: Array, h: float | Array, slope: Array) -> Array:
    """(I - hJ)⁻¹ slope: the velocity of an implicit Euler step."""
    system = np.eye(slope.shape[1]) - np.reshape(h, (-1, 1, 1)) * SKEW * jacobian
    return np.linalg.solve(system, slope[..., None])[..., 0]


def slow_speeds(f: Dynamics, domain: Domain, x: Array, u: Array, rho: float) -> Array | None:
    """Each coordinate's typical speed once the fast modes have died, or None if none is fast.

    It is zero for a coordinate that those modes had kept moving.
    """
    slope, jacobian = linearise(f, domain, x, u)
    rate, before = np.median(-np.linalg.eigvals(jacobian).real.min(1)), np.median(abs(slope), 0)
    if rate <= GAP * np.max([rho, before.min(), 1e-3 * before.max()]):  # the last is rounding
        return None
    for _ in range(6):
        x = domain.confine(x + damped(jacobian, 3 / rate, slope) * 3 / rate * domain.half)
        slope, jacobian = linearise(f, domain, x, u)
    # A fast mode that an edge holds back has not died, and says nothing of the slow ones.
    free = ~domain.beyond(x, by=0)
    after = np.median(abs(slope[free | ~free.any()]), 0)
    # If every coordinate comes to rest, those modes are the whole problem, and are not too fast.
    lasting = (after > 0.1 * before).any() or after.max() > 1e-3 * before.max()
    if not lasting or rate <= GAP * max(rho, after.max()):
        return None
    fast = before > GAP * after.max() / 4
    return after if fast.all() else after * ~fast


@dataclass(frozen=True, eq=False)
class Softened:
    """Dynamics with the same equilibria, in which no mode is faster than 2 / θ.

    A mode of rate λ gets the rate λ (1 - 2θλ) / (1 - θλ)², so a slow one changes by (θλ)².
    If f is affine in u, the modes are those under one control, `about`, so that it stays affine.
    """

    f: Dynamics
    domain: Domain
    theta: float
    about: Array | None = None

    def __call__(self, x: Array, u: Array) -> Array:
        held = u if self.about is None else self.about + np.zeros(u.shape)
        jacobian = jacobian_of(self.f, self.domain, x, held)
        once = damped(jacobian, self.theta, self.f(x, u) / self.domain.half)
        return (2 * once - damped(jacobian, self.theta, once)) * self.domain.half
