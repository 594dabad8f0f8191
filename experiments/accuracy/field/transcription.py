"""A field case as a nonlinear programme. It calls the case's functions, and none of our solvers."""

import math
from typing import Any, NamedTuple

import casadi
import numpy as np

from ctrl_envs import Problem
from ctrl_envs.common import Array

COARSE, FINE = 60, 600  # intervals
SUBSTEPS = 2  # of Runge–Kutta in each
IPOPT = {"print_level": 0, "sb": "yes", "tol": 1e-9, "max_iter": 150, "mu_init": 1e-3}


class Hint(NamedTuple):
    """What someone who knows a case would tell an optimiser."""

    goal: tuple[float, ...]  # about where the best path ends
    time: float = 0  # by which it has, unless there is a horizon. With a target, only a guess.
    guesses: int = 1
    growth: float = 1  # the last interval over the first
    mixture: tuple[float, ...] = ()  # the controls that the best one switches among, ever faster


class Transcription:
    """Multiple shooting. The unknowns are the states in half-widths, the controls and the time."""

    def __init__(self, problem: Problem, hint: Hint, count: int, options: dict[str, Any]) -> None:
        self.problem, self.hint, domain, given = problem, hint, problem.domain, problem.arguments
        lengths = np.geomspace(1, hint.growth, count)
        self.shares = np.append(0, lengths.cumsum() / lengths.sum())
        self.n, m = len(given["states"]), len(hint.mixture) or problem.control_set.size
        z, u, time = (casadi.MX.sym("", *s) for s in ((self.n, count + 1), (m, count), (1,)))
        t = time * casadi.DM(self.shares).T
        ends, costs, clearances = self._step().map(count)(z[:, :-1], u, t[:-1], casadi.diff(t))
        last_cost, miss = self._ending()(z[:, -1], time)
        joins = [casadi.vec(ends - z[:, 1:]), *[casadi.sum1(u).T - 1] * bool(hint.mixture)]
        zeros, negatives = casadi.vertcat(*joins), casadi.vertcat(miss, -clearances.T)
        programme: Any = {"x": casadi.veccat(z, u, time), "f": casadi.sum2(costs) + last_cost}
        programme["g"] = casadi.vertcat(zeros, negatives)
        usual: Any = {
            "expand": count < FINE,  # which makes it quicker to solve, and slower to build
            "print_time": False,
            "show_eval_warnings": False,
            "ipopt": IPOPT,
        }
        self._solver = casadi.nlpsol("reference", "ipopt", programme, usual | options)
        self._least = np.repeat([0, -np.inf], [zeros.numel(), negatives.numel()])
        box = np.where(domain.open | domain.periodic, [[-np.inf], [np.inf]], [[-1], [1]])
        self.time = problem.horizon or hint.time
        times: Any = [[0], [3 * self.time]] if problem.target else [[self.time]] * 2
        headings = False if hint.mixture else problem.control_set.periodic  # type: ignore[union-attr]
        controls = np.tile(np.where(headings, [[-np.inf], [np.inf]], [[0] * m, [1] * m]), count)
        self._bounds = np.hstack([np.tile(box[:, : self.n], count + 1), controls, times])

    def solve(self, z: Array, u: Array, time: float) -> tuple[float, Array, Array, float]:
        """The least cost near a guess, or infinity; and the unknowns that give it."""
        low, high = bounds = self._bounds.copy()
        bounds[:, : self.n] = z[0]
        guess = np.hstack([z.ravel(), u.ravel(), time])
        found = self._solver(x0=guess, lbx=low, ubx=high, lbg=self._least, ubg=0)
        states, controls, (time,) = np.split(found["x"].full().ravel(), [z.size, -1])
        cost = float(found["f"]) if self._solver.stats()["success"] else math.inf
        return cost, states.reshape(z.shape), controls.reshape(u.shape), time

    def _call(self, name: str, z: Any, t: Any, *u: Any) -> Any:
        """One of the case's functions, as written, on a batch of one row of symbols."""
        problem, domain = self.problem, self.problem.domain
        if not (function := problem.arguments[name]):
            return casadi.SX(0)
        x = domain.middle[: self.n] + domain.half[: self.n] * z
        rows = casadi.vertcat(x, *[t] * bool(problem.horizon)), *u
        batches = [np.fromiter(casadi.vertsplit(casadi.SX(a)), object)[None] for a in rows]
        return casadi.SX(casadi.vertcat(*function(*batches).ravel()))

    def _step(self) -> casadi.Function:
        problem, controls, mixture = self.problem, self.problem.control_set, self.hint.mixture
        z, t, h = casadi.SX.sym("z", self.n), casadi.SX.sym("t"), casadi.SX.sym("h")
        u = casadi.SX.sym("u", len(mixture) or controls.size)
        parts: Any = [(u[k], choice) for k, choice in enumerate(mixture)]
        parts = parts or [(1, controls.low + u * (controls.high - controls.low))]
        running = "cost" if problem.sign < 0 else "reward"

        def rates(y: Any) -> Any:
            """Of the state, the time and the cost so far."""
            z, t = y[:-2], y[-2]
            f, r = (
                sum(w * self._call(g, z, t, v) for w, v in parts) for g in ("dynamics", running)
            )
            cost = -problem.sign * casadi.exp(-problem.discount_rate * t) * r
            return casadi.vertcat(f / problem.domain.half[: self.n], 1, cost)

        y, k = casadi.vertcat(z, t, 0), h / SUBSTEPS
        for _ in range(SUBSTEPS):
            b = rates(y + k / 2 * (a := rates(y)))
            d = rates(y + k * (c := rates(y + k / 2 * b)))
            y = y + k / 6 * (a + 2 * b + 2 * c + d)
        clearance = self._call("obstacle", z, t) if problem.obstacle else 1
        return casadi.Function("step", [z, u, t, h], [y[:-2], y[-1], clearance], {"cse": True})

    def _ending(self) -> casadi.Function:
        z, t = casadi.SX.sym("z", self.n), casadi.SX.sym("t")
        # A run with no ending goes on at its best rate, which in every case is that of the goal.
        rho, cost = self.problem.discount_rate, -self._call("final_reward", z, t)
        if self.problem.sign > 0 and rho:
            cost = -casadi.exp(-rho * t) * self._call("reward", z, t, 0) / rho
        miss = self._call("target", z, t) if self.problem.target else -1
        return casadi.Function("ending", [z, t], [cost, miss])


class ColdStarts:
    """Solves from some guesses on a coarse mesh, and from the best few of those on a fine one."""

    def __init__(
        self, problem: Problem, hint: Hint, count: int, finalists: int, options: dict[str, Any]
    ) -> None:
        self.coarse, self.fine = (Transcription(problem, hint, n, options) for n in (COARSE, count))
        self.finalists, self.rng = finalists, np.random.default_rng(0)

    def least_cost(self, start: Array) -> float:
        coarse, fine, n = self.coarse, self.fine, self.coarse.n
        problem, hint, domain = coarse.problem, coarse.hint, coarse.problem.domain
        start, goal = (np.array([start[:n], hint.goal]) - domain.middle[:n]) / domain.half[:n]
        idle = np.full((COARSE, len(hint.mixture) or problem.control_set.size), 0.5)
        lines = (
            _line(problem, start, goal, coarse.shares, k and self.rng) for k in range(hint.guesses)
        )
        solved, costs = [coarse.solve(line, idle, coarse.time) for line in lines], []
        for _, z, u, time in sorted(solved, key=lambda each: each[0])[: self.finalists]:
            z = np.column_stack([np.interp(fine.shares, coarse.shares, column) for column in z.T])
            u = u[np.searchsorted(coarse.shares, fine.shares[:-1], "right") - 1]
            costs.append(fine.solve(z, u, time)[0])
        return min(costs)


def optimum(problem: Problem, hint: Hint, starts: Array) -> list[float]:
    """In `value`'s terms."""
    cold = ColdStarts(problem, hint, FINE, 3, {})
    return [-problem.sign * cold.least_cost(start) for start in starts]


def _line(problem: Problem, start: Array, goal: Array, shares: Array, rng: Any) -> Array:
    """From start to goal: straight, or given a generator, with swings and perhaps another turn."""
    if not rng:
        return start + shares[:, None] * (goal - start)
    turns = problem.domain.periodic[: len(start)]
    goal = goal + 2 * turns * np.rint((start - goal) / 2 + rng.uniform(-0.9, 0.9, len(start)))
    along = np.minimum(shares / (1 if problem.target else rng.uniform(0.15, 0.7)), 1)[:, None]
    swings = rng.normal(0, 0.3, len(start)) * np.sin(np.pi * rng.integers(1, 5, len(start)) * along)
    return start + along * (goal - start) + swings
