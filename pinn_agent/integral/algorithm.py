"""The default method, from top to bottom.

In a round, walkers follow the greedy diffusion, their paths give targets for V and ∇V, and the
network regresses on those. The stages are

    BEGIN → EXPLORE → ANNEAL → POLISH → DONE,

of which the polish is kept only if it helps. If the prior is already the solution, one round of
CONFIRM stands for them all.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ctrl_envs.common import Array
from ctrl_envs.compiler import namespace
from ctrl_envs.control import greedy, jet_of
from ctrl_envs.problem import FiniteControls
from ctrl_envs.scoring import Validation
from pinn_agent.arrays import generator_for, like, to_numpy
from pinn_agent.networks import Prior, ValueNetwork, Weights, assured_cost, find_prior
from pinn_agent.pointwise import polish
from pinn_agent.schedulers import FixedEpsilon
from pinn_agent.training import Loss, Schedule, Soap, Stage, Trainer
from pinn_agent.tuning import Tuning

from .level import levelled, rescale
from .regression import regression
from .routes import states_on_routes
from .sampler import Sampler
from .targets import Targets, targets_of
from .walkers import Pace, Paths, walk
from .walls import Toll


@functools.cache
def _joined(tuning: Tuning) -> Tuning:
    """A round's walks as one, which is `joined` times as long and has more walkers."""
    longer = {name: tuning.joined * getattr(tuning, name) for name in ("steps", "trace")}
    walkers = math.ceil(tuning.walks * tuning.walkers / tuning.joined)
    wider: Any = {"walks": 1, "batches": tuning.walks * tuning.batches, "walkers": walkers}
    return replace(tuning, life=tuning.last_life, **longer, **wider)


class IntegralTrainer(Trainer):
    optimiser = Soap
    walkers: Any
    lengths: Array  # ε's units

    def _losses(self) -> Iterator[Loss]:
        """One round."""
        network, schedule, tuning, rng = self.network, self.schedule, self._tuning, self.rng
        if schedule.stage is Stage.BEGIN:
            schedule.enter(Stage.CONFIRM if self._prior_is_exact() else Stage.EXPLORE)
        if network.prior and network.prior.core and not self._pins:  # it came from another agent
            network.prior = network.prior._replace(core=np.array(0.0))
        if (schedule.rounds + 1) % tuning.run_every == 0 and not schedule.polishing:
            runner, before = self.current(), self.sampler.routes
            self.sampler.routes = states_on_routes(self.survey, runner, before, tuning, rng)
        newborn = self.sampler.draw(rng, tuning.births * len(self.walkers), schedule)
        for k in range(tuning.walks):
            paths, targets = self._walk(newborn)
            if not k:
                self.figures = self._measure(paths, targets)
            if schedule.polishing:
                visited = paths.along(self.problem.domain, self.round_length * tuning.visited, rng)
                yield from polish.losses(self.validator, visited, self.round_length, rng)
                return
            if schedule.stage is not Stage.CONFIRM:
                targets = levelled(self.validator, paths, targets, self.epsilon, self.h)
            if schedule.stage is not Stage.CONFIRM and schedule.warmth and not k:
                rescale(self.validator, rng)
            yield from regression(network, paths, targets, self.robust, tuning, rng)

    def _conclude(self) -> Validation | None:
        """After a round: validate if that is due, and at the end of a stage choose the next."""
        schedule, validator, validation = self.schedule, self.validator, None
        schedule.rounds += 1
        over = schedule.rounds >= schedule.ends
        if schedule.polishing:
            validation = validator.review_polish() if over else None
        elif over or schedule.rounds % self.tuning.check_every == 0:
            self.network.follow(self.current())
            validation = validator.review()
        if validation and schedule.stage is Stage.EXPLORE:
            resolution = self.tuning.progress * self.network.spread
            schedule.observe(validation.score, resolution, validation.perfect)
        if schedule.rounds < schedule.ends:
            return validation
        if schedule.stage is Stage.EXPLORE:
            self._begin_annealing()
        elif schedule.stage is Stage.CONFIRM or self.history[-1].epsilon:
            schedule.enter(Stage.DONE)  # polishing is for ε = 0
        else:
            self._polish_or_finish()
        return validation

    def _begin_annealing(self) -> None:
        self.schedule.enter(Stage.ANNEAL)
        if not self.network.prior and self._pins and (prior := self._prior(late=True)):
            self.network.pin(prior, self.survey.top)
            self.average.follow(self.network)
            # It will now hold the goal by quick switching, which validation's long steps penalise.
            self.validator.record = None

    def _polish_or_finish(self) -> None:
        validator, schedule, tuning = self.validator, self.schedule, self.tuning
        validator.return_to_best()
        self.reviewed = True
        self._forget_moments()
        if schedule.stage is Stage.ANNEAL and tuning.polish:
            misses = polish.misses(self.survey, self.network, self.problem.sample(self.rng, 2048))
            if np.median(misses) < tuning.rough or self.problem.diffusion:  # which acts as ε does
                validator.baseline = validator.run(finely=True)
                return schedule.enter(Stage.POLISH)
        schedule.enter(Stage.DONE)

    def _walk(self, newborn: Array) -> tuple[Paths, Targets]:
        survey, tuning, half = self.survey, self._tuning, self.problem.domain.half
        sigma = math.sqrt(2 * self.epsilon) * self.lengths
        h = self.h / max(self.h * (sigma / half).max() ** 2 / tuning.max_noise**2, 1)
        # With shorter steps, fewer walkers take more of them, so that paths last as long.
        stretch = min(2 ** int(math.log2(max(1.2 * survey.gait / h, 1))), tuning.max_stretch)
        count, walkers = self._crowd * tuning.walkers // stretch, self.walkers
        spread = like(walkers, math.sqrt(h) * sigma[None]) if sigma.any() else None
        berth = tuning.first_berth * (tuning.berth / tuning.first_berth) ** self.schedule.cooled
        toll = Toll(tuning.toll, self.network.spread, berth)
        extra_discount = survey.extra_discount * self.schedule.warmth
        pace = Pace(h, stretch, spread, extra_discount, survey.level, toll, self._assured)
        newborn = like(walkers, self.rng.choice(newborn, count + tuning.steps * stretch))
        rng, value = generator_for(walkers, self.rng), self.network.forward
        paths, gone = walk(survey, value, walkers[:count], newborn, pace, tuning, rng)
        self.walkers = namespace(gone).concatenate([walkers[count:], gone])
        return paths, targets_of(survey, self.network, paths, pace, tuning)

    # What follows from the schedule

    @property
    def rounds_left(self) -> int:
        return self.schedule.rounds_left

    @property
    def _tuning(self) -> Tuning:
        """With one walk in a round, once the routes have been found."""
        return _joined(self.tuning) if self.schedule.stage is Stage.ANNEAL else self.tuning

    @property
    def epsilon(self) -> float:
        if self.settings.epsilon:
            return super().epsilon
        return (self.tuning.first_noise * self.schedule.warmth) ** 2 / (2 * self.h)

    @property
    def robust(self) -> bool:
        """Whether V's large errors count only linearly.

        Not if returns are random, and so right only on average. Nor before a target or a horizon,
        where V is steep and errors are large, yet every path goes that way.
        """
        problem = self.problem
        return not (self.epsilon or problem.diffusion or problem.target or problem.horizon)

    @property
    def h(self) -> float:
        """The walkers' step: long while they explore, and in the end as fine as the goal."""
        survey = self.survey
        last = survey.gait * min(survey.refinement, self.tuning.fine)
        if last / 2 <= self.problem.dt <= last:  # V is then that of the controller in use
            last = self.problem.dt
        return survey.stride * (last / survey.stride) ** self.schedule.cooled

    @property
    def learning_rate(self) -> float:
        narrowness = min(self.tuning.usual_width / self.settings.width, 1)
        return self.settings.learning_rate * self.schedule.rate * narrowness

    # The prior

    def _prior(self, late: bool = False) -> Prior | None:
        waits = self.tuning.late_prior and isinstance(self.problem.control_set, FiniteControls)
        wanted = self.tuning.prior and late == waits and isinstance(self.settings.network, str)
        return find_prior(self.survey, self._pins, self.tuning) if wanted else None

    @property
    def _pins(self) -> bool:
        """V at rest is known only for ε = 0, which a user's scheduler may never reach."""
        return self.settings.epsilon in (None, FixedEpsilon(0))

    def _prior_is_exact(self) -> bool:
        """As it is on a linear-quadratic problem."""
        if not self.network.prior or self.settings.epsilon:
            return False
        # Many samples, since a small hazard anywhere would spoil it. Noise makes each cost more.
        n, noisy = self.problem.domain.size, bool(self.problem.diffusion)
        batches = range(math.ceil(256 / n ** (1 + noisy)))
        misses = (polish.misses_anywhere(self.survey, self.network, self.rng) for _ in batches)
        if any(miss.max() > self.tuning.exact for miss in misses):
            return False
        runs = self.validator.run()
        worst = abs(runs.errors).max() / max(np.ptp(runs.returns), self.network.spread)
        return (runs.gap if noisy else worst) < self.tuning.tolerance

    # The running mean of the weights, and the rest of the bookkeeping

    def current(self) -> ValueNetwork:
        if self.schedule.polishing or self.reviewed:
            return self.network
        self.average.head, self.average.ansatz = self.network.head, self.network.ansatz
        return self.average

    def _descend(self, gradients: list[Any]) -> None:
        super()._descend(gradients)
        share = self.tuning.averaging * max(self.schedule.rate, self.tuning.last_averaging)
        share = max(share, 4 / (self.steps + 3))  # the first are soon forgotten
        for mean, weight in zip(self.average.trained(), self.network.trained(), strict=True):
            mean += share * (weight - mean)

    def _measure(self, paths: Paths, targets: Targets) -> dict[str, float]:
        """For the log. (ΔV)² is taken at so few states that it costs the same in any dimension."""
        few = paths.x[0, : max(64 // self.problem.domain.size, 2)]
        hessian = to_numpy(jet_of(self.problem, self.network.forward, few, curved=True).hessian)
        x, rho = paths.x[0], self.problem.discount_rate
        rate = greedy(self.problem, x, jet_of(self.problem, self.network.forward, x), self.h)[1]
        return {
            "loss/integral_residual": float(((targets.value - paths.value) ** 2).mean()),
            "loss/pointwise_residual": float(((rho * paths.value[0] - rate) ** 2).mean()),
            "curvature": float(np.mean((hessian.diagonal(0, 1, 2) @ self.lengths**2) ** 2)),
        }

    def _set_up(self) -> None:
        settings, tuning, network = self.settings, self.tuning, self.network
        self.round_length = tuning.walks * tuning.batches
        self.sampler = Sampler(self.survey, self.rng)
        self._assured = assured_cost(self.survey, tuning)
        weight, half = network.trained()[0], self.problem.domain.half
        self._crowd = tuning.crowd if (away := isinstance(weight, torch.Tensor)) else 1
        most = max(tuning.walkers, _joined(tuning).walkers)  # who take turns, if fewer are needed
        x = self.survey.births(self.rng, self._crowd * most)
        self.walkers = torch.tensor(x, device=weight.device) if away else x
        self.lengths = np.ones_like(half) if settings.epsilon else half
        if settings.network == "mlp":
            weight *= tuning.sharpness
        self.average = network.with_weights(network.weights())

    def _begin(self) -> None:
        n, detail = self.problem.domain.size, self.survey.refinement ** (-1 / 3)
        self.schedule = Schedule(self.tuning, min(n, 2.5 * n**0.5), detail)
        self.average.follow(self.network)

    def _adopt(self, weights: Weights) -> None:
        super()._adopt(weights)
        self.average.follow(self.network)
        if self.schedule.polishing:  # which is only for a network that the walkers have vouched for
            self._begin()

    def _state(self) -> dict[str, Any]:
        schedule = {k: v for k, v in vars(self.schedule).items() if k != "tuning"}
        own: dict[str, Any] = {"schedule": schedule, "average": self.average.weights()}
        own |= {"walkers": to_numpy(self.walkers), "routes": self.sampler.routes}
        return super()._state() | own

    def _restore(self, state: dict[str, Any]) -> None:
        self.schedule = schedule = Schedule(self.tuning, **state["schedule"])
        schedule.stage = Stage(schedule.stage)
        if not self.validator.is_comparable(state["validator"]):
            schedule.record = None
        self.average.set_weights(state["average"])
        self.sampler.routes = state["routes"]
        # It may have been saved on another device, which has another number of walkers.
        self.walkers = like(self.walkers, np.resize(state["walkers"], tuple(self.walkers.shape)))
        super()._restore(state)
