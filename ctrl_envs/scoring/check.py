"""Judging a value function by evidence other than its residual, which wrong ones make zero too."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array, finite_array, positive
from ctrl_envs.compiler import rows_of
from ctrl_envs.control import Policy, greedy, jet_of
from ctrl_envs.dynamics import Method

from .lifetime import HORIZON, Lifetimes, lifetimes
from .validation import PUSH, borderline, shortfalls, value_range

STARTS, MAX_STARTS = 96, 10_000
ELSEWHERE = 32  # runs from all over the box, which set the range of V
STEPS, MAX_STEPS = 600, 3000  # that runs should take, and may take if they need finer ones
SETTLED = 0.01
REPEATS, NOISY_STARTS = 8, 16  # with noise: runs from each start, and starts by default
LUCK = 2  # standard errors that are allowed for
# A detour holds one control for this many crossings of half the box, then follows the controller.
DETOURS = 0.1, 0.3, 1, 2.5, np.inf
GAINS = 0.7, 1.4  # a perturbed controller acts on this multiple of ∇V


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

    def __repr__(self) -> str:
        marks = {True: "pass", False: "FAIL", None: "note"}
        head = f"{'OK' if self.ok else 'NOT OK'}: {len(self.starts)} starts, at dt = {self.dt:.3g}"
        return head + "".join(f"\n  {marks[f.ok]}  {f.name}: {f.text}" for f in self.findings)


def check(policy: Policy, reference: Any, starts: Any, tolerance: float) -> Report:
    """See `GreedyController.check`."""
    survey, rng = policy.survey, np.random.default_rng(0).spawn(2)[1]
    problem, tolerance = survey.plant, positive("tolerance", tolerance)
    count = NOISY_STARTS if problem.diffusion else STARTS
    x = problem.sample_starts(rng, count) if starts is None else problem.domain.as_starts(starts)
    if not 0 < len(x) <= MAX_STARTS:
        raise ValueError(f"check takes from 1 to {MAX_STARTS} starts, got {len(x)}")
    problem.verify()
    values = problem.sign * policy.value_at(x)
    theirs = None if reference is None else _values(reference, x)
    fine = min(survey.h * survey.refinement / 2, HORIZON * survey.memory / STEPS)
    dt = max(problem.dt, fine)
    with threadpool_limits(1, "blas"):
        runs, errors, others = _run(policy, x, dt, rng)
    own, rivals = rows_of(runs, 0), rows_of(runs, slice(1, None))
    returns, penalties = map(np.append, own[:2], others[:2], strict=True)
    span = value_range(returns, penalties, survey.spread, survey.spread / 30)
    pushes, doomed = own.penalties > PUSH * span, runs.penalties.min(0) > PUSH * span

    def judge(name: str, claim: str, gaps: Array, limit: float) -> Finding:
        shares = shortfalls(gaps, own.penalties, span)
        mean, tail = shares.mean(), np.quantile(shares, 0.9)
        text = f"{claim} {mean:.2%} of V's range on average (limit {limit:.1%})"
        text += f", and by at most {tail:.2%} from nine starts in ten (limit {3 * limit:.1%})"
        ok = bool(mean <= limit and tail <= 3 * limit)
        return Finding(name, ok, text if ok else f"{text}; most at {_show(x[shares.argmax()])}")

    miss = np.maximum(abs(problem.sign * values - own.returns) - LUCK * errors[0], 0)
    regret = (rivals.returns - own.returns - LUCK * np.hypot(errors[0], errors[1:])).max(0).clip(0)
    findings = [
        judge("value", "V differs from the return by", miss, tolerance),
        judge("policy", "a detour or another gain earns more by", regret, tolerance / 2),
    ]
    if theirs is not None:
        findings.append(judge("reference", "V differs from it by", values - theirs, tolerance))
    findings += _constraints(policy, x, own, pushes & ~doomed, doomed)
    if problem.diffusion:
        luck = LUCK * errors[0].mean() / span  # it is small if ∇V is right, since that cancels it
        text = f"each return is the mean of {REPEATS} runs. {LUCK} standard errors are allowed for,"
        text += f" which is {luck:.2%} of V's range on average (limit {3 * tolerance:.1%})"
        findings.append(Finding("noise", bool(luck <= 3 * tolerance), text))
    if (rho := problem.discount_rate) != policy.problem.discount_rate:
        text = f"waiting is free, so the rate {rho:.3g} was used to make it finish"
        findings.append(Finding("discount", None, text))
    return Report(findings, x, values, problem.sign * own.returns, doomed, dt)


def _run(policy: Policy, x: Array, dt: float, rng: np.random.Generator) -> tuple:
    """From x, the controller and then its rivals, (policies, B), and their returns' standard
    errors; and the controller elsewhere.
    """
    survey, value = policy.survey, policy.value_function
    controls, domain = survey.problem.control_set, survey.problem.domain
    sides = rng.random((len(DETOURS), len(x), controls.size)) < 0.5
    detours = [np.where(side, controls.high, controls.low) for side in (*sides, *~sides)]
    detours += [controls.sample(rng, len(x)) for _ in DETOURS[:2]]
    # Each policy's multiple of ∇V, and its first control and how long it holds that.
    policies = [(gain, detours[0], 0.0) for gain in (1, *GAINS, 0)]
    policies += [(1, u, time / survey.speed) for u, time in zip(detours, DETOURS * 3, strict=False)]
    if survey.problem.diffusion:  # each is run many times, and noise makes detours of its own
        policies = policies[:4] + policies[5:14:2]
    gains, held, until = map(np.array, zip(*policies, strict=True))
    repeats = REPEATS if survey.problem.diffusion else 1
    count = repeats * len(policies) * len(x)

    def pilot(rows: Array, y: Array, t: float) -> Array:
        which = np.where(rows < count, rows // len(x) % len(policies), 0)
        u, gain = held[which, rows % len(x)], gains[which, None]
        if (own := which == 0).any():
            u[own] = policy.act(np.asfortranarray(y[own]), dt)
        if (other := ~own & (t >= until[which])).any():
            y, gain = np.asfortranarray(y[other]), gain[other]
            jet = jet_of(survey.problem, value, y)
            # With no use for V, a rival only heads for the middle, which shows what is not doomed.
            inwards = 100 * survey.spread * ~domain.periodic * (domain.middle - y) / domain.half**2
            jet = jet._replace(gradient=np.where(gain, gain * jet.gradient, inwards))
            u[other] = greedy(survey.problem, y, jet, dt)[0]
        return u

    starts = np.vstack([np.tile(x, (count // len(x), 1)), survey.problem.sample(rng, ELSEWHERE)])
    runs = lifetimes(survey.plant, pilot, starts, dt, MAX_STEPS, Method.RK4, SETTLED, value)
    returns, penalties, low, high = rows_of(runs, np.arange(count).reshape(repeats, -1, len(x)))
    typical = Lifetimes(returns.mean(0), penalties.mean(0), np.median(low, 0), np.median(high, 0))
    return typical, returns.std(0) / max(repeats - 1, 1) ** 0.5, rows_of(runs, slice(count, None))


def _constraints(policy: Policy, x: Array, own: Lifetimes, broken: Array, doomed: Array) -> Any:
    problem, domain = policy.problem, policy.problem.domain
    # A run that comes near the end of the padding has probably been braked by it.
    near = np.maximum(1e-3 * domain.half, 0.05 * abs(domain.box - domain.region))[:, None]
    reach = np.array([own.low - domain.low, domain.high - own.high]) < near
    reach &= (domain.clearance(x) > near) | domain.open[:, None]  # it did not merely start there

    def faces(ends: Array, runs: Array) -> str:
        found = np.argwhere(ends & reach[:, runs].any(1))
        return ", ".join(f"{problem.names[i]} = {domain.box[side, i]:g}" for side, i in found)

    # Noise takes the odd run to the end of any padding. That is judged below, by the typical run.
    if (domain.walls & ~(domain.open & bool(problem.diffusion))).any() or problem.obstacle:
        text = "no run pushes through a wall that it could have avoided"
        if broken.any():
            text = f"{broken.sum()} of the runs push through a wall that another control avoids,"
            text += f" such as from {_show(x[broken][0])}"
        yield Finding("constraints", bool(broken.sum() <= borderline(doomed)), text)
    if doomed.any():
        safe = x[~doomed] if not doomed.all() else domain.middle[None]
        nearest = (abs(x[doomed][:, None] - safe[:512]) / domain.half).max(2).min(1).argsort()[:3]
        text = f"{doomed.sum()} of the starts cannot stay inside under any control tried, such as "
        text += ", ".join(map(_show, x[doomed][nearest]))
        yield Finding("doomed", None, f"{text}. V there is rough, and includes the wall's penalty")
    if binding := faces(domain.walls & ~domain.open, ~doomed):
        yield Finding("walls", None, f"the wall binds at {binding}, so the answer depends on it")
    if domain.open.any():
        reached = faces(domain.open, np.ones(len(x), bool))
        text = f"runs reach its end at {reached}, so the answer depends on it. Widen that Interval"
        yield Finding("padding", not reached, text if reached else "no run reaches its end")


def _values(reference: Any, x: Array) -> Array:
    value = getattr(reference, "value", reference)
    if not callable(value):
        raise TypeError(f"reference must be an agent or a function of states, got {reference!r}")
    if (found := finite_array("the reference's V", value(x.copy()))).size != len(x):
        raise ValueError(f"reference must give {len(x)} values, one a state, not {found.shape}")
    return found.reshape(len(x))


def _show(x: Array) -> str:
    return f"[{', '.join(f'{coordinate:.3g}' for coordinate in x)}]"
