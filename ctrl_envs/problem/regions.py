"""Targets and obstacles: sets of states, each given by a function that is negative inside it."""

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import as_floats
from ctrl_envs.problem.domain import NUDGE, Domain
from ctrl_envs.problem.functions import Function, on_arrays, probe

PROBES = 2053
LOOKS = 8  # along a move, which could otherwise jump a small set


class Region:
    """
    Attributes:
        surface: Some states on the set's boundary.
    """

    def __init__(self, name: str, function: Function, domain: Domain) -> None:
        x = domain.sample(np.random.default_rng(0), PROBES)
        self.function, self.domain = on_arrays(name, function, x[:7]), domain
        if (probe(name, self.function, 1, x) < 0).all():
            raise ValueError(f"{name} is negative all over the box; it must be so only inside")
        x = self.project(x, steps=40)
        across = 3 * NUDGE * domain.half * self.normal(x)[0]
        found = (self(domain.confine(x - across)) < 0) & (self(domain.confine(x + across)) > 0)
        if not found.any():
            raise ValueError(
                f"{name} has no boundary in the box. It must be a continuous function that is "
                "negative inside and positive outside, such as a distance less a radius"
            )
        self.surface = x[found]

    def __call__(self, x: Array) -> Array:
        return as_floats(self.function(x)).reshape(len(x)) if len(x) else np.zeros(0)

    def normal(self, x: Array) -> tuple[Array, Array]:
        """The unit vector out of the set, (B, n), and the function's slope, both in half-widths."""
        domain, n = self.domain, self.domain.size
        offsets = NUDGE * np.diag(domain.half)[:, None]
        around = domain.confine(np.concatenate([x + offsets, x - offsets]).reshape(-1, n))
        above, below = self(around).reshape(2, n, len(x))
        gradient = (above - below).T / (2 * NUDGE)
        slope = np.maximum(np.linalg.norm(gradient, axis=1), 1e-300)
        return gradient / slope[:, None], slope

    def project(self, x: Array, steps: int = 4) -> Array:
        """The states just outside the boundary that Newton's method reaches from x."""
        for _ in range(steps):
            normal, slope = self.normal(x)
            distance = self(x).clip(-slope, slope) / slope - NUDGE / 100
            x = self.domain.confine(x - distance[:, None] * normal * self.domain.half)
        return x

    def entry(self, x: Array, y: Array) -> Array:
        """The share of each straight move from x to y that comes before the set, or else 2."""
        along = np.linspace(0, 1, LOOKS + 1)[:, None, None]
        path = self.domain.confine((x + along * (y - x)).reshape(-1, x.shape[1]))
        levels = self(path).reshape(LOOKS + 1, len(x))
        before, after = levels[:-1], levels[1:]
        crosses = (before > 0) & (after <= 0)
        looks = np.arange(LOOKS)[:, None] + before / np.where(crosses, before - after, 1)
        return np.where(levels[0] <= 0, 0.0, np.where(crosses, looks / LOOKS, 2.0).min(0))
