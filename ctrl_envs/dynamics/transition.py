"""One step of time under a held control, and the Bellman backup through it."""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, is_traced
from ctrl_envs.problem import Problem, damped, linearise

from .landing import Bridge, Landing, land


class Method(Enum):
    """Explicit Runge–Kutta methods in which each stage uses only the slope before it.

    Their nodes, then their weights: whole numbers, so that a constant reward is integrated exactly.
    """

    MIDPOINT = (0, 0.5), (0, 1)
    RK4 = (0, 0.5, 0.5, 1), (1, 2, 2, 1)


class Noise(NamedTuple):
    normal: Array  # (B, k): the Brownian increments over a unit of time
    uniform: Array | None  # for a `Bridge`; without them the move is straight

    def scaled(self, sigma: Array) -> tuple[Array, Bridge | None]:
        """σ ΔW, (B, n), and the path's bridge, given σ times the root of the time."""
        bridge = None if self.uniform is None else Bridge(sigma, -np.log(1 - self.uniform))
        return (sigma * self.normal[:, None]).sum(2), bridge


class Backup(NamedTuple):
    """The value of a step, as a function of V where it ends."""

    gain: Array  # all that the step pays, discounted to its start
    leak: Array  # the share of what follows that is lost: 1 - exp(-ρh), or 1 if it ended

    def __call__(self, following: Array) -> Array:
        return self.gain + (1 - self.leak) * following


class Step(NamedTuple):
    landing: Landing
    rate: Array  # the mean reward rate along the step
    h: float | Array
    shock: Array  # the part of the move that was noise, (B, n)

    @property
    def reward(self) -> Array:
        """All that the step pays, undiscounted."""
        _, share, _, payout, penalty = self.landing
        return self.h * share * self.rate + payout - penalty

    def backup(self, rho: float) -> Backup:
        _, share, ended, payout, penalty = self.landing
        time = annuity(rho, self.h * share)
        gain = time * self.rate + (1 - rho * time) * payout - penalty
        return Backup(gain, np.where(ended, 1.0, rho * time))


def annuity(rho: float, time: Any) -> Any:
    """∫ exp(-ρt) dt from 0 to `time`."""
    rho = rho + 1e-100  # so that none is no special case
    return -np.expm1(-rho * time) / rho


def draw_noise(problem: Problem, rng: Any, count: int, noises: int | None = None) -> Noise | None:
    """For a step of `count` states, under the problem's own Brownian motions or this many."""
    if not (noises := problem.noises if noises is None else noises):
        return None
    boundaries = problem.domain.size + len(problem.regions)
    return Noise(rng.standard_normal((count, noises)), rng.random((count, boundaries)))


@fused
def step(
    problem: Problem, x: Array, u: Array, h: Any, method: Method = Method.RK4, noise: Any = None
) -> Step:
    """Hold the controls u, (B, m), from the states x, (B, n), for a time h: a number or (B,).

    It follows the drift alone unless it is given `noise`.
    """
    if noise is None:
        free, rate = drift(problem, x, u, h, method)
        return Step(land(problem, x, free), rate, h, np.zeros(x.shape))
    # Stop at the horizon, since part of a longer move would have too little variance.
    time = np.minimum(h, problem.horizon - x[:, -1]) if problem.horizon else h
    free, rate = drift(problem, x, u, time, method)
    shock, bridge = noise.scaled(problem.sigma(x, u) * np.sqrt(np.reshape(time, (-1, 1, 1))))
    refuse_nan("diffusion", shock, x, u)
    if (fading := problem.scales.fading).any():  # on both sides alike, so that it gains no mean
        room = problem.domain.clearance(problem.domain.confine(free))
        room = np.where(fading[:, None], room, np.inf).min(0)
        shock = shock.clip(-room, room)
    landing = land(problem, x, free + shock, bridge)
    return Step(landing._replace(share=landing.share * (time / h)), rate, h, shock)


def diffuse(problem: Problem, x: Array, v: Array, move: Step, shake: Noise, spread: Array) -> Step:
    """Add ε's noise to a step from x.

    It is no part of the problem, so it pays no penalty, and never forces a poor exit.
    """
    domain, plain = problem.domain, move.landing
    jitter, bridge = shake.scaled(spread[..., None] * np.eye(domain.size))
    shaken = land(problem, x, x + domain.between(x, plain.x) + jitter, bridge)
    poor = domain.beyond(shaken.x, domain.endings & ~domain.terminal, by=0) & (shaken.payout < v)
    kept = plain.ended | poor
    parts = (np.where(kept, a.T, b.T).T for a, b in zip(plain[:-1], shaken, strict=False))
    shock = move.shock + jitter * ~plain.ended[:, None]
    return move._replace(landing=Landing._make([*parts, plain.penalty]), shock=shock)


def drift(problem: Problem, x: Array, u: Array, h: Any, method: Method) -> tuple[Array, Array]:
    """Where f alone would lead if there were no edges, and the mean reward rate on the way."""
    span = h[:, None] if isinstance(h, np.ndarray) else h
    if problem.scales.stiff:
        free, rate = _implicit(problem, x, u, span)
    else:
        free, rate = _explicit(problem, x, u, span, method)
    refuse_nan("dynamics", free, x, u)
    refuse_nan("reward", rate, x, u)
    return free, rate


def refuse_nan(name: str, values: Array, x: Array, u: Array) -> None:
    if not is_traced(x) and not np.isfinite(values.sum()):
        row = np.isfinite(values).reshape(len(x), -1).all(1).argmin()
        raise ValueError(f"{name} gives NaN or infinity near x = {x[row]}, u = {u[row]}")


def _explicit(problem: Problem, x: Array, u: Array, h: Any, method: Method) -> tuple[Array, Array]:
    slope = slopes = rates = np.zeros((len(x), 1))
    for node, weight in zip(*method.value, strict=True):
        # The user's functions need only make sense inside the box.
        stage = problem.domain.confine(x + node * h * slope) if node else x
        slope = problem.f(stage, u)
        if weight:
            slopes = slopes + weight * slope
            rates = rates + weight * problem.r(stage, u)[:, None]
    total = sum(method.value[1])
    return x + h / total * slopes, rates[:, 0] / total


def _implicit(problem: Problem, x: Array, u: Array, h: Any) -> tuple[Array, Array]:
    """Linearly implicit Euler, extrapolated to second order. It damps a mode however fast."""
    domain = problem.domain
    slope, jacobian = linearise(problem.f, domain, x, u)
    whole, first = h * damped(jacobian, h, slope), h / 2 * damped(jacobian, h / 2, slope)
    midway = domain.confine(x + first * domain.half)
    second = h / 2 * damped(jacobian, h / 2, problem.f(midway, u) / domain.half)
    return x + (2 * (first + second) - whole) * domain.half, problem.r(midway, u)
