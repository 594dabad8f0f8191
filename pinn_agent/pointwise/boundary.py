"""Points on the problem's boundaries: the box's faces, the target and the obstacle."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ctrl_envs.common import Array
from ctrl_envs.problem import Problem


class Boundary(NamedTuple):
    """A row for each point."""

    x: Array
    normal: Array  # (B, n): the unit vector that points out of the states allowed, in half-widths
    terminal: Array  # touching ends the episode
    ending: Array  # leaving does
    wall: Array  # pushing through is penalised


def sample_boundary(problem: Problem, rng: Generator, count: int, padded: bool = False) -> Boundary:
    """Each face and each set is as likely as any other. With none, the result is empty.

    The faces beyond open edges count only if `padded`.
    """
    domain = problem.domain
    faces = np.argwhere((domain.edges != "periodic") & (padded | ~domain.open))
    pieces = len(faces) + len(problem.regions)
    which = rng.integers(pieces, size=count) if pieces else np.zeros(0, int)
    x = problem.sample(rng, len(which))
    normal, kinds = np.zeros_like(x), np.zeros((3, len(x)), bool)
    for k, (side, axis) in enumerate(faces):
        rows = which == k
        x[rows, axis], normal[rows, axis] = domain.box[side, axis], 2 * side - 1
        kinds.T[rows] = np.array([domain.terminal, domain.endings, domain.walls])[:, side, axis]
    for k, region in enumerate(problem.regions, len(faces)):
        if (rows := which == k).any():
            x[rows] = rng.choice(region.surface, rows.sum())
            normal[rows] = -region.distance(x[rows])[1]
            kinds.T[rows] = (1, 1, 0) if region is problem.target else (0, 0, 1)
    return Boundary(x, normal, *kinds)
