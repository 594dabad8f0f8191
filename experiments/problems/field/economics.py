"""Markets, debt and resources."""

import numpy as np

from ctrl_envs import Choices, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, from_one_start


def battery() -> FieldCase:
    """Trade its charge for a day, at a price that wanders about a daily cycle."""

    def dynamics(x: Array, u: Array) -> Array:
        _, price, hour = x.T
        return columns(u[:, 0], 0.3 * (50 - 20 * np.sin(2 * np.pi * hour / 24) - price))

    return from_one_start(
        (0, 50),
        130.46,
        dynamics=dynamics,
        diffusion=lambda x, u: np.tile([[0.0], [10.0]], (len(x), 1, 1)),
        reward=lambda x, u: -x[:, 1] * u[:, 0] - 2 * u[:, 0] ** 2,
        final_reward=lambda x: 40 * x[:, 0],
        states=[Interval(0, 4), Interval(0, 100, "open")],
        controls=[Interval(-1, 1)],
        horizon=24,
    )


def default() -> FieldCase:
    """Leland's firm pays a coupon until its owners give up, which is a choice that freezes all."""
    problem = Problem(
        dynamics=lambda x, u: 0 * x,
        diffusion=lambda x, u: (0.1 * x * u)[..., None],
        reward=lambda x, u: (x - 0.04) * u,
        states=[Interval(0.01, 0.2, "open")],
        controls=[Choices([0, 1])],
        discount_rate=0.02,
    )
    return FieldCase(problem, {(0.04,): 0.3605, (0.2,): 8.029})


def advertising() -> FieldCase:
    """Win a share of a market that also forgets, and wanders (Sethi 1983)."""
    problem = Problem(
        dynamics=lambda x, u: u * np.sqrt(1 - x) - 0.5 * x,
        diffusion=lambda x, u: (0.5 * x * (1 - x))[..., None],
        reward=lambda x, u: x[:, 0] - u[:, 0] ** 2,
        states=[Interval(0, 1)],
        controls=[Interval(0, 2)],
        discount_rate=0.1,
    )
    return FieldCase(problem, {(0.1,): 3.3190, (0.9,): 4.2249})


def shallow_lake() -> FieldCase:
    """Keep a lake clear, or else let it turn (Mäler, Xepapadeas and de Zeeuw 2003)."""
    problem = Problem(
        dynamics=lambda x, u: u - 0.65 * x + x**2 / (1 + x**2),
        reward=lambda x, u: np.log(u[:, 0]) - 0.5 * x[:, 0] ** 2,
        states=[Interval(0, 2.5)],
        controls=[Interval(0.01, 1)],
        discount_rate=0.03,
    )
    return FieldCase(problem, {(0.2,): -71.362, (0.7,): -75.341, (1.2,): -78.345})


def renewable_resource() -> FieldCase:
    """Harvest a share of a stock whose growth is logistic and noisy (Pindyck 1984)."""
    problem = Problem(
        dynamics=lambda x, u: x * (0.5 * (1 - x) - u),
        diffusion=lambda x, u: 0.1 * x[..., None],
        cost=lambda x, u: (1 / u + 5 * u) / x,
        states=[Interval(0.1, 1, "open")],
        controls=[Interval(0.02, 1)],
        discount_rate=0.05,
    )
    return FieldCase(problem, {(0.2,): 264.18, (0.8,): 198.13})
