"""A plan is a real run, and the best one, even from a poor controller."""

import signal

import casadi
import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from baselines import GridDP
from ctrl_envs import Angle, Choices, ControlEnv, GreedyController, Interval
from ctrl_envs.compiler import Untraceable
from ctrl_envs.planning import improve, scout
from ctrl_envs.planning.terms import Term
from experiments.accuracy.field.jobs import real_runs
from experiments.problems.field import FIELD
from pinn_agent import HJBPINN
from tests.support import line, lq, lq_gain


def clueless(problem):
    return GreedyController(problem, lambda x: (np.zeros(len(x)), np.zeros(x.shape)))


def replayed(plan):
    """The discounted return that the env pays for a plan's controls, and whether it ended."""
    env, rho, total = ControlEnv(plan.problem), plan.problem.discount_rate, 0
    env.reset(options={"state": plan.x[0]})
    for t, u, x in zip(plan.t, plan.u, plan.x[1:], strict=False):
        y, reward, ended, _, _ = env.step(env.problem.control_set.encode(u[None])[0])
        assert_allclose(y, x, atol=1e-9)
        total += np.exp(-rho * (t + env.dt / 2)) * reward
    return plan.problem.sign * total, ended


@pytest.mark.parametrize(
    "name",
    [
        *("1 Bryson–Denham", "3 horizon of 10", "4 lane change", "12 two ends", "13 Jennings"),
        *(pytest.param("14 brachistochrone", marks=pytest.mark.accept), "15 batch reactor"),
    ],
)
def test_a_plan_is_the_best_run_that_the_env_allows(name):
    case = FIELD[name]()
    plan = clueless(case.problem).plan(case.starts[0])
    assert abs(case.excess(plan.value)) < 1e-3
    assert replayed(plan) == (pytest.approx(plan.value, rel=1e-6), True)


def test_it_runs_along_an_edge_that_would_end_the_episode():
    plan = clueless(line("exit", exit_reward=lambda x: 0 * x[:, 0] - 1)).plan([0.5])
    assert plan.value == pytest.approx(1.5 - np.exp(-0.5), rel=1e-3)


def test_blind_guesses_find_a_route_that_the_controller_does_not():
    case = FIELD["8 Furuta pendulum"]()
    agent, (x,), dt = clueless(case.problem), case.starts, case.problem.dt
    near = improve(agent, scout(agent, x, dt), dt, 5000)
    assert case.excess(agent.plan(x).value) < 0.03 < case.excess(-near.value)


def test_it_rides_an_obstacle_without_touching_it():
    problem = line(
        states=[Interval(-2, 2)] * 2,
        controls=[Angle()],
        dynamics=lambda x, u: np.column_stack([np.cos(u), np.sin(u)]),
        reward=None,
        cost=lambda x, u: np.ones(len(x)),
        obstacle=lambda x: (x**2).sum(1) - 0.5**2,
        target=lambda x: (x[:, 0] - 1) ** 2 + x[:, 1] ** 2 - 0.1**2,
        discount_rate=0,
    )
    plan = clueless(problem).plan([-1, 0])
    assert plan.value == pytest.approx(3**0.5 + np.pi / 6 - 0.1, rel=1e-3)  # two tangents, an arc
    assert plan.value == pytest.approx(plan.t[-1], rel=1e-4)


@pytest.mark.parametrize("horizon", [100, pytest.param(1000, marks=pytest.mark.accept)])
def test_a_long_horizon_changes_neither_dt_nor_the_plan(horizon):
    case = FIELD[f"3 horizon of {horizon}"]()
    assert case.problem.dt == FIELD["3 horizon of 10"]().problem.dt
    assert abs(case.excess(clueless(case.problem).plan(case.starts[0]).value)) < 1e-3


@pytest.mark.accept
def test_an_unstable_state_is_held_to_a_distant_horizon():
    """Played open loop, a rounding error would grow by exp(60)."""
    problem = lq(
        dynamics=lambda x, u: 3 * x[:, :1] + u, controls=[Interval(-9, 9)], horizon=20, dt=0.01
    )
    plan = clueless(problem.replace(discount_rate=0)).plan([0.5, 0])
    assert plan.value == pytest.approx((3 + 10**0.5) / 4, rel=1e-3)
    assert replayed(plan) == (pytest.approx(plan.value, rel=1e-6), True)


def test_a_control_that_should_switch_does():
    case = FIELD["2 cubed force"]()
    assert 0 < case.excess(clueless(case.problem).plan(case.starts[0]).value) < 0.1


def test_each_set_point_has_its_own_rest():
    case = FIELD["10 set-points"]()
    plans = [clueless(case.problem).plan(x).value for x in case.starts[1:3]]
    assert plans == pytest.approx([*case.best.values()][1:3], rel=1e-3)


def test_a_fixed_viscosity_is_no_part_of_a_plan():
    agent = clueless(lq())
    agent.viscosity = 0.1
    assert agent.plan([1]).value == pytest.approx(lq_gain(), rel=1e-3)


def test_functions_need_make_sense_only_inside_the_box():
    """It drains its stock to the wall, where the root's slope is infinite."""
    problem = line(dynamics=lambda x, u: u - np.sqrt(x), reward=lambda x, u: -x - 0.1 * u * u)
    agent = GridDP(problem, 41).learn()
    assert agent.plan([0.5]).value >= real_runs(agent, np.array([[0.5]]))[0] - 1e-4


def test_a_tape_that_is_too_long_is_searched_by_rollouts(monkeypatch):
    def refuse(problem):
        raise Untraceable("too long")

    monkeypatch.setattr("ctrl_envs.planning.programme._interval", refuse)
    agent = GreedyController(lq(dt=0.1), lambda x: (-0.6 * x[:, 0] ** 2, -1.2 * x))
    assert agent.plan([1]).value == pytest.approx(lq_gain(), rel=5e-3)


def test_ctrl_c_stops_the_optimiser(monkeypatch):
    hessian = Term.hessian

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return hessian(*arguments)

    monkeypatch.setattr(Term, "hessian", interrupted)
    with pytest.raises(KeyboardInterrupt):
        clueless(lq()).plan([1])


@pytest.fixture(scope="module")
def regulator():
    return clueless(lq())


@settings(max_examples=8)
@given(st.floats(-1, 1))
def test_with_no_ending_it_comes_to_rest(regulator, x):
    assert regulator.plan([x]).value == pytest.approx(lq_gain() * x * x, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("edge", ["wall", "saturate", "exit", "terminal"])
def test_each_kind_of_edge(edge):
    ends = edge in ("exit", "terminal")
    problem = line(edge, **{"exit_reward": lambda x: 3 * x[:, 0]} if ends else {})
    on_the_way = 1.3 - 2 * np.exp(-0.7)  # at full speed, from 0.3 to 1
    plan = GridDP(problem, 21).learn().plan([0.3])
    assert plan.value == pytest.approx(on_the_way + np.exp(-0.7) * (3 if ends else 1), rel=1e-3)


@pytest.mark.parametrize("count", [3, 33])  # which are mixed, and searched by rollouts
def test_finite_controls(count):
    choices = np.linspace(-1, 1, count)
    problem = lq(controls=[Choices(choices)], cost=lambda x, u: abs(x[:, 0]), discount_rate=2)
    plan = GreedyController(problem, lambda x: (-abs(x[:, 0]), -np.sign(x - 0.2))).plan([0.8])
    assert set(plan.u.ravel()) <= set(choices)
    assert plan.value == pytest.approx(0.8 / 2 - (1 - np.exp(-1.6)) / 4, rel=1e-2)


@pytest.mark.accept
def test_functions_that_cannot_be_traced_are_searched_by_rollouts():
    problem = lq(dynamics=lambda x, u: special.erfinv(special.erf(u)))
    agent = GreedyController(problem, lambda x: (-0.6 * x[:, 0] ** 2, -1.2 * x))
    assert not problem.traceable
    assert real_runs(agent, np.ones((1, 1))) > 1.015 * lq_gain()
    assert agent.plan([1]).value == pytest.approx(lq_gain(), rel=5e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_it_is_never_worse_than_the_controller(continuous):
    env = gym.make("Pendulum-CT-v0", dt=0.02, discount_rate=1, continuous=continuous)
    agent, x = GridDP(env, 30).learn(), np.array([[2.0, -1]])
    assert agent.plan(x).value >= real_runs(agent, x)[0] - 1e-3


def test_it_is_drawn_and_takes_another_interval(regulator):
    plan = regulator.plan([1], dt=0.25)
    assert_allclose(np.diff(plan.t), 0.25)
    assert plan.value == pytest.approx(lq_gain(), rel=0.01)
    assert len(plan.plot().axes) == 2


def test_a_start_that_is_already_over():
    problem = line("terminal", exit_reward=lambda x: 3 * x[:, 0])
    plan = clueless(problem).plan([1])
    assert (plan.value, plan.t[-1]) == (3, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([2],), "outside"), (([[0], [1]],), "one state"), (([0], 0), "dt"), (([0], 1e-9), "limited")],
)
def test_bad_input_is_named(regulator, arguments, message):
    with pytest.raises(ValueError, match=message):
        regulator.plan(*arguments)


def test_noise_is_refused():
    with pytest.raises(ValueError, match="noise"):
        clueless(lq(diffusion=lambda x, u: 0.1 + 0 * x[..., None])).plan([0])


def own_module():
    return torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))


@pytest.mark.parametrize("network", ["mlp", "fourier", own_module()], ids=lambda n: str(n)[:7])
def test_v_in_casadi_is_the_agents_own_and_does_not_follow_it(network):
    agent = HJBPINN(gym.make("Pendulum-CT-v0", continuous=True), seed=0, network=network).learn(8)
    v, x = agent.to_casadi(), np.random.default_rng(0).uniform(-9, 9, (20, 2))
    for kind in (casadi.SX, casadi.MX):
        z = kind.sym("z", 2)
        both = casadi.Function("both", [z], [v(z), casadi.gradient(v(z), z)])
        values, slopes = (a.full().T for a in both(x.T))
        assert_allclose(values[:, 0], agent.value(x), atol=1e-10)
        assert_allclose(slopes, agent.gradient(x), atol=1e-8)
    agent.learn(8)
    assert_allclose(v(x.T).full().T, values, atol=1e-10)


def test_v_in_casadi_has_the_costs_sign_and_the_final_cost():
    problem = lq(horizon=1, final_reward=lambda x: -3 * x[:, 0] ** 2)
    for agent in (HJBPINN(problem, seed=0).learn(8), GridDP(problem).learn()):
        v = agent.to_casadi()
        assert float(v([0.5, 1])) == pytest.approx(0.75)
        assert float(v([0.5, 0.2])) == pytest.approx(agent.value([0.5, 0.2]), rel=1e-3)


def test_a_grids_v_in_casadi_is_smooth_across_cells_and_the_seam():
    theta, omega = np.ogrid[-np.pi : np.pi : np.pi / 32, -10:10:41j]
    grid = GridDP("Pendulum-CT-v0", (64, 41), _values=np.sin(theta) + omega / 10)
    x = np.vstack([np.random.default_rng(0).uniform(-10, 10, (50, 2)), [np.pi, 10], [-np.pi, -10]])
    z, v = casadi.MX.sym("z", 2), grid.to_casadi()
    bend = casadi.Function("bend", [z], [casadi.hessian(v(z), z)[0][0, 0]])
    assert_allclose(v(x.T).full()[0], np.sin(x[:, 0]) + x[:, 1] / 10, atol=2e-3)
    assert_allclose(bend(x[:50].T).full()[0], -np.sin(x[:50, 0]), atol=5e-3)
