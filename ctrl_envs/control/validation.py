"""Judging a policy during training, on starts that no final score uses."""

import math
from typing import NamedTuple

import numpy as np

from ctrl_envs.control.rollout import Policy, rollout
from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import MIDPOINT
from ctrl_envs.model.survey import Survey

STARTS, STEPS = 64, 500
HORIZON = 5  # in units of 1/ρ, whatever the episode's length: a slow drift to failure must show


class Verdict(NamedTuple):
    returns: Array  # discounted, from each start
    perfect: bool  # no policy could have earned more

    @property
    def score(self) -> float:
        return float(self.returns.mean())


def validate(survey: Survey, policy: Policy, dt: float | None = None) -> Verdict:
    """By default, dt is as fine as can be afforded, and no coarser than the survey's step."""
    problem, rho = survey.problem, survey.problem.discount_rate
    dt = dt or max(problem.dt, min(survey.h, HORIZON / rho / STEPS))
    count = min(math.ceil(HORIZON / rho / dt), 4 * STEPS)
    runs = rollout(problem, policy, _starts(survey), dt, count, MIDPOINT)
    returns = runs.discounted_returns
    # Where ending can pay more than staying, the ceiling is not known.
    known = problem.exit_reward is None and survey.top <= survey.best_rate / rho + survey.rounding
    ceiling = -survey.top * math.expm1(-rho * dt * count)
    return Verdict(returns, known and bool(returns.mean() >= ceiling - survey.rounding))


def trial(survey: Survey) -> Array:
    """What a verdict depends on, besides the policy and the problem's equations."""
    return np.append(_starts(survey), survey.problem.dt)


def _starts(survey: Survey) -> Array:
    # A spawned stream is apart from any that an integer seed gives, as in `evaluate`.
    return survey.problem.sample_starts(np.random.default_rng(0).spawn(1)[0], STARTS)
