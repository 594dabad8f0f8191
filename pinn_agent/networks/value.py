"""From a network's output to V and its derivatives, in the problem's units."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ctrl_envs.analysis import Clock, Survey
from ctrl_envs.common import Array, finite_array
from ctrl_envs.compiler import is_traced, variable
from ctrl_envs.control import Jet
from pinn_agent.arrays import like, to_numpy, view
from pinn_agent.settings import Settings

from .bodies import FOURIER_FEATURES, Layers, OwnModule
from .head import Ansatz, Body, Head
from .perceptron import Pullback, sine, swish, tanh
from .prior import Prior

Weights = dict[str, Array]


class ValueNetwork(nn.Module):
    """V from features, a body, a `Head` and any prior, as `Ansatz` puts them together."""

    top: torch.Tensor
    scale: torch.Tensor
    body: Any  # `Layers` or an `OwnModule`

    def __init__(self, survey: Survey, settings: Settings, device: Any, dtype: torch.dtype) -> None:
        super().__init__()
        # A user's module, and the paper's network, are promised the time on a linear scale.
        linear = isinstance(settings.network, nn.Module) or settings.method == "collocation"
        self._features = survey.features
        self.ansatz = Ansatz(
            survey.problem.domain, self._features(None if linear else survey.clock)
        )
        self._linear = settings.tuning.linear
        # Next to a jump in V, sinh turns a small overshoot into an impossible value, so V is held
        # above what the rewards allow. Its slope is kept there, since it points back to safety.
        self._floor = survey.bottom - 0.02 * (survey.top - survey.bottom)
        inputs, n = self.ansatz.features.axes.shape
        with torch.inference_mode(False):  # or the weights could never be changed again
            if isinstance(settings.network, nn.Module):
                body: nn.Module = OwnModule(settings.network, inputs - 1)
            else:
                widths = [inputs] + [settings.width] * settings.depth
                activations = [tanh if settings.method == "collocation" else swish] * settings.depth
                if settings.network == "fourier":
                    widths[1], activations[0] = FOURIER_FEATURES * n, sine
                body = Layers(widths, activations)
            self.body = body.to(device, dtype)
            self.register_buffer("top", torch.zeros((), dtype=torch.float64, device="cpu"))
            self.register_buffer("scale", torch.ones_like(self.top))
        # `parameters()` would take half as long as a whole action.
        self._holders = [d for m in self.modules() for d in (m._parameters, m._buffers) if d]

    def initialise(
        self, rng: np.random.Generator, top: float, spread: float, gap: float, prior: Prior | None
    ) -> None:
        """Draw weights for which V is nearly the prior, or else `gap` spreads below the top."""
        self.prior, self.head = prior, Head(top, self._linear * spread)
        gap = max(gap * spread - (float(prior.ceiling) if prior else 0), 0)
        self.body.initialise(rng, self.head.output_for(np.array([top - gap])).item())
        if prior and not gap:
            self.trained()[-1][...] = 0

    @property
    def head(self) -> Head:
        return Head(*[buffer.item() for buffer in self._buffers.values()])  # type: ignore[union-attr]

    @head.setter
    def head(self, head: Head) -> None:
        view(self.top)[...], view(self.scale)[...] = head

    @property
    def prior(self) -> Prior | None:
        return self.ansatz.prior

    @prior.setter
    def prior(self, prior: Prior | None) -> None:
        self.ansatz = replace(self.ansatz, prior=prior)

    @property
    def spread(self) -> float:
        """About how far below the top a typical state's value lies."""
        return self.head.scale / self._linear

    def signature(self) -> tuple:
        """What a program of V depends on. It reads the weights where they lie, at each call."""
        places = [t.data_ptr() for d in self._holders for t in d.values() if t is not None]
        return self.ansatz, *places

    def contents(self) -> list[bytes]:
        """The weights, in a form that is quick to compare."""
        return [to_numpy(t).tobytes() for d in self._holders for t in d.values() if t is not None]

    def weights(self) -> Weights:
        """A copy of the parameters, the buffers, and any prior or clock."""
        arrays = self.state_dict()
        for kind, parts in (("prior", self.prior), ("clock", self.ansatz.features.clock)):
            if parts:
                arrays |= {f"{kind}.{name}": np.asarray(a) for name, a in parts._asdict().items()}
        return {name: to_numpy(array).copy() for name, array in arrays.items()}

    def set_weights(self, weights: Weights) -> None:
        weights = {name: finite_array("a weight", array) for name, array in weights.items()}
        prior = [weights.pop(key) for name in Prior._fields if (key := f"prior.{name}") in weights]
        clock = [weights.pop(key) for name in Clock._fields if (key := f"clock.{name}") in weights]
        ours = {name: tuple(tensor.shape) for name, tensor in self.state_dict().items()}
        if (given := {name: array.shape for name, array in weights.items()}) != ours:
            raise ValueError(f"the weights have shapes {given}, but this network's are {ours}")
        if [p.tobytes() for p in prior] != [p.tobytes() for p in self.prior or ()]:
            self.prior = Prior(*prior) if prior else None
        if clock and clock != list(self.ansatz.features.clock or ()):
            self.ansatz = replace(self.ansatz, features=self._features(Clock(*clock)))
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})

    def with_weights(self, weights: Weights) -> ValueNetwork:
        """A copy of the network, with other weights."""
        shared = self.ansatz, self._features  # which have their programs
        other = copy.deepcopy(self, {id(part): part for part in shared})
        other.set_weights(weights)
        return other

    def on_cpu(self) -> ValueNetwork:
        """Itself or a copy, for whole runs, which take place there."""
        return self if next(self.parameters()).is_cpu else self.with_weights(self.weights()).cpu()

    def follow(self, other: ValueNetwork) -> None:
        """Copy another network's weights, cheaply enough to do so every few updates."""
        for ours, theirs in zip(self.body.parameters(), other.body.parameters(), strict=True):
            view(ours)[...] = like(view(ours), to_numpy(view(theirs)))
        self.head, self.ansatz = other.head, other.ansatz

    def pin(self, prior: Prior, top: float) -> None:
        """Take on a prior in the course of training, and leave V's shape nearly as it is."""
        levels = np.append(self(prior.rest[None])[0], self.head.top - prior.ceiling)
        self.trained()[-1][0, 0, 0] -= float(self.head.output_for(levels).sum())
        self.prior, self.head = prior, self.head._replace(top=top)

    def trained(self) -> list[Any]:
        """The weights in place, as stacks of matrices: changing them changes the network."""
        return self.body.arithmetic().weights

    def raise_by(self, amount: float) -> None:
        """Add a constant to V."""
        view(self.top)[...] += amount

    def stretch(self, factor: float) -> None:
        """Multiply V's distance from the top."""
        view(self.scale)[...] *= factor

    def forward(self, x: Array) -> tuple[Array, Array]:
        """V, (B,), and ∇V, (B, n), at the states x, in the problem's units."""
        v, gradient, *_ = self.first_order(x)[0]
        return v.clip(min=self._floor), gradient

    def first_order(self, x: Array) -> tuple[Jet, Pullback]:
        """V and ∇V, as the same kind of array as x, at a cost that hardly grows with n."""
        arithmetic, ansatz, head = self.body.arithmetic(), self.ansatz, self.head
        model, features = arithmetic.weights[0], ansatz.inputs(x)
        if is_traced(x):
            arithmetic = arithmetic.beside(x)
            head = Head(variable(view(self.top), x), variable(view(self.scale), x))
        y, slope, through_body = arithmetic.input_gradient(like(model, features.T))
        if isinstance(x, np.ndarray):
            y, slope = to_numpy(y), to_numpy(slope)
        body = Body(features, y, slope.T)

        def pullback(by: Jet) -> list[Any]:
            seed, move = ansatz.pull_back(x, body, head, Jet(*by[:2]))
            return through_body(like(model, seed), like(model, move.T))

        return Jet(*ansatz.jet(x, body, head)), pullback

    def second_order(self, x: Array) -> tuple[Jet, Pullback]:
        """V, ∇V and ΔV, all in one forward pass. It takes no prior."""
        assert not self.prior
        arithmetic, features, head = self.body.arithmetic(), self.ansatz.features, self.head
        slopes, bends = features.derivatives(x, z := features(x))
        inputs = np.concatenate([z.T[None], features.axes.T[..., None] * slopes.T, bends.T[None]])
        y, through_body = arithmetic.jet(like(arithmetic.weights[0], inputs))
        (even, odd), dy = head.rise((y := to_numpy(y).astype(float))[0]), y[1:-1]
        square = (dy * dy).sum(0)

        def pullback(by: Jet) -> list[Any]:
            seed, by_slope = np.empty_like(y), by.gradient.T
            seed[0] = odd * by.value + even * (by_slope * dy).sum(0)
            seed[0] += by.laplacian * (even * y[-1] + odd * square)
            seed[1:-1], seed[-1] = odd * by_slope + 2 * by.laplacian * even * dy, odd * by.laplacian
            return through_body(like(arithmetic.weights[0], seed))

        return Jet(head.top + even, (odd * dy).T, None, odd * y[-1] + even * square), pullback
