"""`check` passes exact solutions, and fails the wrong ones whose residual is zero too."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baselines import GridDP
from ctrl_envs import Interval
from ctrl_envs.verdict.evidence import Evidence
from experiments.accuracy.field.jobs import real_runs
from experiments.problems import CASES, textbook
from experiments.problems.awkward import slow_lq
from experiments.problems.case import lqr
from experiments.problems.field import FIELD
from pinn_agent import HJBPINN
from tests.ctrl_envs.test_control import greedy_on
from tests.support import line, lq, lq_gain

UNDISCOUNTED = np.array([[3**0.5, 1], [1, 3**0.5]])


def long_way_round(x):
    s = abs(x[:, 0] - 2)
    return (np.cos(s) + np.sin(s) + np.exp(-s)) / 2


TRAPS = [
    ("two_exits", lambda x: np.minimum(0.3**-x, 2 * 0.3 ** (x - 1))[:, 0]),
    ("two_exits", lambda x: 2 * 0.3 ** (1 - x[:, 0])),
    ("binding_wall", lambda x: x[:, 0] + 1),
    ("binding_wall", lambda x: (x + 1 - 0.9 * np.exp(x - 1))[:, 0]),
    ("ring", long_way_round),
    ("scalar_lqr", lambda x: 0.5 * x[:, 0] ** 2),
    ("double_integrator", lambda x: -((x @ UNDISCOUNTED) * x).sum(1)),
    ("converse", lambda x: 0.1 - x**2 @ [0.5, 1]),
    ("scalar_lqr", lambda x: -2 * x[:, 0] ** 2 + 100 * (x[:, 0] > 0.88)),
    ("narrow_well", lambda x: np.full(len(x), -2.0)),
]


def failures(report):
    return {finding.name for finding in report.failures}


@pytest.mark.parametrize("case", textbook.CASES)
def test_exact_solutions_pass(case):
    problem, value, *_ = case()
    report = greedy_on(problem, value).check(reference=value)
    assert report.ok, report
    assert report.returns == pytest.approx(value(report.starts), abs=0.005)


@pytest.mark.parametrize(("name", "trap"), TRAPS)
def test_traps_fail(name, trap):
    report = greedy_on(CASES[name]().problem, trap).check()
    assert not report.ok
    assert "FAIL" in str(report)
    assert all(". Try " in finding.text for finding in report.failures)


def test_a_trap_that_earns_what_it_promises_is_caught_by_a_detour():
    assert failures(greedy_on(CASES["two_exits"]().problem, TRAPS[1][1]).check()) == {"policy"}


@pytest.mark.parametrize(
    "name",
    [
        "two_exits",
        "binding_wall",
        "ring",
        "weak_control",
        pytest.param("rocket_car", marks=pytest.mark.accept),
    ],
)
def test_an_untrained_agent_fails(name):
    problem = CASES[name]().problem
    starts = problem.sample_starts(np.random.default_rng(0), 8)
    assert not HJBPINN(problem, seed=0).check(starts=starts).ok


@pytest.mark.accept
def test_the_pendulums_flag_is_its_check_and_its_v_is_near_the_grids(pendulum):
    assert pendulum.converged == pendulum.check().ok
    report = pendulum.check(GridDP("Pendulum-CT-v0").learn(), tolerance=0.06)
    assert not {"value", "reference"} & failures(report), report


def test_a_reference_that_disagrees_fails_it():
    problem, value, *_ = CASES["binding_wall"]()
    controller = greedy_on(problem, value)
    assert failures(controller.check(lambda x: value(x) + 0.1)) == {"reference"}
    assert "the wall binds at x[0] = 1" in str(controller.check())
    for arguments in (
        {"reference": 3},
        {"reference": lambda x: x[:2]},
        {"starts": [5]},
        {"tolerance": 0},
    ):
        with pytest.raises((TypeError, ValueError), match=r"reference|outside|tolerance"):
            controller.check(**arguments)


def test_a_wall_that_could_have_been_avoided_fails_it():
    problem = slow_lq(controls=[Interval(-1, 1)]).problem
    assert "constraints" in failures(greedy_on(problem, lambda x: x[:, 0] ** 2).check())


@pytest.mark.parametrize("listed", [True, False])
def test_a_doomed_start_excuses_none_that_is_far_from_doom(listed):
    """V ignores the wall at x = 1. The second start could stop in half the room that it has."""
    starts = np.array([[0.3, 0], [0.5, 1.4], [0.95, 2.5]])
    system = [[0, 1], [0, 0]], [[0], [1]], 0.5
    box = {"states": [Interval(-1, 1), Interval(-3, 3)], "controls": [Interval(-4, 4)]}
    problem, value, *_ = lqr(*system, **box, start=lambda rng, count: rng.choice(starts, count))
    report = greedy_on(problem, lambda x: value(x) / 4).check(starts=starts if listed else None)
    assert report.doomed.sum() == 1
    assert "constraints" in failures(report)
    assert report.worst.x[0].tolist() == [0.5, 1.4]


@pytest.mark.parametrize(("speed", "ok"), [(1, True), (5, False)])
def test_it_says_whether_the_padding_matters(speed, ok):
    box = [Interval(-1, 1, "open"), Interval(-speed, speed, "open")]
    problem, value, *_ = lqr(
        [[0, 1], [0, 0]], [[0], [1]], 0.5, states=box, controls=[Interval(-9, 9)]
    )
    report = greedy_on(problem, value).check(starts=[[1, speed], [0, 0]])
    assert ("padding" not in failures(report)) == ok


def test_a_distant_horizon_still_pays():
    problem = line(
        reward=lambda x, u: -(u**2),
        discount_rate=0,
        horizon=100,
        dt=0.03,
        final_reward=lambda x: 5 + 0 * x[:, 0],
    )
    assert greedy_on(problem, lambda x: 5 + 0 * x[:, 0]).check(
        starts=[0.5, 0]
    ).returns == pytest.approx(5)


@pytest.mark.parametrize("rho", [0, 1e-2, 1e-4, 1e-6])
def test_a_slow_discount_does_not_magnify_a_run_that_has_yet_to_settle(rho):
    gain = 1 - rho / 2 + np.hypot(1, 1 - rho / 2)
    controller = with_gain(slow_lq(discount_rate=rho).problem, gain)
    report = controller.check(starts=[1.08])
    assert report.ok, report
    for found in (*report.returns, controller.plan([1.08]).value):
        assert found == pytest.approx(-gain * 1.08**2, rel=1e-3)


def with_gain(problem, gain):
    """On `lq`, u = -gain·x."""
    return greedy_on(problem, lambda x: -gain * x[:, 0] ** 2)


def cost_of(gain):
    return (1 + gain**2) / (0.5 + 2 * gain)


@settings(max_examples=6)
@given(st.floats(0.3, 1.9), st.floats(0.4, 1))
def test_the_loss_is_that_of_the_closed_form(gain, x):
    report = with_gain(lq(), gain).check(starts=[x])
    assert report.returns == pytest.approx(cost_of(gain) * x * x, rel=0.02)
    assert report.best == pytest.approx(lq_gain() * x * x, rel=0.01)
    assert report.losses == pytest.approx(cost_of(gain) / lq_gain() - 1, abs=0.025)


@pytest.mark.parametrize(("gain", "count"), [(0.005, 3), (0.02, 8)])
def test_plans_begin_where_v_promises_most_and_at_the_lowest_return(gain, count, monkeypatch):
    """V is out by more around -0.5 than around 0.4, but there the runs beat it."""

    def value(x):
        bumps = np.exp(-(((x - [0.4, -0.5]) / 0.2) ** 2)) @ [0.003, -0.006]
        return bumps - lq_gain() * x[:, 0] ** 2

    tried = []
    monkeypatch.setattr(Evidence, "_plan_from", lambda self, i: tried.append(self.x[i, 0]) or gain)
    monkeypatch.setattr(sys.modules["ctrl_envs.verdict.check"], "PROVEN", 0)
    report = greedy_on(lq(start=[(-1, 0.6)]), value).check()
    assert tried[:2] == pytest.approx([0.4, report.starts.min()], abs=0.1)
    assert len(set(tried)) == len(tried) == count


@pytest.mark.accept
@pytest.mark.filterwarnings("ignore:HJBPINN has not converged")
def test_a_route_that_no_rival_finds_is_seen_from_the_problems_own_starts(seed):
    agent = HJBPINN((case := FIELD["8 Furuta pendulum"]()).problem, seed=seed).learn()
    assert agent.check().losses.max() > case.excess(real_runs(agent, case.starts))[0] / 2


@pytest.mark.parametrize(("dt", "ok"), [(0.01, True), (0.5, False)])
def test_it_says_whether_the_envs_steps_can_be_trusted(dt, ok):
    """The state decays at the rate 5 whatever is done, and RK4 is far out at 5 dt = 2.5."""
    decay = lq(dynamics=lambda x, u: -5 * x, dt=dt)
    report = greedy_on(decay, lambda x: -(x[:, 0] ** 2) / 10.5).check(starts=[0.8])
    assert ("integration" not in failures(report)) == ok == report.ok


def test_a_penalty_elsewhere_does_not_excuse_a_loss():
    problem = lq(cost=lambda x, u: x[:, 0] ** 2 + u[:, 0] ** 2 + 1e6 * (x[:, 0] > 0.9))
    assert with_gain(problem, lq_gain()).check(starts=[-1, 0.5]).ok
    assert "policy" in failures(with_gain(problem, 0.45).check(starts=[-1, 0.5]))


@pytest.mark.parametrize("start", [None, [(0, 0)]])
def test_a_start_at_the_goal_has_a_floor(start):
    problem = lq(start=start)
    for off, ok in ((0.003, True), (0.3, False)):
        controller = greedy_on(problem, lambda x, off=off: -lq_gain() * (x[:, 0] - off) ** 2)
        assert controller.check(starts=[0]).ok == ok


def test_a_grid_that_solves_its_own_equations_may_still_fail():
    case = FIELD["1 Bryson–Denham"]()
    grid = GridDP(case.problem, 25).learn()
    report, (cost,) = grid.check(), real_runs(grid, case.starts)
    assert (grid.finished, grid.converged, report is grid.check()) == (True, False, True)
    assert (report.dt, *report.returns) == (case.problem.dt, pytest.approx(cost))
    assert f"costs {cost:.3g} from [0, 1]; a plan costs 3.86. Try more nodes" in str(report)
    assert "more sweeps will not help" in str(report)
    figure = report.plot()
    assert [len(panel.lines) for panel in figure.axes] == [2, 2, 2]
    assert figure.legends[0].texts[1].get_text() == "the best found costs 3.86"
    plt.close(figure)


def test_a_run_that_stops_short_of_the_target_is_named():
    problem = lq(
        cost=lambda x, u: np.ones(len(x)), target=lambda x: 0.8 - x[:, 0], discount_rate=0, dt=0.01
    )
    assert greedy_on(problem, lambda x: (x[:, 0] - 0.8) / 2).check().ok
    assert "target" in failures(greedy_on(problem, lambda x: -abs(x[:, 0] - 0.6) / 2).check())


def test_chatter_is_named_with_its_cost():
    assert "chatter" not in str(with_gain(lq(), 0.3).check(starts=[0.505]))
    assert "chatter" in failures(greedy_on(lq(), lambda x: -9 * abs(x[:, 0])).check(starts=[0.505]))


def test_so_is_chatter_that_costs_only_by_keeping_the_state_off_its_goal():
    """V is exact and u is free, but unless it is eased, each step jumps across the goal."""
    problem, value, *_ = CASES["two_goals"]()
    assert greedy_on(problem, value).check(starts=[0.89]).ok
    (blunt := greedy_on(problem, value)).survey.switches = False
    assert "chatter" in failures(blunt.check(starts=[0.89]))


def test_with_noise_rivals_find_a_poor_gain():
    problem = lq(diffusion=lambda x, u: 0.1 + 0 * x[..., None], states=[Interval(-1, 1, "open")])

    def own_value(gain):
        """It earns what it promises, so that only a rival can show the loss."""
        controller = with_gain(problem, gain)
        slope = controller.value_function
        controller.value_function = lambda x: (-cost_of(gain) * (x[:, 0] ** 2 + 0.02), slope(x)[1])
        return controller

    assert own_value(lq_gain()).check().ok
    assert failures(own_value(0.45).check()) == {"policy"}


@pytest.mark.accept
def test_at_a_fixed_viscosity_it_is_that_problem_that_is_judged():
    """The noise adds 2εP/ρ to the cost."""
    problem = lq(states=[Interval(-1, 1, "open")])
    for added, ok in ((0.08, True), (0, False)):
        controller = greedy_on(problem, lambda x, c=added: -lq_gain() * (x[:, 0] ** 2 + c))
        controller.viscosity = 0.02
        assert controller.check().ok == ok


@pytest.mark.accept
def test_so_an_agent_that_was_trained_at_one_converges():
    agent = HJBPINN(CASES["two_exits"]().problem, epsilon=0.1, seed=0).learn()
    assert agent.converged
    assert "ε is fixed at 0.1" in str(agent.check())


def test_the_verdict_is_kept_until_the_weights_change():
    agent = HJBPINN(lq(), seed=0).learn()
    assert agent.converged
    assert agent.check() is agent.check()
    agent.policy.raise_by(1)
    assert not agent.converged
