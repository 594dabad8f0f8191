"""Finite MDPs, against closed forms, exact arithmetic, a linear program and real episodes."""

import itertools
import tracemalloc
import warnings
from fractions import Fraction
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from scipy.optimize import linprog
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree

from baselines import solve_mdp
from baselines.mdp import evaluate_policy, read_env
from ctrl_envs.envs.gridworld import Gridworld

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_methods = pytest.mark.parametrize("method", ["policy_iteration", "value_iteration"])

SWAP = np.array([[[1.0, 0], [0, 1]], [[0, 1], [1, 0]]]), np.array([[1.0, 0], [0, 0]])
FOREST = (
    np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]),
    np.array([[0.0, 0], [0, 1], [4, 2]]),
)


def random_mdp(seed, states, actions=3, successors=3):
    """Probabilities are sixteenths, so that they are exact in every type."""
    rng = np.random.default_rng(seed)
    p = np.zeros((actions, states, states))
    for a, s in np.ndindex(actions, states):
        np.add.at(p[a, s], rng.choice(rng.integers(states, size=successors), 16), 1 / 16)
    rewards = rng.integers(-9, 10, (states, actions)).astype(float)
    rewards[:, 1:][rng.random((states, actions - 1)) < 0.2] = -np.inf
    return p, rewards


def exact_values(p, rewards, gamma, policy):
    """Gauss–Jordan elimination in rational numbers."""
    states, rational = np.arange(len(policy)), np.vectorize(Fraction, otypes=[object])
    system = np.eye(len(policy), dtype=int) - Fraction(gamma) * rational(p[policy, states])
    system = np.column_stack([system, rational(rewards[states, policy])])
    for s in states:
        pivot = system[s] / system[s, s]
        system -= np.outer(system[:, s], pivot)
        system[s] = pivot
    return system[:, -1]


def exact_optimum(p, rewards, gamma):
    policy, rational = rewards.argmax(1), np.vectorize(Fraction, otypes=[object])
    gains = rational(np.maximum(rewards, -1e300))
    while True:
        v = exact_values(p, rewards, gamma, policy)
        q = gains + Fraction(gamma) * (rational(p) @ v).T
        if (q.max(1) == v).all():
            return v
        policy = q.argmax(1)


def q_values(transitions, rewards, gamma, v):
    return rewards + gamma * np.stack([p @ v for p in transitions], 1)


def assert_within_bound(solution, exact):
    assert solution.converged
    assert np.abs(solution.values - exact).max() <= solution.error_bound


@both_methods
@pytest.mark.parametrize(("n", "d"), [(10, 2), (1, 1), (70, 2), (4, 5)])
def test_gridworld(method, n, d):
    transitions, rewards = read_env(gym.make("Gridworld-v0", n=n, d=d))
    solution = solve_mdp(transitions, rewards, 0.9, method=method)
    distance = (n - 1 - np.indices((n,) * d)).sum(0).ravel()
    assert_within_bound(solution, 0.9 ** np.maximum(distance - 1, 0) / (1 - 0.9))
    after = np.stack([p @ distance for p in transitions])[solution.policy, np.arange(n**d)]
    assert_array_equal(after, np.maximum(distance - 1, 0))


@both_methods
@pytest.mark.parametrize(
    ("gamma", "values", "policy"),
    [
        (0.9, [26.244, 29.484, 33.484], [0, 0, 0]),
        (0.96, [74.6496, 78.1056, 82.1056], [0, 0, 0]),
        (0.1, [0.091743, 1.009174, 4.396613], [0, 1, 0]),
        (0, [0, 1, 4], [0, 1, 0]),
    ],
)
def test_forest(method, gamma, values, policy):
    solution = solve_mdp(*FOREST, gamma, method=method)
    assert_allclose(solution.values, values, atol=1e-6)
    assert solution.policy.tolist() == policy


@both_methods
@pytest.mark.parametrize("tolerance", [1, 1e-3, 1e-8])
def test_stay_or_swap(method, tolerance):
    solution = solve_mdp(*SWAP, 0.999, method=method, tolerance=tolerance)
    assert_allclose(solution.values, [1000, 999], atol=tolerance, rtol=0)
    assert solution.policy.tolist() == [0, 1]
    assert solve_mdp(SWAP[0], 0 * SWAP[1], 0.999, method=method).values.tolist() == [0, 0]


@both_methods
@given(
    seed=st.integers(0, 10**6),
    states=st.integers(1, 7),
    gamma=st.sampled_from([0, 0.3, 0.9, 0.999, 1 - 1e-9]),
    scale=st.sampled_from([1, 1e-20, 1e20]),
    tolerance=st.sampled_from([None, 1, 1e-30]),
    cap=st.sampled_from([1, 2, 5, 200]),
)
def test_the_bound_holds_wherever_a_run_stops(method, seed, states, gamma, scale, tolerance, cap):
    p, rewards = random_mdp(seed, states, successors=1 + seed % 3)
    rewards *= scale
    given = p if seed % 2 else list(map(sparse.csr_array, p))
    options = {"method": method, "tolerance": tolerance and tolerance * scale}
    with warnings.catch_warnings(record=True, action="always") as caught:
        solution = solve_mdp(given, rewards, gamma, max_iterations=cap, **options)
    assert len(caught) == (not solution.converged)
    best, bound = exact_optimum(p, rewards, gamma), Fraction(solution.error_bound)
    assert all(abs(Fraction(v) - b) <= bound for v, b in zip(solution.values, best, strict=True))
    assert (best - exact_values(p, rewards, gamma, solution.policy)).max() <= 2 * bound


def with_pits(p, rewards, penalties):
    """With an absorbing state for each penalty, which nothing leads to."""
    pits = np.eye(len(penalties))
    paid = np.repeat(np.array(penalties, float)[:, None], len(p), 1)
    return np.array([block_diag(m, pits) for m in p]), np.vstack([rewards, paid])


@both_methods
@pytest.mark.parametrize(
    "penalties",
    [[-1e4], [-1e9], [1e9], [-1e150], -1e9 * np.arange(1, 20), -(10.0 ** np.arange(12))],
)
def test_penalties_elsewhere_do_not_blur_the_forest(method, penalties):
    p, rewards = with_pits(*FOREST, penalties)
    exact = np.append([26.244, 29.484, 33.484], np.multiply(penalties, 10))
    followed = evaluate_policy(p, rewards, 0.9, np.tile([1.0, 0], (len(exact), 1)))
    for solution in (solve_mdp(p, rewards, 0.9, method=method), followed):
        assert_within_bound(solution, exact)
        assert_allclose(solution.values, exact, rtol=2e-8)
    plan = solve_mdp(p, rewards, 1, horizon=3)
    assert plan.converged
    assert_allclose(plan.values[0, :3], [3.33, 6.93, 10.93], rtol=1e-14)


@both_methods
def test_one_penalty_loosens_the_bound_only_by_its_rounding(method):
    problem = with_pits(*FOREST, [-1e9])
    assert solve_mdp(*problem, 0.9, method=method).tolerance < 1e-3
    assert solve_mdp(*problem, 0.9, horizon=5).tolerance < 1e-3
    alone = solve_mdp(*with_pits(FOREST[0], 0 * FOREST[1], [-1e9]), 0.9, method=method)
    assert_allclose(alone.values[:3], 0, atol=2e-8)
    with pytest.warns(RuntimeWarning, match="the limit of rounding"):
        asked = solve_mdp(*with_pits(*FOREST, [-1e30]), 0.9, method=method, tolerance=1e-6)
    assert asked.values[0] == pytest.approx(26.244, abs=1e-6)


@both_methods
@given(
    seed=st.integers(0, 10**6),
    states=st.integers(2, 7),
    gamma=st.sampled_from([0, 0.5, 0.95]),
    penalty=st.sampled_from([-1e6, -1e9, 1e12, -1e40]),
    cap=st.sampled_from([2, 8, 10**6, 10**6]),
)
def test_a_penalty_blurs_only_the_values_that_incur_it(method, seed, states, gamma, penalty, cap):
    p, rewards = random_mdp(seed, states, successors=1 + seed % 2)
    rewards[0] += penalty
    with warnings.catch_warnings(record=True, action="always") as caught:
        solution = solve_mdp(p, rewards, gamma, method=method, max_iterations=cap)
    assert len(caught) == (not solution.converged)
    errors = abs(np.array(list(map(Fraction, solution.values))) - exact_optimum(p, rewards, gamma))
    assert errors.max() <= solution.error_bound
    if solution.converged or cap > 8:
        assert solution.converged
        sizes = exact_values(p, abs(rewards) + 1, gamma, solution.policy)
        assert (errors <= 1e-6 * sizes).all()


@pytest.mark.parametrize("hidden", [99, np.nan])
def test_masked_actions_are_forbidden(hidden):
    rewards = np.ma.array([[0, 0], [hidden, 1], [4, 2]], mask=[[0, 0], [1, 0], [0, 0]])
    exact = exact_optimum(FOREST[0], np.where(rewards.mask, -np.inf, rewards), 0.9).astype(float)
    moves = np.ma.repeat(rewards.T[..., None], 3, 2)
    for form in (rewards, list(rewards), list(map(list, rewards)), moves, list(moves)):
        assert_within_bound(solve_mdp(np.ma.array(FOREST[0]), form, 0.9), exact)
        with pytest.raises(ValueError, match="forbidden"):
            evaluate_policy(FOREST[0], form, 0.9, [0, 0, 0])


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 6, 40]))
def test_rewards_for_each_state_or_each_move(seed, states):
    p, rng = random_mdp(seed, states)[0], np.random.default_rng(seed)
    moves = rng.normal(size=p.shape) * (rng.random(p.shape) < 0.7)
    moves[1:][rng.random(p[1:].shape) < 0.05] = -np.inf  # which forbids only if it can happen
    means = np.zeros((states, 3))
    for a, s, t in np.argwhere(p):
        means[s, a] += p[a, s, t] * moves[a, s, t]
    listed = list(map(sparse.csr_matrix, moves))
    forms = [
        moves,
        moves.tolist(),
        listed,
        np.array(listed),
        [moves[0], *map(sparse.coo_array, moves[1:])],
    ]
    cases = [(form, means) for form in forms] + [(means[:, 0], means[:, [0, 0, 0]])]
    given_p = p if seed % 2 else list(map(sparse.csr_array, p))
    for form, table in cases:
        v = solve_mdp(given_p, form, 0.9, tolerance=1e-10).values
        assert_allclose(q_values(p, table, 0.9, v).max(1), v, atol=1e-9)
        followed = evaluate_policy(given_p, form, 0.9, [0] * states, tolerance=1e-10).values
        assert_allclose(table[:, 0] + 0.9 * p[0] @ followed, followed, atol=1e-9)


def test_the_bound_allows_for_rounding_in_the_mean_of_a_reward():
    p, moves = np.full((1, 3, 3), [0.25, 0.25, 0.5]), np.full((1, 3, 3), [1e17, 1, -5e16])
    with pytest.warns(RuntimeWarning, match="the limit of rounding"):
        solution = solve_mdp(p, moves, 0.5)
    assert 0.4 < abs(solution.values - 0.5).max() <= solution.error_bound
    shunned = np.stack([FOREST[1][:, [0, 0, 0]], np.full((3, 3), -1e30)])
    assert_within_bound(solve_mdp(FOREST[0], shunned, 0.9), [26.244, 29.484, 33.484])


def exact_totals(p, rewards, policy):
    """A policy's total rewards, or None if it is paid for ever."""
    states = np.arange(len(policy))
    chain, r = p[policy, states], rewards[states, policy]
    reach = np.linalg.matrix_power(chain + np.eye(len(r)), len(r)) > 0
    recurrent = (reach <= reach.T).all(1)
    if r[recurrent].any():
        return None
    return exact_values(p * ~recurrent[:, None], rewards, 1, policy)


def episodic_mdp(seed, states, pay):
    """State 0 is the ending, and the last action of any other may lead to the state before it."""
    p, rng = random_mdp(seed, states, 2, 1 + seed % 2)[0], np.random.default_rng(seed)
    p[1] = (p[1] + np.eye(states, k=-1)) / 2
    p[:, 0] = np.eye(states)[0]
    rewards = rng.choice(np.array(pay, float), (states, 2))
    rewards[0] = 0
    return p, rewards


@pytest.mark.parametrize("pay", [(0, 0, -1, -3), (0, 0, 0, 1, -1, -4), (0, -1, -2, -1e9)])
@given(seed=st.integers(0, 10**6), states=st.integers(1, 5), cap=st.sampled_from([1, 99, 99]))
def test_total_rewards_are_the_best_of_every_policy(pay, seed, states, cap):
    p, rewards = episodic_mdp(seed, states, pay)
    # If no v has r + P v <= v, some cycle gains for ever.
    finite = linprog(np.zeros(states), np.vstack(p - np.eye(states)), -rewards.T.ravel()).success
    if not finite:
        with pytest.raises(ValueError, match=r"state \d is infinite"):
            solve_mdp(p, rewards, 1)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        solution = solve_mdp(p, rewards, 1, max_iterations=cap)
    assert len(caught) == (not solution.converged) <= (cap == 1)
    totals = (exact_totals(p, rewards, list(a)) for a in itertools.product((0, 1), repeat=states))
    best = np.max([v for v in totals if v is not None], 0)
    values, earned = list(map(Fraction, solution.values)), exact_totals(p, rewards, solution.policy)
    assert abs(best - values).max() <= solution.error_bound
    assert abs(earned - values).max() <= solution.error_bound
    assert_allclose(solution.values, earned.astype(float), rtol=1e-12, atol=1e-12)
    assert_within_bound(evaluate_policy(p, rewards, 1, solution.policy), earned)


@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalkingSlippery-v1", "Taxi-v4"]
)
def test_undiscounted_envs_match_a_linear_program_and_their_policies_end(name):
    p, rewards = read_env(name)
    solution, states = solve_mdp(p, rewards, 1), len(rewards)
    constraints = sparse.vstack([m - sparse.eye_array(states) for m in p]), -rewards.T.ravel()
    least = linprog(np.ones(states), *constraints, bounds=[(None, None)] * (states - 1) + [(0, 0)])
    assert_allclose(solution.values, least.x, atol=1e-7)
    assert solution.error_bound < 1e-10
    s, a = np.arange(states - 1), solution.policy[:-1]
    chain = sparse.vstack(p, "csr")[a * states + s].toarray()[:, :-1]
    earned = np.linalg.solve(np.eye(states - 1) - chain, rewards[s, a])  # singular if it loops
    assert_allclose(earned, solution.values[:-1], atol=1e-9)


@both_methods
def test_a_free_cycle_is_left_for_a_prize_or_a_tie_but_not_at_a_cost(method):
    p = np.eye(3)[[[1, 0, 2], [0, 2, 2]]]  # swap between 0 and 1; or stay in 0, and leave from 1
    for prize in (5, 0, -5):
        solution = solve_mdp(p, [[0, 0], [0, prize], [0, 0]], 1, method=method)
        assert_within_bound(solution, [max(prize, 0)] * 2 + [0])
        assert (solution.policy[:2].tolist() == [0, 1]) == (prize >= 0)
    assert_within_bound(evaluate_policy(p, [[0, 0], [0, 5], [0, 0]], 1, [1, 1, 0]), [0, 5, 0])


def test_cycles_that_gain_are_refused_and_cycles_that_cancel_are_not():
    p = np.eye(3)[[[1, 0, 2], [2, 2, 2]]]
    for there, back in ((1e-30, 0), (3, -2.999)):
        with pytest.raises(ValueError, match=r"state [01] is infinite: action 0"):
            solve_mdp(p, [[there, 1], [back, 1], [0, 0]], 1)
    assert_within_bound(solve_mdp(p, [[3, 1], [-3, 1], [0, 0]], 1), [4, 1, 0])
    # A potential added to every move shifts the values, and makes every free cycle cancel.
    lake, rewards = read_env("FrozenLake8x8-v1")
    phi = np.append(np.random.default_rng(0).random(64), 0)
    shaped = solve_mdp(lake, rewards.T[..., None] + phi - phi[:, None], 1)
    assert shaped.converged
    assert_allclose(shaped.values + phi, solve_mdp(lake, rewards, 1).values, atol=1e-10)


def test_a_long_fair_game_has_the_gambler_s_odds_and_length():
    n = 2000
    playing = sparse.diags_array(1.0 * (np.arange(n + 1) % n > 0))
    bet = playing @ sparse.diags_array([0.5, 0.5], offsets=[-1, 1], shape=playing.shape)
    wait, s = sparse.eye_array(n + 1), np.arange(n + 1)
    p = [wait, bet + wait - playing]
    wins = np.zeros((n + 1, 2))
    wins[n - 1, 1] = 0.5
    solution = solve_mdp(p, wins, 1, tolerance=1e-7)
    assert_within_bound(solution, s % n / n)
    assert solution.policy[1:-1].all()
    half = evaluate_policy(p, playing.diagonal(), 1, np.full((n + 1, 2), 0.5), tolerance=10)
    assert_within_bound(half, 2 * s * (n - s))


def test_a_chance_of_ending_is_a_discount():
    p, rewards = random_mdp(0, 600)  # large enough for the Krylov method
    p, rewards = with_pits(p, rewards, [-1e30, 0])
    p[:, :-1] *= 0.875
    p[:, :-1, -1] = 0.125
    v = solve_mdp(p, rewards, 1).values
    assert_allclose(q_values(p, rewards, 1, v).max(1), v, rtol=1e-12, atol=1e-12)
    assert v[-2:] == pytest.approx([-8e30, 0])


def test_a_wide_lake_on_which_policies_can_linger_for_ages():
    p, rewards = read_env(gym.make("FrozenLake-v1", desc=generate_random_map(50, 0.93, seed=1)))
    solution = solve_mdp(p, rewards, 1)
    assert solution.error_bound < 1e-9
    chain = sparse.vstack(p, "csr")[solution.policy * len(rewards) + np.arange(len(rewards))]
    system = sparse.eye_array(2500) - chain[:-1, :-1]
    earned = sparse.linalg.spsolve(system, rewards[np.arange(2500), solution.policy[:-1]])
    assert_allclose(solution.values[:-1], earned, atol=1e-9)
    assert earned[0] == pytest.approx(1)  # no chance is greater


def test_an_ending_too_rare_for_rounding_is_never_silent():
    with pytest.warns(RuntimeWarning, match="off by inf"):
        solve_mdp([[[1, 1e-20], [0, 1]]], [-1, 0], 1)


@both_methods
@pytest.mark.parametrize("successors", [1, 3, 60])
def test_a_linear_program_agrees(method, successors):
    p, rewards = random_mdp(0, 40, 4, successors)
    allowed = -np.inf < rewards.T
    constraints = (0.95 * p - np.eye(40))[allowed], -rewards.T[allowed]
    least = linprog(np.ones(40), *constraints, bounds=(None, None)).x
    assert_allclose(solve_mdp(p, rewards, 0.95, method=method).values, least, atol=1e-5)


def test_a_large_mixing_chain_needs_few_iterations_at_any_discount():
    rng, states = np.random.default_rng(0), 10_000
    rows = np.arange(states).repeat(4)
    transitions = [
        sparse.coo_array((np.full(4 * states, 0.25), (rows, rng.permutation(rows)))) for _ in "abc"
    ]
    rewards = rng.random((states, 3))
    solution = solve_mdp(transitions, rewards, 0.99999)
    assert solution.iterations < 15
    q = q_values(transitions, rewards, 0.99999, solution.values)
    assert_allclose(q.max(1), solution.values, rtol=1e-12)
    assert_array_equal(q.argmax(1), solution.policy)


def test_a_maze_is_solved_in_far_fewer_iterations_than_its_length():
    moves, _ = Gridworld(n=70).tables()
    doors = moves[1] + moves[3]
    doors.data = 1 + np.random.default_rng(0).random(doors.nnz)
    doors = sparse.csr_array(minimum_spanning_tree(doors))
    passages = [move * (doors + doors.T > 0) for move in moves]
    transitions = [p + sparse.diags_array(1 - p.sum(1)) for p in passages]
    rewards = np.full((70**2, 5), -1.0)
    rewards[0, 4] = 0
    solution = solve_mdp(transitions, rewards, 0.9999)
    steps = dijkstra(doors, directed=False, indices=0, unweighted=True)
    assert_within_bound(solution, (0.9999**steps - 1) / (1 - 0.9999))
    assert solution.iterations < 20 < steps.max() / 10


@pytest.mark.parametrize(("room", "gamma"), [(1e12, 0.999999), (2.5e5, 0.999)])
def test_a_slow_random_walk_with_and_without_room_to_factorise(room, gamma, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=room))
    ring = np.random.default_rng(0).permutation(1000)
    step = sparse.coo_array((np.full(1000, 0.5), (ring, np.roll(ring, 1))))
    wave = np.cos(2 * np.pi * ring.argsort() / 1000)  # an eigenvector of the walk
    solution = solve_mdp([step + step.T], wave[:, None], gamma)
    assert_within_bound(solution, wave / (1 - gamma * np.cos(2 * np.pi / 1000)))


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(0, 25), st.sampled_from([0.5, 1]))
def test_backward_induction_matches_a_plain_loop(seed, states, horizon, gamma):
    p, rewards = random_mdp(seed, states, 5)
    final = np.random.default_rng(seed).normal(0, 30, states)
    options = {"horizon": horizon, "final_reward": final}
    solution = solve_mdp(p, rewards, gamma, **options)
    assert solution.policy.shape == (horizon, states)
    assert_array_equal(solution.values[horizon], final)
    for t in range(horizon):
        q = q_values(p, rewards, gamma, solution.values[t + 1])
        assert_allclose(solution.values[t], q.max(1), atol=1e-11)
        assert_allclose(q[np.arange(states), solution.policy[t]], q.max(1), atol=1e-11)
    followed = evaluate_policy(p, rewards, gamma, solution.policy, **options)
    assert_allclose(followed.values, solution.values, atol=1e-11)


@given(st.integers(0, 10**6), st.integers(1, 30), st.booleans())
def test_a_policy_s_value_solves_its_linear_system(seed, states, certain):
    p, rewards = random_mdp(seed, states)
    chances = np.random.default_rng(seed).random(rewards.shape) * (rewards > -np.inf)
    chances = np.eye(3)[chances.argmax(1)] if certain else chances / chances.sum(1, keepdims=True)
    policy = chances.argmax(1) if certain else chances
    chain, r = np.einsum("sa,ast->st", chances, p), (chances * np.maximum(rewards, -99)).sum(1)
    solution = evaluate_policy(p, rewards, 0.99, policy)
    assert_allclose(solution.values, np.linalg.solve(np.eye(states) - 0.99 * chain, r), atol=1e-5)
    assert_array_equal(solution.policy, policy)
    assert_allclose(evaluate_policy(p, rewards, 1, policy, horizon=2).values[0], r + chain @ r)


def play(env, policy, gamma, seed):
    """The first state and the discounted return of an episode; `policy` has a row for each time."""
    start, total = env.reset(seed=seed)[0], 0.0
    state = start
    for t, actions in enumerate(policy):
        state, reward, terminated, truncated, _ = env.step(int(actions[state]))
        total += gamma**t * reward
        if terminated or truncated:
            break
    return start, total


@pytest.mark.parametrize("name", ["Taxi-v4", "CliffWalking-v1", "Gridworld-v0"])
def test_values_are_the_returns_of_real_episodes(name):
    solution = solve_mdp(*read_env(name), 0.8)
    for seed in range(5):
        start, total = play(gym.make(name), [solution.policy] * 100, 0.8, seed)
        assert total == pytest.approx(solution.values[start], abs=1e-6)


def test_an_ending_is_final():
    # The cliff's goal has moves of its own, and Taxi's passenger could be delivered for ever.
    assert solve_mdp(*read_env("CliffWalking-v1"), 1, horizon=50).values[0, 36] == -13
    taxi = solve_mdp(*read_env("Taxi-v4"), 0.99).values
    assert (len(taxi), taxi.max(), taxi[-1]) == pytest.approx((501, 20, 0), abs=1e-6)


def test_frozen_lake_is_won_as_often_as_predicted():
    env = gym.make("FrozenLake-v1")
    solution = solve_mdp(*read_env(env), 1, horizon=env.spec.max_episode_steps)
    wins = np.mean([play(env, solution.policy, 1, seed)[1] for seed in range(1000)])
    assert wins == pytest.approx(solution.values[0, 0], abs=0.042)  # three standard errors


def test_the_gridworld_s_two_tables_agree():
    class Listed(Gridworld):
        """Read through P, as any other env is."""

    (p, rewards), (listed, listed_rewards) = read_env(Gridworld(3, 3)), read_env(Listed(3, 3))
    assert_array_equal(sparse.vstack(p).toarray(), sparse.vstack(listed).toarray())
    assert_array_equal(rewards, listed_rewards)


def test_envs_that_their_tables_misdescribe_are_refused():
    with pytest.raises(TypeError, match="not a tabular env"):
        read_env("CartPole-v1")
    with pytest.raises(ValueError, match="the wrapper TransformReward"):
        read_env(gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: -r))
    with pytest.raises(ValueError, match="fickle"):
        read_env(gym.make("Taxi-v4", fickle_passenger=True))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def wide_indices(matrix):
    csr = sparse.csr_array(matrix)
    csr.indices, csr.indptr = csr.indices.astype(np.int64), csr.indptr.astype(np.int64)
    return csr


def with_duplicates(matrix):
    csr = sparse.csr_array(matrix)
    parts = csr.data.repeat(2) / 2, csr.indices.repeat(2), 2 * csr.indptr
    return sparse.csr_array(parts, shape=csr.shape)


LAYOUTS = {
    "lists": np.ndarray.tolist,
    "float32": np.float32,
    "big-endian": lambda x: x.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda x: x.repeat(2, -1)[..., ::2],
    "read-only": read_only,
}
FORMATS = [getattr(sparse, f"{name}_array") for name in ("csr", "csc", "coo", "lil", "dok", "bsr")]
FORMATS += [sparse.csr_matrix, sparse.dia_matrix, wide_indices, with_duplicates, np.array]


@pytest.mark.parametrize("states", [6, 40])  # read as dense, and as sparse
def test_ordinary_input_gives_the_same_answer(states):
    p, rewards = random_mdp(1, states)
    clean = solve_mdp(p, rewards, 0.9, tolerance=1e-11)
    inputs = [(convert(p), convert(rewards)) for convert in LAYOUTS.values()]
    inputs += [(tuple(map(convert, p)), rewards) for convert in FORMATS]
    inputs += [([p[0].tolist(), *map(sparse.csr_array, p[1:])], rewards)]
    inputs += [(np.array([sparse.csr_matrix(m) for m in p]), rewards)]
    for given_p, given_rewards in inputs:
        solution = solve_mdp(given_p, given_rewards, 0.9, tolerance=1e-11)
        assert_allclose(solution.values, clean.values, atol=2e-11, rtol=0)
        assert_array_equal(solution.policy, clean.policy)
    integers = solve_mdp(SWAP[0].astype(bool), SWAP[1].astype(int), 0.5)
    assert_allclose(integers.values, [2, 1])


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array])
def test_rows_are_rescaled_in_a_copy(convert):
    nearly, rewards = FOREST[0] * (1 + 5e-6), FOREST[1].copy()
    given = nearly.copy() if convert is np.array else list(map(convert, nearly))
    assert_allclose(solve_mdp(given, rewards, 0.999).values, solve_mdp(*FOREST, 0.999).values)
    assert_array_equal([sparse.csr_array(m).toarray() for m in given], nearly)
    assert_array_equal(rewards, FOREST[1])


@pytest.mark.parametrize("junk", [0, np.nan, -3])
def test_the_rows_of_forbidden_actions_are_ignored(junk):
    p, rewards = random_mdp(2, 8)
    clean = solve_mdp(p, rewards, 0.9)
    p[-np.inf == rewards.T] = junk
    for given_p in (p, list(map(sparse.csr_array, p))):
        assert_allclose(solve_mdp(given_p, rewards, 0.9).values, clean.values)


@both_methods
def test_stopping_short_is_never_silent(method):
    problem = *read_env(Gridworld()), 0.9
    with pytest.warns(RuntimeWarning, match="the cap of 2 iterations"):
        assert not solve_mdp(*problem, method=method, max_iterations=2).converged
    with pytest.warns(RuntimeWarning, match="the limit of rounding"):
        assert solve_mdp(*problem, method=method, tolerance=1e-20).error_bound < 1e-11


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"discount": 1}, "discount of 1 .* state 2 is infinite.* or a horizon"),
        ({"discount": 1, "rewards": -FOREST[1]}, "state 0 cannot reach an ending"),
        ({"discount": 1, "policy": [0, 0, 0]}, "state 0 never ends under this policy"),
        ({"rewards": [0, 1]}, r"or \(S,\) or \(A, S, S\); got \(2,\)"),
        ({"rewards": [sparse.eye(3)] * 3}, r"got \(3, 3, 3\)"),
        ({"rewards": [sparse.eye(3), sparse.eye(2)]}, "rewards .* got matrices of shapes"),
        ({"rewards": np.full((2, 3, 3), np.nan)}, "state 0 has nan"),
        ({"rewards": np.ones((2, 3, 3)), "transitions": 0 * FOREST[0]}, "sum to 0, not 1"),
        ({"rewards": np.ones((2, 3, 3)), "transitions": np.nan * FOREST[0]}, "include nan"),
        ({"rewards": np.ma.masked_equal([0, 1, 4], 1)}, "state 1 has no allowed action"),
        ({"transitions": np.ma.masked_equal(FOREST[0], 0)}, "transitions has masked"),
        ({"transitions": [np.ma.masked_equal(np.eye(3), 0), sparse.eye(3)]}, "has masked"),
        ({"transitions": [list(np.ma.masked_equal(np.eye(3), 0))] * 2}, "has masked"),
        ({"policy": np.ma.masked_equal([0, 1, 0], 1)}, "policy has masked"),
        ({"horizon": 2, "final_reward": [0, np.ma.masked, 0]}, "final_reward has masked"),
        ({"discount": -0.1}, "between 0 and 1"),
        ({"discount": np.nan}, "discount must be a finite number"),
        ({"rewards": [[0, 0], [-np.inf, -np.inf], [0, 0]]}, "state 1 has no allowed action"),
        ({"rewards": [[0, 0], [0, 0], [0, np.nan]]}, "state 2 has nan"),
        ({"rewards": [[np.inf, 0], [0, 0], [0, 0]]}, "state 0 has inf"),
        ({"rewards": FOREST[1].T}, r"\(S, A\) = \(3, 2\) .* got \(2, 3\)"),
        ({"rewards": FOREST[1] * 1j}, "real numbers"),
        ({"transitions": FOREST[0].swapaxes(0, 1)}, r"For \(S, A, S\), use swapaxes"),
        ({"transitions": FOREST[0].swapaxes(1, 2)}, "action 0 in state 0 sum to 0.3, not 1"),
        ({"transitions": [np.eye(3), 2 * np.eye(3) - 1 / 3]}, "action 1 .* must be probabilities"),
        ({"transitions": [sparse.eye(3), np.nan * sparse.eye(3)]}, "include nan"),
        ({"transitions": [sparse.eye(3), sparse.eye(4)]}, "got matrices of shapes"),
        ({"transitions": [[[1]], [[1, 0], [0, 1]]]}, "rectangular"),
        ({"transitions": sparse.eye(3)}, "got one sparse matrix"),
        ({"transitions": []}, r"must be \(A, S, S\)"),
        (
            {"transitions": [sparse.csr_array(([1.0] * 3, [0, 1, 3], range(4)), (3, 3))] * 2},
            "state 2 lead outside",
        ),
        ({"method": "vi"}, "method must be one of"),
        ({"tolerance": 0}, "tolerance must be positive"),
        ({"max_iterations": 0}, "max_iterations must be"),
        ({"horizon": 2.5}, "horizon must be"),
        ({"final_reward": [0, 0, 0]}, "give a horizon"),
        ({"horizon": 2, "final_reward": [0, 0]}, r"final_reward must be \(S,\)"),
        ({"policy": [0, 1]}, r"policy must be \(S,\)"),
        ({"policy": [0, 2, 0]}, "has 2 in state 1"),
        ({"policy": [0, 0, 0.5]}, "has 0.5 in state 2"),
        ({"policy": np.ones((3, 2))}, "sum to 1, but state 0"),
        ({"policy": [0, 1, 0], "rewards": [[0, -np.inf]] * 3}, "action 1 in state 1, where it"),
    ],
)
def test_bad_input_is_named(change, message):
    arguments = {"transitions": FOREST[0], "rewards": FOREST[1], "discount": 0.9} | change
    with pytest.raises(ValueError, match=message):
        (evaluate_policy if "policy" in change else solve_mdp)(**arguments)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("states, horizon", [(10**6, None), (2, 10**12)])
def test_too_large_a_problem_is_refused_before_memory_is_taken(states, horizon):
    p, rewards = np.broadcast_to(1 / states, (2, states, states)), np.broadcast_to(0, (states, 2))
    solve_mdp(*SWAP, 0.9)  # loading the kernels takes memory

    def attempt():
        with pytest.raises(MemoryError, match=r"needs [\d,.]+ GB"):
            solve_mdp(p, rewards, 0.9, horizon=horizon)

    assert peak_bytes(attempt) < 1e6


def test_the_transitions_are_not_copied():
    p = np.random.default_rng(0).dirichlet(np.ones(200), (20, 200))
    rewards = p[:, :, 0].T.copy()
    for given_p in (p, list(map(sparse.csr_array, p))):
        solve_mdp(given_p, rewards, 0.9)
        assert peak_bytes(lambda p=given_p: solve_mdp(p, rewards, 0.9)) < p.nbytes / 5
