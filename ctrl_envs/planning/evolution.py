"""The best route near a guess, from rollouts alone, where there are no derivatives to follow."""

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.control import Policy
from ctrl_envs.problem import FiniteControls

from .routes import Route, follow, until_rest

CHILDREN, GENERATIONS, PATIENCE = 96, 40, 5
PROGRESS = 1e-4  # of what is at stake: the least gain that counts


def evolve(policy: Policy, route: Route, h: float, limit: int, rng: np.random.Generator) -> Route:
    """Keep the best of many changes to a route, for as long as they help.

    The controller finishes each child, since an old script would not survive an unstable motion.
    """
    start, stalled = route.x[0], 0
    for _ in range(GENERATIONS):
        parent = until_rest(policy, route).u
        scripts = [_mutated(policy, parent, rng) for _ in range(CHILDREN)]
        child = max(follow(policy, start, scripts, h, limit), key=lambda route: route.value)
        gained = child.value - route.value > PROGRESS * abs(policy.survey.top - route.value)
        route, stalled = child if child.value > route.value else route, 0 if gained else stalled + 1
        if stalled == PATIENCE:
            break
    return route


def _mutated(policy: Policy, script: Array, rng: np.random.Generator) -> Array:
    """With a few stretches changed, prolonged or left out, and cut off somewhere after those."""
    controls, reach = policy.problem.control_set, 0
    for _ in range(rng.geometric(0.5)):
        # Most changes begin or end where the control switches, and early ones matter most.
        jumps = abs(np.diff(script, axis=0, prepend=script[-1:])).sum(1) / (np.ptp(script) or 1)
        odds = (jumps + 1 / len(script)) / (np.arange(len(script)) + len(script) / 4)
        at, length = rng.choice(len(script), p=odds / odds.sum()), (len(script) / 3) ** rng.random()
        start, length = max(int(at) - int(length) * int(rng.integers(2)), 0), max(int(length), 1)
        old, kind = script[start : start + length], rng.integers(3)
        weight = 1 if isinstance(controls, FiniteControls) else 30 ** -rng.random()
        changed = (1 - weight) * old + weight * controls.sample(rng, 1)
        new = (changed, np.vstack([old[:1].repeat(length, 0), old]), old[: not start])[kind]
        script = np.vstack([script[:start], new, script[start + length :]])
        reach = min(max(reach, start + len(new)), len(script))
    return script[: rng.integers(reach, len(script) + 1)]
