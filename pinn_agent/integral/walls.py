"""What walls cost the walkers.

The env's penalty is out of all proportion to what a good run pays, and a network would blur so
steep a rise far into the box. But any price above the constraint's multiplier keeps the best path
inside, so the walkers pay in proportion to what is at stake. That rises with each push foreseen.
"""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.problem import Problem


class Toll(NamedTuple):
    multiple: float
    stake: float  # at a usual start
    berth: float  # see `approach_cost`

    def price(self, problem: Problem, depth: Array) -> Array:
        """For each half-width pushed through, from a state this far below a good one's value."""
        return (self.multiple * (self.stake + abs(depth))).clip(max=problem.scales.wall_penalty)


def approach_cost(problem: Problem, x: Array, u: Array, berth: float) -> Array:
    """The rate of pushing through walls, as if each were smeared inwards over about `berth`.

    The greedy control stops short of a wall if it can do so at once. Any other must be braked for,
    so V has to know of it. A costate can carry a smooth cost back, and would miss a touch.
    """
    domain, steering, total = problem.domain, problem.scales.steering, np.zeros(len(x))
    velocity = problem.f(x, u) / domain.half
    for side, axis in np.argwhere(domain.walls & ~domain.open & (steering == 0)):
        gap = domain.clearance(x)[side, :, axis] / domain.half[axis]
        total = total + np.maximum((2 * side - 1) * velocity[:, axis], 0) * np.exp(-gap / berth)
    obstacle = problem.obstacle
    if obstacle and not (obstacle.distance(obstacle.surface)[1] * steering).any():
        gap, normal = obstacle.distance(x)
        total = total + np.maximum(-(velocity * normal).sum(1), 0) * np.exp(-abs(gap) / berth)
    return total
