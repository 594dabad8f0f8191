"""Model predictive control: each run has a script with V at its end, which each action improves."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.scoring import coarse_step

from .ddp import Nominal
from .guesses import scout
from .sampling import Script

ELSEWHERE = 0.2  # half-widths beyond a step from its last state, at which a script is of no use
DOUBT = 0.02  # of V's range: a difference between scripts' values that may be V's own error
MAX_RUNS = 1024
SEARCHES, SAVING = 32, 200  # for a route: the most in hand, and the actions that earn one
GENERATIONS, ITERATIONS = 32, 10  # in a search
FURTHER = 2  # times the usual look ahead, to choose a route by sampling alone


class Run(NamedTuple):
    x: Array  # where it was last
    dt: float  # that its script was made for
    script: Script | Nominal
    searched: bool  # for its route, or else that is still to do


class Receding:
    """Keeps a script for each run that it is steering, and knows a run by its state."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.problem = policy, policy.survey.plant
        self.runs, self.saved, self.rng = list[Run](), float(SEARCHES), np.random.default_rng(0)

    def act(self, x: Array, dt: float) -> Array:
        known = [self._recalled(state, dt) for state in x]
        found = [self._next(state, run, dt) for state, run in zip(x.copy(), known, strict=True)]
        used = set(map(id, known))
        later = (run._replace(script=run.script.later(dt)) for run in found)
        self.runs = [*(run for run in self.runs if id(run) not in used), *later][-MAX_RUNS:]
        return np.array([run.script.u[0] for run in found])

    def _recalled(self, x: Array, dt: float) -> Run | None:
        if not (runs := [run for run in self.runs if dt / 2 < run.dt < 2 * dt]):
            return None
        domain, last = self.problem.domain, np.array([run.x for run in runs])
        gaps = abs(domain.between(x, last) / domain.half).max(1)
        near = gaps.min() < ELSEWHERE + 2 * dt * self.policy.survey.speed
        return runs[gaps.argmin()] if near else None

    def _next(self, x: Array, last: Run | None, dt: float) -> Run:
        """A new run needs a search, and so does one whose script has lost value.

        Searches are saved up for, so that the mean cost of an action is bounded whatever is asked.
        """
        self.saved, survey = min(self.saved + 1 / SAVING, SEARCHES), self.policy.survey
        if last:
            script = last.script.improved(x, dt)
            allowed = DOUBT * survey.spread + dt * np.abs(self.problem.scales.rates).max()
            if self.saved < 1 or (last.searched and script.value > last.script.value - allowed):
                return last._replace(x=x, script=script)
        elif self.saved < 1:
            return Run(x, dt, Script.begun(self.policy, x, dt, 0, self.rng), searched=False)
        self.saved -= 1
        return Run(x, dt, self._search(x, dt), searched=True)

    def _search(self, x: Array, dt: float) -> Script | Nominal:
        """Derivatives will do only where the Hamiltonian is quadratic in u, and find no route."""
        policy, survey = self.policy, self.policy.survey
        short = Script.begun(policy, x, dt, GENERATIONS, self.rng)
        if self.problem.scales.form.closed:
            best, *_ = scout(policy, x, dt, short.in_steps(coarse_step(survey, dt)))
            return Nominal.along(policy, best, dt, ITERATIONS)
        long = Script.begun(policy, x, dt, GENERATIONS, self.rng, FURTHER)
        return long if long.value > short.value - DOUBT * survey.spread else short
