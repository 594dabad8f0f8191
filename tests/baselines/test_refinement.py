"""GridDP's default grid: how it is chosen, and what a real run then costs."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from baselines import GridDP
from baselines.grid import refinement
from baselines.grid.evaluation import correction
from ctrl_envs import Interval
from ctrl_envs.scoring import steer
from experiments.problems import CASES
from experiments.problems.field import FIELD, abstract, processes
from tests.support import line

PENDULUM = "Pendulum-CT-v0"
QUICK = ["5 epidemic", "12 two ends", "15 batch reactor"]
LONG = ["1 Bryson–Denham", "2 cubed force", "9 reactor", "11 parking", "13 Jennings"]
LONG += ["3 horizon of 10", "7 hanging pendulum", "14 brachistochrone"]


@pytest.mark.parametrize(
    "name", [*QUICK, *(pytest.param(n, marks=pytest.mark.accept) for n in LONG)]
)
def test_a_run_is_near_the_best(name):
    case = FIELD[name]()
    agent = GridDP(case.problem).learn()
    runs = case.problem.sign * steer(agent, case.starts, case.problem.dt, 5000).returns
    assert agent.finished
    assert abs(case.excess(runs)).max() < (0.1 if name == "2 cubed force" else 0.02)


@pytest.mark.parametrize("name", ["16 battery", "17 default"])
def test_v_is_near_the_best_with_noise(name):
    case = FIELD[name]()
    assert abs(case.excess(GridDP(case.problem).learn().value(case.starts))).max() < 0.02


def test_a_long_wait_takes_no_nodes_and_earns_its_rate(tmp_path, monkeypatch):
    problem = abstract.long_horizon(1000).problem
    problem = problem.replace(cost=lambda x, u: 1 + (x[:, 0] ** 2 + u[:, 0] ** 2) / 2)
    GridDP(problem, (81, 201)).learn().save(tmp_path / "grid")
    monkeypatch.setattr("ctrl_envs.analysis.survey.SETTLING", 20)  # the file keeps its own wait
    agent = GridDP.load(tmp_path / "grid", problem)
    for t in (0, 600):
        assert agent.value([1.5, t]) == pytest.approx(1000 - t + 1.6446, abs=0.02)
        assert float(agent.to_casadi()([1.5, t])) == pytest.approx(1000 - t + 1.6446, abs=0.02)
        assert_allclose(agent.gradient([1.5, t]), [1.5 * (2**0.5 - 1), -1], rtol=0.02)


@pytest.mark.parametrize("nodes", [41, 81])
def test_nodes_are_kept_and_the_estimate_is_of_the_right_size(nodes):
    case = CASES["double_integrator"]()
    agent = GridDP(case.problem, nodes).learn()
    probes = refinement.Probes(agent.survey)
    true = np.quantile(probes.gaps(agent.value(probes.x), case.value(probes.x)), 0.8)
    assert agent.values.shape == (nodes, nodes)
    assert true < agent.grid_error < 10 * true


def test_nodes_go_to_the_axis_that_needs_them():
    problem = line(
        dynamics=lambda x, u: np.column_stack([u[:, 0], -x[:, 1]]),
        reward=lambda x, u: np.cos(9 * x[:, 0]) - u[:, 0] ** 2 + x[:, 1],
        states=[Interval(-1, 1)] * 2,
    )
    agent = GridDP(problem).learn()
    assert agent.grid_error < 0.01
    assert agent.values.shape[0] > 3 * agent.values.shape[1]


@pytest.mark.parametrize(
    ("env", "most"), [(processes.reactor().problem, 20_000), ("Acrobot-CT-v0", 60_000)]
)
def test_it_stops_at_the_budget_and_owns_up_to_the_error(env, most, monkeypatch):
    monkeypatch.setattr(refinement, "MAX_NODES", most)
    agent = GridDP(env).learn()
    assert agent.finished
    assert most / 3 < agent.values.size <= most
    assert agent.grid_error > 0.05


@pytest.mark.filterwarnings("ignore:GridDP has not converged")
def test_pauses_change_nothing_and_a_copy_carries_on():
    whole, agent = GridDP(PENDULUM, 130).learn(), GridDP(PENDULUM, 130).learn(40)
    assert agent.values.shape == (130, 130)
    assert copy.deepcopy(agent).learn().finished
    while not agent.finished:
        agent.learn(3)
    assert_array_equal(agent.values, whole.values)


@pytest.mark.parametrize("seed", range(5))
def test_a_policys_value_is_that_of_a_dense_solve(seed):
    rng = np.random.default_rng(seed)
    vertices = (np.arange(200)[:, None] + rng.integers(-1, 9, (200, 3))).clip(0, 199)
    weights, residual = 0.999 * rng.dirichlet(np.ones(3), 200), rng.random(200)
    matrix = np.eye(200)
    np.subtract.at(matrix, (np.arange(200)[:, None], vertices), weights)
    change = np.zeros(200)
    for _ in range(15):  # each is rough, since the policy may change next
        change += correction(vertices, weights, residual - matrix @ change, np.full(200, -np.inf))
    assert_allclose(change, np.linalg.solve(matrix, residual), rtol=1e-6)


def test_a_state_that_cannot_end_leaves_the_others_right():
    """It can only go right, so beyond the target it never arrives."""
    problem = line(
        "saturate",
        reward=lambda x, u: 0 * x - 1,
        controls=[Interval(0, 1)],
        target=lambda x: abs(x[:, 0] - 0.5) - 0.1,
        discount_rate=0,
    )
    agent = GridDP(problem).learn()
    assert agent.finished
    assert_allclose(agent.value([0, 0.3]), [-0.4, -0.1], rtol=1e-3)
    assert agent.value(0.8) < -problem.duration


@pytest.mark.parametrize("nodes", [2, (2, 40), (40, 3)])
def test_an_axis_with_hardly_any_nodes_is_kept(nodes):
    agent = GridDP(PENDULUM, nodes).learn()
    assert agent.finished
    assert_array_equal(agent.values.shape, nodes)
    assert agent.grid_error > 0


def test_a_short_episode_does_not_cut_v_short():
    problem = line("terminal", reward=lambda x, u: 0 * x - 1, discount_rate=0, duration=0.01)
    assert GridDP(problem).learn().value(0.5) == pytest.approx(-0.5, rel=1e-3)
