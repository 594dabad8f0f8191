"""Algorithm 1's losses by nested autograd: the plain version that ours is checked and timed by."""

import torch

ACTIVATIONS = {
    "tanh": torch.tanh,
    "sine": torch.sin,
    "swish": lambda h: torch.nn.functional.silu(2 * h),
}


class PlainNetwork(torch.nn.Module):
    """The same V as a `ValueNetwork`, from torch's own layers with ordinary biases."""

    def __init__(self, network):
        super().__init__()
        body, domain, dtype = (
            network.body.arithmetic(),
            network.ansatz.domain,
            network.body.stack0.dtype,
        )
        self.activations = [ACTIVATIONS[activation.__name__] for activation in body.activations]
        self.layers = torch.nn.ModuleList()
        for weight in (*(layer[1:] for layer in body.layers), body.last):
            layer = torch.nn.Linear(weight.shape[1] - 1, len(weight), dtype=dtype)
            layer.weight.data, layer.bias.data = (
                torch.tensor(weight[:, 1:]),
                torch.tensor(weight[:, 0]),
            )
            self.layers.append(layer)
        self.top, self.scale = network.top.item(), network.scale.item()
        self.angles, self.others = (
            torch.tensor(m).nonzero()[:, 0] for m in (domain.periodic, ~domain.periodic)
        )
        self.middle, self.gain = (
            torch.tensor(a[~domain.periodic], dtype=dtype) for a in (domain.middle, 2 / domain.half)
        )

    def forward(self, x):
        angles = x[:, self.angles]
        a = torch.cat(
            [angles.sin(), angles.cos(), (x[:, self.others] - self.middle) * self.gain], 1
        )
        for layer, activation in zip(self.layers, self.activations, strict=False):
            a = activation(layer(a))
        return self.top - self.scale * self.layers[-1](a).sinh()

    def gradients(self):
        """In the layout of our layers, whose first column is the bias."""
        return [
            torch.cat([layer.bias.grad[:, None], layer.weight.grad], 1) for layer in self.layers
        ]


def derivative(y, x):
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def derivatives(network, x, laplacian=True):
    x = x.clone().requires_grad_()
    v = network(x)[:, 0]
    grad = derivative(v, x)
    return v, grad, sum(derivative(grad[:, i], x)[:, i] for i in range(x.shape[1] * laplacian))


def hamiltonian(problem, x, v, p):
    """ρV - max_u [r + p·f], for a built-in task with finite controls."""
    table = torch.tensor(problem.control_set.table, dtype=x.dtype)
    xs, us = x.detach().repeat(len(table), 1), table.repeat_interleave(len(x), 0)
    system = problem.dynamics.live.__self__
    f, r = system.f(xs, us).reshape(len(table), *x.shape), system.r(xs, us).reshape(len(table), -1)
    return problem.discount_rate * v - (r + (f * p).sum(2)).max(0).values


def residual_loss(problem, network, x, epsilon):
    """Equation 8, and V."""
    v, grad, laplacian = derivatives(network, x)
    return ((hamiltonian(problem, x, v, grad) - epsilon * laplacian) ** 2).mean(), v


def boundary_loss(problem, network, x, normal, alpha=-1.0):
    """Equation 9, corrected, at its cheapest: with one α."""
    v, grad, _ = derivatives(network, x, laplacian=False)
    return (hamiltonian(problem, x, v, grad + alpha * normal).relu() ** 2).mean()


def regulariser(v, earlier):
    """Equation 10."""
    ours, theirs = ((w - w.mean()) / w.std(correction=0) for w in (v, earlier))
    return ((ours - theirs) ** 2).mean()
