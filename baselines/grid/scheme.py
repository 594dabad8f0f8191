"""Munos's (2000) finite-element scheme: the HJB equation as a finite MDP on a mesh's nodes.

    V(ξ) = max_u [reward over τ + exp(-ρτ) Σ_i λ_i(η) V(ξ_i)]

Here η is where u takes the node ξ in a time τ, and λ are η's barycentric coordinates in the
simplex (ξ_0, ..., ξ_n) around it. τ is proportional to the spacing, which is what makes V
converge to the viscosity solution.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from baselines.grid.mesh import Mesh
from ctrl_envs import Problem
from ctrl_envs.model.checks import Array
from ctrl_envs.model.controls import FiniteControls
from ctrl_envs.model.integrate import MIDPOINT, step
from ctrl_envs.model.survey import Survey

LEAST_DISCOUNT = 1e-5  # in the time that crossing half the box takes
REACH = 3.0  # cells crossed in a step: fewer blur V more, and more hold the control too long


def control_count(problem: Problem, points: int) -> int:
    """How many controls a `Scheme` would try, found without listing them."""
    controls = problem.control_set
    return len(controls.table) if isinstance(controls, FiniteControls) else points**controls.size


class Transition(NamedTuple):
    gain: Array  # the reward over τ, (B,)
    leak: Array  # 1 - exp(-ρτ), or 1 if the episode ends
    vertices: Array  # (B, n + 1)
    weights: Array  # λ, discounted


class Scheme:
    """The right-hand side of the equation above, at any state."""

    def __init__(self, survey: Survey, mesh: Mesh, points: int) -> None:
        """Each continuous control is tried at this many `points`."""
        self.problem, self.mesh = survey.problem, mesh
        controls = self.problem.control_set
        if isinstance(controls, FiniteControls):
            self.controls = controls.table
        else:
            ticks = np.linspace(controls.low, controls.high, points).T
            self.controls = np.array(list(itertools.product(*ticks)))
        # The bound on the error needs some discount. This little changes V by far less than a cell.
        self.rho = max(self.problem.discount_rate, LEAST_DISCOUNT * survey.speed)
        # With so little, the grid's error at rest would add up for ever. But V is known there.
        vertices, weights = mesh.simplices(survey.rests if survey.hurry else survey.peaks[:0])
        self.pinned, self.top = vertices[np.arange(len(weights)), weights.argmax(1)], survey.top
        self._typical = survey.speed * (mesh.domain.half / mesh.spacing).min()

    def durations(self, x: Array) -> Array:
        """τ at each state, (B,). A slow state takes the τ of a typical one."""
        k = len(self.controls)
        f = self.problem.f(x.T.repeat(k, 1).T, np.tile(self.controls, (len(x), 1)))
        cells_per_second = abs(f / self.mesh.spacing).max(1).reshape(-1, k).max(1)
        return REACH / np.maximum(cells_per_second, self._typical)

    def transition(self, x: Array, u: Array, tau: Array) -> Transition:
        rho, move = self.rho, step(self.problem, x, u, tau, MIDPOINT)
        leak = np.where(move.landing.ended, 1, -np.expm1(-rho * tau))
        vertices, weights = self.mesh.simplices(move.landing.x)
        return Transition(move.discounted(rho), leak, vertices, weights * (1 - leak)[:, None])

    def policy(self, values: Array, x: Array, dt: float) -> Array:
        """The maximising control, over all of U.

        On a coarse grid this beats following V's gradient, which interpolation has blurred.
        """
        tau = np.maximum(self.durations(x), dt)

        def q(u: Array, rows: Any) -> Array:
            k, flat = len(u), u.reshape(-1, u.shape[-1])
            xs, taus = np.tile(x[rows], (k, 1)), np.tile(tau[rows], k)
            gain, _, vertices, weights = self.transition(xs, flat, taus)
            return (gain + np.einsum("ij,ij->i", values[vertices], weights)).reshape(k, -1)

        return self.problem.control_set.maximise(q, len(x))[0]
