"""A neural network solver for the Hamilton-Jacobi-Bellman equation."""

from pinn_agent.agent import HJBPINN
from pinn_agent.schedulers import (
    AdaptiveScheduler,
    FixedEpsilon,
    HybridScheduler,
    Iteration,
    NonAdaptiveScheduler,
)
from pinn_agent.settings import CollocationSettings, Settings

__all__ = [
    "HJBPINN",
    "AdaptiveScheduler",
    "CollocationSettings",
    "FixedEpsilon",
    "HybridScheduler",
    "Iteration",
    "NonAdaptiveScheduler",
    "Settings",
]
