"""Classical solvers, and what the neural solver is compared with."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from baselines.eikonal import shortest_path, signed_distance, travel_time
    from baselines.grid.dp import GridDP
    from baselines.mdp import solve_mdp
    from baselines.rl.agents import A2CAgent, PPOAgent

__all__ = [
    "A2CAgent",
    "GridDP",
    "PPOAgent",
    "shortest_path",
    "signed_distance",
    "solve_mdp",
    "travel_time",
]

_HOMES = {
    "A2CAgent": "rl.agents",
    "GridDP": "grid.dp",
    "PPOAgent": "rl.agents",
    "shortest_path": "eikonal",
    "signed_distance": "eikonal",
    "solve_mdp": "mdp",
    "travel_time": "eikonal",
}


def __getattr__(name: str) -> Any:
    """Import on first use: the grid does not need torch, nor PPO numba, and both load slowly."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
