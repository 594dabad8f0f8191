"""Maps of a controller's value, controls and residual over two axes of the state."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctrl_envs.common import Array
from ctrl_envs.control import Policy

POINTS = 128


class Field(NamedTuple):
    title: str
    values: Array
    limits: tuple[float, float]
    colours: str = "viridis"


class Slice:
    """A grid over one or two axes of the region, with the others held at `through`.

    By default it shows the first two, through the reward's peak.
    """

    def __init__(self, policy: Policy, axes: Any = None, through: Any = None) -> None:
        self.policy, names, domain = policy, policy.problem.names, policy.problem.domain
        n = domain.size
        given = range(min(n, 2)) if axes is None else np.atleast_1d(np.array(axes, object))
        self.axes = [names.index(axis) if axis in names else axis for axis in given]
        if len(set(self.axes) & set(range(n))) != len(self.axes) or len(self.axes) not in (1, 2):
            raise ValueError(f"axes must be one or two of {names}, or their indices; got {axes!r}")
        point = policy.survey.peaks[0] if through is None else domain.as_starts(through)[0]
        self.ticks = np.linspace(domain.region[0], domain.region[1], POINTS).T[self.axes]
        self.x = np.tile(point, (POINTS ** len(self.axes), 1))
        self.x[:, self.axes] = np.stack(np.meshgrid(*self.ticks), -1).reshape(len(self.x), -1)
        shown = np.where(abs(point) < 1e-3 * domain.half, 0, point)
        held = [f"{names[i]} = {shown[i]:.3g}" for i in range(n) if i not in self.axes]
        self.where = f" at {', '.join(held)}" if held else ""

    def fields(self) -> dict[str, Field]:
        """By their tags in TensorBoard."""
        policy, problem = self.policy, self.policy.problem
        rows = [
            np.column_stack([policy.value_at(x), policy.residual_at(x), policy.act(x, problem.dt)])
            for x in np.array_split(self.x, len(self.x) // POINTS)
        ]
        hidden = problem.obstacle(self.x) < 0 if problem.obstacle else np.array(False)
        v, residual, *u = np.where(hidden, np.nan, np.concatenate(rows).T)
        # What walls cost doomed states would wash out all else, as would the residual's spikes.
        safe = v[v >= np.nanmax(v) - problem.scales.span]
        lower, upper = np.quantile(safe, [0.25, 0.75])
        lowest = max(safe.min(), lower - 3 * (upper - lower) if upper > lower else -np.inf)
        low, high = sorted(problem.sign * np.array([lowest, safe.max()]))
        fields = {"value": Field("value", problem.sign * v, (low, high))}
        for j, (name, column) in enumerate(zip(problem.control_names, u, strict=True)):
            tag = "control" + f"_{j}" * (len(u) > 1)
            signed = problem.control_set.low[j] < 0 < problem.control_set.high[j]
            span = problem.control_set.low[j], problem.control_set.high[j]
            fields[tag] = _about_zero(name, column, 1) if signed else Field(name, column, span)
        return fields | {"residual": _about_zero("residual", problem.sign * residual, 0.98)}

    def draw(self, panel: Axes, field: Field) -> None:
        names, (title, values, (low, high), colours) = self.policy.problem.names, field
        # Users' names are text, not TeX.
        panel.set_title(title + self.where, parse_math=False)
        panel.set_xlabel(names[self.axes[0]], parse_math=False)
        clipped = np.nanmin(values) < low or np.nanmax(values) > high
        if len(self.axes) == 1:
            panel.plot(self.ticks[0], values)
            if clipped:
                panel.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
            return
        panel.set_ylabel(names[self.axes[1]], parse_math=False)
        values = values.reshape(POINTS, POINTS)
        mesh = panel.pcolormesh(*self.ticks, values, vmin=low, vmax=high, cmap=colours)
        panel.figure.colorbar(mesh, extend="both" if clipped else "neither")


def _about_zero(title: str, values: Array, share: float) -> Field:
    reach = float(np.nanquantile(abs(values), share)) or 1.0
    return Field(title, values, (-reach, reach), "RdBu_r")


def maps(policy: Policy) -> dict[str, Figure]:
    """A figure for each quantity, none of them known to pyplot."""
    grid, figures = Slice(policy), {}
    for tag, field in grid.fields().items():
        figures[tag] = Figure((5.2, 4), layout="constrained")
        grid.draw(figures[tag].subplots(), field)
    return figures
