"""Algorithm 1 and the classical solvers: a small and a large case from each one's own benchmark."""

from functools import partial

from baselines import GridDP
from experiments import eikonal_speed, grid_speed, mdp_speed, update_speed
from experiments.bench.table import Row
from experiments.bench.timing import compare


def collocation(task: str) -> list[Row]:
    versions, count = update_speed.versions(task), 5
    ours, theirs = (partial(versions[name], count) for name in ("ours", "DeepXDE"))
    return compare("Algorithm 1", f"{task}, {count} updates", ours, {"DeepXDE": theirs})


def grid(nodes: int) -> list[Row]:
    def ours() -> GridDP:
        return GridDP(grid_speed.PENDULUM, nodes, tolerance=grid_speed.TOLERANCE).learn()

    theirs = grid_speed.value_iteration(nodes, max(grid_speed.TIME_STEPS))  # its fastest
    return compare("GridDP", f"pendulum, {nodes}²", ours, {"Drake": theirs})


def eikonal(n: int) -> list[Row]:
    speed = eikonal_speed.medium("smooth", n, 2)
    peers = eikonal_speed.solvers(speed, (n // 2,) * 2, 2 / n, order=2)
    return compare("travel_time", f"smooth medium, {n}²", peers.pop(eikonal_speed.OURS), peers)


def mdp(model: str, states: int) -> list[Row]:
    result = mdp_speed.race(model, states)
    ours, theirs = (result[side]["ms"] / 1e3 for side in ("ours", "theirs"))
    peaks = result["ours"]["mb"], result["theirs"]["mb"]
    given, peer = f"{model.replace('_', ' ')}, {states:,} states", f"QuantEcon, {result['method']}"
    return [Row("solve_mdp", given, ours, peer, theirs, peak_mb=peaks)]


def measure() -> dict[str, list[Row]]:
    # The MDPs come first because they fork, which is safe only before other solvers start threads.
    rows = mdp("random_dense", 30) + mdp("savings", 10**5)
    rows += grid(40) + grid(200) + eikonal(64) + eikonal(1024)
    return {"rows": rows + [row for task in update_speed.TASKS for row in collocation(task)]}
