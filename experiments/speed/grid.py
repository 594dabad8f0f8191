"""GridDP's time and memory, and Drake's FittedValueIteration on the same pendulum grid."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ctrl_envs import evaluate
from experiments.problems.presets import PAPER_TASKS
from experiments.runner.pool import command_line, results_of
from experiments.runner.report import write_table
from experiments.runner.training import job
from experiments.runner.worker import Job

PENDULUM, NODES, TOLERANCE = "Pendulum-CT-v0", 200, 1e-4
TIME_STEPS = 0.01, 0.03, 0.06  # Drake's


def value_iteration(nodes: int, time_step: float) -> Callable[[], Any]:
    """Drake steps its own compiled pendulum, and stops once a sweep changes V by the tolerance.

    That is a far weaker demand than our bound on the error, so the comparison favours it.
    """
    from pydrake.examples import PendulumPlant
    from pydrake.systems.analysis import Simulator
    from pydrake.systems.controllers import DynamicProgrammingOptions, FittedValueIteration

    plant = PendulumPlant()
    simulator = Simulator(plant)
    # The point mass with the rod's inertia and weight. Drake's angle is 0 when hanging.
    physics = simulator.get_mutable_context().get_mutable_numeric_parameter(0)
    physics.SetFromVector([0.75, 2 / 3, 0, 10])  # mass, length, damping, gravity
    simulator.get_mutable_integrator().set_fixed_step_mode(True)
    simulator.get_mutable_integrator().set_maximum_step_size(time_step)
    port = plant.get_input_port()

    def cost(context: Any) -> float:
        theta, omega = context.get_continuous_state_vector().CopyToVector().tolist()
        effort = port.Eval(context)[0]
        return 1 - math.exp(-2 * (1 + math.cos(theta)) - 0.01 * omega**2) + 0.01 * effort**2

    options = DynamicProgrammingOptions()
    options.discount_factor, options.convergence_tol = math.exp(-0.5 * time_step), TOLERANCE
    seam = DynamicProgrammingOptions.PeriodicBoundaryCondition(0, 0, 2 * math.pi)
    options.periodic_boundary_conditions = [seam]
    axes = [set(np.linspace(0, 2 * math.pi, nodes + 1)), set(np.linspace(-10, 10, nodes))]
    return partial(FittedValueIteration, simulator, cost, axes, [{-2, 0, 2}], time_step, options)


def drake(time_step: float) -> dict[str, Any]:
    from baselines import GridDP

    solve = value_iteration(NODES, time_step)
    began = time.perf_counter()
    _, to_go = solve()
    seconds = time.perf_counter() - began
    # Its values are scored through our controller. The cost was 1 - r, and ρ is 0.5.
    values = 2 - to_go.reshape(NODES, NODES + 1).T[:-1]
    return {
        "seconds": seconds,
        "score": evaluate(GridDP(PENDULUM, NODES, _values=values, _curved=False), PENDULUM).score,
    }


def main() -> None:
    options = command_line(__doc__).parse_args()

    def ours(task: str, nodes: int) -> Job:
        return job("GridDP", task, {"nodes": nodes, "tolerance": TOLERANCE})

    jobs = {"GridDP, pendulum, 200²": ours(PENDULUM, NODES)}
    for step in TIME_STEPS:
        name = f"Drake, pendulum, 200², step {step} s"
        jobs[name] = Job("experiments.speed.grid:drake", {"time_step": step})
    jobs |= {f"GridDP, {task}, 32⁴": ours(task, 32) for task in PAPER_TASKS if task != PENDULUM}
    results = results_of(list(jobs.values()), options)
    rows = [
        {
            "solver": name,
            "seconds": f"{result['seconds']:.2f}",
            "times GridDP's": f"{result['seconds'] / results[0]['seconds']:.1f}"
            * ("Drake" in name),
            "peak MB": f"{result['peak_mb']:.0f}",
            "score": f"{result['score']:.0f}",
        }
        for name, result in zip(jobs, results, strict=True)
    ]
    write_table(options.out / "grid-speed.md", rows, f"Tolerance {TOLERANCE:g}, one core each.")


if __name__ == "__main__":
    main()
