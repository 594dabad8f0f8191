"""A neural network solver for the Hamilton-Jacobi-Bellman equation."""

from pinn_agent.agent import HJBPINN
from pinn_agent.settings import Settings

__all__ = ["HJBPINN", "Settings"]
