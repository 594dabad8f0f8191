"""The numerical paper's figures 1 and 2: the rocket car's value and its switching curve."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from baselines import GridDP
from experiments.problems.timed import rocket_car
from experiments.runner.report import save_figure
from pinn_agent import HJBPINN


def draw(folder: Path) -> None:
    case, ticks = rocket_car(), np.linspace(-1, 1, 161)
    x = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)
    fields = {"exact": (case.value(x), -np.sign(x[:, 0] + x[:, 1] * abs(x[:, 1]) / 2))}
    for agent in (GridDP(case.problem).learn(), HJBPINN(case.problem, seed=0).learn()):
        fields[type(agent).__name__] = agent.value(x), agent.control(x)
    figure = Figure((11.5, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for (top, bottom), (name, (v, u)) in zip(panels.T, fields.items(), strict=True):
        levels = np.linspace(-3.5, 0, 15)
        values = top.contourf(ticks, ticks, v.reshape(len(ticks), -1), levels, extend="both")
        controls = bottom.pcolormesh(
            ticks, ticks, u.reshape(len(ticks), -1), cmap="RdBu_r", vmin=-1.6, vmax=1.6
        )
        bottom.plot(-ticks * abs(ticks) / 2, ticks, "k--", label="the exact switching curve")
        top.set(title=f"{name}: minus the time")
        bottom.set(title=f"{name}: thrust", xlabel="position")
    for panel in panels[:, 0]:
        panel.set(ylabel="speed")
    panels[1, 0].legend(loc="lower left")
    figure.colorbar(values, ax=panels[0])
    figure.colorbar(controls, ax=panels[1], ticks=[-1, 0, 1])
    save_figure(figure, folder / "rocket-car.png", grid=False)
