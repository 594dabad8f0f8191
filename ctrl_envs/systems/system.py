"""What the built-in systems share: their options, and equations that run on any kind of number."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ctrl_envs.common import Array, Positive, Record, finite_array
from ctrl_envs.compiler import namespace
from ctrl_envs.drawing import Canvas
from ctrl_envs.problem import Angle, Choices, Edge, Interval, Problem

Bounds = Sequence[float]  # one for each coordinate of the state
Pairs = Sequence[Bounds]


@dataclass(frozen=True, kw_only=True)
class System(Record, ABC):
    """A family of problems. Each field is a keyword of `gym.make`.

    Attributes:
        high, low: The box of states; `low` is `-high` by default. An angle that spans ±π is
            periodic, and the other ends are of the kind `edge`. An exit pays nothing.
        start: A (low, high) pair for each coordinate.
        max_control: U is {-max_control, 0, max_control}...
        continuous: ...or the whole interval.
    """

    names: ClassVar[tuple[str, ...]]  # of the state's coordinates
    angles: ClassVar[tuple[int, ...]]
    edge: ClassVar[Edge] = "exit"
    target: ClassVar[Any] = None  # or a method that is negative inside it
    high: Bounds
    low: Bounds | None = None
    start: Pairs
    max_control: Positive
    continuous: bool = False
    dt: float = 0.001
    duration: float = 5.0
    discount_rate: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("high", "start", *["low"] * (self.low is not None)):
            value = finite_array(name, getattr(self, name)).tolist()
            if np.shape(value)[:1] != (len(self.names),):
                raise ValueError(f"{name} needs an entry for each of {self.names}, got {value}")
            object.__setattr__(self, name, value)

    @property
    def lows(self) -> Bounds:
        return [-high for high in self.high] if self.low is None else self.low

    @abstractmethod
    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        """The components of f from those of x and u, with `sin` and the rest taken from xp."""

    @abstractmethod
    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        """r, in the same way."""

    @abstractmethod
    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        """Paint one state and control."""

    def controls(self) -> list[Interval | Choices]:
        """The axes of U."""
        top = self.max_control
        return [Interval(-top, top) if self.continuous else Choices([-top, 0, top])]

    def f(self, x: Any, u: Any) -> Any:
        """dx/dt, (B, n), from NumPy arrays or torch tensors."""
        xp = namespace(x)
        return (np.array if xp is np else xp.stack)(self.dynamics(x.T, u.T, xp)).T

    def r(self, x: Any, u: Any) -> Any:
        """The reward rate, (B,), from NumPy arrays or torch tensors."""
        return self.rate(x.T, u.T, namespace(x))

    def problem(self) -> Problem:
        states = [self._axis(i, self.lows[i], high) for i, high in enumerate(self.high)]
        start = np.array(self.start)
        default: Any = self.__dataclass_fields__["start"].default
        if np.array_equal(start, default):  # narrower bounds narrow the default starts
            for pair, axis in zip(start, states, strict=True):
                if isinstance(axis, Interval) and pair[0] < axis.high and axis.low < pair[1]:
                    pair[:] = pair.clip(axis.low, axis.high)
        return Problem(
            dynamics=self.f,
            reward=self.r,
            states=states,
            controls=self.controls(),
            discount_rate=self.discount_rate,
            start=start.tolist(),
            dt=self.dt,
            duration=self.duration,
            draw=self.draw,
            names=self.names,
            target=self.target,
        )

    def _axis(self, i: int, low: float, high: float) -> Angle | Interval:
        if i not in self.angles or high - low < 2 * math.pi - 0.02:
            return Interval(low, high, self.edge)
        if not np.allclose((-low, high), math.pi, atol=0.01):
            raise ValueError(
                f"{self.names[i]} is an angle: give it the bounds ±π to make it periodic, or less "
                f"than a full turn to end episodes there; got {low} and {high}"
            )
        return Angle()
