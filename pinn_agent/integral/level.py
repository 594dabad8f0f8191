"""V's level and scale, which regression alone would be slow to find."""

import functools

import numpy as np

from ctrl_envs.common import Array
from pinn_agent.arrays import like, to_numpy
from pinn_agent.training import Validator

from .targets import Targets
from .walkers import Paths

SCATTER = 0.03  # half-widths
FORESIGHT = 0.4  # of a walk: about how far ahead a return reads V


def levelled(
    validator: Validator, paths: Paths, targets: Targets, epsilon: float, h: float
) -> Targets:
    """Remove part of V's constant error (MacQueen 1966), and return the targets to match.

    A constant passes almost whole into the returns, so with little discounting it would take
    hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
    """
    network, survey, tuning = validator.network, validator.survey, validator.tuning
    problem, returns = survey.problem, targets.value
    if network.prior and network.prior.core:
        network.raise_by(survey.top - network.head.top)  # which is V at rest
        return targets
    if problem.target and not problem.horizon:  # where paths end, and V is known
        return targets
    slow = not problem.discount_rate or (survey.extra_discount and not epsilon)
    if slow and len(survey.rests):
        # V is known at rest, and that fixes its level even with no discount at all.
        return targets._replace(value=returns + validator.offset() * targets.reliance)
    measure = functools.partial(_by_time, h=h) if problem.horizon else _overall
    gap, fading = measure(validator, paths, targets)
    # The gain magnifies every other error too, so it is capped.
    # Lifting V is safer than lowering it to where the network is too coarse to steer by.
    gain, headroom = tuning.relaxation / fading, survey.top - float(paths.value.max())
    lift = np.minimum(gap * np.minimum(gain, tuning.max_lift), headroom)
    shift = np.maximum(gap * np.minimum(gain, tuning.max_gain), lift)
    return targets._replace(value=returns + like(returns, shift) * targets.reliance)


def _overall(validator: Validator, paths: Paths, targets: Targets) -> tuple[float, float]:
    """The mean gap and share, as the regression sees them: doomed states count for little."""
    head, values = validator.network.head, paths.value
    gap = head.scale * float((head.output_for(values) - head.output_for(targets.value)).mean())
    fading = head.scale * float(((1 - targets.reliance) / head.resolution(values)).mean())
    return gap, max(fading, 1e-3)


def _by_time(validator: Validator, paths: Paths, targets: Targets, h: float) -> tuple[Array, Array]:
    """The same over the time that is left, for each state.

    V is known at the horizon. Going back from there, each slab of time adds its own gap to the
    error that it inherits. Regression alone would pass that back by one slab in a walk.
    """
    head, horizon = validator.network.head, validator.survey.problem.horizon or 0
    parts = paths.x[..., -1], paths.value, targets.value, targets.reliance
    t, values, returns, reliance = (to_numpy(part).ravel() for part in parts)
    slab = np.unique((horizon - t) // (FORESIGHT * len(paths.x) * h), return_inverse=True)[1]
    # Each slab's gap is the constant that the regression would choose, as if one more state had
    # no gap. Otherwise a slab of doomed states alone would pass its huge one to all before it.
    gaps, units = head.output_for(values) - head.output_for(returns), head.resolution(values)
    weights = 1 / (units * np.hypot(1, gaps / validator.tuning.knee))
    evidence = np.bincount(slab, weights / units) + validator.network.spread**-2
    gaps = np.bincount(slab, weights * gaps) / evidence
    inherited, sums = np.bincount(slab, reliance) / np.bincount(slab), [(0.0, 1e-9)]
    for gap, share in zip(gaps.tolist(), inherited.tolist(), strict=True):
        sums.append((gap + share * sums[-1][0], 1 + share * sums[-1][1]))
    error, slabs = np.array(sums).T[:, slab.reshape(paths.value.shape)]
    return error / slabs, 1 / slabs


def rescale(validator: Validator, rng: np.random.Generator) -> None:
    """Narrow the spread towards what is at stake from the starts, which V should resolve.

    They are scattered a little, since nothing is at stake from one that is at the goal.
    """
    network, survey, domain = validator.network, validator.survey, validator.survey.problem.domain
    x = domain.reflect(rng.normal(survey.starts(rng, 128), SCATTER * domain.half))
    depths = abs(survey.level - network(x)[0])
    # Beside an unstable rest V has cliffs, on which a finer scale would spend the whole network.
    stake = 1.5 * np.quantile(depths, 0.75) if survey.riccati else np.median(depths)
    real = validator.record and np.median(abs(survey.level - validator.record.returns))
    if real is not None and real <= 1000 * survey.rounding:
        stake = survey.spread  # they are on a plateau, where the scale would shrink without end
    # A level below the top is a guess, and V may pass through it by chance.
    seen = np.clip(stake, (survey.top - survey.level) / 4 + 1e-9 * survey.spread, survey.spread)
    network.stretch((seen / network.spread) ** validator.tuning.rescaling)
