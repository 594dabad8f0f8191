"""Where training runs."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from ctrl_envs import Problem
from ctrl_envs.common.checks import Array
from pinn_agent.arrays import to_numpy
from pinn_agent.networks.value import ValueNetwork

if TYPE_CHECKING:
    from pinn_agent.training.trainer import Trainer

QUICK = 1e-3  # seconds an update, below which merely launching a GPU's kernels would take longer
CROWD = 16  # times as many walkers as on the CPU: a GPU's step takes about as long for all of them


def checked_device(name: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"torch cannot use the device {name!r} here: {error}") from error


def faster_device(trainer_on: Callable[[torch.device], "Trainer"]) -> torch.device:
    """The CPU, unless there is a CUDA GPU and a trial shows its updates to be quicker."""
    cpu = torch.device("cpu")
    if not torch.cuda.is_available() or (seconds := _update_time(trainer_on(cpu))) < QUICK:
        return cpu
    gpu = checked_device("cuda")
    return gpu if _update_time(trainer_on(gpu)) < seconds else cpu


def _update_time(trainer: "Trainer") -> float:
    """Over its second round, since the first is spent tracing."""
    for _ in range(2):
        began, updates = time.perf_counter(), 1
        while not trainer.update():  # the end of a round waits for the device
            updates += 1
    return (time.perf_counter() - began) / updates


class TensorGenerator:
    """The two calls of a NumPy generator that walkers make, for tensors."""

    def __init__(self, seed: int, device: torch.device) -> None:
        generator = torch.Generator(device).manual_seed(seed)
        self._how: dict[str, Any] = {
            "generator": generator,
            "device": device,
            "dtype": torch.float64,
        }

    def standard_normal(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.randn(shape, **self._how)

    def random(self, shape: tuple[int, ...]) -> torch.Tensor:
        return torch.rand(shape, **self._how)


@dataclass(frozen=True)
class Place:
    """Where the walkers are: in tensors on the network's device, or for None, in NumPy."""

    device: torch.device | None

    @classmethod
    def of(cls, network: ValueNetwork, problem: Problem) -> Self:
        """They follow the network if their step can be traced."""
        weight = network.trained()[0]
        follow = isinstance(weight, torch.Tensor) and problem.traceable
        return cls(weight.device if follow and not problem.scales.searches_freely else None)

    @property
    def crowd(self) -> int:
        return CROWD if self.device else 1

    def states(self, x: Array) -> Any:
        return torch.as_tensor(x, device=self.device) if self.device else to_numpy(x)

    def generator(self, rng: np.random.Generator) -> Any:
        return TensorGenerator(int(rng.integers(2**63)), self.device) if self.device else rng
