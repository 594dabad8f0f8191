"""The benchmarks' tasks, and the entries of the paper's Table 2 that vary by task."""

from typing import Any

PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    task: {"method": "collocation", "samples": samples, "regulariser_weight": weight}
    for task, samples, weight in (
        ("Pendulum-CT-v0", 10_000, 1e-3),  # our choice of count: our copy of the table lacks it
        ("CartPole-CT-v0", 30_000, 1e-3),
        ("CartPoleSwingUp-CT-v0", 30_000, 1e-3),
        ("Acrobot-CT-v0", 30_000, 1e-2),
    )
}
PAPER_TASKS = list(PAPER_SETTINGS)
LARGER_TASKS = ["PlanarQuadrotor-CT-v0", "DoubleCartPole-CT-v0", "Quadrotor-CT-v0"]
