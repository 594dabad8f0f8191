"""GridDP against closed forms, a linear program, and plain geometry."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

from baselines import GridDP
from baselines.grid.mesh import Mesh
from baselines.grid.scheme import Scheme
from baselines.grid.surface import Surface
from baselines.grid.table import Table, bytes_needed
from ctrl_envs import Angle, Choices, Interval, evaluate
from ctrl_envs.analysis import Survey
from ctrl_envs.problem import Domain
from experiments.problems import CASES, Case, textbook
from tests.support import line, lq, lq_gain

PENDULUM = "Pendulum-CT-v0"


@given(st.integers(0, 10**6), st.lists(st.integers(2, 6), min_size=1, max_size=4))
def test_a_point_is_the_mean_of_its_simplex(seed, shape):
    rng = np.random.default_rng(seed)
    domain = Domain([Interval(low, low + 3) for low in rng.normal(size=len(shape))])
    mesh, x = Mesh(domain, shape), np.vstack([domain.sample(rng, 20), domain.low, domain.high])
    nodes, slope = mesh.states(np.arange(mesh.size)), rng.normal(size=len(shape))
    vertices, weights, _ = Surface(mesh, nodes @ slope, curved=False).read(x)
    assert (weights >= 0).all()
    assert_allclose(weights.sum(1), 1)
    assert_allclose(np.einsum("bj,bjn->bn", weights, nodes[vertices]), x, atol=1e-12)
    assert (np.ptp(nodes[vertices], axis=1) <= 1.000001 * mesh.spacing).all()
    assert_allclose(Surface(mesh, nodes @ slope, curved=False)(x)[1] - slope, 0, atol=1e-10)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_interpolation_is_exact_for_a_quadratic_and_never_overshoots(seed, n):
    rng = np.random.default_rng(seed)
    domain, a = Domain([Interval(-1, 1)] * n), rng.normal(size=(n, n))
    mesh, x = Mesh(domain, 7), domain.sample(rng, 50)
    nodes = mesh.states(np.arange(mesh.size))

    def quadratic(x):  # which has no peak in the box, where it would exceed the corners
        return ((x @ a) * x).sum(1) + x @ (300 * 2.0 ** np.arange(n))

    assert_allclose(Surface(mesh, quadratic(nodes)).read(x).value, quadratic(x), atol=1e-4)
    rough = rng.standard_cauchy(mesh.size)
    vertices, weights, value = Surface(mesh, rough).read(x)
    assert (weights >= 0).all()
    assert_allclose(weights.sum(1), 1)
    assert_allclose(np.vecdot(weights, rough[vertices]), value, atol=1e-9 * abs(rough).max())


def test_a_kink_or_a_cliff_spoils_no_more_than_linear_interpolation_would():
    mesh, x = Mesh(Domain([Interval(-1, 1)]), 21), np.linspace(-0.45, 0.45, 19)[:, None]
    nodes = mesh.states(np.arange(21))[:, 0]
    surface = Surface(mesh, (abs(nodes) - 2) ** 2 - 1e3 * (nodes > 0.55))
    errors = abs(surface.read(x).value - (abs(x[:, 0]) - 2) ** 2)
    assert errors.max() <= 1.001 * 0.1**2 / 4
    assert (errors > 1e-6).sum() == 3  # in the cells beside them


def test_interpolation_wraps_round_an_angle():
    mesh, x = Mesh(Domain([Angle(), Angle()]), 200), np.array([[np.pi - 0.01, -np.pi], [0, np.pi]])
    v, gradient = Surface(mesh, np.sin(mesh.states(np.arange(mesh.size))).sum(1))(x)
    assert_allclose(v, np.sin(x).sum(1), atol=1e-3)
    assert_allclose(gradient, np.cos(x), atol=1e-3)


@pytest.mark.parametrize("name", [case.__name__ for case in textbook.CASES[:-1]])
def test_the_error_is_at_most_in_proportion_to_the_spacing(name):
    case = CASES[name]()
    sizes = np.array([16, 32, 64, 128]) * (1 if name == "double_integrator" else 4) + 1
    errors = [case.error(GridDP(case.problem, n, tolerance=1e-8).learn().value) for n in sizes]
    assert (errors * sizes < 1).all()  # beside a kink, interpolation alone may take half of that
    assert errors[-1] < min(errors[0] / 3, 0.002)


@pytest.mark.parametrize(
    ("edge", "reward", "value"),
    [
        ("terminal", lambda x, u: 0 * x - 1, lambda x: np.exp(-np.minimum(x, 1 - x)) - 1),
        # Pushing pays, which a saturating edge allows for ever and a wall does not.
        ("saturate", lambda x, u: u, lambda x: 1 + 0 * x),
        ("wall", lambda x, u: u, lambda x: 1 - np.exp(x - 1)),
        (("exit", "wall"), lambda x, u: 0 * x - 1, lambda x: np.exp(-x) - 1),
    ],
)
def test_every_kind_of_edge(edge, reward, value):
    x = np.linspace(0, 1, 41)
    agent = GridDP(line(edge, reward=reward)).learn()
    assert agent.converged
    assert_allclose(agent.value(x), value(x), atol=0.003)


def test_a_large_offset_and_a_slow_discount_lose_no_accuracy():
    problem = line(
        dynamics=lambda x, u: x + u,
        reward=lambda x, u: 1e6 - x**2 - u**2,
        states=[Interval(-2, 2)],
        controls=[Interval(-10, 10)],
        discount_rate=0.1,
    )
    assert (
        Case(problem, lambda x: 1e7 - 2.3293 * x[:, 0] ** 2).error(GridDP(problem).learn().value)
        < 0.01
    )


def test_two_continuous_controls():
    problem = line(
        reward=lambda x, u: -(x**2).sum(1) - (u**2).sum(1),
        states=[Interval(-1, 1)] * 2,
        controls=[Interval(-1, 1)] * 2,
    )
    agent = GridDP(problem, 81).learn()
    assert Case(problem, lambda x: -0.618034 * (x**2).sum(1)).error(agent.value) < 0.03
    assert_allclose(agent.control([0.5, -0.8]), [-0.309, 0.494], atol=0.03)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_holds_against_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 2)), rng.normal(size=2)
    problem = line(
        dynamics=lambda x, u: np.sin(x) @ a + u * b,
        reward=lambda x, u: np.cos(x @ b) - 0.1 * u[:, 0],
        states=[Angle(), Interval(-2, 2, ("wall", "exit"))],
        controls=[Choices([-1, 0, 1])],
        discount_rate=0.1,
    )
    mesh = Mesh(problem.domain, 9)
    scheme = Scheme(Survey(problem), Surface(mesh, rng.normal(size=(size := mesh.size))), 3)
    list((table := Table(scheme, ThreadPoolExecutor())).build())
    # The solution is the least V with no positive advantage.
    rows = np.zeros((size, 3, size))
    for i, k in itertools.product(range(size), range(3)):
        np.add.at(rows[i, k], table.vertices[i, k] % size, table.weights[i, k])
        rows[i, k, i] -= float(table.leaks[i, k]) + table.weights[i, k].sum(dtype=float)
    exact = linprog(
        np.ones(size), rows.reshape(-1, size), -table.gains.ravel(), bounds=(None, None)
    )
    for k in range(30):  # sweeps alone would take hundreds
        table.evaluate() if k % 3 == 2 else table.improve(backwards=k % 3 == 1)
        assert abs(table.values - exact.x).max() <= 1.001 * table.error_bound() + 1e-9
    assert table.error_bound() <= 1e-6


@pytest.mark.parametrize("ceiling", [{"total_timesteps": 3}, {"time_limit": 1e-9}])
def test_stopping_early_is_never_silent(ceiling, tmp_path):
    with pytest.warns(RuntimeWarning, match="has not converged"):
        GridDP(PENDULUM, 50).learn(**ceiling).save(tmp_path / "grid")
    agent = GridDP.load(tmp_path / "grid")
    assert not agent.converged
    assert_allclose(agent.learn().values, GridDP(PENDULUM, 50).learn().values, atol=5e-4)


def test_a_tolerance_below_rounding_ends_with_a_warning():
    with pytest.warns(RuntimeWarning, match="has not converged"):
        assert not GridDP("CartPole-CT-v0", 6, tolerance=1e-30).learn().converged


@pytest.mark.filterwarnings("ignore:GridDP has not converged")
def test_short_calls_add_up():
    agent = GridDP(PENDULUM, 30)
    assert any(agent.learn(time_limit=1e-9).finished for _ in range(1000))


def test_loading_needs_no_memory_for_the_transitions(tmp_path, monkeypatch):
    GridDP(PENDULUM, 30).learn().save(tmp_path / "grid")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=0))
    assert GridDP.load(tmp_path / "grid").finished


def test_threads_do_not_change_the_result(monkeypatch):
    def solve(threads):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        return GridDP(PENDULUM, 100).learn().values

    assert_array_equal(solve(1), solve(3))


def test_a_grid_too_large_is_refused_before_any_memory_is_taken():
    problem = line(states=[Interval(0, 1)] * 6, dynamics=lambda x, u: x * u)
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
        GridDP(problem, 100)
    assert tracemalloc.get_traced_memory()[1] < 1e7
    tracemalloc.stop()


@pytest.mark.accept
def test_the_memory_estimate_is_close():
    GridDP(PENDULUM, 2).learn()
    tracemalloc.start()
    agent = GridDP(PENDULUM, 500, tolerance=1).learn()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == pytest.approx(bytes_needed(agent.problem, agent.mesh, 3), rel=0.15)


@pytest.mark.parametrize(
    "arguments", [{"nodes": 1}, {"nodes": [5] * 3}, {"nodes": 2.5}, {"tolerance": 0}]
)
def test_bad_settings_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        GridDP(PENDULUM, **arguments)


@pytest.mark.accept
def test_the_grid_and_the_network_agree_on_the_pendulum(pendulum):
    grid, env = GridDP(PENDULUM).learn(), gym.make(PENDULUM, dt=0.005)
    starts = grid.problem.sample_starts(np.random.default_rng(0), 100)
    earned = evaluate(grid, env)
    assert earned.returns.mean() > 3.98
    assert np.mean(abs(grid.value(starts) - pendulum.value(starts))) < 0.04  # 2% of V's range


def test_a_penalty_loosens_no_tolerance(tmp_path):
    def problem(effort):
        return lq(cost=lambda x, u: x**2 + effort * u**2 + 1e6 * (x > 0.9))

    agent = GridDP(problem(1)).learn()
    assert agent.finished
    assert agent.check(starts=[-1, 0.5]).ok
    assert agent.value(-1) == pytest.approx(lq_gain(), rel=0.005)
    agent.save(tmp_path / "a")
    with pytest.raises(ValueError, match="reward"):
        GridDP.load(tmp_path / "a", problem(1.1))


def test_doing_nothing_is_among_the_controls():
    agent = GridDP(lq(cost=lambda x, u: x**2 + abs(u), controls=[Interval(-1, 2)])).learn()
    assert agent.value(0.1) == pytest.approx(0.02, rel=0.01)


@pytest.mark.parametrize("bounds", [(-100, 100), (-30, 70)])
def test_generous_bounds_on_the_control_cost_no_accuracy(bounds):
    agent = GridDP(lq(controls=[Interval(*bounds)])).learn()
    assert agent.value(1) == pytest.approx(lq_gain(), rel=0.005)
