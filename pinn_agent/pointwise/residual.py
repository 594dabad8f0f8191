"""The pointwise form of the ε-HJB residual, and the conditions on the boundary.

With H(x, V, p) = ρV - max_u [r + p·f], the equation is H = εΔV. Noise adds ½ tr(σσᵀ∇²V) to r.
Once the maximum is taken, each residual here is linear in V and its derivatives, and by the
envelope theorem so is its gradient.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.analysis.curvature import covariance
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import fused
from ctrl_envs.control.hamiltonian import hamiltonian
from ctrl_envs.numerics.search import Form
from ctrl_envs.problem.controls import FiniteControls, on_pairs
from pinn_agent.networks.value import Jet
from pinn_agent.pointwise.boundary import Boundary

KINKED: dict[Form, Form] = {"separable": "additive", "quadratic": "general"}
SLOPE = 0.1  # the length, in half-widths, over which an error in V's slope counts as one in V


class Residual(NamedTuple):
    value: Array  # (B,)
    slopes: Jet  # its derivatives by V and by V's own

    @staticmethod
    def joined(parts: list["Residual"]) -> "Residual":
        """One after another. None may depend on ΔV."""
        values, slopes = zip(*parts, strict=True)
        v, grad, _, hessians = zip(*slopes, strict=True)
        hessian = None if hessians[0] is None else np.concatenate(hessians)
        return Residual(
            np.concatenate(values), Jet(np.concatenate(v), np.concatenate(grad), 0, hessian)
        )

    def pull(self, by_residual: Array) -> Jet:
        """A loss's derivatives by V and by V's own, from those by the residual."""
        v, grad, laplacian, hessian = self.slopes
        hessian = None if hessian is None else hessian * by_residual[:, None, None]
        return Jet(v * by_residual, grad * by_residual[:, None], laplacian * by_residual, hessian)


def interior(problem: Problem, x: Array, jet: Jet, epsilon: float) -> Residual:
    """H(x, V, ∇V) - εΔV, whose mean square is the paper's equation 8."""
    rho, (u, f, r) = problem.discount_rate, _best(problem, x, jet.gradient, jet.hessian)
    residual = rho * jet.value - r - (jet.gradient * f).sum(1) - epsilon * jet.laplacian
    by_hessian = -covariance(problem, x, u) if problem.diffusion else None
    return Residual(residual, Jet(np.full(len(x), rho), -f, -epsilon, by_hessian))


def boundary(problem: Problem, points: Boundary, jet: Jet, rate: float, forced: float) -> Residual:
    """How far V breaks the condition at each point, for the three cases of appendix A.1.4.

    1. Touching ends the episode: V = R.
    2. The state stays inside: H(x, V, ∇V + αη) ≤ 0 for every α ≤ 0 (equation 9, corrected).
    3. Leaving is a choice: V ≥ R wherever it can be made, and case 2 holds wherever V > R.

    Where every control lets noise cross the boundary, there is no choice. Then V = R at an ending,
    and elsewhere V's outward slope is minus the price of being held back.

    The terms in V - R are multiplied by `rate`, to give them the units of H, or by `forced` where
    the state cannot but leave.
    """
    x, v, p, rho = points.x, jet.value, jet.gradient, problem.discount_rate
    if not len(x):
        return Residual(v, jet)
    u, f, r, trapped = _staying_inside(problem, points, p, jet.hessian)
    worst = rho * v - r - (p * f).sum(1)
    # Unless the state is forced against the boundary, the interior sees to the other inequality.
    held = (worst > 0) | trapped
    residual, by_value, by_gradient = worst * held, rho * held, -f * held[:, None]
    if problem.diffusion:
        out, across = points.normal / problem.domain.half, points.normal * problem.domain.half
        shaken = _least_noise(problem, x, out) > 1e-4 * problem.scales.speed
        slope = (p * across).sum(1) + problem.scales.wall_penalty * points.wall
        residual, by_value = np.where(shaken, SLOPE * rate * slope, residual), by_value * ~shaken
        by_gradient = np.where(shaken[:, None], SLOPE * rate * across, by_gradient)
        held, points = (
            held & ~shaken,
            points._replace(terminal=points.terminal | points.ending & shaken),
        )
    if len(rows := np.flatnonzero(points.ending)):
        gap = np.zeros(len(x))
        rates = np.where(trapped, forced, rate)
        gap[rows] = rates[rows] * (v[rows] - problem.payout(x[rows]))
        ends = points.terminal | points.ending & (trapped | (gap < residual))
        if len(rows := np.flatnonzero(ends & ~points.terminal & ~trapped & (gap < 0))):
            out = points.normal[rows] / problem.domain.half
            ends[rows] = _fastest(problem, x[rows], out) > 0
        residual, by_value = np.where(ends, gap, residual), np.where(ends, rates, by_value)
        by_gradient[ends], held = 0, held & ~ends
    by_hessian = -covariance(problem, x, u) * held[:, None, None] if problem.diffusion else None
    return Residual(residual, Jet(by_value, by_gradient, 0, by_hessian))


def _staying_inside(
    problem: Problem, points: Boundary, p: Array, hessian: Any
) -> tuple[Array, ...]:
    """The u, f and r that give the largest H(x, V, p + αη) over α ≤ 0, and where none stays inside.

    By duality that is the best r + p·f among the controls, and the mixtures of them, that do not
    point out. Finding it so needs no choice of α, and any fixed α lets some wrong solution pass.
    """
    u, f, r = _best(problem, points.x, p, hessian)
    half, trapped = problem.domain.half, np.zeros(len(p), bool)
    speed = (f / half * points.normal).sum(1)
    if len(rows := np.flatnonzero(((speed > 0) | problem.scales.steers_noise) & ~points.terminal)):
        x, normal, p, speed = points.x[rows], points.normal[rows], p[rows], speed[rows]
        # As in the env, the outward part of f is lost, at a price unless the edge saturates.
        price = problem.scales.wall_penalty * (points.wall | points.ending)[rows]
        toll = price + (p * normal * half).sum(1)
        hessian = None if hessian is None else hessian[rows]
        u[rows], inner, earned = _best(problem, x, p, hessian, normal / half, toll)
        outward = (inner / half * normal).sum(1)
        pushing = np.maximum(outward, 0)
        inner, earned = inner - pushing[:, None] * normal * half, earned - price * pushing
        if isinstance(problem.control_set, FiniteControls):  # switching fast slides along the edge
            share = (
                np.minimum(outward, 0)
                / np.minimum(np.minimum(outward, 0) - speed, -1e-300)
                * (speed > 0)
            )
            inner, earned = (
                inner + share[:, None] * (f[rows] - inner),
                earned + share * (r[rows] - earned),
            )
        f[rows], r[rows] = inner, earned
        trapped[rows] = outward > 0.01 * problem.scales.speed
    return u, f, r, trapped


@fused
def _best(
    problem: Problem, x: Array, p: Array, hessian: Any, out: Any = None, toll: Any = None
) -> tuple[Array, Array, Array]:
    """The u that maximises the Hamiltonian less toll · max(out·f, 0), and its f and r."""

    def score(x: Array, u: Array, p: Array, hessian: Any, out: Any, toll: Any) -> Array:
        if out is None:
            return hamiltonian(problem, x, u, p, hessian)
        outward = np.maximum((out * problem.f(x, u)).sum(1), 0)
        if problem.scales.steers_noise:
            outward = outward + np.sqrt(_noise(problem, x, u, out) * problem.scales.speed)
        return hamiltonian(problem, x, u, p, hessian) - toll * outward

    # The toll puts a kink in the score, which no closed form fits.
    form = (
        problem.scales.form if out is None else KINKED.get(problem.scales.form, problem.scales.form)
    )
    u = problem.control_set.maximise(on_pairs(score, x, p, hessian, out, toll), len(x), form)[0]
    return u, problem.f(x, u), hamiltonian(problem, x, u, 0 * p, hessian)


@fused
def _fastest(problem: Problem, x: Array, out: Array) -> Array:
    """The greatest speed along `out`."""
    speed = on_pairs(lambda x, u, out: (out * problem.f(x, u)).sum(1), x, out)
    return problem.control_set.maximise(speed, len(x), problem.scales.form)[1]


@fused
def _least_noise(problem: Problem, x: Array, out: Array) -> Array:
    calm = on_pairs(lambda *pair: -_noise(problem, *pair), x, out)
    return -problem.control_set.maximise(calm, len(x), problem.scales.form)[1]


def _noise(problem: Problem, x: Array, u: Array, out: Array) -> Array:
    """The rate of variance along `out`."""
    return ((out[..., None] * problem.sigma(x, u)).sum(1) ** 2).sum(1)
