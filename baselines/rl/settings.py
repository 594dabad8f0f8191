"""Settings for the model-free agents, in units that do not depend on the control interval."""

from dataclasses import dataclass

from ctrl_envs.common import Positive, Record

MAX_BUFFER = 2**22  # decisions in one rollout


@dataclass(frozen=True, kw_only=True)
class Settings(Record):
    """
    Attributes:
        interval: The time for which an action is held, rounded to a multiple of the problem's dt.
            By default, about the time in which a typical state moves 1.5% of the box.
        explore: Begin episodes wherever the neural solver's walkers may, not only at the
            problem's own starts.
        envs: Episodes that are simulated as one batch.
        steps: Decisions that each makes between updates. An interval shorter than the default
            multiplies this by up to 4, and divides `envs` to match.
        trace: The mean length of the advantage's trace, in units of the default interval.
        learning_rate: At the start. It falls linearly to zero over a call of `learn`.
        entropy: The weight of the entropy bonus, which falls in the same way.
        width: Of the three hidden layers, in the actor and in the critic.
    """

    interval: Positive | None = None
    explore: bool = True
    envs: int = 256
    steps: int = 32
    trace: Positive = 8
    learning_rate: Positive = 4e-3
    entropy: float = 0.015
    width: int = 64

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.envs * self.steps > MAX_BUFFER or self.width > 1024:
            raise ValueError(f"envs × steps is limited to {MAX_BUFFER}, and width to 1024")
