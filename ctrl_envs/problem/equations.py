"""The axes and the functions of a problem."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ctrl_envs.common import Array, not_negative, positive
from ctrl_envs.compiler import where_needed

from .axes import Angle, Choices, Interval
from .controls import control_set
from .domain import Domain
from .regions import Obstacle, Region
from .snapshot import KEPT, Shapes, Snapshot, snapshot

PROBES = 4099
MAX_AXES = 256  # of the state, and of the control: some probes take memory as the cube of this
PADDINGS = 1, 0.5, 0.25, 0.1, 0  # shares of the full padding: the first on which the functions work
NUMBER: Shapes = (), (1,)


class Equations:
    """See `Problem` for the arguments. `box` is a padded box to use in place of the default.

    Attributes:
        sign: What turns a reward or a value into the user's terms.
        functions: The snapshot of each function that was given, by its argument's name.
        moving: 1 for each coordinate of the state, but 0 for the time.
        noises: How many Brownian motions drive the state.
        offset: A constant that is taken from the reward.
    """

    def __init__(self, given: dict[str, Any], box: Array | None) -> None:
        if (given["reward"] is None) == (given["cost"] is None):
            raise TypeError("a Problem takes either reward= or cost=, and not both")
        self.sign, self.offset = 1 if given["cost"] is None else -1, 0.0
        self.states = _axes("states", given["states"], Interval, Angle)
        self.controls = _axes("controls", given["controls"], Interval, Angle, Choices)
        self.discount_rate = not_negative("discount_rate", given["discount_rate"])
        self.horizon = None if given["horizon"] is None else positive("horizon", given["horizon"])
        self.moving = np.array([1.0] * len(self.states) + [0.0] * bool(self.horizon))
        if self.horizon:
            self.states += (Interval(0, self.horizon, ("saturate", "terminal")),)
        self.control_set, self.domain = control_set(self.controls), Domain(self.states)
        self.functions: dict[str, Snapshot] = {}
        self._warned: set[str] = set()  # which its variants share

        def take(name: str, shapes: Shapes, *points: Array) -> Any:
            if given[name] is not None or name == "dynamics":
                self.functions[name] = snapshot(name, given[name], shapes, *points)
            return self.functions.get(name)

        (x, u), n = self.probes(), self.domain.size
        sizes = sorted({n - bool(self.horizon), n})  # time's row may be left out
        self.dynamics = take("dynamics", [(k,) for k in sizes] + [()] * (1 in sizes), x, u)
        self.running = take("reward" if self.sign > 0 else "cost", NUMBER, x, u)
        self.diffusion = take("diffusion", [(k, "k") for k in sizes], x, u)
        self.noises = self.diffusion.shape[1] if self.diffusion else 0
        if self.horizon and (self.f(x, u)[:, -1] != 1).any():
            raise ValueError(
                f"with a horizon, x[:, -1] is the time. dynamics must return the rates of the "
                f"other {n - 1} coordinates, but returned {n}, and the last is not 1"
            )
        if self.horizon and self.diffusion and self.sigma(x, u)[:, -1].any():
            raise ValueError("with a horizon, x[:, -1] is the time: its row of diffusion must be 0")
        self.tried_on(self.domain, u)
        self.domain = self._padded(u) if box is None else self.tried_on(Domain(self.states, box), u)
        target, obstacle = (take(name, NUMBER, x) for name in ("target", "obstacle"))
        self.target = target and Region(target, self.domain)
        self.obstacle = obstacle and Obstacle(obstacle, self.domain, self.moving)
        self.regions = [region for region in (self.target, self.obstacle) if region]
        self.can_end = bool(self.domain.endings.any() or self.target)
        exits = self.target or self.domain.endings.sum() > bool(self.horizon)
        if given["exit_reward"] is not None and not exits:
            raise ValueError('exit_reward is never paid: give a target or edge="exit" / "terminal"')
        if given["final_reward"] is not None and not self.horizon:
            raise ValueError("final_reward is never paid: give a horizon")
        rng = np.random.default_rng(0)
        ends = rng.permutation(self.sample_endings(rng, PROBES))
        self.payouts = [take(name, NUMBER, ends) for name in ("exit_reward", "final_reward")]
        #: Why programs cannot stand in for all of the functions, or "".
        self.objection = "; ".join(s.objection for s in self.functions.values() if s.objection)
        self.traceable = not self.objection

    def f(self, x: Array, u: Array) -> Array:
        """dx/dt for a batch, (B, n)."""
        slope = self.dynamics(x, u)
        return slope if slope.shape == x.shape else np.column_stack([slope, np.ones(len(x))])

    def r(self, x: Array, u: Array) -> Array:
        """The reward rate for a batch, (B,)."""
        return self.sign * self.running(x, u)[:, 0] - self.offset

    def sigma(self, x: Array, u: Array) -> Array:
        """The diffusion for a batch, (B, n, k)."""
        sigma = self.diffusion(x, u).reshape(len(x), *self.diffusion.shape)
        timeless = np.zeros((len(x), x.shape[1] - sigma.shape[1], self.noises))
        return np.concatenate([sigma, timeless], 1) if timeless.size else sigma

    def covariance(self, x: Array, u: Array) -> Array:
        """½σσᵀ, (B, n, n), by which the Hamiltonian multiplies the Hessian."""
        sigma = self.sigma(x, u)
        return sigma @ sigma.mT / 2

    def payout(self, x: Array) -> Array:
        """The reward for ending at each of a batch of states, (B,)."""
        paid, late = np.zeros((len(x), 1)), x[:, -1] >= (1 - 1e-9) * (self.horizon or math.inf)
        for function, rows in zip(self.payouts, (~late, late), strict=True):
            paid = where_needed(rows, function, x, otherwise=paid) if function else paid
        return paid[:, 0]

    def is_over(self, x: Array) -> Array:
        """Whether each state is on a terminal edge or in the target."""
        over = self.domain.beyond(x, self.domain.terminal, by=0)
        return over | (self.target(x) <= 0) if self.target else over

    def is_taken(self, x: Array) -> Array:
        """Whether each state is inside the target or the obstacle."""
        taken = np.zeros(len(x), bool)
        for region in self.regions:
            taken = taken | (region(x) < 0)
        return taken

    def sample_endings(self, rng: np.random.Generator, count: int) -> Array:
        """States at which an episode may end: `count` on edges, and as many on the target."""
        domain, parts = self.domain, [np.empty((0, self.domain.size))]
        if domain.endings.any():
            parts.append(domain.sample_edges(rng, count, domain.endings))
        if self.target:
            parts.append(rng.choice(self.target.surface, count))
        return np.concatenate(parts)

    def probes(self) -> tuple[Array, Array]:
        """The states and controls at which the functions are tried."""
        rng, controls = np.random.default_rng(0), self.control_set
        x, u = self.domain.sample(rng, PROBES), controls.sample(rng, PROBES)
        u[-2:] = controls.low, controls.high
        return x, u

    def verify(self, quick: bool = False, strict: bool = True) -> None:
        """Compare the user's functions with their snapshots.

        A program stands whatever has changed, so that earns one warning. If `strict`, a change in
        a function that runs as written raises. `quick` tries only those, and at one point.
        """
        for name, function in self.functions.items():
            if function.program and (quick or "changed" in self._warned):
                continue
            with suppress(Exception):  # what it reads may be gone
                if function.holds(1 if quick else KEPT):
                    continue
            change = f"{name} no longer gives what it did when its Problem was built"
            remedy = "To use the new values, build a new Problem"
            if strict and not function.program:
                raise RuntimeError(f"{change}, and it cannot be traced and so kept. {remedy}")
            self.warn_once("changed", f"{change}. The Problem stays as it was then. {remedy}")

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warnings.warn(text, stacklevel=4)

    def tried_on(self, domain: Domain, u: Array) -> Domain:
        """The domain, unless a function is not finite somewhere in it."""
        x = domain.sample_box(rng := np.random.default_rng(1), len(u))
        if not domain.periodic.all():  # a logarithm or a root often fails only on the edge
            x[:256] = domain.sample_edges(rng, 256, domain.edges != "periodic")
        for function in self.functions.values():
            function.finite(x, u)
        return domain

    def _padded(self, u: Array) -> Domain:
        # A flow that mixes many coordinates can gather much of a state's length into one,
        # and noise carries it farther still.
        domain, padding = self.domain, np.zeros((2, self.domain.size))
        full = max(math.sqrt(domain.size) / 2, 3 if self.diffusion else 1)
        with suppress(ValueError):  # all at once, which usually works
            return self.tried_on(domain.padded(full), u) if domain.open.any() else domain
        for side, axis in np.argwhere(domain.open):
            for padding[side, axis] in full * np.array(PADDINGS):
                with suppress(ValueError):
                    self.tried_on(domain.padded(padding), u)
                    break
        return domain.padded(padding)


def _axes(name: str, given: Any, *kinds: type) -> tuple[Any, ...]:
    axes = tuple(given) if isinstance(given, Sequence) else ()
    if not axes or not all(isinstance(axis, kinds) for axis in axes):
        allowed = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be a list of {allowed}, got {given!r}")
    if len(axes) > MAX_AXES:
        raise ValueError(f"{name} is limited to {MAX_AXES} coordinates, got {len(axes)}")
    return axes
