"""The fixed arithmetic on either side of the network: from x to its inputs, and from y to V."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused
from ctrl_envs.problem.domain import Domain
from pinn_agent.networks.prior import Prior


@dataclass(frozen=True, eq=False)
class Head:
    """V = top - cost(x) - gate(x) · scale · sinh y. Without a prior, cost is 0 and gate is 1."""

    domain: Domain
    prior: Prior | None
    traceable = True

    @fused
    def features(self, x: Array) -> Array:
        return self.domain.features(x)

    def _parts(self, x: Array) -> tuple[Any, Any, Any, Any]:
        """The cost, the gate and their gradients."""
        if self.prior:
            return self.prior.parts(self.domain, x)
        return 0 * x[:, 0], 1 + 0 * x[:, 0], 0 * x, 0 * x

    @fused
    def value(
        self, x: Array, features: Array, y: Array, by_feature: Array, top: float, scale: float
    ) -> tuple[Array, Array]:
        """V and ∇V, from y and its gradient by the features."""
        cost, gate, by_cost, by_gate = self._parts(x)
        rest, slope = scale * np.sinh(y), self.domain.pull_back(x, features, by_feature)
        gradient = by_cost + rest[:, None] * by_gate + (gate * scale * np.cosh(y))[:, None] * slope
        return top - cost - gate * rest, -gradient

    @fused
    def pull_back(self, x: Array, features: Array, y: Array, *given: Any) -> tuple[Array, Array]:
        """A loss's derivatives by y and its gradient, from those by V and ∇V."""
        by_feature, by_value, by_gradient, scale = given
        _, gate, _, gate_slope = self._parts(x)
        even, odd = -scale * np.sinh(y), -scale * np.cosh(y)
        move = self.domain.push_forward(x, features, by_gradient)
        by_y = odd * (gate * by_value + (gate_slope * by_gradient).sum(1))
        return by_y + even * gate * (by_feature * move).sum(1), (gate * odd)[:, None] * move
