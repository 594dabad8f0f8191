"""Episodes of any agent: many at once for a score, or one in detail."""

import inspect
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array, positive, whole
from ctrl_envs.drawing import Figure
from ctrl_envs.envs import ProblemLike, as_problem
from ctrl_envs.problem import Problem

from .rollout import rollout

MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Evaluation:
    """The outcome of a batch of episodes, with one entry for each."""

    starts: Array
    returns: Array
    discounted_returns: Array
    durations: Array  # shorter than the problem's where an edge ended the episode
    dt: float

    @property
    def score(self) -> float:
        """The mean return divided by dt, which is the sum of the reward rate over the steps."""
        return float(self.returns.mean() / self.dt)

    def __str__(self) -> str:
        form = ".0f" if abs(self.score) >= 100 else ".3g"
        return (
            f"score {self.score:{form}} ± {self.returns.std() / self.dt:{form}} "
            f"over {len(self.returns)} episodes (return {self.returns.mean():.4g}, "
            f"discounted {self.discounted_returns.mean():.4g})"
        )


@dataclass(frozen=True)
class Trajectory:
    """One episode, with a row for each time. u[k] is held from t[k] to t[k + 1]."""

    t: Array  # (T,)
    x: Array  # (T, n)
    u: Array  # (T, m); the last row repeats the one before
    problem: Problem = field(repr=False)

    def plot(self) -> Figure:
        """Draw each coordinate of the state and the control against time."""
        from ctrl_envs.drawing.plots import plot_trajectories

        return plot_trajectories(self.problem, {"": (self.t, self.x, self.u)})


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
    takes, beginning = inspect.signature(agent.predict).parameters, np.ones(episodes, bool)
    offered: dict[str, Any] = {"dt": problem.dt, "episode_start": beginning}
    memory = {name: value for name, value in offered.items() if name in takes}

    def policy(x: Array, t: float) -> Array:
        action, state = agent.predict(x.copy(), deterministic=True, **memory)
        if state is not None:  # a recurrent agent, or one that repeats its actions
            memory["state"] = state
        if state is not None or "episode_start" in memory:
            memory["episode_start"] = ~beginning
        return problem.control_set.from_actions(action, (episodes,))

    problem.verify()
    rng, dt = np.random.default_rng(whole("seed", seed, 0)), problem.dt
    starts = problem.sample_starts(rng, episodes)
    with threadpool_limits(1, "blas"):  # on matrices this small, threads only get in the way
        ((_, runs),) = deque(rollout(problem, policy, starts, dt, range(problem.steps), rng), 1)
    steps, rates, discounted, _ = runs.totals.T
    return Evaluation(starts, rates * dt, discounted, steps * dt, dt)


def simulate(problem: Problem, act: Any, x: Any, duration: Any, dt: Any, seed: Any) -> Trajectory:
    """Record one episode of act(x, dt) from the state x."""
    dt = problem.dt if dt is None else positive("dt", dt)
    duration = problem.duration if duration is None else positive("duration", duration)
    if len(x := problem.domain.as_starts(x)) != 1:
        raise ValueError(f"simulate starts from one state, got {len(x)}")
    problem.verify()
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    steps = range(problem.count_steps(duration, dt))
    run = rollout(problem, lambda x, _: act(x, dt), x, dt, steps, rng)
    t, y, u = zip(*((runs.totals[0, 0], runs.x[0], u[0]) for u, runs in run), strict=True)
    return Trajectory(dt * np.array([0, *t]), np.vstack([x, y]), np.array([*u, u[-1]]), problem)
