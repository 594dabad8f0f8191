"""One step of time under a held control."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused, is_traced, namespace
from ctrl_envs.dynamics.landing import Landing, land
from ctrl_envs.problem.problem import Problem
from ctrl_envs.problem.stiffness import damped, linearise


class Method(NamedTuple):
    """An explicit Runge–Kutta method in which each stage uses only the slope before it."""

    nodes: tuple[float, ...]
    weights: tuple[int, ...]  # whole numbers, so that a constant reward is integrated exactly


MIDPOINT = Method((0, 0.5), (0, 1))
RK4 = Method((0, 0.5, 0.5, 1), (1, 2, 2, 1))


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

    def discounted(self, rho: float) -> Array:
        """The same, discounted to the step's start."""
        _, share, _, payout, penalty = self.landing
        time = annuity(rho, self.h * share)
        return time * self.rate + (1 - rho * time) * payout - penalty


def annuity(rho: float, time: Any) -> Any:
    """∫ exp(-ρt) dt from 0 to `time`."""
    rho = rho + 1e-100  # so that none is no special case
    return -np.expm1(-rho * time) / rho


def draw_noise(problem: Problem, rng: Any, *batch: int) -> Any:
    """What `step` needs to simulate a problem's noise: k normals, then n uniforms. None without."""
    if not problem.diffusion:
        return None
    parts = rng.standard_normal((*batch, problem.noises)), rng.random((*batch, problem.domain.size))
    return namespace(parts[0]).concatenate(parts, -1)


@fused
def step(
    problem: Problem, x: Array, u: Array, h: Any, method: Method = RK4, noise: Array | None = None
) -> Step:
    """Hold the controls u, (B, m), from the states x, (B, n), for a time h: a number or (B,).

    It follows the drift alone unless it is given `noise`, from `draw_noise`.
    """
    if noise is None:
        free, rate = drift(problem, x, u, h, method)
        return Step(land(problem, x, free), rate, h, 0 * x)
    # Stop at the horizon, since part of a longer move would have too little variance.
    time = np.minimum(h, problem.horizon - x[:, -1]) if problem.horizon else h
    free, rate = drift(problem, x, u, time, method)
    shock, sway = shocks(problem, x, u, time, noise)
    landing = land(problem, x, free + shock, sway)
    return Step(landing._replace(share=landing.share * (time / h)), rate, h, shock)


def shocks(problem: Problem, x: Array, u: Array, h: Any, noise: Array) -> tuple[Array, Array]:
    """σ ΔW over a time h, (B, n), and the sway of the path on the way: see `landing.faces`."""
    sigma = problem.sigma(x, u) * np.sqrt(np.reshape(h, (-1, 1, 1)))
    shock = (sigma * noise[:, None, : problem.noises]).sum(2)
    _refuse_nan("diffusion", shock, x, u)
    return shock, (sigma * sigma).sum(2) * -np.log(1 - noise[:, problem.noises :])


def drift(problem: Problem, x: Array, u: Array, h: Any, method: Method) -> tuple[Array, Array]:
    """Where f alone would lead if there were no edges, and the mean reward rate on the way."""
    span = h[:, None] if isinstance(h, np.ndarray) else h
    if problem.scales.stiff:
        free, rate = _implicit(problem, x, u, span)
    else:
        free, rate = _explicit(problem, x, u, span, method)
    _refuse_nan("dynamics", free, x, u)
    _refuse_nan("reward", rate[:, None], x, u)
    return free, rate


def _refuse_nan(name: str, values: Array, x: Array, u: Array) -> None:
    if not is_traced(x) and not np.isfinite(values.sum()):
        row = np.isfinite(values.sum(1)).argmin()
        raise ValueError(f"{name} gives NaN or infinity near x = {x[row]}, u = {u[row]}")


def _explicit(problem: Problem, x: Array, u: Array, h: Any, method: Method) -> tuple[Array, Array]:
    slope = slopes = rates = 0.0 * x[:, :1]
    for node, weight in zip(*method, strict=True):
        # The user's functions need only make sense inside the box.
        stage = problem.domain.confine(x + node * h * slope) if node else x
        slope = problem.f(stage, u)
        if weight:
            slopes = slopes + weight * slope
            rates = rates + weight * problem.r(stage, u)[:, None]
    total = sum(method.weights)
    return x + h / total * slopes, rates[:, 0] / total


def _implicit(problem: Problem, x: Array, u: Array, h: Any) -> tuple[Array, Array]:
    """Linearly implicit Euler, extrapolated to second order. It damps a mode however fast."""
    domain = problem.domain
    slope, jacobian = linearise(problem.f, domain, x, u)
    whole, first = h * damped(jacobian, h, slope), h / 2 * damped(jacobian, h / 2, slope)
    midway = domain.confine(x + first * domain.half)
    second = h / 2 * damped(jacobian, h / 2, problem.f(midway, u) / domain.half)
    return x + (2 * (first + second) - whole) * domain.half, problem.r(midway, u)
