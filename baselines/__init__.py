"""What the neural solver is compared with: dynamic programming on a grid, PPO and A2C."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from baselines.grid.dp import GridDP
    from baselines.rl.agents import A2CAgent, PPOAgent

__all__ = ["A2CAgent", "GridDP", "PPOAgent"]

_HOMES = {"A2CAgent": "rl.agents", "GridDP": "grid.dp", "PPOAgent": "rl.agents"}


def __getattr__(name: str) -> Any:
    """Import on first use: the grid does not need torch, nor PPO numba, and both load slowly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
