"""Many whole runs of one controller, each of which may first follow a script, or misread x."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import fused, in_chunks, rows_of, scan, tree_map, where_needed
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import Method, diffuse, draw_noise, step
from ctrl_envs.problem import Problem

from .lifetime import WINDOW, Lifetimes, lifetimes
from .rollout import Runs

FEW = 24  # rows, up to which a program of the network is quicker than its matrix products
PATIENCE = 1000  # steps, before a controller that searches for u is worth the time of tracing
SETTLED, STEADY = 0.03, 3e-4  # see `lifetimes`
LONGEST_WINDOW = 256  # steps

# After some steps of some runs: their rows, the steps, and (T, B) of the runs and their controls.
Watch = Callable[[Array, range, Runs, Array], None]


class Scripts(NamedTuple):
    """At its step k, a run takes the control `table[first + stride * k]`, while k < `length`."""

    table: Array
    first: Array
    length: Array
    stride: int

    @classmethod
    def of(cls, scripts: Sequence[Array]) -> Scripts:
        length = np.array([len(script) for script in scripts])
        table = np.vstack([*scripts, np.zeros(scripts[0].shape[1])])
        return cls(table, np.cumsum(length) - length, length, 1)

    @classmethod
    def holding(cls, u: Array, length: Array) -> Scripts:
        return cls(u, np.arange(len(u)), length, 0)


class Lens(NamedTuple):
    """The controller takes x for x + zoom · (x - centre) + shift. Each is (B, n)."""

    zoom: Array
    centre: Array
    shift: Array


class Orders(NamedTuple):
    """All that one step is given."""

    u: Array
    scripted: Array
    t: Array
    noise: Any = None
    shake: Any = None  # the noise of any viscosity


def coarse_step(survey: Survey, dt: float) -> float:
    """A control interval at which runs are cheap, and go much as they do at dt."""
    if dt > survey.longest_hold > dt / 3:  # more steps cost less than looking ahead in each
        return survey.longest_hold
    return dt * max(int(min(survey.h * survey.refinement, survey.longest_hold) / dt), 1)


def steer(
    policy: Policy,
    x: Array,
    dt: float,
    limit: int,
    scripts: Scripts | None = None,
    lens: Lens | None = None,
    lots: Array | None = None,
    rng: np.random.Generator | None = None,
    steady: float = STEADY,
    watch: Watch | None = None,
    plant: Problem | None = None,
) -> Lifetimes:
    """Run from each state in the env's own steps. See `lifetimes` for `limit` and `steady`.

    Runs that have the same number in `lots` meet the same noise, which is drawn from `rng`, as is
    that of any viscosity. They take place in `plant`, if that is not the policy's own.
    """
    survey, problem, zeros = policy.survey, plant or policy.survey.plant, np.zeros(x.shape)
    policy, idle = policy.starting(x), np.zeros((len(x), problem.control_set.size))
    table, first, length, stride = scripts or Scripts.holding(idle, np.zeros(len(x), int))
    lens, lots = lens or Lens(zeros, zeros, zeros), np.arange(len(x)) if lots is None else lots
    viscosity = policy.viscosity if rng else 0.0
    sources = problem.noises, x.shape[1] * bool(viscosity)
    signature, far, kinds = policy.signature, dt > survey.longest_hold, int(lots.max()) + 1
    patience = 0 if survey.problem.scales.form.closed and not far else PATIENCE

    def stretch(rows: Array, y: Array, steps: range) -> Runs:
        k, shape = np.array(steps)[:, None], (len(steps), len(rows))
        u = table[first[rows] + stride * np.minimum(k, length[rows])]
        draws = tuple(draw_noise(problem, rng, len(steps) * kinds, count) for count in sources)
        noises = tree_map(lambda a: a.reshape(len(steps), kinds, -1)[:, lots[rows]], draws)
        orders = Orders(u, k < length[rows], np.broadcast_to(k * dt, shape), *noises)
        if orders.scripted.all() and not any(sources):
            runs = play(problem, y, u, dt, steps.start * dt)
        else:
            how = problem, rows_of(lens, rows), dt, far, viscosity, signature
            quick = signature is not None and len(rows) <= FEW and steps.stop > patience
            runs, u = scan(_steered, policy, (Runs.beginning(y), u[0]), orders, *how, traced=quick)
        if watch:
            watch(rows, steps, runs, u)
        return rows_of(runs, -1)

    # A longer look than one step of training sees a run at rest through any quick switching.
    window = int(np.clip(2 * survey.h / dt, WINDOW, LONGEST_WINDOW))
    return lifetimes(problem, stretch, x, dt, limit, window, SETTLED * (not viscosity), steady)


def play(problem: Problem, x: Array, u: Array, dt: float, t: float = 0) -> Runs:
    """The runs after each step of the controls u, (T, B, m), from the time t. There is no noise."""
    times = np.broadcast_to(t + dt * np.arange(len(u))[:, None], u.shape[:2])
    return scan(_scripted, problem, Runs.beginning(x), (u, times), dt, traced=problem.traceable)


def _scripted(problem: Problem, runs: Runs, item: tuple[Array, Array], dt: float) -> Runs:
    return runs.after(step(problem, runs.x, item[0], dt), item[1], problem.discount_rate, None)


def _steered(
    policy: Policy,
    last: tuple[Runs, Array],
    orders: Orders,
    problem: Problem,
    lens: Lens,
    dt: float,
    far: bool,
    viscosity: float,
    signature: Any,  # which is here so that another V gets another program
) -> Any:
    act = partial(in_chunks, partial(policy.act, dt=dt, far=far))
    runs, domain, noisy = last[0], policy.problem.domain, orders.noise or orders.shake
    seen = _seen(policy.problem, runs.x, lens)
    steering = (orders.scripted <= 0) & (runs.live > 0)
    u = where_needed(steering, act, seen, otherwise=orders.u)
    jet = in_chunks(policy.value_function, domain.confine(runs.x)) if noisy else None
    return _advance(problem, runs, u, orders, dt, jet, viscosity), u


@fused
def _seen(problem: Problem, x: Array, lens: Lens) -> Array:
    domain = problem.domain
    return domain.confine(x + lens.zoom * domain.between(lens.centre, x) + lens.shift)


@fused
def _advance(
    problem: Problem, runs: Runs, u: Array, orders: Orders, dt: float, jet: Any, viscosity: float
) -> Runs:
    move = step(problem, runs.x, u, dt, Method.RK4, orders.noise)
    if orders.shake:
        spread = np.sqrt(2 * viscosity * dt) * np.ones(runs.x.shape)
        move = diffuse(problem, runs.x, jet[0], move, orders.shake, spread)
    return runs.after(move, orders.t, problem.discount_rate, jet and jet[1])
