"""Evidence that a traced program may stand in for a user's functions."""

from typing import TYPE_CHECKING

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.domain import uniform
from ctrl_envs.tracing import Program, Untraceable

if TYPE_CHECKING:
    from ctrl_envs.model.problem import Problem

PROBES, KEPT = 512, 16


class Witness:
    """
    Attributes:
        objection: Why the functions cannot be traced, or "" if they can.
    """

    def __init__(self, problem: "Problem") -> None:
        rng, domain = np.random.default_rng(0), problem.domain
        x, u = (
            uniform(rng, domain.low, domain.high, PROBES),
            problem.control_set.sample(rng, PROBES),
        )
        ends = rng.permutation(problem.sample_endings(rng, PROBES))[:PROBES]
        points = x, u, ends if len(ends) else x
        self._points = [part[:KEPT].copy() for part in points]
        self._seen, self.objection = _outcomes(problem, *self._points), ""
        try:
            program = Program(lambda *a: _outcomes(problem, *a), [p.shape[1:] for p in points])
            traced, true = program(*points), _outcomes(problem, *points)
            if traced is None or (abs(traced - true) > 1e-5 * abs(true).max(0)).any():
                self.objection = "it answers otherwise for one state than within a batch"
        except Untraceable as error:
            self.objection = str(error)

    def holds(self, problem: "Problem") -> bool:
        """Whether the functions still give what they did."""
        return np.array_equal(self._seen, _outcomes(problem, *self._points))


def _outcomes(problem: "Problem", x: Array, u: Array, ends: Array) -> Array:
    parts = [problem.f(x, u), problem.r(x, u), *(region(x) for region in problem.regions)]
    parts += [problem.payout(ends)] if problem.can_end else []
    parts += [problem.sigma(x, u).reshape(len(x), -1)] if problem.diffusion else []
    return np.column_stack(parts)
