"""The total reward of a policy that is sure to stop: v = r + P v, solved to rounding."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab, splu

from baselines.mdp.choices import Choices
from ctrl_envs.common import Array

SMALL = 500  # states that are quick to factorise, however the factors fill in
KRYLOV_STEPS, KRYLOV_TOLERANCE = 150, 1e-9
CORRECTIONS = 50  # enough to get from the largest reward allowed down to the smallest


class Totals:
    """Evaluates one policy after another, and remembers which method they have needed.

    A chain that mixes fast suits a Krylov method, and its factors would be nearly dense. One that
    mixes slowly is usually a line or a grid, whose factors are sparse.
    """

    def __init__(self) -> None:
        self._mixes = True

    def __call__(self, chain: Choices) -> tuple[Array, Array]:
        """The values of a row for each state, and a bound on the error of each."""
        # The larger diagonal keeps the system regular where the chance to stop is lost to rounding.
        self._system = (1 + chain.rounding) * sparse.eye_array(chain.states) - chain.matrix
        self._factors: Any = None
        v = self._solve(chain)
        gain, noise = chain.gains(v)
        # Errors add up like rewards. Any e >= 0 with e >= slip + P e bounds their total.
        slip = np.maximum(abs(gain), noise / 2) + noise
        slips = replace(chain, rewards=2 * slip, errors=0 * slip, unit=0.0)
        e = self._solve(slips)
        gain, noise = slips.gains(e)
        return v, e if ((gain + noise <= slip) & (e >= 0)).all() else np.full(len(v), np.inf)

    def _solve(self, chain: Choices) -> Array:
        """Correct each residual down to its own rounding, so none hides behind a larger one."""
        v = self._step(chain.rewards)
        v += self._step(chain.gains(v)[0])
        for _ in range(CORRECTIONS):
            v[chain.stops] = chain.rewards[chain.stops]
            gain, noise = chain.gains(v)
            gain[abs(gain) <= noise / 2] = 0
            if not gain.any():
                break
            v += self._step(gain)
        return v

    def _step(self, residual: Array) -> Array:
        if not (size := abs(residual).max()):
            return np.zeros(len(residual))
        if self._mixes and len(residual) > SMALL:
            b = residual / size
            start = 1e-3 * np.cos(np.arange(len(b)))  # from 0, a sparse b can break the method down
            with np.errstate(all="ignore"):
                x = bicgstab(self._system, b, start, rtol=KRYLOV_TOLERANCE, maxiter=KRYLOV_STEPS)[0]
                if abs(self._system @ x - b).max() < 1e-5:
                    return size * x
            self._mixes = False
        if self._factors is None:  # the diagonal dominates, and pivots would mix large with small
            self._factors = splu(self._system.tocsc(), diag_pivot_thresh=0)
        return self._factors.solve(residual)
