"""A default `learn()`, and the calls that judge its result by running it."""

import timeit
from functools import partial

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from ctrl_envs import evaluate
from ctrl_envs.verdict import TOLERANCE, Advice, check
from experiments.problems.courses import COURSES
from experiments.runner.training import build
from experiments.speed.table import Row
from experiments.speed.timing import allocated_mb, compare
from pinn_agent import HJBPINN

STEPS = 100  # of an episode here. The time of either evaluator is in proportion to them.


def evaluation(agent: HJBPINN, name: str, episodes: int) -> list[Row]:
    """Both run the same agent, and SB3's runs all its episodes side by side too."""
    make = partial(COURSES[name].make, duration=STEPS * agent.problem.dt)
    ours = partial(evaluate, agent, make(), episodes)
    theirs = partial(evaluate_policy, agent, make_vec_env(make, episodes, seed=0), episodes)
    given = f"{name}, {episodes} × {STEPS} steps"
    return compare("evaluate", given, ours, {"SB3's evaluate_policy": theirs})


def measure(name: str, episodes: int) -> dict[str, list[Row]]:
    agent, watch = build("HJBPINN", COURSES[name].make(), {"seed": 0})
    agent.learn()
    seconds, updates = watch.seconds(), agent.num_timesteps
    note = f"mean of {updates:,}, with walks, validation and the check"
    update = Row("update, default method", name, seconds / updates, note=note)
    afresh = partial(check, agent, None, None, TOLERANCE, lambda _: Advice(""))  # not the kept one
    peak, taken = allocated_mb(afresh), timeit.timeit(afresh, number=1)
    checking = Row("check", name, taken, peak_mb=(peak,), note=f"{taken / seconds:.0%} of training")
    return {"rows": [update, checking, *evaluation(agent, name, episodes)]}
