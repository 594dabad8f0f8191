"""The eikonal solver's time, error and memory, beside scikit-fmm and eikonalfm."""

import math
import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from baselines import signed_distance, travel_time
from ctrl_envs.common import Array
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job

GRIDS = {"1024²": (1024, 2), "128³": (128, 3)}
LARGER = {2: 3238, 3: 276}  # nodes on each axis that give ten times as many in all
MEDIA = ("uniform", "smooth", "maze", "fine maze", "random", "white noise")
# The shape, the spacings, and the decades that white noise spans.
AWKWARD = {
    "white noise over four decades": ((1024, 1024), (1, 1), 4),
    "white noise, spacings of 100 : 1": ((1024, 1024), (100, 1), 1),
    "white noise, three nodes wide": ((2**18, 3), (1, 1), 1),
    "white noise on a line": ((2**20,), (1,), 1),
}
OURS = "ours"

Solvers = dict[str, Callable[[], Array]]


def maze(n: int, d: int, pitch: int, rng: np.random.Generator) -> Array:
    """A depth-first maze, the most winding kind, with a room every `pitch` nodes."""
    rooms = n // pitch
    plan = np.zeros((2 * rooms,) * d, bool)  # rooms at even indices, and doors between them
    trail = [(0,) * d]
    plan[trail[0]] = True
    while trail:
        here = trail[-1]
        doors = [(k, s) for k in range(d) for s in (-1, 1) if 0 <= here[k] + 2 * s < 2 * rooms]
        for i in rng.permutation(len(doors)):
            k, side = doors[i]
            door, room = ((*here[:k], here[k] + m * side, *here[k + 1 :]) for m in (1, 2))
            if not plan[room]:
                plan[door] = plan[room] = True
                trail.append(room)
                break
        else:
            trail.pop()
    wall = max(pitch // 4, 1)
    cells = 2 * (np.arange(n) // pitch) + (np.arange(n) % pitch >= pitch - wall)
    return plan[np.ix_(*[cells] * d)].astype(float)


def axes(n: int, d: int) -> list[Array]:
    """Coordinates that span about [-1, 1], with the node n // 2 at the origin."""
    return list(np.ix_(*[(np.arange(n) - n // 2) * (2 / n)] * d))


def medium(name: str, n: int, d: int) -> Array:
    rng, shape = np.random.default_rng(0), (n,) * d
    if name.endswith("maze"):
        return maze(n, d, 2 if name == "fine maze" else 8, rng)
    if name == "random":
        field = gaussian_filter(rng.normal(size=shape), 4)
        return np.exp(0.5 * field / field.std())
    if name == "white noise":
        return rng.uniform(0.1, 1, shape)
    return np.ones(shape) * (2 + axes(n, d)[1] if name == "smooth" else 1)


def solvers(speed: Array, source: tuple[int, ...], h: float, order: int) -> Solvers:
    """The peers' inputs are prepared here, outside the timing."""
    import eikonalfm
    import skfmm

    phi = np.ones(speed.shape)
    phi[source] = 0
    masked = phi if speed.all() else np.ma.masked_array(phi, speed == 0)
    arguments = np.maximum(speed, 1e-12), source, (h,) * speed.ndim, order  # it can fail at 0
    offsets = np.ix_(*[np.arange(n) - c for n, c in zip(speed.shape, source, strict=True)])
    r = h * np.sqrt(sum(x**2 for x in offsets))
    return {
        OURS: partial(travel_time, speed, source, h, order=order),
        "scikit-fmm": partial(skfmm.travel_time, masked, speed, h, order=order),
        "eikonalfm": partial(eikonalfm.fast_marching, *arguments),
        "eikonalfm factored": lambda: r * eikonalfm.factored_fast_marching(*arguments),
    }


def reference(name: str, speed: Array) -> Array:
    """A closed form, or else eikonalfm at second order on a grid twice as fine."""
    n, d = len(speed), speed.ndim
    r2 = sum(x**2 for x in axes(n, d))
    if name in ("uniform", "smooth"):
        return np.sqrt(r2) if name == "uniform" else np.arccosh(1 + r2 / (4 * speed))
    if name == "fine maze":  # along corridors one node wide, first order is exact
        return solvers(speed, (n // 2,) * d, 2 / n, 1)["eikonalfm"]()
    slowness, i = 1 / np.maximum(speed, 1e-12), np.arange(2 * n - 1)
    for k in range(d):
        slowness = (slowness.take(i // 2, k) + slowness.take((i + 1) // 2, k)) / 2
    peer = "eikonalfm" if name == "maze" else "eikonalfm factored"
    return solvers(1 / slowness, (n,) * d, 1 / n, 2)[peer]()[(slice(None, None, 2),) * d]


def race(runners: Solvers, exact: Array, where: Array) -> dict[str, dict[str, float]]:
    """Each solver's CPU time and relative error. Ours and the fastest peer get the best of two."""
    seconds, errors = dict.fromkeys(runners, math.inf), {}

    def run(name: str) -> Array:
        began = time.process_time()
        result = runners[name]()
        seconds[name] = min(seconds[name], time.process_time() - began)
        return np.asarray(result)

    for name in runners:
        errors[name] = float(abs(run(name)[where] - exact[where]).sum() / abs(exact[where]).sum())
    for name in (OURS, least(seconds)):
        run(name)
    return {"seconds": seconds, "errors": errors}


def least(figures: dict[str, float]) -> str:
    """The peer with the smallest figure."""
    return min((name for name in figures if name != OURS), key=figures.__getitem__)


def compile_for(d: int) -> None:
    travel_time(np.ones((2,) * d), (0,) * d)


def against_peers(name: str, n: int, d: int) -> dict[str, Any]:
    import skfmm

    compile_for(d)
    h = 2 / n
    if name == "signed distance":
        r = np.sqrt(sum(x**2 for x in axes(n, d)))
        exact, phi, where = r - 0.5, r**2 - 0.25, r >= 0
        calls = {OURS: signed_distance, "scikit-fmm": skfmm.distance}
        entries: list[Solvers] = [
            {who: partial(call, phi, h, order=order) for who, call in calls.items()}
            for order in (1, 2)
        ]
    else:
        speed = medium(name, n, d)
        exact, where = reference(name, speed), speed > 0
        entries = [solvers(speed, (n // 2,) * d, h, order) for order in (1, 2)]
    return {"orders": [race(runners, exact, where) for runners in entries]}


def growth(name: str, n: int, d: int) -> dict[str, Any]:
    """The time on a grid with ten times the nodes, and the memory that a call allocates."""
    compile_for(d)
    seconds = []
    for nodes in (LARGER[d], n):
        speed = medium(name, nodes, d)
        solve = partial(travel_time, speed, (nodes // 2,) * d)
        seconds.append(min(timeit.repeat(solve, timer=time.process_time, repeat=2, number=1)))
    tracemalloc.start()
    solve()
    grids = tracemalloc.get_traced_memory()[1] / speed.nbytes
    return {"ratio": seconds[0] / seconds[1], "grids": grids}


def awkward(name: str) -> dict[str, float]:
    """At second order, beside eikonalfm."""
    import eikonalfm

    shape, spacing, decades = AWKWARD[name]
    compile_for(len(shape))
    speed = 10 ** np.random.default_rng(0).uniform(-decades, 0, shape)
    arguments = speed, tuple(n // 2 for n in shape), spacing
    runners: Solvers = {
        OURS: partial(travel_time, *arguments, order=2),
        "eikonalfm": partial(eikonalfm.fast_marching, *arguments, 2),
    }
    return race(runners, runners[OURS](), speed > 0)["seconds"]


def speed_row(grid: str, name: str, order: int, seconds: dict, errors: dict) -> dict[str, Any]:
    def error(value: float) -> str:
        return f"{value:.2e}" if value > 1e-10 else "exact"

    fastest, closest = least(seconds), least(errors)
    return {
        "grid": grid,
        "medium": name,
        "order": order,
        "ms": f"{1e3 * seconds[OURS]:.0f}",
        "fastest peer's ms": f"{1e3 * seconds[fastest]:.0f} ({fastest})",
        "times as fast": f"{seconds[fastest] / seconds[OURS]:.1f}",
        "error": error(errors[OURS]),
        "fastest peer's error": error(errors[fastest]),
        "least peer error": f"{error(errors[closest])} ({closest})",
    }


def main() -> None:
    options = command_line(__doc__).parse_args()

    def jobs(function: str, names: tuple[str, ...]) -> dict[tuple[str, str], Job]:
        target = f"experiments.speed.eikonal:{function}"
        return {
            (grid, name): Job(target, {"name": name, "n": n, "d": d})
            for grid, (n, d) in GRIDS.items()
            for name in names
        }

    races = jobs("against_peers", (*MEDIA, "signed distance"))
    rows = [
        speed_row(*case, order, **measured)
        for case, result in zip(races, results_of(list(races.values()), options), strict=True)
        for order, measured in enumerate(result["orders"], 1)
    ]
    write_table(
        options.out / "eikonal-speed.md", rows, "CPU time on one core, and mean error over mean T."
    )

    growths = jobs("growth", ("smooth", "random"))
    rows = [
        {
            "grid": grid,
            "medium": name,
            "time at ten times the nodes": f"× {result['ratio']:.1f}",
            "peak memory, in grids": f"{result['grids']:.1f}",
        }
        for (grid, name), result in zip(
            growths, results_of(list(growths.values()), options), strict=True
        )
    ]
    write_table(options.out / "eikonal-growth.md", rows, "travel_time with its defaults.")

    runs = [Job("experiments.speed.eikonal:awkward", {"name": name}) for name in AWKWARD]
    rows = [
        {
            "grid": " × ".join(map(str, AWKWARD[name][0])),
            "medium": name,
            "ms": f"{1e3 * seconds[OURS]:.0f}",
            "eikonalfm's ms": f"{1e3 * seconds['eikonalfm']:.0f}",
            "times as fast": f"{seconds['eikonalfm'] / seconds[OURS]:.2f}",
        }
        for name, seconds in zip(AWKWARD, results_of(runs, options), strict=True)
    ]
    write_table(options.out / "eikonal-awkward.md", rows, "Grids that suit sweeping badly.")


if __name__ == "__main__":
    main()
