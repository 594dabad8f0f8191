"""A rigid body with four rotors in a cross, free in three dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.common import Array, Positive

from .multirotor import Multirotor

if TYPE_CHECKING:
    from ctrl_envs.drawing.canvas import Canvas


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

    high: Sequence[float] = (4, 4, 4, math.pi, 1.3, math.pi, 6, 6, 6, 10, 10, 5)
    start: Sequence[Sequence[float]] = tuple(
        (-s, s) for s in (1, 1, 1, 0.8, 0.8, math.pi, *[1] * 6)
    )
    max_control: Positive = 4.905
    arm: Positive = 0.2  # from the centre to a rotor
    inertia: Positive = 0.02  # about the body's x and y axes
    yaw_inertia: Positive = 0.04
    twist: float = 0.04  # a rotor's torque about the body's z axis, for each unit of thrust

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(-self.lows[4], self.high[4]) >= math.pi / 2:
            raise ValueError(
                "pitch must stay strictly within ±π/2, where Euler angles are singular; "
                f"got the bounds {self.lows[4]} and {self.high[4]}"
            )

    def dynamics(self, x: Any, u: Any, xp: ModuleType) -> tuple[Any, ...]:
        _, _, _, roll, pitch, yaw, vx, vy, vz, p, q, r = x
        sin_roll, sin_pitch, sin_yaw = xp.sin(roll), xp.sin(pitch), xp.sin(yaw)
        cos_roll, cos_pitch, cos_yaw = xp.cos(roll), xp.cos(pitch), xp.cos(yaw)
        lift = (u[0] + u[1] + u[2] + u[3]) / self.mass
        turn = (q * sin_roll + r * cos_roll) / cos_pitch
        lever, gyro = self.arm / self.inertia, self.yaw_inertia / self.inertia - 1
        return (
            vx,
            vy,
            vz,
            p + turn * sin_pitch,
            q * cos_roll - r * sin_roll,
            turn,
            lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw),
            lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw),
            lift * cos_roll * cos_pitch - self.gravity,
            lever * (u[1] - u[3]) - gyro * q * r,
            lever * (u[2] - u[0]) + gyro * p * r,
            self.twist / self.yaw_inertia * (u[0] - u[1] + u[2] - u[3]),
        )

    def squared_distance(self, x: Any, xp: ModuleType) -> Any:
        position, velocity, rates = (x[i] ** 2 + x[i + 1] ** 2 + x[i + 2] ** 2 for i in (0, 6, 9))
        attitude = 2 * (3 - xp.cos(x[3]) - xp.cos(x[4]) - xp.cos(x[5]))
        return position + attitude + 0.1 * velocity + 0.01 * rates

    def draw(self, canvas: "Canvas", x: Array, u: Array) -> None:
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
