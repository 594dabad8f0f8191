"""The tables behind a tabular Gymnasium env."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from ctrl_envs.common import Array
from ctrl_envs.envs import is_harmless
from ctrl_envs.envs.gridworld import Gridworld


def read_env(env: Any) -> tuple[list[Any], Array]:
    """The transitions and rewards of an env, or of its id, as `solve_mdp` takes them.

    The env must list its outcomes as P[s][a] = [(probability, next state, reward, terminated)].
    An action with none is forbidden. If any outcome terminates, one state is added after the
    env's own: every ending leads there, and it pays nothing. A time limit is not in the tables.
    """
    if isinstance(env, str):
        with gym.make(env) as made:
            return read_env(made)
    env = _unwrap(env)
    if type(env) is Gridworld:
        return env.tables()
    states, actions = int(env.observation_space.n), int(env.action_space.n)
    outcomes = [(s, a, *o) for s in range(states) for a in range(actions) for o in env.P[s][a]]
    if {len(outcome) for outcome in outcomes} != {6}:
        raise ValueError("P[s][a] must list (probability, next state, reward, terminated)")
    table = np.array(outcomes, float)
    (s, a, after, ended), (p, r) = table[:, [0, 1, 3, 5]].astype(int).T, table[:, [2, 4]].T
    after[ended != 0] = states
    if (outside := (ended == 0) & ((after < 0) | (after >= states))).any():
        i = outside.argmax()
        raise ValueError(f"P[{s[i]}][{a[i]}] leads to {after[i]}, outside the {states} states")
    size = states + bool(ended.any())
    rewards = np.full((size, actions), -np.inf)
    rewards[s, a] = rewards[states:] = 0
    np.add.at(rewards, (s, a), p * r)
    end = sparse.diags_array(1.0 * (np.arange(size) == states))
    moves = [(p[a == i], (s[a == i], after[a == i])) for i in range(actions)]
    return [sparse.csr_array(move, shape=(size, size)) + end for move in moves], rewards


def _unwrap(env: Any) -> Any:
    """The env inside, provided that its table describes what the outside does."""
    while isinstance(env, gym.Wrapper):
        if not is_harmless(env):
            raise ValueError(
                f"the wrapper {type(env).__name__} may change the rewards, observations or "
                "actions, and the table would not show it. Pass env.unwrapped to ignore it"
            )
        env = env.env
    spaces = (getattr(env, name, None) for name in ("observation_space", "action_space"))
    numbered = all(isinstance(space, gym.spaces.Discrete) and not space.start for space in spaces)
    if not (numbered and hasattr(env, "P")):
        raise TypeError(
            f"{env} is not a tabular env: that needs Discrete states and actions which start at 0, "
            "and a table P[s][a] of outcomes"
        )
    if getattr(env, "fickle_passenger", False):
        raise ValueError("Taxi's table leaves out its fickle passenger: use fickle_passenger=False")
    return env
