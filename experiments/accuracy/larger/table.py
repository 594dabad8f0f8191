"""One variant's rows of the table, and the targets that the neural solver missed on it."""

from typing import Any

import numpy as np

from experiments.problems.larger import shortfall

OURS, OPTIMUM, LQR, PPO = "HJBPINN", "trajectory optimisation", "saturated LQR", "PPO"
SECONDS, LEAST_ARRIVED, MOST_SHORTFALL = 300, 0.95, 0.05
OVERRUN = 1.05  # `learn` finishes the round that its time limit falls in

# By method and seed, which is None for a peer. A failed run's result is empty.
Results = dict[tuple[str, int | None], dict[str, Any]]


def missed(results: Results, seed: int | None, top: float) -> list[str]:
    if not (ours := results[OURS, seed]):
        return ["failed"]
    gap = shortfall(ours["returns"], results[OPTIMUM, None]["returns"], top)
    met = {
        "time": ours["seconds"] <= OVERRUN * SECONDS,
        "goal": np.mean(ours["arrived"]) >= LEAST_ARRIVED,
        "shortfall": gap <= MOST_SHORTFALL,
    }
    for name, peer in (("LQR", results[LQR, None]), ("PPO", results[PPO, None])):
        met[f"beat {name}"] = bool(peer) and np.mean(ours["returns"]) > np.mean(peer["returns"])
    return [target for target, ok in met.items() if not ok]


def rows(name: str, results: Results, top: float) -> list[dict[str, str]]:
    optimum = results[OPTIMUM, None]["returns"]

    def row(method: str, seed: int | None) -> dict[str, str]:
        figures = ["FAILED", "", "", ""]
        if result := results[method, seed]:
            seconds, returns = result["seconds"], result["returns"]
            figures = [
                f"{seconds / len(returns):.2f} a start" if method == OPTIMUM else f"{seconds:.1f}",
                f"{np.mean(result['arrived']):.0%}",
                f"{np.mean(returns):.4f}",
                f"{shortfall(returns, optimum, top):.1%}",
            ]
        columns = "seconds", "at the goal", "discounted return", "shortfall"
        verdict = ", ".join(missed(results, seed, top)) or "none" if method == OURS else ""
        return {
            "task": name.replace(":", ", "),
            "method": method if seed is None else f"{method}, seed {seed}",
            **dict(zip(columns, figures, strict=True)),
            "targets missed": verdict,
        }

    return [row(*key) for key in results]
