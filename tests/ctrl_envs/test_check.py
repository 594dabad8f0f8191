"""`check` passes exact solutions, and fails the wrong ones whose residual is zero too."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from baselines import GridDP
from ctrl_envs import Interval
from experiments.problems import CASES, textbook
from experiments.problems.awkward import slow_lq
from experiments.problems.case import lqr
from pinn_agent import HJBPINN
from tests.ctrl_envs.test_control import greedy_on
from tests.support import line, lq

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
    return {finding.name for finding in report.findings if finding.ok is False}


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


def test_a_trap_that_earns_what_it_promises_is_caught_by_a_detour():
    assert failures(greedy_on(CASES["two_exits"]().problem, TRAPS[1][1]).check()) == {"policy"}


@pytest.mark.parametrize(
    "name", ["two_exits", "binding_wall", "ring", "weak_control", "rocket_car"]
)
def test_an_untrained_agent_fails(name):
    problem = CASES[name]().problem
    starts = problem.sample_starts(np.random.default_rng(0), 8)
    assert not HJBPINN(problem, seed=0).check(starts=starts).ok


def test_the_trained_pendulum_passes_at_twice_the_tolerance(pendulum):
    """Its errors are so near the default limits that some seeds pass those and some do not."""
    assert (report := pendulum.check(GridDP("Pendulum-CT-v0").learn(), tolerance=0.06)).ok, report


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


def test_a_high_gain_is_stable_at_a_coarse_interval():
    """Following ∇V would multiply x by -4 in each step."""
    problem, value, *_ = lqr([[0]], [[1]], 0.1, r=[[1e-4]], controls=[Interval(-20, 20)], dt=0.05)
    assert abs(greedy_on(problem, value).simulate([1], duration=1).x[-1]) < 1e-6


def test_plots(pendulum):
    maps, run = pendulum.plot(["ω", 0], through=[0, 0]), pendulum.simulate([3, 0], dt=0.02).plot()
    assert [panel.get_title() for panel in maps.axes[:3]] == ["value", "u[0]", "residual"]
    assert (maps.axes[0].get_xlabel(), maps.axes[0].get_xlim()[1]) == (
        "ω",
        pytest.approx(10, abs=0.1),
    )
    assert [panel.get_ylabel() for panel in run.axes] == ["θ", "ω", "u[0]"]
    assert pendulum.plot("θ", [0, 1]).axes[0].get_title() == "value at ω = 1"
    greedy_on(line(names=[r"$\oops{$"]), lambda x: x[:, 0]).plot().canvas.draw()
    for axes in ([0, 0], [0, 2], ["speed"], []):
        with pytest.raises(ValueError, match="axes must be"):
            pendulum.plot(axes)
    plt.close("all")


def test_a_control_has_its_own_range_and_one_name():
    problem = line(
        dynamics=lambda x, u: np.hstack([(u - 300) / 30, -x[:, 1:]]),
        reward=lambda x, u: -((u - 300) ** 2) / 900,
        states=[Interval(-1, 1)] * 2,
        controls=[Interval(270, 330)],
        control_names=["$T_c"],
    )
    controller = greedy_on(problem, lambda x: -(x[:, 0] ** 2))
    panel, run = controller.plot().axes[1], controller.simulate([0.5, 0], 0.1).plot()
    assert panel.collections[0].get_clim() == (270, 330)
    assert panel.get_title() == run.axes[-1].get_ylabel() == "$T_c"
    with pytest.raises(ValueError, match="control_names must name all 1"):
        problem.replace(control_names=["a", "b"])
    plt.close("all")


def test_doomed_states_do_not_flatten_the_value_map():
    def value(x):
        return -(x**2).sum(1) - 1e4 * np.maximum(x[:, 0] - 0.3, 0)

    problem = lq(
        dynamics=lambda x, u: x + u, cost=lambda x, u: (x**2).sum(1), states=[Interval(-1, 1)] * 2
    )
    low, high = greedy_on(problem, value).plot().axes[0].collections[0].get_clim()
    assert low == pytest.approx(0, abs=0.01)
    assert 1.9 < high < 5
    plt.close("all")
