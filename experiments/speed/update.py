"""Time one update of Algorithm 1 beside nested autograd and DeepXDE, on one network and batch."""

import math
import os
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch

from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.worker import Job
from experiments.speed.timing import in_turns
from pinn_agent import HJBPINN
from pinn_agent.pointwise.boundary import sample_boundary
from pinn_agent.pointwise.residual import interior
from pinn_agent.training.optimisers import Adam
from tests.pinn_agent import reference

TASKS = "Pendulum-CT-v0", "Acrobot-CT-v0"
EPSILON, BATCH, RATE = 0.01, 100, 8.5e-4
UPDATES = 50  # in a turn. The median turn has no validation.

Updates = Callable[[int], Any]


def _ours(agent: HJBPINN, x: np.ndarray) -> Updates:
    network, problem = agent._trainer.network, agent.problem
    optimisers = [Adam(weight) for weight in network.trained()]

    def updates(count: int) -> None:
        for k in range(count):
            jet, pullback = network.second_order(x)
            residual = interior(problem, x, jet, EPSILON)
            gradients = pullback(residual.pull(2 * residual.value / len(x)))
            for weight, adam, g in zip(network.trained(), optimisers, gradients, strict=True):
                weight -= RATE * adam.direction(g, k + 1)

    return updates


def _autograd(agent: HJBPINN, states: np.ndarray, whole: bool) -> Updates:
    network, problem = reference.PlainNetwork(agent._trainer.network), agent.problem
    edge = sample_boundary(problem, np.random.default_rng(0), BATCH)
    x, on_edge, normal = (
        torch.tensor(a, dtype=torch.float32) for a in (states, edge.x, edge.normal)
    )
    earlier, adam = (
        network(x)[:, 0].detach(),
        torch.optim.Adam(network.parameters(), RATE, fused=True),
    )

    def updates(count: int) -> None:
        for _ in range(count):
            loss, v = reference.residual_loss(problem, network, x, EPSILON)
            if whole:
                loss = loss + 0.1 * reference.boundary_loss(problem, network, on_edge, normal)
                loss = loss + 1e-3 * reference.regulariser(v, earlier)
            adam.zero_grad()
            loss.backward()
            adam.step()

    return updates


def _deepxde(agent: HJBPINN, states: np.ndarray) -> Updates:
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    def pde(x: Any, v: Any) -> Any:
        laplacian = sum(dde.grad.hessian(v, x, i=i, j=i) for i in range(x.shape[1]))
        # Its cache of derivatives shares this gradient with the Hessian.
        p = torch.cat([dde.grad.jacobian(v, x, j=j) for j in range(x.shape[1])], 1)
        return reference.hamiltonian(agent.problem, x, v[:, 0], p)[:, None] - EPSILON * laplacian

    network, domain = reference.PlainNetwork(agent._trainer.network), agent.problem.domain
    vars(network)["regularizer"] = None  # which DeepXDE looks for
    box = dde.geometry.Hypercube(domain.low, domain.high)
    model = dde.Model(dde.data.PDE(box, pde, [], anchors=states.astype(np.float32)), network)
    model.compile("adam", lr=RATE, verbose=0)
    inputs = model.data.train_next_batch()
    # Its training step alone, without the loop's bookkeeping and test losses.
    return lambda count: [model.train_step(*inputs) for _ in range(count)]


def versions(task: str) -> dict[str, Updates]:
    def agent() -> HJBPINN:
        return HJBPINN(
            task, method="collocation", seed=0, samples=BATCH * UPDATES, iterations=10**6
        )

    x, trainer = agent().problem.sample(np.random.default_rng(0), BATCH), agent()._trainer
    while vars(trainer)["anchor"] is None:  # until the regulariser is in use
        trainer.update()
    return {
        "ours": _ours(agent(), x),
        "autograd": _autograd(agent(), x, whole=False),
        "DeepXDE": _deepxde(agent(), x),
        "ours, whole": lambda count: [trainer.update() for _ in range(count)],
        "autograd, whole": _autograd(agent(), x, whole=True),
    }


def measure(task: str) -> dict[str, float]:
    """Milliseconds for each version's update."""
    turns = {name: partial(updates, UPDATES) for name, updates in versions(task).items()}
    times = in_turns(turns, patience=math.inf)
    return {name: 1e3 * median(taken) / UPDATES for name, taken in times.items()}


def main() -> None:
    options = command_line(__doc__).parse_args()
    options.cores = 1
    jobs = [Job("experiments.speed.update:measure", {"task": task}) for task in TASKS]
    rows = []
    for task, ms in zip(TASKS, results_of(jobs, options), strict=True):
        for loss, suffix in (("residual (eq. 8)", ""), ("whole (eq. 11)", ", whole")):
            row = {"task": task, "loss": loss, "ours, ms": f"{ms['ours' + suffix]:.2f}"}
            for peer in ("autograd", "DeepXDE"):
                taken = ms.get(peer + suffix)
                row[f"times as fast as {peer}"] = (
                    f"{taken / ms['ours' + suffix]:.1f}" if taken else ""
                )
            rows.append(row)
    write_table(
        options.out / "update-speed.md", rows, "The paper's network and batch, on one core."
    )


if __name__ == "__main__":
    main()
