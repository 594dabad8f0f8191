"""The one description of a control problem, which every env and solver reads."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.common.checks import Array, finite_array, not_negative, positive, whole
from ctrl_envs.compiler import as_floats, forget, where_needed
from ctrl_envs.problem.axes import Angle, Choices, Interval
from ctrl_envs.problem.controls import control_set
from ctrl_envs.problem.domain import Domain, uniform
from ctrl_envs.problem.functions import Function, NotFinite, count_noises, on_arrays, probe
from ctrl_envs.problem.regions import Region
from ctrl_envs.problem.scales import Scales
from ctrl_envs.problem.snapshot import Snapshot
from ctrl_envs.problem.stiffness import Softened

if TYPE_CHECKING:
    from ctrl_envs.drawing.canvas import Canvas

Sampler = Callable[[np.random.Generator, int], Array]

PROBES = 4099  # a prime, so that no mistaken shape can pass for the right one
MAX_REVISIONS = 8  # functions that keep changing would cost more to trace than tracing saves
PADDINGS = 1, 0.5, 0.25, 0.1  # beyond an open edge, in half-widths: the first on which f and r work


class Problem:
    """Maximise ∫ exp(-ρt) r(x, u) dt, where dx/dt = f(x, u), or with noise, dx = f dt + σ dW.

    Every function takes a batch, as NumPy arrays or as torch tensors: states (B, n) and,
    for f and r, controls (B, m).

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
        names: Of the state's coordinates, to label pictures.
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
        draw: Callable[["Canvas", Array, Array], None] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        if (reward is None) == (cost is None):
            raise TypeError("a Problem takes either reward= or cost=, and not both")
        self._given = dynamics, reward, cost, diffusion, exit_reward, target, obstacle, final_reward
        #: Whether the functions are known never to change, and how often they have been seen to.
        self.fixed, self.revision = False, 0
        #: What turns a reward or a value into the user's terms.
        self.sign = 1 if cost is None else -1
        self.states = _axes("states", states, Interval, Angle)
        self.controls = _axes("controls", controls, Interval, Angle, Choices)
        self.control_set, self.draw = control_set(self.controls), draw
        self.discount_rate = not_negative("discount_rate", discount_rate)
        self.names = tuple(names or (f"x[{i}]" for i in range(len(self.states))))
        self.horizon = None if horizon is None else positive("horizon", horizon)
        if self.horizon:
            self.names += ("t",) * (len(self.names) == len(self.states))
            self.states += (Interval(0, self.horizon, ("saturate", "terminal")),)
        if len(self.names) != len(self.states):
            raise ValueError(f"names must name all {len(self.states)} states, got {names!r}")

        x, u = self._adopt(dynamics, reward if cost is None else cost, diffusion)
        self.target = None if target is None else Region("target", target, self.domain)
        self.obstacle = None if obstacle is None else Region("obstacle", obstacle, self.domain)
        self.start = start if start is None or callable(start) else self._start_box(start)
        self.sample_starts(np.random.default_rng(0), 7)
        self.scales = Scales(self, x, u, self._adopt_endings(exit_reward, final_reward))

        if self.diffusion and self.scales.stiff:
            raise ValueError(
                "noise cannot be combined with stiff dynamics: a step would be far longer than "
                "the fast modes, and would misjudge the noise on them"
            )
        self.dt = _round_down(0.02 / self.scales.speed) if dt is None else positive("dt", dt)
        rho = self.discount_rate
        default = self.horizon or math.log(1000) * (1 / rho if rho else self.scales.timescale)
        default = self.dt * math.ceil(default / self.dt - 1e-9) if self.horizon else default
        self.duration = positive(
            "duration", max(default, self.dt) if duration is None else duration
        )
        if self.duration < self.dt:
            raise ValueError(f"duration ({self.duration}) must be at least dt ({self.dt})")

    def __repr__(self) -> str:
        return (
            f"Problem(states={list(self.states)}, controls={list(self.controls)}, "
            f"discount_rate={self.discount_rate}, dt={self.dt}, duration={self.duration:g})"
        )

    def __getstate__(self) -> dict[str, Any]:
        """A copy gathers its own evidence, since it may have other functions."""
        return {name: part for name, part in vars(self).items() if name != "_snapshot"}

    @property
    def steps(self) -> int:
        """The number of control intervals in an episode."""
        return round(self.duration / self.dt)

    @property
    def regions(self) -> list[Region]:
        return [region for region in (self.target, self.obstacle) if region]

    @property
    def can_end(self) -> bool:
        return bool(self.domain.endings.any() or self.target)

    @property
    def traceable(self) -> bool:
        """Whether traced programs may stand in for the user's functions as they are now."""
        if (watch := self._snapshot.watch) and watch.changed():
            self._revise()
        return not self._snapshot.objection

    @property
    def objection(self) -> str:
        """Why they may not, or ""."""
        return "" if self.traceable else self._snapshot.objection

    def recheck(self) -> None:
        """Call the functions, to find any change that watching what they read has missed."""
        if not self.fixed and self.traceable and not self._snapshot.holds(self):
            self._revise()

    @functools.cached_property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self, () if self.fixed else self._given)

    def _revise(self) -> None:
        self.revision += 1
        forget(self)
        if self.revision > MAX_REVISIONS:
            self._snapshot.object("what it reads keeps changing")
        else:
            self._snapshot = Snapshot(self, self._given)

    def cut_short(self, steps: int) -> "Problem":
        """The same problem, with episodes of at most this many steps."""
        shorter = copy.copy(self)
        shorter.duration = min(self.duration, whole("max_episode_steps", steps) * self.dt)
        return shorter

    def softened(self, theta: float) -> "Problem":
        """A stiff problem with its fast modes slowed to a time of about θ / 2."""
        other = self._variant()
        other.dynamics, other.scales.stiff = Softened(self.f, self.domain, theta), False
        # V hardly depends on a fast coordinate, yet the control multiplies that slope by 2 / θ.
        other.domain = self.domain.muted(np.where(self.scales.fast, theta * self.scales.speed, 1))
        return other

    def less(self, rate: float) -> "Problem":
        """The same problem with a constant taken from the reward."""
        other = self._variant()
        other.scales.rates = self.scales.rates[0] - rate, self.scales.rates[1] - rate
        other._running = lambda x, u: self.sign * (self.r(x, u) - rate)
        return other

    def f(self, x: Array, u: Array) -> Array:
        """dx/dt for a batch, (B, n)."""
        slope = as_floats(self.dynamics(x, u))
        if slope.size < x.size:
            return np.column_stack([slope, np.ones(len(x))])  # the rate of time
        return slope.reshape(x.shape)

    def r(self, x: Array, u: Array) -> Array:
        """The reward rate for a batch, (B,)."""
        rate = as_floats(self._running(x, u)).reshape(len(x))
        return rate if self.sign > 0 else -rate

    def sigma(self, x: Array, u: Array) -> Array:
        """The diffusion for a batch, (B, n, k)."""
        assert self.diffusion
        sigma = as_floats(self.diffusion(x, u)).reshape(len(x), -1, self.noises)
        timeless = np.zeros((len(x), x.shape[1] - sigma.shape[1], self.noises))
        return np.concatenate([sigma, timeless], 1) if timeless.size else sigma

    def _flat_sigma(self, x: Array, u: Array) -> Array:
        return self.sigma(x, u).reshape(len(x), -1)

    def payout(self, x: Array) -> Array:
        """The reward for ending at each of a batch of states, (B,)."""
        paid, late = np.zeros(len(x)), x[:, -1] >= (1 - 1e-9) * (self.horizon or math.inf)
        for function, rows in ((self._exit_reward, ~late), (self._final_reward, late)):
            if function:
                paid = where_needed(rows, functools.partial(_flat, function), x, otherwise=paid)
        return paid

    def is_over(self, x: Array) -> Array:
        """Whether each state is on a terminal edge or in the target."""
        over = self.domain.touching(x, self.domain.terminal)
        return over | (self.target(x) <= 0) if self.target else over

    def is_taken(self, x: Array) -> Array:
        """Whether each state is inside the target or the obstacle."""
        taken = np.zeros(len(x), bool)
        for region in self.regions:
            taken = taken | (region(x) < 0)
        return taken

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """States in the region of interest, outside the target and the obstacle."""
        return self._outside(self.domain.sample, rng, count)

    def sample_starts(self, rng: np.random.Generator, count: int) -> Array:
        return self._outside(self._draw_starts, rng, count)

    def sample_endings(self, rng: np.random.Generator, count: int) -> Array:
        """States at which an episode may end: `count` on edges, and as many on the target."""
        domain, parts = self.domain, [np.empty((0, self.domain.size))]
        if domain.endings.any():
            parts.append(domain.sample_edges(rng, count, domain.endings))
        if self.target:
            parts.append(rng.choice(self.target.surface, count))
        return np.concatenate(parts)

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

    def _variant(self) -> "Problem":
        """A copy whose functions and scales are about to change."""
        other = copy.copy(self)
        other.scales = copy.copy(self.scales)
        return other

    def _adopt(self, dynamics: Function, running: Any, diffusion: Any) -> tuple[Array, Array]:
        """Try f and r all over the box, and pad it. Returns the points tried in the region."""
        rng, name = np.random.default_rng(0), "reward" if self.sign > 0 else "cost"
        self.domain, n = Domain(self.states), len(self.states)
        x, u = self.domain.sample(rng, PROBES), self.control_set.sample(rng, PROBES)
        u[-2:] = self.control_set.low, self.control_set.high
        self.dynamics = on_arrays("dynamics", dynamics, x[:7], u[:7])
        self._running = on_arrays(name, running, x[:7], u[:7])
        width = n - bool(self.horizon and np.size(self.dynamics(x[:7], u[:7])) != 7 * n)
        self.diffusion = (
            None if diffusion is None else on_arrays("diffusion", diffusion, x[:7], u[:7])
        )
        #: How many Brownian motions drive the state.
        self.noises = (
            count_noises(self.diffusion, n, bool(self.horizon), x, u) if self.diffusion else 0
        )

        def try_out(domain: Domain) -> None:
            y = uniform(rng, domain.low, domain.high, PROBES)
            if not domain.periodic.all():  # a logarithm or a root often fails only on the edge
                y[:256] = domain.sample_edges(rng, 256, domain.edges != "periodic")
            slope = probe("dynamics", self.dynamics, width, y, u)
            probe(name, self._running, 1, y, u)
            if self.diffusion:
                probe("diffusion", self._flat_sigma, n * self.noises, y, u)
            if self.horizon and width == n and (slope[:, -1] != 1).any():
                raise ValueError(
                    f"with a horizon, x[:, -1] is the time. dynamics must return the rates of the "
                    f"other {n - 1} coordinates, but returned {n}, and the last is not 1"
                )
            self.domain = domain

        try_out(self.domain)
        # A flow that mixes many coordinates can gather much of a state's length into one,
        # and noise carries it farther still.
        padding, mixing = np.zeros((2, n)), max(math.sqrt(n) / 2, 3 if diffusion else 1)
        with suppress(NotFinite):  # all at once, which usually works
            try_out(Domain(self.states, mixing))
            return x, u
        for side, axis in np.argwhere(self.domain.open):
            for padding[side, axis] in (*(mixing * share for share in PADDINGS), 0):
                with suppress(NotFinite):
                    try_out(Domain(self.states, padding))
                    break
        return x, u

    def _adopt_endings(self, exit_reward: Any, final_reward: Any) -> Array:
        """Try the rewards for ending, and return some of their values."""
        exits = self.target or self.domain.endings.sum() > bool(self.horizon)
        if exit_reward is not None and not exits:
            raise ValueError(
                'exit_reward is never paid: give a state Interval edge="exit" or "terminal", '
                "or give a target"
            )
        if final_reward is not None and not self.horizon:
            raise ValueError("final_reward is never paid: give a horizon")
        ends = self.sample_endings(np.random.default_rng(0), PROBES)

        def tried(name: str, function: Function | None) -> Function | None:
            if function is not None:
                probe(name, function := on_arrays(name, function, ends[:7]), 1, ends)
            return function

        self._exit_reward = tried("exit_reward", exit_reward)
        self._final_reward = tried("final_reward", final_reward)
        return self.payout(ends)


def _flat(function: Function, x: Array) -> Array:
    return as_floats(function(x)).reshape(-1)


def _axes(name: str, given: Any, *kinds: type) -> tuple[Any, ...]:
    axes = tuple(given) if isinstance(given, Sequence) else ()
    if not axes or not all(isinstance(axis, kinds) for axis in axes):
        allowed = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be a list of {allowed}, got {given!r}")
    return axes


def _round_down(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    mantissa, exponent = f"{value:e}".split("e")
    return float(f"{max(m for m in (1, 2, 5) if m <= float(mantissa))}e{exponent}")
