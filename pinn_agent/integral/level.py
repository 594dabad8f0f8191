"""V's level and scale, which regression alone would be slow to find."""

import numpy as np

from pinn_agent.training import Validator

from .targets import Targets
from .walkers import Paths

SCATTER = 0.03  # half-widths


def levelled(validator: Validator, paths: Paths, targets: Targets, epsilon: float) -> Targets:
    """Remove part of V's constant error (MacQueen 1966), and return the targets to match.

    A constant passes almost whole into the returns, so with little discounting it would take
    hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
    """
    network, survey, tuning = validator.network, validator.survey, validator.tuning
    head, values, returns, reliance = network.head, paths.value, targets.value, targets.reliance
    if network.prior and network.prior.core:
        network.raise_by(survey.top - head.top)  # which is V at rest
        return targets
    if survey.problem.horizon or survey.problem.target:  # where paths end, and V is known
        return targets
    # Measured as the regression measures it, so that doomed states do not set the level.
    gap = head.scale * float((head.output_for(values) - head.output_for(returns)).mean())
    fading = max(head.scale * float(((1 - reliance) / head.resolution(values)).mean()), 1e-3)
    slow = not survey.problem.discount_rate or (survey.extra_discount and not epsilon)
    if slow and len(survey.rests):
        # V is known at rest, and that fixes its level even with no discount at all.
        shift = validator.offset()
    else:
        # The gain magnifies every other error too, so it is capped.
        # Lifting V is safer than lowering it to where the network is too coarse to steer by.
        gain, headroom = tuning.relaxation / fading, survey.top - float(values.max())
        lift = min(gap * min(gain, tuning.max_lift), headroom)
        shift = max(gap * min(gain, tuning.max_gain), lift)
    return targets._replace(value=returns + shift * reliance)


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
