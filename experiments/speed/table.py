"""A measurement beside its peer's, and how the table shows it."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple


class Row(NamedTuple):
    """Times are in seconds. As a tuple it survives the JSON between a job and the runner."""

    what: str
    input: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None  # the least ratio of the peer's time to ours
    peak_mb: tuple[float, ...] = ()  # ours, and the peer's if it can be measured
    note: str = ""  # on our time

    def cells(self) -> dict[str, str]:
        ratio = self.theirs and self.theirs / self.ours
        missed = ratio and self.target and ratio < self.target
        return {
            "what": self.what,
            "input": self.input,
            "ours": duration(self.ours) + f" ({self.note})" * bool(self.note),
            "peer": self.peer,
            "peer's time": duration(self.theirs) if self.theirs else "",
            "times as fast": rounded(ratio, 2) if ratio else "",
            "target": f"{self.target:g}" + ", missed" * bool(missed) if self.target else "",
            "peak MB": " / ".join(
                rounded(mb, 2) if mb >= 0.1 else "under 0.1" for mb in self.peak_mb
            ),
        }


def rounded(value: float, digits: int) -> str:
    """At least this many significant digits, and never an exponent."""
    return f"{value:.{max(digits - 1 - math.floor(math.log10(value)), 0)}f}"


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{rounded(seconds / size, 3)} {unit}"


def rows_of(results: Iterable[dict[str, Any]]) -> list[Row]:
    """The rows that some jobs returned."""
    return [Row(*fields) for result in results for fields in result["rows"]]
