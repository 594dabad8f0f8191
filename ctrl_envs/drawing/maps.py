"""Maps of a controller's value, control and residual over two axes of the state."""

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from ctrl_envs.control.controller import GreedyController
from ctrl_envs.model.checks import Array

POINTS = 96


def maps(controller: GreedyController, through: Array) -> dict[str, Figure]:
    """A figure for each quantity, on the first two axes, with the others held at `through`."""
    problem = controller.problem
    domain, names = problem.domain, problem.names
    ticks = np.linspace(domain.low, domain.high, POINTS).T[:2]
    x = np.tile(through, (POINTS ** len(ticks), 1))
    x[:, :2] = np.stack(np.meshgrid(*ticks), -1).reshape(-1, len(ticks))
    held = [f"{names[i]} = {round(through[i], 2) + 0:g}" for i in range(2, domain.size)]
    where = f" at {', '.join(held)}" if held else ""
    u = controller.control(x)
    fields = {"value": controller.value(x), "residual": controller.residual(x)}
    fields |= {"control" + f"_{j}" * (u.shape[1] > 1): column for j, column in enumerate(u.T)}

    figures = {}
    for name, field in fields.items():
        figures[name] = figure = Figure((5.2, 4), layout="constrained")
        axes = figure.subplots()
        # Users' names are text, not TeX.
        axes.set_title(name + where, parse_math=False)
        axes.set_xlabel(names[0], parse_math=False)
        if domain.size == 1:
            axes.plot(ticks[0], field)
            continue
        axes.set_ylabel(names[1], parse_math=False)
        # The residual spikes on kinks and edges, which would wash out everything else.
        reach = float(np.quantile(abs(field), 0.98 if name == "residual" else 1)) or 1.0
        style: dict = {} if name == "value" else {"cmap": "RdBu_r", "norm": CenteredNorm(0, reach)}
        mesh = axes.pcolormesh(*ticks, field.reshape(POINTS, POINTS), **style)
        figure.colorbar(mesh, extend="both" if name == "residual" else "neither")
    return figures
