"""The arithmetic of a multi-layer perceptron, on NumPy arrays or tensors.

Arrays have a column for each state. Unit 0 of every layer is held at 1, so that the weights on
it are the biases. A *jet* stacks a quantity, its n derivatives by the state and, if wanted, its
Laplacian. Jets pass through a linear layer as they are, and through an activation by the chain
rule, so one forward pass gives all three with no nested differentiation.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ctrl_envs.tracing import namespace
from pinn_agent.networks.activations import Activation

# From a loss's derivative by the output to its gradient by each stack of weights.
Pullback = Callable[[Any], list[Any]]


class Perceptron:
    """
    Args:
        weights: Stacks of layers of equal shape, each (layers, outputs, inputs).
        activations: One for each layer but the last.
    """

    def __init__(self, weights: list[Any], activations: Sequence[Activation]) -> None:
        self.weights, self.activations = weights, activations
        *self.layers, self.last = itertools.chain(*weights)

    def input_gradient(self, inputs: Any) -> tuple[Any, Any]:
        """The output, (B,), and its gradient by the inputs, (F, B)."""
        y, _, slopes = self._forward(inputs)
        return y, self.layers[0].mT @ self._backward(slopes, 1)[0]

    def output(self, inputs: Any) -> tuple[Any, Pullback]:
        y, layers, slopes = self._forward(inputs)

        def pullback(seed: Any) -> list[Any]:
            deltas = [*self._backward(slopes, seed[None]), seed[None]]
            return self._stack([d @ a.mT for d, a in zip(deltas, layers, strict=True)])

        return y, pullback

    def jet(self, inputs: Any, laplacian: bool) -> tuple[Any, Pullback]:
        """The output's jet, (C, B), from the inputs', (C, F, B)."""
        xp, first = namespace(inputs), slice(1, -1 if laplacian else None)
        layers, tape = [inputs], []
        for weight, activation in zip(self.layers, self.activations, strict=True):
            h = weight @ layers[-1]
            value, *sigma = itertools.islice(activation(h[0]), 4 if laplacian else 3)
            a, square = sigma[0] * h, None
            a[0] = value
            if laplacian:
                square = xp.einsum("cwb,cwb->wb", h[first], h[first])
                a[-1] += sigma[1] * square
            a[0, 0], a[1:, 0] = 1, 0
            layers.append(a)
            tape.append((h, sigma, square))

        def pullback(seed: Any) -> list[Any]:
            delta, weight = seed[:, None], self.last
            gradients = [(delta @ layers[-1].mT).sum(0)]
            for i, (h, sigma, square) in reversed(list(enumerate(tape))):
                delta = weight.mT * delta if weight is self.last else weight.mT @ delta
                delta[:, 0] = 0
                bent = sigma[1] * xp.einsum("cwb,cwb->wb", delta[1:], h[1:])
                if laplacian:
                    bent += sigma[2] * square * delta[-1]
                    h[first] *= 2 * sigma[1] * delta[-1]
                delta *= sigma[0]
                delta[0] += bent
                if laplacian:
                    delta[first] += h[first]
                gradients.append((delta @ layers[i].mT).sum(0))
                weight = self.layers[i]
            return self._stack(gradients[::-1])

        return (self.last @ layers[-1])[:, 0], pullback

    def _forward(self, inputs: Any) -> tuple[Any, list[Any], list[Any]]:
        """The output, each layer's input, and each activation's slope."""
        layers, slopes = [inputs], []
        for weight, activation in zip(self.layers, self.activations, strict=True):
            a, slope = itertools.islice(activation(weight @ layers[-1]), 2)
            a[0], slope[0] = 1, 0
            layers.append(a)
            slopes.append(slope)
        return (self.last @ layers[-1])[0], layers, slopes

    def _backward(self, slopes: list[Any], seed: Any) -> list[Any]:
        """The derivatives of seed × output by each layer's h. They overwrite `slopes`."""
        slopes[-1] *= self.last.mT * seed
        for i in reversed(range(1, len(slopes))):
            slopes[i - 1] *= self.layers[i].mT @ slopes[i]
        return slopes

    def _stack(self, gradients: list[Any]) -> list[Any]:
        xp, each = namespace(gradients[0]), iter(gradients)
        groups = (list(itertools.islice(each, len(stack))) for stack in self.weights)
        return [xp.stack(group) if group[1:] else group[0][None] for group in groups]
