"""A discount of 1 and no horizon: the total reward until an ending (a stochastic shortest path).

Where a policy can wander for ever at no cost, Bellman's equation has many solutions, and a greedy
policy may never collect the value that it is promised. So each set of such states is merged into
one, which takes the best way out that any of them has, or stays for a total of 0.
"""

from dataclasses import replace

import numpy as np

from baselines.mdp.choices import STOP, Choices
from baselines.mdp.graph import cycles, distances, way_out
from baselines.mdp.improvement import Unbounded, improve
from baselines.mdp.model import Model, reserve
from baselines.mdp.shortfall import shortfall
from baselines.mdp.solution import Solution
from baselines.mdp.tolerance import RELATIVE, SPREAD, reported, tolerances, unit
from ctrl_envs.common import Array

HOPELESS = -1e250  # an action that pays less cannot be the best, and its totals might overflow
BYTES_PER_ENTRY = 160  # of the copies and graphs made here, apart from a factorisation


def solve_total(model: Model, tolerance: float | None, limit: int, given_policy: bool) -> Solution:
    """With `given_policy`, the model has no choices, and may also end in a cycle that pays 0."""
    choices = _choices(model)
    labels, free = cycles(choices, choices.rewards == 0)
    resting = np.unique(choices.owners[free])
    endings = resting if given_policy else _endings(choices)
    _check(choices, endings, given_policy)

    # Staying is offered last, so that it is taken only where it beats every way to an ending.
    merged = choices.take(~free).merged(labels).with_stops(np.unique(labels[endings]))
    plan = improve(merged, way_out(merged), limit)
    staying = np.setdiff1d(labels[resting], labels[endings])
    merged = merged.with_stops(staying)
    if plan.rounds < limit and (plan.values[staying] < 0).any():
        better = improve(merged, plan.policy, limit - plan.rounds)
        plan = better._replace(rounds=plan.rounds + better.rounds)

    errors = (
        plan.errors if given_policy else np.maximum(plan.errors, shortfall(merged, plan, limit))
    )
    policy = _actions(choices.take(free), labels, merged.names[plan.policy], limit)
    bound, values = float(errors.max()), plan.values
    if tolerance is None:
        sizes = np.maximum(merged.around(abs(values))[plan.policy], merged.unit)
        met = (errors <= RELATIVE * np.maximum(sizes, min(sizes.max(), SPREAD * merged.unit))).all()
        tolerance = reported(tolerances(sizes), bool(met), bound)
    return Solution(values[labels], policy, bound, tolerance, plan.rounds)


def _choices(model: Model) -> Choices:
    table = model.table
    reserve(BYTES_PER_ENTRY * (table.entries + table.rewards.size), "a discount of 1")
    actions, states = np.nonzero(table.rewards.T > HOPELESS)
    matrix = table.matrix()[actions * model.states + states]
    matrix.sum_duplicates()
    errors = np.broadcast_to(model.reward_errors, table.rewards.shape)[states, actions]
    names, rewards = np.column_stack([states, actions]), table.rewards[states, actions]
    return Choices(matrix, states, rewards, errors, names, model.rounding, unit(model))


def _endings(choices: Choices) -> Array:
    """The states that no action leaves, and whose best reward is 0."""
    moves = choices.matrix.tocoo()
    here = choices.owners[moves.row]
    return np.setdiff1d(
        np.flatnonzero(choices.greatest(choices.rewards) == 0), here[here != moves.col]
    )


def _check(choices: Choices, endings: Array, given_policy: bool) -> None:
    """Raise for whatever the graph of the moves is enough to show."""
    paying = choices.rewards > 0
    if not given_policy and paying.any():
        paying &= cycles(choices, choices.rewards >= 0)[1]
        if paying.any():
            raise Unbounded(*choices.names[paying.argmax()])
    stuck = np.isinf(distances(choices.with_stops(endings))[0])
    if stuck.any():
        cause = (
            "never ends under this policy, and its rewards never stop, so they have no total"
            if given_policy
            else "cannot reach an ending, which is a state that no action leaves and that pays 0"
        )
        raise ValueError(
            f"with a discount of 1 every state must be able to end, but state {stuck.argmax()} "
            f"{cause}. Use a discount below 1, or a horizon"
        )


def _actions(free: Choices, labels: Array, chosen: Array, limit: int) -> Array:
    """An action for each state, from the (state, action) chosen for each merged one.

    The other states of a merged set take the quickest free route to the one that leads out.
    """
    policy, (door, action) = np.empty(len(labels), int), chosen[labels].T
    policy[free.owners] = free.names[:, 1]  # any free action will do for staying
    leaving = door == np.arange(len(labels))
    policy[leaving] = action[leaving]
    walking = (door != STOP) & ~leaving
    if walking.any():
        walks = free.take(walking[free.owners])
        walks = replace(walks, rewards=walks.rewards - 1, unit=1.0)
        walks = walks.with_stops(np.flatnonzero(~walking))
        policy[walking] = walks.names[improve(walks, way_out(walks), limit).policy[walking], 1]
    return policy
