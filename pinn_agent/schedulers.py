"""The paper's rules for taking ε to zero.

A scheduler is any function from the iterations so far to the next one's ε, which is in the
problem's own coordinates. It keeps no state, so a run that is saved and resumed is the same run.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctrl_envs.common.checks import not_negative, positive, whole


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
class FixedEpsilon:
    """ε never changes, so V is the solution of the viscous equation."""

    epsilon: float

    def __post_init__(self) -> None:
        _check(self, epsilon=not_negative)

    def __call__(self, history: Sequence[Iteration]) -> float:
        return self.epsilon


@dataclass(frozen=True)
class NonAdaptiveScheduler:
    """Equation 12: from `start` (ε₀), multiply ε by `factor` (k_ε) `every` N_u iterations."""

    start: float = 1.0
    factor: float = 0.1
    every: int = 10

    def __post_init__(self) -> None:
        _check(self, start=positive, factor=_fraction, every=whole)

    def __call__(self, history: Sequence[Iteration]) -> float:
        return self.start * self.factor ** (len(history) // self.every)


@dataclass(frozen=True)
class AdaptiveScheduler:
    """Equation 13: lower ε once the loss has not improved for `patience` (n_ε) iterations.

    If δ did not itself fall by `factor` (k_ε) in the last one, ε is multiplied by that factor and
    divided by δ's growth. `start` is ε₀.
    """

    start: float = 1.0
    factor: float = 0.99
    patience: int = 1

    def __post_init__(self) -> None:
        _check(self, start=positive, factor=_fraction, patience=whole)

    def __call__(self, history: Sequence[Iteration]) -> float:
        if len(history) <= self.patience:
            return history[-1].epsilon if history else self.start
        recent = history[-self.patience - 1 :]
        stalled = all(b.loss >= a.loss for a, b in itertools.pairwise(recent))
        # Both δ are at the present ε, which cancels.
        wanted, (epsilon, _, found) = self.factor * recent[-2].curvature, recent[-1]
        return epsilon * wanted / found if stalled and 0 < wanted <= found else epsilon


@dataclass(frozen=True)
class HybridScheduler:
    """The non-adaptive rule for `updates` (N_ε) changes of ε, then the adaptive one.

    The defaults are the paper's Table 2.
    """

    start: float = 1.0
    factor: float = 0.1
    every: int = 10
    updates: int = 5
    adaptive_factor: float = 0.99
    patience: int = 1

    def __post_init__(self) -> None:
        _check(self, start=positive, factor=_fraction, adaptive_factor=_fraction)
        _check(self, every=whole, updates=whole, patience=whole)

    def __call__(self, history: Sequence[Iteration]) -> float:
        if len(history) <= self.updates * self.every:
            return NonAdaptiveScheduler(self.start, self.factor, self.every)(history)
        return AdaptiveScheduler(self.start, self.adaptive_factor, self.patience)(history)


BUILT_IN = {
    cls.__name__: cls
    for cls in (FixedEpsilon, NonAdaptiveScheduler, AdaptiveScheduler, HybridScheduler)
}


def _check(scheduler: object, **rules: Callable[[str, float], float]) -> None:
    for name, rule in rules.items():
        object.__setattr__(scheduler, name, rule(name, getattr(scheduler, name)))


def _fraction(name: str, value: float) -> float:
    if positive(name, value) >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, got {value!r}")
    return float(value)
