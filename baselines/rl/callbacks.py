"""Users' callbacks, which must see an agent that takes the env's own states."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.type_aliases import MaybeCallback


class AsAgent:
    """stable-baselines3's model, but for acting and saving, which are the agent's."""

    def __init__(self, agent: Any) -> None:
        vars(self).update(predict=agent.predict, save=agent.save, _model=agent.model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._model, name, value)

    def get_vec_normalize_env(self) -> None:
        """Only the rewards that it trains on are scaled, so no other env has anything to match."""


class Callbacks(CallbackList):
    def __init__(self, agent: Any, ours: Any, given: MaybeCallback) -> None:
        callbacks = [
            ours,
            *([] if given is None else given if isinstance(given, list) else [given]),
        ]
        super().__init__(
            [c if isinstance(c, BaseCallback) else ConvertCallback(c) for c in callbacks]
        )
        self._agent = agent

    def init_callback(self, model: Any) -> None:
        super().init_callback(AsAgent(self._agent))  # type: ignore[arg-type]
