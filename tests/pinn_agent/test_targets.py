"""The walkers' targets and their loss, against definitions, closed forms and differences."""

import numpy as np
import pytest
import torch
from hypothesis import given
from numpy.testing import assert_allclose

from ctrl_envs import Choices, Interval
from ctrl_envs.analysis import Survey
from ctrl_envs.control import Jet
from experiments.problems.awkward import GAIN, slow_lq
from experiments.problems.case import lqr
from pinn_agent import HJBPINN, Tuning
from pinn_agent.integral.regression import state_losses
from pinn_agent.integral.sampler import Sampler
from pinn_agent.integral.targets import Targets, lambda_returns, targets_of
from pinn_agent.integral.walkers import Pace, Paths, walk
from pinn_agent.integral.walls import Toll
from pinn_agent.networks import assured_cost
from tests.pinn_agent.reference import PlainNetwork, derivatives
from tests.pinn_agent.test_network import SURVEY, build, flat, seeds

TRACE, STEPS = 5, 8


def random_paths(rng, walkers=4):
    """Returns V where each step led, too."""
    gain, following = rng.normal(size=(2, STEPS, walkers))
    cut = rng.random((STEPS, walkers)) < 0.2
    cut[-1] = True
    discount = 0.9 * (rng.random((STEPS, walkers)) > 0.1)
    empty = Paths._make([None] * len(Paths._fields))
    return empty._replace(gain=gain, leak=1 - discount, cut=cut), following


@given(seeds)
def test_lambda_returns_are_the_weighted_mean_of_n_step_returns(seed):
    (paths, following), lam = random_paths(np.random.default_rng(seed)), np.exp(-1 / TRACE)
    for (t, i), ours in np.ndenumerate(lambda_returns(paths, following, TRACE)[0]):
        expected, earned, discount, weight = 0, 0, 1, 1
        for k in range(t, len(paths.cut)):
            earned, discount = (
                earned + discount * paths.gain[k, i],
                discount * (1 - paths.leak[k, i]),
            )
            share = weight if paths.cut[k, i] else weight * (1 - lam)
            expected += share * (earned + discount * following[k, i])
            weight -= share
        assert_allclose(ours, expected, atol=1e-12)


def test_states_along_paths_do_not_pile_up_where_walkers_wait():
    rng, domain = np.random.default_rng(0), slow_lq().problem.domain
    x = np.where(np.arange(1000) < 100, rng.uniform(0.5, 1, 1000), 0).reshape(10, 100, 1)
    paths = random_paths(rng)[0]._replace(x=x, after=0.9 * x)
    assert 0.1 < (paths.along(domain, 2000, rng) == 0).mean() < 0.25  # though nine in ten wait


def test_reliance_is_the_share_of_a_constant_that_reaches_the_return():
    paths, following = random_paths(np.random.default_rng(0))
    returns, reliance = lambda_returns(paths, following, TRACE)
    raised, _ = lambda_returns(paths, following + 3, TRACE)
    assert_allclose(raised - returns, 3 * reliance, atol=1e-12)


@pytest.mark.parametrize(("error", "most"), [(0, 0.01), (0.3, 0.2)])
def test_targets_keep_the_riccati_solution_and_draw_a_wrong_one_towards_it(error, most):
    box, forces = [Interval(-1, 1, "open")] * 2, [Interval(-50, 50)]
    case = lqr([[0, 1], [4, 0]], [[0], [1]], 0.5, states=box, controls=forces)
    agent, rng = HJBPINN(case.problem, seed=0), np.random.default_rng(0)
    network, survey = agent._trainer.network, agent.survey
    p, weights = network.prior.p, network.weights()
    network.set_weights(weights | {"prior.p": (1 + error) * p})
    x, pace = case.problem.sample(rng, 64), Pace(0.01, 4, None, 0.0, 0.0, Toll(1.0, 1.0, 1.0))
    newborn = case.problem.sample(rng, 128)
    paths, _ = walk(survey, network.forward, x, newborn, pace, Tuning(), rng)
    targets = targets_of(survey, network, paths, pace, Tuning())
    assert abs(targets.value[0] / case.value(x) - 1).mean() < most
    assert abs(targets.gradient[0] + 2 * x @ p).mean() < most * abs(2 * x @ p).mean()


@pytest.mark.parametrize("finite", [False, True])
def test_a_v_that_is_too_steep_beside_the_rest_does_not_confirm_itself(finite):
    """Finite controls are left alone: they have to overshoot, and V must know what that costs."""
    controls = Choices([-1, 0, 1]) if finite else Interval(-1, 1)
    agent = HJBPINN(slow_lq(controls=[controls]).problem, seed=0, tuning=Tuning(late_prior=False))
    network, survey, rng = agent._trainer.network, agent.survey, np.random.default_rng(0)
    network.trained()[-1][0, 0, 0] += 1  # which lowers V everywhere but at the rest
    x = rng.uniform(-1, 1, (64, 1)) * np.sqrt(network.prior.ceiling / network.prior.p / 1000)
    pace = Pace(survey.h, 1, None, 0.0, 0.0, Toll(1.0, 1.0, 1.0), assured_cost(survey, Tuning()))
    paths, _ = walk(survey, network.forward, x, np.vstack([x, x]), pace, Tuning(), rng)
    targets = targets_of(survey, network, paths, pace, Tuning())
    least = -2 * network.prior.quadratic(survey.problem.domain, x)[0]
    assert (paths.gain.sum(0) < least).mean() > 0.9
    assert (targets.value[0] >= least - 1e-12).all() != finite


@pytest.mark.parametrize(
    "trouble",
    [
        {"controls": [Interval(-0.2, 0.2)]},
        {"states": [Interval(-0.2, 2)]},
        {"reward": lambda x, u: -(x**2) - u**2 - 9 * (abs(x - 0.2) < 0.05)},
        {"obstacle": lambda x: abs(x[:, 0] - 0.2) - 0.05},
    ],
)
def test_that_is_only_as_far_as_nothing_troubles_the_riccati_controller(trouble):
    usual, troubled = (assured_cost(Survey(slow_lq(**a).problem), Tuning()) for a in ({}, trouble))
    assert 0 < troubled < GAIN * 0.2**2 < usual


@pytest.mark.parametrize("limit", [10, 20])
def test_generous_limits_on_the_control_do_not_shorten_the_walkers_step(limit):
    survey, usual = (Survey(slow_lq(controls=[Interval(-a, a)]).problem) for a in (limit, 5))
    assert survey.gait == pytest.approx(usual.gait, rel=0.1)
    assert survey.h == pytest.approx(usual.h * 5 / limit, rel=0.1)


@given(seeds)
def test_the_regressions_gradient_matches_autograd(seed):
    rng = np.random.default_rng(seed)
    network, x, noisy = build(rng), SURVEY.problem.sample(rng, 9), bool(seed % 2)
    v, p, usual, tilt = rng.normal(size=9), rng.normal(size=(9, 4)), 0.2, rng.uniform(6, 9, 4)
    plain = PlainNetwork(network)
    value, gradient, _ = derivatives(plain, torch.tensor(x), laplacian=False)
    error = ((3 - value) / 2).asinh() - torch.tensor(np.arcsinh((3 - v) / 2))
    unit = (4 + (3 - value.detach()) ** 2).sqrt()[:, None] * torch.tensor(tilt)
    excess = (1 + (((gradient - torch.tensor(p)) / unit) ** 2).mean(1)).sqrt() - 1
    knee = torch.tensor(np.where(error.detach() < 0, 0.04, 0.01))  # the first if V is too high
    first = error**2 / 2 if noisy else knee**2 * ((1 + (error / knee) ** 2).sqrt() - 1)
    trusted = rng.integers(2, size=9).astype(float)
    (loss := (first + 0.2 * 12 * usual**2 * torch.tensor(trusted) * excess).mean()).backward()

    (jet, pullback), units = network.first_order(x), Jet(np.array([usual]), tilt[None])
    given = jet, Targets(v, p, trusted, 0 * v), units, network.head, not noisy, Tuning()
    ours, by_value, by_gradient = state_losses(network.ansatz, *given)
    assert ours.mean() == pytest.approx(loss.item())
    for a, b in zip(
        flat(pullback(Jet(by_value / 9, by_gradient / 9))), plain.gradients(), strict=True
    ):
        assert_allclose(a, b, atol=1e-9)


def test_approaches_lie_where_an_unstable_state_can_be_saved():
    case = lqr([[1]], [[1]], 1, states=[Interval(-10, 10)], controls=[Interval(-1, 1)])
    x = Sampler(Survey(case.problem), np.random.default_rng(0)).approaches
    assert 0.5 < abs(x).max() < 1
