"""A value function as a feedback law, for batches of states that are known to be in the box."""

from typing import Any

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import where_needed

from .greedy import greedy, look_ahead
from .hamiltonian import Stalling
from .jet import ValueFunction, jet_of


class Policy:
    """V is always that of the reward, so for `cost=` it is minus the cost-to-go."""

    def __init__(
        self, survey: Survey, value: ValueFunction, stalling: Stalling | None = None
    ) -> None:
        self.survey, self.problem, self.value_function = survey, survey.given, value
        self.stalling = stalling or Stalling()

    def act(self, x: Array, dt: Any, far: bool | None = None) -> Array:
        """The controls to hold for a time dt. If that is a symbol, `far` says if it is long."""
        survey, value = self.survey, self.value_function
        if dt > survey.longest_hold if far is None else far:
            return look_ahead(survey.plant, value, x, dt, self.stalling)
        return greedy(survey.problem, x, jet_of(survey.problem, value, x), dt, self.stalling)[0]

    def value_at(self, x: Array) -> Array:
        """V may jump where the episode is over, which no approximation shows."""
        v, over = self.value_function(x)[0], self.problem.is_over(x)
        return where_needed(over, self.problem.payout, x, otherwise=v)

    def residual_at(self, x: Array) -> Array:
        problem = self.survey.problem
        jet = jet_of(problem, self.value_function, x, curved=bool(problem.diffusion))
        residual = problem.discount_rate * jet.value - greedy(problem, x, jet, problem.dt)[1]
        return residual * ~problem.is_over(x)
