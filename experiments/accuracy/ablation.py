"""What each part of the default method buys: train with it and without it, on the same seeds."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.problem import FiniteControls
from experiments.accuracy.field.jobs import SECONDS, real_runs
from experiments.problems import CASES, GROUPS
from experiments.problems.field import FIELD, number
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import build
from experiments.runner.worker import Job
from pinn_agent import Settings, Tuning

UNSOLVED = 4, 6, 10  # field cases whose excess is too large, or too wild, to show a difference
PROBLEMS = [name for name in FIELD if number(name) not in UNSOLVED]
PROBLEMS += [case.__name__ for group in ("textbook", "awkward") for case in GROUPS[group]]
CLEAR, SLIGHT_EXCESS, SLIGHT_ERROR = 2, 0.003, 0.0005  # a ratio of misses, and what is no miss
CAPTION = (
    "Pairs of runs, on the problems where the part acts. A miss is a field case's excess, or else "
    "the largest error in V away from kinks, as a share of its range. It is clearly larger if it "
    f"is {CLEAR} times the other, after adding {SLIGHT_EXCESS:.1%} or {SLIGHT_ERROR:.2%} to both."
)

Run = dict[str, Any]


class Part(NamedTuple):
    without: dict[str, Any]  # for `Tuning`
    acts: Callable[[Any], Any]  # whether it did, given the trainer after a default run


def _finite(trainer: Any) -> bool:
    return isinstance(trainer.problem.control_set, FiniteControls)


PARTS = {
    "rescaling": Part({"rescaling": 0}, bool),
    "levelling": Part({"relaxation": 0}, lambda t: not (t.problem.horizon or t.problem.target)),
    "narrowing": Part({"narrow": 1024}, lambda t: t.settings.width > t.tuning.narrow),
    "kicks": Part({"kick": 0}, bool),
    "births where V misjudges": Part({"doubting": 0}, bool),
    "births on approaches": Part({"approaching": 0}, lambda t: t.survey.riccati),
    "the late prior": Part({"late_prior": False}, lambda t: _finite(t) and t.network.prior),
    "the polish": Part({"polish": 0}, lambda t: t.validator.baseline),
    "the second attempt": Part({"attempts": 1}, lambda t: t.schedule.attempt),
    "stirring": Part({"stir": 0}, lambda t: not (_finite(t) or t.problem.diffusion)),
    "stalling": Part({"stall_speed": 0}, lambda t: not t.problem.diffusion),
}


def trial(name: str, seed: int, without: str = "") -> Run:
    case: Any = (FIELD | CASES)[name]()
    settings = {"seed": seed, "tuning": Tuning(**PARTS[without].without if without else {})}
    if without == "narrowing":  # which also halves the whole network's learning rate
        settings["learning_rate"] = Settings.learning_rate / 2
    agent, watch = build("HJBPINN", case.problem, settings)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the flag says it
        agent.learn(time_limit=SECONDS)
    run = {"seconds": watch.seconds(), "converged": agent.converged, "name": name}
    if name in FIELD:
        run["miss"] = float(np.nanmax(case.excess(real_runs(agent, case.starts))))
    else:
        run["miss"] = case.errors(agent)["smooth"]
    learned = len(agent._trainer.history) > 1  # and did not only confirm the prior
    return run | {
        "acted": [k for k, part in PARTS.items() if learned and part.acts(agent._trainer)]
    }


def row(part: str, pairs: list[tuple[Run, Run]]) -> dict[str, str]:
    """For some runs with the part, each beside the same run without it."""
    miss, passes, seconds = (
        np.array([[run[key] for run in pair] for pair in pairs]).T
        for key in ("miss", "converged", "seconds")
    )
    slight = [SLIGHT_EXCESS if run["name"] in FIELD else SLIGHT_ERROR for run, _ in pairs]
    ours, bare = miss.clip(min=0) + slight
    worst = (bare / ours).argmax()
    return {
        "part": part,
        "pairs": str(len(pairs)),
        "clearly helps": str((bare > CLEAR * ours).sum()),
        "clearly harms": str((ours > CLEAR * bare).sum()),
        "helps most on": pairs[worst][0]["name"],
        "its miss: with, without": ", ".join(f"{each:z.2%}" for each in miss[:, worst]),
        "converged: with, without": ", ".join(map(str, passes.sum(1))),
        "time over that without": f"{np.divide(*seconds.sum(1)):.2f}",
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(argv)

    def trials(calls: list[dict[str, Any]]) -> list[Run]:
        return results_of([Job("experiments.accuracy.ablation:trial", c) for c in calls], options)

    calls = [{"name": name, "seed": seed} for seed in range(options.seeds) for name in options.only]
    defaults, rows = [*zip(calls, trials(calls), strict=True)], []
    for part in options.parts:
        if some := [(call, run) for call, run in defaults if part in run["acted"]]:
            bare = trials([call | {"without": part} for call, _ in some])
            rows.append(row(part, [*zip((run for _, run in some), bare, strict=True)]))
    if not rows:
        parser.error("none of these parts acts on these problems")
    write_table(options.out / "ablation-of-parts.md", rows, CAPTION)


if __name__ == "__main__":
    main()
