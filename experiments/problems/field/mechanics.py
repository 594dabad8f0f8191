"""Pendulums and particles."""

import numpy as np

from ctrl_envs import Angle, Interval, Problem
from ctrl_envs.common import Array
from ctrl_envs.systems import Pendulum

from .case import FieldCase, Start, columns, elapsed, from_one_start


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
