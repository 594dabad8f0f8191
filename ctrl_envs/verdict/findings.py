"""What the evidence comes to, in words. Each failure ends with what to try."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import in_chunks
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import Method, drift, step
from ctrl_envs.planning import Route
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.scoring import PUSH, borderline

from .evidence import LUCK, Evidence
from .report import Finding

SMOOTHING = 4  # steps, over which a control that chatters is averaged


class Advice(NamedTuple):
    """From the solver, which knows how V was found."""

    remedy: str  # what to try, to follow "Try "
    stalled: str = ""  # why more of the same will not help, if it will not


class Judge:
    """
    Attributes:
        judged: The rows of the starts that count.
        excused: Those of the ones that do not, though they are not doomed.
        worst: The row of the one that loses most.
    """

    def __init__(self, evidence: Evidence, advise: Callable[[float], Advice], listed: bool) -> None:
        self.evidence, self.limit = evidence, evidence.tolerance
        self.problem = evidence.policy.problem
        own, best, doomed, losses = evidence.own, evidence.best, evidence.doomed, evidence.losses
        pushing = np.flatnonzero(~doomed & (own.penalties > PUSH * evidence.stakes.each))
        # Where doom begins V jumps, and the least error decides. A start that was asked for counts.
        near = pushing[:0] if listed else evidence.near_doom(pushing[np.argsort(-losses[pushing])])
        self.excused = excused = near[: borderline(doomed)]
        self.judged = np.setdiff1d(np.flatnonzero(~doomed | doomed.all()), excused)
        self.judged = self.judged if len(self.judged) else pushing
        self.pushing = np.intersect1d(pushing, self.judged)
        self.worst = int(self.judged[losses[self.judged].argmax()])
        self.advice = advise(float((best.returns - own.returns)[self.judged].mean()))
        self._could_look_ahead = evidence.policy.greedy and not evidence.noisy

    def loss(self) -> Finding:
        evidence, i = self.evidence, self.worst
        losses, sign = evidence.losses[self.judged], self.problem.sign
        own, best = (sign * each.returns[i] for each in (evidence.own, evidence.best))
        verb, (own, best) = "earns" if sign > 0 else "costs", _apart(own, best)
        text = f"runs lose at least {_share(losses.mean())} of what is at stake on average, and "
        text += f"{_share(losses.max())} at worst (limit {self.limit:.1%}). "
        if evidence.best.returns[i] > evidence.own.returns[i]:
            rival = "a plan" if i in evidence.plans else "a variation on it"
            text += f"The controller {verb} {own} from {self._at(i)}; {rival} {verb} {best}"
        else:
            text += "Nothing better was found"
        plans = not evidence.noisy and evidence.dt == self.problem.dt  # or it would be refused
        others = " or ".join(["plan()"] * plans + ["mpc()"] * self._could_look_ahead)
        ok = losses.max() <= self.limit
        return self._verdict("policy", ok, text, others and f". Or act by {others}")

    def value(self, name: str, truth: Array, what: str, luck: Array | float = 0) -> Finding:
        errors, limit = self.evidence.errors(truth, luck)[self.judged], self.limit
        mean, tail, i = errors.mean(), np.quantile(errors, 0.9), self.judged[errors.argmax()]
        text = f"V differs from {what} by {_share(mean)} of what is at stake on average (limit "
        text += f"{limit:.1%}), and by at most {_share(tail)} "
        text += f"from nine starts in ten (limit {3 * limit:.1%})"
        if not (ok := mean <= limit and tail <= 3 * limit):
            ours, theirs = _apart(
                *self.problem.sign * np.array([self.evidence.values[i], truth[i]])
            )
            text += f". At {self._at(i)} it is {ours}, against {theirs}"
        return self._verdict(name, ok, text)

    def target(self) -> Iterator[Finding]:
        evidence, rows = self.evidence, self.judged
        missed = rows[~evidence.own.arrived[rows]]
        costly = missed[evidence.best.arrived[missed] & (evidence.losses[missed] > self.limit)]
        if not self.problem.target:
            return
        if not len(missed):
            yield Finding("target", True, "every run reaches it")
        elif len(costly):
            text = f"it is missed by {len(missed)} of the runs. "
            text += f"A better one reaches it from {self._at(costly[0])}"
            yield self._verdict("target", False, text)
        else:
            text = f"it is missed by {len(missed)} of the runs, such as from {self._at(missed[0])}"
            yield Finding("target", None, f"{text}, but nothing was found that gains by arriving")

    def walls(self) -> Iterator[Finding]:
        evidence, domain = self.evidence, self.problem.domain
        if (domain.walls & ~(domain.open & evidence.noisy)).any() or self.problem.obstacle:
            text = "no run pushes through a wall that it could have avoided"
            if len(rows := self.pushing):
                text = f"a wall that another control avoids is pushed through by {len(rows)} "
                text += f"of the runs, such as from {self._at(rows[0])}"
            yield self._verdict("constraints", not len(rows), text)
        if len(doomed := np.flatnonzero(evidence.doomed)):
            mildest = doomed[evidence.best.penalties[doomed].argsort()[:3]]
            text = f"{len(doomed)} of the starts cannot stay inside under any control tried, "
            text += f"such as {', '.join(map(self._at, mildest))}. "
            yield Finding("doomed", None, f"{text}V there is rough, and includes the penalty")
        if excused := np.setdiff1d(self.excused, self.judged).tolist():
            text = f"runs from {', '.join(map(self._at, excused))} push through a wall, "
            text += "and are not judged, since they begin next to doomed states"
            yield Finding("borderline", None, text)
        if faces := self._faces(domain.walls & ~domain.open, evidence.own.extent, self.judged):
            yield Finding("walls", None, f"the wall binds at {faces}, so the answer depends on it")
        if domain.open.any():
            faces = self._faces(domain.open, evidence.own.extent, slice(None))
            losing = evidence.losses > self.limit
            faces = faces or self._faces(domain.open, evidence.best.extent, losing)
            text = f"runs reach its end at {faces}, so it bends the answer. Try a wider Interval"
            yield Finding("padding", not faces, text if faces else "no run reaches its end")

    def chatter(self, own: Route, best: Route) -> Iterator[Finding]:
        """On the worst run. The best control may have to switch too."""
        if isinstance(self.problem.control_set, FiniteControls):
            return
        waste = _waste(self.evidence.plant, own) - _waste(self.evidence.plant, best)
        if (share := waste / self.evidence.stakes.each[self.worst]) > self.limit / 3:
            text = f"from {self._at(self.worst)} the control swings from step to step, at a cost "
            text += f"of {waste:.3g}, which is {_share(share)} of what is at stake. "
            text += "Try a shorter dt" + ", or mpc()" * self._could_look_ahead
            lost = self.evidence.losses[self.worst] > self.limit
            yield Finding("chatter", False if lost else None, text)

    def integration(self, own: Route) -> Iterator[Finding]:
        """On the worst run. A controller can learn to gain by the errors of the env's steps."""
        evidence = self.evidence
        error = _step_error(evidence.policy, own)
        if (share := abs(error) / evidence.scale[self.worst]) > self.limit:
            text = f"steps of half the length would move the return from {self._at(self.worst)} by "
            text += f"about {_share(share)} of what is at stake. Try a shorter dt"
            yield Finding("integration", False, text)

    def noise(self) -> Finding:
        """It is slight if ∇V is right, since that cancels it."""
        evidence, limit = self.evidence, 3 * self.limit
        luck = (np.maximum(evidence.own_luck, evidence.lead_luck) / evidence.scale).mean()
        text = f"each return is a mean, and rivals meet the same noise. {LUCK} standard errors are "
        text += f"allowed for, which is {_share(luck)} of what is at stake (limit {limit:.1%})"
        return self._verdict("noise", luck <= limit, text)

    def _verdict(self, name: str, ok: np.bool_ | bool, text: str, more: str = "") -> Finding:
        return Finding(name, bool(ok), text if ok else f"{text}. Try {self.advice.remedy}{more}")

    def _faces(self, ends: Array, extent: Array, rows: Array | slice) -> str:
        """Those that some runs come near, and so have probably been braked by."""
        domain, x = self.problem.domain, self.evidence.x
        near = np.maximum(1e-3 * domain.half, 0.05 * abs(domain.box - domain.region))
        reach = (extent - domain.box) * [[1], [-1]] < near
        reach &= (domain.clearance(x).swapaxes(0, 1) > near) | domain.open  # and did not start on
        found = np.argwhere(ends & reach[rows].any(0))
        return ", ".join(f"{self.problem.names[i]} = {domain.box[side, i]:g}" for side, i in found)

    def _at(self, i: int) -> str:
        x = self.evidence.x[i]
        x = x[:-1] if self.problem.horizon and not x[-1] else x
        return f"[{', '.join(f'{coordinate:.3g}' for coordinate in x)}]"


def _waste(problem: Problem, route: Route) -> float:
    """The reward that a run would gain if, where its control swings, a few steps were averaged.

    The states are averaged too, since the swings may cost only by keeping x off its goal.
    """
    t, x, u, *_ = route.unwrapped(problem.domain)
    count = len(u) // SMOOTHING * SMOOTHING
    if not count or problem.control_set.periodic.any():  # type: ignore[union-attr]
        return 0
    run, h = (x[:count], u[:count]), np.diff(t)[:count]
    blocks = [a.reshape(-1, SMOOTHING, a.shape[1]) for a in run]
    changes, means = np.diff(blocks[1], axis=1), [a.mean(1).repeat(SMOOTHING, 0) for a in blocks]
    swings = (changes[:, 1:] * changes[:, :-1] < 0).any((1, 2)).repeat(SMOOTHING)
    real, even = (step(problem, problem.domain.confine(y), v, h).rate for y, v in (run, means))
    return float(swings * h * np.exp(-problem.discount_rate * t[:count]) @ (even - real))


def _step_error(policy: Policy, route: Route) -> float:
    """What a run would gain if each step were taken in two halves, as ∇V prices the difference."""
    plant, (t, x, u, *_) = policy.survey.plant, route
    domain, x, h = plant.domain, plant.domain.confine(x[:-1]), np.diff(t)
    (y, whole), (midway, first) = (drift(plant, x, u, part, Method.RK4) for part in (h, h / 2))
    z, second = drift(plant, domain.confine(midway), u, h / 2, Method.RK4)
    y, z = domain.confine(y), domain.confine(z)
    moved = (in_chunks(policy.value_function, y)[1] * domain.between(y, z)).sum(1)
    earned = h * ((first + second) / 2 - whole)
    return float(np.exp(-plant.discount_rate * t[1:]) @ (moved + earned))


def _apart(a: float, b: float) -> tuple[str, str]:
    """With enough digits to show most of the difference."""
    digits = int(np.clip(2 + np.log10(abs(a) + 1e-300) - np.log10(abs(a - b) + 1e-300), 3, 6))
    return f"{a:z.{digits}g}", f"{b:z.{digits}g}"


def _share(share: float) -> str:
    return f"{share:.2%}" if share < 0.1 else f"{share:,.0%}"
