"""Keeping stable-baselines3, which seeds and draws from global generators, to itself."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Seed the global generators and tune torch for small networks, then put everything back."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    threads, checks = torch.get_num_threads(), torch.distributions.Distribution._validate_args
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)  # which stable-baselines3 takes for granted
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            np.random.seed(seed)  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            torch.set_num_threads(1)
            torch.distributions.Distribution.set_default_validate_args(False)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_num_threads(threads)
        torch.set_default_dtype(dtype)
        torch.distributions.Distribution.set_default_validate_args(checks)
