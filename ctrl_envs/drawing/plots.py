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


def plot_trajectory(problem: Problem, t: Array, x: Array, u: Array) -> Figure:
    n, m = problem.domain.size - bool(problem.horizon), u.shape[1]
    figure, panels = _panels(n + m, math.ceil((n + m) / 6), (6.4, 1.6))
    for i, panel in enumerate(panels):
        if i < n:
            # An angle is unwrapped, or each turn would draw a stroke across the panel.
            panel.plot(t, np.unwrap(x[::-1, i])[::-1] if problem.domain.periodic[i] else x[:, i])
        else:
            panel.step(t, u[:, i - n], "C1", where="post")
        panel.set_ylabel([*problem.names[:n], *problem.control_names][i], parse_math=False)
        panel.grid(alpha=0.25)
    figure.supxlabel("time", fontsize="medium")
    return figure


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
