"""The one description of a control problem, which every env and solver reads."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from ctrl_envs.common import Array, finite_array, positive, whole

from .axes import Angle, Choices, Interval
from .domain import uniform
from .equations import Equations
from .scales import Scales
from .snapshot import Function

Sampler = Callable[[np.random.Generator, int], Array]


class Problem(Equations):
    """Maximise ∫ exp(-ρt) r(x, u) dt, where dx/dt = f(x, u), or with noise, dx = f dt + σ dW.

    Every function takes a batch, as NumPy arrays or as torch tensors: states (B, n) and,
    for f and r, controls (B, m). A problem means what they gave when it was built, and it never
    changes: `replace` makes a changed copy.

    Args:
        dynamics: f, which returns (B, n).
        reward: r, per unit of time, (B,).
        cost: In place of `reward`, its negative. `value` is then the cost-to-go.
        states: An `Interval` or `Angle` for each coordinate of x.
        controls: An `Interval` or `Angle` for each coordinate of u, or `Choices` for each.
        discount_rate: ρ = -ln γ, per unit of time. It may be zero.
        diffusion: σ(x, u), which returns (B, n, k) for k independent Brownian motions.
        exit_reward: Paid on an exit or terminal edge and in the target, (B,). Default 0.
        target: Negative inside a set that ends the episode, (B,).
        obstacle: Negative inside a set that acts as a wall, (B,).
        horizon: Ends the episode at this time. Time is then one more coordinate, the last, of
            every state that is passed in or out. `dynamics` need not return its rate.
        final_reward: Paid at the horizon, (B,). Default 0.
        start: A (low, high) pair for each coordinate, or a function of a NumPy generator and a
            count that returns (count, n). By default episodes start anywhere in the box.
        dt: The control interval. By default the state moves about 1% of the box in one.
        duration: The length of an episode. By default the discount has fallen to 0.1%.
        draw: Paints one state and control on a `Canvas`, for rendering.
        names, control_names: Of the coordinates of x and of u, to label pictures.
    """

    def __init__(
        self,
        *,
        dynamics: Function,
        reward: Function | None = None,
        cost: Function | None = None,
        states: Sequence[Interval | Angle],
        controls: Sequence[Interval | Angle | Choices],
        discount_rate: float,
        diffusion: Function | None = None,
        exit_reward: Function | None = None,
        target: Function | None = None,
        obstacle: Function | None = None,
        horizon: float | None = None,
        final_reward: Function | None = None,
        start: Sequence[Sequence[float]] | Sampler | None = None,
        dt: float | None = None,
        duration: float | None = None,
        draw: Callable[[Any, Array, Array], None] | None = None,
        names: Sequence[str] | None = None,
        control_names: Sequence[str] | None = None,
        _box: Array | None = None,  # the padded box that a saved agent had
    ) -> None:
        given = {name: a for name, a in locals().items() if name not in ("self", "__class__")}
        super().__init__(given, _box)
        self.names, self.draw = _names("names", names, "x", len(states), bool(horizon)), draw
        self.control_names = _names("control_names", control_names, "u", len(controls))
        self.start = start if start is None or callable(start) else self._start_box(start)
        self.sample_starts(np.random.default_rng(0), 7)
        self.scales = scales = Scales(self)
        if self.diffusion and scales.stiff:
            raise ValueError(
                "noise cannot be combined with stiff dynamics: a step would be far longer than "
                "the fast modes, and would misjudge the noise on them"
            )
        self.dt = round_down(0.02 / scales.pace) if dt is None else positive("dt", dt)
        for region in self.regions:  # noise goes as the root of the time
            far = 3 * scales.speed * self.dt
            region.stride = max(region.stride, far, 2 * math.sqrt(far) if self.diffusion else 0)
        rho = self.discount_rate
        default = self.horizon or math.log(1000) * (1 / rho if rho else scales.timescale)
        default = max(default, self.dt)
        self.duration = default if duration is None else positive("duration", duration)
        if self.duration < self.dt:
            raise ValueError(f"duration ({self.duration}) must be at least dt ({self.dt})")
        #: What builds it again. Once they are set, nothing else may be.
        self.arguments = {k: a if callable(a) else copy.deepcopy(a) for k, a in given.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if "arguments" in vars(self):
            raise AttributeError(f"a Problem never changes; problem.replace({name}=...) copies it")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        times = f"discount_rate={self.discount_rate}, dt={self.dt}, duration={self.duration:g}"
        return f"Problem(states={list(self.states)}, controls={list(self.controls)}, {times})"

    def replace(self, **arguments: Any) -> Problem:
        """A copy with some arguments changed. The other functions stay as they are in this one."""
        self.verify()
        dropped: Any = {"reward": None, "cost": None} if {"reward", "cost"} & {*arguments} else {}
        dropped |= {"_box": None} if {"states", "horizon"} & arguments.keys() else {}
        return Problem(**self.arguments | self.functions | dropped | arguments)

    def variant(self, **attributes: Any) -> Self:
        """For solvers: a copy with some attributes or scales set, and nothing derived again."""
        other, scales = copy.copy(self), copy.copy(self.scales)
        for name, value in attributes.items():
            vars(scales if name in vars(scales) else other)[name] = value
        vars(other)["scales"] = scales
        return other

    def lasting(self, steps: int) -> Self:
        """The same problem, with episodes of this many steps."""
        duration = whole("max_episode_steps", steps) * self.dt
        return self.variant(duration=duration, arguments=self.arguments | {"duration": duration})

    def count_steps(self, duration: float, dt: float) -> int:
        """How many intervals of dt make up a duration. One that spans the horizon reaches it."""
        whole_way = self.horizon and duration >= self.horizon
        return math.ceil(duration / dt - 1e-9) if whole_way else max(round(duration / dt), 1)

    @property
    def steps(self) -> int:
        """The number of control intervals in an episode."""
        return self.count_steps(self.duration, self.dt)

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """States in the region of interest, outside the target and the obstacle."""
        return self._outside(self.domain.sample, rng, count)

    def sample_starts(self, rng: np.random.Generator, count: int) -> Array:
        return self._outside(self._draw_starts, rng, count)

    def _outside(self, draw: Sampler, rng: np.random.Generator, count: int) -> Array:
        x, rows = draw(rng, count), np.arange(count)
        for _ in range(10_000):
            if not len(rows := rows[self.is_taken(x[rows])]):
                return x
            x[rows] = draw(rng, len(rows))
        raise ValueError("nearly every start lies in the target or the obstacle")

    def _draw_starts(self, rng: np.random.Generator, count: int) -> Array:
        if not callable(self.start):
            box = self.domain.region.T if self.start is None else self.start
            x = self.domain.confine(uniform(rng, box[:, 0], box[:, 1], count))
            if self.horizon and self.start is None:
                x[:, -1] = 0
            return x
        x = finite_array("start", self.start(rng, count))
        if self.horizon and x.size == count * (self.domain.size - 1):
            x = np.column_stack([x.reshape(count, -1), np.zeros(count)])
        if len(x := self.domain.as_starts(x)) != count:
            raise ValueError(f"start was asked for {count} states and returned {len(x)}")
        return x

    def _start_box(self, start: Any) -> Array:
        box, n = finite_array("start", start), self.domain.size
        if self.horizon and box.shape == (n - 1, 2):
            box = np.vstack([box, [0, 0]])
        if box.shape != (n, 2) or (box[:, 0] > box[:, 1]).any():
            raise ValueError(f"start must be {n} (low, high) pairs or a function, got {start!r}")
        self.domain.as_starts(box.T)
        return box


def _names(kind: str, given: Any, letter: str, count: int, timed: bool = False) -> tuple[str, ...]:
    names = tuple(map(str, [f"{letter}[{i}]" for i in range(count)] if given is None else given))
    names += ("t",) * (timed and len(names) == count)
    if len(names) != count + timed:
        raise ValueError(f"{kind} must name all {count} coordinates, got {given!r}")
    return names


def round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    mantissa, exponent = f"{value:e}".split("e")
    return float(f"{max(m for m in (1, 2, 5) if m <= float(mantissa))}e{exponent}")
