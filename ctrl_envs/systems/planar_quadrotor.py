"""A quadrotor confined to a vertical plane, where its rotors act as two."""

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
class PlanarQuadrotor(Multirotor):
    """Recover from any attitude. The tilt a is anticlockwise, and rotor 1 is on the right."""

    names = ("x", "y", "a", "vx", "vy", "w")
    angles = (2,)
    rotors = 2
    control_weight = 0.002

    high: Sequence[float] = (5, 5, math.pi, 8, 8, 15)
    start: Sequence[Sequence[float]] = tuple((-s, s) for s in (1, 1, math.pi, 1, 1, 1))
    max_control: Positive = 9.81
    arm: Positive = 0.25  # from the centre to a rotor
    inertia: Positive = 0.05

    def dynamics(self, x: Any, u: Any, xp: ModuleType) -> tuple[Any, ...]:
        _, _, a, vx, vy, w = x
        lift = (u[0] + u[1]) / self.mass
        spin = self.arm / self.inertia * (u[0] - u[1])
        return vx, vy, w, -lift * xp.sin(a), lift * xp.cos(a) - self.gravity, spin

    def squared_distance(self, x: Any, xp: ModuleType) -> Any:
        across, up, a, vx, vy, w = x
        return across**2 + up**2 + 2 * (1 - xp.cos(a)) + 0.1 * (vx**2 + vy**2) + 0.01 * w**2

    def draw(self, canvas: "Canvas", x: Array, u: Array) -> None:
        size = canvas.room(self.lows[:2], self.high[:2]) / 6  # to scale it would be a speck
        centre, cos, sin = x[:2], math.cos(x[2]), math.sin(x[2])
        right, up = size * np.array([[cos, sin], [-sin, cos]])
        canvas.goal((0, 0))
        for hub, thrust in zip((centre + right, centre - right), u, strict=True):
            blades = [hub + 0.2 * up + side * right for side in (-0.4, 0.4)]
            canvas.rotor(centre, hub, blades, thrust / self.max_control * up)
