"""The gridworld of Tsiolis, "Numerical Methods for the HJB Equation in Optimal Control"."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from ctrl_envs.common import Array, whole

MAX_STATES = 2**62  # a state is one int64

Outcomes = dict[int, list[tuple[float, int, float, bool]]]


class Gridworld(gym.Env[Any, Any]):
    """Walk to the far corner of {0, ..., n - 1}^d, and stay there.

    The observation is the cell's index in C order: `np.unravel_index(state, env.shape)` gives its
    coordinates. Action 2i steps down axis i, action 2i + 1 steps up it, and action 2d stays put,
    as does a step off the grid. A step pays 1 if it ends in the corner (n - 1, ..., n - 1), which
    is not terminal. An episode starts in any cell with equal chance.

    Args:
        n: Cells along each axis.
        d: The number of axes.
        steps: After which an episode is truncated; by default 5nd, over five times the longest way.
        render_mode: "ansi" draws the plane of the last two axes that the walker is in.

    Attributes:
        P: As in Gymnasium's tabular envs, P[s][a] is [(probability, next state, reward,
            terminated)]. Entries are made on demand.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012 (Gymnasium's convention)

    def __init__(
        self, n: int = 10, d: int = 2, steps: int | None = None, render_mode: str | None = None
    ) -> None:
        self.n, self.d = whole("n", n), whole("d", d)
        if self.d > 62 or self.n**self.d > MAX_STATES:
            raise ValueError(f"the limits are 62 axes and 2^62 cells, got {self.n}^{self.d}")
        if render_mode not in (None, "ansi"):
            raise ValueError(f'render_mode must be "ansi" or None, got {render_mode!r}')
        self.steps = 5 * self.n * self.d if steps is None else whole("steps", steps)
        self.shape, self.corner = (self.n,) * self.d, self.n**self.d - 1
        self.observation_space = gym.spaces.Discrete(self.corner + 1)
        self.action_space = gym.spaces.Discrete(2 * self.d + 1)
        self.render_mode, self.P = render_mode, _Table(self)
        self._state: int | None = None

    @property
    def state(self) -> int:
        if self._state is None:
            raise gym.error.ResetNeeded("call reset() first")
        return self._state

    def move(self, state: Any, action: int) -> tuple[Any, Any]:
        """The next state and the reward, for one state or an array of them."""
        axis, up = divmod(action, 2)
        if axis < self.d:
            stride = self.n ** (self.d - 1 - axis)
            inside = state // stride % self.n != up * (self.n - 1)
            state = state + inside * (2 * up - 1) * stride
        return state, 1.0 * (state == self.corner)

    def tables(self) -> tuple[list[Any], Array]:
        """A sparse (S, S) matrix of transitions for each action, and the rewards, (S, A)."""
        from scipy import sparse  # slow to import, and stepping does not need it

        states, actions = self.corner + 1, 2 * self.d + 1
        needed, free = (24 * actions + 40) * states, psutil.virtual_memory().available
        if needed > free or states >= 2**31:
            raise MemoryError(
                f"the tables of {self.n}^{self.d} cells need {needed / 1e9:,.1f} GB. "
                f"{free / 1e9:,.1f} GB is free, and the limit is 2^31 cells"
            )
        transitions, rewards = [], np.empty((states, actions))
        for action in range(actions):
            rows = np.arange(states + 1, dtype=np.int32)
            after, rewards[:, action] = self.move(rows[:-1].copy(), action)
            parts = np.ones(states), after.astype(np.int32), rows
            transitions.append(sparse.csr_array(parts, shape=(states, states)))
        return transitions, rewards

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        """Start an episode; `options={"state": index}` chooses where."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"state"}:
            raise ValueError(f"unknown reset options {sorted(unknown)}; use {{'state': index}}")
        start = options["state"] if options else self.np_random.integers(self.corner + 1)
        self._state, self._taken = _index("state", start, self.corner), 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._state, reward = self.move(self.state, _index("action", action, 2 * self.d))
        self._taken += 1
        return self.state, reward, False, self._taken >= self.steps, {}

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn('render() needs a mode: gym.make(id, render_mode="ansi")')
            return None
        plane = self.n ** min(self.d, 2)
        first, marks = self.state - self.state % plane, {self.corner: "G", self.state: "@"}
        lines = (range(start, start + self.n) for start in range(first, first + plane, self.n))
        return "".join("".join(marks.get(cell, ".") for cell in line) + "\n" for line in lines)


class _Table(Mapping[int, Outcomes]):
    def __init__(self, env: Gridworld) -> None:
        self._env = env

    def __len__(self) -> int:
        return self._env.corner + 1

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, state: int) -> Outcomes:
        if not 0 <= state < len(self):
            raise KeyError(state)
        moves = (self._env.move(int(state), a) for a in range(2 * self._env.d + 1))
        return {a: [(1.0, after, reward, False)] for a, (after, reward) in enumerate(moves)}


def _index(name: str, value: Any, last: int) -> int:
    index = whole(name, np.asarray(value).item() if np.size(value) == 1 else value, 0)
    if index > last:
        raise ValueError(f"{name} must be between 0 and {last}, got {value!r}")
    return index
