"""Cars, boats, rockets and aircraft."""

import numpy as np

from ctrl_envs import Angle, Interval, Problem
from ctrl_envs.common import Array

from .case import FieldCase, columns, elapsed, from_one_start


def lane_change() -> FieldCase:
    """The final cost's range is a billion times the optimum."""

    def dynamics(x: Array, u: Array) -> Array:
        heading, (speed, steering) = x[:, 2], u.T
        turn = speed / 3 * np.tan(steering)
        return columns(speed * np.cos(heading), speed * np.sin(heading), turn)

    case = from_one_start(
        (0, -2, 0),
        0.002714,
        dynamics=dynamics,
        cost=lambda x, u: 0.1 * x[:, 2] ** 2 + (u[:, 0] - 10) ** 2 + u[:, 1] ** 2,
        final_reward=lambda x: -1000 * ((x[:, 0] - 100) ** 2 + (x[:, 1] - 2) ** 2 + x[:, 2] ** 2),
        states=[Interval(0, 125), Interval(-4, 4), Interval(-0.3, 0.3)],
        controls=[Interval(8, 12), Interval(-0.1, 0.1)],
        horizon=10,
    )
    return case._replace(seconds=180)


def parking() -> FieldCase:
    """Drive a unicycle round a pillar, into a pose, in the least time."""
    problem = Problem(
        dynamics=lambda x, u: columns(
            u[:, 0] * np.cos(x[:, 2]), u[:, 0] * np.sin(x[:, 2]), u[:, 1]
        ),
        cost=elapsed,
        states=[Interval(-2.5, 2.5), Interval(-2, 2), Angle()],
        controls=[Interval(-1, 1), Interval(-1.5, 1.5)],
        obstacle=lambda x: x[:, 0] ** 2 + x[:, 1] ** 2 - 0.6**2,
        target=lambda x: (x[:, 0] - 1.5) ** 2 + x[:, 1] ** 2 + (1 - np.cos(x[:, 2])) / 2 - 0.01,
        discount_rate=0,
    )
    starts = (-1.5, 0, 0), (1.5, 0.5, 0), (1.5, 1.2, 0), (2.24, -1.74, -2.92)
    return FieldCase(problem, dict(zip(starts, (3.1629, 1.3694, 2.1817, 2.4326), strict=True)))


def jennings() -> FieldCase:
    """Turn and drive to the origin, in the least time."""
    return from_one_start(
        (np.pi / 2, 4, 0),
        4.2212,
        dynamics=lambda x, u: columns(u[:, 0], np.cos(x[:, 0]), np.sin(x[:, 0])),
        cost=elapsed,
        states=[Angle(), Interval(-2, 5), Interval(-2, 2)],
        controls=[Interval(-2, 2)],
        target=lambda x: x[:, 1] ** 2 + x[:, 2] ** 2 - 0.1**2,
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
