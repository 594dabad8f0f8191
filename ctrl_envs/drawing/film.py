"""A trajectory as an animation."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from ctrl_envs.common import Array
from ctrl_envs.common.atomic import replacing
from ctrl_envs.problem import Problem

from .canvas import frame

FPS = 25
MAX_SECONDS = 120  # Pillow holds every frame in memory


def check_film(path: str | Path, duration: float) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"a film is a GIF, so its name must end in .gif; got {str(path)!r}")
    if duration > MAX_SECONDS:
        raise ValueError(f"a film is limited to {MAX_SECONDS} s, and this one is {duration:g} s")


def film(problem: Problem, t: Array, x: Array, u: Array, path: str | Path) -> None:
    """Write a GIF that plays a trajectory in real time."""
    check_film(path, t[-1])
    moments = np.searchsorted(t, np.append(np.arange(0, t[-1], 1 / FPS), t[-1]) - 1e-9)
    # A control that switches between frames is shown as its mean, which is what the system feels.
    efforts = [u[a : max(b, a + 1)].mean(0) for a, b in pairwise(moments)]
    shots = zip(x[moments], [*efforts, u[-1]], t[moments], strict=True)
    images = (Image.fromarray(frame(problem, *shot)) for shot in shots)
    first, *rest = (image.quantize(64, Image.Quantize.FASTOCTREE) for image in images)
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 // FPS, loop=0)
