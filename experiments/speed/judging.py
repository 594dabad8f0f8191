"""A default `learn()`, and the calls that judge its result by running it."""

import timeit
from functools import partial

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from ctrl_envs import evaluate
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
    note = f"mean of {updates:,}, with walks and validation"
    update = Row("update, default method", name, seconds / updates, note=note)
    peak = allocated_mb(agent.check)  # which also serves as its first call
    taken = timeit.timeit(agent.check, number=1)
    check = Row("check", name, taken, peak_mb=(peak,), note=f"{taken / seconds:.0%} of training")
    return {"rows": [update, check, *evaluation(agent, name, episodes)]}
