"""One frame of a system, drawn in world coordinates with y upwards."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctrl_envs.common import Array
from ctrl_envs.problem import Problem

Point = Sequence[float] | Array  # (x, y), or (x, y, z) with z upwards

WIDTH, HEIGHT = 560, 368
OVERSAMPLE = 2  # Pillow does not antialias
PAPER, INK, FAINT = "#fafaf7", "#2b303a", "#b9bec7"
BODY, EFFORT, GOAL = "#3572b0", "#e8732c", "#3aa76d"
# Space is seen from the side of -y, turned and from above, so that no two axes line up.
TURN, TILT = math.radians(30), math.radians(20)
RIGHT = np.array([math.cos(TURN), -math.sin(TURN), 0])
UP = np.array([math.sin(TURN) * math.sin(TILT), math.cos(TURN) * math.sin(TILT), math.cos(TILT)])


class Canvas:
    """The parts that mechanisms are drawn from. Positions are in metres, thicknesses in pixels."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE), PAPER)
        self._pen = ImageDraw.Draw(self.image)
        self.view(1.0)

    def view(self, reach: float, centre: Point = (0, 0)) -> None:
        """Show `reach` above and below the centre, and half as much again to each side."""
        self._scale, self._centre = HEIGHT / (2 * reach), _flat(centre)

    def room(self, low: Point, high: Point) -> float:
        """Outline a box in the plane or in space, and fill the view with it. Returns the reach."""
        corners = np.array(list(itertools.product(*zip(low, high, strict=True))))
        width, height = np.ptp([_flat(corner) for corner in corners], axis=0)
        self.view(reach := 0.53 * max(height, width * HEIGHT / WIDTH), corners.mean(0))
        for a, b in itertools.combinations(corners, 2):
            if (a != b).sum() == 1:
                self._line([self._pixel(a), self._pixel(b)], 1, FAINT)
        return reach

    def plumb(self, at: Point, floor: float) -> None:
        """A line down to a spot on the floor, which shows how far away a point in space is."""
        foot = self._pixel((at[0], at[1], floor))
        self._line([self._pixel(at), foot], 1, FAINT)
        self._disc(foot, 3, FAINT)

    def rotor(
        self, body: Point, hub: Point, blades: Iterable[Point], thrust: Array, marked: bool = False
    ) -> None:
        """An arm, the outline of its blades, and an arrow for the vector `thrust`."""
        a, b = self._pixel(body), self._pixel(hub)
        self._line([a, b], 5, BODY)
        self._line([self._pixel(point) for point in blades], 2, BODY if marked else INK)
        self._disc(a, 5, INK)
        if thrust.any():
            self._arrow([b, self._pixel(hub + thrust)], 2)

    def link(self, joint: Point, tip: Point) -> None:
        a, b = self._pixel(joint), self._pixel(tip)
        self._line([a, b], 12, BODY)
        self._disc(b, 6, BODY)
        self._disc(a, 8, INK)
        self._disc(a, 3, PAPER)

    def goal(self, at: Point) -> None:
        centre = self._fine(self._pixel(at))[0]
        self._pen.circle(centre, 13 * OVERSAMPLE, None, GOAL, 2 * OVERSAMPLE)

    def rail(self, left: float, right: float) -> None:
        ends = [self._pixel((end, 0)) + np.array([0, 21]) for end in (left, right)]
        self._line(ends, 3, FAINT)
        for end in ends:
            self._line([end + np.array([0, 2]), end - np.array([0, 16])], 3, FAINT)

    def cart(self, at: Point) -> None:
        p = self._pixel(at)
        corners = self._fine(p - (26, 10), p + np.array([26, 12]))
        self._pen.rounded_rectangle(corners, 4 * OVERSAMPLE, "#6b7380")
        for side in (-15, 15):
            self._disc(p + np.array([side, 14]), 6, INK)

    def force(self, at: Point, effort: float) -> None:
        """A horizontal arrow, for an effort between -1 and 1."""
        if effort:
            tail = self._pixel(at) + np.array([math.copysign(30, effort), 0])
            self._arrow([tail, tail + np.array([28 * effort, 0])])

    def torque(self, at: Point, effort: float) -> None:
        """A curved arrow, anticlockwise for a positive effort."""
        if effort:
            turn = np.linspace(0, 1.2 * math.pi * effort, 24) - math.pi / 2
            self._arrow(list(self._pixel(at) + 26 * np.stack([np.cos(turn), -np.sin(turn)], 1)))

    def caption(self, text: str) -> None:
        font = ImageFont.load_default(15 * OVERSAMPLE)
        self._pen.text((12 * OVERSAMPLE, 10 * OVERSAMPLE), text, INK, font)

    def _pixel(self, point: Point) -> Array:
        offset = _flat(point) - self._centre
        return offset * (self._scale, -self._scale) + (WIDTH / 2, HEIGHT / 2)

    def _fine(self, *pixels: Array) -> list[tuple[float, float]]:
        return [(OVERSAMPLE * float(x), OVERSAMPLE * float(y)) for x, y in pixels]

    def _line(self, pixels: list[Array], width: int, colour: str) -> None:
        self._pen.line(self._fine(*pixels), colour, width * OVERSAMPLE, "curve")

    def _disc(self, pixel: Array, radius: int, colour: str) -> None:
        self._pen.circle(self._fine(pixel)[0], radius * OVERSAMPLE, colour)

    def _arrow(self, path: list[Array], width: int = 4) -> None:
        self._line(path, width, EFFORT)
        end, (dx, dy) = path[-1], path[-1] - path[-2]
        along, across = np.array([[dx, dy], [-dy, dx]]) / max(math.hypot(dx, dy), 1e-9)
        along, across = (2 * width + 3) * along, (1.5 * width + 1) * across
        self._pen.polygon(self._fine(end + along, end + across, end - across), EFFORT)


def _flat(point: Point) -> Array:
    """A point of the plane, or the parallel projection of one in space."""
    return np.array([RIGHT, UP]) @ point if len(point) == 3 else np.array(point)


def frame(problem: Problem, x: Array, u: Array, t: float) -> Array:
    """The system at one moment, as (height, width, 3) bytes."""
    if problem.draw is None:
        raise ValueError("this Problem cannot be drawn: it was given no `draw` function")
    canvas = Canvas()
    problem.draw(canvas, x, u)
    canvas.caption(f"t = {t:.2f} s")
    return np.array(canvas.image.reduce(OVERSAMPLE))
