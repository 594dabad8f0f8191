"""A short script with V at its end, improved by trying many changes to it."""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import scan
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import step
from ctrl_envs.problem import FiniteControls, Problem

HOLDS, CHILDREN = 16, 64
AHEAD = 0.75  # crossings of half the box. With no feedback, an unstable motion allows little more.
SLIGHTEST = 0.005  # change, as a share of a control's range or of a hold
STRETCH = 2.5  # the longest hold over the mean, which keeps a step accurate
MOMENTA = np.array([0, 0.25, 0.5, 1, 2])
TURNS = np.array([1, 2, 4])  # holds to move to the end, or a script might put its work off for ever
ENDINGS = 6  # other controls for the last hold, or its faults would be made up for earlier on


class Progress(NamedTuple):
    """Of a batch of runs."""

    x: Array
    earned: Array
    left: Array  # the weight of what is still to come

    @classmethod
    def at(cls, x: Array, count: int) -> Progress:
        return cls(x[None].repeat(count, 0), np.zeros(count), np.ones(count))


def hold(problem: Problem, before: Progress, item: tuple[Array, Array]) -> Progress:
    """After some controls are held for some times."""
    (x, earned, left), move = before, step(problem, before.x, *item)
    gain, leak = move.backup(problem.discount_rate)
    reached = np.where(left[:, None] > 0, move.landing.x, x)
    return Progress(reached, earned + left * gain, left * (1 - leak))


class Script(NamedTuple):
    """Controls, and the times for which they are held. Each array has a row for each hold.

    Changing the times moves a switch by any amount, which finite controls need.
    """

    policy: Policy
    rng: np.random.Generator  # its own, so that no other run changes this one
    u: Array
    h: Array
    # The sum of the last generation's other good changes, to u and to the logarithm of h.
    trend: tuple[Array, Array]
    value: float
    end: Array  # the state that it leads to

    @classmethod
    def begun(
        cls, policy: Policy, x: Array, dt: float, generations: int, further: float = 1
    ) -> Script:
        """From the best of the greedy control and some that switch at random."""
        problem, controls = policy.survey.plant, policy.problem.control_set
        h = np.full(HOLDS, further * _usual_hold(policy, dt))
        count, rng = CHILDREN * (1 + generations // 4), np.random.default_rng(0)
        flips = (rng.random((HOLDS, count, controls.size)) < 1.5 / HOLDS).cumsum(0)
        sides = (flips + rng.integers(2, size=flips.shape[1:])) % 2
        u = np.where(sides, controls.low, controls.high)
        u[:, 0] = policy.act(x[None], dt)
        if generations:
            y = x[None]
            for k in range(HOLDS):
                u[k, 1] = policy.act(y, h[k])
                y = step(problem, y, u[k, 1:2], float(h[k])).landing.x
        returns, ends = _outcomes(policy, x, u, h[:, None].repeat(count, 1), dt)
        best = returns.argmax()
        script = cls(policy, rng, u[:, best], h, (0 * u[:, 0], 0 * h), returns[best], ends[best])
        for _ in range(generations):
            script = script.improved(x, dt)
        return script

    def improved(self, x: Array, dt: float) -> Script:
        """The best from x of it and its children."""
        controls, (u, h) = self.policy.problem.control_set, self._children(dt)
        returns, ends = _outcomes(self.policy, x, u, h, dt)
        gains = (returns - returns[0] - self.policy.survey.rounding).clip(min=0)
        best = gains.argmax()
        gains[best], gains[-len(TURNS) :] = 0, 0
        gains /= gains.max() + 1e-300
        by_u, by_h = gains @ (u - u[:, :1]), (np.log(h / h[:, :1]) @ gains).clip(-1, 1)
        chosen = u[:, best]
        if isinstance(controls, FiniteControls):  # which a sum of changes has rounded
            chosen, by_u = controls.table[controls.nearest(chosen)], 0 * by_u
        found = chosen, h[:, best], (by_u, by_h), returns[best], ends[best]
        return Script(self.policy, self.rng, *found)

    def later(self, dt: float) -> Script:
        """A hold that is used up gives way to a greedy one at the end, or else splits another."""
        u, h, usual = self.u, np.append(self.h[0] - dt, self.h[1:]), _usual_hold(self.policy, dt)
        if not (used := int(np.searchsorted(h.cumsum(), dt / 2))):
            return self._replace(h=h)
        u, h = u[used:], np.append(h[: used + 1].sum(), h[used + 1 :])
        if (room := min(HOLDS * usual - h.sum(), STRETCH * usual)) > usual / 2:
            u, h = np.vstack([u, self.policy.act(self.end[None], room)]), np.append(h, room)
        while len(h) < HOLDS:
            h[longest := h.argmax()] /= 2
            u, h = np.insert(u, longest, u[longest], 0), np.insert(h, longest, h[longest])
        return self._replace(u=u, h=h, trend=(0 * u, 0 * h))

    def _children(self, dt: float) -> tuple[Array, Array]:
        """Itself, some that follow the trend, some that end otherwise, and many at random."""
        controls, (by_u, by_h) = self.policy.problem.control_set, self._changes()
        by_u[:, : len(MOMENTA)] = self.trend[0][:, None] * MOMENTA[:, None]
        by_h[:, : len(MOMENTA)] = self.trend[1][:, None] * MOMENTA
        u, h = self.u[:, None] + by_u, self.h[:, None] * np.exp(by_h)
        turned = (np.arange(HOLDS)[:, None] + TURNS) % HOLDS
        u[:, -len(TURNS) :], h[:, -len(TURNS) :] = self.u[turned], self.h[turned]
        others = slice(len(MOMENTA), len(MOMENTA) + ENDINGS)
        u[:, others] = self.u[:, None]
        u[-1, others] = controls.sample(self.rng, ENDINGS)
        mean = self.h.mean()
        h[0], h[1:] = (
            h[0].clip(0.6 * dt, STRETCH * mean),
            h[1:].clip(mean / STRETCH**3, STRETCH * mean),
        )
        h[1:] *= (HOLDS * mean - h[0]) / h[1:].sum(0)
        h[:, 0], h[:, others] = self.h, self.h[:, None]
        return u if isinstance(controls, FiniteControls) else controls.confine(u), h

    def _changes(self) -> tuple[Array, Array]:
        """At random, of any size and any width: to the controls, or to the times."""
        controls, rng = self.policy.problem.control_set, self.rng
        place, width, size, shape, kind = rng.random((5, CHILDREN))
        along = (np.arange(HOLDS)[:, None] - HOLDS * place**1.5) / ((HOLDS / 2) ** width / 2)
        size = SLIGHTEST**size * rng.standard_normal((1 + controls.size, CHILDREN))
        bump = np.exp(-(along**2))
        if isinstance(controls, FiniteControls):
            timed = kind > 0.35
            by_u = (bump > 0.4)[..., None] * (controls.sample(rng, CHILDREN) - self.u[:, None])
        else:
            timed, wave = kind > 0.8, np.where(shape < 0.5, bump, 2 * along * bump)
            by_u = wave[..., None] * size[1:].T * (controls.high - controls.low)
        by_h = np.where(shape < 0.5, bump, rng.standard_normal(bump.shape)) * size[0]
        return by_u * ~timed[:, None], by_h * timed


def _usual_hold(policy: Policy, dt: float) -> float:
    return max(AHEAD / policy.survey.speed / HOLDS, dt)


def _outcomes(policy: Policy, x: Array, u: Array, h: Array, dt: float) -> tuple[Array, Array]:
    """The values and the ends of some scripts, whose axes are (holds, scripts)."""
    problem, begun = policy.survey.plant, Progress.at(x, h.shape[1])
    # Controls change only with the env's steps. The coming one stands alone, since a long hold may
    # cross a wall and come back.
    steps = np.vstack([np.ones(h.shape[1]), np.rint(h.cumsum(0) / dt).clip(min=1)])
    # All end together, or V's error would favour any that rounding had made a step shorter.
    steps[-1], steps[:-1] = steps[-1, 0], steps[:-1].clip(max=steps[-1, 0])
    u, h = np.vstack([u[:1], u]), dt * np.diff(steps, axis=0, prepend=0)
    ends, earned, left = scan(hold, problem, begun, (u, h), traced=problem.traceable)
    return earned[-1] + left[-1] * policy.value_function(ends[-1])[0], ends[-1]
