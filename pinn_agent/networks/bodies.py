"""The networks to choose from: an MLP, a Fourier-feature network, or a user's own module."""

import copy
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from ctrl_envs.compiler import faithful, is_traced
from pinn_agent.arrays import like, view

from .perceptron import Activation, Perceptron, Pullback, sine

FOURIER_FEATURES = 40  # for each coordinate of the state, as in the paper
FREQUENCY = 1.0  # the spread of their first frequencies, in radians for each unit of input

_tensor = functools.partial(torch.asarray, copy=True)


class Layers(nn.Module):
    """The weights of a `Perceptron`. Layers of one shape share a tensor, and an optimiser."""

    def __init__(self, widths: list[int], activations: Sequence[Activation]) -> None:
        super().__init__()
        self.activations = activations
        self._places: list[Any] = []  # of the memory that `_arithmetic` is a view of
        shapes = itertools.groupby(itertools.pairwise([*widths, 1]))
        for i, ((inputs, outputs), group) in enumerate(shapes):
            stack = torch.zeros(len(list(group)), outputs, inputs, device="cpu")
            self.register_parameter(f"stack{i}", nn.Parameter(stack))

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a view is no view, though it may land on the same address."""
        return vars(self) | {"_places": [], "_arithmetic": None}

    def arithmetic(self) -> Perceptron:
        """The weights in place: changing them changes the network."""
        stacks: Any = self._parameters.values()
        if (places := [stack.data_ptr() for stack in stacks]) != self._places:
            self._arithmetic = Perceptron([*map(view, stacks)], self.activations)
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
        self.inputs = inputs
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

    def arithmetic(self) -> OwnModule:
        return self

    def beside(self, x: Any) -> OwnModule:
        """For the program that the symbols x belong to, unless tracing would misread it."""
        z = np.random.default_rng(0).uniform(-2, 2, (64, self.inputs + 1))
        faithful(lambda z: np.vstack(self.input_gradient(z.T)[:2]).T, z)
        return self

    def initialise(self, rng: np.random.Generator, output: float) -> None:
        """The module keeps the weights that it came with."""

    @property
    def weights(self) -> list[Any]:
        return [_as_stack(view(weight)) for weight in self._trained()]

    def input_gradient(self, inputs: Any) -> tuple[Any, Any, Pullback]:
        both = torch.func.grad(lambda z: ((y := self._apply_to(z)).sum(), y), has_aux=True)
        if is_traced(inputs):
            from ctrl_envs.compiler.from_torch import replay

            gradient, y = replay(both, self._trained()[0].dtype, inputs, live=True)
            return y, gradient, self._pullback()
        with torch.inference_mode(False):  # which also switches autograd on
            gradient, y = both(_tensor(inputs))
            return view(y), view(gradient), self._pullback(y, gradient)

    def jet(self, inputs: Any) -> tuple[Any, Pullback]:
        with torch.inference_mode(False):
            z = _tensor(inputs)
            gradient = torch.func.grad(lambda z: self._apply_to(z).sum())
            slope, curve = torch.func.vjp(gradient, z[0])[:2]
            rows = [self._apply_to(z[0]), *(slope * z[1:]).sum(1)]
            rows[-1] = rows[-1] + sum((curve(along)[0] * along).sum(0) for along in z[1:-1])
            y = torch.stack(rows)
            return view(y), self._pullback(y)

    def _apply_to(self, z: torch.Tensor) -> torch.Tensor:
        return self.module(z[1:].T).reshape(-1)  # it has biases of its own

    def _pullback(self, *outputs: torch.Tensor) -> Pullback:
        def pullback(*seeds: Any) -> list[Any]:
            with torch.inference_mode(False):
                loss = sum((y * _tensor(a)).sum() for y, a in zip(outputs, seeds, strict=True))
                found = torch.autograd.grad(loss, self._trained(), materialize_grads=True)  # type: ignore[arg-type]
            return [_as_stack(view(gradient)) for gradient in found]

        return pullback

    def _trained(self) -> list[torch.Tensor]:
        return [weight for weight in self.module.parameters() if weight.requires_grad]


def _as_stack(weight: Any) -> Any:
    return weight.reshape(1, len(weight) if weight.ndim else 1, -1)
