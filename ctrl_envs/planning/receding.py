"""Model predictive control: a short script with V at its end, which each action samples about.

A script is some controls and the times for which they are held. Changing the times moves a switch
by any amount, which finite controls need.
"""

from typing import NamedTuple

import numpy as np

from ctrl_envs.common import Array
from ctrl_envs.compiler import scan
from ctrl_envs.control import Policy
from ctrl_envs.dynamics import step
from ctrl_envs.problem import FiniteControls, Problem

HOLDS, CHILDREN = 16, 64
AHEAD = 0.75  # crossings of half the box
SLIGHTEST = 0.005  # change, as a share of a control's range or of a hold
STRETCH = 2.5  # the longest hold over the mean, which keeps a step accurate
MOMENTA = np.array([0, 0.25, 0.5, 1, 2])
TURNS = np.array([1, 2, 4])  # holds to move to the end, or a script might put its work off for ever
ELSEWHERE = 0.2  # half-widths beyond a step from its last state, at which a script is of no use
MAX_SCRIPTS = 1024
FIRST, SAVING = 32, 0.1  # generations: for a new script, and that each action saves up for one


class Script(NamedTuple):
    """Each array has a row for each hold."""

    x: Array  # where it begins
    u: Array
    h: Array
    # The sum of the last generation's other good changes, to u and to the logarithm of h.
    trend: tuple[Array, Array]


class Receding:
    """Keeps a script for each run that it is steering, and knows a run by its state."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.problem = policy, policy.survey.plant
        self.scripts, self.saved, self.rng = list[Script](), float(FIRST), np.random.default_rng(0)

    def act(self, x: Array, dt: float) -> Array:
        """A state that follows on from no script gets a new script, and more work on it.

        That work is saved up for, so that the mean cost of an action is bounded whatever is asked.
        """
        known = [self._recalled(state, dt) for state in x]
        extra = 0 if all(known) else int(self.saved)
        self.saved = min(self.saved - extra + SAVING, FIRST)
        found = [
            self._improved(old._replace(x=state), dt) if old else self._begun(state, dt, extra)
            for state, old in zip(x, known, strict=True)
        ]
        used = set(map(id, known))
        others = [script for script in self.scripts if id(script) not in used]
        self.scripts = [*others, *(_later(script, dt) for script in found)][-MAX_SCRIPTS:]
        return np.array([script.u[0] for script in found])

    def _recalled(self, x: Array, dt: float) -> Script | None:
        if not self.scripts:
            return None
        domain, last = self.problem.domain, np.array([script.x for script in self.scripts])
        gaps = abs(domain.between(x, last) / domain.half).max(1)
        near = gaps.min() < ELSEWHERE + 2 * dt * self.policy.survey.speed
        return self.scripts[gaps.argmin()] if near else None

    def _begun(self, x: Array, dt: float, generations: int) -> Script:
        """From the best of the greedy control and some that switch at random."""
        survey, controls = self.policy.survey, self.problem.control_set
        h = np.full(HOLDS, max(AHEAD / survey.speed / HOLDS, dt))
        count = CHILDREN * (1 + generations // 4)
        flips = (self.rng.random((HOLDS, count, controls.size)) < 1.5 / HOLDS).cumsum(0)
        sides = (flips + self.rng.integers(2, size=flips.shape[1:])) % 2
        u = np.where(sides, controls.low, controls.high)
        u[:, 0] = self.policy.act(x[None], dt)
        if generations:
            y = x[None]
            for k in range(HOLDS):
                u[k, 1] = self.policy.act(y, h[k])
                y = step(self.problem, y, u[k, 1:2], float(h[k])).landing.x
        best = self._returns(x, u, h[:, None].repeat(count, 1)).argmax()
        script = Script(x, u[:, best], h, (0 * u[:, 0], 0 * h))
        for _ in range(generations):
            script = self._improved(script, dt)
        return script

    def _improved(self, script: Script, dt: float) -> Script:
        """The best of it and its children."""
        controls, (u, h) = self.problem.control_set, self._children(script, dt)
        returns = self._returns(script.x, u, h)
        gains = (returns - returns[0] - self.policy.survey.rounding).clip(min=0)
        best = gains.argmax()
        gains[best], gains[-len(TURNS) :] = 0, 0
        gains /= gains.max() + 1e-300
        by_u, by_h = gains @ (u - u[:, :1]), (np.log(h / h[:, :1]) @ gains).clip(-1, 1)
        if isinstance(controls, FiniteControls):  # which a sum of changes has rounded
            chosen = controls.table[controls.nearest(u[:, best])]
            return Script(script.x, chosen, h[:, best], (0 * by_u, by_h))
        return Script(script.x, u[:, best], h[:, best], (by_u, by_h))

    def _children(self, script: Script, dt: float) -> tuple[Array, Array]:
        """Itself, some that follow the trend, many at random, and some that begin further in."""
        controls, (by_u, by_h) = self.problem.control_set, self._changes(script)
        by_u[:, : len(MOMENTA)] = script.trend[0][:, None] * MOMENTA[:, None]
        by_h[:, : len(MOMENTA)] = script.trend[1][:, None] * MOMENTA
        u, h = script.u[:, None] + by_u, script.h[:, None] * np.exp(by_h)
        turned = (np.arange(HOLDS)[:, None] + TURNS) % HOLDS
        u[:, -len(TURNS) :], h[:, -len(TURNS) :] = script.u[turned], script.h[turned]
        mean = script.h.mean()
        h[0], h[1:] = h[0].clip(dt, STRETCH * mean), h[1:].clip(mean / STRETCH**3, STRETCH * mean)
        h[1:] *= (HOLDS * mean - h[0]) / h[1:].sum(0)
        return u if isinstance(controls, FiniteControls) else controls.confine(u), h

    def _changes(self, script: Script) -> tuple[Array, Array]:
        """At random, of any size and any width: to the controls, or to the times."""
        controls, rng = self.problem.control_set, self.rng
        place, width, size, shape, kind = rng.random((5, CHILDREN))
        along = (np.arange(HOLDS)[:, None] - HOLDS * place**1.5) / ((HOLDS / 2) ** width / 2)
        size = SLIGHTEST**size * rng.standard_normal((1 + controls.size, CHILDREN))
        bump = np.exp(-(along**2))
        if isinstance(controls, FiniteControls):
            timed = kind > 0.35
            by_u = (bump > 0.4)[..., None] * (controls.sample(rng, CHILDREN) - script.u[:, None])
        else:
            timed, wave = kind > 0.8, np.where(shape < 0.5, bump, 2 * along * bump)
            by_u = wave[..., None] * size[1:].T * (controls.high - controls.low)
        by_h = np.where(shape < 0.5, bump, rng.standard_normal(bump.shape)) * size[0]
        return by_u * ~timed[:, None], by_h * timed

    def _returns(self, x: Array, u: Array, h: Array) -> Array:
        """Of some scripts, whose axes are (holds, scripts), with V for all that follows."""
        begun = x[None].repeat(count := h.shape[1], 0), np.zeros(count), np.ones(count)
        ends, earned, left = scan(_hold, self.problem, begun, (u, h), traced=self.problem.traceable)
        return earned[-1] + left[-1] * self.policy.value_function(ends[-1])[0]


def _hold(problem: Problem, before: tuple[Array, ...], item: tuple[Array, Array]) -> tuple:
    """The state, the return so far, and the weight of what is still to come."""
    (x, earned, left), move = before, step(problem, before[0], *item)
    gain, leak = move.backup(problem.discount_rate)
    return np.where(left[:, None] > 0, move.landing.x, x), earned + left * gain, left * (1 - leak)


def _later(script: Script, dt: float) -> Script:
    """With its last hold longer by dt, and its first shorter. If that is used up, one is split."""
    x, u, h, trend = script
    h = np.concatenate([h[:1] - dt, h[1:-1], h[-1:] + dt])
    if h[0] < dt / 2:
        h[1] += h[0]
        rows = np.insert(np.arange(1, HOLDS), longest := h[1:].argmax(), 1 + longest)
        h[1 + longest] /= 2
        return Script(x, u[rows], h[rows].clip(min=1e-3 * dt), (0 * u, 0 * h))
    return Script(x, u, h, trend)
