"""Munos's (2000) finite-element scheme: the HJB equation as a finite MDP on a mesh's nodes.

    V(ξ) = max_u [reward over τ + exp(-ρτ) Σ_i λ_i(η) V(ξ_i)]

Here η is where u takes the node ξ in a time τ, and λ are η's barycentric coordinates in the
simplex (ξ_0, ..., ξ_n) around it. τ is proportional to the spacing, which is what makes V
converge to the viscosity solution.

With k noises, the right-hand side is the mean over the 2k points η ± √(kτ) σ_j, which have the
diffusion's mean and covariance (Camilli and Falcone 1995).
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from baselines.grid.mesh import Mesh
from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.control import jet_of, unconstrained
from ctrl_envs.dynamics import Backup, Method, Noise, step
from ctrl_envs.problem import FiniteControls, Form, Problem

LEAST_DISCOUNT = 1e-5  # in the time that crossing half the box takes
REACH = 3.0  # cells crossed in a step: fewer blur V more, and more hold the control too long


def control_count(problem: Problem, points: int) -> int:
    """How many controls a `Scheme` would try at a node, found without listing them."""
    controls = problem.control_set
    return (
        len(controls.table) if isinstance(controls, FiniteControls) else points**controls.size + 1
    )


def corner_count(problem: Problem) -> int:
    """How many nodes one transition leads to."""
    return (problem.domain.size + 1) * max(2 * problem.noises, 1)


class Transition(NamedTuple):
    gain: Array  # the reward over τ, (B,)
    leak: Array  # 1 - exp(-ρτ), or 1 if the episode ends
    vertices: Array  # (B, corners)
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
            for j in np.flatnonzero((controls.low < 0) & (controls.high > 0) & (points > 2)):
                ticks[j, 1 + abs(ticks[j, 1:-1]).argmin()] = 0  # where a cost of effort has a kink
            self.controls = np.array(list(itertools.product(*ticks)))
        # The bound on the error needs some discount. This little changes V by far less than a cell.
        self.rho = max(self.problem.discount_rate, LEAST_DISCOUNT * survey.speed)
        # With so little, the grid's error at rest would add up for ever. But V is known there.
        vertices, weights = mesh.simplices(
            survey.rests if survey.extra_discount else survey.peaks[:0]
        )
        self.pinned, self.top = vertices[np.arange(len(weights)), weights.argmax(1)], survey.top
        self._typical = survey.speed * (mesh.domain.half / mesh.spacing).min()

    @functools.cached_property
    def smooth(self) -> bool:
        """Whether noise outruns the drift across a cell on every axis, so that V has no kinks."""
        problem, rng = self.problem, np.random.default_rng(0)
        if not problem.diffusion:
            return False
        x, u = problem.sample(rng, 256), problem.control_set.sample(rng, 256)
        lead = (problem.sigma(x, u) ** 2).sum(2) - abs(problem.f(x, u)) * self.mesh.spacing
        return bool((np.median(lead, 0) > 0).all())

    def durations(self, x: Array) -> Array:
        """τ at each state, (B,). A slow state takes the τ of a typical one."""
        k, problem, spacing = len(self.controls), self.problem, self.mesh.spacing
        xs, us = x.T.repeat(k, 1).T, np.tile(self.controls, (len(x), 1))
        cells_per_second = abs(problem.f(xs, us) / spacing).max(1).reshape(-1, k).max(1)
        tau = REACH / np.maximum(cells_per_second, self._typical)
        if problem.diffusion:  # a move that overshoots a boundary would have the wrong variance
            room = np.maximum(problem.domain.clearance(x).min(0), spacing)
            for region in problem.regions:
                distance = abs(region.distance(x)[0])[:, None] * problem.domain.half
                room = np.minimum(room, np.maximum(distance, spacing))
            variance = (problem.sigma(xs, us) ** 2).max(2).reshape(len(x), k, -1).max(1)
            tau = 1 / np.maximum(1 / tau, (problem.noises * variance / room**2).max(1))
            if problem.horizon:  # and so would one that it cuts short
                left = problem.horizon - x[:, -1]
                tau = np.where(left > 1e-9 * problem.horizon, np.minimum(tau, left), tau)
        return tau

    def transition(self, x: Array, u: Array, tau: Array) -> Transition:
        moves, outcomes = _moves(self.problem, x, u, tau, self.rho), []
        for (gain, leak), y, _ in moves:
            vertices, weights = self.mesh.simplices(y)
            outcomes.append((gain, leak, vertices, weights * (1 - leak)[:, None]))
        if len(moves) == 1:
            return Transition(*outcomes[0])
        # A move that an ending cuts short is the likelier for it, or the noise would gain a mean.
        odds = 1 / np.maximum([share for *_, share in moves], 1e-9)
        odds /= odds.sum(0)
        gains, leaks, corners, shares = zip(*outcomes, strict=True)
        shares = odds[..., None] * shares
        return Transition(
            (odds * gains).sum(0), (odds * leaks).sum(0), np.hstack(corners), np.hstack(shares)
        )

    def policy(self, values: Array, x: Array, dt: float) -> Array:
        """The maximising control, over all of U.

        On a coarse grid this beats following V's gradient, which interpolation has blurred.
        """

        def q(x: Array, u: Array, tau: Array) -> Array:
            gain, _, vertices, weights = self.transition(x, u, tau)
            return gain + np.einsum("ij,ij->i", values[vertices], weights)

        tau = np.maximum(self.durations(x), dt)
        return self.problem.control_set.maximise(q, Form(), x, tau)[0]

    def is_coarse(self, values: Array) -> bool:
        """Whether, at one node in ten, the controls tried lose more than the grid itself does.

        That is about the share of the box which a step crosses, of what is at stake in the step.
        """
        nodes = np.random.default_rng(0).integers(self.mesh.size, size=256)
        tau = self.durations(x := self.mesh.states(nodes))
        gain, leak, vertices, weights = self.transition(x, self.greedy(values, x), tau)
        advantage = gain + (values[vertices] * weights).sum(1) - values[nodes]
        stake = abs(leak * values.max() - gain) + leak * 1e-3 * np.ptp(values[nodes])
        share = REACH * (self.mesh.spacing / self.mesh.domain.half).sum()
        return bool(np.mean(advantage > share * stake) > 0.1)

    def greedy(self, values: Array, x: Array) -> Array:
        """The control that V's gradient calls for, which no list of controls need come near."""
        value, problem = functools.partial(self.mesh.interpolate, values), self.problem
        return unconstrained(problem, x, *jet_of(problem, value, x)[1:3])


@fused
def _moves(
    problem: Problem, x: Array, u: Array, tau: Array, rho: float
) -> tuple[tuple[Backup, Array, Array], ...]:
    """For each outcome of holding u for a time τ: its backup, its end, and its share of τ."""
    k = problem.noises
    noises = [Noise(row[None], None) for row in k**0.5 * np.vstack([np.eye(k), -np.eye(k)])]
    moves = [step(problem, x, u, tau, Method.MIDPOINT, noise) for noise in noises]
    moves = moves or [step(problem, x, u, tau, Method.MIDPOINT)]
    return tuple((move.backup(rho), *move.landing[:2]) for move in moves)
