"""The public calls."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from baselines.masks import unmasked
from baselines.mdp.arrays import real_array
from baselines.mdp.bellman import Bellman
from baselines.mdp.horizon import induct
from baselines.mdp.iteration import PolicyIteration, ValueIteration
from baselines.mdp.model import MAX_REWARD, Model, read_model
from baselines.mdp.policy import follow
from baselines.mdp.solution import Solution
from baselines.mdp.undiscounted import solve_total
from ctrl_envs.common import finite, finite_array, positive, whole

METHODS = {"policy_iteration": PolicyIteration, "value_iteration": ValueIteration}
MAX_ITERATIONS = 1_000_000


def solve_mdp(
    transitions: Any,
    rewards: Any,
    discount: float,
    *,
    method: str = "policy_iteration",
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
    horizon: int | None = None,
    final_reward: Any = None,
) -> Solution:
    """Solve V(s) = max_a [r(s, a) + γ Σ_t P(a, s, t) V(t)].

    Args:
        transitions: P, as an (A, S, S) array or a list of A SciPy sparse matrices. A row must sum
            to 1 within 1e-5, and is rescaled. The rows of forbidden actions are ignored.
        rewards: r, as (S, A); or (S,), for any action; or for each move, in the forms of
            `transitions`. -inf or a mask forbids an action.
        discount: γ, from 0 to 1. With 1 and no horizon, every state must be able to reach an
            ending: a state that no action leaves, and that pays 0.
        method: "policy_iteration" or "value_iteration". A discount of 1 has only the first.
        tolerance: The largest error allowed in any value. By default, 1e-8 of the largest |V|,
            or of each state's own scale if those differ by more than 100 times.
        max_iterations: A cap, at which it warns and returns what it has.
        horizon: Solve for this many decisions by backward induction, which has no method or cap.
        final_reward: The value once the horizon is reached, (S,). By default 0.
    """
    request = _Request(discount, tolerance, horizon, final_reward, method, max_iterations)
    return request.report(request.solve(read_model(transitions, rewards)))


def evaluate_policy(
    transitions: Any,
    rewards: Any,
    discount: float,
    policy: Any,
    *,
    tolerance: float | None = None,
    horizon: int | None = None,
    final_reward: Any = None,
) -> Solution:
    """The value of following `policy`. The other arguments are those of `solve_mdp`.

    Args:
        policy: An action for each state, (S,), or their probabilities, (S, A). With a horizon, it
            may also be integer actions for each time, (horizon, S).
    """
    request = _Request(discount, tolerance, horizon, final_reward)
    model, policy = read_model(transitions, rewards), real_array("policy", policy).copy()
    if policy.shape == (request.horizon, model.states) and policy.dtype.kind in "iu":
        solution = request.induct(
            lambda t: Bellman(follow(model, policy[t]), request.gamma), model.states
        )
    else:
        solution = request.solve(follow(model, policy), given_policy=True)
    return request.report(replace(solution, policy=policy))


class _Request:
    """All but the tables, checked first because they may take a while."""

    def __init__(
        self,
        discount: Any,
        tolerance: Any,
        horizon: Any,
        final_reward: Any,
        method: Any = "policy_iteration",
        max_iterations: Any = MAX_ITERATIONS,
    ) -> None:
        self.gamma = finite("discount", discount)
        if not 0 <= self.gamma <= 1:
            raise ValueError(f"discount must be between 0 and 1, got {discount!r}")
        if horizon is None and final_reward is not None:
            raise ValueError("final_reward is paid when the horizon is reached, so give a horizon")
        if method not in list(METHODS):
            raise ValueError(f"method must be one of {list(METHODS)}, got {method!r}")
        self.method, self.limit = METHODS[method], whole("max_iterations", max_iterations)
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        self.horizon = None if horizon is None else whole("horizon", horizon, 0)
        final = 0 if final_reward is None else unmasked("final_reward", final_reward)
        self.final = finite_array("final_reward", final)
        if (abs(self.final) > MAX_REWARD).any():
            raise ValueError(f"final_reward must be within ±{MAX_REWARD:g}, or values may overflow")

    def solve(self, model: Model, given_policy: bool = False) -> Solution:
        if self.horizon is None and self.gamma == 1:
            return solve_total(model, self.tolerance, self.limit, given_policy)
        bellman = Bellman(model, self.gamma)
        if self.horizon is None:
            return self.method(bellman).run(self.tolerance, self.limit)
        return self.induct(lambda _: bellman, model.states)

    def induct(self, operator: Callable[[int], Bellman], states: int) -> Solution:
        if self.final.shape not in ((), (states,)):
            raise ValueError(f"final_reward must be (S,) = ({states},), got {self.final.shape}")
        return induct(operator, self.horizon or 0, np.full(states, self.final), self.tolerance)

    def report(self, solution: Solution) -> Solution:
        if not solution.converged:
            capped = self.horizon is None and solution.iterations >= self.limit
            cause = f"the cap of {self.limit} iterations" if capped else "the limit of rounding"
            warnings.warn(
                f"stopped at {cause}: the values may be off by {solution.error_bound:.3g}, "
                f"and the tolerance is {solution.tolerance:.3g}",
                RuntimeWarning,
                stacklevel=3,
            )
        return solution
