"""Eight published problems that nothing was tuned on. The boxes and the penalty are ours."""

from collections.abc import Callable

import numpy as np

from ctrl_envs import Angle, Choices, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, elapsed, from_one_start


def orbit_raising() -> FieldCase:
    """Point a weak, steady thrust so as to end on the widest circle (Bryson and Ho 1975)."""

    def dynamics(x: Array, u: Array) -> Array:
        (radius, outward, along, t), angle = x.T, u[:, 0]
        thrust, pull = 0.1405 / (1 - 0.0749 * t), along**2 / radius - 1 / radius**2
        return columns(
            outward,
            pull + thrust * np.sin(angle),
            thrust * np.cos(angle) - outward * along / radius,
        )

    return from_one_start(
        (1, 0, 1),
        0.54254,
        dynamics=dynamics,
        reward=lambda x, u: x[:, 1],
        final_reward=lambda x: -50 * (x[:, 1] ** 2 + (x[:, 2] - x[:, 0] ** -0.5) ** 2),
        states=[Interval(0.9, 1.7), Interval(-0.2, 0.5), Interval(0.5, 1.2)],
        controls=[Angle()],
        horizon=3.32,
    )


def chemotherapy() -> FieldCase:
    """Hold down a tumour that grows by Gompertz's law (Fister and Panetta 2003)."""
    return from_one_start(
        (0.975,),
        20.573,
        dynamics=lambda x, u: -x[:, :1] * (0.3 * np.log(x[:, :1]) + 0.45 * u),
        cost=lambda x, u: 3 * x[:, 0] ** 2 + u[:, 0] ** 2,
        states=[Interval(0.05, 1)],
        controls=[Interval(0, 3)],
        horizon=20,
    )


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


def stall_recovery() -> FieldCase:
    """Level an F-8 from 25° of attack, with a cubic elevator (Garrard and Jordan 1977)."""

    def dynamics(x: Array, u: Array) -> Array:
        (a, pitch, q), e = x.T, u[:, 0]
        lift = -0.877 * a + 0.47 * a**2 + 3.846 * a**3 - 0.019 * pitch**2
        lift += (1 - 0.088 * a - a**2) * q + (0.28 * a**2 - 0.215) * e + 0.47 * a * e**2
        moment = -4.208 * a - 0.47 * a**2 - 3.564 * a**3 - 0.396 * q
        moment += (6.265 * a**2 - 20.967) * e + 46 * a * e**2
        return columns(lift + 0.63 * e**3, q, moment + 61.4 * e**3)

    return from_one_start(
        (np.radians(25), 0, 0),
        0.038815,
        dynamics=dynamics,
        cost=lambda x, u: ((x**2).sum(1) / 4 + u[:, 0] ** 2) / 2,
        states=[Interval(-0.6, 0.6), Interval(-1, 1), Interval(-1.5, 1.5)],
        controls=[Interval(-0.2, 0.2)],
    )


def double_tank() -> FieldCase:
    """Fill the lower of two tanks to a level, with a valve of two settings (Sager's library)."""

    def dynamics(x: Array, u: Array) -> Array:
        upper, lower = np.sqrt(x[:, :2]).T
        return columns(u[:, 0] - upper, upper - lower)

    return from_one_start(
        (2, 2),
        4.7313,
        dynamics=dynamics,
        cost=lambda x, u: 2 * (x[:, 1] - 3) ** 2,
        states=[Interval(0.5, 4.5)] * 2,
        controls=[Choices([1, 2])],
        horizon=10,
    )


def three_modes() -> FieldCase:
    """Switch among three linear systems, above a floor (Egerstedt, Wardi and Axelsson 2006)."""

    def dynamics(x: Array, u: Array) -> Array:
        (a, b, _), k = x.T, u[:, 0]
        first, second, third = k * (k - 1) / 2, 1 - k**2, k * (k + 1) / 2  # one of them is 1
        return columns(
            -first * a + second * (a + b) + third * (a - b),
            first * (a + 2 * b) + second * (a - 2 * b) + third * (a + b),
        )

    return from_one_start(
        (0.5, 0.5),
        0.99556,
        dynamics=dynamics,
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2,
        states=[Interval(0.4, 1.5, ("wall", "open")), Interval(0, 1.5, "open")],
        controls=[Choices([-1, 0, 1])],
        horizon=1,
    )


def yeo() -> FieldCase:
    """A forced system whose best control is nearly singular (Yeo 1980, as in Luus 2000)."""

    def dynamics(x: Array, u: Array) -> Array:
        return columns(x[:, 1], 16 * x[:, 3] - 8 - x[:, 2] * u[:, 0], u[:, 0])

    def cost(x: Array, u: Array) -> Array:
        a, b, c, t = x.T
        return a**2 + b**2 + 0.0005 * (b + 16 * t - 8 - 0.1 * c * u[:, 0] ** 2) ** 2

    return from_one_start(
        (0, -1, -np.sqrt(5)),
        0.11925,
        dynamics=dynamics,
        cost=cost,
        states=[Interval(-0.5, 0.5, "open"), Interval(-1.2, 1.2, "open"), Interval(-3, 3)],
        controls=[Interval(-4, 10)],
        horizon=1,
    )


def dielectrophoresis() -> FieldCase:
    """Move a particle by the dipole that a field induces in it (Chang, Petit and Rouchon 2006)."""
    return from_one_start(
        (1, 0),
        7.8113,
        dynamics=lambda x, u: columns((x[:, 1] - 0.75 * u[:, 0]) * u[:, 0], u[:, 0] - x[:, 1]),
        cost=elapsed,
        states=[Interval(0, 2.5), Interval(-1, 1)],
        controls=[Interval(-1, 1)],
        target=lambda x: 2 - x[:, 0],
    )


FOURTH: dict[str, Callable[[], FieldCase]] = {
    "41 orbit raising": orbit_raising,
    "42 chemotherapy": chemotherapy,
    "43 renewable resource": renewable_resource,
    "44 stall recovery": stall_recovery,
    "45 double tank": double_tank,
    "46 three modes": three_modes,
    "47 Yeo": yeo,
    "48 dielectrophoresis": dielectrophoresis,
}
