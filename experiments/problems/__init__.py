"""Problems whose solutions are known, for tests and experiments."""

from collections.abc import Callable

from experiments.problems import awkward, noisy, textbook, timed, unseen
from experiments.problems.case import Case

__all__ = ["CASES", "GROUPS", "Case"]

GROUPS = {
    "textbook": textbook.CASES,
    "awkward": awkward.CASES,
    "unseen": unseen.CASES,
    "timed": timed.CASES,
    "noisy": noisy.CASES,
}
CASES: dict[str, Callable[..., Case]] = {c.__name__: c for group in GROUPS.values() for c in group}
