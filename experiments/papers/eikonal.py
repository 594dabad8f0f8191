"""The second paper's figures 4 and 5: the distance to the unit circle, and its convergence."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from baselines import signed_distance
from baselines.eikonal.grid import lay_out
from baselines.eikonal.sweeping import solve
from ctrl_envs.common import Array
from experiments.runner.report import save_figure

SIZES = (16, 32, 64, 128, 256, 512, 1024)


def radii(n: int) -> tuple[Array, float]:
    """|x| on n × n nodes over [-3, 3]², and their spacing."""
    x, h = np.linspace(-3, 3, n, retstep=True)
    return np.hypot(x[:, None], x), float(h)


def as_in_the_paper(n: int) -> Array:
    """First-order sweeping, from the exact signed distance wherever that is at most 0.01."""
    r, h = radii(n)
    free = r - 1 > 0.01
    distance = np.where(free, np.inf, r - 1)
    grid = lay_out(r.shape, (h, h), (False, False))
    solve(distance, np.ones(r.shape), free, grid, order=1, factored=False)
    return distance


def circle() -> Figure:
    n = SIZES[-1]
    x, distance = np.linspace(-3, 3, n), as_in_the_paper(n)
    figure = Figure((9.6, 4.2), layout="constrained")
    figure.suptitle(f"Signed distance to the unit circle, {n} × {n} nodes")
    surface = figure.add_subplot(121, projection="3d")
    surface.plot_surface(*np.meshgrid(x, x), distance.T, cmap="viridis", rcount=90, ccount=90)
    surface.set(xlabel="x", ylabel="y", zlabel="distance")
    levels = figure.add_subplot(122, aspect="equal", xlabel="x", ylabel="y")
    levels.clabel(levels.contour(x, x, distance.T, np.arange(-0.5, 3.1, 0.5)), fmt="%g")
    return figure


def convergence() -> Figure:
    errors = []
    for n in SIZES:
        r, h = radii(n)
        ours = abs(signed_distance(r**2 - 1, h) - (r - 1))
        errors.append([abs(as_in_the_paper(n) - (r - 1)).max(), ours.max(), ours[r > 1].max()])
    paper, everywhere, outside = np.transpose(errors)
    spacings = 6 / (np.array(SIZES) - 1)
    figure = Figure((6.4, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.loglog(SIZES, spacings * np.log(1 / spacings), "g:", label="h log(1/h), the paper's bound")
    axes.loglog(SIZES, paper, "o-", label="the paper's scheme, given the inside")
    axes.loglog(SIZES, everywhere, "s--", label="signed_distance, with the kink at the centre")
    axes.loglog(SIZES, outside, "s-", color="C1", label="signed_distance, outside the circle")
    axes.set(xlabel="nodes on each axis", ylabel="largest error", title="Distance to the circle")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.minorticks_off()
    axes.legend(loc="lower left")
    return figure


def draw(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_figure(circle(), folder / "eikonal-circle.png")
    save_figure(convergence(), folder / "eikonal-convergence.png")
