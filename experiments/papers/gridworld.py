"""Value spreading from the gridworld's corner, sweep by sweep: Tsiolis's figure 6."""

from pathlib import Path

from matplotlib.figure import Figure

from baselines.mdp import read_env, solve_mdp
from ctrl_envs.envs.gridworld import Gridworld
from experiments.runner.report import save_figure

SWEEPS, DISCOUNT = (1, 2, 3, 5, 10, 20), 0.9


def draw(folder: Path) -> None:
    env = Gridworld(n=10, d=2)
    # k sweeps of value iteration from zero give the value with k decisions left.
    after = solve_mdp(*read_env(env), DISCOUNT, horizon=max(SWEEPS)).values[::-1]
    figure = Figure((9, 5.6), layout="constrained")
    panels = figure.subplots(2, 3, sharex=True, sharey=True)
    for axes, sweeps in zip(panels.flat, SWEEPS, strict=True):
        image = axes.imshow(after[sweeps].reshape(env.shape), cmap="Blues", vmin=0)
        figure.colorbar(image, ax=axes, shrink=0.85)
        axes.set(title=f"after {sweeps} sweep{'s' * (sweeps > 1)}")
        axes.set(xticks=range(0, env.n, 3), yticks=range(0, env.n, 3))
        axes.tick_params(grid_linewidth=0)  # lines would run through the cells
    figure.suptitle(f"Value iteration on the {env.n} × {env.n} gridworld, γ = {DISCOUNT}")
    folder.mkdir(parents=True, exist_ok=True)
    save_figure(figure, folder / "gridworld.png")
