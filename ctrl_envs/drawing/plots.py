"""The pictures that users ask for. They are pyplot's figures, so `plt.show()` shows them."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import Problem

from .maps import Slice


def plot_maps(policy: Policy, axes: Any, through: Any) -> Figure:
    grid = Slice(policy, axes, through)
    count = len(fields := grid.fields())
    figure, panels = _panels(count, 2 if count == 4 else 3, (4.4, 3.6))
    for panel, field in zip(panels, fields.values(), strict=True):
        grid.draw(panel, field)
    return figure


def plot_trajectories(problem: Problem, runs: dict[str, tuple[Array, Array, Array]]) -> Figure:
    """Each has its times, states and controls. If there are several, a legend names them."""
    n, m = problem.domain.size - bool(problem.horizon), problem.control_set.size
    figure, panels = _panels(n + m, math.ceil((n + m) / 6), (6.4, 1.6))
    for i, panel in enumerate(panels):
        for k, (t, x, u) in enumerate(runs.values()):
            colour = f"C{k if len(runs) > 1 else int(i >= n)}"
            if i >= n:
                panel.step(t, u[:, i - n], colour, where="post", alpha=0.8 if k else 1)
            else:  # an angle is unwrapped, or each turn would draw a stroke across the panel
                turns = problem.domain.periodic[i]
                panel.plot(t, np.unwrap(x[::-1, i])[::-1] if turns else x[:, i], colour)
        panel.set_ylabel([*problem.names[:n], *problem.control_names][i], parse_math=False)
        panel.grid(alpha=0.25)
    figure.supxlabel("time", fontsize="medium")
    if len(runs) > 1:
        figure.legend(panels[0].lines, runs, loc="outside upper center", ncols=2, frameon=False)
    return figure


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
