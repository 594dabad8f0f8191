"""The controller's own runs from the starts, which show where V has to be right."""

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import merged
from ctrl_envs.control import follow, jet_of
from ctrl_envs.dynamics import Method
from ctrl_envs.scoring import Runs, rollout
from pinn_agent.networks import ValueNetwork
from pinn_agent.tuning import Tuning

STEPS, TIMED_STEPS = 150, 600  # several crossings of the box; and with a horizon, to get to it
LEAST_STAKE = 0.1  # of a usual start's
MOST_DOUBT = 0.3  # of what is at stake, so that one run that is lost does not take every birth


def states_on_routes(
    survey: Survey, network: ValueNetwork, before: Array, tuning: Tuning, rng: np.random.Generator
) -> Array:
    """Some are spread evenly along the runs, and the others go where V misjudges what follows.

    Some runs begin at the states found `before`, so that a rare fault is not lost sight of.
    """
    problem, value, h = survey.problem, network.on_cpu().forward, survey.h * survey.refinement
    starts, seen = survey.starts(rng, tuning.runs), list[Array]()
    starts = starts if problem.diffusion else np.unique(starts, axis=0)
    starts = np.vstack([starts, rng.choice(before, int(tuning.retracing * len(starts)))])

    def act(x: Array, _: float) -> Array:
        seen.append((jet := jet_of(problem, value, x)).value)
        return follow(survey, value, x, jet, h)

    steps = range(TIMED_STEPS if problem.horizon else STEPS)
    after = [
        runs for _, runs in rollout(problem, act, starts, h, steps, rng, Method.MIDPOINT, value)
    ]
    x, live, *_, totals = merged(np.array, [Runs.beginning(starts), *after])
    weight = live * np.exp(-problem.discount_rate * h * np.arange(len(x)))[:, None]
    foreseen = totals[..., 2] + weight * np.array([*seen, value(x[-1])[0]])  # the whole return

    stake = np.maximum(abs(survey.level - foreseen[-1]), LEAST_STAKE * network.spread)
    doubt = np.minimum(abs(foreseen[:-1] - foreseen[-1]) / stake, MOST_DOUBT) ** 2
    length = weight[:-1] * problem.domain.distance(x[:-1], x[1:])
    doubt, length = ((part.ravel() + 1e-30) / (part + 1e-30).sum() for part in (doubt, length))
    odds = tuning.doubting * doubt + (1 - tuning.doubting) * length
    return rng.choice(x[:-1].reshape(len(odds), -1), len(before), p=odds)
