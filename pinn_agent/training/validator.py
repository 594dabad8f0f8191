"""Choosing among networks by real runs: what each earns, and how well its V foretells that."""

import math
from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.control import Policy, follow, jet_of
from ctrl_envs.scoring import Validation, is_safe, validate, validation_starts
from pinn_agent.networks import ValueNetwork, Weights
from pinn_agent.tuning import Tuning


class Validator:
    """Watches one network as it changes.

    Attributes:
        best: The weights to act on.
        record: The best validation so far, by its return and V's error, to hold later ones against.
        baseline: The fine validation that a polish must beat.
        trial: What a validation depends on, besides the network and the problem's equations.
    """

    def __init__(self, survey: Survey, network: ValueNetwork, tuning: Tuning) -> None:
        self.survey, self.network, self.tuning, problem = survey, network, tuning, survey.problem
        self.trial = np.append(validation_starts(survey), [problem.dt, problem.discount_rate])
        self.best: Weights | None = None
        self.record: Validation | None = None
        self.baseline: Validation | None = None

    def run(self, network: ValueNetwork | None = None, finely: bool = False) -> Validation:
        """V alone is judged, unless `finely`: the whole controller, in steps so short that the
        returns are more accurate than V.
        """
        network, survey = (network or self.network).on_cpu(), self.survey

        def plain(x: Array, dt: float) -> Array:
            jet = jet_of(survey.problem, network.forward, x)
            return follow(survey, network.forward, x, jet, dt)

        act = Policy(survey, network.forward, self.tuning).act if finely else plain
        dt = survey.h * survey.refinement / 4 if finely else None
        return validate(survey, act, dt, network.forward, network.spread)

    def holds_up(self, new: Validation, old: Validation | None) -> bool:
        """Near-ties go to the later network, whose ε is smaller and whose V is more accurate."""
        if old is None or new.perfect > old.perfect:
            return True
        spread, tuning = self.network.spread, self.tuning
        safe = is_safe(np.minimum(old.penalties, new.penalties), spread)
        losses = old.returns[safe] - new.returns[safe]
        # With noise the record is the luckiest of many validations, so it gets less credit.
        luck = (3 if self.survey.problem.diffusion else 1) * losses.std() / math.sqrt(len(losses))
        lost = losses.mean() + self._cost_of_error(new) - self._cost_of_error(old)
        return new.perfect >= old.perfect and lost <= max(tuning.relapse * spread, luck)

    def review(self) -> Validation:
        """Keep the network as it now is, unless it has relapsed."""
        if self.holds_up(new := self.run(), self.record):
            self.best = self.network.weights()
            rivals = new, self.record or new
            self.record = max(rivals, key=lambda v: v.score - self._cost_of_error(v))
        return new

    def _cost_of_error(self, validation: Validation) -> float:
        """The return that is worth giving up to be rid of V's error."""
        return self.tuning.trade * validation.gap * self.network.spread

    def review_polish(self) -> Validation | None:
        """Keep the network if it earns as much as the baseline, and V foretells that no worse."""
        old, new, spread = self.baseline, self.run(finely=True), self.network.spread
        assert old
        safe = is_safe(np.maximum(old.penalties, new.penalties), spread)
        # Not means, since one start that sits on a kink can outweigh the rest.
        before, after = (np.quantile(abs(each.errors[safe]), 0.9) for each in (old, new))
        if not self.holds_up(new, old) or after > 1.2 * before + self.tuning.polish_slack * spread:
            return None
        self.baseline, self.record = new, None
        return self.review()

    def return_to_best(self) -> None:
        if self.best:
            self.network.set_weights(self.best)

    def offset(self) -> float:
        """How far V is below its known value at rest."""
        return self.survey.top - float(np.median(self.network(self.survey.rests)[0]))

    @property
    def doom_level(self) -> float:
        """The value below which a state is doomed or nearly so; -inf if no start was."""
        assert self.baseline
        safe = is_safe(self.baseline.penalties, self.network.spread)
        return -math.inf if safe.all() else float(np.quantile(self.baseline.returns[safe], 0.05))

    def state(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("best", "record", "baseline", "trial")}

    def is_comparable(self, state: dict[str, Any]) -> bool:
        """Returns from other starts or at another dt cannot be compared with those to come."""
        return np.allclose(state["trial"], self.trial, rtol=1e-12, atol=0)

    def restore(self, state: dict[str, Any]) -> None:
        self.best = state["best"]
        for name in ("record", "baseline"):
            setattr(self, name, state[name] and Validation(*state[name]))
        if self.best and not self.is_comparable(state):
            best = self.network.with_weights(self.best)
            self.record, self.baseline = self.run(best), self.baseline and self.run(best, True)
