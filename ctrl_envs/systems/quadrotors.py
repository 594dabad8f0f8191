"""Quadrotors: one confined to a vertical plane, where its rotors act as two, and one in space."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ctrl_envs.common import Array, Positive
from ctrl_envs.drawing import Canvas
from ctrl_envs.problem import Choices, Edge, Interval

from .regulator import Regulator
from .system import Bounds, Pairs


@dataclass(frozen=True, kw_only=True)
class Multirotor(Regulator):
    """Recover to a hover at the origin. Each control is a rotor's thrust, up to `max_control`.

    Attributes:
        reward: "bounded" is exp(-D) less the control cost. "quadratic" is -D less ten times that
            cost, and has walls: with a negative reward, a free exit would pay for crashing.
    """

    rotors: ClassVar[int]

    reward: Literal["bounded", "quadratic"] = "bounded"
    mass: Positive = 1.0
    gravity: float = 9.81

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.hover[0] <= self.max_control:
            thrusts = f"{self.hover[0]:g} from each rotor, but they give 0 to {self.max_control:g}"
            raise ValueError(f"hovering takes a thrust of {thrusts}; change max_control or mass")

    @property
    def edge(self) -> Edge:  # type: ignore[override]
        return "exit" if self.reward == "bounded" else "wall"

    @property
    def hover(self) -> tuple[float, ...]:  # type: ignore[override]
        return (self.mass * self.gravity / self.rotors,) * self.rotors

    def controls(self) -> list[Interval | Choices]:
        return [Interval(0, self.max_control)] * self.rotors

    def rate(self, x: Any, u: Any, xp: Any) -> Any:
        if self.reward == "bounded":
            return super().rate(x, u, xp)
        return -self.squared_distance(x, xp) - 10 * self.control_cost(u)


@dataclass(frozen=True, kw_only=True)
class PlanarQuadrotor(Multirotor):
    """Recover from any attitude. The tilt a is anticlockwise, and rotor 1 is on the right."""

    names = ("x", "y", "a", "vx", "vy", "w")
    angles = (2,)
    rotors = 2
    control_weight = 0.002

    high: Bounds = (5, 5, math.pi, 8, 8, 15)
    start: Pairs = tuple((-s, s) for s in (1, 1, math.pi, 1, 1, 1))
    max_control: Positive = 9.81
    arm: Positive = 0.25  # from the centre to a rotor
    inertia: Positive = 0.05

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        _, _, a, vx, vy, w = x
        lift = (u[0] + u[1]) / self.mass
        spin = self.arm / self.inertia * (u[0] - u[1])
        return vx, vy, w, -lift * xp.sin(a), lift * xp.cos(a) - self.gravity, spin

    def squared_distance(self, x: Any, xp: Any) -> Any:
        across, up, a, vx, vy, w = x
        return across**2 + up**2 + 2 * (1 - xp.cos(a)) + 0.1 * (vx**2 + vy**2) + 0.01 * w**2

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        size = canvas.room(self.lows[:2], self.high[:2]) / 6  # to scale it would be a speck
        centre, cos, sin = x[:2], math.cos(x[2]), math.sin(x[2])
        right, up = size * np.array([[cos, sin], [-sin, cos]])
        canvas.goal((0, 0))
        for hub, thrust in zip((centre + right, centre - right), u, strict=True):
            blades = [hub + 0.2 * up + side * right for side in (-0.4, 0.4)]
            canvas.rotor(centre, hub, blades, thrust / self.max_control * up)


@dataclass(frozen=True, kw_only=True)
class Quadrotor(Multirotor):
    """Recover from large tilts and speeds. z is up, and the attitude is in Z-Y-X Euler angles.

    The velocity is in the world's axes, and the rates p, q and r are about the body's. Rotors 1 to
    4 are on the body's +x, +y, -x and -y axes.
    """

    names = ("x", "y", "z", "roll", "pitch", "yaw", "vx", "vy", "vz", "p", "q", "r")
    angles = (3, 5)
    rotors = 4
    control_weight = 0.004

    high: Bounds = (4, 4, 4, math.pi, 1.3, math.pi, 6, 6, 6, 10, 10, 5)
    start: Pairs = tuple((-s, s) for s in (1, 1, 1, 0.8, 0.8, np.pi, *[1] * 6))
    max_control: Positive = 4.905
    arm: Positive = 0.2  # from the centre to a rotor
    inertia: Positive = 0.02  # about the body's x and y axes
    yaw_inertia: Positive = 0.04
    twist: float = 0.04  # a rotor's torque about the body's z axis, for each unit of thrust

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(-self.lows[4], self.high[4]) >= math.pi / 2:
            raise ValueError("pitch must stay strictly within ±π/2, where its angles are singular")

    def dynamics(self, x: Any, u: Any, xp: Any) -> tuple[Any, ...]:
        _, _, _, roll, pitch, yaw, vx, vy, vz, p, q, r = x
        sin_roll, sin_pitch, sin_yaw = xp.sin(roll), xp.sin(pitch), xp.sin(yaw)
        cos_roll, cos_pitch, cos_yaw = xp.cos(roll), xp.cos(pitch), xp.cos(yaw)
        lift = (u[0] + u[1] + u[2] + u[3]) / self.mass
        turn = (q * sin_roll + r * cos_roll) / cos_pitch
        lever, gyro = self.arm / self.inertia, self.yaw_inertia / self.inertia - 1
        attitude = p + turn * sin_pitch, q * cos_roll - r * sin_roll, turn
        ax = lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw)
        ay = lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw)
        az = lift * cos_roll * cos_pitch - self.gravity
        dp, dq = lever * (u[1] - u[3]) - gyro * q * r, lever * (u[2] - u[0]) + gyro * p * r
        dr = self.twist / self.yaw_inertia * (u[0] - u[1] + u[2] - u[3])
        return vx, vy, vz, *attitude, ax, ay, az, dp, dq, dr

    def squared_distance(self, x: Any, xp: Any) -> Any:
        position, velocity, rates = (x[i] ** 2 + x[i + 1] ** 2 + x[i + 2] ** 2 for i in (0, 6, 9))
        attitude = 2 * (3 - xp.cos(x[3]) - xp.cos(x[4]) - xp.cos(x[5]))
        return position + attitude + 0.1 * velocity + 0.01 * rates

    def draw(self, canvas: Canvas, x: Array, u: Array) -> None:
        from scipy.spatial.transform import Rotation  # slow to import, and only drawing needs it

        size = canvas.room(self.lows[:3], self.high[:3]) / 5  # to scale it would be a speck
        centre, floor = x[:3], self.lows[2]
        ahead, left, up = size * Rotation.from_euler("xyz", x[3:6]).as_matrix().T
        turn = np.linspace(0, 2 * math.pi, 25)[:, None]
        ring = 0.35 * (np.cos(turn) * ahead + np.sin(turn) * left)
        canvas.plumb(self.goal[:3], floor)
        canvas.plumb(centre, floor)
        canvas.goal(self.goal[:3])
        for i, hub in enumerate(centre + np.array([ahead, left, -ahead, -left])):
            canvas.rotor(centre, hub, hub + ring, u[i] / self.max_control * up, marked=i == 0)
