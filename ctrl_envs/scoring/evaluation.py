"""One evaluator for every agent."""

import inspect
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common.checks import Array, whole
from ctrl_envs.envs.resolve import ProblemLike, as_problem
from ctrl_envs.scoring.rollout import Evaluation, rollout

MAX_EPISODES = 1_000_000


def evaluate(agent: Any, env: ProblemLike, episodes: int = 100, seed: int = 0) -> Evaluation:
    """Score an agent, running all episodes as one batch.

    Args:
        agent: Anything with stable-baselines3's `predict`. It is given batches of states, and
            the control interval too if it has a `dt` parameter.
        env: An env id, an env or a `Problem`.
        episodes: How many, up to a million.
        seed: Fixes the starts and any noise, which are then the same for every agent.
    """
    problem, episodes = as_problem(env), whole("episodes", episodes)
    if episodes > MAX_EPISODES:
        raise ValueError(f"episodes is limited to {MAX_EPISODES}, got {episodes}")
    actions = problem.control_set.space()
    if getattr(agent, "action_space", actions) != actions:
        raise ValueError(f"the agent acts in {agent.action_space}, but the env takes {actions}")
    timed = "dt" in inspect.signature(agent.predict).parameters
    memory: dict[str, Any] = {"dt": problem.dt} if timed else {}

    def policy(x: Array, dt: float) -> Array:
        action, state = agent.predict(x.copy(), deterministic=True, **memory)
        if state is not None:  # a recurrent agent, or one that repeats its actions
            memory.update(state=state, episode_start=np.zeros(episodes, bool))
        return problem.control_set.from_actions(action, (episodes,))

    rng = np.random.default_rng(whole("seed", seed, 0))
    starts = problem.sample_starts(rng, episodes)
    with threadpool_limits(1, "blas"):  # on matrices this small, threads only get in the way
        return rollout(problem, policy, starts, problem.dt, problem.steps, rng)
