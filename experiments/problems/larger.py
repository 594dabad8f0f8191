"""The benchmark's five problems, and how a policy is judged on them."""

from typing import Any

import numpy as np

from ctrl_envs import TASKS, ControlEnv, evaluate
from ctrl_envs.common import Array
from ctrl_envs.dynamics.transition import annuity, step
from ctrl_envs.systems.regulator import Regulator
from experiments.runner.training import EPISODES, STARTS_SEED

NAMES = [
    "PlanarQuadrotor-CT-v0:bounded",
    "PlanarQuadrotor-CT-v0:quadratic",
    "DoubleCartPole-CT-v0:bounded",
    "Quadrotor-CT-v0:bounded",
    "Quadrotor-CT-v0:quadratic",
]
NEAR = 0.1  # the largest √D that counts as the goal


class Variant:
    """A task with one form of its reward.

    Attributes:
        starts: Those that `evaluate` uses, (B, n).
        top: The discounted return of an episode spent at the goal.
    """

    def __init__(self, name: str, episodes: int = EPISODES, **options: Any) -> None:
        task, reward = name.split(":")
        options |= {} if reward == "bounded" else {"reward": reward}
        system = TASKS[task](**options)
        assert isinstance(system, Regulator)
        self.system, self.env = system, ControlEnv(task, **options)
        self.problem = problem = self.env.problem
        self.starts = problem.sample_starts(np.random.default_rng(STARTS_SEED), episodes)
        best = self.env.r(system.goal, system.hover)
        self.top = float(best * annuity(problem.discount_rate, problem.duration))

    def at_goal(self, x: Array) -> Array:
        return self.system.squared_distance(x.T, np) < NEAR**2

    def score(self, agent: Any) -> dict[str, Any]:
        """Each start's discounted return, and whether it ended at the goal."""
        witness = Witness(agent, self)
        result = evaluate(witness, self.env, len(self.starts), STARTS_SEED)
        arrived = self.at_goal(witness.x) & ~witness.strayed
        return {"returns": result.discounted_returns.tolist(), "arrived": arrived.tolist()}


class Witness:
    """Acts as its agent does, and notes where each step lands, which `evaluate` does not report."""

    def __init__(self, agent: Any, variant: Variant) -> None:
        self.agent, self.problem = agent, variant.problem
        self.x, self.strayed = variant.starts, np.zeros(len(variant.starts), bool)

    def predict(self, x: Array, **memory: Any) -> tuple[Array, Any]:
        problem = self.problem
        action, state = self.agent.predict(x, **memory)
        u = problem.control_set.from_actions(action, (len(x),))
        landing = step(problem, x, u, problem.dt).landing
        self.x, self.strayed = landing.x, self.strayed | landing.ended | (landing.penalty > 0)
        return action, state


def shortfall(returns: Any, optimum: Any, top: float) -> float:
    """The mean return lost against the optimum, as a share of the optimum's distance from top."""
    return float((np.mean(optimum) - np.mean(returns)) / (top - np.mean(optimum)))
