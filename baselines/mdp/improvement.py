"""Policy iteration among the policies that are sure to stop."""

from typing import NamedTuple

import numpy as np

from baselines.mdp.choices import Choices
from baselines.mdp.graph import cycles
from baselines.mdp.totals import Totals
from ctrl_envs.common import Array

CAUTION = 4
PATIENCE = 10  # rounds in which every change may be due to rounding


class Unbounded(ValueError):
    def __init__(self, state: int, action: int) -> None:
        super().__init__(
            f"with a discount of 1 the value of state {state} is infinite: action {action} there "
            "is part of a cycle that gains reward for ever. Use a discount below 1, or a horizon"
        )


class Plan(NamedTuple):
    policy: Array
    values: Array
    errors: Array  # between `values` and the policy's exact ones
    rounds: int


def improve(choices: Choices, policy: Array, limit: int) -> Plan:
    """Start from a policy that stops. Raises `Unbounded` on finding a better one that does not."""
    totals, rounds, idle = Totals(), 0, 0
    while True:
        (v, e), rounds = totals(choices.take(policy)), rounds + 1
        gain, noise = choices.gains(v)
        margins = gain - noise
        if np.isfinite(e).all():
            # A change must also raise v - CAUTION e. Otherwise tiny gains can lead to a policy
            # that takes so long to stop that its values are lost to rounding.
            doubt = 3 * noise + choices.matrix @ e - e[choices.owners]
            margins -= CAUTION * np.maximum(doubt, 0)
        best = choices.best(margins)
        margin = margins[best]
        sure = (margin > 0) & ((gain - noise)[best] > choices.around(e)[best])
        new = _stopping(choices, policy, np.where(margin > 0, best, policy), sure)
        idle = 0 if sure.any() else idle + 1
        if rounds >= limit or idle > PATIENCE or (new == policy).all():
            return Plan(policy, v, e, rounds)
        policy = new


def _stopping(choices: Choices, old: Array, new: Array, sure: Array) -> Array:
    """`new`, less the doubtful changes that close a cycle. One closed by sure gains must pay."""
    while (new != old).any():
        closing = cycles(choices.take(new), np.ones(len(new), bool))[1] & (new != old)
        if not closing.any():
            break
        if sure[closing].all():
            raise Unbounded(*choices.names[new[closing.argmax()]])
        new = np.where(closing & ~sure, old, new)
    return new
