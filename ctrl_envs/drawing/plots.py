"""The pictures that users ask for. They are pyplot's figures, so `plt.show()` shows them."""

import math
from typing import TYPE_CHECKING, Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from ctrl_envs.drawing.maps import Slice

if TYPE_CHECKING:
    from ctrl_envs.controller import GreedyController
    from ctrl_envs.scoring.rollout import Trajectory


def plot_maps(controller: "GreedyController", axes: Any, through: Any) -> Figure:
    grid = Slice(controller, axes, through)
    fields = grid.fields(controller)
    figure, panels = _panels(
        len(fields), min(len(fields), 3 if len(fields) != 4 else 2), (4.4, 3.6)
    )
    for panel, (name, field) in zip(panels, fields.items(), strict=True):
        grid.draw(panel, name, field)
    return figure


def plot_trajectory(run: "Trajectory") -> Figure:
    problem = run.problem
    n, m = problem.domain.size - bool(problem.horizon), run.u.shape[1]
    figure, panels = _panels(n + m, math.ceil((n + m) / 6), (6.4, 1.6))
    for i, panel in enumerate(panels):
        if i < n:
            # An angle is unwrapped, or each turn would draw a stroke across the panel.
            x = np.unwrap(run.x[::-1, i])[::-1] if problem.domain.periodic[i] else run.x[:, i]
            panel.plot(run.t, x)
        else:
            panel.step(run.t, run.u[:, i - n], "C1", where="post")
        panel.set_ylabel(problem.names[i] if i < n else f"u[{i - n}]", parse_math=False)
        panel.grid(alpha=0.25)
    figure.supxlabel("time", fontsize="medium")
    return figure


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
