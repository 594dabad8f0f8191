"""The pointwise form of the ε-HJB residual, and the conditions on the boundary.

With H(x, V, p) = ρV - max_u [r + p·f], the equation is H = εΔV. Noise adds ½ tr(σσᵀ∇²V) to r.
Once the maximum is taken, each residual here is linear in V and its derivatives, and by the
envelope theorem so is its gradient.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey, best_by
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, rows_of, tree_map
from ctrl_envs.control import Jet, curvature_stencil, greedy, hamiltonian, unconstrained
from ctrl_envs.problem import FiniteControls, Problem
from pinn_agent.networks import ValueNetwork

from .boundary import Boundary

SLOPE = 0.1  # the length, in half-widths, over which an error in V's slope counts as one in V
INSTANT = 1e-3  # in crossings of half the box: a hold that meets no boundary but the one it is on


class Residual(NamedTuple):
    value: Array  # (B,)
    slopes: Jet  # its derivatives by V and by V's own

    def pull(self, by_residual: Array) -> Jet:
        """A loss's derivatives by V and by V's own, from those by the residual."""
        return tree_map(lambda a: (a.T * by_residual).T, self.slopes)


def derivatives(problem: Problem, network: ValueNetwork, x: Array, viscous: bool = False) -> tuple:
    """What the residual needs of V, and its pullback: with noise ∇²V too, and if `viscous` ΔV."""
    n = x.shape[1]
    jet, pullback = network.second_order(x) if viscous else network.first_order(x)
    if not problem.diffusion:
        return jet, pullback
    points, widths = stencil = curvature_stencil(problem, x)
    around, through_around = network.first_order(points.reshape(-1, n))

    def with_hessian(by: Jet) -> list[Any]:
        by_above = by.hessian / widths[..., None]
        by_gradient = np.hstack([by_above, -by_above]).reshape(-1, n)
        more = through_around(Jet(0 * around.value, by_gradient))
        return [a + b for a, b in zip(pullback(by), more, strict=True)]

    return jet._replace(hessian=stencil.slopes(around.gradient)), with_hessian


def interior(problem: Problem, x: Array, jet: Jet, epsilon: float) -> Residual:
    """H(x, V, ∇V) - εΔV, whose mean square is the paper's equation 8."""
    rho, (u, f, r), ones = problem.discount_rate, _best(problem, x, jet), np.ones(len(x))
    residual = rho * jet.value - r - (jet.gradient * f).sum(1)
    by_hessian = -problem.covariance(x, u) if problem.diffusion else None
    slopes = Jet(rho * ones, -f, by_hessian, -epsilon * ones if epsilon else None)
    return Residual(residual - epsilon * jet.laplacian if epsilon else residual, slopes)


def boundary(survey: Survey, points: Boundary, jet: Jet, rate: float, forced: float) -> Residual:
    """How far V breaks the condition at each point, for the three cases of appendix A.1.4.

    1. Touching ends the episode: V = R.
    2. The state stays inside: H(x, V, ∇V + αη) ≤ 0 for every α ≤ 0 (equation 9, corrected).
    3. Leaving is a choice: V ≥ R wherever it can be made, and case 2 holds wherever V > R.

    Where every control lets noise cross the boundary, there is no choice. Then V = R at an ending,
    and elsewhere V's outward slope is minus the price of being held back.

    The terms in V - R are multiplied by `rate`, to give them the units of H, or by `forced` where
    the state cannot but leave.
    """
    problem, x, v, p = survey.problem, points.x, jet.value, jet.gradient
    rho = problem.discount_rate
    if not len(x):
        return Residual(v, jet)
    calm = problem.domain.beyond(x, problem.scales.fading, by=0)
    if problem.diffusion:
        jet = jet._replace(hessian=jet.hessian * ~calm[:, None, None])
    u, f, r, trapped = _staying_inside(survey, points, jet)
    worst = rho * v - r - (p * f).sum(1)
    # Unless the state is forced against the boundary, the interior sees to the other inequality.
    held = (worst > 0) | trapped | calm
    residual, by_value, by_gradient = worst * held, rho * held, -f * held[:, None]
    if problem.diffusion:
        out, across = points.normal / problem.domain.half, points.normal * problem.domain.half
        shaken = -best_by(problem, _calm, x, out)[1] > 1e-4 * problem.scales.speed
        shaken &= ~calm
        slope = (p * across).sum(1) + problem.scales.wall_penalty * points.wall
        residual, by_value = np.where(shaken, SLOPE * rate * slope, residual), by_value * ~shaken
        by_gradient = np.where(shaken[:, None], SLOPE * rate * across, by_gradient)
        held = held & ~shaken
        points = points._replace(terminal=points.terminal | points.ending & shaken)
    if len(rows := np.flatnonzero(points.ending)):
        gap = np.zeros(len(x))
        rates = np.where(trapped, forced, rate)
        gap[rows] = rates[rows] * (v[rows] - problem.payout(x[rows]))
        ends = points.terminal | points.ending & (trapped | (gap < residual))
        if len(rows := np.flatnonzero(ends & ~points.terminal & ~trapped & (gap < 0))):
            out = points.normal[rows] / problem.domain.half
            ends[rows] = best_by(problem, _speed, x[rows], out)[1] > 0
        residual, by_value = np.where(ends, gap, residual), np.where(ends, rates, by_value)
        by_gradient[ends], held = 0, held & ~ends
    by_hessian = (
        -problem.covariance(x, u) * (held & ~calm)[:, None, None] if problem.diffusion else None
    )
    return Residual(residual, Jet(by_value, by_gradient, by_hessian))


def _staying_inside(survey: Survey, points: Boundary, jet: Jet) -> tuple[Array, ...]:
    """The u, f and r that give the largest H(x, V, p + αη) over α ≤ 0, and where none stays inside.

    By duality that is the best r + p·f among the controls, and the mixtures of them, that do not
    point out. Finding it so needs no choice of α, and any fixed α lets some wrong solution pass.
    """
    problem, trapped = survey.problem, np.zeros(len(points.x), bool)
    (u, f, r), half = _best(problem, points.x, jet), problem.domain.half
    speed = (f / half * points.normal).sum(1)
    if len(rows := np.flatnonzero(((speed > 0) | problem.scales.steers_noise) & ~points.terminal)):
        x, normal, speed = points.x[rows], points.normal[rows], speed[rows]
        u[rows], inner, earned = _best(survey.walled, x, rows_of(jet, rows), INSTANT / survey.speed)
        # As in the env, the outward part of f is lost, at a price unless the edge saturates.
        price = problem.scales.wall_penalty * (points.wall | points.ending)[rows]
        outward = (inner / half * normal).sum(1)
        pushing = np.maximum(outward, 0)
        inner, earned = inner - pushing[:, None] * normal * half, earned - price * pushing
        if isinstance(problem.control_set, FiniteControls):  # switching fast slides along the edge
            inward = np.minimum(outward, 0)
            share = inward / np.minimum(inward - speed, -1e-300) * (speed > 0)
            inner += share[:, None] * (f[rows] - inner)
            earned += share * (r[rows] - earned)
        f[rows], r[rows] = inner, earned
        trapped[rows] = outward > 0.01 * problem.scales.speed
    return u, f, r, trapped


@fused
def _best(problem: Problem, x: Array, jet: Jet, h: float | None = None) -> tuple[Array, ...]:
    """The greedy u, which with a time h allows for the boundaries; its f; and the rest of H."""
    u = unconstrained(problem, x, *jet[1:3]) if h is None else greedy(problem, x, jet, h)[0]
    return u, problem.f(x, u), hamiltonian(problem, x, u, np.zeros(x.shape), jet.hessian)


def _speed(problem: Problem, x: Array, u: Array, out: Array) -> Array:
    return (out * problem.f(x, u)).sum(1)


def _calm(problem: Problem, x: Array, u: Array, out: Array) -> Array:
    """Minus the rate of variance along `out`."""
    return -((out[..., None] * problem.sigma(x, u)).sum(1) ** 2).sum(1)
