"""The value network, with its derivatives written out by hand."""

import math
from typing import Any

import numpy as np
import torch
from torch import nn

from ctrl_envs.model.checks import Array, finite_array
from ctrl_envs.model.problem import Problem
from pinn_agent.arrays import like, namespace, to_numpy, view

Weights = dict[str, Array]


class Perceptron:
    """The arithmetic of the network, on NumPy arrays or tensors with a column for each state.

    The activation is h (1 + tanh h), which is SiLU(2h) by way of the fastest transcendental
    function. Unit 0 of every layer is held at 1, so that the weights on it are the biases.
    """

    def __init__(self, first: Any, hidden: Any, last: Any) -> None:
        self.weights = self.first, self.hidden, self.last = first, hidden, last
        self.xp = namespace(first)

    def forward(self, inputs: Any) -> tuple[Any, list[Any], list[Any]]:
        """The output, (B,), each layer's input, and each activation's slope."""
        layers, slopes = [inputs], []
        for weight in (self.first, *self.hidden):
            h = weight @ layers[-1]
            gate = 1 + self.xp.tanh(h)
            a = h * gate
            slope = 2 - gate
            slope *= a
            slope += gate
            a[0], slope[0] = 1, 0
            layers.append(a)
            slopes.append(slope)
        return (self.last @ layers[-1])[0], layers, slopes

    def backward(self, slopes: list[Any], seed: Any) -> list[Any]:
        """The derivatives of seed × output by each layer's h. They overwrite `slopes`."""
        slopes[-1] *= self.last.mT * seed
        for i in reversed(range(len(self.hidden))):
            slopes[i] *= self.hidden[i].mT @ slopes[i + 1]
        return slopes

    def input_gradient(self, inputs: Any) -> tuple[Any, Any]:
        """The output, and its gradient by the inputs."""
        y, _, slopes = self.forward(inputs)
        return y, self.first.mT @ self.backward(slopes, 1)[0]

    def regression(self, inputs: Any, targets: Any) -> tuple[Any, list[Any]]:
        """The mean squared error, and half its gradient by each weight."""
        y, layers, slopes = self.forward(inputs)
        error = y - targets
        seed = error[None] / len(y)
        deltas = [*self.backward(slopes, seed), seed]
        first, *hidden, last = (d @ a.mT for d, a in zip(deltas, layers, strict=True))
        return (error * error).mean(), [first, self.xp.stack(hidden), last]


class ValueNetwork(nn.Module):
    """V(x) = top - scale · sinh y(x), where y is a perceptron and `top` is about the best V.

    The sinh gives most resolution near the best value, where the controller has to be precise,
    and tames the long tail of states that are doomed. Angles enter as their sine and cosine,
    so V is periodic whatever the weights.
    """

    top: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self,
        problem: Problem,
        width: int,
        depth: int,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.domain = domain = problem.domain
        # Next to a jump in V, sinh turns a small overshoot into an impossible value, so V is held
        # above what the rewards allow. Its slope is kept there, since it points back to safety.
        low, high = problem.value_bounds
        self._floor = -math.inf if domain.walls.any() else low - 0.02 * (high - low)
        inputs = domain.features(domain.middle[None]).size
        with torch.inference_mode(False):  # or the weights could never be changed again
            self.first, self.hidden, self.last = (
                nn.Parameter(torch.zeros(shape, dtype=dtype, device=device))
                for shape in ((width, inputs), (depth - 1, width, width), (1, width))
            )
            self.register_buffer("top", torch.zeros((), dtype=torch.float64, device="cpu"))
            self.register_buffer("scale", torch.ones_like(self.top))

    def initialise(self, rng: np.random.Generator, top: float, scale: float, level: float) -> None:
        """Draw new weights, for which V is nearly constant at `level`."""
        perceptron = self.perceptron()
        for weight, gain in zip(perceptron.weights, (1, 1, 0.3), strict=True):
            bound = gain / math.sqrt(weight.shape[-1])
            weight[...] = like(weight, rng.uniform(-bound, bound, weight.shape))
        view(self.top)[...], view(self.scale)[...] = top, scale
        perceptron.last[0, 0] = float(self.output_for(np.array(level)))

    def weights(self) -> Weights:
        """A copy of the parameters and buffers."""
        return {name: to_numpy(tensor).copy() for name, tensor in self.state_dict().items()}

    def set_weights(self, weights: Weights) -> None:
        ours = self.state_dict()
        shapes = [{k: tuple(v.shape) for k, v in sorted(w.items())} for w in (weights, ours)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "the weights have shapes {}, but this network's are {}".format(*shapes)
            )
        checked = {name: finite_array("a weight", array) for name, array in weights.items()}
        self.load_state_dict({name: torch.from_numpy(array) for name, array in checked.items()})

    def follow(self, other: "ValueNetwork") -> None:
        """Copy another network's weights, cheaply enough to do so after every update."""
        for ours, theirs in zip(self.perceptron().weights, other.perceptron().weights, strict=True):
            ours[...] = to_numpy(theirs)
        view(self.top)[...] = other.top.item()

    def raise_by(self, amount: float) -> None:
        """Add a constant to V."""
        view(self.top)[...] += amount

    def perceptron(self) -> Perceptron:
        """The weights in place: changing them changes the network."""
        return Perceptron(view(self.first), view(self.hidden), view(self.last))

    def output_for(self, v: Array) -> Array:
        """The y that gives the value v."""
        return np.arcsinh((self.top.item() - v) / self.scale.item())

    def forward(self, x: Array) -> tuple[Array, Array]:
        """V, (B,), and ∇V, (B, n), at the states x, all as NumPy arrays in the problem's units."""
        perceptron, features = self.perceptron(), self.domain.features(x)
        y, by_feature = map(to_numpy, perceptron.input_gradient(like(perceptron.first, features.T)))
        y, scale = y.astype(float), self.scale.item()
        v = np.maximum(self.top.item() - scale * np.sinh(y), self._floor)
        return v, -scale * np.cosh(y)[:, None] * self.domain.pull_back(features, by_feature.T)
