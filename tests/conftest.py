import os

import pytest
from hypothesis import settings

os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def pendulum():
    """An agent trained with the default settings. Tests must not change it."""
    from pinn_agent import HJBPINN

    return HJBPINN("Pendulum-CT-v0", seed=0).learn()
