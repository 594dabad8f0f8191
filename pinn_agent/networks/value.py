"""From a network's output to V and its derivatives, in the problem's units."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ctrl_envs.analysis.survey import Survey
from ctrl_envs.common.checks import Array, finite_array
from ctrl_envs.compiler import namespace
from pinn_agent.arrays import like, to_numpy, view
from pinn_agent.networks.activations import sine, swish, tanh
from pinn_agent.networks.bodies import FOURIER_FEATURES, Layers, OwnModule
from pinn_agent.networks.head import Head
from pinn_agent.networks.prior import Prior
from pinn_agent.settings import Settings

Weights = dict[str, Array]

SCALE = 0.2  # of V's spread, within which the head is about linear


class Jet(NamedTuple):
    """V and its derivatives at a batch of states, or a loss's derivatives by those."""

    value: Array  # (B,)
    gradient: Array  # (B, n)
    laplacian: Any = 0  # (B,), if it was asked for
    hessian: Any = None  # (B, n, n), likewise

    def split(self, ends: Array) -> list["Jet"]:
        pieces = (np.split(a, ends) if np.ndim(a) else [a] * (len(ends) + 1) for a in self)
        return list(map(Jet, *pieces))


# From a loss's derivatives by V, ∇V and ΔV to its gradient by each stack of weights.
Pullback = Callable[[Jet], list[Any]]


class ValueNetwork(nn.Module):
    """V(x) = top - scale · sinh y(x), where y is the body's output and `top` about a good V.

    The sinh gives most resolution near the best value, where the controller has to be precise,
    and tames the long tail of states that are doomed. Angles enter as their sine and cosine,
    so V is periodic whatever the weights. See `Head` for how a prior comes in.
    """

    top: torch.Tensor
    scale: torch.Tensor
    body: Layers | OwnModule

    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        self.domain = domain = survey.problem.domain
        self.head = Head(domain, None)
        # Next to a jump in V, sinh turns a small overshoot into an impossible value, so V is held
        # above what the rewards allow. Its slope is kept there, since it points back to safety.
        self._floor = survey.bottom - 0.02 * (survey.top - survey.bottom)
        inputs = domain.features(domain.middle[None]).size
        with torch.inference_mode(False):  # or the weights could never be changed again
            if isinstance(settings.network, nn.Module):
                body: Layers | OwnModule = OwnModule(settings.network, inputs - 1)
            else:
                widths = [inputs] + [settings.width] * settings.depth
                activations = [tanh if settings.method == "collocation" else swish] * settings.depth
                if settings.network == "fourier":
                    widths[1], activations[0] = FOURIER_FEATURES * domain.size, sine
                body = Layers(widths, activations)
            self.body = body.to(device, dtype)
            self.register_buffer("top", torch.zeros((), dtype=torch.float64, device="cpu"))
            self.register_buffer("scale", torch.ones_like(self.top))

    def initialise(
        self,
        rng: np.random.Generator,
        top: float,
        spread: float,
        gap: float,
        prior: Prior | None = None,
    ) -> None:
        """Draw weights for which V is nearly the prior, or else `gap` spreads below the top."""
        self.head = Head(self.domain, prior)
        gap = max(gap - float(prior.ceiling) / spread, 0) if prior else gap
        view(self.top)[...], view(self.scale)[...] = top, SCALE * spread
        self.body.initialise(rng, float(np.arcsinh(gap / SCALE)))
        if prior and not gap:
            self.trained()[-1][...] = 0

    @property
    def spread(self) -> float:
        """About how far below the top a typical state's value lies."""
        return self.scale.item() / SCALE

    def weights(self) -> Weights:
        """A copy of the parameters, the buffers and any prior."""
        prior = self.head.prior._asdict() if self.head.prior else {}
        arrays = self.state_dict() | {f"prior.{name}": part for name, part in prior.items()}
        return {name: to_numpy(array).copy() for name, array in arrays.items()}

    def set_weights(self, weights: Weights) -> None:
        weights = {name: finite_array("a weight", array) for name, array in weights.items()}
        prior = [weights.pop(key) for name in Prior._fields if (key := f"prior.{name}") in weights]
        ours = self.state_dict()
        shapes = [{k: tuple(v.shape) for k, v in sorted(w.items())} for w in (weights, ours)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "the weights have shapes {}, but this network's are {}".format(*shapes)
            )
        self.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        if list(map(np.ndarray.tobytes, prior)) != [p.tobytes() for p in self.head.prior or ()]:
            self.head = Head(self.domain, Prior(*prior) if prior else None)

    def with_weights(self, weights: Weights) -> "ValueNetwork":
        """A copy of the network, with other weights."""
        other = copy.deepcopy(self, {id(self.head): self.head})  # which has its programs
        other.set_weights(weights)
        return other

    def on_host(self) -> "ValueNetwork":
        """Itself, or a copy on the CPU for work whose states are there."""
        return self if next(self.parameters()).is_cpu else self.with_weights(self.weights()).cpu()

    def follow(self, other: "ValueNetwork") -> None:
        """Copy another network's weights, cheaply enough to do so after every update."""
        for ours, theirs in zip(self.body.parameters(), other.body.parameters(), strict=True):
            view(ours)[...] = like(view(ours), to_numpy(view(theirs)))
        self.copy_head(other)

    def copy_head(self, other: "ValueNetwork") -> None:
        view(self.top)[...], view(self.scale)[...] = other.top.item(), other.scale.item()
        self.head = other.head

    def pin(self, prior: Prior, top: float) -> None:
        """Take on a prior in the course of training, and leave V's shape nearly as it is."""
        y = self.output_for(self(prior.rest[None])[0]).item()
        self.trained()[-1][0, 0, 0] -= y + float(np.arcsinh(prior.ceiling / self.scale.item()))
        self.head, view(self.top)[...] = Head(self.domain, prior), top

    def unpin(self) -> None:
        """Leave V at rest to the network."""
        if (prior := self.head.prior) and prior.core:
            self.head = Head(self.domain, prior._replace(core=np.array(0.0)))

    def trained(self) -> list[Any]:
        """The weights in place, as stacks of matrices: changing them changes the network."""
        return self.body.arithmetic().weights

    def raise_by(self, amount: float) -> None:
        """Add a constant to V."""
        view(self.top)[...] += amount

    def stretch(self, factor: float) -> None:
        """Multiply V's distance from the top."""
        view(self.scale)[...] *= factor

    def output_for(self, v: Array) -> Array:
        """The y that gives the value v."""
        return namespace(v).asinh((self.top.item() - v) / self.scale.item())

    def resolution(self, v: Array) -> Array:
        """|dV/dy| at the value v: how large an error in V the network makes there, relatively."""
        return (self.scale.item() ** 2 + (self.top.item() - v) ** 2) ** 0.5

    def forward(self, x: Array) -> tuple[Array, Array]:
        """V, (B,), and ∇V, (B, n), at the states x, all as NumPy arrays in the problem's units."""
        v, grad, *_ = self.first_order(x)[0]
        return v.clip(min=self._floor), grad

    def first_order(self, x: Array) -> tuple[Jet, Pullback]:
        """V and ∇V, at a cost that does not grow with the number of coordinates.

        They are the same kind of array as x.
        """
        body, head, features = self.body.arithmetic(), self.head, self.head.features(x)
        model, (top, scale) = body.weights[0], (self.top.item(), self.scale.item())
        y, slope, through_body = body.input_gradient(like(model, features.T))
        if isinstance(x, np.ndarray):
            y, slope = to_numpy(y), to_numpy(slope)

        def pullback(by: Jet) -> list[Any]:
            seed, move = head.pull_back(x, features, y, slope.T, by.value, by.gradient, scale)
            return through_body(like(model, seed), like(model, move.T))

        return Jet(*head.value(x, features, y, slope.T, top, scale)), pullback

    def second_order(self, x: Array, lengths: Array) -> tuple[Jet, Pullback]:
        """V, ∇V and the Laplacian by x / lengths, all in one forward pass. It takes no prior."""
        assert not self.head.prior
        body, inputs = (
            self.body.arithmetic(),
            self.domain.feature_jets(x, np.diag(lengths)[..., None]),
        )
        y, through_body = body.jet(like(body.weights[0], inputs))
        y, scale = to_numpy(y).astype(float), self.scale.item()
        # The head's derivatives: the even ones are all alike, as are the odd ones.
        even, odd, dy = -scale * np.sinh(y[0]), -scale * np.cosh(y[0]), y[1:-1]
        square = (dy * dy).sum(0)

        def pullback(by: Jet) -> list[Any]:
            seed, by_slope = np.empty_like(y), (by.gradient / lengths).T
            seed[0] = odd * by.value + even * (by_slope * dy).sum(0)
            seed[0] += by.laplacian * (even * y[-1] + odd * square)
            seed[1:-1], seed[-1] = odd * by_slope + 2 * by.laplacian * even * dy, odd * by.laplacian
            return through_body(like(body.weights[0], seed))

        laplacian = odd * y[-1] + even * square
        return Jet(self.top.item() + even, (odd * dy).T / lengths, laplacian), pullback
