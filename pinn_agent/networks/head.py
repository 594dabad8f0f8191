"""The fixed arithmetic on either side of the network: from x to its inputs, and from y to V."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Features
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, namespace
from ctrl_envs.control import Jet
from ctrl_envs.problem import Domain

from .prior import Prior


class Head(NamedTuple):
    """V = top - scale · sinh y, where y is the body's output and `top` is about a good V.

    The sinh gives most resolution near the best value, where the controller has to be precise,
    and tames the long tail of states that are doomed.
    """

    top: Any
    scale: Any

    def rise(self, y: Array) -> tuple[Array, Array]:
        """V - top, and its derivative by y. The further derivatives are those two in turn."""
        return -self.scale * np.sinh(y), -self.scale * np.cosh(y)

    def output_for(self, v: Array) -> Array:
        """The y that gives the value v."""
        return namespace(v).asinh((self.top - v) / self.scale)

    def resolution(self, v: Array) -> Array:
        """|dV/dy| at the value v: how large an error in V the network makes there, relatively."""
        return (self.scale**2 + (self.top - v) ** 2) ** 0.5


class Body(NamedTuple):
    """What the body took and gave at a batch of states."""

    features: Array
    y: Array
    by_feature: Array  # y's gradient


@dataclass(frozen=True, eq=False)
class Ansatz:
    """V = top - cost + gate · rise(y(features(x))). With no prior, cost is 0 and gate is 1."""

    domain: Domain
    features: Features
    prior: Prior | None = None
    traceable = True

    @fused
    def inputs(self, x: Array) -> Array:
        return self.features(x)

    @fused
    def jet(self, x: Array, body: Body, head: Head) -> tuple[Array, Array]:
        """V and ∇V."""
        (cost, gate, by_cost, by_gate), (rise, slope) = self._parts(x), head.rise(body.y)
        slopes = self.features.derivatives(x, body.features)[0]
        by_x = (body.by_feature * slopes) @ self.features.axes
        gradient = rise[:, None] * by_gate + (gate * slope)[:, None] * by_x - by_cost
        return head.top - cost + gate * rise, gradient

    @fused
    def pull_back(self, x: Array, body: Body, head: Head, by: Jet) -> tuple[Array, Array]:
        """A loss's derivatives by y and by its gradient, from those by V and ∇V."""
        (_, gate, _, by_gate), (rise, slope) = self._parts(x), head.rise(body.y)
        move = by.gradient @ self.features.axes.T * self.features.derivatives(x, body.features)[0]
        by_y = slope * (gate * by.value + (by_gate * by.gradient).sum(1))
        return by_y + rise * gate * (body.by_feature * move).sum(1), (gate * slope)[:, None] * move

    def _parts(self, x: Array) -> tuple[Any, Any, Any, Any]:
        """The cost, the gate and their gradients."""
        if (clock := self.features.clock) and clock.lead:  # there is no prior with a horizon
            earned, by_x = clock.waiting(x)
            return -earned, 1, -by_x, 0
        return self.prior.parts(self.domain, x) if self.prior else (0, 1, 0, 0)
