"""What the solvers return."""

from dataclasses import dataclass

from ctrl_envs.common import Array


@dataclass(frozen=True, eq=False)
class Solution:
    """Values, a policy, and how far they can be trusted.

    Attributes:
        values: (S,). With a horizon, (horizon + 1, S): row t is the value at time t.
        policy: An action for each state, (S,), or with a horizon (horizon, S). Following it loses
            at most twice `error_bound`. From `evaluate_policy`, it is the policy that was given.
        error_bound: No value is further than this from the exact one, rounding included.
        tolerance: The bound that was aimed for. By default each state has its own, and this is the
            loosest if all were met, or else the tightest.
        iterations: How many times the Bellman operator was applied.
    """

    values: Array
    policy: Array
    error_bound: float
    tolerance: float
    iterations: int

    @property
    def converged(self) -> bool:
        """Whether the tolerance was met. If it was not, there was a warning."""
        return self.error_bound <= self.tolerance
