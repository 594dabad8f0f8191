"""Each baseline that takes a problem accounts for its noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from baselines import A2CAgent, GridDP, PPOAgent
from ctrl_envs import Choices, Interval
from experiments.problems import noisy
from tests.support import line


def test_the_grid_finds_the_noises_constant():
    case = noisy.noisy_lqr()
    grid = GridDP(case.problem).learn()
    assert grid.value([0, 0]) == pytest.approx(-0.247214, rel=0.01)
    assert case.error(grid.value) < 0.01
    x = case.problem.sample(np.random.default_rng(0), 100) * 0.9
    assert_allclose(grid.control(x), case.control(x), atol=0.012)  # 1% of its range


def test_the_grid_solves_mertons_problem():
    grid, wealth = GridDP(noisy.merton().problem).learn(), np.array([0.5, 1, 2])
    assert grid.converged
    assert_allclose(grid.value(wealth), -625 / wealth, rtol=0.02)
    assert_allclose(grid.control(wealth), [[0.04, 0.5]] * 3, rtol=0.02)


@pytest.mark.parametrize("name", ["shaky_hand", "noisy_exit", "reflected"])
def test_the_grid_meets_noise_at_every_kind_of_edge(name):
    case = getattr(noisy, name)()
    assert case.error(GridDP(case.problem).learn().value) < 0.005


def test_noise_along_a_diagonal_with_a_horizon():
    """One noise moves both coordinates alike, so E x₀x₁ grows at the rate σ²."""
    problem = line(
        dynamics=lambda x, u: 0 * x[:, :2],
        diffusion=lambda x, u: np.full((len(x), 2, 1), 0.5),
        reward=lambda x, u: 0 * u,
        states=[Interval(-2, 2, "saturate")] * 2,
        controls=[Choices([0])],
        discount_rate=0,
        horizon=1,
        final_reward=lambda x: x[:, 0] * x[:, 1],
    )
    assert GridDP(problem, [81, 81, 11]).learn().value([0, 0, 0]) == pytest.approx(0.25, rel=0.02)


def test_a_saved_grid_knows_its_noise(tmp_path):
    def problem(size):
        return line(diffusion=size and (lambda x, u: np.full((len(x), 1, 1), size)))

    grid = GridDP(problem(0.1), 21).learn()
    grid.save(path := tmp_path / "grid")
    assert GridDP.load(path, problem(0.1)).control(0.95) == grid.control(0.95)
    for other in (None, 0.2):
        with pytest.raises(ValueError, match="diffusion"):
            GridDP.load(path, problem(other))


@pytest.mark.parametrize("cls", [PPOAgent, A2CAgent])
def test_model_free_agents_train_with_the_noise_of_a_whole_hold(cls):
    problem = line(diffusion=lambda x, u: np.full((len(x), 1, 1), 0.1), dt=0.001)
    agent = cls(problem, seed=0, envs=2048, interval=0.04)
    batch = agent.model.env.unwrapped.batch
    batch.reset(seed=0, options={"state": [0.5]})
    assert batch.step(np.zeros((2048, 1)))[0].std() == pytest.approx(0.1 * 0.04**0.5, rel=0.07)
