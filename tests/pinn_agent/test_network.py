"""The hand-written derivatives and the optimiser, against autograd and a plain loop."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ctrl_envs import Angle, Interval
from pinn_agent.integral import TRACE, Paths, lambda_returns
from pinn_agent.network import Perceptron, ValueNetwork
from pinn_agent.soap import Soap
from tests.support import line

seeds = st.integers(0, 10**6)


def reference(weights, inputs):
    """The same perceptron from torch's own layers, with ordinary biases."""
    first, hidden, last = weights
    a = inputs.T[:, 1:]
    for w in (first, *hidden):
        a = torch.nn.functional.silu(2 * torch.nn.functional.linear(a, w[1:, 1:], w[1:, 0]))
    return a @ last[0, 1:] + last[0, 0]


@given(seeds, st.integers(2, 4), st.booleans())
def test_derivatives_match_autograd_on_numpy_and_torch(seed, depth, use_torch):
    rng = np.random.default_rng(seed)
    shapes = (6, 4), (depth - 1, 6, 6), (1, 6), (4, 9), (9,)
    arrays = [rng.normal(size=shape) / 2 for shape in shapes]
    arrays[3][0] = 1
    *weights, inputs, targets = [torch.tensor(a, requires_grad=True) for a in arrays]
    y = reference(weights, inputs)
    (by_input,) = torch.autograd.grad(y.sum(), inputs, retain_graph=True)
    loss = ((y - targets) ** 2).mean()
    by_weight = torch.autograd.grad(loss / 2, weights)

    *weights, inputs, targets = map(torch.tensor, arrays) if use_torch else arrays
    our_y, ours = Perceptron(*weights).input_gradient(inputs)
    assert_allclose(our_y, y.detach(), atol=1e-10)
    assert_allclose(ours[1:], by_input[1:], atol=1e-10)
    our_loss, ours = Perceptron(*weights).regression(inputs, targets)
    assert_allclose(our_loss, loss.detach())
    for a, b in zip(ours, by_weight, strict=True):
        assert_allclose(a, b, atol=1e-10)


@given(seeds)
def test_the_gradient_is_in_the_problems_units(seed):
    states = [Interval(0, 1e3), Angle(), Interval(-1e-3, 0), Angle()]
    problem, rng = line(states=states, controls=[Interval(-1, 1)] * 4), np.random.default_rng(seed)
    network = ValueNetwork(problem, 16, 3, torch.device("cpu"), torch.float64)
    network.initialise(rng, top=3, scale=2, level=1)
    x, half = problem.domain.sample(rng, 5), problem.domain.half
    differences = [network(x + e)[0] - network(x - e)[0] for e in 1e-5 * np.diag(half)]
    assert_allclose(network(x)[1] * half, np.transpose(differences) / 2e-5, atol=1e-7)


def test_soap_solves_an_ill_conditioned_quadratic_on_numpy_and_torch():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    curvature = rotation @ np.diag(np.geomspace(1e-5, 1, 8)) @ rotation.T
    for convert in (np.array, torch.tensor):
        weight, hessian = convert(rng.normal(size=(2, 8, 8))), convert(curvature)
        soap = Soap(weight)
        for count in range(1, 601):
            weight -= 0.05 * (1 - count / 600) * soap.direction(weight @ hessian, count)
        assert abs(weight).max() < 0.01


def random_paths(rng, steps=7, walkers=4):
    value, gain, following = rng.normal(size=(3, steps, walkers))
    cut = rng.random((steps, walkers)) < 0.2
    cut[-1] = True
    discount = 0.9 * (rng.random((steps, walkers)) > 0.1)
    return Paths(None, value, None, gain, discount, following, cut)


@given(seeds)
def test_lambda_returns_are_the_weighted_mean_of_n_step_returns(seed):
    paths, lam = random_paths(np.random.default_rng(seed)), np.exp(-1 / TRACE)
    for (t, i), ours in np.ndenumerate(lambda_returns(paths)[0]):
        expected, earned, discount, weight = 0, 0, 1, 1
        for k in range(t, len(paths.cut)):
            earned, discount = earned + discount * paths.gain[k, i], discount * paths.discount[k, i]
            share = weight if paths.cut[k, i] else weight * (1 - lam)
            expected += share * (earned + discount * paths.following[k, i])
            weight -= share
        assert_allclose(ours, expected, atol=1e-12)


def test_reliance_is_the_share_of_a_constant_that_reaches_the_return():
    paths = random_paths(np.random.default_rng(0))
    returns, reliance = lambda_returns(paths)
    raised, _ = lambda_returns(paths._replace(following=paths.following + 3))
    assert_allclose(raised - returns, 3 * reliance, atol=1e-12)
