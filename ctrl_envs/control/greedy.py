"""The best control to hold: for a short time by the Hamiltonian, for a long one by the backup."""

from typing import Any

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, where_needed
from ctrl_envs.dynamics import Method, refuse_nan, step
from ctrl_envs.problem import Form, Problem

from .hamiltonian import Stalling, diffusion_term, patience, unconstrained, with_edges
from .jet import Jet, ValueFunction, jet_of


@fused
def greedy(
    problem: Problem, x: Array, jet: Jet, h: Any, stalling: Stalling | None = None
) -> tuple[Array, Array]:
    """Maximise the Hamiltonian, allowing for the boundaries within a time h: a number or (B,).

    Returns:
        The controls, (B, m), and their Hamiltonian, (B,). It is ρV where V solves the HJB equation.
    """
    controls, form, h = problem.control_set, problem.scales.form, h + np.zeros(len(x))

    def score(x: Array, u: Array, jet: Jet, h: Array) -> Array:
        return with_edges(problem, x, u, jet, h, stalling)

    if form.closed:
        candidates = _candidates(problem, x, jet.gradient, h, stalling)
        u, best = controls.best_of(score, candidates, x, jet, h)
    else:
        u, best = controls.maximise(score, form, x, jet, h)
    refuse_nan("the dynamics, the reward or V", best, x, u)
    return u, best


def _candidates(problem: Problem, x: Array, p: Array, h: Array, stalling: Stalling | None) -> Array:
    """The closed form, and the controls that a boundary or a stall may make better."""
    u, controls = unconstrained(problem, x, p), problem.control_set
    candidates = [u, *_near_edges(problem, x, u, p, h)]
    if stalling:
        # Equal stirs about a parabola's peak would tie, and leave the choice to rounding.
        size = stalling.stir * (controls.high - controls.low)
        stir = np.where(u < -1e-9 * size, -size, size)
        candidates += [(u + k * stir).clip(controls.low, controls.high) for k in (1, -1.001)]
    return np.stack(candidates)


def _near_edges(problem: Problem, x: Array, u: Array, p: Array, h: Array) -> tuple[Array, ...]:
    """The controls that may beat the closed form u where some control would cross a boundary.

    Across one, the score is again a quadratic, with ∇V tilted along the normal. So the best
    control is the peak of such a piece, or else lies on the seam and just reaches the boundary.
    """
    domain, half = problem.domain, problem.domain.half
    f, reach = problem.f(x, u), h[:, None] * problem.scales.steering / half
    ahead = x + h[:, None] * f
    side, axis = np.nonzero([~domain.periodic & (problem.scales.steering > 0)] * 2)
    if not len(axis) and not problem.regions:
        return ()
    # For each boundary: how far inside it u leads, its outward normal, and the reach of steering.
    gaps = [*(domain.clearance(ahead)[side, :, axis] / half[axis, None])]
    normals = [*(np.eye(domain.size)[axis].T * (2 * side - 1)).T]
    reaches = [*reach.T[axis]]
    for region in problem.regions:
        gap, normal = region.distance(domain.confine(ahead))
        gaps, normals = [*gaps, gap], [*normals, -normal]
        reaches.append((abs(normal) * reach).sum(1))
    levels = np.stack(gaps)
    crossed = (levels < 0).any(0)
    met = np.stack([g < np.where(crossed, 0, r) for g, r in zip(gaps, reaches, strict=True)])
    outward = sum(m[:, None] * normal for m, normal in zip(met, normals, strict=True))

    def rivals(*rows: Array) -> tuple[Array, ...]:
        x, u, p, h, f, out, gap = rows
        along = (p * half * out).sum(1) / np.maximum((out * out).sum(1), 1e-300)
        sliding = unconstrained(problem, x, p - along[:, None] * out / half)
        toll = np.where(gap < 0, -1.0, 1.0) * problem.scales.wall_penalty
        far = unconstrained(problem, x, p + toll[:, None] * out / half)
        swing = h * ((problem.f(x, far) - f) * out / half).sum(1)
        share = abs(gap) / np.maximum(abs(swing), 1e-300) * (1 + 1e-6) + 1e-9  # just past the seam
        return sliding, u + np.minimum(share, 1)[:, None] * (far - u), far

    given = x, u, p, h, f, outward, (met * levels).sum(0)
    return where_needed(met.any(0), rivals, *given, otherwise=(u, u, u))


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
        return greedy(survey.problem, x, jet_of(survey.problem, value, x), dt, self.stalling)[0]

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
