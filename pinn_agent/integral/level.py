"""V's level and scale, which regression alone would be slow to find."""

import numpy as np

from pinn_agent.training import Validator

from .targets import Targets
from .walkers import Paths


def levelled(
    validator: Validator, paths: Paths, targets: Targets, epsilon: float, warmth: float
) -> Targets:
    """Remove part of V's constant error (MacQueen 1966), and return the targets to match.

    A constant passes almost whole into the returns, so with little discounting it would take
    hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
    """
    network, survey, tuning = validator.network, validator.survey, validator.tuning
    head, values, (returns, _, reliance) = network.head, paths.value, targets
    if network.prior and network.prior.core:
        network.raise_by(survey.top - head.top)  # which is V at rest
        return targets
    # Measured as the regression measures it, so that doomed states do not set the level.
    gap = head.scale * float((head.output_for(values) - head.output_for(returns)).mean())
    fading = max(head.scale * float(((1 - reliance) / head.resolution(values)).mean()), 1e-3)
    slow = not survey.problem.discount_rate or (survey.extra_discount and not epsilon)
    if slow and len(survey.rests):
        # V is known at rest, and that fixes its level even with no discount at all.
        shift = validator.offset()
        network.raise_by(shift)
    elif warmth:
        # The gain magnifies every other error too, so while V is still moving it is capped.
        # Lifting V is safer than lowering it to where the network is too coarse to steer by.
        gain, headroom = tuning.relaxation / fading, survey.top - float(values.max())
        lift = min(gap * min(gain, tuning.max_lift), headroom)
        shift = max(gap * min(gain, tuning.max_gain), lift)
    else:
        # V has its shape, and its level can be set directly rather than left to be learned.
        shift = gap * 2 * tuning.relaxation / fading
        network.raise_by(shift)
    return targets._replace(value=returns + shift * reliance)


def rescale(validator: Validator, rng: np.random.Generator) -> None:
    """The survey's spread is a guess on the large side, so narrow it towards what V shows."""
    network, survey = validator.network, validator.survey
    depths = abs(survey.level - network(survey.problem.sample(rng, 128))[0])
    seen = np.clip(3 * np.quantile(depths, 0.25), survey.spread / 30, survey.spread)
    network.stretch((seen / network.spread) ** validator.tuning.rescaling)
