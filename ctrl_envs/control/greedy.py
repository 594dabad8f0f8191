"""The control that maximises the Hamiltonian."""

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import land
from ctrl_envs.model.problem import Problem

STILL, SHORTFALL = 0.03, 0.05  # as shares of a typical speed, and of the rewards' range


def greedy(
    problem: Problem, x: Array, v: Array, grad: Array, h: float, restless: bool = False
) -> tuple[Array, Array]:
    """Maximise H(u) = r(x, u) + ∇V·f(x, u), allowing for the edges within a time h.

    Args:
        x: States in the box, (B, n).
        v: V there, (B,).
        grad: ∇V there, (B, n).
        h: How long the control will be held.
        restless: Never stand still where that plainly earns less than V. A smooth V rounds off
            the kink where two routes part, such as at the bottom of a swing. Its slope there is
            too small to pay for any effort, and a system started on the kink would never leave.

    Returns:
        The controls, (B, m), and their H, (B,), which is ρV where V solves the HJB equation.
    """
    count, rho = len(x), problem.discount_rate
    # Leaving is weighed against V over at least this long. Over one short control interval, the
    # least overestimate of V would keep the controller from ever taking an exit.
    patience = max(h, 0.05 / problem.speed)

    def hamiltonian(candidates: Array) -> Array:
        k = len(candidates)
        xs, us = np.concatenate([x.T] * k, 1).T, candidates.reshape(k * count, -1)
        f, r = problem.f(xs, us), problem.r(xs, us)
        scores = r + (f.T.reshape(-1, k, count) * grad.T[:, None]).sum(0).ravel()
        if restless:
            span = rho * (problem.value_bounds[1] - problem.value_bounds[0])
            still = abs(f / problem.domain.half).max(1) < STILL * problem.speed
            if still.any():
                scores -= span * (still & (scores < rho * np.tile(v, k) - SHORTFALL * span))
        ahead = xs + h * f
        rows = np.flatnonzero(problem.domain.at_edge(ahead))
        if len(rows):
            xs, r, own = xs[rows], r[rows], rows % count
            y, share, ended, payout, penalty = land(problem, xs, ahead[rows])
            held = np.where(problem.domain.periodic, f[rows], (y - xs) / h)
            staying = r + (grad[own] * held).sum(1)
            worth = payout + share * h * (r - rho * payout)
            leaving = rho * v[own] + (worth - v[own]) / patience
            scores[rows] = np.where(ended, leaving, staying) - penalty / h
        return scores.reshape(k, count)

    u, best = problem.control_set.maximise(hamiltonian, count)
    if not np.isfinite(best.sum()):
        state = x[np.isfinite(best).argmin()]
        raise ValueError(f"the dynamics, the reward or V gives NaN or infinity at x = {state}")
    return u, best
