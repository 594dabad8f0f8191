"""How far the best total reward can be above that of the policy that was found."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from baselines.mdp.choices import Choices
from baselines.mdp.graph import cycles, plateaus, way_out
from baselines.mdp.improvement import Plan, Unbounded, improve
from ctrl_envs.common import Array

LEVELS = 1e-11, 1e-10, 1e-9, 1e-7  # values within such a share of each other are on one plateau


def shortfall(choices: Choices, plan: Plan, limit: int) -> Array:
    """A bound for each state, or infinity if none is found.

    On a wide plateau of values a policy can linger so long that its rounding has no bound. Merging
    the plateau's states ends that, and can only raise the optimum, by about their differences.
    """
    bound = _gap(choices, plan, limit)
    for level in LEVELS:
        if bound.max() <= 100 * level * abs(plan.values).max():  # merging would do no better
            break
        labels, inside = plateaus(choices, plan.values, level)
        if inside.any():
            easier = choices.take(~inside).merged(labels)
            with suppress(Unbounded):
                best = improve(easier, way_out(easier), limit)
                gap = best.values[labels] - plan.values + _gap(easier, best, limit)[labels]
                bound = np.minimum(bound, gap * (1 + choices.rounding))
    return bound


def _gap(choices: Choices, plan: Plan, limit: int) -> Array:
    """A bound on the optimal values less the plan's, or infinity.

    That gap is the optimal value of the same MDP with the gains r + P v - v as its rewards. It is
    solved with twice their rounding added, so the result can be checked to be too high.
    """
    unknown = np.full(choices.states, np.inf)
    if np.isinf(plan.errors).any():
        return unknown
    gain, noise = choices.gains(plan.values)
    # Cycles whose rewards cancel would gain the added rounding for ever. Each set of them becomes
    # one state, and what a walk across it might gain is paid on the way out.
    labels, inside = cycles(choices, abs(gain) <= noise + choices.around(plan.errors))
    across = np.maximum(choices.greatest(np.where(inside, gain + noise, 0)), 0)
    drift = np.zeros(labels.max() + 1)
    np.maximum.at(drift, labels, plan.errors * (across > 0))
    tolls = np.bincount(labels, across) + 2 * drift
    rewards = gain + 2 * noise + tolls[labels[choices.owners]]
    gaps = (
        replace(choices, rewards=rewards, errors=0 * noise, unit=0.0).take(~inside).merged(labels)
    )
    policy = way_out(gaps) if inside.any() else plan.policy[labels.argsort()]
    try:
        gap = improve(gaps, policy, limit).values
    except Unbounded:
        return unknown
    excess, rounding = gaps.gains(gap)
    return (gap + tolls)[labels] if (excess + rounding <= noise[~inside]).all() else unknown
