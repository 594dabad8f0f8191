"""The few choices that are the user's. Everything else derives from the problem."""

from dataclasses import dataclass

from ctrl_envs.model.checks import positive, whole

MAX_WIDTH, MAX_DEPTH = 1024, 16


@dataclass(frozen=True)
class Settings:
    """
    Attributes:
        width: Units in each hidden layer, up to 1024.
        depth: Hidden layers, from 2 to 16.
        learning_rate: At its peak.
    """

    width: int = 64
    depth: int = 4
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        for name, limit in (("width", MAX_WIDTH), ("depth", MAX_DEPTH)):
            object.__setattr__(self, name, whole(name, getattr(self, name), 2))
            if getattr(self, name) > limit:
                raise ValueError(f"{name} is limited to {limit}, got {getattr(self, name)}")
        object.__setattr__(self, "learning_rate", positive("learning_rate", self.learning_rate))
