"""solve_mdp beside the fastest method of QuantEcon's DiscreteDP, at the same guaranteed error."""

import math
import multiprocessing
import signal
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from baselines.mdp import read_env, solve_mdp
from ctrl_envs.common import Array
from ctrl_envs.envs.gridworld import Gridworld
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job

MDP = tuple[Any, Array, float]

TOLERANCE, ROUNDS = 1e-6, 3
# QuantEcon's linear programming takes no sparse matrices.
PEERS: dict[str, dict[str, Any]] = {
    **{f"MPI, k = {k}": {"method": "mpi", "k": k} for k in (5, 10, 2, 20, 0, 40)},
    "VI": {"method": "vi"},
    "PI": {"method": "pi"},
}


def gridworld(states: int) -> MDP:
    return *read_env(Gridworld(n=math.isqrt(states), d=2)), 0.9


def random_sparse(states: int) -> MDP:
    """Each of 4 actions leads to 5 states drawn at random."""
    rng = np.random.default_rng(0)
    transitions = [
        _matrix(rng.integers(states, size=(states, 5)), rng.dirichlet(np.ones(5), states))
        for _ in range(4)
    ]
    return transitions, rng.random((states, 4)), 0.99


def savings(states: int) -> MDP:
    """A household with log utility and 5 persistent incomes picks one of 10 levels of spending."""
    wealth, incomes = np.linspace(0, 20, states // 5), np.exp(np.linspace(-0.6, 0.6, 5))
    w, y = np.divmod(np.arange(states), 5)
    next_y = np.clip(y[:, None] + [-1, 0, 1], 0, 4)
    transitions, rewards = [], []
    for spending in np.linspace(0.4, 2.2, 10):
        next_w = np.rint((1.03 * wealth[w] + incomes[y] - spending) / wealth[1]).astype(int)
        after = 5 * next_w.clip(0, len(wealth) - 1)[:, None] + next_y
        transitions.append(_matrix(after, np.array([0.1, 0.8, 0.1])))
        rewards.append(np.where(next_w >= 0, np.log(spending), -np.inf))  # no borrowing
    return transitions, np.stack(rewards, 1), 0.96


def random_dense(states: int) -> MDP:
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(states), (10, states)), rng.random((states, 10)), 0.99


MODELS = {model.__name__: model for model in (gridworld, random_sparse, savings, random_dense)}
CASES = [
    ("gridworld", 10**6),
    ("savings", 10**6),
    ("random_sparse", 10**6),
    ("random_dense", 1000),
    ("random_dense", 30),
]


def _matrix(after: Array, p: Array) -> Any:
    states, count = after.shape
    starts = np.arange(0, after.size + 1, count, dtype=np.int32)
    parts = np.broadcast_to(p, after.shape).flatten(), after.astype(np.int32).ravel(), starts
    matrix = sparse.csr_array(parts, shape=(states, states))
    matrix.sum_duplicates()
    return matrix


def _peer(transitions: Any, rewards: Array, discount: float) -> Any:
    """In the layout that suits it best: sorted by state, and without the forbidden actions."""
    from quantecon.markov import DiscreteDP

    if isinstance(transitions, np.ndarray):
        return DiscreteDP(rewards, transitions.swapaxes(0, 1).copy(), discount)
    s, a = np.nonzero(rewards > -np.inf)
    stacked = sparse.vstack(transitions, "csr")
    return DiscreteDP(rewards[s, a], stacked[a * len(rewards) + s], discount, s, a)


def _seconds(solve: Callable[[], Any]) -> float:
    """Processor time for a call, averaged over many if it is short."""
    began, calls = time.process_time(), 0
    while (spent := time.process_time() - began) < 0.1:
        solve()
        calls += 1
    return spent / calls


def _capped(solve: Callable[[], Any], cap: float) -> float:
    """`_seconds`, or infinity past the cap. Only ending its process stops a factorisation."""
    context = multiprocessing.get_context("fork")
    seconds = context.Value("d", math.inf, lock=False)

    def attempt() -> None:
        signal.setitimer(signal.ITIMER_PROF, cap)
        seconds.value = _seconds(solve)

    process = context.Process(target=attempt)
    process.start()
    process.join()
    return float(seconds.value)


def _bytes(data: Any) -> int:
    if isinstance(data, list):
        return sum(map(_bytes, data))
    if sparse.issparse(data):
        return _bytes([data.data, data.indices, data.indptr])
    return getattr(data, "nbytes", 0)


def race(model: str, states: int) -> dict[str, Any]:
    mdp = MODELS[model](states)
    peer = _peer(*mdp)
    # QuantEcon's values are within half of its epsilon.
    theirs = partial(peer.solve, epsilon=2 * TOLERANCE, max_iter=10**6)
    ours = partial(solve_mdp, *mdp, tolerance=TOLERANCE)
    exact = theirs("mpi", v_init=ours().values, epsilon=1e-10).v  # this compiles both, too
    trials: dict[str, float] = {}
    for name, options in PEERS.items():
        cap = min([60, *(1.1 * seconds + 0.5 for seconds in trials.values())])
        trials[name] = _capped(partial(theirs, **options), cap)
    ranked = sorted(trials, key=trials.__getitem__)
    finalists = [name for name in ranked[:2] if trials[name] < 1.25 * trials[ranked[0]]]
    solvers = {name: partial(theirs, **PEERS[name]) for name in finalists} | {"ours": ours}
    times = trials | {"ours": math.inf}
    for _ in range(ROUNDS):  # in turn, so that a busy spell falls on all alike
        for name, solve in solvers.items():
            times[name] = min(times[name], _seconds(solve))
    best = min(finalists, key=times.__getitem__)

    def measure(name: str, field: str, inputs: list[Any]) -> dict[str, float]:
        tracemalloc.start()
        values = getattr(solvers[name](), field)
        peak = tracemalloc.get_traced_memory()[1] + _bytes(inputs)
        tracemalloc.stop()
        return {"ms": 1e3 * times[name], "error": abs(values - exact).max(), "mb": peak / 1e6}

    return {
        "actions": mdp[1].shape[1],
        "discount": mdp[2],
        "method": best,
        "ours": measure("ours", "values", list(mdp)),
        "theirs": measure(best, "v", list(vars(peer).values())),
    }


def main() -> None:
    options = command_line(__doc__).parse_args()
    options.cores = options.cores or 1  # jobs side by side would compete for memory bandwidth
    jobs = [Job("experiments.speed.mdp:race", {"model": m, "states": n}) for m, n in CASES]

    def pair(result: dict[str, Any], key: str, style: str) -> str:
        return " / ".join(format(result[side][key], style) for side in ("ours", "theirs"))

    rows = [
        {
            "MDP": model.replace("_", " "),
            "S × A": f"{states:,} × {result['actions']}",
            "γ": result["discount"],
            "QuantEcon's best": result["method"],
            "ms": pair(result, "ms", ",.2f" if states < 100 else ",.0f"),
            "times as fast": f"{result['theirs']['ms'] / result['ours']['ms']:.1f}",
            "error": pair(result, "error", ".0e"),
            "peak MB": pair(result, "mb", ".1f" if states < 100 else ".0f"),
        }
        for (model, states), result in zip(CASES, results_of(jobs, options), strict=True)
    ]
    caption = f"Tolerance {TOLERANCE:g}, one core. Each pair is solve_mdp / QuantEcon."
    write_table(options.out / "mdp-speed.md", rows, caption)


if __name__ == "__main__":
    main()
