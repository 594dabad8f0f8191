"""The network's arithmetic is written once, for NumPy on the CPU and torch on other devices.

On matrices this small NumPy is the faster of the two, because each call costs less.
"""

from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from ctrl_envs.common import Array


@cache
def warm_blas() -> None:
    """Small products prefetch from pages of OpenBLAS's buffer that only a large one ever maps.

    Until one has, those of a network's gradient take up to three times as long.
    """
    np.matmul(*np.ones((2, 512, 512), np.float32))


def view(tensor: torch.Tensor) -> Any:
    """The tensor's own memory, as whichever kind of array is faster on its device."""
    return tensor.detach().numpy() if tensor.is_cpu else tensor.detach()


def like(model: Any, array: Any) -> Any:
    """An array with the kind, dtype and device of `model`."""
    if isinstance(model, torch.Tensor):
        return torch.as_tensor(array, dtype=model.dtype, device=model.device)
    return array.astype(model.dtype, copy=False)


def to_numpy(array: Any) -> Array:
    return array.numpy(force=True) if isinstance(array, torch.Tensor) else array


def generator_for(model: Any, rng: np.random.Generator) -> Any:
    """`rng`, or one with its `random` and `standard_normal` that makes tensors like `model`."""
    if not isinstance(model, torch.Tensor):
        return rng
    generator = torch.Generator(model.device).manual_seed(int(rng.integers(2**63)))
    how = {"generator": generator, "device": model.device, "dtype": model.dtype}
    uniform, normal = (partial(draw, **how) for draw in (torch.rand, torch.randn))
    return SimpleNamespace(random=uniform, standard_normal=normal)
