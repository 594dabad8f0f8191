"""The control that maximises the Hamiltonian."""

import numpy as np

from ctrl_envs.model.checks import Array
from ctrl_envs.model.integrate import land
from ctrl_envs.model.problem import Problem


def greedy(problem: Problem, x: Array, v: Array, grad: Array, h: float) -> tuple[Array, Array]:
    """Maximise H(u) = r(x, u) + ∇V·f(x, u), allowing for the edges within a time h.

    Args:
        x: States in the box, (B, n).
        v: V there, (B,).
        grad: ∇V there, (B, n).
        h: How long the control will be held.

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
