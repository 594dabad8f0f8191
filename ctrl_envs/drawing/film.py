"""A trajectory as an animation."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from ctrl_envs.common.atomic import replacing
from ctrl_envs.drawing.canvas import frame
from ctrl_envs.problem.problem import Problem
from ctrl_envs.scoring.rollout import Trajectory

FPS = 25
MAX_SECONDS = 120  # Pillow holds every frame in memory


def check_film(path: str | Path, duration: float) -> None:
    if Path(path).suffix.lower() != ".gif":
        raise ValueError(f"a film is a GIF, so its name must end in .gif; got {str(path)!r}")
    if duration > MAX_SECONDS:
        raise ValueError(f"a film is limited to {MAX_SECONDS} s, and this one is {duration:g} s")


def film(problem: Problem, run: Trajectory, path: str | Path) -> None:
    """Write a GIF that plays `run` in real time."""
    check_film(path, run.t[-1])
    moments = np.searchsorted(run.t, np.append(np.arange(0, run.t[-1], 1 / FPS), run.t[-1]) - 1e-9)
    # A control that switches between frames is shown as its mean, which is what the system feels.
    efforts = [run.u[a : max(b, a + 1)].mean(0) for a, b in pairwise(moments)]
    first, *rest = (
        Image.fromarray(frame(problem, run.x[k], u, run.t[k])).quantize(
            64, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE
        )
        for k, u in zip(moments, [*efforts, run.u[-1]], strict=True)
    )
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 // FPS, loop=0)
