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
from numba.extending import register_jitable

from ctrl_envs.common.jit import kernel
from ctrl_envs.compiler import namespace, variable

# From a loss's derivatives by the outputs to its gradient by each stack of weights.
Pullback = Callable[..., list[Any]]
# Yields its value and then three derivatives, each computed only if it is asked for.
Activation = Callable[[Any], Iterator[Any]]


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


@register_jitable
def _gated(h: Any, gate: Any, two: Any) -> tuple[Any, Any]:
    """h · gate and its slope, if the gate is 1 + tanh h. A kernel's plain 2 would be float64."""
    a = h * gate
    return a, a * (two - gate) + gate


@kernel
def _swish(h: Any, pade: tuple, two: Any, far: Any) -> Any:
    """The gate, the value and the slope in one pass, which is vectorised well on any processor."""
    out, flat = np.empty((3, h.size), h.dtype), h.ravel()
    for i in range(h.size):
        x, even, odd = min(max(flat[i], -far), far), pade[0], pade[0] - pade[0]
        for k in range(1, len(pade), 2):
            odd, even = odd * (x * x) + pade[k], even * (x * x) + pade[k + 1]
        up, down = (even + x * odd) ** 4, (even - x * odd) ** 4
        out[0, i] = gate = two * up / (up + down)
        out[1, i], out[2, i] = _gated(flat[i], gate, two)
    return out.reshape(3, *h.shape)


def _constants(kind: Any, degree: int) -> tuple:
    """For `_swish`. exp(h/2) ≈ p(h) / p(-h), where Padé's p is given highest power first."""
    pade = (math.comb(degree, k) / math.perm(2 * degree, k) / 2**k for k in range(degree, -1, -1))
    return tuple(map(kind, pade)), kind(2), kind(20)


# The least degrees at which only rounding is left.
CONSTANTS = {np.dtype(kind): _constants(kind, k) for kind, k in ((np.float32, 6), (np.float64, 10))}


def swish(h: Any) -> Iterator[Any]:
    """h (1 + tanh h), which is SiLU(2h)."""
    if h.dtype in CONSTANTS:
        gate, a, slope = _swish(h, *CONSTANTS[h.dtype])
    else:
        a, slope = _gated(h, gate := namespace(h).tanh(h) + 1, 2)
    yield a
    yield slope
    bell = 2 - gate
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
