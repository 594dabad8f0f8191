"""Published problems of other kinds. The boxes and the sizes of the targets are ours."""

from collections.abc import Callable

import numpy as np

from ctrl_envs import Angle, Choices, Interval
from ctrl_envs.common import Array

from .case import FieldCase, columns, elapsed, from_one_start


def van_der_pol() -> FieldCase:
    """Calm an oscillator whose speed has a floor (Vassiliadis, Sargent and Pantelides 1994)."""

    def dynamics(x: Array, u: Array) -> Array:
        speed, place, _ = x.T
        return columns((1 - place**2) * speed - place + u[:, 0], speed)

    return from_one_start(
        (0, 1),
        2.9539,
        dynamics=dynamics,
        cost=lambda x, u: (x[:, :2] ** 2).sum(1) + u[:, 0] ** 2,
        states=[Interval(-0.4, 1, ("wall", "open")), Interval(-1.2, 1.2, "open")],
        controls=[Interval(-0.3, 1)],
        horizon=5,
    )


def catalyst_mixing() -> FieldCase:
    """Blend two catalysts along a tube, mostly on a singular arc (Jackson 1968, as in COPS)."""

    def dynamics(x: Array, u: Array) -> Array:
        made = u[:, 0] * (x[:, 0] - 10 * x[:, 1])
        return columns(-made, made - (1 - u[:, 0]) * x[:, 1])

    return from_one_start(
        (1, 0),
        0.048056,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: 1 - x[:, 0] - x[:, 1],
        states=[Interval(0, 1)] * 2,
        controls=[Interval(0, 1)],
        horizon=1,
    )


def goddard() -> FieldCase:
    """Climb as high as the fuel allows, through air that thins (as in COPS, at a fixed time)."""

    def dynamics(x: Array, u: Array) -> Array:
        (height, speed, mass, _), thrust = x.T, u[:, 0]
        drag = 310 * speed**2 * np.exp(-500 * (height - 1))
        return columns(speed, (thrust - drag) / mass - 1 / height**2, -2 * thrust)

    return from_one_start(
        (1, 0, 1),
        0.012836,
        dynamics=dynamics,
        reward=lambda x, u: x[:, 1],
        states=[Interval(1, 1.02), Interval(-0.05, 0.15, "open"), Interval(0.6, 1)],
        controls=[Interval(0, 3.5)],
        horizon=0.2,
    )


def fishing() -> FieldCase:
    """Fish or do not, to bring predators and prey to a balance (Sager 2005)."""

    def dynamics(x: Array, u: Array) -> Array:
        prey, predators, _ = x.T
        return x[:, :2] * columns(1 - predators - 0.4 * u[:, 0], prey - 1 - 0.2 * u[:, 0])

    return from_one_start(
        (0.5, 0.7),
        1.34408,
        dynamics=dynamics,
        cost=lambda x, u: ((x[:, :2] - 1) ** 2).sum(1),
        states=[Interval(0, 2.5)] * 2,
        controls=[Choices([0, 1])],
        horizon=12,
    )


def fuller() -> FieldCase:
    """The best control switches infinitely often before the mass comes to rest (Fuller 1960)."""
    return from_one_start(
        (0, 1),
        0.26839,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0]),
        cost=lambda x, u: x[:, 0] ** 2,
        states=[Interval(-1.5, 1.5, "open")] * 2,
        controls=[Interval(-1, 1)],
    )


def stirred_tank() -> FieldCase:
    """It has a second optimum, which costs 0.2444 and traps local methods (Luus 2000)."""

    def dynamics(x: Array, u: Array) -> Array:
        heat, excess = x[:, 0], x[:, 1]
        reaction = (excess + 0.5) * np.exp(25 * heat / (heat + 2))
        return columns(reaction - (2 + u[:, 0]) * (heat + 0.25), 0.5 - excess - reaction)

    return from_one_start(
        (0.09, 0.09),
        0.133094,
        dynamics=dynamics,
        cost=lambda x, u: (x[:, :2] ** 2).sum(1) + 0.1 * u[:, 0] ** 2,
        states=[Interval(-0.2, 0.5), Interval(-0.5, 0.2)],
        controls=[Interval(0, 5)],
        horizon=0.78,
    )


def zermelo() -> FieldCase:
    """Steer a boat across a current that grows with y (Bryson and Ho 1975)."""
    return from_one_start(
        (3.66, -1.86),
        5.3600,
        dynamics=lambda x, u: columns(np.cos(u[:, 0]) - x[:, 1], np.sin(u[:, 0])),
        cost=elapsed,
        states=[Interval(-1, 7), Interval(-2.5, 2.5)],
        controls=[Angle()],
        target=lambda x: (x**2).sum(1) - 0.1**2,
    )


def moon_landing() -> FieldCase:
    """Fall, and then brake as late as will do, for the least fuel (Meditch 1964)."""
    return from_one_start(
        (10, -2),
        7.8443,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0] - 1.5),
        cost=lambda x, u: u[:, 0],
        states=[Interval(0, 12), Interval(-6, 2)],
        controls=[Interval(0, 3)],
        target=lambda x: (x**2).sum(1) - 0.2**2,
    )


SECOND: dict[str, Callable[[], FieldCase]] = {
    "21 Van der Pol": van_der_pol,
    "22 catalyst mixing": catalyst_mixing,
    "23 Goddard's rocket": goddard,
    "24 fishing": fishing,
    "25 Fuller": fuller,
    "26 stirred tank": stirred_tank,
    "27 Zermelo": zermelo,
    "28 moon landing": moon_landing,
}
