"""Format 1's description of a problem, which left out what its release would derive again."""

import math
from typing import Any

import numpy as np

from ctrl_envs.problem import Problem, round_down


def problem_from_1(described: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """The rules here are that release's, and must not follow any change in the present ones."""
    shape, domain, scales = dict(described["shape"]), problem.domain, problem.scales
    region = box = np.array(shape["state bounds"]).T
    if box.shape == domain.region.shape:  # it has only the padded box: could this region give it?
        full = max(math.sqrt(domain.size) / 2, 3 if problem.diffusion else 1)
        padding = full * np.array([1, 0.5, 0.25, 0.1, 0])[:, None, None]
        wide, outwards = np.maximum(padding, 1), np.array([[-1], [1]])
        room = -outwards * domain.region * (1 - 0.25 ** np.sqrt(wide))
        room = np.minimum(wide * domain.half, np.where(room > 0, room, np.inf))
        ends = domain.region + outwards * domain.open * np.minimum(padding, 1) * room
        region = np.where((abs(ends - box) <= 1e-9 * domain.half).any(0), domain.region, box)
    rho = problem.discount_rate
    duration = problem.horizon or math.log(1000) * (1 / rho if rho else scales.timescale)
    defaults = {"dt": round_down(0.02 / scales.speed), "duration": duration}
    shape["state bounds"] = region.T.tolist()
    return described | {"shape": shape, "box": box, "defaults": defaults}
