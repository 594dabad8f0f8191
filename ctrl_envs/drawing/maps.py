"""Maps of a controller's value, control and residual over two axes of the state."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from ctrl_envs.common.checks import Array

if TYPE_CHECKING:
    from ctrl_envs.controller import GreedyController

POINTS = 128


class Slice:
    """A grid over one or two axes of the region, with the others held at `through`.

    By default it shows the first two, through the reward's peak.
    """

    def __init__(
        self,
        controller: "GreedyController",
        axes: Sequence[int | str] | None = None,
        through: Any = None,
    ) -> None:
        problem = self.problem = controller.problem
        names, n = problem.names, problem.domain.size
        given = range(min(n, 2)) if axes is None else np.atleast_1d(np.array(axes, object))
        self.axes = [names.index(axis) if axis in names else axis for axis in given]
        if len(set(self.axes) & set(range(n))) != len(self.axes) or len(self.axes) not in (1, 2):
            raise ValueError(f"axes must be one or two of {names}, or their indices; got {axes!r}")
        point = (
            controller.survey.peaks[0] if through is None else problem.domain.as_starts(through)[0]
        )
        self.ticks = np.linspace(problem.domain.region[0], problem.domain.region[1], POINTS).T[
            self.axes
        ]
        self.x = np.tile(point, (POINTS ** len(self.axes), 1))
        self.x[:, self.axes] = np.stack(np.meshgrid(*self.ticks), -1).reshape(len(self.x), -1)
        shown = np.where(abs(point) < 1e-3 * problem.domain.half, 0, point)
        held = [f"{names[i]} = {shown[i]:.3g}" for i in range(n) if i not in self.axes]
        self.where = f" at {', '.join(held)}" if held else ""

    def fields(self, controller: "GreedyController") -> dict[str, Array]:
        u = controller.control(self.x)
        controls = {"control" + f"_{j}" * (u.shape[1] > 1): column for j, column in enumerate(u.T)}
        return {
            "value": controller.value(self.x),
            **controls,
            "residual": controller.residual(self.x),
        }

    def draw(self, panel: Axes, name: str, field: Array, **style: Any) -> None:
        names, obstacle = self.problem.names, self.problem.obstacle
        field = np.where(obstacle(self.x) < 0, np.nan, field) if obstacle else field
        # Users' names are text, not TeX.
        panel.set_title(name + self.where, parse_math=False)
        panel.set_xlabel(names[self.axes[0]], parse_math=False)
        if len(self.axes) == 1:
            panel.plot(self.ticks[0], field)
            return
        panel.set_ylabel(names[self.axes[1]], parse_math=False)
        extend = "neither"
        if not style and name == "value":
            # What walls cost doomed states would wash out everything else...
            low, quarter, upper, high = np.nanquantile(field, [0, 0.25, 0.75, 1])
            limits = (
                max(low, quarter - 5 * (upper - quarter)),
                min(high, upper + 5 * (upper - quarter)),
            )
            if limits != (low, high) and upper > quarter:
                style, extend = {"vmin": limits[0], "vmax": limits[1]}, "both"
        elif not style:
            # ...as would the residual's spikes on kinks and edges.
            share, extend = (0.98, "both") if name == "residual" else (1, extend)
            reach = float(np.nanquantile(abs(field), share)) or 1.0
            style = {"cmap": "RdBu_r", "norm": CenteredNorm(0, reach)}
        mesh = panel.pcolormesh(*self.ticks, field.reshape(POINTS, POINTS), **style)
        panel.figure.colorbar(mesh, extend=extend)


def maps(controller: "GreedyController") -> dict[str, Figure]:
    """A figure for each quantity, none of them known to pyplot."""
    grid, figures = Slice(controller), {}
    for name, field in grid.fields(controller).items():
        figures[name] = Figure((5.2, 4), layout="constrained")
        grid.draw(figures[name].subplots(), name, field)
    return figures
