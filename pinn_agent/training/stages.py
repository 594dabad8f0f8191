"""The default method's stages: how long each lasts, and how ε and the learning rate fall."""

import math
from dataclasses import dataclass
from enum import StrEnum, auto

from pinn_agent.tuning import Tuning


class Stage(StrEnum):
    BEGIN = auto()  # nothing is known yet
    CONFIRM = auto()  # the prior is the solution, and one round says so
    EXPLORE = auto()  # find the routes, at a fixed ε
    ANNEAL = auto()  # take ε to zero, and shorten the steps
    POLISH = auto()  # minimise the pointwise residual
    DONE = auto()


@dataclass
class Schedule:
    """Everything follows from the counts here, and nothing from the clock or the budget."""

    tuning: Tuning
    effort: float  # multiplies the lengths: more states take longer
    detail: float  # and the annealing's, for the shorter steps that a small goal needs
    stage: Stage = Stage.BEGIN
    rounds: int = 0
    began: int = 0  # the round at which the stage began
    ends: int = 0  # and at which it ends, as far as can be told
    solved: bool = False  # whether exploring found a perfect policy, so that only V needs work
    record: float | None = None  # the validation return at the last clear improvement

    def enter(self, stage: Stage) -> None:
        lengths = {Stage.EXPLORE: self._exploring(), Stage.ANNEAL: self._annealing(self.rounds)}
        lengths |= {Stage.POLISH: self.tuning.polish, Stage.CONFIRM: 1}
        self.stage, self.began, self.ends = stage, self.rounds, self.rounds + lengths.get(stage, 0)

    def observe(self, score: float, resolution: float, perfect: bool) -> None:
        """Explore until the validation return has not risen by `resolution` for half of the run."""
        if self.record is None or score > self.record + resolution:
            self.record, self.ends = score, self._exploring()
        if perfect:
            self.solved, self.ends = True, self.rounds

    @property
    def polishing(self) -> bool:
        return self.stage is Stage.POLISH

    @property
    def exploring(self) -> bool:
        return self.stage in (Stage.BEGIN, Stage.EXPLORE)

    @property
    def rounds_left(self) -> int:
        ends = self._exploring() if self.stage is Stage.BEGIN else self.ends
        return ends - self.rounds + self.exploring * self._annealing(ends)

    @property
    def cooled(self) -> float:
        """From 0 while exploring to 1 once ε is 0."""
        if self.stage is not Stage.ANNEAL:
            return 0 if self.exploring else 1
        return min((self.rounds - self.began) / (self.ends - self.began) / self.tuning.inviscid, 1)

    @property
    def warmth(self) -> float:
        """The noise as a share of the first."""
        return self.tuning.last_noise**self.cooled if self.cooled < 1 else 0.0

    @property
    def rate(self) -> float:
        """The learning rate, as a multiple of the setting."""
        done, length = self.rounds - self.began, self.ends - self.began
        if self.stage is Stage.ANNEAL:
            return 1 - (1 - self.tuning.last_rate) * done / length
        if self.polishing:  # it warms up, since the optimiser is new
            return self.tuning.polish_rate * min((done + 1) / 2, 1) * (1 - done / length)
        return float(self.exploring)

    def _exploring(self) -> int:
        least, most = self.tuning.least_exploring, self.tuning.most_exploring
        return self._whole(min(max(least * self.effort, 2 * self.rounds), most * self.effort))

    def _annealing(self, explored: int) -> int:
        least = 0 if self.solved else self.tuning.least_annealing * self.effort * self.detail
        return max(explored, 4 * self.tuning.check_every, self._whole(least))

    def _whole(self, rounds: float) -> int:
        """So that a stage ends with a validation."""
        return self.tuning.check_every * math.ceil(rounds / self.tuning.check_every)
