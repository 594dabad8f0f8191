"""Evidence that a traced program may stand in for a user's functions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import Program, Untraceable, Watch
from ctrl_envs.problem.domain import uniform

if TYPE_CHECKING:
    from ctrl_envs.problem.problem import Problem

PROBES, KEPT = 512, 16
TOLERANCE = 1e-5  # allows for a function that rounds to float32


class Snapshot:
    """
    Args:
        changeable: The functions that may read something which changes.

    Attributes:
        objection: Why the problem cannot be traced, or "" if it can.
        watch: On what those functions read, for as long as that matters.
    """

    def __init__(self, problem: "Problem", changeable: Sequence[Any]) -> None:
        rng, domain = np.random.default_rng(0), problem.domain
        x = uniform(rng, domain.low, domain.high, PROBES)
        u = problem.control_set.sample(rng, PROBES)
        ends = rng.permutation(problem.sample_endings(rng, PROBES))[:PROBES]
        points = x, u, ends if len(ends) else x
        self.objection, self.watch = "", Watch(changeable) if changeable else None
        self._points = [part[:KEPT].copy() for part in points]
        self._seen = _outcomes(problem, *self._points).tobytes()
        try:
            # Before any symbol is passed in, which a function with a memory would keep.
            if not self.holds(problem) or (self.watch and self.watch.changed()):
                raise Untraceable("it keeps a record between calls, or draws random numbers")
            program = Program(lambda *a: _outcomes(problem, *a), [p.shape[1:] for p in points])
            if not _agree(program(*points), _outcomes(problem, *points)):
                raise Untraceable("it answers otherwise for one state than within a batch")
        except Untraceable as error:
            self.object(str(error))

    def object(self, reason: str) -> None:
        self.objection, self.watch = reason, None

    def holds(self, problem: "Problem") -> bool:
        """Whether the functions still give what they did."""
        return self._seen == _outcomes(problem, *self._points).tobytes()


def _agree(traced: Array | None, true: Array) -> bool:
    # The largest value may be near a pole, and would then excuse any error in the others.
    size = abs(true) + np.quantile(abs(true), 0.9, axis=0) + 1e-7 * abs(true).max(0)
    return traced is not None and bool((abs(traced - true) <= TOLERANCE * size).all())


def _outcomes(problem: "Problem", x: Array, u: Array, ends: Array) -> Array:
    parts = [problem.f(x, u), problem.r(x, u), *(region(x) for region in problem.regions)]
    parts += [problem.payout(ends)] if problem.can_end else []
    parts += [problem.sigma(x, u).reshape(len(x), -1)] if problem.diffusion else []
    return np.column_stack(parts)
