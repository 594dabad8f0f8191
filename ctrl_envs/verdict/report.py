"""What a check gives its caller."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ctrl_envs.common import Array
from ctrl_envs.drawing import Figure
from ctrl_envs.planning import Plan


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
        best: The same for the best run that was found from each.
        losses: The difference, as a share of what is at stake there.
        doomed: Marks the starts from which no control that was tried could stay inside.
        dt: The control interval of the runs.
        worst: The run that loses most. With noise, it is one of those from its start.
        plan: The best that was found from there, on the same noise.
    """

    findings: tuple[Finding, ...]
    starts: Array
    values: Array
    returns: Array
    best: Array
    losses: Array
    doomed: Array
    dt: float
    worst: Plan = field(repr=False)
    plan: Plan = field(repr=False)

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.ok is False]

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        marks, count = {True: "pass", False: "FAIL", None: "note"}, len(self.starts)
        head = f"{'OK' if self.ok else 'NOT OK'}: {count} start{'s' * (count > 1)}"
        lines = (f"  {marks[f.ok]}  {f.name}: {f.text}" for f in self.findings)
        return "\n".join([f"{head}, at dt = {self.dt:.3g}", *lines])

    def plot(self) -> Figure:
        """Draw the worst run beside the best that was found from its start."""
        from ctrl_envs.drawing.plots import plot_trajectories

        problem = self.worst.problem
        runs = {"the controller": self.worst, "the best found": self.plan}
        verb = "earns" if problem.sign > 0 else "costs"
        return plot_trajectories(
            problem,
            {f"{name} {verb} {run.value:.4g}": (run.t, run.x, run.u) for name, run in runs.items()},
        )
