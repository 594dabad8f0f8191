"""What each part of the method buys: default runs, each beside the same run without that part."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs import evaluate
from ctrl_envs.problem import FiniteControls
from experiments.accuracy.field.jobs import real_runs
from experiments.accuracy.larger import optimum
from experiments.problems import CASES, GROUPS, larger
from experiments.problems.field import FIELD, number
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import EPISODES, STARTS_SEED
from experiments.runner.worker import Job
from pinn_agent import HJBPINN, Tuning

CHOSEN = {*range(1, 18)} - {4, 6, 10}  # these three vary too wildly with the seed to show a change
# The first release's median scores. The pendulum is a field case.
TASKS = {"CartPole-CT-v0": 5000, "CartPoleSwingUp-CT-v0": 3161, "Acrobot-CT-v0": 4269}
PROBLEMS = [*TASKS, *(name for name in FIELD if number(name) in CHOSEN)]
PROBLEMS += [case.__name__ for group in ("textbook", "awkward") for case in GROUPS[group]]
CLEAR, SLIGHT_EXCESS, SLIGHT_ERROR = 2, 0.003, 0.0005  # a ratio of misses, and what is no miss
CAPTION = (
    "Pairs of runs, on the problems where the part acts. A field case's miss is its run's excess, "
    "or V's distance from that run if that is more. A task's is its shortfall from the first "
    "release's score, and a larger task's from trajectory optimisation. A closed form's is V's "
    "largest error away from kinks, as a share of its range. A miss is clearly larger if it is "
    f"{CLEAR} times the other, after adding {SLIGHT_EXCESS:.1%} to both, or for a closed form "
    f"{SLIGHT_ERROR:.2%}."
)

Run = dict[str, Any]


class Part(NamedTuple):
    without: dict[str, Any]  # for `Tuning`
    acts: Callable[[Any], Any]  # whether it did, given the trainer after a default run


def _finite(trainer: Any) -> bool:
    return isinstance(trainer.problem.control_set, FiniteControls)


# These change training from its start, so each needs a run of its own.
EARLY = {
    "rescaling": Part({"rescaling": 0}, bool),
    "the late prior": Part({"late_prior": False}, lambda t: _finite(t) and t.network.prior),
    "relaxing the level": Part(
        {"relaxation": 0}, lambda t: t.problem.horizon or not t.problem.target
    ),
    "kicks": Part({"kick": 0}, bool),
    "births where V misjudges": Part({"doubting": 0}, bool),
    "births on approaches": Part({"approaching": 0}, lambda t: t.survey.riccati),
    "short last lives": Part({"last_life": Tuning.life}, bool),
    "the bound near a rest": Part({"prior_assured": 0}, lambda t: t._assured),
    "caution": Part({"caution": 1}, lambda t: t.robust),
}
# These only act on the final V, and the polish only adds to the end of a run.
ACTING = {
    "stirring": Part({"stir": 0}, lambda t: not (_finite(t) or t.problem.diffusion)),
    "stalling": Part({"stall_speed": 0}, lambda t: not t.problem.diffusion),
}
POLISH = "the polish"
PARTS = [*EARLY, *ACTING, POLISH]


def posed(name: str) -> tuple[Any, Callable[[HJBPINN], float]]:
    """The problem of this name, and what measures an agent's miss on it."""
    if name in TASKS:

        def shortfall(agent: HJBPINN) -> float:
            returns = evaluate(agent, name, EPISODES, STARTS_SEED).returns
            return 1 - returns.mean() / agent.problem.dt / TASKS[name]

        return name, shortfall
    if name in larger.NAMES:
        task, best = larger.Variant(name), optimum.read(name)["returns"]
        return task.env, lambda agent: larger.shortfall(
            task.score(agent)["returns"], best, task.top
        )
    case: Any = (FIELD | CASES)[name]()
    if name in CASES:
        return case.problem, lambda agent: case.errors(agent)["smooth"]

    def excess(agent: HJBPINN) -> float:
        run, value = case.excess(real_runs(agent, case.starts)), agent.value(case.starts)
        return np.nanmax([run, abs(case.excess(value) - run)])

    return case.problem, excess


def trial(name: str, seed: int, without: str = "") -> Run:
    """A default run also gives the runs `without` the parts that need no training of their own."""
    (problem, miss), part = posed(name), EARLY.get(without, Part({}, bool))
    agent = HJBPINN(problem, tuning=Tuning(**part.without), seed=seed)
    trainer, unpolished = agent._trainer, None

    def note(*_: Any) -> bool:
        """The best network as the polish begins."""
        nonlocal unpolished
        if trainer.schedule.polishing and unpolished is None:
            unpolished = trainer.validator.best
        return True

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the flag says it
        agent.learn(callback=note)

    def judged(agent: HJBPINN) -> Run:
        return {"name": name, "miss": miss(agent), "passes": agent.check().ok}

    def variant(weights: Any, **changes: Any) -> Run:
        other = HJBPINN(problem, tuning=Tuning(**changes), device="cpu")
        other.set_parameters({"policy": weights})
        return judged(other)

    final, run = agent.policy.weights(), judged(agent)
    if without or len(trainer.history) == 1:  # which only confirmed the prior
        return run | {"acted": [], "without": {}}
    others = {POLISH: variant(unpolished)} if unpolished else {}
    others |= {k: variant(final, **p.without) for k, p in ACTING.items() if p.acts(trainer)}
    return run | {
        "acted": [k for k, part in EARLY.items() if part.acts(trainer)],
        "without": others,
    }


def row(part: str, pairs: list[tuple[Run, Run]]) -> dict[str, str]:
    """For some runs with the part, each beside the same run without it."""
    miss, passes = (
        np.array([[run[key] for run in pair] for pair in pairs]).T for key in ("miss", "passes")
    )
    slight = [SLIGHT_ERROR if run["name"] in CASES else SLIGHT_EXCESS for run, _ in pairs]
    ours, bare = miss.clip(min=0) + slight
    worst = (bare / ours).argmax()
    return {
        "part": part,
        "pairs": str(len(pairs)),
        "clearly helps": str((bare > CLEAR * ours).sum()),
        "clearly harms": str((ours > CLEAR * bare).sum()),
        "helps most on": pairs[worst][0]["name"],
        "its miss: with, without": ", ".join(f"{each:z.2%}" for each in miss[:, worst]),
        "check ok: with, without": ", ".join(map(str, passes.sum(1))),
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = command_line(__doc__)
    names = [*TASKS, *larger.NAMES, *FIELD, *CASES]
    parser.add_argument("--only", nargs="+", choices=names, default=PROBLEMS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(argv)

    def trials(calls: list[dict[str, Any]]) -> list[Run]:
        return results_of([Job("experiments.accuracy.ablation:trial", c) for c in calls], options)

    calls = [{"name": name, "seed": seed} for seed in range(options.seeds) for name in options.only]
    defaults, rows = [*zip(calls, trials(calls), strict=True)], []
    for part in options.parts:
        pairs = [(run, run["without"][part]) for _, run in defaults if part in run["without"]]
        if some := [(call, run) for call, run in defaults if part in run["acted"]]:
            bare = trials([call | {"without": part} for call, _ in some])
            pairs = [*zip((run for _, run in some), bare, strict=True)]
        rows += [row(part, pairs)] if pairs else []
    if not rows:
        parser.error("none of these parts acts on these problems")
    write_table(options.out / "ablation-of-parts.md", rows, CAPTION)


if __name__ == "__main__":
    main()
