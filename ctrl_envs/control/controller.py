"""The greedy controller: the calls that every agent with a value function shares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctrl_envs.control.greedy import greedy
from ctrl_envs.control.rollout import Trajectory, simulate
from ctrl_envs.model.checks import Array
from ctrl_envs.model.problem import Problem

# V and ∇V on a batch of states in the box: (B, n) -> (B,) and (B, n).
ValueFunction = Callable[[Array], tuple[Array, Array]]

CHUNK = 512  # states at a time: this bounds memory, and stays in the cache


def query(problem: Problem, given: Any, answer: Callable[[Array], Array]) -> Array:
    """Check a user's state or batch, and apply to it a function that takes batches in the box."""
    domain = problem.domain
    x, batched = domain.as_states(given)
    if not len(x):
        return answer(domain.middle[None])[:0]
    parts = [answer(domain.confine(x[i : i + CHUNK])) for i in range(0, len(x), CHUNK)]
    return np.concatenate(parts) if batched else parts[0][0]


class GreedyController:
    """Acts greedily on any value function.

    Each call takes one state, (n,), or a batch, (B, n), and answers in kind. A state outside
    the box is treated as the nearest one inside.
    """

    def __init__(self, problem: Problem, value_function: ValueFunction) -> None:
        self.problem, self.value_function = problem, value_function

    def value(self, x: Any) -> Array:
        """V(x), the discounted return from x."""
        return query(self.problem, x, self._value)

    def gradient(self, x: Any) -> Array:
        """∇V(x), in the problem's units."""
        return query(self.problem, x, lambda x: self.value_function(x)[1])

    def control(self, x: Any) -> Array:
        """The greedy control u, (m,) or (B, m), in the problem's units."""
        return query(self.problem, x, self.act)

    def residual(self, x: Any) -> Array:
        """ρV - max_u [r + ∇V·f]. It is zero for the true V, and for wrong solutions too."""
        return query(self.problem, x, self._residual)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        dt: float | None = None,
    ) -> tuple[Array, Any]:
        """The greedy control as an element of the action space, as in stable-baselines3.

        `dt` is how long it will be held, by default the problem's. It matters only near an edge.
        """
        to_actions = self.problem.control_set.to_actions
        action = query(self.problem, observation, lambda x: to_actions(self.act(x, dt)))
        return np.asarray(action), state

    def simulate(
        self, x: Any, duration: float | None = None, dt: float | None = None
    ) -> Trajectory:
        """Run from the state x, by default for an episode at the problem's control interval."""
        return simulate(self.problem, self.act, x, duration, dt)

    def act(self, x: Array, dt: float | None = None) -> Array:
        """`control` with no checks, for a float64 batch in the box and a control interval dt."""
        v, grad = self.value_function(x)
        return greedy(self.problem, x, v, grad, dt or self.problem.dt, restless=True)[0]

    def _value(self, x: Array) -> Array:
        v, domain = self.value_function(x)[0].copy(), self.problem.domain
        over = ((domain.clearance(x) == 0) & domain.terminal[:, None]).any((0, 2))
        v[over] = self.problem.payout(x[over])  # V may jump there, which no approximation shows
        return v

    def _residual(self, x: Array) -> Array:
        v, grad = self.value_function(x)
        return self.problem.discount_rate * v - greedy(self.problem, x, v, grad, self.problem.dt)[1]
