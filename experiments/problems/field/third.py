"""Eight more published problems. The boxes and the sizes of the targets are ours."""

from collections.abc import Callable

import numpy as np

from ctrl_envs import Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, elapsed, from_one_start


def rayleigh() -> FieldCase:
    """Quench a tunnel diode's oscillation (Jacobson and Mayne 1970)."""

    def dynamics(x: Array, u: Array) -> Array:
        current, rate, _ = x.T
        return columns(rate, rate * (1.4 - 0.14 * rate**2) - current + 4 * u[:, 0])

    return from_one_start(
        (-5, -5),
        29.376,
        dynamics=dynamics,
        cost=lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(-6, 6, "open")] * 2,
        controls=[Interval(-8, 8)],
        horizon=2.5,
    )


def fed_batch() -> FieldCase:
    """Feed a yeast culture so that it secretes the most protein (Park and Ramirez 1988)."""

    def dynamics(x: Array, u: Array) -> Array:
        (secreted, protein, cells, sugar, volume, _), feed = x.T, u[:, 0]
        growth, dilution = 21.87 * sugar / (sugar + 0.4) / (sugar + 62.5), feed / volume
        return columns(
            4.75 * growth / (0.12 + growth) * (protein - secreted) - dilution * secreted,
            sugar * np.exp(-5 * sugar) / (0.1 + sugar) * cells - dilution * protein,
            (growth - dilution) * cells,
            dilution * (20 - sugar) - 7.3 * growth * cells,
            feed,
        )

    return from_one_start(
        (0, 0, 1, 5, 1),
        32.695,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 0] * x[:, 4],
        states=[*[Interval(0, 4)] * 3, Interval(0, 10), Interval(1, 20)],
        controls=[Interval(0, 2)],
        horizon=15,
    )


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


def moving_limit() -> FieldCase:
    """The speed has a ceiling that dips as time passes (Jacobson and Lele 1969)."""
    return from_one_start(
        (0, -1),
        0.16982,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0] - x[:, 1]),
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2 + 0.005 * u[:, 0] ** 2,
        obstacle=lambda x: 8 * (x[:, 2] - 0.5) ** 2 - 0.5 - x[:, 1],
        states=[Interval(-0.5, 0.5, "open"), Interval(-1.2, 0.5, "open")],
        controls=[Interval(-20, 20)],
        horizon=1,
    )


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


def particle_steering() -> FieldCase:
    """Reach a height in level flight, in the least time (Bryson and Ho 1975, as in COPS)."""
    return from_one_start(
        (0, 0, 0),
        0.54306,
        dynamics=lambda x, u: columns(x[:, 2], 100 * np.cos(u[:, 0]), 100 * np.sin(u[:, 0])),
        cost=elapsed,
        states=[Interval(0, 6), Interval(0, 50), Interval(-5, 25)],
        controls=[Interval(-np.pi / 2, np.pi / 2)],
        target=lambda x: (5 * (x[:, 0] - 5)) ** 2 + (x[:, 1] - 45) ** 2 + x[:, 2] ** 2 - 1,
    )


def insect_colony() -> FieldCase:
    """Raise workers, and at the right moment only queens (Macevicz and Oster 1976)."""
    return from_one_start(
        (1, 0),
        42.305,
        dynamics=lambda x, u: columns(
            (0.5 * u[:, 0] - 0.1) * x[:, 0], (1 - u[:, 0]) * x[:, 0] - 0.05 * x[:, 1]
        ),
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 1],
        states=[Interval(0, 60), Interval(0, 60)],
        controls=[Interval(0, 1)],
        horizon=10,
    )


def robbins() -> FieldCase:
    """Three integrators, whose best path touches a wall infinitely often (Robbins 1980)."""
    return from_one_start(
        (1, -2, 0),
        19.433,
        dynamics=lambda x, u: columns(x[:, 1], x[:, 2], u[:, 0]),
        cost=lambda x, u: 3 * x[:, 0] + u[:, 0] ** 2 / 2,
        states=[Interval(0, 1.5, ("wall", "open")), *[Interval(-3, 3, "open")] * 2],
        controls=[Interval(-15, 15)],
        horizon=10,
    )


THIRD: dict[str, Callable[[], FieldCase]] = {
    "31 Rayleigh": rayleigh,
    "32 fed batch": fed_batch,
    "33 advertising": advertising,
    "34 moving limit": moving_limit,
    "35 shallow lake": shallow_lake,
    "36 particle steering": particle_steering,
    "37 insect colony": insect_colony,
    "38 Robbins": robbins,
}
