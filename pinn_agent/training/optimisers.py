"""Optimisers for one stack of weight matrices, as NumPy arrays or tensors.

Stacking layers makes a step a dozen calls in all, where the general-purpose implementations
spend longer on each step than the network does.
"""

from typing import Any

from ctrl_envs.compiler import namespace

MOMENTUM = 0.9
EVERY, FADE = 2, 0.1  # updates between looks at the covariances, and the weight of each
REFRESH = 64  # updates between SOAP's changes of basis


class Adam:
    memory, floor = 0.999, 1e-8

    def __init__(self, weight: Any) -> None:
        self.state = {name: namespace(weight).zeros_like(weight) for name in ("mean", "square")}

    def direction(self, gradient: Any, count: int) -> Any:
        """The step to take against the `count`-th gradient, for a learning rate of 1."""
        s = self.state
        s["mean"] += (1 - MOMENTUM) * (gradient - s["mean"])
        s["square"] += (1 - self.memory) * (gradient * gradient - s["square"])
        unbias = (1 - self.memory**count) ** 0.5
        size = s["square"] ** 0.5 + unbias * self.floor
        return unbias / (1 - MOMENTUM**count) * s["mean"] / size


class Soap(Adam):
    """Adam in the eigenbasis of each layer's gradient covariances (Vyas et al. 2024)."""

    memory, floor = 0.95, 1e-9

    def __init__(self, weight: Any) -> None:
        super().__init__(weight)
        xp = namespace(weight)
        rows, columns = xp.zeros_like(weight @ weight.mT), xp.zeros_like(weight.mT @ weight)
        self.state |= {"rows": rows, "columns": columns}  # running G Gᵀ and Gᵀ G
        self.state |= {"left": xp.linalg.eigh(rows)[1], "right": xp.linalg.eigh(columns)[1]}

    def direction(self, gradient: Any, count: int) -> Any:
        s = self.state
        if count % EVERY == 1:
            s["rows"] += FADE * (gradient @ gradient.mT - s["rows"])
            s["columns"] += FADE * (gradient.mT @ gradient - s["columns"])
        if count % REFRESH == 1:
            self._change_basis()
        rotated = super().direction(s["left"].mT @ gradient @ s["right"], count)
        return s["left"] @ rotated @ s["right"].mT

    def _change_basis(self) -> None:
        s = self.state
        eigh = namespace(s["rows"]).linalg.eigh
        left, right = eigh(s["rows"])[1], eigh(s["columns"])[1]
        a, b = left.mT @ s["left"], s["right"].mT @ right
        # Variances add by squared overlaps, as the old coordinates are taken to be uncorrelated.
        s.update(left=left, right=right, mean=a @ s["mean"] @ b, square=a**2 @ s["square"] @ b**2)
