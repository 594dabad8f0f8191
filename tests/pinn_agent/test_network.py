"""The hand-written derivatives and the optimiser, against autograd and a plain loop."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ctrl_envs import Angle, Interval
from ctrl_envs.analysis import Survey
from ctrl_envs.control import Jet
from pinn_agent import Settings, arrays
from pinn_agent.networks import ValueNetwork, bodies
from pinn_agent.training.optimisers import Adam, Soap
from tests.pinn_agent.reference import PlainNetwork, derivatives
from tests.support import line

pytestmark = pytest.mark.usefixtures("unchecked")

seeds = st.integers(0, 10**6)
AXES = [Interval(0, 10), Angle(), Interval(-0.5, 0), Angle()]
SURVEY = Survey(line(states=AXES, controls=[Interval(-1, 1)] * 4))


def build(rng, **settings):
    network = ValueNetwork(
        SURVEY, Settings(width=6, **settings), torch.device("cpu"), torch.float64
    )
    network.initialise(rng, top=3, spread=10, gap=0.2, prior=None)
    return network


def present(jet):
    return [part for part in jet if part is not None]


def flat(gradients):
    """Our gradients by layer, less the rows of the constant units, which must be zero."""
    *layers, last = (layer for stack in gradients for layer in np.asarray(stack))
    assert not any(layer[0].any() for layer in layers)
    return [*(layer[1:] for layer in layers), last]


@given(
    seeds,
    st.integers(2, 4),
    st.sampled_from(["mlp", "fourier"]),
    st.sampled_from(["integral", "collocation"]),
    st.booleans(),
    st.booleans(),
)
def test_derivatives_match_autograd(seed, depth, kind, method, curved, tensors):
    rng = np.random.default_rng(seed)
    network = build(rng, depth=depth, network=kind, method=method)
    for weight in network.trained():
        weight += rng.normal(0, 0.2, weight.shape)
    plain, x = PlainNetwork(network), SURVEY.problem.sample(rng, 9)
    by = Jet(rng.normal(size=9), rng.normal(size=(9, 4)), None, rng.normal(size=9) * curved)
    by.value[0] = by.gradient[0] = 0
    expected = derivatives(plain, torch.tensor(x))
    sum((a * torch.tensor(b)).sum() for a, b in zip(expected, present(by), strict=True)).backward()

    with pytest.MonkeyPatch.context() as patch:  # other devices take the tensors' path
        patch.setattr(bodies, "view", torch.Tensor.detach if tensors else arrays.view)
        jet, pullback = network.second_order(x) if curved else network.first_order(x)
        gradients = flat(pullback(by))
    for ours, theirs in zip(
        [*present(jet), *gradients], [*expected[: 2 + curved], *plain.gradients()], strict=True
    ):
        assert_allclose(ours, theirs.detach(), rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("curved", [False, True])
def test_a_users_module_has_the_same_derivatives(curved):
    rng = np.random.default_rng(0)
    ours = build(rng, depth=2, method="collocation")
    first, second, last = PlainNetwork(ours).layers
    theirs = build(
        rng, network=torch.nn.Sequential(first, torch.nn.Tanh(), second, torch.nn.Tanh(), last)
    )
    x = SURVEY.problem.sample(rng, 9)
    by = Jet(rng.normal(size=9), rng.normal(size=(9, 4)), None, rng.normal(size=9))
    with torch.inference_mode():
        (a, pull_a), (b, pull_b) = (
            n.second_order(x) if curved else n.first_order(x) for n in (ours, theirs)
        )
        split = [part for layer in flat(pull_a(by)) for part in (layer[:, 1:], layer[:, 0])]
        for one, other in zip([*present(a), *split], [*present(b), *pull_b(by)], strict=True):
            assert_allclose(np.ravel(one), np.ravel(other), rtol=1e-4, atol=1e-5)  # via float32


def test_adam_matches_torch():
    gradients = np.random.default_rng(0).normal(size=(20, 1, 3, 2))
    ours, theirs = np.zeros((1, 3, 2)), torch.zeros(1, 3, 2, dtype=torch.float64)
    adam, reference = Adam(ours), torch.optim.Adam([theirs], 0.1)
    for count, gradient in enumerate(gradients, 1):
        ours -= 0.1 * adam.direction(gradient, count)
        theirs.grad = torch.tensor(gradient)
        reference.step()
    assert_allclose(ours, theirs, atol=1e-12)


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
