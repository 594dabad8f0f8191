"""The verification theorem: if no step anywhere earns more than V allows, then no run does."""

import math

import numpy as np

from ctrl_envs.control import Policy
from ctrl_envs.dynamics import step

PROBES = 1024


def excess_over_v(policy: Policy, rng: np.random.Generator) -> float:
    """About the most by which any run could beat V, from samples all over the box."""
    survey, problem, value = policy.survey, policy.survey.problem, policy.value_function
    domain, controls = problem.domain, problem.control_set
    if policy.viscosity or not policy.greedy:
        return math.inf
    count = max(PROBES // (domain.size if problem.diffusion else 1), 64)  # which takes Hessians
    x = np.vstack([survey.births(rng, count), domain.sample_box(rng, count // 2), survey.peaks])
    x = x[~problem.is_taken(x)]
    rate, ends = -policy.residual_at(x).min(), problem.sample_endings(rng, count)
    if not problem.diffusion:  # the residual cannot see a jump in V, and a real step can
        sides = rng.random((len(x), controls.size)) < 0.5
        move = step(problem, x, np.where(sides, controls.low, controls.high), survey.h)
        gains = move.backup(problem.discount_rate)(value(move.landing.x)[0]) - value(x)[0]
        rate = max(rate, gains.max() / survey.h)
    at_the_end = (problem.payout(ends) - value(ends)[0]).max() if len(ends) else 0
    return float(max(rate, 0) * problem.scales.timescale + max(at_the_end, 0))
