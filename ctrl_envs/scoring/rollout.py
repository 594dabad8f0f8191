"""Running a policy on a problem, for many episodes at once or for one in detail."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.common.checks import Array, positive, whole
from ctrl_envs.dynamics.transition import RK4, Step, draw_noise, step
from ctrl_envs.problem.problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The controls to hold for a given time from a batch of states: (B, n), dt -> (B, m).
Policy = Callable[[Array, float], Array]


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

    def plot(self) -> "Figure":
        """Draw each coordinate of the state and the control against time."""
        from ctrl_envs.drawing.plots import plot_trajectory

        return plot_trajectory(self)


def _steps(
    problem: Problem, policy: Policy, x: Array, dt: float, count: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, Step]]:
    """Yields who is still running, their controls and their step. Finished episodes stand still."""
    running = np.ones(len(x), bool)
    problem.recheck()
    for _ in range(count):
        u = policy(x, dt)
        result = step(problem, x, u, dt, RK4, draw_noise(problem, rng, len(x)))
        yield running, u, result
        x = np.where(running[:, None], result.landing.x, x)
        running = running & ~result.landing.ended
        if not running.any():
            return


def rollout(
    problem: Problem, policy: Policy, x: Array, dt: float, count: int, rng: np.random.Generator
) -> Evaluation:
    """Run an episode of `count` steps from each of the states x."""
    rho = problem.discount_rate
    # Sums are in steps rather than in time, so that a perfect score is not lost to rounding.
    rates, discounted, steps = np.zeros((3, len(x)))
    for k, (running, _, result) in enumerate(_steps(problem, policy, x, dt, count, rng)):
        rates += running * result.reward / dt
        discounted += running * np.exp(-rho * k * dt) * result.discounted(rho)
        steps += running * result.landing.share
    return Evaluation(x, rates * dt, discounted, steps * dt, dt)


def simulate(
    problem: Problem,
    policy: Policy,
    start: Any,
    duration: float | None,
    dt: float | None,
    seed: int | None,
) -> Trajectory:
    """Record one episode from the state `start`."""
    dt = problem.dt if dt is None else positive("dt", dt)
    duration = problem.duration if duration is None else positive("duration", duration)
    x = problem.domain.as_starts(start)
    if len(x) != 1:
        raise ValueError(f"simulate starts from one state, got {len(x)}")
    times, states, controls = [0.0], [x[0]], []
    count = max(round(duration / dt), 1)
    rng = np.random.default_rng(None if seed is None else whole("seed", seed, 0))
    for k, (_, u, result) in enumerate(_steps(problem, policy, x, dt, count, rng)):
        times.append((k + result.landing.share[0]) * dt)
        states.append(result.landing.x[0])
        controls.append(u[0])
    return Trajectory(
        np.array(times), np.array(states), np.array([*controls, controls[-1]]), problem
    )
