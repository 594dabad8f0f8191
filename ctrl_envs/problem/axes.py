"""The coordinates from which states and controls are described."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from ctrl_envs.common import finite, finite_array

Edge = Literal["wall", "saturate", "exit", "terminal", "open"]


@dataclass(frozen=True)
class Interval:
    """A coordinate in [low, high]. For a state, `edge` says what both ends do, or each in turn.

    - "wall": the state must stay inside. Pushing through holds it there and costs a penalty.
    - "saturate": the same, with no penalty.
    - "exit": leaving ends the episode and pays the problem's `exit_reward`.
    - "terminal": touching is enough to end it.
    - "open": only the end of the region of interest. The box is padded beyond it.
    """

    low: float
    high: float
    edge: Edge | tuple[Edge, Edge] = "wall"

    def __post_init__(self) -> None:
        if finite("an Interval's low", self.low) >= finite("an Interval's high", self.high):
            raise ValueError(f"an Interval needs low < high, got {self.low} and {self.high}")
        if len(self.edges) != 2 or not set(self.edges) <= set(get_args(Edge)):
            raise ValueError(f"edge must be one of {get_args(Edge)} or a pair, got {self.edge!r}")

    @property
    def edges(self) -> tuple[str, ...]:
        return tuple(self.edge) if isinstance(self.edge, tuple | list) else (self.edge, self.edge)


@dataclass(frozen=True)
class Angle:
    """A periodic coordinate in radians, reported in [-π, π]. As a control, it is a heading."""

    low: float = field(default=-math.pi, init=False, repr=False)
    high: float = field(default=math.pi, init=False, repr=False)
    edges: tuple[str, ...] = field(default=("periodic", "periodic"), init=False, repr=False)


@dataclass(frozen=True)
class Choices:
    """A control coordinate that takes one of a few values."""

    values: Sequence[float]

    def __post_init__(self) -> None:
        values = finite_array("Choices", self.values)
        if values.ndim != 1 or not len(values):
            raise ValueError(f"Choices takes a non-empty list of numbers, got {self.values!r}")
        object.__setattr__(self, "values", tuple(values.tolist()))
