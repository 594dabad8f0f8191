"""Gymnasium's own Pendulum-v1 and MountainCarContinuous-v0, beside stable-baselines3's SAC."""

import itertools
import math
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from stable_baselines3 import SAC

from examples.gymnasium_envs import ENVS, play, score
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job
from pinn_agent import HJBPINN

# The RL Zoo's score for SAC, its budget in steps, and its tuned settings.
ZOO: dict[str, tuple[float, int, dict[str, Any]]] = {
    "Pendulum-v1": (-157, 20_000, {"learning_rate": 1e-3}),
    "MountainCarContinuous-v0": (
        94.7,
        50_000,
        {
            "buffer_size": 50_000,
            "batch_size": 512,
            "ent_coef": 0.1,
            "train_freq": 32,
            "gradient_steps": 32,
            "gamma": 0.9999,
            "tau": 0.01,
            "learning_starts": 0,
            "use_sde": True,
            "policy_kwargs": {"log_std_init": -3.67, "net_arch": [64, 64]},
        },
    ),
}


class Race:
    """A callback that scores the agent every so often, off the clock, until it reaches the mark."""

    def __init__(self, mark: float, every: int) -> None:
        self.mark, self.every, self.calls, self.began = mark, every, 0, time.perf_counter()
        self.arrived: float | None = None
        self.score: Callable[[], float] = lambda: 0.0

    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def __call__(self, *_: Any) -> bool:
        self.calls += 1
        if self.arrived is None and self.calls % self.every == 0:
            now = self.seconds()
            self.arrived = now if self.score() >= self.mark else None
            self.began += self.seconds() - now
        return True


def ours(name: str, seed: int) -> dict[str, Any]:
    HJBPINN(ENVS[name][0])  # torch imports much of itself on first use
    race = Race(ZOO[name][0], 320)
    agent = HJBPINN(ENVS[name][0], seed=seed)
    race.score = lambda: score(name, agent)
    agent.learn(callback=race)
    return {"arrived": race.arrived, "seconds": race.seconds(), "score": race.score()}


def sac(name: str, seed: int) -> dict[str, Any]:
    """It stops as soon as it reaches the mark."""
    mark, steps, settings = ZOO[name]
    SAC("MlpPolicy", name, device="cpu", **settings)
    race = Race(mark, steps // 40)
    agent = SAC("MlpPolicy", name, seed=seed, device="cpu", **settings)
    race.score = lambda: play(name, lambda o: agent.predict(o, deterministic=True)[0])
    agent.learn(steps, lambda *_: race() and race.arrived is None)
    return {"arrived": race.arrived, "seconds": race.seconds(), "score": race.score()}


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--sac-seeds", type=int, default=1, help="each takes minutes (default: 1)")
    options = parser.parse_args()
    jobs = {
        (name, agent, seed): Job(f"experiments.speed.sac:{agent}", {"name": name, "seed": seed})
        for agent, name in itertools.product(("sac", "ours"), reversed(ZOO))
        for seed in range(options.sac_seeds if agent == "sac" else 5)
    }
    results = dict(zip(jobs, results_of(list(jobs.values()), options), strict=True))
    rows = []
    for name, (mark, *_) in ZOO.items():
        us, them = (
            [r for key, r in results.items() if key[:2] == (name, a)] for a in ("ours", "sac")
        )
        # A run of SAC that never arrives counts for the time that it took, and one of ours fails.
        peer, never = median(r["arrived"] or r["seconds"] for r in them), not them[0]["arrived"]
        reach, whole = (
            median(r["arrived"] or math.inf for r in us),
            median(r["seconds"] for r in us),
        )
        rows.append(
            {
                "env": name,
                "the Zoo's SAC": mark,
                "ours, seeds 0 to 4": ", ".join(f"{r['score']:.1f}" for r in us),
                "SAC to that score": f"{peer:.0f} s"
                + f" (not reached: it ended at {them[0]['score']:.1f})" * never,
                "ours to that score": f"{reach:.1f} s: {peer / reach:.0f}× as fast",
                "our whole learn()": f"{whole:.1f} s: {peer / whole:.1f}× as fast",
            }
        )
    write_table(
        options.out / "against-sac.md", rows, "100 episodes of each env; one core for each run."
    )


if __name__ == "__main__":
    main()
