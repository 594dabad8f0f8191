"""Munos's (2000) finite-element scheme: the HJB equation as a finite MDP on a mesh's nodes.

    V(ξ) = max_u [reward over τ + exp(-ρτ) Σ_i λ_i(η) V(ξ_i)]

Here η is where u takes the node ξ in a time τ, and λ are weights on the corners (ξ_0, ..., ξ_n) of
the simplex around it. They are never negative, and τ is proportional to the spacing, which is
what makes V converge to the viscosity solution.

With k noises, the right-hand side is the mean over the 2k points η ± √(kτ) σ_j, which have the
diffusion's mean and covariance (Camilli and Falcone 1995).
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from baselines.grid.mesh import Mesh
from baselines.grid.surface import Reading, Surface
from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused
from ctrl_envs.control import Jet, greedy
from ctrl_envs.dynamics import Backup, Method, Noise, step
from ctrl_envs.problem import FiniteControls, Form, Problem

LEAST_DISCOUNT = 1e-5  # in the time that crossing half the box takes
# Cells crossed in a step. Fewer blur V more, above all if it is linear between the nodes, and more
# hold the control too long.
REACH, LINEAR_REACH = 1.5, 3.0
LAST_TICKS = 4.5  # the time before a horizon in which V may change by orders of magnitude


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
    """The right-hand side of the equation above, at any state, for one V."""

    def __init__(self, survey: Survey, surface: Surface, points: int) -> None:
        """Each continuous control is listed at this many `points`."""
        self.survey, self.surface, self.points = survey, surface, points
        self.problem, self.mesh = problem, mesh = survey.problem, surface.mesh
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
        self.pinned = mesh.nearest(survey.rests if survey.extra_discount else survey.peaks[:0])
        self.floor = _floor(problem)
        self._typical = survey.speed * (mesh.domain.half / mesh.spacing).min()

    def on(self, mesh: Mesh, values: Array) -> Scheme:
        """For another V."""
        return Scheme(self.survey, Surface(mesh, values, self.problem.obstacle), self.points)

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
        curved = self.surface.curved
        tau = (REACH if curved else LINEAR_REACH) / np.maximum(cells_per_second, self._typical)
        if problem.horizon and curved:  # end at a time on the grid, unless that is much further
            left, tick = problem.horizon - x[:, -1], spacing[-1]
            after = np.minimum(np.rint((left - tau) / tick), np.floor(left / tick - 0.5))
            tau = np.where((4 * tau > tick) | (left < LAST_TICKS * tick), left - after * tick, tau)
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
        (gains, leaks), vertices, weights = np.zeros((2, len(x))), [], []
        for odds, (gain, leak), reading in self._outcomes(x, u, tau):
            gains, leaks = gains + odds * gain, leaks + odds * leak
            vertices.append(reading.vertices)
            weights.append((odds * (1 - leak))[:, None] * reading.weights)
        return Transition(gains, leaks, np.hstack(vertices), np.hstack(weights))

    def policy(self, x: Array, dt: float) -> Array:
        """The maximising control, over all of U.

        On a coarse grid this beats following V's gradient, which interpolation has blurred.
        """
        tau = np.maximum(self.durations(x), dt)
        return self.problem.control_set.maximise(self._q, Form(), x, tau)[0]

    def search(self, x: Array, tau: Array) -> Array:
        """The same for many nodes, with as few tries as the Hamiltonian's form allows."""
        problem, controls, form = self.problem, self.problem.control_set, self.problem.scales.form
        if not form.parabolic:
            return controls.maximise(self._q, form, x, tau)[0]
        kind: Any = "nearly separable" if form.kind == "separable" else "nearly quadratic"
        u = controls.maximise(self._q, Form(kind), x, tau)[0]
        # A wall spoils the parabolas, but the greedy control allows for it.
        reach = (REACH + 0.5) * self.mesh.spacing * problem.domain.walls[:, None]
        if (near := (problem.domain.clearance(x) < reach).any((0, 2))).any():
            x, tau = x[near], tau[near]
            other = greedy(problem, x, Jet(*self.surface(x)), tau)[0]
            u[near] = controls.best_of(self._q, np.stack([u[near], other]), x, tau)[0]
        return u

    def _q(self, x: Array, u: Array, tau: Array) -> Any:
        return sum(odds * backup(end.value) for odds, backup, end in self._outcomes(x, u, tau))

    def _outcomes(self, x: Array, u: Array, tau: Array) -> Iterator[tuple[Any, Backup, Reading]]:
        backups, ends, odds = _moves(self.problem, x, u, tau, self.rho, self.surface.curved)
        return zip(odds, backups, map(self.surface.read, ends), strict=True)


def _floor(problem: Problem) -> float:
    """The value of a state that can never end, which must not drag its neighbours down far."""
    if problem.discount_rate or problem.horizon or problem.diffusion or not problem.can_end:
        return -math.inf
    scales = problem.scales
    longest = max(problem.duration, math.log(1000) * scales.timescale)  # a default episode
    return min(scales.rates[0], 0) * longest - scales.span + min(scales.payouts, default=0)


@fused
def _moves(problem: Problem, x: Array, u: Array, tau: Array, rho: float, curved: bool) -> tuple:
    """For each outcome of holding u for a time τ: its backup, its end, and its odds."""
    k = problem.noises
    noises = [Noise(row[None], None) for row in k**0.5 * np.vstack([np.eye(k), -np.eye(k)])]
    moves = [step(problem, x, u, tau, Method.MIDPOINT, noise) for noise in noises]
    moves = moves or [step(problem, x, u, tau, Method.MIDPOINT)]
    # A move that an ending cuts short is the likelier for it, or the noise would gain a mean.
    odds = [1 / np.maximum(move.landing.share, 1e-9) for move in moves]
    backups, ends = [m.backup(rho) for m in moves], [m.landing.x for m in moves]
    if curved and not k:
        backups[0] = backups[0]._replace(gain=backups[0].gain - _overshoot(problem, x, u, tau))
    return tuple(backups), tuple(ends), tuple(each / sum(odds) for each in odds)


def _overshoot(problem: Problem, x: Array, u: Array, tau: Array) -> Array:
    """What walls charge a move that turns back within τ, beyond what its end shows.

    The path is taken to be a parabola.
    """
    domain, depth = problem.domain, np.zeros(len(x))
    slope = tau[:, None] * problem.f(x, u)
    bend = tau[:, None] * problem.f(domain.confine(x + slope / 2), u) - slope
    for side, axis in np.argwhere(domain.walls & (problem.scales.steering == 0)):
        a, b = (2 * side - 1) * slope[:, axis], (2 * side - 1) * bend[:, axis]
        turn = (a / np.maximum(-2 * b, 1e-300)).clip(0, 1)
        room = np.maximum(domain.clearance(x)[side, :, axis], a + b)
        depth = depth + np.maximum(turn * (a + b * turn) - room, 0) / domain.half[axis]
    return problem.scales.wall_penalty * depth
