"""The pointwise form of the ε-HJB residual, and the conditions on the boundary.

With H(x, V, p) = ρV - max_u [r + p·f], the equation is H = εΔV. Once the maximum is taken, each
residual here is linear in V and its derivatives, and by the envelope theorem so is its gradient.
"""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import Problem
from ctrl_envs.control.greedy import pairs
from ctrl_envs.model.boundary import Boundary
from ctrl_envs.model.checks import Array
from ctrl_envs.model.controls import FiniteControls
from pinn_agent.networks.value import Jet


class Residual(NamedTuple):
    value: Array  # (B,)
    slopes: Jet  # its derivatives by V, ∇V and ΔV

    @staticmethod
    def joined(parts: list["Residual"]) -> "Residual":
        """One after another. None may depend on ΔV."""
        values, slopes = zip(*parts, strict=True)
        by_value, by_gradient, _ = zip(*slopes, strict=True)
        return Residual(
            np.concatenate(values), Jet(np.concatenate(by_value), np.concatenate(by_gradient), 0)
        )

    def pull(self, by_residual: Array) -> Jet:
        """A loss's derivatives by V, ∇V and ΔV, from those by the residual."""
        v, grad, laplacian = self.slopes
        return Jet(v * by_residual, grad * by_residual[:, None], laplacian * by_residual)


def interior(problem: Problem, x: Array, jet: Jet, epsilon: float) -> Residual:
    """H(x, V, ∇V) - εΔV, whose mean square is the paper's equation 8."""
    rho, (f, r) = problem.discount_rate, _best(problem, x, jet.gradient)
    hamiltonian = rho * jet.value - r - (jet.gradient * f).sum(1)
    return Residual(hamiltonian - epsilon * jet.laplacian, Jet(np.full(len(x), rho), -f, -epsilon))


def boundary(problem: Problem, points: Boundary, jet: Jet, rate: float, forced: float) -> Residual:
    """How far V breaks the condition at each point, for the three cases of appendix A.1.4.

    1. Touching ends the episode: V = R.
    2. The state stays inside: H(x, V, ∇V + αη) ≤ 0 for every α ≤ 0 (equation 9, corrected).
    3. Leaving is a choice: V ≥ R wherever it can be made, and case 2 holds wherever V > R.

    The terms in V - R are multiplied by `rate`, to give them the units of H, or by `forced` where
    the state cannot but leave.
    """
    x, v, p, rho = points.x, jet.value, jet.gradient, problem.discount_rate
    if not len(x):
        return Residual(v, jet)
    f, r, trapped = _staying_inside(problem, points, p)
    worst = rho * v - r - (p * f).sum(1)
    # Unless the state is forced against the boundary, the interior sees to the other inequality.
    held = (worst > 0) | trapped
    residual, by_value, by_gradient = worst * held, rho * held, -f * held[:, None]
    if len(rows := np.flatnonzero(points.ending)):
        gap = np.zeros(len(x))
        rates = np.where(trapped, forced, rate)
        gap[rows] = rates[rows] * (v[rows] - problem.payout(x[rows]))
        ends = points.terminal | points.ending & (trapped | (gap < residual))
        if len(rows := np.flatnonzero(ends & ~points.terminal & ~trapped & (gap < 0))):
            out = points.normal[rows] / problem.domain.half
            ends[rows] = (_best(problem, x[rows], out, paid=0)[0] * out).sum(1) > 0
        residual, by_value = np.where(ends, gap, residual), np.where(ends, rates, by_value)
        by_gradient[ends] = 0
    return Residual(residual, Jet(by_value, by_gradient, 0))


def _staying_inside(problem: Problem, points: Boundary, p: Array) -> tuple[Array, Array, Array]:
    """The f and r that give the largest H(x, V, p + αη) over α ≤ 0, and where none stays inside.

    By duality that is the best r + p·f among the controls, and the mixtures of them, that do not
    point out. Finding it so needs no choice of α, and any fixed α lets some wrong solution pass.
    """
    f, r = _best(problem, points.x, p)
    half, trapped = problem.domain.half, np.zeros(len(p), bool)
    speed = (f / half * points.normal).sum(1)
    if len(rows := np.flatnonzero((speed > 0) & ~points.terminal)):
        x, normal, p, speed = points.x[rows], points.normal[rows], p[rows], speed[rows]
        # As in the env, the outward part of f is lost, at a price unless the edge saturates.
        price = problem.scales.wall_penalty * (points.wall | points.ending)[rows]
        toll = price + (p * normal * half).sum(1)
        inner, earned = _best(problem, x, p, normal / half, toll)
        outward = (inner / half * normal).sum(1)
        pushing = np.maximum(outward, 0)
        inner, earned = inner - pushing[:, None] * normal * half, earned - price * pushing
        if isinstance(problem.control_set, FiniteControls):  # switching fast slides along the edge
            share = np.minimum(outward, 0) / (np.minimum(outward, 0) - speed)
            inner, earned = (
                inner + share[:, None] * (f[rows] - inner),
                earned + share * (r[rows] - earned),
            )
        f[rows], r[rows] = inner, earned
        trapped[rows] = outward > 0.01 * problem.scales.speed
    return f, r, trapped


def _best(
    problem: Problem, x: Array, p: Array, out: Array | None = None, toll: Any = 0, paid: int = 1
) -> tuple[Array, Array]:
    """f and r at the control that maximises paid · r + p·f - toll · max(out·f, 0)."""

    def outcomes(candidates: Array, rows: Any) -> tuple[Array, Array, Array]:
        (xs, us), shape = pairs(x[rows], candidates), candidates.shape[:2]
        f, r = problem.f(xs, us).T.reshape(-1, *shape), problem.r(xs, us).reshape(shape)
        scores = paid * r + (f * p[rows].T[:, None]).sum(0)
        if out is not None:
            scores -= toll[rows] * np.maximum((f * out[rows].T[:, None]).sum(0), 0)
        return scores, f, r

    controls = problem.control_set
    if isinstance(controls, FiniteControls):
        candidates = controls.table[:, None].repeat(len(x), 1)
    else:
        candidates = controls.maximise(lambda *a: outcomes(*a)[0], len(x), problem.scales.form)[0][
            None
        ]
    scores, f, r = outcomes(candidates, slice(None))
    best = scores.argmax(0), np.arange(len(x))
    return f[:, *best].T, r[best]
