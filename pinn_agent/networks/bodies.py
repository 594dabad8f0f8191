"""The networks to choose from: an MLP, a Fourier-feature network, or a user's own module."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from pinn_agent.arrays import like, view
from pinn_agent.networks.activations import Activation, sine
from pinn_agent.networks.perceptron import Perceptron, Pullback

FOURIER_FEATURES = 40  # for each coordinate of the state, as in the paper
FREQUENCY = 1.0  # the spread of their first frequencies, in radians for each unit of input


class Layers(nn.Module):
    """The weights of a `Perceptron`. Layers of one shape share a tensor, and an optimiser."""

    def __init__(self, widths: list[int], activations: Sequence[Activation]) -> None:
        super().__init__()
        self.activations = activations
        self._places: list[int] = []  # of the memory that `_arithmetic` is a view of
        shapes = itertools.groupby(itertools.pairwise([*widths, 1]))
        for i, ((inputs, outputs), group) in enumerate(shapes):
            stack = torch.zeros(len(list(group)), outputs, inputs, device="cpu")
            self.register_parameter(f"stack{i}", nn.Parameter(stack))

    def arithmetic(self) -> Perceptron:
        """The weights in place: changing them changes the network."""
        stacks: Any = self._parameters.values()
        if (places := [stack.data_ptr() for stack in stacks]) != self._places:
            self._arithmetic = Perceptron([view(stack) for stack in stacks], self.activations)
            self._places = places
        return self._arithmetic

    def initialise(self, rng: np.random.Generator, output: float) -> None:
        """Draw weights for which the output is nearly constant."""
        net = self.arithmetic()
        for weight, activation in itertools.zip_longest([*net.layers, net.last], self.activations):
            bound = (1 if activation else 0.3) / math.sqrt(weight.shape[-1])
            drawn = rng.uniform(-bound, bound, weight.shape)
            if activation is sine:
                drawn = rng.normal(0, FREQUENCY, weight.shape)
                drawn[:, 0] = rng.uniform(-np.pi, np.pi, len(drawn))  # phases
            weight[...] = like(weight, drawn)
        net.last[0, 0] = output


class OwnModule(nn.Module):
    """A copy of a user's module, with a `Perceptron`'s calls. Its derivatives come from torch."""

    def __init__(self, module: nn.Module, inputs: int) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).eval()  # V must be one function of each state alone
        try:
            shape = self.module.float().cpu()(torch.zeros(7, inputs, dtype=torch.float32)).shape
        except Exception as error:
            raise ValueError(f"network failed on inputs of shape (7, {inputs}): {error}") from error
        if shape not in ((7,), (7, 1)) or not self._trained():
            raise ValueError(
                f"network must have weights to train, and map (B, {inputs}) to (B,) or (B, 1); "
                f"for B = 7 it returned {tuple(shape)}"
            )

    def arithmetic(self) -> "OwnModule":
        return self

    def initialise(self, rng: np.random.Generator, output: float) -> None:
        """The module keeps the weights that it came with."""

    @property
    def weights(self) -> list[Any]:
        return [_as_stack(view(weight)) for weight in self._trained()]

    def input_gradient(self, inputs: Any) -> tuple[Any, Any]:
        with _differentiating():
            z = _tensor(inputs).requires_grad_()
            y = self._apply_to(z)
            return view(y), view(torch.autograd.grad(y.sum(), z)[0])

    def output(self, inputs: Any) -> tuple[Any, Pullback]:
        with _differentiating():
            return self._with_pullback(self._apply_to(_tensor(inputs)))

    def jet(self, inputs: Any, laplacian: bool) -> tuple[Any, Pullback]:
        with _differentiating():
            z = _tensor(inputs)
            gradient = torch.func.grad(lambda z: self._apply_to(z).sum())
            slope, curve = torch.func.vjp(gradient, z[0])[:2]
            rows = [self._apply_to(z[0]), *(slope * z[1:]).sum(1)]
            if laplacian:
                rows[-1] = rows[-1] + sum((curve(along)[0] * along).sum(0) for along in z[1:-1])
            return self._with_pullback(torch.stack(rows))

    def _apply_to(self, z: torch.Tensor) -> torch.Tensor:
        return self.module(z[1:].T).reshape(-1)  # it has biases of its own

    def _with_pullback(self, y: torch.Tensor) -> tuple[Any, Pullback]:
        def pullback(seed: Any) -> list[Any]:
            with _differentiating():
                found = torch.autograd.grad(
                    y, self._trained(), _tensor(seed), materialize_grads=True
                )
            return [_as_stack(view(gradient)) for gradient in found]

        return view(y), pullback

    def _trained(self) -> list[torch.Tensor]:
        return [weight for weight in self.module.parameters() if weight.requires_grad]


@contextmanager
def _differentiating() -> Iterator[None]:
    """A caller may have switched autograd off in either way."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def _tensor(array: Any) -> torch.Tensor:
    return torch.asarray(array, copy=True)


def _as_stack(weight: Any) -> Any:
    return weight.reshape(1, len(weight) if weight.ndim else 1, -1)
