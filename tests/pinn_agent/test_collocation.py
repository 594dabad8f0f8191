"""The paper's Algorithm 1: its losses, its three boundary cases, and what it converges to."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ctrl_envs import Choices, Interval, evaluate
from ctrl_envs.analysis import Survey
from ctrl_envs.control import Jet
from experiments.problems import CASES, Case
from experiments.problems.presets import PAPER_SETTINGS
from pinn_agent import HJBPINN, NonAdaptiveScheduler
from pinn_agent.pointwise.boundary import Boundary, sample_boundary
from pinn_agent.pointwise.residual import boundary
from tests.pinn_agent import reference
from tests.support import line

pytestmark = pytest.mark.usefixtures("unchecked")

PENDULUM = "Pendulum-CT-v0"


survey_of = functools.cache(Survey)


def short(env=None, **settings):
    defaults = {"method": "collocation", "seed": 0, "samples": 250, "iterations": 6, "width": 8}
    defaults["epsilon"] = NonAdaptiveScheduler(every=2)
    return HJBPINN(env or gym.make(PENDULUM, dt=0.05), **defaults | settings)


def breach(problem, x, v, slope):
    """The boundary residual at one end of a line."""
    side, domain = int(x > problem.domain.middle[0]), problem.domain
    kinds = (mask[side] for mask in (domain.terminal, domain.endings, domain.walls))
    point = Boundary(np.array([[x]], float), np.array([[2.0 * side - 1]]), *kinds)
    jet = Jet(np.array([v], float), np.array([[slope]], float))
    return boundary(survey_of(problem), point, jet, 1, 1).value[0]


def test_the_defaults_are_the_papers():
    agent = HJBPINN(PENDULUM, method="collocation")
    shapes = [weight.shape[1:] for weight in agent.policy.trained()]
    assert shapes == [(80, 4), (100, 80), (100, 100), (1, 100)]
    assert (agent.epsilon, agent.learning_rate, agent._trainer.updates_left) == (1, 8.5e-4, 30_000)


@pytest.mark.parametrize("network", ["mlp", "fourier"])
def test_an_update_matches_plain_autograd(network):
    trainer = short(network=network, boundary_weight=0, regulariser_weight=0.5).learn(7)._trainer
    rng, plain = np.random.default_rng(0), reference.PlainNetwork(trainer.network)
    x, edge = trainer.problem.sample(rng, 100), sample_boundary(trainer.problem, rng, 100)
    earlier = trainer.network.with_weights(trainer.anchor)(x)[0]
    loss, v = reference.residual_loss(trainer.problem, plain, torch.tensor(x).float(), 0.1)
    drift = reference.regulariser(v, torch.tensor(earlier).float())
    (loss + 0.5 * drift).backward()
    figures, gradients, _ = trainer.loss(x, edge, earlier, 0.1)
    assert figures["loss/pointwise_residual"] == pytest.approx(loss.item(), rel=1e-4)
    assert figures["loss/regulariser"] == pytest.approx(drift.item(), rel=1e-2)
    layers = [layer for stack in gradients for layer in stack]
    for ours, theirs in zip(layers, plain.gradients(), strict=True):
        assert_allclose(ours[-len(theirs) :], theirs, atol=2e-3 * theirs.abs().max())


def test_the_regulariser_holds_to_the_best_network_of_the_previous_epsilon():
    agent, networks = short(epsilon=NonAdaptiveScheduler(every=4), learning_rate=0.1), []
    for _ in range(4):
        networks.append(agent.learn(3)._trainer.network.weights())
    assert agent._trainer.anchor is None
    best = np.argmin([iteration.loss for iteration in agent._trainer.history])
    assert_array_equal(agent.learn(1)._trainer.anchor["body.stack0"], networks[best]["body.stack0"])


@pytest.mark.parametrize("controls", [Interval(-1, 1), Choices([-1, 1])])
@pytest.mark.parametrize("c", [1, 0.99, 0.5, 0])
def test_only_the_true_value_passes_at_a_wall(c, controls):
    """V = x + 1 - c·exp(x - 1) solves the equation for every c ≤ 1."""
    problem = line(controls=[controls])
    assert breach(problem, 1, 2 - c, 1 - c) == pytest.approx(1 - c, abs=2e-3)
    assert breach(problem, 0, 1 - c / np.e, 1 - c / np.e) == pytest.approx(0, abs=1e-12)


@pytest.fixture(scope="module")
def drifting():
    return line(reward=lambda x, u: u - u**2, dynamics=lambda x, u: u + 0.2)


@given(st.floats(-2, 2), st.floats(-2, 2))
def test_the_wall_loss_is_the_worst_over_alpha(drifting, v, slope):
    u, alpha = np.linspace(-1, 1, 401)[:, None], np.linspace(-5, 0, 501)
    worst = (v - (u - u**2 + (slope + alpha) * (u + 0.2)).max(0)).max()
    assert breach(drifting, 1, v, slope) == pytest.approx(max(worst, 0), abs=0.01)


def test_terminal_and_exit_edges():
    terminal, free = (
        line(edge, exit_reward=lambda x: 0 * x + 0.5) for edge in ("terminal", "exit")
    )
    assert [np.sign(breach(terminal, 1, v, 0)) for v in (0.4, 0.5, 0.9)] == [-1, 0, 1]
    # Staying at x = 1 earns 1, so V may lie between that and the payout, and nowhere else.
    assert [np.sign(breach(free, 1, v, 0)) for v in (0.4, 0.5, 0.9, 1.1)] == [-1, 0, 0, 1]
    forced, barred = (line("exit", dynamics=lambda x, u, d=d: u + d) for d in (2, -2))
    assert breach(forced, 1, 0.5, 0) > 0
    assert breach(barred, 1, -0.5, 0) == 0  # it cannot leave, so V may be below the payout


def test_the_boundary_is_sampled_on_every_face_but_the_periodic():
    problem = gym.make("CartPoleSwingUp-CT-v0").unwrapped.problem
    points = sample_boundary(problem, np.random.default_rng(0), 6000)
    assert_allclose(abs(points.normal).mean(0), [0, 1 / 3, 1 / 3, 1 / 3], atol=0.03)
    assert_array_equal((points.x * points.normal).sum(1), abs(points.normal) @ problem.domain.high)


@pytest.mark.parametrize("epsilon", [0.1, pytest.param(0.01, marks=pytest.mark.accept)])
@pytest.mark.parametrize(
    "method",
    [
        {},
        pytest.param(
            {"method": "collocation", "iterations": 50, "learning_rate": 3e-4},
            marks=pytest.mark.accept,
        ),
    ],
)
def test_a_fixed_epsilon_gives_the_viscous_solution(method, epsilon, seed):
    case = CASES["two_exits"](epsilon)
    agent = HJBPINN(case.problem, epsilon=epsilon, seed=seed, **method).learn()
    assert case.error(agent.value) < max(epsilon / 5, 0.01)  # V at ε = 0 is 9.4% and 1.2% away


def test_the_viscous_solution_is_the_published_one():
    for epsilon, row in {
        1: (1.069953, 1.409415),
        0.1: (0.921457, 1.164179),
        0.001: (0.886696, 1.096237),
    }.items():
        assert_allclose(CASES["two_exits"](epsilon).value(np.array([[0.1], [0.5]])), row, atol=1e-6)


@pytest.mark.accept
def test_each_kind_of_edge_selects_its_solution(seed):
    terminal = line("terminal", reward=lambda x, u: 0 * x - 1)
    for case in (
        CASES["binding_wall"](),
        Case(terminal, lambda x: np.exp(-np.minimum(x, 1 - x))[:, 0] - 1),
    ):
        agent = HJBPINN(
            case.problem, method="collocation", seed=seed, iterations=100, samples=4000
        ).learn()
        assert case.error(agent.value) < 0.05


@pytest.mark.accept
@pytest.mark.filterwarnings("ignore:HJBPINN has not converged")
def test_the_papers_scores():
    def score(task, seed):
        return evaluate(HJBPINN(task, seed=seed, **PAPER_SETTINGS[task]).learn(), task).score

    assert np.median([score(PENDULUM, seed) for seed in range(5)]) >= 3860
    assert score("CartPole-CT-v0", 0) == 5000


@pytest.mark.filterwarnings("ignore:HJBPINN has not converged")
def test_a_resumed_run_is_the_unbroken_run_and_tensorboard_shows_it(tmp_path):
    short(tensorboard_log=tmp_path / "runs").learn(8).save(tmp_path / "a")
    resumed = HJBPINN.load(tmp_path / "a").learn(reset_num_timesteps=False)
    assert (resumed.finished, resumed.num_timesteps, resumed.simulated_steps) == (True, 18, 1500)
    assert resumed.value([1, 2]) == short().learn().value([1, 2])
    events = EventAccumulator(str(next((tmp_path / "runs").iterdir()))).Reload()
    found = {
        tag: np.array([e.value for e in events.Scalars(tag)]) for tag in events.Tags()["scalars"]
    }
    assert_allclose(found["train/epsilon"], [1, 1, 0.1, 0.1, 0.01, 0.01])
    terms = [found[f"loss/{name}"] for name in ("pointwise_residual", "boundary", "regulariser")]
    assert_allclose(found["loss/total"], np.dot([1, 0.1, 1e-3], terms), rtol=1e-5)
    assert (found["train/delta"] > 0).all()
    assert (terms[2] > 0).tolist() == [False] * 2 + [True] * 4


@pytest.mark.parametrize(
    "method", [{}, {"method": "collocation", "iterations": 30, "samples": 2000}]
)
def test_a_users_module_trains_and_is_asked_for_on_loading(method, tmp_path, seed):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = torch.nn.Sequential(
            torch.nn.Linear(2, 24), torch.nn.Tanh(), torch.nn.Linear(24, 1)
        )
    case, before = CASES["ring"](), module[0].weight.clone()
    agent = HJBPINN(case.problem, seed=seed, network=module, learning_rate=0.01, **method)
    assert case.errors(agent.learn(1500))["mean"] < 0.06  # from 0.32
    assert torch.equal(module[0].weight, before)
    agent.save(tmp_path / "a")
    with pytest.raises(ValueError, match="pass it again as network="):
        HJBPINN.load(tmp_path / "a", case.problem)
    assert HJBPINN.load(tmp_path / "a", case.problem, network=module).value([1]) == agent.value([1])
    with pytest.raises(ValueError, match=r"network failed on inputs of shape \(7, 3\)"):
        HJBPINN(PENDULUM, network=module, **method)


@pytest.mark.accept
def test_fourier_features_work_with_the_default_method(seed):
    case = CASES["ring"]()
    assert case.error(HJBPINN(case.problem, seed=seed, network="fourier").learn(2000).value) < 0.08


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "pinn"}, "method must be one of"),
        ({"network": "resnet"}, "network must be one of"),
        ({"samples": 100}, "no option"),
        ({"method": "collocation", "samples": 1e9}, "samples is limited"),
        ({"method": "collocation", "boundary_weight": -1}, "boundary_weight"),
        ({"epsilon": "hybrid"}, "epsilon must be a number or a scheduler"),
        ({"epsilon": NonAdaptiveScheduler}, "epsilon must be a number or a scheduler"),
        ({"network": torch.nn.Identity()}, "must have weights"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HJBPINN(PENDULUM, **settings)
