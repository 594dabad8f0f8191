import functools
import os

import pytest
from hypothesis import settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers have a core each
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

OTHER_SEEDS = [pytest.param(seed, marks=pytest.mark.accept) for seed in range(1, 5)]


@pytest.fixture(params=[0, *OTHER_SEEDS], ids="seed{}".format)
def seed(request):
    """For a test of what training finds. A seed need not train alike on another processor."""
    return request.param


@pytest.fixture
def unchecked(monkeypatch):
    """For a test of something else, which need not wait for the check that ends `learn`."""
    monkeypatch.setattr("pinn_agent.HJBPINN.converged", property(lambda agent: agent.finished))


@functools.cache
def trained_pendulum(seed):
    from pinn_agent import HJBPINN

    return HJBPINN("Pendulum-CT-v0", seed=seed).learn()


@pytest.fixture
def pendulum(seed):
    """An agent trained with the default settings. Tests must not change it."""
    return trained_pendulum(seed)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that share a pendulum to one worker, which then trains it once."""
    for item in items:
        if "pendulum" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(f"pendulum{item.callspec.params['seed']}"))
