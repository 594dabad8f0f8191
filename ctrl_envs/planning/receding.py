"""Model predictive control: each run has a script with V at its end, which each action improves."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import step
from ctrl_envs.scoring import coarse_step

from .ddp import Nominal
from .guesses import scout
from .routes import in_steps
from .sampling import Script

ELSEWHERE = 0.2  # half-widths beyond a step from where it should be, at which a script is of no use
DOUBT = 0.02  # of V's range: a difference between scripts' values that may be V's own error
MAX_RUNS = 1024
SEARCHES, SAVING = 32, 200  # for a route: the most in hand, and the actions that earn one
GENERATIONS, ITERATIONS = 32, 10  # in a search
FURTHER = 2  # times the usual look ahead, to choose a route by sampling alone


class Run(NamedTuple):
    x: Array  # where it should be next
    dt: float  # that its script was made for
    script: Script | Nominal
    searched: bool  # for its route, or else that is still to do


class Receding:
    """Keeps a script for each run that it is steering, and knows a run by its state."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.problem = policy, policy.survey.plant
        self.runs, self.saved = list[Run](), float(SEARCHES)
        self._greatest_rate = np.abs(self.problem.scales.rates).max()

    def begin(self, x: Array) -> None:
        """Runs from these states are new, and each is owed a search."""
        self.runs = [run for run in self.runs if self._gaps(run.x, x, run.dt).min() >= 1]
        self.saved = max(self.saved, len(x))

    def act(self, x: Array, dt: float) -> Array:
        known = [self._recalled(state, dt) for state in x]
        found = [self._next(state, run, dt) for state, run in zip(x, known, strict=True)]
        u, used = np.array([script.u[0] for script, _ in found]), set(map(id, known))
        ends = zip(step(self.problem, x, u, dt).landing.x, found, strict=True)
        later = (Run(end, dt, script.later(dt), searched) for end, (script, searched) in ends)
        self.runs = [*(run for run in self.runs if id(run) not in used), *later][-MAX_RUNS:]
        return u

    def _recalled(self, x: Array, dt: float) -> Run | None:
        if not (runs := [run for run in reversed(self.runs) if dt / 2 < run.dt < 2 * dt]):
            return None
        gaps = self._gaps(x, np.array([run.x for run in runs]), dt)
        return runs[gaps.argmin()] if gaps.min() < 1 else None

    def _gaps(self, x: Array, others: Array, dt: float) -> Array:
        """As shares of the most that one run's may be."""
        domain, most = self.problem.domain, ELSEWHERE + 2 * dt * self.policy.survey.speed
        return abs(domain.between(x, others) / domain.half).max(1) / most

    def _next(self, x: Array, last: Run | None, dt: float) -> tuple[Script | Nominal, bool]:
        """The script from x, and whether its route was searched for.

        A new run needs a search, and so does one whose script has lost value. Searches are saved up
        for, so that the mean cost of an action is bounded whatever is asked.
        """
        self.saved += (self.saved < SEARCHES) / SAVING
        if not (last and last.searched):
            if self._pay_for_search():
                return self._search(x, dt), True
            rough = last.script.improved(x, dt) if last else Script.begun(self.policy, x, dt, 0)
            return rough, False
        script = last.script.improved(x, dt)
        setback = last.script.value - script.value - dt * self._greatest_rate
        if setback > DOUBT * self.policy.survey.spread and self._pay_for_search():
            script = max(script, self._search(x, dt), key=lambda each: each.value)
        return script, True

    def _pay_for_search(self) -> bool:
        """Spend one, if there is one in hand."""
        paid = self.saved >= 1
        self.saved -= paid
        return paid

    def _search(self, x: Array, dt: float) -> Script | Nominal:
        """Derivatives will do only where the Hamiltonian is quadratic in u, and find no route."""
        policy, survey = self.policy, self.policy.survey
        short, long = (Script.begun(policy, x, dt, GENERATIONS, k) for k in (1, FURTHER))
        if not self.problem.scales.form.closed:
            return long if long.value > short.value - DOUBT * survey.spread else short
        h = coarse_step(survey, dt)
        openings = (in_steps(script.u, script.h.cumsum(), h) for script in (short, long))
        return Nominal.along(policy, scout(policy, x, dt, *openings)[0], dt, ITERATIONS)
