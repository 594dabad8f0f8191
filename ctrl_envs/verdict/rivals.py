"""Variations on a controller, which would all earn less if it were the best."""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import merged, tree_map
from ctrl_envs.control import Policy
from ctrl_envs.scoring import Lens, Lifetimes, Scripts, steer

DETOURS = 0.1, 0.3, 1, 2.5, math.inf  # crossings of half the box, for which a control is held
ZOOMS = -0.25, 0.3  # about the goal, which is like a change of gain
SHIFTS = -0.1, -0.03, 0.03, 0.1  # half-widths, which move any switching surface


class Rivals(NamedTuple):
    """Each holds one control until some time, and then is the controller, seeing through a lens."""

    held: Array
    until: Array
    lens: Lens

    def orders(self, dt: float, limit: int) -> dict[str, Any]:
        """For `steer`."""
        steps = np.ceil(np.minimum(self.until / dt, 2 * limit + 256)).astype(int)
        return {"scripts": Scripts.holding(self.held, steps), "lens": self.lens}


def rivals_at(survey: Survey, x: Array, noisy: bool, rng: np.random.Generator) -> Rivals:
    """With leading axes (rivals, starts). The first is the controller itself."""
    problem, controls, domain = survey.plant, survey.plant.control_set, survey.plant.domain
    # Noise makes detours of its own.
    times, shifts = (DETOURS[2::2], SHIFTS) if noisy else (DETOURS, SHIFTS[1:3])
    sides = rng.random((len(times), len(x), controls.size)) < 0.5
    held = np.where(np.concatenate([sides, ~sides]), controls.high, controls.low)
    way = domain.half * problem.moving * rng.choice([-1, 1], x.shape)
    gaps = abs(domain.between(x[:, None], survey.peaks) / domain.half).max(2)
    centre, zero = survey.peaks[gaps.argmin(1)], np.zeros(x.shape)
    lenses = [(zoom * problem.moving + zero, zero) for zoom in (0, *ZOOMS)]
    lenses += [(zero, size * way) for size in shifts]
    every = [Rivals(held[0], zero[:, 0], Lens(zoom, centre, shift)) for zoom, shift in lenses]
    every += [
        Rivals(u, zero[:, 0] + time / survey.speed, every[0].lens)
        for u, time in zip(held, times * 2, strict=True)
    ]
    return merged(np.array, every)


def race(
    policy: Policy, x: Array, rivals: Rivals, lots: Array, repeats: int, **how: Any
) -> Lifetimes:
    """Some rivals' runs, (repeats, B). Those with the same number in `lots` meet the same noise."""
    again = np.tile(np.arange(len(x)), repeats)
    lots = (lots + (lots.max() + 1) * np.arange(repeats)[:, None]).ravel()
    orders = tree_map(lambda a: a[again], rivals).orders(how["dt"], how["limit"])
    runs = steer(policy, x[again], lots=lots, **orders, **how)
    return tree_map(lambda a: a.reshape(repeats, len(x), *a.shape[1:]), runs)


def cautious(policy: Policy) -> Policy:
    """It has no use for V, and only heads for the middle, which shows what is not doomed."""
    survey, domain = policy.survey, policy.problem.domain
    bend = 100 * survey.spread * ~domain.periodic / domain.half**2

    def value(x: Array) -> tuple[Array, Array]:
        return survey.top - (x - domain.middle) ** 2 @ bend / 2, bend * (domain.middle - x)

    return Policy(survey, value, policy.stalling)
