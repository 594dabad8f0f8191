"""The runs that a check judges by: the controller's, its rivals' and some plans.

Rivals first race in long steps, which is cheap but inexact, and favours the lucky. So only a lead
that is found again, at the problem's own dt and on fresh noise, counts as a loss.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ctrl_envs.analysis import Survey
from ctrl_envs.common import Array
from ctrl_envs.compiler import merged, rows_of, tree_map
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import step
from ctrl_envs.planning import SCOUTING, Route, improve, record, scout
from ctrl_envs.scoring import PUSH, Lens, Lifetimes, coarse_step, lifespan, steer

from .rivals import Rivals, cautious, race, rivals_at
from .stakes import Stakes, stakes_of

BLOCK = 96  # starts at a time, which bounds memory
REPEATS, MOST_RUNS = 8, 768  # with noise: the fewest runs from a start, and the most from a block
LUCK = 2  # standard errors that are allowed for
SLIGHT = 1 / 6  # of the tolerance: a lead that is not worth following up
PLANS, MORE_PLANS = 3, 8  # from the problem's own starts, and from a caller's
BLIND = 1 / 3  # of the tolerance: a plan's gain on the rivals that calls for more plans
NUDGES, NUDGE = 8, 0.03  # of a start, and their size in half-widths


class Outcomes(NamedTuple):
    """Of one policy from each start. With noise, they sum up several runs."""

    returns: Array
    penalties: Array
    arrived: Array  # at the target
    extent: Array  # (B, 2, n)

    @classmethod
    def of(cls, survey: Survey, runs: Lifetimes, share: float) -> Outcomes:
        """From runs whose first axis is the repeats. The extent is that of this share of them."""
        extent = np.stack(
            [np.quantile(runs.low, 1 - share, 0), np.quantile(runs.high, share, 0)], 1
        )
        arrived = np.median(has_arrived(survey, runs.last, runs.ended), 0) > 0.5
        return cls(runs.returns.mean(0), runs.penalties.mean(0), arrived, extent)


class Heats(NamedTuple):
    """What the race in long steps shows at each start."""

    winner: Rivals
    best: Array  # its return
    lead: Array  # over the controller
    least_penalty: Array  # that any rival paid
    scatter: Array  # the standard deviation of a run's return, or of its lead if that is more


class Evidence:
    """Each array has a row for each start.

    Attributes:
        own: The controller's runs.
        best: The best that were found, which may be those.
        own_luck, lead_luck: How much of the first's return, and of the second's lead, may be luck.
        plans: By the row of their start, where they are the best.
    """

    def __init__(
        self, policy: Policy, x: Array, usual: Array, dt: float, tolerance: float, contested: bool
    ) -> None:
        """
        Args:
            usual: Some of the problem's own starts, which say how much is usually at stake.
            contested: Whether there are rivals, or V is taken to be the best there is.
        """
        survey, self.rng = policy.survey, np.random.default_rng(0).spawn(3)[2]
        self.policy, self.survey, self.x, self.dt, self.tolerance = policy, survey, x, dt, tolerance
        self.noisy = bool(survey.plant.diffusion or policy.viscosity)
        # Noise gets to the end of any padding, where the wall is ours and not the user's.
        self.plant = survey.widened if survey.plant.diffusion else survey.plant
        self.limit = math.ceil(lifespan(survey.plant) / dt)
        known = {row.tobytes(): i for i, row in enumerate(x)}
        self._usual = np.array([known.setdefault(row.tobytes(), len(known)) for row in usual])
        states = np.array(list(map(np.frombuffer, known)))
        heat = self._heat if contested else self._walkover
        self._heats = _by_blocks(lambda rows: heat(states[rows]), len(states))
        self.values, self.plans = policy.value_at(x), dict[int, Route]()
        self.stakes = stakes_of(survey, self._heats.best, self._heats.least_penalty, self._usual)
        self.own, self.best, self.own_luck, self.lead_luck = _by_blocks(self._final, len(x))
        self._settle()

    @property
    def losses(self) -> Array:
        """As shares of what is at stake."""
        lost = self.best.returns - self.own.returns - self.lead_luck
        return lost.clip(min=0) / self.stakes.each

    def errors(self, truth: Array, luck: Any = 0) -> Array:
        """In V, as shares of the same, or of what is usually at stake if that is more."""
        return (abs(self.values - truth) - luck).clip(min=0) / self.scale

    def plan_from_suspects(self, thorough: bool) -> None:
        """Where there is most sign of a loss. Unless `thorough`, one clear loss is enough.

        A run that falls short of V is a sign, and one that beats V is not. The lowest return is
        another, since routes part in V's troughs. A plan that gains on every rival calls for more
        plans, since rivals may be blind to its route from other starts too.
        """
        signs = self.losses + (self.values - self.own.returns) / self.scale
        signs += bool(self.plant.target) & ~self.own.arrived
        safe, doomed = np.flatnonzero(~self.doomed), np.flatnonzero(self.doomed)
        orders = [safe[np.argsort(key[safe], kind="stable")] for key in (-signs, self.own.returns)]
        count = MORE_PLANS if thorough else PLANS
        for k, i in enumerate(dict.fromkeys(np.column_stack(orders).ravel())):
            if k == count:
                break
            if self._plan_from(i) > BLIND * self.tolerance:
                count = MORE_PLANS
            if not thorough and self.losses[i] > self.tolerance:
                return
        # A plan may save a start that seems doomed, and the mildest is the likeliest.
        for i in doomed[self.best.penalties[doomed].argsort()[: max(count - len(safe), 1)]]:
            self._plan_from(i)

    def _plan_from(self, i: int) -> float:
        """Returns what it adds to the loss."""
        scouts, before = scout(self.policy.sketch(), self.x[i], self.dt), self.losses[i]
        self._enter(int(i), improve(self.policy, scouts, self.dt, self.limit))
        return self.losses[i] - before

    def near_doom(self, rows: Array) -> Array:
        """Those of these starts from which a nudge leaves even a careful controller no escape."""
        if not (len(rows) and self.doomed.any()):
            return rows[:0]
        domain, dt = self.plant.domain, coarse_step(self.survey, self.dt)
        ways = self.rng.choice([-1, 1], (NUDGES // 2, 1, domain.size)) * NUDGE * domain.half
        x = domain.confine(np.vstack(self.x[rows] + np.vstack([ways, -ways])))
        runs = steer(cautious(self.policy), x, dt, SCOUTING, rng=self.rng, plant=self.plant)
        return rows[runs.penalties.reshape(NUDGES, -1).max(0) > PUSH * self.stakes.each[rows]]

    def runs_from(self, i: int) -> tuple[Route, Route]:
        """The controller's, and the best."""
        rows = [i] * (1 + (i not in self.plans and self.best.returns[i] > self.own.returns[i]))
        rivals = _unless(np.arange(len(rows)) == 0, rows_of(self._heats.winner, rows))
        how = rivals.orders(self.dt, self.limit) | {"rng": self.rng, "plant": self.plant}
        runs = record(self.policy, self.x[rows], self.dt, self.limit, lots=np.array(rows), **how)
        return runs[0], self.plans.get(i, runs[-1])

    def _walkover(self, x: Array) -> Heats:
        alone, zero = rows_of(rivals_at(self.survey, x, self.noisy, self.rng), 0), np.zeros(len(x))
        return Heats(alone, self.policy.value_at(x), zero, zero, zero)

    def _heat(self, x: Array) -> Heats:
        survey, policy, starts = self.survey, self.policy.sketch(), np.arange(len(x))
        rivals = rivals_at(survey, x, self.noisy, self.rng)
        count, repeats = len(rivals.until), max(REPEATS, 64 // len(x)) if self.noisy else 1
        how: Any = {"dt": coarse_step(survey, self.dt), "limit": SCOUTING, "steady": 0.003}
        how |= {"rng": self.rng, "plant": self.plant}
        flat, lots = tree_map(np.concatenate, rivals), np.tile(starts, count)
        runs = race(policy, x[lots], flat, lots, repeats, **how)
        returns, penalties = (a.reshape(repeats, count, len(x)) for a in runs[:2])
        winner, least = returns.mean(0).argmax(0), penalties.mean(0).min(0)
        if (pushing := np.flatnonzero(least)).size and not self.noisy:
            careful = steer(cautious(policy), x[pushing], **how)
            least[pushing] = np.minimum(least[pushing], careful.penalties)
        own, best = returns[:, 0], returns[:, winner, starts]
        scatter = np.maximum(own.std(0), (best - own).std(0))
        winners = rows_of(rivals, (winner, starts))
        return Heats(winners, best.mean(0), (best - own).mean(0), least, scatter)

    def _final(self, rows: Array) -> tuple[Outcomes, Outcomes, Array, Array]:
        """The controller from each of these starts, and the rivals that led it."""
        heats, count = rows_of(self._heats, rows), len(rows)
        slight = SLIGHT * self.tolerance * self.stakes.each[rows]
        led = np.flatnonzero(heats.lead > slight)
        needed = min(np.mean((heats.scatter / slight) ** 2), MOST_RUNS / count)
        repeats = max(int(needed), REPEATS) if self.noisy else 1
        lots = np.append(np.arange(count), led)
        rivals = _unless(np.arange(len(lots)) < count, rows_of(heats.winner, lots))
        how = {"dt": self.dt, "limit": self.limit, "rng": self.rng, "plant": self.plant}
        runs = race(self.policy, self.x[rows[lots]], rivals, lots, repeats, **how)
        which, means = np.arange(count), runs.returns.mean(0)
        which[led] = np.where(means[count:] > means[led], np.arange(count, len(lots)), led)
        own, best = (rows_of(runs, (slice(None), k)) for k in (np.arange(count), which))
        luck = LUCK / max(repeats - 1, 1) ** 0.5
        lucks = luck * own.returns.std(0), luck * (best.returns - own.returns).std(0)
        return Outcomes.of(self.survey, own, 0.5), Outcomes.of(self.survey, best, 1), *lucks

    def _enter(self, i: int, plan: Route) -> None:
        if plan.value > self.best.returns[i]:
            t, x, u, value, ended = self.plans[i] = plan
            pushes = step(self.plant, x[:-1], u, self.dt).landing.penalty
            penalty = np.exp(-self.plant.discount_rate * t[:-1]) @ pushes
            found = value, penalty, has_arrived(self.survey, x[-1], ended), [x.min(0), x.max(0)]
            for column, entry in zip(self.best, found, strict=True):
                column[i] = entry
            self._settle()

    def _settle(self) -> None:
        """What is at stake, given the best runs so far."""
        best, least = self._heats.best.copy(), self._heats.least_penalty.copy()
        own = slice(len(self.x))  # the others are only usual ones
        best[own] = self.best.returns
        least[own] = np.min([least[own], self.own.penalties, self.best.penalties], 0)
        each, usual = stakes_of(self.survey, best, least, self._usual)
        self.stakes, self.scale = Stakes(each[own], usual), np.maximum(each[own], usual)
        self.doomed = least[own] > PUSH * self.stakes.each


def has_arrived(survey: Survey, last: Array, ended: Any) -> Array:
    """Whether runs that stopped at these states did so in the target."""
    if not (target := survey.plant.target):
        return np.zeros(np.shape(ended), bool)
    x = survey.plant.domain.confine(last.reshape(-1, last.shape[-1]))
    return ended & (target.distance(x)[0] < 0.01).reshape(np.shape(ended))


def _unless(plain: Array, rivals: Rivals) -> Rivals:
    """With the controller itself in the marked rows."""
    (zoom, centre, shift), other = rivals.lens, ~plain[:, None]
    lens = Lens(zoom * other, centre, shift * other)
    return Rivals(rivals.held, np.where(plain, 0, rivals.until), lens)


def _by_blocks(function: Any, count: int) -> Any:
    blocks = np.array_split(np.arange(count), math.ceil(count / BLOCK))
    return merged(np.concatenate, [function(rows) for rows in blocks])
