"""The Riccati prior, and the problems on which it must not be trusted."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ctrl_envs import Choices, Interval
from ctrl_envs.analysis import Survey
from pinn_agent import Tuning
from pinn_agent.networks import find_prior
from tests.pinn_agent.test_agent import STATES, small
from tests.support import line

GAIN = (5**0.5 - 1) / 2  # the cost-to-go is GAIN |x|²


def bowl(size=1, hazard=lambda x: 0, **changes):
    parts = {"states": [Interval(-1, 1)] * size, "controls": [Interval(-1, 1)] * size} | changes
    return line(reward=None, cost=lambda x, u: (x**2).sum(1) + (u**2).sum(1) + hazard(x), **parts)


def test_a_linear_quadratic_problem_needs_one_round():
    agent = small(bowl(2)).learn(33)
    assert agent.converged
    assert_allclose(agent.value([0.4, -0.3]), GAIN / 4, rtol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_a_small_hazard_is_not_overlooked(seed):
    problem = bowl(2, lambda x: 30 * (np.linalg.norm(x - 0.3, axis=1) < 0.04))
    assert not small(problem, seed=seed).learn(33).finished


@pytest.mark.parametrize("second", [lambda x: 0, lambda x: x / 2, lambda x: 1e-3])
def test_a_feeble_choice_spends_no_fuel(second):
    def effort_cost(dynamics, count):
        problem = bowl(dynamics=dynamics, controls=[Choices([-1, 0, 1])] * count)
        return find_prior(Survey(problem), True, Tuning()).effort_cost

    both = effort_cost(lambda x, u: u[:, :1] + second(x) * u[:, 1:], 2)
    assert both.tolist() == pytest.approx(effort_cost(lambda x, u: u, 1).tolist(), rel=0.01)


@pytest.mark.parametrize("epsilon", [0.05, lambda history: 0.05])
def test_viscosity_raises_the_cost_at_rest_whatever_the_weights_began_as(epsilon):
    agent = small(bowl(), epsilon=epsilon)
    agent.set_parameters(small(bowl()).learn().get_parameters())
    agent.learn(600)
    assert -agent._trainer.current()(np.zeros((1, 1)))[0] == pytest.approx(0.1 * GAIN, rel=0.2)


def test_training_undoes_a_shift_of_the_value_at_rest():
    agent = small(bowl(hazard=lambda x: x[:, 0] ** 4))
    agent.policy.raise_by(0.02)
    assert agent.learn(8).value([0]) == pytest.approx(0, abs=1e-9)


def test_weights_keep_their_own_prior_or_lack_of_one():
    plain, other = small(), small()
    other.policy.pin(find_prior(other.survey, True, Tuning()), other.survey.top)
    algorithm = small(method="collocation", network="mlp")
    before = algorithm.value(STATES)
    with pytest.raises(ValueError, match="prior"):
        algorithm.set_parameters(other.get_parameters())
    assert_array_equal(algorithm.value(STATES), before)
    other.set_parameters(plain.get_parameters(), exact_match=False)
    assert_array_equal(other.value(STATES), plain.value(STATES))
