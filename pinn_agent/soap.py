"""SOAP (Vyas et al. 2024): Adam, run in the eigenbasis of each layer's gradient covariances."""

from typing import Any

from pinn_agent.arrays import namespace

MOMENTUM, MEMORY = 0.9, 0.95
REFRESH = 32  # updates between changes of basis


class Soap:
    """The optimiser for one weight matrix, or one stack of them, as NumPy arrays or tensors.

    Stacking the hidden layers makes a step a dozen calls in all, where the general-purpose
    implementations spend longer on each step than the network does.
    """

    def __init__(self, weight: Any) -> None:
        xp = namespace(weight)
        rows, columns = xp.zeros_like(weight @ weight.mT), xp.zeros_like(weight.mT @ weight)
        self.state: dict[str, Any] = {
            "rows": rows,  # running G Gᵀ and Gᵀ G
            "columns": columns,
            "left": xp.linalg.eigh(rows)[1],  # their eigenvectors
            "right": xp.linalg.eigh(columns)[1],
            "mean": xp.zeros_like(weight),  # Adam's moments, in that basis
            "square": xp.zeros_like(weight),
        }

    def direction(self, gradient: Any, count: int) -> Any:
        """The step to take against the `count`-th gradient, for a learning rate of 1."""
        s = self.state
        s["rows"] += (1 - MEMORY) * (gradient @ gradient.mT - s["rows"])
        s["columns"] += (1 - MEMORY) * (gradient.mT @ gradient - s["columns"])
        if count % REFRESH == 1:
            self._change_basis()
        rotated = s["left"].mT @ gradient @ s["right"]
        s["mean"] += (1 - MOMENTUM) * (rotated - s["mean"])
        s["square"] += (1 - MEMORY) * (rotated * rotated - s["square"])
        unbias = (1 - MEMORY**count) ** 0.5 / (1 - MOMENTUM**count)
        return s["left"] @ (unbias * s["mean"] / (s["square"] ** 0.5 + 1e-9)) @ s["right"].mT

    def _change_basis(self) -> None:
        s = self.state
        eigh = namespace(s["rows"]).linalg.eigh
        left, right = eigh(s["rows"])[1], eigh(s["columns"])[1]
        a, b = left.mT @ s["left"], s["right"].mT @ right
        # Variances add by squared overlaps, as the old coordinates are taken to be uncorrelated.
        s.update(left=left, right=right, mean=a @ s["mean"] @ b, square=a**2 @ s["square"] @ b**2)
