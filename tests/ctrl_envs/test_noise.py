"""Noise in the envs, the evaluator and `check`, against the moments and values that it implies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from ctrl_envs import ControlEnv, ControlVectorEnv, Interval, evaluate
from ctrl_envs.dynamics import Method, draw_noise, step
from experiments.problems import noisy
from tests.ctrl_envs.test_check import failures
from tests.ctrl_envs.test_control import greedy_on
from tests.support import Constant, line

LUCK = 4  # standard errors


def steady(size):
    return lambda x, u: np.full((len(x), 1, 1), size)


def mixed(x, u):
    """Three noises, on two coordinates."""
    a, b, zero = x[:, 0], u[:, 0], np.zeros(len(x))
    return np.stack([np.stack([a, b, zero], 1), np.stack([zero, b, zero + 0.5], 1)], 1)


def plane(diffusion=mixed):
    states = [Interval(-9, 9)] * 2
    return line(dynamics=lambda x, u: u * [1, -2], diffusion=diffusion, states=states, dt=0.01)


def batched_steps(problem, x, u, count, seed=0):
    env = ControlVectorEnv(problem, count)
    env.reset(seed=seed, options={"state": x})
    return env.step(np.full((count, 1), u))


def batched(problem, x, u, count, seed=0):
    return batched_steps(problem, x, u, count, seed)[0]


def single(problem, x, u, count, seed=0):
    env = ControlEnv(problem)
    env.reset(seed=seed)
    return np.array([env.reset(options={"state": x}) and env.step([u])[0] for _ in range(count)])


@pytest.mark.parametrize(("steps", "count"), [(single, 1500), (batched, 40_000)])
@pytest.mark.parametrize(("a", "u"), [(2, 0.5), (0.3, -1)])
def test_a_step_has_the_mean_and_covariance_of_the_diffusion(steps, count, a, u):
    moves = steps(plane(), [a, 1], u, count) - [a, 1]
    covariance = 0.01 * np.array([[a * a + u * u, u * u], [u * u, u * u + 0.25]])
    white = np.linalg.solve(np.linalg.cholesky(covariance), (moves - [0.01 * u, -0.02 * u]).T)
    assert_allclose(white.mean(1), 0, atol=LUCK / count**0.5)
    assert_allclose(np.cov(white), np.eye(2), atol=LUCK * (2 / count) ** 0.5)


@pytest.mark.parametrize("steps", [single, batched])
def test_the_seed_alone_fixes_the_noise(steps):
    untraceable = plane(lambda x, u: mixed(np.asarray(x, float), u))
    first, again, other = (steps(plane(), [2, 1], 0.5, 5, seed) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).all()
    assert not untraceable.traceable
    assert_allclose(steps(untraceable, [2, 1], 0.5, 5), first)


def test_an_exit_is_found_between_the_ends_of_a_step():
    """By the reflection principle, twice as many paths touch a level as end beyond it."""
    problem = line("exit", diffusion=steady(1), dt=0.01)
    ended = batched_steps(problem, [0.9], 0, 40_000)[2]
    assert ended.mean() == pytest.approx(2 * norm.sf(1), abs=LUCK * 0.5 / 200)


def test_a_wall_reflects_the_noise_and_charges_for_it():
    """From a wall, both the distance reached and the push are distributed as |W|."""
    problem = line(diffusion=steady(1), dt=0.01)
    x, *_, info = batched_steps(problem, [0], 0, 40_000)
    pushed = info["wall_penalty"] / problem.scales.wall_penalty * 0.5
    assert_allclose([x.mean(), pushed.mean()], 0.1 * (2 / np.pi) ** 0.5, atol=LUCK * 0.06 / 200)


def test_time_passes_without_noise():
    x = batched(line(diffusion=steady(1), horizon=1, dt=0.01), [0.5, 0], 0, 4000)
    assert x[:, 0].std() == pytest.approx(0.1, rel=0.05)
    assert_allclose(x[:, 1], 0.01)


def test_a_step_that_the_horizon_cuts_short_has_the_noise_of_what_is_left():
    problem = line(diffusion=steady(1), reward=lambda x, u: 1 + 0 * u, horizon=1, dt=0.04)
    x, reward, ended, *_ = batched_steps(problem, [0.5, 0.9975], 0, 4000)
    assert x[:, 0].std() == pytest.approx(0.05, rel=0.05)
    assert_allclose(reward, 0.0025)
    assert ended.all()


def test_evaluate_and_simulate_are_noisy_and_repeatable():
    parts = {"states": [Interval(-9, 9)], "start": [(0, 0)], "dt": 0.01, "duration": 1}
    problem = line(diffusion=steady(0.5), **parts)
    first, again = (evaluate(Constant([0.0]), problem, 4000).returns for _ in range(2))
    assert_array_equal(first, again)
    assert first.var() == pytest.approx(0.25 / 3, rel=0.1)  # of ∫ σW dt
    controller = greedy_on(problem, lambda x: x[:, 0])
    paths = [controller.simulate([0], seed=seed).x[:, 0] for seed in (0, 0, 1)]
    assert_array_equal(*paths[:2])
    assert np.diff(paths[2] - paths[0]).std() == pytest.approx(0.05 * 2**0.5, rel=0.25)


@pytest.mark.parametrize(
    "case",
    [
        noisy.noisy_lqr,
        noisy.noisy_lqr_10,
        noisy.shaky_hand,
        noisy.noisy_exit,
        noisy.reflected,
        noisy.merton,
    ],
)
def test_exact_solutions_pass_the_check(case):
    problem, value, *_ = case()
    controller = greedy_on(problem, lambda x: problem.sign * value(x))
    report = controller.check()
    assert report.ok, report
    residuals = controller.residual(report.starts)
    assert np.median(abs(residuals)) < 1e-3 * abs(report.values).max()


def test_a_value_without_the_noises_constant_fails_it():
    problem, value, *_ = noisy.noisy_lqr()
    report = greedy_on(problem, lambda x: value(x) - value(0 * x)).check()
    assert "value" in failures(report)


def test_the_control_allows_for_the_noise_that_it_makes():
    problem, value, control, *_ = noisy.shaky_hand()
    x = np.linspace(-0.7, 0.7, 9)[:, None]
    for dt in (0.001, 0.01):
        assert_allclose(greedy_on(problem, value).predict(x, dt=dt)[0], control(x), atol=0.002)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"diffusion": 0.1}, "diffusion must be a function"),
        ({"diffusion": lambda x: x[..., None]}, "diffusion failed"),
        ({"diffusion": lambda x, u: 0.1}, r"diffusion must return shape \(7, 1, k\)"),
        ({"diffusion": lambda x, u: x}, "np.eye"),
        ({"diffusion": lambda x, u: np.ones((1, 1, 1))}, "diffusion must return shape"),
        ({"diffusion": lambda x, u: x[:, None] * u}, "diffusion must return shape"),
        ({"diffusion": lambda x, u: x[..., None] * u[:, 0]}, "diffusion must return shape"),
        ({"diffusion": lambda x, u: np.ones((len(x), 1, 0))}, "diffusion must return shape"),
        ({"diffusion": lambda x, u: np.sqrt(u)[..., None]}, "diffusion gives NaN"),
        ({"diffusion": lambda x, u: np.square(x, out=x)[..., None]}, "diffusion changes"),
        ({"diffusion": lambda x, u: x[..., None], "horizon": 1}, "row of diffusion must be 0"),
        (
            {
                "dynamics": lambda x, u: np.stack([x[:, 1], 1000 * (u[:, 0] - x[:, 1])], 1),
                "states": [Interval(-1, 1)] * 2,
                "diffusion": lambda x, u: np.full((len(x), 2, 1), 0.1),
            },
            "noise cannot be combined with stiff",
        ),
    ],
)
def test_a_faulty_diffusion_is_refused_by_name(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        line(**changes)


@pytest.mark.parametrize("dt", [pytest.param(None, marks=pytest.mark.accept), 0.04])
def test_noise_cannot_jump_a_small_target(dt):
    problem = line(
        dynamics=lambda x, u: 0 * u,
        diffusion=lambda x, u: np.ones((len(x), 1, 1)),
        states=[Interval(-1, 1, "saturate")],
        target=lambda x: abs(x) - 0.02,
        dt=dt,
        duration=20,
    )
    # The mean time is d (2L - d) at a distance d, and d is uniform up to L = 0.98.
    times = evaluate(Constant([0]), problem, 30_000).durations
    assert times.mean() == pytest.approx(2 / 3 * 0.98**2, rel=0.025)


def test_nor_a_small_disc():
    problem = line(
        dynamics=lambda x, u: 0 * x,
        diffusion=lambda x, u: np.eye(2) + 0 * x[..., None],
        states=[Interval(-1.1, 1.1)] * 2,
        target=lambda x: np.minimum((r := np.hypot(*x.T)) - 0.05, 1 - r),
        start=[(0.2, 0.2), (0, 0)],
        duration=10,
    )
    # Between two circles, the mean time is (1 - r²) / 2 less a multiple of log r.
    expected = (1 - 0.2**2) / 2 - (1 - 0.05**2) / 2 * np.log(0.2) / np.log(0.05)
    times = evaluate(Constant([0]), problem, 5000).durations
    assert times.mean() == pytest.approx(expected, rel=0.08)


def test_noise_dies_away_at_the_end_of_the_padding_with_no_mean_and_no_penalty():
    problem, rng = line("open", diffusion=steady(1.0)), np.random.default_rng(0)
    x = np.full((10_000, 1), problem.domain.high - 0.05)
    landing = step(problem, x, 0 * x, 0.01, Method.RK4, draw_noise(problem, rng, len(x))).landing
    assert landing.penalty.max() < 1e-9
    assert 0.04 < landing.x.std() < 0.05
    assert abs((landing.x - x).mean()) < LUCK * 0.05 / len(x) ** 0.5
