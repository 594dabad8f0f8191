"""The network's arithmetic is written once, for NumPy on the CPU and torch on other devices.

On matrices this small NumPy is the faster of the two, because each call costs less.
"""

from typing import Any

import torch

from ctrl_envs.common.checks import Array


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
