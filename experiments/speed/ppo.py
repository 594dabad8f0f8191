"""The tuned PPO as it races: someone else scores it, so it spends no time on validation."""

from typing import Any

import numpy as np

from baselines.rl.agents import PPOAgent
from ctrl_envs.scoring import Validation


class RacingPPO(PPOAgent):
    """Always keeps its latest policy."""

    def _validate(self) -> Validation:
        return Validation(np.zeros(1), np.zeros(1), False, np.zeros(1), 0)

    def _weights(self) -> dict[str, Any]:
        return {}

    def _set_weights(self, weights: dict[str, Any]) -> None:
        pass
