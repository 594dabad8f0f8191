"""The arithmetic of a multi-layer perceptron, on NumPy arrays or tensors.

Arrays have a column for each state. Unit 0 of every layer is held at 1, so that the weights on
it are the biases. A *jet* stacks a quantity, its n derivatives by the state and its Laplacian.
Jets pass through a linear layer as they are, and through an activation by the chain rule,
so one forward pass gives all three with no nested differentiation.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ctrl_envs.common.jit import kernel
from ctrl_envs.compiler import namespace, variable

# From a loss's derivatives by the outputs to its gradient by each stack of weights.
Pullback = Callable[..., list[Any]]
# Yields its value and then three derivatives, each computed only if it is asked for.
Activation = Callable[[Any], Iterator[Any]]

# exp 2x ≈ p(x) / p(-x), so tanh x is p's odd part over its even part. Highest power first.
PADE_64 = np.array([2**k * math.comb(14, k) / math.perm(28, k) for k in range(14, -1, -1)])
PADE = PADE_64.astype(np.float32)


class Perceptron:
    """
    Args:
        weights: Stacks of layers of equal shape, each (layers, outputs, inputs).
        activations: One for each layer but the last.
    """

    def __init__(self, weights: list[Any], activations: Sequence[Activation]) -> None:
        self.weights, self.activations = weights, activations
        *self.layers, self.last = itertools.chain(*weights)

    def beside(self, x: Any) -> Perceptron:
        """For the program that the symbols x belong to, which will read the weights in place."""
        return Perceptron([variable(stack, x) for stack in self.weights], self.activations)

    def input_gradient(self, inputs: Any) -> tuple[Any, Any, Pullback]:
        """The output, (B,), and its gradient by the inputs, (F, B)."""
        layers, slopes, bends = [inputs], [], []
        for weight, activation in zip(self.layers, self.activations, strict=True):
            bends.append(sigma := activation(weight @ layers[-1]))
            a, slope = next(sigma), next(sigma)
            a[0], slope[0] = 1, 0
            layers.append(a)
            slopes.append(slope)
        by_a, by_h = [self.last.mT], []  # the output's derivatives, from the last layer back
        for weight, slope in zip(self.layers[::-1], slopes[::-1], strict=True):
            by_h.append(slope * by_a[-1])
            by_a.append(weight.mT @ by_h[-1])

        def pullback(seed: Any, direction: Any) -> list[Any]:
            # The loss sees the gradient only along one direction, which is carried forwards.
            moves, rises = [direction], []
            for weight, slope in zip(self.layers, slopes, strict=True):
                rises.append(weight @ moves[-1])
                moves.append(slope * rises[-1])
            gradients, delta = [(layers[-1] @ seed + moves[-1].sum(1))[None]], self.last.mT * seed
            for back, i in enumerate(reversed(range(len(slopes)))):
                bent = next(bends[i])
                bent *= rises[i]
                bent *= by_a[back]
                delta *= slopes[i]
                delta += bent
                delta[0] = 0
                gradients.append(delta @ layers[i].mT + by_h[back] @ moves[i].mT)
                delta = self.layers[i].mT @ delta if i else None
            return self._stack(gradients[::-1])

        return (self.last @ layers[-1])[0], by_a[-1], pullback

    def jet(self, inputs: Any) -> tuple[Any, Pullback]:
        """The output's jet, (C, B), from the inputs', (C, F, B)."""
        xp, layers, tape = namespace(inputs), [inputs], []
        for weight, activation in zip(self.layers, self.activations, strict=True):
            h = weight @ layers[-1]
            value, *sigma = activation(h[0])
            a, square = sigma[0] * h, xp.einsum("cwb,cwb->wb", h[1:-1], h[1:-1])
            a[0] = value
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
                bent += sigma[2] * square * delta[-1]
                h[1:-1] *= 2 * sigma[1] * delta[-1]
                delta *= sigma[0]
                delta[0] += bent
                delta[1:-1] += h[1:-1]
                gradients.append((delta @ layers[i].mT).sum(0))
                weight = self.layers[i]
            return self._stack(gradients[::-1])

        return (self.last @ layers[-1])[:, 0], pullback

    def _stack(self, gradients: list[Any]) -> list[Any]:
        xp, each = namespace(gradients[0]), iter(gradients)
        groups = (list(itertools.islice(each, len(stack))) for stack in self.weights)
        return [xp.stack(group) if group[1:] else group[0][None] for group in groups]


@kernel
def _gate(h: Any) -> Any:
    """1 + tanh h in float32. Unlike NumPy's, this is vectorised well on any processor."""
    gate, flat = np.empty(h.size, np.float32), h.ravel()
    for i in range(h.size):
        x, even, odd = min(max(flat[i], np.float32(-9)), np.float32(9)), PADE[0], np.float32(0)
        for k in range(1, len(PADE), 2):
            odd, even = odd * (x * x) + PADE[k], even * (x * x) + PADE[k + 1]
        gate[i] = (even + x * odd) / even
    return gate.reshape(h.shape)


@kernel
def _gate_64(h: Any) -> Any:
    """The same in float64, as 2 / (1 + exp(-h/2)⁴), since p is that exact only nearer to 0."""
    gate, flat = np.empty(h.size), h.ravel()
    for i in range(h.size):
        x, even, odd = min(max(flat[i], -20.0), 20.0) / 4, PADE_64[0], 0.0
        for k in range(1, len(PADE_64), 2):
            odd, even = odd * (x * x) + PADE_64[k], even * (x * x) + PADE_64[k + 1]
        gate[i] = 2 / (1 + ((even - x * odd) / (even + x * odd)) ** 4)
    return gate.reshape(h.shape)


GATES = {np.dtype(np.float32): _gate, np.dtype(np.float64): _gate_64}


def swish(h: Any) -> Iterator[Any]:
    """h (1 + tanh h), which is SiLU(2h)."""
    gate = GATES[h.dtype](h) if h.dtype in GATES else namespace(h).tanh(h) + 1
    a = h * gate
    yield a
    bell = 2 - gate
    slope = a * bell
    slope += gate
    yield slope
    bell *= gate  # 1 - tanh² h
    bend = h - a
    bend += 1
    bell *= 2
    bend *= bell
    yield bend
    t = gate - 1
    yield bell * (3 * t * (h * t - 1) - h)


def tanh(h: Any) -> Iterator[Any]:
    t = namespace(h).tanh(h)
    yield t
    s = 1 - t * t
    yield s
    yield -2 * t * s
    yield s * (4 - 6 * s)


def sine(h: Any) -> Iterator[Any]:
    xp = namespace(h)
    yield (sin := xp.sin(h))
    yield (cos := xp.cos(h))
    yield -sin
    yield -cos
