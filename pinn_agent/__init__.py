"""A neural network solver for the Hamilton-Jacobi-Bellman equation."""

from .agent import HJBPINN
from .schedulers import (
    AdaptiveScheduler,
    FixedEpsilon,
    HybridScheduler,
    Iteration,
    NonAdaptiveScheduler,
)
from .settings import CollocationSettings, Settings
from .tuning import Tuning

__all__ = [
    *("HJBPINN", "Settings", "CollocationSettings", "Tuning", "Iteration"),
    *("FixedEpsilon", "NonAdaptiveScheduler", "AdaptiveScheduler", "HybridScheduler"),
]
