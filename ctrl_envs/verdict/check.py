"""From a caller's arguments to a report."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array, finite_array, positive
from ctrl_envs.control import Policy
from ctrl_envs.planning import Plan
from ctrl_envs.scoring import MAX_STEPS, coarse_step, lifespan

from .bound import excess_over_v
from .evidence import Evidence
from .findings import Advice, Judge
from .report import Finding, Report
from .stakes import stakes_of, usual_starts

TOLERANCE = 0.03
STARTS, MAX_STARTS = 64, 10_000
FEW_STARTS, SLOW_STARTS = 16, 4  # where each run costs more, and for `mpc`
PROVEN = 0.5  # of the tolerance: a bound on the loss that leaves nothing to search for
PROVEN_STARTS = 8


def check(
    policy: Policy, reference: Any, starts: Any, tolerance: float, advise: Callable[[float], Advice]
) -> Report:
    """See `GreedyController.check`. `advise` is given the mean loss of return."""
    survey, problem, tolerance = policy.survey, policy.problem, positive("tolerance", tolerance)
    if starts is not None and not 0 < len(starts := problem.domain.as_starts(starts)) <= MAX_STARTS:
        raise ValueError(f"check takes from 1 to {MAX_STARTS} starts, got {len(starts)}")
    if reference is not None:
        _values(reference, problem.sample_starts(np.random.default_rng(0), 3))  # to fail early
    problem.verify()
    dt = problem.dt * math.ceil(lifespan(survey.plant) / problem.dt / MAX_STEPS)
    with threadpool_limits(1, "blas"):
        evidence = _gather(policy, starts, dt, tolerance)
        judge = Judge(evidence, advise, listed=starts is not None)
        runs = evidence.runs_from(judge.worst)
    findings = [judge.loss()]
    if policy.greedy:
        findings.append(judge.value("value", evidence.own.returns, "the return", evidence.own_luck))
    if reference is not None:
        theirs = problem.sign * _values(reference, evidence.x)
        findings.append(judge.value("reference", theirs, "it"))
    findings += [*judge.target(), *judge.walls(), *judge.chatter(*runs)]
    findings += judge.integration(runs[0])
    findings += [judge.noise()] if evidence.noisy else []
    if judge.advice.stalled and any(finding.ok is False for finding in findings):
        findings.append(Finding("training", None, judge.advice.stalled))
    findings += _conditions(policy, dt)
    given = evidence.x if starts is None else starts
    rows = np.unique(np.vstack([given, evidence.x]), axis=0, return_inverse=True)[1][: len(given)]
    earned = evidence.values, evidence.own.returns, evidence.best.returns
    values, returns, best = (problem.sign * each[rows] for each in earned)
    losses, doomed = evidence.losses[rows], evidence.doomed[rows]
    worst, plan = (Plan.of(policy, run) for run in runs)
    return Report(tuple(findings), given, values, returns, best, losses, doomed, dt, worst, plan)


def _gather(policy: Policy, starts: Array | None, dt: float, tolerance: float) -> Evidence:
    """With rivals and plans, unless no run can earn more than V, and the controller earns V."""
    survey, rng = policy.survey, np.random.default_rng(0).spawn(2)[1]
    drawn = policy.problem.sample_starts(rng, STARTS)
    usual = usual_starts(survey, drawn[:FEW_STARTS], rng)

    def runs(count: int, contested: bool) -> Evidence:
        x = drawn[:count] if starts is None else starts
        if starts is not None and policy.problem.diffusion:
            # Noise leads everywhere, but too seldom for runs to show a loss that is made far off.
            x = np.vstack([x, drawn[:count]])
        return Evidence(policy, np.unique(x, axis=0), usual, dt, tolerance, contested)

    rows = np.arange(len(usual))
    promised = stakes_of(survey, policy.value_at(usual), 0 * rows, rows)
    if (excess := excess_over_v(policy, rng)) <= PROVEN * tolerance * promised.each.min():
        evidence = runs(PROVEN_STARTS, contested=False)
        gaps = abs(evidence.values - evidence.own.returns) - 2 * evidence.own_luck + excess
        if (gaps <= PROVEN * tolerance * evidence.stakes.each).all():
            return evidence
    # Rivals that only followed ∇V would be quicker, but would miss what looking ahead loses.
    far = coarse_step(survey, dt) > survey.longest_hold
    costly = far or policy.problem.diffusion or policy.viscosity
    evidence = runs(SLOW_STARTS if not policy.greedy else FEW_STARTS if costly else STARTS, True)
    if not evidence.noisy:
        evidence.plan_from_suspects(thorough=starts is not None)
    return evidence


def _conditions(policy: Policy, dt: float) -> Iterator[Finding]:
    """Notes on how the runs differ from the env's."""
    if epsilon := policy.viscosity:
        yield Finding("viscosity", None, f"ε is fixed at {epsilon:g}, so runs meet that noise too")
    if (rho := policy.survey.plant.discount_rate) != policy.problem.discount_rate:
        text = f"waiting is free, so the rate {rho:.3g} was used to make it finish"
        yield Finding("discount", None, text)
    if dt != (own := policy.problem.dt):
        text = f"runs at the problem's own dt, {own:g}, could take over {MAX_STEPS} steps"
        yield Finding("interval", None, text)


def _values(reference: Any, x: Array) -> Array:
    value = getattr(reference, "value", reference)
    if not callable(value):
        raise TypeError(f"reference must be an agent or a function of states, got {reference!r}")
    if (found := finite_array("the reference's V", value(x.copy()))).size != len(x):
        raise ValueError(f"reference must give {len(x)} values, one a state, not {found.shape}")
    return found.reshape(len(x))
