"""The default method: regress on the walkers' returns, then finish with pointwise updates."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ctrl_envs.model.checks import Array
from ctrl_envs.model.curvature import hessian_of
from ctrl_envs.model.survey import Survey
from ctrl_envs.tracing import namespace
from pinn_agent.arrays import like, to_numpy
from pinn_agent.devices import Place
from pinn_agent.networks.prior import Prior, find_prior
from pinn_agent.networks.value import ValueNetwork, Weights
from pinn_agent.residuals.integral import STEPS, WALKERS, Pace, Paths, walk
from pinn_agent.residuals.targets import Targets, regression, targets_of, typical_errors
from pinn_agent.settings import Settings
from pinn_agent.training import polish
from pinn_agent.training.nursery import approaches
from pinn_agent.training.optimisers import Soap
from pinn_agent.training.schedule import CHECK_EVERY, Schedule
from pinn_agent.training.trainer import TOLERANCE, Batch, Metrics, Trainer

ROUND, PER_WALK = 32, 8  # updates
NURSERY = 8  # states to be reborn at in a round, for each walker
NARROW = 32  # units of each layer that explore
AVERAGING = 0.015  # the weight of each update in the running mean of the network
RELAXATION, MAX_GAIN, MAX_LIFT = 0.15, 3, 20  # see `_level`
FINE = 0.5
EFFORT = 1
BACK = 0.4
LATE = 0.4
MU = 1
PROGRESS = 0.01  # the least gain in the validation return that counts, in spreads of V
MAX_NOISE = 0.1  # in one step, in half-widths of the box
POLISHES = 30, 90  # rounds
# Relative residuals: the median above which V is too rough to polish, and the mean that is enough.
ROUGH, EXACT = 0.1, 0.01
ATTEMPTS = 3  # each twice as long as the last, and ending with steps half as long


class IntegralTrainer(Trainer):
    """Each round, walkers gather returns and the network takes one pass of regression on them."""

    optimiser, round_length = Soap, ROUND
    saved = (*Trainer.saved, "walkers", "newborn", "attempt")

    def __init__(
        self, survey: Survey, settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        super().__init__(survey, settings, seed, device)
        self.place = Place.of(self.network, self.problem)
        self.walkers = self.newborn = survey.births(self.rng, WALKERS * self.place.crowd)
        self.approaches = approaches(survey)
        half = self.problem.domain.half
        self.lengths = np.ones_like(half) if settings.epsilon else half  # ε's units
        self.restart()
        if settings.network == "mlp" and settings.width > NARROW:
            self.network.body.narrow(max(NARROW, settings.width // 2))
        self.average = self.network.with_weights(self.network.weights())
        self._forget_moments()

    @property
    def finished(self) -> bool:
        return self.schedule.finished

    @property
    def rounds_left(self) -> int:
        return self.schedule.total - self.schedule.rounds

    def current(self) -> ValueNetwork:
        """Averaging the weights removes most of the optimiser's jitter."""
        if self.schedule.polishes or self.reviewed:
            return self.network
        self.average.copy_head(self.network)
        return self.average

    def update(self) -> Metrics:
        if not self.schedule.rounds and not self.taken and not self.attempt:
            self.schedule.exact = self._is_exact()
        return super().update()

    def _is_exact(self) -> bool:
        """Whether the prior already solves the problem, as it does a linear-quadratic one."""
        if not self.network.head.prior or self.settings.epsilon:
            return False
        misses = polish.misses_anywhere(self.survey, self.network, self.rng)
        return misses.max() < 1e-4 and self.judge.hear().gap < TOLERANCE

    def _descend(self, gradients: list[Any]) -> None:
        super()._descend(gradients)
        for mean, weight in zip(self.average.trained(), self.network.trained(), strict=True):
            mean += max(AVERAGING, 1 / self.updates) * (weight - mean)

    @property
    def epsilon(self) -> float:
        if self.settings.epsilon:
            return super().epsilon
        return self.schedule.noise**2 / (2 * self.h)

    @property
    def h(self) -> float:
        """The walkers' step: long while they explore, and in the end as fine as the goal."""
        survey, cooled = self.survey, self.schedule.cooled
        return (
            survey.stride ** (1 - cooled)
            * (survey.h * min(survey.refinement, FINE) / 2**self.attempt) ** cooled
        )

    def restart(self) -> None:
        super().restart()
        self._begin_attempt(0)

    def _prior(self) -> Prior | None:
        own = isinstance(self.settings.network, torch.nn.Module)
        return None if own else find_prior(self.survey, pinned=not self.viscous)

    def _begin_attempt(self, attempt: int) -> None:
        n, self.attempt = self.problem.domain.size, attempt
        effort = EFFORT * min(n, 2 * math.sqrt(n)) * 2**attempt
        self.schedule = Schedule(effort, self.survey.refinement ** (-1 / 3))

    def _gather(self) -> list[Batch]:
        network, schedule, first = self.network, self.schedule, not self.taken
        if first:
            self.problem.recheck()
            self.newborn = self.survey.births(self.rng, NURSERY * len(self.walkers))
            back = self.rng.random((len(self.newborn), 1)) < BACK
            self.newborn = np.where(back, self.rng.choice(self.approaches, len(back)), self.newborn)
            late = self.rng.random((len(back), 1)) < LATE * schedule.cooled
            self.newborn = np.where(late, self.problem.sample_starts(self.rng, len(back)), self.newborn)
        paths, targets = self._walk()
        returns, reliance = targets[:2]
        order = self.rng.permutation(math.prod(returns.shape))
        x = paths.x.reshape(len(order), -1)[order]
        if first:
            self.metrics |= {
                "train/learning_rate": self.settings.learning_rate * schedule.rate * min(32 / network.trained()[0].shape[1], 1) ** MU,
                "loss/integral_residual": float(((returns - paths.value) ** 2).mean()),
                "loss/pointwise_residual": float((paths.residual**2).mean()),
                "curvature": self._curvature(x),
            }
        if schedule.polishes:
            return polish.batches(
                self.judge, to_numpy(x), ROUND, len(schedule.polishes) > 1, self.rng
            )
        if not schedule.exact:
            returns = self._level(paths, returns, reliance)
        if first and not schedule.explored and not schedule.exact:
            self._rescale()
        parts = x, returns.ravel()[order], targets.gradient.reshape(x.shape)[order]
        units = typical_errors(network, paths, returns, targets.gradient)
        size = len(x) // PER_WALK
        return [[*(part[i : i + size] for part in parts), *units] for i in range(0, len(x), size)]

    def _walk(self) -> tuple[Paths, Targets]:
        problem, survey = self.problem, self.survey
        sigma = math.sqrt(2 * self.metrics["train/epsilon"]) * self.lengths
        h = self.h / max(self.h * (sigma / problem.domain.half).max() ** 2 / MAX_NOISE**2, 1)
        # With shorter steps, fewer walkers take more of them, so that paths last as long.
        stretch = min(2 ** int(math.log2(max(1.2 * survey.h / h, 1))), 8)
        pace = Pace(h, stretch, sigma if sigma.any() else None, survey.hurry * self.schedule.warmth)
        going, waiting = np.split(self.walkers, [len(self.walkers) // stretch])
        newborn = self.newborn[
            self.rng.integers(len(self.newborn), size=len(going) + STEPS * stretch)
        ]
        going, newborn, dice = (
            self.place.states(going),
            self.place.states(newborn),
            self.place.dice(self.rng),
        )
        paths, gone = walk(survey, self.network.forward, going, pace, dice, newborn)
        self.walkers = np.concatenate([waiting, to_numpy(gone)])
        return paths, targets_of(survey, self.network.forward, paths, pace)

    def _curvature(self, x: Array) -> float:
        """The mean of (ΔV)², at so few states that it costs the same in any dimension."""
        few = x[: max(64 // x.shape[1], 2)]
        hessian = to_numpy(hessian_of(self.problem, self.network.forward, few))
        return float(np.mean((hessian.diagonal(0, 1, 2) @ self.lengths**2) ** 2))

    def _gradients(self, batch: Batch) -> tuple[Metrics, list[Any]]:
        if self.schedule.polishes:
            return polish.gradients(self.survey, self.network, batch)
        loss, gradients = regression(self.network, *map(self.place.states, batch))
        return {"loss/total": loss}, gradients

    def _conclude(self) -> None:
        schedule = self.schedule
        schedule.rounds += 1
        if schedule.exact:
            return self._note(self.judge.review())
        if not schedule.polishes and schedule.rounds % CHECK_EVERY == 0:
            self.network.follow(self.current())
            self._note(hearing := self.judge.review())
            schedule.observe(hearing.score, PROGRESS * self.network.spread, hearing.perfect)
            if schedule.explored and getattr(self.network.body, "used", None):
                self.network.body.used = self.average.body.used = None
                self._forget_moments()
        if schedule.finished and not self.history[-1].epsilon:
            self._next_stage()

    def _next_stage(self) -> None:
        """Polish for as long as that helps. If V still disagrees with its rollouts, try again."""
        judge, polishes = self.judge, self.schedule.polishes
        if helped := judge.review_polish() if polishes else None:
            self._note(helped)
        judge.return_to_best()
        self.reviewed = True
        misses = polish.misses(self.survey, self.network, self.problem.sample(self.rng, 2048))
        wanted = helped and misses.mean() > EXACT if polishes else np.median(misses) < ROUGH
        if wanted and len(polishes) < len(POLISHES):
            judge.baseline = judge.baseline if polishes else judge.hear_finely()
            polishes.append(POLISHES[len(polishes)])
            self._forget_moments()
            return
        # A polished V may well be more accurate than the runs that it would be matched to.
        close = TOLERANCE if self.schedule.solved else 0.01 if helped or polishes[1:] else 0.001
        if judge.gap > close:
            judge.calibrate()
        if not self.converged and self.attempt + 1 < ATTEMPTS:
            self._begin_attempt(self.attempt + 1)
            self._forget_moments()

    def _level(self, paths: Paths, returns: Array, reliance: Array) -> Array:
        """Remove part of V's constant error (MacQueen 1966), and return the returns to match.

        A constant passes almost whole into the returns, so with little discounting it would take
        hundreds of rounds to fade. It is the mean gap over the mean share that does fade.
        """
        network, survey = self.network, self.survey
        if network.head.prior and network.head.prior.core:
            return returns  # V is pinned at rest
        # Measured as the regression measures it, so that doomed states do not set the level.
        y = network.output_for(paths.value)
        gap = network.scale.item() * float((y - network.output_for(returns)).mean())
        fading = max(float(((1 - reliance) / namespace(y).cosh(y)).mean()), 1e-3)
        viscous = self.metrics["train/epsilon"] > 0
        rho = self.problem.discount_rate
        if (not rho or (survey.hurry and not viscous)) and len(survey.rests):
            # V is known at rest, and that fixes its level even with no discount at all.
            shift = self.judge.offset()
            network.raise_by(shift)
        elif self.schedule.warmth:
            # The gain magnifies every other error too, so while V is still moving it is capped.
            # Lifting V is safer than lowering it to where the network is too coarse to steer by.
            gain, headroom = RELAXATION / fading, survey.top - float(paths.value.max())
            shift = max(gap * min(gain, MAX_GAIN), min(gap * min(gain, MAX_LIFT), headroom))
        else:
            # V has its shape, and its level can be set directly rather than left to be learned.
            shift = gap * 2 * RELAXATION / fading
            network.raise_by(shift)
        return returns + shift * reliance

    def _rescale(self) -> None:
        """The survey's spread is a guess on the large side, so narrow it towards what V shows."""
        survey, values = self.survey, self.network(self.problem.sample(self.rng, 128))[0]
        seen = np.clip(
            3 * np.quantile(abs(survey.level - values), 0.25), survey.spread / 30, survey.spread
        )
        self.network.stretch((seen / self.network.spread) ** 0.1)

    def state(self) -> dict[str, Any]:
        return super().state() | {"schedule": asdict(self.schedule)}

    def restore(self, state: dict[str, Any]) -> bool:
        self.schedule, shape = Schedule(**state["schedule"]), self.walkers.shape
        if not (comparable := super().restore(state)):
            self.schedule.record = None
        self.walkers = np.resize(self.walkers, shape)  # it may have been saved on another device
        return comparable

    def adopt(self, weights: Weights) -> None:
        super().adopt(weights)
        if self.schedule.polishes:  # which is only for a network that the walkers have vouched for
            self.restart()
