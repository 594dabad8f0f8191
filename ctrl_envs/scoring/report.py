"""What `check` found."""

from dataclasses import dataclass
from typing import NamedTuple

from ctrl_envs.common import Array


class Finding(NamedTuple):
    name: str
    ok: bool | None  # None for a note, which is neither a pass nor a failure
    text: str


@dataclass(frozen=True)
class Report:
    """
    Attributes:
        findings: One for each kind of evidence, and any notes.
        starts: The states that the controller was run from.
        values: V at each.
        returns: What each run earned, in the same terms.
        doomed: Marks the starts from which no control that was tried could stay inside.
        dt: The control interval of the runs.
    """

    findings: list[Finding]
    starts: Array
    values: Array
    returns: Array
    doomed: Array
    dt: float

    @property
    def ok(self) -> bool:
        return all(finding.ok is not False for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        marks = {True: "pass", False: "FAIL", None: "note"}
        head = f"{'OK' if self.ok else 'NOT OK'}: {len(self.starts)} starts, at dt = {self.dt:.3g}"
        return "\n".join(
            [head, *(f"  {marks[ok]}  {name}: {text}" for name, ok, text in self.findings)]
        )

    __repr__ = __str__
