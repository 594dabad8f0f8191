"""The best route near a guess: the programme's bounds and tail, and the steps of solving it."""

from typing import Any

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy, concave, hamiltonian, jet_of, unconstrained
from ctrl_envs.problem import FiniteControls, Problem
from ctrl_envs.scoring.lifetime import WINDOW

from .finishing import Quadratic, finisher
from .meshes import Corrections, corrections_for, mesh_for, moves_of
from .programme import FREE, IPOPT, WARM, Ending, programme, smoothed
from .routes import Route, until_rest
from .tracking import script_for

FEASIBLE = 1e-4  # the most by which a solution may miss a constraint, and still be worth a run
PASSES = 3  # of spreading the nodes, and of corrections
UNEVEN = 8  # times the mean motion in an interval, which is too much for one
BERTH = 1e-5  # half-widths from an edge that would end the run, for a route that goes along it
STEADY = 1e-9  # half-widths, by which corrections that are final still change


class Shooting:
    """For routes that end as a guess does, or like it go on.

    Attributes:
        route: The guess, and then the last solution that met the constraints, with the programme's
            own value. Any finite controls are mixtures.
        face: The side and the axis by which it leaves the box, or None.
        arrives: Whether it ends in the target.
    """

    def __init__(self, policy: Policy, problem: Problem, guess: Route) -> None:
        self.policy, self.problem, self.route = policy, problem, guess
        self.smooth = smoothed(problem)
        domain, last = problem.domain, guess.x[-1:]
        self.centre, self.tail = guess.x[-1], _tail(finisher(policy, guess), guess)
        self.controls: Any = self.smooth.control_set  # which is continuous
        if isinstance(controls := problem.control_set, FiniteControls):
            self.route = guess._replace(u=np.eye(len(controls.table))[controls.nearest(guess.u)])
        self.box = np.where(domain.walls | domain.endings, domain.box, FREE)
        if problem.horizon:  # the mesh sees to that
            self.box[:, -1:] = FREE
        self.kind, self.arrives = Ending.TAIL, False
        self.face: Any = None
        if guess.ended:
            gaps = np.where(domain.endings, domain.clearance(last)[:, 0] / domain.half, np.inf)
            to_target = problem.target.distance(domain.confine(last))[0] if problem.target else None
            self.arrives = to_target is not None and bool(to_target[0] <= gaps.min())
            self.face = None if self.arrives else np.unravel_index(gaps.argmin(), gaps.shape)
            timed = problem.horizon and self.face == (1, domain.size - 1)
            self.kind = Ending.FINAL if timed else Ending.EXIT

    def solve(self, count: int, dt: float | None = None) -> bool:
        """On about this many intervals. Returns whether the constraints were met."""
        guess, survey, controls = self.route, self.policy.survey, self.controls
        self._mesh = mesh_for(self.problem, guess, count, self.kind is Ending.EXIT, dt)
        t = np.add(*self._mesh)
        x, u = guess.states_at(t), guess.controls_at((t[:-1] + t[1:]) / 2)
        centre = self._scaled(x[-1] + self.problem.domain.between(x[-1], self.centre))
        self._stake = max(abs(survey.top - guess.value), 1e-9 * survey.spread)
        mesh, tail = np.array(self._mesh), np.append(centre, self.tail)
        self._programme = programme(self.problem, mesh, self._stake, self.kind, tail)
        z, w = self._scaled(x), (u - controls.low) / (controls.high - controls.low)
        return self._attempt(np.hstack([*np.hstack([z[:-1], w]), z[-1], 1]), Corrections(), IPOPT)

    def spread_nodes(self, count: int) -> None:
        """Solve again for as long as a poor guess has left them in the wrong places."""
        for _ in range(PASSES):
            moves = moves_of(self.problem, self.route)
            if moves.max() <= UNEVEN * moves.mean() or not self.solve(count):
                return

    def gain_by_switching(self) -> float:
        """What controls far from the solution's promise, as a share of what is at stake.

        IPOPT's optimum is local in u too, and the maximum principle asks for a global one.
        """
        problem, (t, x, u, *_) = self.problem, self.route
        if problem.scales.form.closed or isinstance(problem.control_set, FiniteControls):
            return 0
        joins = self._last.multipliers["lam_g0"].full().reshape(len(u), -1)[:, : x.shape[1]]
        weights = np.exp(-problem.discount_rate * t[1:]) / self._stake
        costates = joins / problem.domain.half / weights[:, None]
        x = problem.domain.confine((x[:-1] + x[1:]) / 2)
        tried = unconstrained(problem, x, costates), u
        best, own = (hamiltonian(problem, x, each, costates, None) for each in tried)
        return float(weights * np.diff(t) @ (best - own))

    def finish(self, count: int, dt: float) -> Array | None:
        """The script of a fine solution, corrected until it is what the env will do."""
        if (steering := finisher(self.policy, self.route)) is not self.policy:
            self.centre, self.tail = self.route.x[-1], _tail(steering, self.route)
        self.route, before = until_rest(self.policy, self.route), Corrections()
        if not self.solve(count, dt):
            return None
        for _ in range(PASSES):
            try:
                corrections = corrections_for(self.smooth, self.box, self.route, dt)
            except ValueError:  # between nodes it leaves the box, where f need not make sense
                break
            if all(np.all(abs(a - b) < STEADY) for a, b in zip(before, corrections, strict=True)):
                break
            before, last = corrections, self._last
            if not self._attempt(last.x, corrections, IPOPT | WARM, **last.multipliers):
                break
        return script_for(self.problem, self.route, self._slopes(), dt)

    def _slopes(self) -> Array:
        """Of each interval's end, by its state and its control."""
        (term, unknowns, parameters), n = self._programme.copies[0], self.problem.domain.size
        jacobian = np.zeros((len(unknowns), *term.depends.shape))
        jacobian[:, term.depends] = term.jacobian(self._last.x[unknowns], parameters)
        return -np.nan_to_num(jacobian[:, 1 : n + 1, : -n - 1], posinf=0, neginf=0)

    def _attempt(self, guess: Array, corrections: Corrections, options: dict, **warm: Any) -> bool:
        domain, controls, (fixed, stretching) = self.problem.domain, self.controls, self._mesh
        bounds = self._bounds(len(fixed) - 1, corrections)
        solution, loss, g, _ = found = self._programme.solve(guess, bounds, options, **warm)
        if met := bool((abs(g - g.clip(*bounds[1])) < FEASIBLE).all() and np.isfinite(loss)):
            nodes = np.pad(solution[:-1], (0, controls.size)).reshape(len(fixed), -1)
            z, w = np.hsplit(nodes, [domain.size])
            u = controls.confine(controls.low + (controls.high - controls.low) * w[:-1])
            t, x = fixed + solution[-1] * stretching, domain.middle + domain.half * z
            self._last, self.route = found, Route(t, x, u, -self._stake * loss, self.route.ended)
        return met

    def _bounds(self, count: int, corrections: Corrections) -> tuple[Array, Array]:
        """On the unknowns and on the constraints. Each has a row of lows and a row of highs."""
        problem, start = self.problem, self._scaled(self.route.x[0])
        zeros = np.zeros((2, count, len(start)))
        box = self._scaled(self.box) + [[BERTH], [-BERTH]] * problem.domain.endings
        z = zeros + box[:, None] + corrections.faces
        if self.kind is Ending.EXIT and self.face:
            z[:, -1, self.face[1]] = self._scaled(self.box)[self.face]
        w = np.where(self.controls.periodic, FREE, [[0], [1]])[:, None].repeat(count, 1)
        s = np.array([[0.02], [10]] if self.kind is Ending.EXIT else [[1], [1]])
        levels = np.full((2, count, len(problem.regions)), np.inf)
        levels[0] = corrections.levels
        if self.arrives:  # the target is the first region
            levels[0, :, 0], levels[1, -1, 0] = -np.inf, 0
        sums = np.zeros((2, count, int(isinstance(problem.control_set, FiniteControls))))
        unknowns = np.hstack([[start] * 2, np.dstack([w, z]).reshape(2, -1), s])
        return unknowns, np.dstack([zeros + corrections.defects, levels, sums]).reshape(2, -1)

    def _scaled(self, x: Array) -> Array:
        return (x - self.problem.domain.middle) / self.problem.domain.half


def _tail(steering: Policy, guess: Route) -> Array:
    """A concave model of V where a guess stops."""
    problem = steering.survey.plant
    x, half = problem.domain.confine(guess.x[1:][-WINDOW:]), problem.domain.half
    (v,), (p,), (hessian,), _ = jet_of(problem, steering.value_function, x[-1:], curved=True)
    if not isinstance(steering.value_function, Quadratic):
        # The level ranks the guesses, so it is what this one goes on to earn.
        v = problem.r(x, guess.u[-WINDOW:]).mean() / (problem.discount_rate or 1 / problem.duration)
    return np.hstack([v, p * half, concave(hessian * np.outer(half, half)).ravel()])
