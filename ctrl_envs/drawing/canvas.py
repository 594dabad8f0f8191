"""One frame of a system, drawn in world coordinates with y upwards."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ctrl_envs.model.checks import Array
from ctrl_envs.model.problem import Problem

Point = tuple[float, float]

WIDTH, HEIGHT = 560, 368
OVERSAMPLE = 2  # Pillow does not antialias
PAPER, INK, FAINT = "#fafaf7", "#2b303a", "#b9bec7"
BODY, EFFORT, GOAL = "#3572b0", "#e8732c", "#3aa76d"


class Canvas:
    """The parts that mechanisms are drawn from. Positions are in metres, thicknesses in pixels."""

    def __init__(self) -> None:
        self.image = Image.new("RGB", (WIDTH * OVERSAMPLE, HEIGHT * OVERSAMPLE), PAPER)
        self._pen = ImageDraw.Draw(self.image)
        self.view(1.0)

    def view(self, reach: float, centre: Point = (0, 0)) -> None:
        """Show `reach` above and below the centre, and half as much again to each side."""
        self._scale, self._centre = HEIGHT / (2 * reach), np.array(centre)

    def link(self, joint: Point, tip: Point) -> None:
        a, b = self._pixel(joint), self._pixel(tip)
        self._line([a, b], 12, BODY)
        self._disc(b, 6, BODY)
        self._disc(a, 8, INK)
        self._disc(a, 3, PAPER)

    def goal(self, at: Point) -> None:
        self._pen.circle(
            self._fine(self._pixel(at))[0], 13 * OVERSAMPLE, None, GOAL, 2 * OVERSAMPLE
        )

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
        return (point - self._centre) * (self._scale, -self._scale) + (WIDTH / 2, HEIGHT / 2)

    def _fine(self, *pixels: Array) -> list[Point]:
        return [(OVERSAMPLE * float(x), OVERSAMPLE * float(y)) for x, y in pixels]

    def _line(self, pixels: list[Array], width: int, colour: str) -> None:
        self._pen.line(self._fine(*pixels), colour, width * OVERSAMPLE, "curve")

    def _disc(self, pixel: Array, radius: int, colour: str) -> None:
        self._pen.circle(self._fine(pixel)[0], radius * OVERSAMPLE, colour)

    def _arrow(self, path: list[Array]) -> None:
        self._line(path, 4, EFFORT)
        end, (dx, dy) = path[-1], path[-1] - path[-2]
        along, across = np.array([[dx, dy], [-dy, dx]]) / max(math.hypot(dx, dy), 1e-9)
        self._pen.polygon(self._fine(end + 11 * along, end + 7 * across, end - 7 * across), EFFORT)


def frame(problem: Problem, x: Array, u: Array, t: float) -> Array:
    """The system at one moment, as (height, width, 3) bytes."""
    if problem.draw is None:
        raise ValueError("this Problem cannot be drawn: it was given no `draw` function")
    canvas = Canvas()
    problem.draw(canvas, x, u)
    canvas.caption(f"t = {t:.2f} s")
    return np.array(canvas.image.reduce(OVERSAMPLE))
