"""Maximising over continuous controls: the closed form, its recheck, and the general search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from ctrl_envs import Angle, GreedyController, Interval
from ctrl_envs.problem.controls import control_set
from ctrl_envs.problem.search import Form
from experiments.problems.awkward import slow_lq
from tests.support import line, maximise


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_the_closed_form_solves_a_bounded_quadratic_in_two_calls(seed, m):
    rng, calls = np.random.default_rng(seed), []
    a, b = rng.normal(size=(m, m)), rng.normal(size=m)

    def objective(u):
        calls.append(u)
        return -((u @ a.T - b) ** 2).sum(-1)

    _, best = maximise(objective, [Interval(-1, 1)] * m, "quadratic")
    assert best[0] == pytest.approx(-2 * lsq_linear(a, b, (-1, 1), "bvls").cost, abs=1e-7)
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("changes", "form"),
    [
        ({}, "separable"),
        ({"reward": lambda x, u: -(u.sum(1) ** 2)}, "quadratic"),
        ({"reward": lambda x, u: u.sum(1) ** 2}, "general"),
        ({"reward": lambda x, u: -abs(u).sum(1)}, "additive"),
        ({"reward": lambda x, u: -abs(u.sum(1))}, "general"),
        ({"dynamics": lambda x, u: u[:, 0] * u[:, 1]}, "general"),
        ({"dynamics": lambda x, u: (9 + u[:, 0]) * np.tan(u[:, 1] / 9)}, "nearly quadratic"),
    ],
)
def test_the_form_is_recognised(changes, form):
    parts = {"controls": [Interval(-1, 1)] * 2, "dynamics": lambda x, u: np.sin(x[:, 0]) * u[:, 0]}
    assert line(**parts | changes).scales.form.kind == form


@pytest.mark.parametrize("form", ["general", "separable"])  # found by trying it, or missed
def test_the_closed_form_is_not_used_in_a_dead_zone(form):
    problem = slow_lq(dynamics=lambda x, u: x + u * (abs(u) >= 0.05)).problem
    problem = problem.variant(form=Form(form))
    controller = GreedyController(problem, lambda x: (-2 * x[:, 0] ** 2, -4 * x))
    x, u = np.array([0.005, 0.02, 0.5]), np.linspace(-2, 2, 40_001)[:, None]

    def hamiltonian(u):
        return -(u**2) - 4 * x * u * (abs(u) >= 0.05)

    assert_allclose(hamiltonian(controller.control(x)[:, 0]), hamiltonian(u).max(0), atol=2e-4)


def test_the_higher_of_two_hills_is_found_when_no_single_coordinate_leads_there():
    def objective(u):
        return np.maximum(-(u**2).sum(-1), 0.3 - 8 * ((u - [0.7, -0.6]) ** 2).sum(-1))

    assert_allclose(maximise(objective, [Interval(-1, 1)] * 2)[0], [[0.7, -0.6]], atol=1e-3)


def test_a_ridge_is_followed():
    u, _ = maximise(
        lambda u: -3 * abs(u[:, 0] - u[:, 1]) - (u.sum(1) - 0.9) ** 2, [Interval(-1, 1)] * 2
    )
    assert_allclose(u, [[0.45, 0.45]], atol=0.03)


def test_a_row_does_not_depend_on_its_batch():
    peaks = np.random.default_rng(0).uniform(-1.2, 1.2, (6, 2))

    def solve(peaks):
        controls = control_set([Interval(-1, 1)] * 2)
        return controls.maximise(lambda x, u: -np.sqrt(abs(u - x)).sum(1), Form(), peaks)[0]

    assert_allclose(solve(peaks), [solve(peak[None])[0] for peak in peaks], atol=1e-12)
    assert_allclose(solve(peaks), peaks.clip(-1, 1), atol=0.01)


def test_a_heading_is_found_across_the_seam():
    headings, controls = np.linspace(-np.pi, np.pi, 201), control_set([Angle()])
    u, best = controls.maximise(lambda x, u: np.cos(u - x)[:, 0], Form(), headings[:, None])
    assert best.min() > 1 - 1e-8
    assert abs(u).max() <= np.pi
    assert controls.from_actions([2 * np.pi + 1]) == pytest.approx(1)
