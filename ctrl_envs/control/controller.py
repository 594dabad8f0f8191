"""The greedy controller: the calls that every agent with a value function shares."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.control.check import check
from ctrl_envs.control.greedy import ValueFunction, act, greedy
from ctrl_envs.control.report import Report
from ctrl_envs.control.rollout import Trajectory, simulate
from ctrl_envs.control.validation import TOLERANCE
from ctrl_envs.model.checks import Array, positive
from ctrl_envs.model.problem import Problem
from ctrl_envs.model.survey import Survey

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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

    The value function is always that of the reward, so for `cost=` it is minus the cost-to-go.
    """

    def __init__(self, problem: Problem, value_function: ValueFunction) -> None:
        self.problem, self.value_function = problem, value_function
        self.survey = Survey(problem)

    def value(self, x: Any) -> Array:
        """V(x), the discounted return from x, or for `cost=` the cost-to-go."""
        return self.problem.sign * query(self.problem, x, self._value)

    def gradient(self, x: Any) -> Array:
        """∇V(x), in the problem's units."""
        return self.problem.sign * query(self.problem, x, lambda x: self.value_function(x)[1])

    def control(self, x: Any) -> Array:
        """The greedy control u, (m,) or (B, m), in the problem's units."""
        return query(self.problem, x, self.act)

    def residual(self, x: Any) -> Array:
        """ρV - max_u [r + ∇V·f]. It is zero for the true V, and for wrong solutions too."""
        return self.problem.sign * query(self.problem, x, self._residual)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        dt: float | None = None,
    ) -> tuple[Array, Any]:
        """The greedy control as an element of the action space, as in stable-baselines3.

        `dt` is how long it will be held, by default the problem's. It matters near an edge,
        and when the state moves far in that time.
        """
        dt = None if dt is None else positive("dt", dt)
        to_actions = self.problem.control_set.to_actions
        action = query(self.problem, observation, lambda x: to_actions(self.act(x, dt)))
        return np.asarray(action), state

    def simulate(
        self, x: Any, duration: float | None = None, dt: float | None = None
    ) -> Trajectory:
        """Run from the state x, by default for an episode at the problem's control interval."""
        return simulate(self.problem, self.act, x, duration, dt)

    def check(
        self, reference: Any = None, starts: Any = None, tolerance: float = TOLERANCE
    ) -> Report:
        """Judge V and the controller by real runs. See `report.ok` and `str(report)`.

        Args:
            reference: Another solver, or a function of a batch of states, whose V should agree.
            starts: The states to run from, (B, n). By default, 96 of the problem's own starts.
            tolerance: On the mean error in V, as a share of V's range.
        """
        return check(self, reference, starts, tolerance)

    def plot(self, axes: Sequence[int | str] | None = None, through: Any = None) -> "Figure":
        """Draw the value, the control and the residual.

        Args:
            axes: One or two coordinates of the state, by name or index. By default the first two.
            through: A state that fixes the others. By default the reward's peak.
        """
        from ctrl_envs.drawing.plots import plot_maps

        return plot_maps(self, axes, through)

    def act(self, x: Array, dt: float | None = None) -> Array:
        """`control` with no checks, for a float64 batch in the box and a control interval dt."""
        return act(self.survey, self.value_function, x, dt or self.problem.dt)

    def _value(self, x: Array) -> Array:
        v, over = self.value_function(x)[0].copy(), self.problem.is_over(x)
        v[over] = self.problem.payout(x[over])  # V may jump there, which no approximation shows
        return v

    def _residual(self, x: Array) -> Array:
        problem, (v, grad) = self.survey.problem, self.value_function(x)
        residual = problem.discount_rate * v - greedy(problem, x, v, grad, problem.dt)[1]
        return residual * ~problem.is_over(x)
