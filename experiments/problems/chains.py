"""A linear-quadratic problem of any size."""

import numpy as np

from ctrl_envs import Interval
from experiments.problems.case import Case, lqr


def chain(size: int) -> Case:
    """size / 2 unit masses on unit springs between two walls, with a force on every second one."""
    masses = size // 2
    eye, zero = np.eye(masses), np.zeros((masses, masses))
    springs = np.eye(masses, k=1) + np.eye(masses, k=-1) - 2 * eye
    a, b = np.block([[zero, eye], [springs, zero]]), np.vstack([zero, eye])[:, ::2]
    box, forces = [Interval(-1, 1, "open")] * size, [Interval(-10, 10)] * b.shape[1]
    return lqr(a, b, 0.5, states=box, controls=forces)
