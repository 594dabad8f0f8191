"""How ε and the learning rate fall, and when training is over."""

import math
from dataclasses import dataclass

CHECK_EVERY = 20  # rounds between validations
# The spread of one step's noise, √(2εh), in half-widths of the box.
FIRST_NOISE, LAST_NOISE = 8e-3, 2.5e-4
INVISCID = 0.5  # the point of the annealing from which ε is exactly 0


@dataclass
class Schedule:
    """Explore at a fixed ε until validation stops improving, then anneal for at least as long.

    Everything follows from the counts saved here and nothing from the clock or the budget,
    so a run that is stopped and resumed is the same run.
    """

    states: int  # more of them take longer to explore
    rounds: int = 0
    explored: int | None = None  # the round at which annealing began
    solved: bool = False  # whether the policy was perfect by then, so that only V needs work
    record: float | None = None  # the validation return at the last clear improvement
    improved: int = 0  # and its round

    @property
    def total(self) -> int:
        """The number of rounds in all; until annealing begins, the fewest that now seem likely."""
        explored = self.explored or max(self._patient_until(), self.rounds + 1)
        return explored + max(explored, 4 * CHECK_EVERY, 0 if self.solved else 60 * self.states)

    @property
    def finished(self) -> bool:
        return self.rounds >= self.total

    @property
    def annealed(self) -> float:
        """From 0 while exploring to 1 at the end."""
        return (self.rounds - self.explored) / (self.total - self.explored) if self.explored else 0

    @property
    def noise(self) -> float:
        along = self.annealed / INVISCID
        return FIRST_NOISE * (LAST_NOISE / FIRST_NOISE) ** along if along < 1 else 0.0

    @property
    def rate(self) -> float:
        """The learning rate as a share of its peak."""
        return min((self.rounds + 1) / 3, 1) * (1 - 0.98 * self.annealed)

    def observe(self, score: float, resolution: float, perfect: bool) -> None:
        """Take in a validation return, of which a change below `resolution` means nothing."""
        if self.record is None or score > self.record + resolution:
            self.record, self.improved = score, self.rounds
        if not self.explored and (perfect or self.rounds >= self._patient_until()):
            self.explored, self.solved = self.rounds, perfect

    def _patient_until(self) -> int:
        rounds = min(max(30 * self.states, 1.5 * self.improved), 120 * self.states)
        return CHECK_EVERY * math.ceil(rounds / CHECK_EVERY)
