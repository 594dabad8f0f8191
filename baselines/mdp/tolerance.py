"""The default tolerance, which no single large reward or penalty may loosen."""

import numpy as np

from baselines.mdp import kernels
from baselines.mdp.model import Model
from ctrl_envs.common import Array

RELATIVE = 1e-8
SPREAD = 100  # values within this factor of each other share the tolerance of the largest


def unit(model: Model) -> float:
    """The size below which a value counts as 0: that of the smallest reward that is not 0.

    It is at most 1, because a penalty may be the only such reward.
    """
    return min(kernels.smallest(model.table.arguments[2]), 1.0)


def tolerances(sizes: Array) -> Array:
    """The error allowed in values of these sizes.

    Outliers get no more than the rest, so that one bound for all of them still says something.
    """
    return RELATIVE * np.minimum(sizes, SPREAD * np.median(sizes))


def reported(aims: Array, met: bool, bound: float) -> float:
    """One tolerance to set beside `bound`, where each state had its own.

    If all were met, a bound above the loosest is the rounding of the largest values.
    """
    return max(float(aims.max()), bound) if met else min(float(aims.min()), bound / 2)
