"""The default method's stages: how ε and the learning rate fall, and when training is over."""

import math
from dataclasses import dataclass, field

CHECK_EVERY = 20  # rounds between validations
# The spread of one step's noise, √(2εh), in half-widths of the box.
FIRST_NOISE, LAST_NOISE = 4e-3, 2.5e-4
INVISCID = 0.5  # the point of the annealing from which ε is exactly 0


@dataclass
class Schedule:
    """Explore at a fixed ε until validation stops improving, anneal for at least as long, polish.

    Everything follows from the counts saved here and nothing from the clock or the budget,
    so a run that is stopped and resumed is the same run.
    """

    effort: float  # multiplies every length: more states take longer, as does another attempt
    detail: float = 1  # and the annealing's, for the shorter steps that a small goal needs
    rounds: int = 0
    explored: int | None = None  # the round at which annealing began
    solved: bool = False  # whether the policy was perfect by then, so that only V needs work
    exact: bool = False  # whether V was right from the outset, so that nothing does
    record: float | None = None  # the validation return at the last clear improvement
    improved: int = 0  # and its round
    polishes: list[int] = field(default_factory=list)  # the length of each that has been begun

    @property
    def walked(self) -> int:
        """The round at which annealing ends; until it begins, the earliest that seems likely."""
        if self.exact:
            return 1
        explored = self.explored or max(self._patient_until(), self.rounds + 1)
        least = 0 if self.solved else _whole_checks(60 * self.effort * self.detail)
        return explored + max(explored, 4 * CHECK_EVERY, least)

    @property
    def total(self) -> int:
        return self.walked + sum(self.polishes)

    @property
    def finished(self) -> bool:
        return self.rounds >= self.total

    @property
    def annealed(self) -> float:
        """From 0 while exploring to 1 at the end."""
        return (self.rounds - self.explored) / (self.walked - self.explored) if self.explored else 0

    @property
    def cooled(self) -> float:
        """From 0 while exploring to 1 once ε is 0."""
        return 1 if self.exact else min(self.annealed / INVISCID, 1)

    @property
    def warmth(self) -> float:
        """The noise as a share of the first."""
        return (LAST_NOISE / FIRST_NOISE) ** self.cooled if self.cooled < 1 else 0.0

    @property
    def noise(self) -> float:
        return FIRST_NOISE * self.warmth

    @property
    def rate(self) -> float:
        """The learning rate as a multiple of the setting."""
        if self.exact:
            return 0
        if self.polishes:  # each is bolder than the last
            left, length = self.total - self.rounds, self.polishes[-1]
            return min((length - left + 1) / 2, 1) * left / length * len(self.polishes)
        return 1 - 0.98 * self.annealed

    def observe(self, score: float, resolution: float, perfect: bool) -> None:
        """Take in a validation return, of which a change below `resolution` means nothing."""
        if self.record is None or score > self.record + resolution:
            self.record, self.improved = score, self.rounds
        if not self.explored and (perfect or self.rounds >= self._patient_until()):
            self.explored, self.solved = self.rounds, perfect

    def _patient_until(self) -> int:
        return _whole_checks(min(max(30 * self.effort, 2 * self.improved), 120 * self.effort))


def _whole_checks(rounds: float) -> int:
    return CHECK_EVERY * math.ceil(rounds / CHECK_EVERY)
