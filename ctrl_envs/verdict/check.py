"""From a caller's arguments to a report."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ctrl_envs.common import Array, finite_array, positive
from ctrl_envs.control import Policy
from ctrl_envs.planning import Plan
from ctrl_envs.scoring import MAX_STEPS, lifespan

from .evidence import Evidence
from .findings import Advice, Judge
from .report import Finding, Report
from .stakes import usual_starts

TOLERANCE = 0.03
STARTS, MAX_STARTS = 64, 10_000
FEW_STARTS, SLOW_STARTS = 16, 4  # with noise, and for a controller that looks ahead
PLANS, MORE_PLANS = 2, 8  # from the problem's own starts, and from a caller's


def check(
    policy: Policy, reference: Any, starts: Any, tolerance: float, advise: Callable[[float], Advice]
) -> Report:
    """See `GreedyController.check`. `advise` is given the mean loss of return."""
    survey, problem, rng = policy.survey, policy.problem, np.random.default_rng(0).spawn(2)[1]
    tolerance, noisy = positive("tolerance", tolerance), problem.diffusion or policy.viscosity
    drawn = problem.sample_starts(rng, STARTS)
    count = SLOW_STARTS if not policy.greedy else FEW_STARTS if noisy else STARTS
    given = np.unique(drawn[:count], axis=0) if starts is None else problem.domain.as_starts(starts)
    if not 0 < len(given) <= MAX_STARTS:
        raise ValueError(f"check takes from 1 to {MAX_STARTS} starts, got {len(given)}")
    problem.verify()
    x, rows = np.unique(given, axis=0, return_inverse=True)
    theirs = None if reference is None else problem.sign * _values(reference, x)
    dt = problem.dt * math.ceil(lifespan(survey.plant) / problem.dt / MAX_STEPS)
    with threadpool_limits(1, "blas"):
        evidence = Evidence(policy, x, usual_starts(survey, drawn[:FEW_STARTS], rng), dt, tolerance)
        evidence.plan_from_suspects(PLANS if starts is None else MORE_PLANS, starts is not None)
        judge = Judge(evidence, advise)
        runs = evidence.runs_from(judge.worst)
    findings = [judge.loss()]
    if policy.greedy:
        findings.append(judge.value("value", evidence.own.returns, "the return", evidence.own_luck))
    if theirs is not None:
        findings.append(judge.value("reference", theirs, "it"))
    findings += [
        *judge.target(),
        *judge.walls(),
        *judge.chatter(*runs),
        *[judge.noise()] * bool(noisy),
    ]
    failed = any(finding.ok is False for finding in findings)
    notes = {
        "training": failed and judge.advice.stalled,
        "viscosity": policy.viscosity
        and f"ε is fixed at {policy.viscosity:g}, so the runs meet that noise too",
        "discount": (rho := survey.plant.discount_rate) != problem.discount_rate
        and f"waiting is free, so the rate {rho:.3g} was used to make it finish",
        "interval": dt != problem.dt
        and f"runs at the problem's own dt, {problem.dt:g}, could take over {MAX_STEPS} steps",
    }
    findings += [Finding(name, None, str(text)) for name, text in notes.items() if text]
    figures = (
        problem.sign * a[rows]
        for a in (evidence.values, evidence.own.returns, evidence.best.returns)
    )
    values, returns, best = figures
    worst, plan = (Plan.of(policy, run) for run in runs)
    return Report(
        findings,
        given,
        values,
        returns,
        best,
        evidence.losses[rows],
        evidence.doomed[rows],
        dt,
        worst,
        plan,
    )


def _values(reference: Any, x: Array) -> Array:
    value = getattr(reference, "value", reference)
    if not callable(value):
        raise TypeError(f"reference must be an agent or a function of states, got {reference!r}")
    if (found := finite_array("the reference's V", value(x.copy()))).size != len(x):
        raise ValueError(f"reference must give {len(x)} values, one a state, not {found.shape}")
    return found.reshape(len(x))
