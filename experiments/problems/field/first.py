"""The cases on which the defaults were developed.

They come from the examples and trackers of OptimalControl.jl (1), InfiniteOpt.jl (2), dymos (3),
python-control (4), GEKKO (13, 15), opty (14) and EconPDEs.jl (17), and from textbooks. The boxes
and the penalties are ours.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs import Angle, Choices, Interval, Problem
from ctrl_envs.common import Array
from ctrl_envs.systems import Pendulum

from .case import FieldCase, Start, columns, elapsed, from_one_start


def bryson_denham() -> FieldCase:
    """A mass must turn back short of a wall, which the best path rides."""
    return from_one_start(
        (0, 1),
        3.8602,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0]),
        cost=lambda x, u: u[:, 0] ** 2 / 2,
        final_reward=lambda x: -500 * (x[:, 0] ** 2 + (x[:, 1] + 1) ** 2),
        states=[Interval(-0.1, 1 / 9, ("open", "wall")), Interval(-1.2, 1.2, "open")],
        controls=[Interval(-10, 10)],
        horizon=1,
    )


def cubed_force() -> FieldCase:
    """A small force costs more than a large one for part of the time, so the best one switches."""
    return from_one_start(
        (1, 0),
        1.5902,
        dynamics=lambda x, u: columns(x[:, 1], u[:, 0] ** 3),
        cost=lambda x, u: x[:, 0] ** 2 + x[:, 1] ** 2 + u[:, 0] ** 2,
        states=[Interval(-1.5, 1.5, "open")] * 2,
        controls=[Interval(-2, 2)],
        horizon=8,
    )


def long_horizon(horizon: float) -> FieldCase:
    """All that matters happens in the first and the last few units of time."""
    return from_one_start(
        (1.5,),
        1.6446,
        dynamics=lambda x, u: u - x[:, :1],
        cost=lambda x, u: (x[:, 0] ** 2 + u[:, 0] ** 2) / 2,
        final_reward=lambda x: -50 * (x[:, 0] - 1) ** 2,
        states=[Interval(-2, 2)],
        controls=[Interval(-5, 5)],
        horizon=horizon,
    )


def lane_change() -> FieldCase:
    """The final cost's range is a billion times the optimum."""

    def dynamics(x: Array, u: Array) -> Array:
        heading, (speed, steering) = x[:, 2], u.T
        turn = speed / 3 * np.tan(steering)
        return columns(speed * np.cos(heading), speed * np.sin(heading), turn)

    return from_one_start(
        (0, -2, 0),
        0.002714,
        dynamics=dynamics,
        cost=lambda x, u: 0.1 * x[:, 2] ** 2 + (u[:, 0] - 10) ** 2 + u[:, 1] ** 2,
        final_reward=lambda x: -1000 * ((x[:, 0] - 100) ** 2 + (x[:, 1] - 2) ** 2 + x[:, 2] ** 2),
        states=[Interval(0, 125), Interval(-4, 4), Interval(-0.3, 0.3)],
        controls=[Interval(8, 12), Interval(-0.1, 0.1)],
        horizon=10,
    )


def epidemic(start: Start | None = None) -> FieldCase:
    """Lock down as little as keeps the infected within the hospitals' capacity. Time is in days."""

    def dynamics(x: Array, u: Array) -> Array:
        infections = 0.25 * (1 - u[:, 0]) * x[:, 0] * x[:, 1]
        return columns(-infections, infections - 0.1 * x[:, 1])

    problem = Problem(
        dynamics=dynamics,
        cost=lambda x, u: u[:, 0] ** 2 + 2 * x[:, 1],
        states=[Interval(0, 1), Interval(0, 0.02)],
        controls=[Interval(0, 0.7)],
        discount_rate=1 / 365,
        start=[(x, x) for x in start] if start else None,
    )
    best: dict[Start, float] = {(0.99, 0.001): 42.382, (0.9, 0.015): 36.803, (0.7, 0.01): 14.329}
    return FieldCase(problem, {start: (best | {OUTBREAK: 39.489})[start]} if start else best)


OUTBREAK = 0.999, 1e-5


def hanging_pendulum() -> FieldCase:
    """Our own, from the kink at which two routes part."""
    best: dict[Start, float] = {(np.pi, 0): 0.6952, (3.05, 0): 0.7216, (np.pi, 1): 0.7408}
    return FieldCase(Pendulum().problem(), best)


def furuta() -> FieldCase:
    """A pendulum on a turning arm, to be swung up by the arm's motor."""
    mass, arm, half = 0.024, 0.085, 0.0645
    jr, jp, k = 0.095 * arm**2 / 3 + mass * arm**2, 4 * mass * half**2 / 3, mass * half * arm

    def dynamics(x: Array, u: Array) -> Array:
        _, alpha, turn, swing = x.T
        s, c = np.sin(alpha), np.cos(alpha)
        motor = 0.042 * (u[:, 0] - 0.042 * turn) / 8.4
        on_arm = motor - 0.0005 * turn - 2 * jp * s * c * turn * swing - k * s * swing**2
        on_rod = -0.00005 * swing + jp * s * c * turn**2 + 9.81 * mass * half * s
        inertia, coupling = jr + jp * s**2, k * c
        determinant = inertia * jp - coupling**2
        accelerations = jp * on_arm + coupling * on_rod, coupling * on_arm + inertia * on_rod
        return columns(turn, swing, *(a / determinant for a in accelerations))

    def cost(x: Array, u: Array) -> Array:
        theta, alpha, turn, swing = x.T
        pose = 2 * theta**2 + 10 * (1 - np.cos(alpha))
        return pose + 0.02 * turn**2 + 0.005 * swing**2 + 0.1 * u[:, 0] ** 2

    problem = Problem(
        dynamics=dynamics,
        cost=cost,
        states=[Interval(-2, 2), Angle(), Interval(-30, 30, "open"), Interval(-40, 40, "open")],
        controls=[Interval(-5, 5)],
        discount_rate=0.5,
        start=[(-0.2, 0.2), (np.pi - 0.2, np.pi + 0.2), (-0.5, 0.5), (-0.5, 0.5)],
        dt=0.002,
    )
    return FieldCase(problem, {(0, np.pi, 0, 0): 14.740})


def reactor(set_points: bool = False) -> FieldCase:
    """Cool a stirred tank to an unstable temperature: 350 K, or a third state that never moves."""

    def rate(temperature: Any) -> Any:
        return 7.2e10 * np.exp(-8750 / temperature)

    def dynamics(x: Array, u: Array) -> Array:
        concentration, temperature, *fixed = x.T
        reaction, cooling = rate(temperature) * concentration, 2.09205 * (u[:, 0] - temperature)
        heating = 350 - temperature + 209.205 * reaction + cooling
        return columns(1 - concentration - reaction, heating, *(0 * s for s in fixed))

    def cost(x: Array, u: Array) -> Array:
        wanted = x[:, 2] if set_points else 350
        holding = wanted - (350 - wanted + 209.205 / (1 + 1 / rate(wanted))) / 2.09205
        return (x[:, 1] - wanted) ** 2 + 0.05 * (u[:, 0] - holding) ** 2

    problem = Problem(
        dynamics=dynamics,
        cost=cost,
        states=[Interval(0, 1), Interval(310, 400), *[Interval(340, 365)] * set_points],
        controls=[Interval(270, 330)],
        discount_rate=0.2,
        start=[(0.3, 0.7), (335, 355), *[(340, 365)] * set_points],
    )
    if not set_points:
        return FieldCase(problem, {(0.7, 335): 29.578, (0.3, 355): 3.6597})
    costs = {350: 0, 345: 2.5608, 340: 10.032, 365: 29.987}
    return FieldCase(problem, {(0.5, 350, wanted): best for wanted, best in costs.items()})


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


def two_ends() -> FieldCase:
    """Either of two places will do, and it starts midway."""
    problem = Problem(
        dynamics=lambda x, u: u,
        cost=lambda x, u: u[:, 0] ** 2 / 2,
        final_reward=lambda x: -((abs(x[:, 0]) - 1) ** 2),
        states=[Interval(-2, 2, "open")],
        controls=[Interval(-2, 2)],
        horizon=1,
        discount_rate=0,
    )
    return FieldCase(problem, {(0,): 1 / 3})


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


def brachistochrone() -> FieldCase:
    """The control is the wire's angle from straight down."""

    def dynamics(x: Array, u: Array) -> Array:
        speed, sin, cos = x[:, 2], np.sin(u[:, 0]), np.cos(u[:, 0])
        return columns(speed * sin, -speed * cos, 9.81 * cos)

    return from_one_start(
        (0, 10, 0),
        1.7912,
        dynamics=dynamics,
        cost=elapsed,
        states=[Interval(0, 11), Interval(3, 10), Interval(0, 12)],
        controls=[Interval(0, np.pi)],
        target=lambda x: (x[:, 0] - 10) ** 2 + (x[:, 1] - 5) ** 2 - 0.1**2,
    )


def batch_reactor() -> FieldCase:
    """A turns into B, and B into waste. The control is the temperature."""

    def dynamics(x: Array, u: Array) -> Array:
        made = 4000 * np.exp(-2500 / u[:, 0]) * x[:, 0] ** 2
        return columns(-made, made - 620_000 * np.exp(-5000 / u[:, 0]) * x[:, 1])

    return from_one_start(
        (1, 0),
        0.610802,
        dynamics=dynamics,
        reward=lambda x, u: np.zeros(len(x)),
        final_reward=lambda x: x[:, 1],
        states=[Interval(0, 1)] * 2,
        controls=[Interval(298, 398)],
        horizon=1,
    )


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


FIRST: dict[str, Callable[[], FieldCase]] = {
    "1 Bryson–Denham": bryson_denham,
    "2 cubed force": cubed_force,
    **{f"3 horizon of {t}": partial(long_horizon, t) for t in (10, 100, 1000)},
    "4 lane change": lane_change,
    "5 epidemic": epidemic,
    "5 epidemic, one start": partial(epidemic, (0.99, 0.001)),
    "6 outbreak": partial(epidemic, OUTBREAK),
    "7 hanging pendulum": hanging_pendulum,
    "8 Furuta pendulum": furuta,
    "9 reactor": reactor,
    "10 set-points": partial(reactor, set_points=True),
    "11 parking": parking,
    "12 two ends": two_ends,
    "13 Jennings": jennings,
    "14 brachistochrone": brachistochrone,
    "15 batch reactor": batch_reactor,
    "16 battery": battery,
    "17 default": default,
}
