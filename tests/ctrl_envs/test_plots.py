"""The pictures of an agent and of its runs."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from ctrl_envs import Interval
from tests.ctrl_envs.test_control import greedy_on
from tests.support import line, lq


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
