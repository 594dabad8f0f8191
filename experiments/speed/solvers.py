"""Algorithm 1 and the classical solvers: a small and a large case from each one's own benchmark."""

from functools import partial

from baselines import GridDP
from experiments.speed import eikonal, grid, mdp, update
from experiments.speed.table import Row
from experiments.speed.timing import compare


def collocation(task: str) -> list[Row]:
    versions, count = update.versions(task), 5
    ours, theirs = (partial(versions[name], count) for name in ("ours", "DeepXDE"))
    return compare("Algorithm 1", f"{task}, {count} updates", ours, {"DeepXDE": theirs})


def grid_rows(nodes: int) -> list[Row]:
    def ours() -> GridDP:
        return GridDP(grid.PENDULUM, nodes, tolerance=grid.TOLERANCE).learn()

    theirs = grid.value_iteration(nodes, max(grid.TIME_STEPS))  # its fastest
    return compare("GridDP", f"pendulum, {nodes}²", ours, {"Drake": theirs})


def eikonal_rows(n: int) -> list[Row]:
    speed = eikonal.medium("smooth", n, 2)
    peers = eikonal.solvers(speed, (n // 2,) * 2, 2 / n, order=2)
    return compare("travel_time", f"smooth medium, {n}²", peers.pop(eikonal.OURS), peers)


def mdp_rows(model: str, states: int) -> list[Row]:
    result = mdp.race(model, states)
    ours, theirs = (result[side]["ms"] / 1e3 for side in ("ours", "theirs"))
    peaks = result["ours"]["mb"], result["theirs"]["mb"]
    given, peer = f"{model.replace('_', ' ')}, {states:,} states", f"QuantEcon, {result['method']}"
    return [Row("solve_mdp", given, ours, peer, theirs, peak_mb=peaks)]


def measure() -> dict[str, list[Row]]:
    # The MDPs come first because they fork, which is safe only before other solvers start threads.
    rows = mdp_rows("random_dense", 30) + mdp_rows("savings", 10**5)
    rows += grid_rows(40) + grid_rows(200) + eikonal_rows(64) + eikonal_rows(1024)
    return {"rows": rows + [row for task in update.TASKS for row in collocation(task)]}
