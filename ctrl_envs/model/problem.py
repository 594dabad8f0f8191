"""The one description of a control problem, which every env and solver reads."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.model.axes import Angle, Choices, Interval
from ctrl_envs.model.checks import Array, finite_array, positive, whole
from ctrl_envs.model.controls import control_set
from ctrl_envs.model.domain import Domain, uniform

if TYPE_CHECKING:
    from ctrl_envs.drawing.canvas import Canvas

Sampler = Callable[[np.random.Generator, int], Array]

PROBES = 4099  # a prime, so that no mistaken shape can pass for the right one
WALL_PENALTY = 2.0  # in spans of V per half-width pushed through


class Problem:
    """Maximise ∫ exp(-ρt) r(x, u) dt, where dx/dt = f(x, u).

    Args:
        dynamics: f. Takes NumPy states (B, n) and controls (B, m), and returns (B, n).
        reward: r, per unit of time. Takes the same, and returns (B,).
        states: An `Interval` or `Angle` for each coordinate of x.
        controls: An `Interval` for each coordinate of u, or `Choices` for each.
        discount_rate: ρ = -ln γ, per unit of time.
        exit_reward: Paid on an exit or terminal edge. Takes (B, n), returns (B,). Default 0.
        start: A (low, high) pair for each coordinate, or a function of a NumPy generator and a
            count that returns (count, n). By default episodes start anywhere in the box.
        dt: The control interval. By default the state moves about 1% of the box in one.
        duration: The length of an episode. By default the discount has fallen to 0.1%.
        draw: Paints one state and control on a `Canvas`, for rendering.
        names: Of the state's coordinates, to label pictures.
    """

    def __init__(
        self,
        *,
        dynamics: Callable[[Array, Array], Array],
        reward: Callable[[Array, Array], Array],
        states: Sequence[Interval | Angle],
        controls: Sequence[Interval | Choices],
        discount_rate: float,
        exit_reward: Callable[[Array], Array] | None = None,
        start: Sequence[Sequence[float]] | Sampler | None = None,
        dt: float | None = None,
        duration: float | None = None,
        draw: Callable[["Canvas", Array, Array], None] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.dynamics, self.reward, self.exit_reward = dynamics, reward, exit_reward
        self.states = _axes("states", states, Angle)
        self.controls = _axes("controls", controls, Choices)
        self.domain, self.control_set = Domain(self.states), control_set(self.controls)
        self.discount_rate = positive("discount_rate", discount_rate)
        self.start = start if start is None or callable(start) else self._start_box(start)
        self.draw = draw
        self.names = tuple(names or (f"x[{i}]" for i in range(self.domain.size)))
        if len(self.names) != self.domain.size:
            raise ValueError(f"names must name all {self.domain.size} states, got {names!r}")
        self._try_out()
        self.dt = _round_down(0.02 / self.speed) if dt is None else positive("dt", dt)
        default = max(math.log(1000) / self.discount_rate, self.dt)
        self.duration = default if duration is None else positive("duration", duration)
        if self.duration < self.dt:
            raise ValueError(f"duration ({self.duration}) must be at least dt ({self.dt})")

    def __repr__(self) -> str:
        return (
            f"Problem(states={list(self.states)}, controls={list(self.controls)}, "
            f"discount_rate={self.discount_rate}, dt={self.dt}, duration={self.duration:g})"
        )

    @property
    def steps(self) -> int:
        """The number of control intervals in an episode."""
        return round(self.duration / self.dt)

    def cut_short(self, steps: int) -> "Problem":
        """The same problem, with episodes of at most this many steps."""
        shorter = copy.copy(self)
        shorter.duration = min(self.duration, whole("max_episode_steps", steps) * self.dt)
        return shorter

    def f(self, x: Array, u: Array) -> Array:
        """dx/dt for a batch, (B, n)."""
        return np.asarray(self.dynamics(x, u), float).reshape(x.shape)

    def r(self, x: Array, u: Array) -> Array:
        """The reward rate for a batch, (B,)."""
        return np.asarray(self.reward(x, u), float).reshape(len(x))

    def payout(self, x: Array) -> Array:
        """The reward for ending at each of a batch of states on the edge, (B,)."""
        if self.exit_reward is None or not len(x):
            return np.zeros(len(x))
        return np.asarray(self.exit_reward(x), float).reshape(len(x))

    def sample_starts(self, rng: np.random.Generator, count: int) -> Array:
        if self.start is None:
            return self.domain.sample(rng, count)
        if not callable(self.start):
            return self.domain.confine(uniform(rng, self.start[:, 0], self.start[:, 1], count))
        x = self.domain.as_starts(self.start(rng, count))
        if len(x) != count:
            raise ValueError(f"start was asked for {count} states and returned {len(x)}")
        return x

    def _start_box(self, start: Any) -> Array:
        box, n = finite_array("start", start), self.domain.size
        if box.shape != (n, 2) or (box[:, 0] > box[:, 1]).any():
            raise ValueError(f"start must be {n} (low, high) pairs or a function, got {start!r}")
        self.domain.as_starts(box.T)
        return box

    def _try_out(self) -> None:
        """Try the user's functions all over the box, and take the problem's scales from them."""
        rng, domain, rho = np.random.default_rng(0), self.domain, self.discount_rate
        x, u = domain.sample(rng, PROBES), self.control_set.sample(rng, PROBES)
        self.sample_starts(rng, 7)
        if not domain.periodic.all():  # a logarithm or a root often fails only on the edge
            x[:256] = domain.sample_edges(rng, 256, domain.edges != "periodic")
        u[-2:] = self.control_set.low, self.control_set.high
        f = _probe("dynamics", self.dynamics, domain.size, x, u)
        levels = _probe("reward", self.reward, 1, x, u)[:, 0] / rho
        if domain.endings.any():
            ends = domain.sample_edges(rng, PROBES, domain.endings)
            pay = _probe(
                "exit_reward",
                self.payout if self.exit_reward is None else self.exit_reward,
                1,
                ends,
            )
            levels = np.append(levels, pay)
        elif self.exit_reward is not None:
            raise ValueError(
                'exit_reward is never paid: give a state Interval edge="exit" or "terminal"'
            )
        #: Half-widths of the box that a typical state crosses in a unit of time.
        self.speed = max(float(np.median(abs(f / domain.half).max(1))), rho)
        #: The lowest and highest V that the rewards allow, at the states tried.
        self.value_bounds = float(levels.min()), float(levels.max())
        #: What it costs to push a half-width through a wall.
        self.wall_penalty = WALL_PENALTY * (float(np.ptp(levels)) or 1.0)


def _axes(name: str, given: Any, other: type) -> tuple[Any, ...]:
    axes = tuple(given) if isinstance(given, Sequence) else ()
    if not axes or not all(isinstance(axis, Interval | other) for axis in axes):
        raise TypeError(f"{name} must be a list of Interval or {other.__name__}, got {given!r}")
    return axes


def _probe(name: str, function: Callable[..., Any], width: int, *inputs: Array) -> Array:
    """Call a user's function on a batch, and return its checked result as (B, width)."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of a batch of states, got {function!r}")
    for count in (7, len(inputs[0])):  # a small batch first, in case the result is (B, B)
        given = [array[:count].copy() for array in inputs]
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(function(*given), float)
        except Exception as error:
            shapes = " and ".join(str(array.shape) for array in given)
            raise ValueError(
                f"{name} failed on NumPy arrays of shape {shapes}: {error}. It must take a batch "
                "with one state in each row: write x[:, 0] for a coordinate, and np.where for an if"
            ) from error
        shape = (count, width) if width > 1 else (count,)
        if result.shape not in (shape, (count, width)):
            raise ValueError(
                f"{name} must return shape {shape} for {count} states, but returned {result.shape}"
            )
        if any((a != b[:count]).any() for a, b in zip(given, inputs, strict=True)):
            raise ValueError(f"{name} changes its arguments in place; work on a copy")
    result = result.reshape(count, width)
    if (bad := ~np.isfinite(result).all(1)).any():
        where = ", ".join(f"{k} = {a[bad][0]}" for k, a in zip("xu", inputs, strict=False))
        raise ValueError(f"{name} gives NaN or infinity at {where}")
    return result


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    mantissa, exponent = f"{value:e}".split("e")
    return float(f"{max(m for m in (1, 2, 5) if m <= float(mantissa))}e{exponent}")
