"""The paper's rules for taking ε to zero.

A scheduler is any function from the iterations so far to the next one's ε, which is in the
problem's own coordinates. It keeps no state, so a run that is saved and resumed is the same run.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctrl_envs.common import Fraction, NotNegative, Positive, Record


class Iteration(NamedTuple):
    """What a scheduler sees of one pass over the samples, or one round of the walkers."""

    epsilon: float
    loss: float
    curvature: float  # the mean of (ΔV)²

    @property
    def delta(self) -> float:
        """δ, the mean of (εΔV)²."""
        return self.epsilon**2 * self.curvature


Scheduler = Callable[[Sequence[Iteration]], float]


@dataclass(frozen=True)
class FixedEpsilon(Record):
    """ε never changes, so V is the solution of the viscous equation."""

    epsilon: NotNegative

    def __call__(self, history: Sequence[Iteration]) -> float:
        return self.epsilon


@dataclass(frozen=True)
class NonAdaptiveScheduler(Record):
    """Equation 12: from `start` (ε₀), multiply ε by `factor` (k_ε) `every` N_u iterations."""

    start: Positive = 1.0
    factor: Fraction = 0.1
    every: int = 10

    def __call__(self, history: Sequence[Iteration]) -> float:
        return self.start * self.factor ** (len(history) // self.every)


@dataclass(frozen=True)
class AdaptiveScheduler(Record):
    """Equation 13: lower ε once the loss has not improved for `patience` (n_ε) iterations.

    If δ did not itself fall by `factor` (k_ε) in the last one, ε is multiplied by that factor and
    divided by δ's growth. `start` is ε₀.
    """

    start: Positive = 1.0
    factor: Fraction = 0.99
    patience: int = 1

    def __call__(self, history: Sequence[Iteration]) -> float:
        if len(history) <= self.patience:
            return history[-1].epsilon if history else self.start
        recent = history[-self.patience - 1 :]
        stalled = all(b.loss >= a.loss for a, b in itertools.pairwise(recent))
        # Both δ are at the present ε, which cancels.
        wanted, (epsilon, _, found) = self.factor * recent[-2].curvature, recent[-1]
        return epsilon * wanted / found if stalled and 0 < wanted <= found else epsilon


@dataclass(frozen=True)
class HybridScheduler(Record):
    """The non-adaptive rule for `updates` (N_ε) changes of ε, then the adaptive one.

    The defaults are the paper's Table 2.
    """

    start: Positive = 1.0
    factor: Fraction = 0.1
    every: int = 10
    updates: int = 5
    adaptive_factor: Fraction = 0.99
    patience: int = 1

    def __call__(self, history: Sequence[Iteration]) -> float:
        if len(history) <= self.updates * self.every:
            return NonAdaptiveScheduler(self.start, self.factor, self.every)(history)
        return AdaptiveScheduler(self.start, self.adaptive_factor, self.patience)(history)


RULES = FixedEpsilon, NonAdaptiveScheduler, AdaptiveScheduler, HybridScheduler
BUILT_IN = {rule.__name__: rule for rule in RULES}
