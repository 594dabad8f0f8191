"""Targets and obstacles: sets of states, each given by a function that is negative inside it."""

import math

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import pick

from .domain import NUDGE, Domain
from .snapshot import Snapshot

PROBES = 2053
LOOKS = 8  # along a move, at each magnification
DEPTHS = np.geomspace(1e-8, 1, 33)  # in half-widths: at which the set's thickness is sounded


class Region:
    """
    Attributes:
        surface: Some states on the set's boundary.
        stride: The longest move to expect, in half-widths of the box.
        thickness: Of its thinnest part but for corners, likewise.
        across: 1 for each coordinate in which a state can be pushed out, which time is not.
    """

    def __init__(self, level: Snapshot, domain: Domain, across: Array | float = 1.0) -> None:
        self.level, self.domain, self.stride = level, domain, 0.06
        self.across = across + np.zeros(domain.size)
        self._nudge = NUDGE / 1000 if level.program else NUDGE  # which is in float64
        x = domain.sample(np.random.default_rng(0), PROBES)
        if (self(x) < 0).all():
            raise ValueError(f"{level.name} is negative all over the box, not only inside a set")
        x = self.project(x, steps=40)
        outward = self.distance(x)[1] * self.across * domain.half
        inside = np.array([self(domain.confine(x - depth * outward)) < 0 for depth in DEPTHS])
        outside = self(domain.confine(x + 3 * NUDGE * outward)) > 0
        near = outside & inside[DEPTHS < 4 * NUDGE].any(0)
        if not near.any():
            raise ValueError(
                f"{level.name} has no boundary in the box. It must be a continuous function that "
                "is negative inside and positive outside, such as a distance less a radius"
            )
        through = inside[:-1, near] & ~inside[1:, near]
        depths = np.where(through, DEPTHS[:-1, None], 1).min(0)
        self.surface, self.thickness = x[near], float(np.quantile(depths, 0.02))

    def __call__(self, x: Array) -> Array:
        return self.level(x)[:, 0] if len(x) else np.zeros(0)

    def distance(self, x: Array) -> tuple[Array, Array]:
        """How far outside each state is, up to 9 half-widths, and the gradient of that, (B, n).

        It is a unit vector, but for a part by the time if the set moves.
        """
        slopes = self.domain.derivatives(self.level, x, size=self._nudge, central=True)
        gradient = slopes[..., 0] * self.domain.half
        squares = gradient**2 @ np.maximum(self.across, 1e-6)  # the set may appear all at once
        slope = np.maximum(np.sqrt(squares), 1e-300)
        return self(x).clip(-9 * slope, 9 * slope) / slope, gradient / slope[:, None]

    def gap_after(self, x: Array, move: Array) -> tuple[Array, Array]:
        """The `distance` where a straight move from x ends."""
        return self.distance(self.domain.confine(x + move))

    def project(self, x: Array, steps: int = 4) -> Array:
        """The states just outside the boundary that Newton's method reaches from x."""
        for _ in range(steps):
            distance, normal = self.distance(x)
            move = (distance.clip(-1, 1) - NUDGE / 100)[:, None] * normal * self.across
            x = self.domain.confine(x - move * self.domain.half)
        return x

    def entry(self, x: Array, y: Array, corners: bool = False) -> Array:
        """The share of each straight move from x to y that comes before the set, or else 2.

        A thin set could lie between two looks, so they are repeated ever more closely: before the
        first that is inside, or else about the nearest. `corners` are thinner than any spacing.
        """

        def look(shares: Array) -> Array:
            path = self.domain.confine((x + shares[..., None] * (y - x)).reshape(-1, x.shape[1]))
            return self(path).reshape(len(shares), len(x))

        ticks, start, gap = np.arange(LOOKS + 1.0)[:, None], np.zeros(len(x)), 1 / LOOKS
        coarseness = max((8 if corners else 2) * self.stride / LOOKS / self.thickness, 1)
        for zoom in range(math.ceil(math.log(coarseness, LOOKS / 2)), -1, -1):
            levels = look(along := start + gap * ticks)
            nearest = pick(-np.maximum(levels, 0), along[..., None])[:, 0]
            if zoom:
                start, gap = (nearest - gap).clip(0, 1 - 2 * gap), 2 * gap / LOOKS
        before, after, left = levels[:-1], levels[1:], along[:-1]
        crosses = (before > 0) & (after <= 0)
        share = np.where(crosses, left + gap * before / np.where(crosses, before - after, 1), 2.0)
        share = np.where(levels[0] <= 0, start, share.min(0))
        if not corners:
            return share
        # At one, the level falls and rises in straight lines, which meet at the deepest point.
        a, b, c, d = look(nearest + gap * np.array([[-2], [-1], [1], [2]]))
        fall, rise = np.maximum(a - b, 1e-150), np.maximum(d - c, 0)
        tip = (nearest + gap * ((b - c - fall + rise) / (fall + rise)).clip(-1, 1)).clip(0, 1)
        met = (nearest + gap * (b / fall - 1)).clip(0, tip)
        return np.where(look(tip[None])[0] < 0, np.minimum(met, share), share)


class Obstacle(Region):
    def gap_after(self, x: Array, move: Array) -> tuple[Array, Array]:
        """From a tangent, since a move can cut a convex obstacle and end outside it."""
        (gap, beyond), normal = super().gap_after(x, move), self.distance(x)[1]
        turn = ((beyond - normal) * move / self.domain.half).sum(1)
        return gap - np.maximum(turn, 0) / 2, normal
