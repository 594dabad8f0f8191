"""Choosing among networks by real runs: what each earns, and how well its V foretells that."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.control.greedy import act, greedy, sense
from ctrl_envs.scoring.validation import PUSH, shortfalls, starts, trial, validate
from pinn_agent.networks.value import ValueNetwork, Weights

RELAPSE = 0.001  # the least loss in the return that counts, in spreads of V
TRADE = 0.03  # the return that is worth giving up, for each unit by which V's error falls
SLACK = 1.5e-3  # in spreads of V: what a polish may lose near kinks for its gains elsewhere


class Validation(NamedTuple):
    """One network's runs from the validation starts."""

    returns: Array
    penalties: Array  # the part of each that was lost to walls
    perfect: bool
    values: Array  # V at the starts
    gap: float  # from those to the returns, as a share of V's range

    @property
    def score(self) -> float:
        return float(self.returns.mean())


class Validator:
    """Watches one network as it changes.

    Attributes:
        best: The weights to act on.
        gap: Their V's error.
        record: The highest-scoring validation so far, which later ones must hold up against.
        baseline: The fine validation that a polish must beat.
    """

    def __init__(self, survey: Survey, network: ValueNetwork) -> None:
        self.survey, self.network, self.starts = survey, network, starts(survey)
        self.best: Weights | None = None
        self.gap = 1.0
        self.record: Validation | None = None
        self.baseline: Validation | None = None

    def run(self, dt: float | None = None, network: ValueNetwork | None = None) -> Validation:
        """Without a dt, V is judged alone, with none of the controller's refinements."""
        network, survey = (network or self.network).on_host(), self.survey
        problem, spread = survey.problem, network.spread

        def policy(x: Array, interval: float) -> Array:
            if dt:
                return act(survey, network.forward, x, interval)
            return greedy(problem, x, *sense(problem, network.forward, x), interval)[0]

        returns, penalties, perfect = validate(survey, policy, dt, network.forward)
        values, safe = network(self.starts)[0], returns[penalties < PUSH * spread]
        span = max(np.ptp(safe) if len(safe) else 0, spread)
        gap = float(shortfalls(values - returns, penalties, span).mean())
        return Validation(returns, penalties, perfect, values, gap)

    def run_finely(self) -> Validation:
        """In steps so short that the returns are more accurate than V."""
        return self.run(self.survey.h * self.survey.refinement / 4)

    def holds_up(self, new: Validation, old: Validation | None) -> bool:
        """Near-ties go to the later network, whose ε is smaller and whose V is more accurate."""
        if old is None or new.perfect:
            return True
        losses = (old.returns - new.returns)[self._safe(np.minimum(old.penalties, new.penalties))]
        # With noise the record is the luckiest of many validations, so it gets less credit.
        luck = (3 if self.survey.problem.diffusion else 1) * losses.std() / math.sqrt(len(losses))
        allowed = (RELAPSE + TRADE * max(old.gap - new.gap, 0)) * self.network.spread
        return not old.perfect and losses.mean() <= max(allowed, luck)

    def review(self) -> Validation:
        """Keep the network as it now is, unless it has relapsed."""
        validation = self.run()
        if self.holds_up(validation, self.record):
            self.best, self.gap = self.network.weights(), validation.gap
            self.record = max(validation, self.record or validation, key=lambda h: h.score)
        return validation

    def review_polish(self) -> Validation | None:
        """Keep the network if it earns as much as the baseline, and V foretells that no worse."""
        old, new = self.baseline, self.run_finely()
        assert old
        safe = self._safe(np.maximum(old.penalties, new.penalties))
        # Not means, since one start that sits on a kink can outweigh the rest.
        before, after = (np.quantile(abs(h.values - h.returns)[safe], 0.9) for h in (old, new))
        if not self.holds_up(new, old) or after > 1.2 * before + SLACK * self.network.spread:
            return None
        self.baseline, self.record = new, None
        return self.review()

    def return_to_best(self) -> None:
        if self.best:
            self.network.set_weights(self.best)

    def calibrate(self) -> None:
        """Match the best V's level and span to real runs, which leaves the control nearly alone.

        That network may date from when ε was large, or have learned from steps that were too
        coarse to do as well as the controller does. Both lower V.
        """
        network, top, before = self.network, self.survey.top, self.run_finely()
        safe = self._safe(before.penalties)
        returns, values = before.returns[safe], before.values[safe]
        # Stretching V about its known value at rest keeps that, and failing that it is shifted.
        for stretching in (True, False) if len(self.survey.rests) else (False,):
            if stretching:
                span = np.median(top - self.offset() - values)
                network.stretch(
                    np.clip(np.median(top - returns) / span, 0.8, 1.25) if span > 0 else 1
                )
            network.raise_by(self.offset() if stretching else np.median(returns - values))
            after = self.run_finely()
            # A lesser gain would mean that V's error is of another shape.
            if after.gap < before.gap / 2 and self.holds_up(after, before):
                self.best, self.gap = network.weights(), after.gap
                return
            self.return_to_best()
        self.gap = before.gap

    def offset(self) -> float:
        """How far V is below its known value at rest."""
        return self.survey.top - float(np.median(self.network(self.survey.rests)[0]))

    @property
    def doom_level(self) -> float:
        """The value below which a state is doomed or nearly so; -inf if no start was."""
        assert self.baseline
        returns, penalties, *_ = self.baseline
        doomed = penalties >= PUSH * self.network.spread
        return float(np.quantile(returns[~doomed], 0.05)) if 0 < doomed.mean() < 1 else -math.inf

    def _safe(self, penalties: Array) -> Array:
        """The starts to judge by. Doomed ones say little, and their penalties swamp the rest."""
        safe = penalties < PUSH * self.network.spread
        return safe | ~safe.any()

    def state(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("best", "gap", "record", "baseline")}
        return kept | {"trial": trial(self.survey)}

    def restore(self, state: dict[str, Any]) -> bool:
        """Returns whether the saved validations still apply."""
        self.best, self.gap = state["best"], state["gap"]
        self.record, self.baseline = (
            state[k] and Validation(*state[k]) for k in ("record", "baseline")
        )
        if not self.best or np.allclose(state["trial"], trial(self.survey), rtol=1e-12, atol=0):
            return True
        # Returns from other starts or at another dt cannot be compared with those to come.
        weights = self.network.weights()
        self.return_to_best()
        self.record, self.baseline = self.run(), self.baseline and self.run_finely()
        self.gap = self.record.gap
        self.network.set_weights(weights)
        return False
