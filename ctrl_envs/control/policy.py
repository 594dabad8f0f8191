"""The best control to hold: for a short time by the Hamiltonian, for a long one by the backup."""

from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, pick, where_needed
from ctrl_envs.dynamics import Method, refuse_nan, step
from ctrl_envs.problem import Form, Problem

from .greedy import greedy
from .hamiltonian import (
    Stalling,
    diffusion_term,
    displacement,
    hamiltonian,
    patience,
    unconstrained,
    with_edges,
)
from .jet import Jet, ValueFunction, jet_of


def follow(
    survey: Survey, value: Any, x: Array, jet: Jet, h: Any, stalling: Stalling | None = None
) -> Array:
    """The greedy control, eased if holding it for a time h would overshoot a switch.

    A control that jumps with ∇V would chatter along a singular arc. So ∇V is also read where that
    control leads, and where the one that is greedy there would. The best lies between the two.
    """
    problem, u = survey.problem, greedy(survey.problem, x, jet, h, stalling)[0]
    if not survey.switches:
        return u
    ahead = value(_end(problem, x, u, h))[1]
    other = _second_thought(problem, x, u, jet._replace(gradient=ahead), h, stalling)
    return _between(problem, x, jet, (u, other), (ahead, value(_end(problem, x, other, h))[1]))


@fused
def _end(problem: Problem, x: Array, u: Array, h: Any) -> Array:
    return problem.domain.confine(x + displacement(problem, x, u, h + np.zeros(len(x))))


@fused
def _second_thought(problem: Problem, x: Array, u: Array, jet: Jet, h: Any, stalling: Any) -> Array:
    """The control that this ∇V calls for, unless a boundary makes u the better."""

    def score(x: Array, u: Array, jet: Jet, h: Array) -> Array:
        return with_edges(problem, x, u, jet, h, stalling)

    both = np.stack([u, unconstrained(problem, x, jet.gradient)])
    return problem.control_set.best_of(score, both, x, jet, h + np.zeros(len(x)))[0]


@fused
def _between(problem: Problem, x: Array, jet: Jet, pair: tuple, gradients: tuple) -> Array:
    """The best control on the line through a pair, if ∇V is linear between where they lead."""
    (u, other), (near, far), half = pair, gradients, problem.domain.half
    controls: Any = problem.control_set
    way, f = controls.between(u, other), problem.f(x, u)
    apart = (problem.f(x, other) - f) / half

    def score(share: Array) -> Array:
        v = controls.confine(u + share[:, None] * way)
        along = ((problem.f(x, v) - f) / half * apart).sum(1) / ((apart**2).sum(1) + 1e-300)
        mean = (jet.gradient + near + along[:, None] * (far - near)) / 2  # of ∇V along the move
        return hamiltonian(problem, x, v, mean, None)

    shares = [share + np.zeros(len(x)) for share in (0, 0.5, 1)]
    a, b, c = scores = [*map(score, shares)]
    bend = np.maximum(4 * (2 * b - a - c), 2 * abs(c - a) + 1e-300)
    shares.append(0.5 + (c - a) / bend)  # the parabola's peak, or the nearer end
    best = pick(np.stack([*scores, score(shares[-1])]), np.stack(shares)[..., None])
    return controls.confine(u + best * way)


def look_ahead(problem: Problem, value: Any, x: Array, dt: Any, stalling: Stalling) -> Array:
    """Maximise the reward over dt plus V at its end.

    Following ∇V for a long interval overshoots, and with a high gain is unstable. This is not.
    """

    def advantage(x: Array, u: Array, jet: Jet, dt: Array) -> Array:
        move = step(problem, x, u, dt, Method.MIDPOINT)
        (y, _, ended, payout, _), following = move.landing, value(move.landing.x)[0]
        payout = ended * (following + (payout - following) * dt / patience(problem, dt))
        backup = move._replace(landing=move.landing._replace(payout=payout)).backup(rho)
        rate = (backup(following) - jet.value) / dt + diffusion_term(problem, x, u, jet.hessian)
        return rate - stalling.penalty(problem, problem.domain.between(x, y) / dt[:, None], rate)

    controls, form, rho = problem.control_set, problem.scales.form, problem.discount_rate
    if form.closed:  # which V's curvature spoils
        form = Form("nearly quadratic" if controls.size > 1 else "general")
    jet, dt = jet_of(problem, value, x), dt + np.zeros(len(x))
    u, best = controls.maximise(advantage, form, x, jet, dt)
    refuse_nan("V", best, x, u)
    return u


class Policy:
    """V is always that of the reward, so for `cost=` it is minus the cost-to-go.

    If the value function can be traced, its `signature()` changes whenever its program would.
    """

    viscosity = 0.0  # the ε of the problem that V is meant to solve
    greedy = True  # whether it acts on V alone, so that V should be what it earns

    def __init__(self, survey: Survey, value: ValueFunction, stalling: Stalling) -> None:
        self.survey, self.problem, self.value_function = survey, survey.given, value
        self.stalling = stalling

    @property
    def signature(self) -> tuple | None:
        """What a program of the controller depends on, or None if there can be none."""
        signature = getattr(self.value_function, "signature", None)
        return signature() if signature and self.problem.traceable else None

    @property
    def traceable(self) -> bool:
        return self.signature is not None

    def sketch(self) -> Policy:
        """One that acts much as this does, and for less work if this does more than follow V."""
        if type(self).act is Policy.act:  # and it keeps its programs
            return self
        return Policy(self.survey, self.value_function, self.stalling)

    def starting(self, x: Array) -> Policy:
        """For new runs from these states. If it remembers its runs, one that has no others."""
        return self

    def act(self, x: Array, dt: Any, far: bool | None = None) -> Array:
        """The controls to hold for a time dt. If that is a symbol, `far` says if it is long."""
        survey, value = self.survey, self.value_function
        if dt > survey.longest_hold if far is None else far:
            return look_ahead(survey.plant, value, x, dt, self.stalling)
        return follow(survey, value, x, jet_of(survey.problem, value, x), dt, self.stalling)

    def value_at(self, x: Array) -> Array:
        return self.unless_over(x, self.value_function(x)[0])

    def unless_over(self, x: Array, v: Array) -> Array:
        """V may jump where the episode is over, which no approximation v shows."""
        return where_needed(self.problem.is_over(x), self.problem.payout, x, otherwise=v)

    def residual_at(self, x: Array) -> Array:
        problem = self.survey.problem
        jet = jet_of(problem, self.value_function, x, curved=bool(problem.diffusion))
        residual = problem.discount_rate * jet.value - greedy(problem, x, jet, problem.dt)[1]
        return residual * ~problem.is_over(x)
