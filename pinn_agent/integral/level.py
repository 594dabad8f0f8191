"""V's level and scale, which regression alone would be slow to find."""

import numpy as np

from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import namespace
from pinn_agent.integral.targets import Targets
from pinn_agent.training.validator import Validator

RELAXATION, MAX_GAIN, MAX_LIFT = 0.15, 3, 20


def levelled(
    validator: Validator, values: Array, targets: Targets, viscous: bool, warm: bool
) -> Targets:
    """Remove part of V's constant error (MacQueen 1966), and return the targets to match.

    A constant passes almost whole into the returns, so with little discounting it would take
    hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
    """
    network, survey, (returns, reliance, _) = validator.network, validator.survey, targets
    if network.head.prior and network.head.prior.core:
        network.raise_by(survey.top - network.top.item())  # which is V at rest
        return targets
    # Measured as the regression measures it, so that doomed states do not set the level.
    y = network.output_for(values)
    gap = network.scale.item() * float((y - network.output_for(returns)).mean())
    fading = max(float(((1 - reliance) / namespace(y).cosh(y)).mean()), 1e-3)
    if (not survey.problem.discount_rate or (survey.extra_discount and not viscous)) and len(
        survey.rests
    ):
        # V is known at rest, and that fixes its level even with no discount at all.
        shift = validator.offset()
        network.raise_by(shift)
    elif warm:
        # The gain magnifies every other error too, so while V is still moving it is capped.
        # Lifting V is safer than lowering it to where the network is too coarse to steer by.
        gain, headroom = RELAXATION / fading, survey.top - float(values.max())
        shift = max(gap * min(gain, MAX_GAIN), min(gap * min(gain, MAX_LIFT), headroom))
    else:
        # V has its shape, and its level can be set directly rather than left to be learned.
        shift = gap * 2 * RELAXATION / fading
        network.raise_by(shift)
    return targets._replace(value=returns + shift * reliance)


def rescale(validator: Validator, rng: np.random.Generator) -> None:
    """The survey's spread is a guess on the large side, so narrow it towards what V shows."""
    network, survey = validator.network, validator.survey
    depths = abs(survey.level - network(survey.problem.sample(rng, 128))[0])
    seen = np.clip(3 * np.quantile(depths, 0.25), survey.spread / 30, survey.spread)
    network.stretch((seen / network.spread) ** 0.1)
