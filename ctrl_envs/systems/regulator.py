"""What the larger systems share: a goal to come to rest at, and a reward for being near it."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from .system import System


@dataclass(frozen=True, kw_only=True)
class Regulator(System):
    """Reach the state `goal` and stay there. The reward is exp(-D) less a control cost."""

    control_weight: ClassVar[float]
    hover: ClassVar[tuple[float, ...]]  # the control that holds the system at the goal
    continuous: bool = True
    dt: float = 0.01
    duration: float = 8.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.continuous:
            raise ValueError("this task's controls are always continuous; drop continuous=False")

    @property
    def goal(self) -> tuple[float, ...]:
        return (0.0,) * len(self.names)

    @abstractmethod
    def squared_distance(self, x: Any, xp: Any) -> Any:
        """D, from the components of x. It is zero only at the goal."""

    def control_cost(self, u: Any) -> Any:
        return self.control_weight * sum((u[i] - held) ** 2 for i, held in enumerate(self.hover))

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        return xp.exp(-self.squared_distance(x, xp)) - self.control_cost(u)
