"""What the two quadrotors share: rotors that only push, and a choice of reward."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, Literal

from ctrl_envs.common import Positive
from ctrl_envs.problem import Choices, Edge, Interval

from .regulator import Regulator


@dataclass(frozen=True, kw_only=True)
class Multirotor(Regulator):
    """Recover to a hover at the origin. Each control is a rotor's thrust, up to `max_control`.

    Attributes:
        reward: "bounded" is exp(-D) less the control cost. "quadratic" is -D less ten times that
            cost, and has walls: with a negative reward, a free exit would pay for crashing.
    """

    rotors: ClassVar[int]

    reward: Literal["bounded", "quadratic"] = "bounded"
    mass: Positive = 1.0
    gravity: float = 9.81

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.hover[0] <= self.max_control:
            raise ValueError(
                f"hovering takes a thrust of {self.hover[0]:g} from each rotor, but they give "
                f"0 to {self.max_control:g}; change max_control, mass or gravity"
            )

    @property
    def edge(self) -> Edge:
        return "exit" if self.reward == "bounded" else "wall"

    @property
    def hover(self) -> tuple[float, ...]:
        return (self.mass * self.gravity / self.rotors,) * self.rotors

    def controls(self) -> list[Interval | Choices]:
        return [Interval(0, self.max_control)] * self.rotors

    def rate(self, x: Any, u: Any, xp: ModuleType) -> Any:
        if self.reward == "bounded":
            return super().rate(x, u, xp)
        return -self.squared_distance(x, xp) - 10 * self.control_cost(u)
