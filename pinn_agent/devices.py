"""Where training runs."""

import time
from collections.abc import Callable

import torch

from .training import Trainer

QUICK = 1e-3  # seconds an update, below which merely launching a GPU's kernels would take longer


def checked_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise ValueError(f"the device {name!r} must be here, and have float64: {error}") from error


def faster_device(trainer_on: Callable[[torch.device], Trainer]) -> torch.device:
    """The CPU, unless there is a CUDA GPU and a trial shows its updates to be quicker."""
    cpu = torch.device("cpu")
    if not torch.cuda.is_available() or (seconds := _update_time(trainer_on(cpu))) < QUICK:
        return cpu
    gpu = checked_device("cuda")
    return gpu if _update_time(trainer_on(gpu)) < seconds else cpu


def _update_time(trainer: Trainer) -> float:
    """Over its second round, since the first is spent tracing."""
    for _ in range(2):
        began, updates = time.perf_counter(), 1
        while not trainer.update():  # the end of a round waits for the device
            updates += 1
    return (time.perf_counter() - began) / updates
