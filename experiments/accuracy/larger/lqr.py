"""The classical peer: a discounted linear-quadratic regulator about the goal, saturated."""

from typing import Any

import numpy as np
import torch
from scipy.linalg import solve_continuous_are
from torch.autograd.functional import hessian, jacobian

from ctrl_envs.common import Array
from ctrl_envs.systems.regulator import Regulator


class SaturatedLQR:
    """u = hover - K(x - goal), clipped to U. It is optimal for the task itself near the goal."""

    def __init__(self, system: Regulator) -> None:
        self.system, self.problem, self._goal = system, system.problem(), np.array(system.goal)
        rest = tuple(torch.tensor(v, dtype=torch.float64) for v in (system.goal, system.hover))
        a, b = (part.numpy() for part in jacobian(lambda x, u: system.f(x[None], u[None])[0], rest))
        (q, _), (_, r) = hessian(lambda x, u: -system.rate(x, u, torch) / 2, rest)
        # Discounting at ρ is the same as damping every mode by ρ / 2.
        p = solve_continuous_are(a - system.discount_rate / 2 * np.eye(len(a)), b, q, r)
        self.gain = np.linalg.solve(r.numpy(), b.T @ p)

    def predict(self, x: Array, **_: Any) -> tuple[Array, None]:
        controls, error = self.problem.control_set, self.problem.domain.between(self._goal, x)
        return np.clip(self.system.hover - error @ self.gain.T, controls.low, controls.high), None
