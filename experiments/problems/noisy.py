"""Problems with noise."""

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array
from experiments.problems.case import Case


def noisy_lqr(size: int = 2, epsilon: float = 0.1) -> Case:
    """The policy is that of the calm problem, so only V's constant term shows the noise."""
    gain = (5**0.5 - 1) / 2

    def value(x: Array) -> Array:
        return -gain * ((x**2).sum(1) + 2 * epsilon * size)

    problem = Problem(
        dynamics=lambda x, u: u,
        diffusion=lambda x, u: np.tile((2 * epsilon) ** 0.5 * np.eye(size), (len(x), 1, 1)),
        reward=lambda x, u: -(x**2).sum(1) - (u**2).sum(1),
        states=[Interval(-1, 1, "exit")] * size,
        controls=[Interval(-1, 1)] * size,
        discount_rate=1,
        exit_reward=value,
    )
    return Case(problem, value, lambda x: -gain * x)


def noisy_lqr_10() -> Case:
    return noisy_lqr(10, 0.1)


def noisy_lqr_50() -> Case:
    return noisy_lqr(50, 0.01)


def merton() -> Case:
    """Consume a share c of wealth, and hold a share s in a risky asset."""
    problem = Problem(
        dynamics=lambda w, u: w * (0.02 + 0.04 * u[:, 1:] - u[:, :1]),
        diffusion=lambda w, u: (0.2 * u[:, 1:] * w)[..., None],
        reward=lambda w, u: -1 / (u[:, 0] * w[:, 0]),
        states=[Interval(0.5, 2, "open")],
        controls=[Interval(0.005, 0.2), Interval(0, 1.5)],
        discount_rate=0.05,
    )
    return Case(problem, lambda w: -625 / w[:, 0], lambda w: np.tile([0.04, 0.5], (len(w), 1)))


def shaky_hand() -> Case:
    """The noise grows with both the state and the control, so the calm Riccati gain is wrong."""
    # V = -k x² and u = -k x / (1 + k / 4), where k = 1 + k / 4 - k² / (1 + k / 4) at ρ = 1.
    k = float(np.roots([19, 8, -16]).max())
    problem = Problem(
        dynamics=lambda x, u: u,
        diffusion=lambda x, u: np.stack([x, u], 2) / 2,
        reward=lambda x, u: -(x**2) - u**2,
        states=[Interval(-1, 1, "exit")],
        controls=[Interval(-2, 2)],
        discount_rate=1,
        exit_reward=lambda x: -k * x[:, 0] ** 2,
    )
    return Case(problem, lambda x: -k * x[:, 0] ** 2, lambda x: -k * x / (1 + k / 4))


def noisy_exit() -> Case:
    """The least mean time to leave a line, with a drift of ±1: T''/8 - |T'| = -1."""
    problem = Problem(
        dynamics=lambda x, u: u,
        diffusion=lambda x, u: np.full((len(x), 1, 1), 0.5),
        cost=lambda x, u: np.ones(len(x)),
        states=[Interval(-1, 1, "terminal")],
        controls=[Choices([-1, 1])],
        discount_rate=0,
    )
    return Case(problem, lambda x: 1 - abs(x[:, 0]) + (np.exp(-8) - np.exp(-8 * abs(x[:, 0]))) / 8)


def reflected() -> Case:
    """Drift right, between barriers that reflect: V - x - V' = V''/10, with V' = 0 at each."""
    powers = np.roots([0.1, 1, -1])
    weights = np.linalg.solve([powers, powers * np.exp(powers)], [-1, -1])
    problem = Problem(
        dynamics=lambda x, u: u,
        diffusion=lambda x, u: np.full((len(x), 1, 1), 0.2**0.5),
        reward=lambda x, u: x,
        states=[Interval(0, 1, "saturate")],
        controls=[Interval(-1, 1)],
        discount_rate=1,
    )
    return Case(problem, lambda x: x[:, 0] + 1 + np.exp(powers * x) @ weights)


CASES = (noisy_lqr, noisy_lqr_10, noisy_lqr_50, merton, shaky_hand, noisy_exit, reflected)
