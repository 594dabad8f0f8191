"""Following a given policy leaves an MDP with no choices, whose optimal value is the policy's."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from baselines.mdp.model import (
    ALLOWANCE,
    EPSILON,
    Model,
    averaged,
    check_rewards,
    read_model,
    reserve,
)
from baselines.mdp.table import Table
from ctrl_envs.common import Array


def follow(model: Model, policy: Array) -> Model:
    """`policy` is an action for each state, (S,), or their probabilities, (S, A)."""
    states, actions = model.table.rewards.shape
    if policy.shape == (states,):
        return _restrict(model, policy)
    if policy.shape == (states, actions):
        return _mix(model, policy.astype(float))
    raise ValueError(
        f"policy must be (S,) = ({states},) actions or (S, A) = {states, actions} probabilities, "
        f"or with a horizon (horizon, S) actions; got {policy.shape}"
    )


def _restrict(model: Model, policy: Array) -> Model:
    actions = np.arange(len(model.table.actions))
    taken = actions == policy[:, None]
    if not (valid := taken.any(1)).all():
        raise ValueError(
            f"actions are whole numbers from 0 to {len(actions) - 1}, but the policy has "
            f"{policy[valid.argmin()]} in state {valid.argmin()}"
        )
    _check_allowed(model, taken)
    rewards = np.ascontiguousarray(np.where(taken, model.table.rewards, -np.inf))
    check_rewards(table := Table(model.table.actions, rewards, model.table.dense))
    return replace(model, table=table, reward_errors=_errors(model, taken))


def _mix(model: Model, policy: Array) -> Model:
    totals = policy.sum(1)
    if not (valid := (policy >= 0).all(1) & (abs(totals - 1) <= ALLOWANCE)).all():
        raise ValueError(
            f"each row of an (S, A) policy must be probabilities that sum to 1, but state "
            f"{valid.argmin()} has {policy[valid.argmin()]}"
        )
    chances = policy / totals[:, None]
    _check_allowed(model, chances > 0)
    reserve(model.table.matrix_bytes, "mixing the actions of this policy")
    weights = sparse.hstack([sparse.diags_array(row) for row in chances.T], "csr")
    earned = chances * np.where(chances > 0, model.table.rewards, 0)
    mixed = read_model([weights @ model.table.matrix()], earned.sum(1, keepdims=True))
    rounding = 2 * (chances.shape[1] + 1) * EPSILON  # of a mean over the actions
    sizes = abs(earned).sum(1, keepdims=True)
    mixed = averaged(mixed, sizes, rounding + model.rounding)
    return replace(
        mixed,
        rounding=mixed.rounding + model.rounding + rounding,
        reward_errors=mixed.reward_errors + _errors(model, chances),
    )


def _errors(model: Model, chances: Array) -> Array | float:
    """The errors in the rewards of the actions that are taken."""
    if not np.ndim(model.reward_errors):
        return model.reward_errors
    return (chances * model.reward_errors).sum(1, keepdims=True)


def _check_allowed(model: Model, taken: Array) -> None:
    if len(forbidden := np.argwhere(taken & (model.table.rewards == -np.inf))):
        state, action = forbidden[0]
        raise ValueError(
            f"the policy takes action {action} in state {state}, where it is forbidden"
        )
