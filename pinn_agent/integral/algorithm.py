"""The default method: regress on the walkers' returns, then finish with pointwise updates."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ctrl_envs.analysis.curvature import hessian_of
from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import namespace
from ctrl_envs.problem.controls import FiniteControls
from pinn_agent.arrays import to_numpy
from pinn_agent.devices import Place
from pinn_agent.integral.level import levelled, rescale
from pinn_agent.integral.regression import regression, usual_errors
from pinn_agent.integral.sampler import Sampler
from pinn_agent.integral.schedule import CHECK_EVERY, Schedule
from pinn_agent.integral.targets import Targets, targets_of
from pinn_agent.integral.walkers import STEPS, WALKERS, Pace, Paths, walk
from pinn_agent.networks.bodies import Layers
from pinn_agent.networks.prior import Prior, find_prior
from pinn_agent.networks.value import ValueNetwork, Weights
from pinn_agent.pointwise import polish
from pinn_agent.schedulers import FixedEpsilon
from pinn_agent.settings import Settings
from pinn_agent.training.optimisers import Soap
from pinn_agent.training.trainer import TOLERANCE, Batch, Metrics, Trainer

ROUND, PER_WALK = 32, 8  # updates
BIRTHS = 8  # states to be reborn at in a round, for each walker
NARROW = 32  # the fewest units of each layer that explore, and the most at the full learning rate
AVERAGING = 0.015  # the weight of each update in the running mean of the network
FINE = 0.5  # the walkers' last step, at most, as a share of the survey's
PROGRESS = 0.01  # the least gain in the validation return that counts, in spreads of V
MAX_NOISE = 0.1  # in one step, in half-widths of the box
POLISHES = 60, 90  # rounds
# Relative residuals: the median above which V is too rough to polish, the mean that is enough,
# and the largest that leaves nothing to learn.
ROUGH, ENOUGH, EXACT = 0.1, 0.01, 1e-4
ATTEMPTS = 3  # each twice as long as the last, and ending with steps half as long


class IntegralTrainer(Trainer):
    """Walkers gather targets, and the network takes one pass of regression on them."""

    optimiser, round_length = Soap, ROUND
    saved = (*Trainer.saved, "attempt")

    def __init__(
        self, survey: Survey, settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        super().__init__(survey, settings, seed, device)
        self.place, self.sampler = Place.of(self.network, self.problem), Sampler(survey)
        self.walkers = self.newborn = survey.births(self.rng, WALKERS * self.place.crowd)
        half = self.problem.domain.half
        self.lengths = np.ones_like(half) if settings.epsilon else half  # ε's units
        if settings.network == "mlp" and settings.width > NARROW:
            assert isinstance(self.network.body, Layers)
            # A route is found sooner by a small network, and then refined by the whole one.
            self.network.body.narrow(max(NARROW, settings.width // 2))
        self.average = self.network.with_weights(self.network.weights())
        self._forget_moments()
        self.restart()

    @property
    def finished(self) -> bool:
        return self.schedule.finished

    @property
    def rounds_left(self) -> int:
        return self.schedule.total - self.schedule.rounds

    @property
    def epsilon(self) -> float:
        if self.settings.epsilon:
            return super().epsilon
        return self.schedule.noise**2 / (2 * self.h)

    @property
    def h(self) -> float:
        """The walkers' step: long while they explore, and in the end as fine as the goal."""
        survey = self.survey
        last = survey.h * min(survey.refinement, FINE) / 2**self.attempt
        return survey.stride * (last / survey.stride) ** self.schedule.cooled

    def current(self) -> ValueNetwork:
        """Averaging the weights removes most of the optimiser's jitter."""
        if self.schedule.polishes or self.reviewed:
            return self.network
        self.average.copy_head(self.network)
        return self.average

    def restart(self) -> None:
        super().restart()
        self._begin_attempt(0)

    def update(self) -> Metrics:
        if not self.schedule.rounds and not self.taken and not self.attempt:
            self.schedule.exact = self._is_exact()
        return super().update()

    def _begin_attempt(self, attempt: int) -> None:
        n, self.attempt = self.problem.domain.size, attempt
        effort = min(n, 2.5 * math.sqrt(n)) * 2**attempt
        self.schedule = Schedule(effort, self.survey.refinement ** (-1 / 3))
        self.average.follow(self.network)

    def _prior(self, annealing: bool = False) -> Prior | None:
        """Finite controls get theirs late. They chatter about the rest while steps are long, so V
        there is below its true value, and pinning it would only make them chatter more.
        """
        early = not isinstance(self.problem.control_set, FiniteControls)
        if early == annealing or isinstance(self.settings.network, torch.nn.Module):
            return None
        return find_prior(self.survey, self._pins)

    @property
    def _pins(self) -> bool:
        """V at rest is known only for ε = 0, which a user's scheduler may never reach."""
        return self.settings.epsilon in (None, FixedEpsilon(0))

    def _is_exact(self) -> bool:
        """Whether the prior already solves the problem, as it does a linear-quadratic one."""
        if not self.network.head.prior or self.settings.epsilon:
            return False
        # Many samples, since a small hazard anywhere would spoil it. Noise makes each cost more.
        n, noisy = self.problem.domain.size, bool(self.problem.diffusion)
        for _ in range(math.ceil(256 / n ** (1 + noisy))):
            if polish.misses_anywhere(self.survey, self.network, self.rng).max() > EXACT:
                return False
        runs = self.validator.run()
        worst = abs(runs.values - runs.returns).max() / max(
            np.ptp(runs.values), self.network.spread
        )
        return (runs.gap if noisy else worst) < TOLERANCE

    def _gather(self) -> list[Batch]:
        network, schedule, first = self.network, self.schedule, not self.taken
        if first:
            self.problem.recheck()
            if not self._pins:
                network.unpin()  # its weights may have come from another agent
            self.newborn = self.sampler.draw(self.rng, BIRTHS * len(self.walkers), schedule)
        paths, targets = self._walk()
        order = self.rng.permutation(math.prod(paths.value.shape))
        x = paths.x.reshape(len(order), -1)[order]
        if first:
            narrowness = min(NARROW / (network.body.used or self.settings.width), 1)
            self.metrics |= {
                "train/learning_rate": self.settings.learning_rate * schedule.rate * narrowness,
                "loss/integral_residual": float(((targets.value - paths.value) ** 2).mean()),
                "loss/pointwise_residual": float((paths.residual**2).mean()),
                "curvature": self._curvature(x),
            }
        if schedule.polishes:
            focus = len(schedule.polishes) > 1
            return polish.batches(self.validator, to_numpy(x), ROUND, focus, self.rng)
        if not schedule.exact:
            viscous = self.metrics["train/epsilon"] > 0
            targets = levelled(self.validator, paths.value, targets, viscous, schedule.warmth > 0)
            if first and not schedule.explored:
                rescale(self.validator, self.rng)
        parts = x, targets.value.ravel()[order], targets.gradient.reshape(x.shape)[order]
        units, size = usual_errors(network, paths, targets), len(x) // PER_WALK
        return [[*(part[i : i + size] for part in parts), *units] for i in range(0, len(x), size)]

    def _walk(self) -> tuple[Paths, Targets]:
        problem, survey = self.problem, self.survey
        sigma = math.sqrt(2 * self.metrics["train/epsilon"]) * self.lengths
        h = self.h / max(self.h * (sigma / problem.domain.half).max() ** 2 / MAX_NOISE**2, 1)
        # With shorter steps, fewer walkers take more of them, so that paths last as long.
        stretch = min(2 ** int(math.log2(max(1.2 * survey.h / h, 1))), 8)
        pace = Pace(
            h, stretch, sigma if sigma.any() else None, survey.extra_discount * self.schedule.warmth
        )

        self.place = place = Place.of(self.network, problem)
        walkers, self.newborn = place.states(self.walkers), place.states(self.newborn)
        count = len(walkers) // stretch
        newborn = self.newborn[self.rng.integers(len(self.newborn), size=count + STEPS * stretch)]
        generator = place.generator(self.rng)
        paths, gone = walk(survey, self.network.forward, walkers[:count], pace, generator, newborn)
        self.walkers = namespace(gone).concatenate([walkers[count:], gone])
        return paths, targets_of(survey, self.network, paths, pace)

    def _curvature(self, x: Array) -> float:
        """The mean of (ΔV)², at so few states that it costs the same in any dimension."""
        few = x[: max(64 // x.shape[1], 2)]
        hessian = to_numpy(hessian_of(self.problem, self.network.forward, few))
        return float(np.mean((hessian.diagonal(0, 1, 2) @ self.lengths**2) ** 2))

    def _gradients(self, batch: Batch) -> tuple[Metrics, list[Any]]:
        if self.schedule.polishes:
            return polish.gradients(self.survey, self.network, batch)
        # Beside a target V is steep, so errors there are large. Yet every path goes that way.
        noisy = bool(self.metrics["train/epsilon"] or self.problem.diffusion or self.problem.target)
        loss, gradients = regression(self.network, list(map(self.place.states, batch)), noisy)
        return {"loss/total": loss}, gradients

    def _descend(self, gradients: list[Any]) -> None:
        super()._descend(gradients)
        share = max(AVERAGING, 4 / (self.updates + 3))  # the first weights are soon forgotten
        for mean, weight in zip(self.average.trained(), self.network.trained(), strict=True):
            mean += share * (weight - mean)

    def _conclude(self) -> None:
        schedule = self.schedule
        schedule.rounds += 1
        if schedule.exact:
            return self._note(self.validator.review())
        if not schedule.polishes and schedule.rounds % CHECK_EVERY == 0:
            self.network.follow(self.current())
            self._note(validation := self.validator.review())
            schedule.observe(validation.score, PROGRESS * self.network.spread, validation.perfect)
            if schedule.rounds == schedule.explored:
                self._begin_annealing()
        if schedule.finished and not self.history[-1].epsilon:
            self._next_stage()

    def _begin_annealing(self) -> None:
        self._use(None)
        if not self.network.head.prior and self._pins and (prior := self._prior(True)):
            self.network.pin(prior, self.survey.top)
            self.average.follow(self.network)
            # It will now hold the goal by quick switching, which validation's long steps penalise.
            self.validator.record = None

    def _use(self, units: int | None) -> None:
        """Train only the first units of each layer, or for None, all."""
        if units != self.network.body.used:
            self.network.body.used = self.average.body.used = units
            self._forget_moments()

    def _next_stage(self) -> None:
        """Polish for as long as that helps. If V still disagrees with its rollouts, try again."""
        validator, polishes = self.validator, self.schedule.polishes
        if helped := validator.review_polish() if polishes else None:
            self._note(helped)
        validator.return_to_best()
        self.reviewed = True
        misses = polish.misses(self.survey, self.network, self.problem.sample(self.rng, 2048))
        wanted = helped and misses.mean() > ENOUGH if polishes else np.median(misses) < ROUGH
        if wanted and len(polishes) < len(POLISHES):
            validator.baseline = validator.baseline if polishes else validator.run_finely()
            polishes.append(POLISHES[len(polishes)])
            self._forget_moments()
            return
        # A polished V may well be more accurate than the runs that it would be matched to.
        close = TOLERANCE if self.schedule.solved else 0.01 if helped or polishes[1:] else 0.001
        if validator.gap > close:
            validator.calibrate()
        if not self.converged and self.attempt + 1 < ATTEMPTS:
            self._begin_attempt(self.attempt + 1)
            self._forget_moments()

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "schedule": asdict(self.schedule),
            "average": self.average.weights(),
            "units": self.network.body.used,
            "walkers": to_numpy(self.walkers),
            "newborn": to_numpy(self.newborn),
        }

    def restore(self, state: dict[str, Any]) -> bool:
        self.schedule = Schedule(**state["schedule"])
        self._use(state["units"])
        self.average.set_weights(state["average"])
        # It may have been saved on another device, which has another number of walkers.
        self.walkers = np.resize(state["walkers"], tuple(self.walkers.shape))
        self.newborn = state["newborn"]
        if not (comparable := super().restore(state)):
            self.schedule.record = None
        return comparable

    def adopt(self, weights: Weights) -> None:
        super().adopt(weights)
        self._use(None)
        self.average.follow(self.network)
        # A polish is only for a network that the walkers have vouched for.
        if self.schedule.polishes or self.schedule.exact:
            self.restart()
