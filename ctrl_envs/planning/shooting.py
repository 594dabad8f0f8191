"""The best route near a guess: the programme's mesh, bounds and tail, and its corrections."""

from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy, jet_of
from ctrl_envs.dynamics import annuity
from ctrl_envs.problem import FiniteControls
from ctrl_envs.scoring.lifetime import WINDOW

from .mixtures import rounded
from .programme import FREE, IPOPT, WARM, Ending, move, programme, smoothed
from .routes import Route, finisher

FEASIBLE = 1e-4  # the most by which a solution may miss a constraint, and still be worth a run


class Mesh(NamedTuple):
    """The times of the nodes are `fixed` + s · `stretching`, where s is free and about 1."""

    fixed: Array
    stretching: Array


class Corrections(NamedTuple):
    """From the programme's one step in each interval, to the env's many. In half-widths."""

    defects: Any = 0.0  # (N, n): what the env adds to the end of the interval
    faces: Any = 0.0  # (2, N, n): what to add to each end of the box, so that the path stays in it
    levels: Any = 0.0  # (N, regions): likewise, to stay out of each region


class Shooting:
    """For routes that end as a guess does, or like it go on.

    Attributes:
        guess: That one, with mixtures for any finite controls.
        face: The side and the axis by which it leaves the box, or None.
        arrives: Whether it ends in the target.
    """

    def __init__(self, policy: Policy, guess: Route) -> None:
        self.survey, self.problem = policy.survey, policy.survey.plant
        problem, domain, last = self.problem, self.problem.domain, guess.x[-1:]
        self.smooth, self.guess, self.tail = smoothed(problem), guess, _tail(policy, guess)
        self.centre = guess.x[-1]
        self.controls: Any = self.smooth.control_set  # which is continuous
        if isinstance(controls := problem.control_set, FiniteControls):
            self.guess = guess._replace(u=np.eye(len(controls.table))[controls.encode(guess.u)])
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
            self.kind = Ending.FINAL if problem.horizon and self.face == (1, domain.size - 1) else Ending.EXIT

    def mesh(self, guess: Route, count: int, dt: float | None = None) -> Mesh:
        """Half of the nodes follow the motion. Given dt, they fall where the control can change."""
        domain, end = self.problem.domain, guess.t[-1]
        motion = np.cumsum(abs(np.diff(guess.x, axis=0) / domain.half).max(1) + 1e-300)
        time = annuity(self.problem.discount_rate / 2, guess.t)
        progress = np.append(0, motion / motion[-1]) + time / time[-1]
        t = np.interp(np.linspace(0, 2, count + 1), progress, guess.t)
        if dt is None:
            return Mesh(0 * t, t) if self.kind is Ending.EXIT else Mesh(t, 0 * t)
        # The last control is held until the episode ends, so its interval may have any length.
        steps = max(np.ceil(end / dt - (2 if self.kind is Ending.EXIT else 1e-9)), 1)
        t = np.append(dt * np.unique(np.minimum(np.rint(t[:-1] / dt), steps - 1)), end)
        free = (self.kind is Ending.EXIT) * (t - t[-2]).clip(min=0)
        return Mesh(t - free, free)

    def solve(self, guess: Route, mesh: Mesh) -> Route:
        """Its value is the programme's own, or -∞ if that is not met."""
        domain, controls, t = self.problem.domain, self.controls, np.add(*mesh)
        x, u = guess.states_at(t), guess.controls_at((t[:-1] + t[1:]) / 2)
        centre = self._scaled(x[-1] + domain.between(x[-1], self.centre))
        self._stake = max(abs(self.survey.top - guess.value), 1e-9 * self.survey.spread)
        z, w = self._scaled(x), (u - controls.low) / (controls.high - controls.low)
        self._mesh, tail = mesh, np.append(centre, self.tail)
        self._programme = programme(self.problem, np.array(mesh), self._stake, self.kind, tail)
        return self._solved(np.hstack([*np.hstack([z[:-1], w]), z[-1], 1]), Corrections(), IPOPT)

    def corrected(self, corrections: Corrections) -> Route:
        """The last solution again, for little work."""
        return self._solved(self._last.x, corrections, IPOPT | WARM, **self._last.multipliers)

    def _solved(self, guess: Array, corrections: Corrections, options: dict, **warm: Any) -> Route:
        domain, controls, (fixed, stretching) = self.problem.domain, self.controls, self._mesh
        bounds = self._bounds(len(fixed) - 1, corrections)
        self._last = solution, loss, g, _ = self._programme.solve(guess, bounds, options, **warm)
        met = (abs(g - g.clip(*bounds[1])) < FEASIBLE).all() and np.isfinite(loss)
        nodes = np.pad(solution[:-1], (0, controls.size)).reshape(len(fixed), -1)
        z, w = np.hsplit(nodes, [domain.size])
        u = controls.confine(controls.low + (controls.high - controls.low) * w[:-1])
        t, value = fixed + solution[-1] * stretching, -self._stake * loss if met else -np.inf
        return Route(t, domain.middle + domain.half * z, u, value, self.guess.ended)

    def corrections(self, route: Route, dt: float) -> Corrections:
        """Run each interval from its own node, in steps of dt, with no regard for walls."""
        smooth, domain, h = self.smooth, self.problem.domain, np.diff(route.t)

        def gaps(x: Array) -> Array:
            levels = [region(domain.confine(x)) for region in smooth.regions]
            return np.column_stack([1 + self._scaled(x), 1 - self._scaled(x), *levels])

        x = route.x[:-1]
        least = ends = np.minimum(gaps(x), gaps(route.x[1:]))
        for k in range(int(np.ceil(h.max() / dt))):
            before, x = x, move(smooth, x, route.u, (h - k * dt).clip(0, dt))[0]
            least = np.minimum(least, np.minimum(gaps(x), gaps((before + x) / 2)))
        bounded = np.append(np.isfinite(self.box), [True] * len(smooth.regions))
        sags = bounded * np.pad(ends - least, [(0, 1), (0, 0)])
        below, above, levels = np.hsplit(np.maximum(sags[:-1], sags[1:]), [n := domain.size, 2 * n])
        defects = (x - move(smooth, route.x[:-1], route.u, h)[0]) / domain.half
        return Corrections(defects, np.stack([below, -above]), levels)

    def script(self, route: Route, dt: float) -> Array:
        """The problem's own controls for a solution. One more keeps it from stopping just short."""
        controls, u = self.problem.control_set, np.vstack([route.script(dt), route.u[-1:]])
        return controls.table[rounded(u)] if isinstance(controls, FiniteControls) else u

    def _bounds(self, count: int, corrections: Corrections) -> tuple[Array, Array]:
        """On the unknowns and on the constraints. Each has a row of lows and a row of highs."""
        problem, start = self.problem, self._scaled(self.guess.x[0])
        zeros = np.zeros((2, count, len(start)))
        z = zeros + self._scaled(self.box)[:, None] + corrections.faces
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


def _tail(policy: Policy, guess: Route) -> Array:
    """A concave model of V where a guess stops. An optimiser would seek out V's own errors."""
    problem, steering = policy.survey.plant, finisher(policy, guess)
    x, half = problem.domain.confine(guess.x[1:][-WINDOW:]), problem.domain.half
    (v,), (p,), (hessian,), _ = jet_of(problem, steering.value_function, x[-1:], curved=True)
    if steering is policy:  # the level ranks the guesses, so it is what this one goes on to earn
        v = problem.r(x, guess.u[-WINDOW:]).mean() / (problem.discount_rate or 1 / problem.duration)
    bends, ways = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(half, half))
    return np.hstack([v, p * half, (ways * bends.clip(max=0) @ ways.T).ravel()])
