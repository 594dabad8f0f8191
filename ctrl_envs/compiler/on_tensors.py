"""Running a program on torch tensors, without ever waiting for their device."""

import functools
from typing import Any

import torch

from .layers import Operand, layered
from .tape import Node, Tape

RENAMED: dict[str, Any] = {"equal": torch.eq, "where": lambda a, b, c: torch.where(a != 0, b, c)}


class TensorProgram:
    def __init__(self, tape: Tape, inputs: list[Node], results: list[Any]) -> None:
        self.constants, self.layers, self.results = layered(tape, inputs, results)
        self._uploads: dict[tuple[int, torch.device], torch.Tensor] = {}

    def __call__(self, *arguments: Any) -> Any:
        count, device = len(arguments[0]), arguments[0].device
        fill = functools.partial(torch.full, (1, 1), dtype=torch.float64, device=device)

        def upload(values: Any) -> torch.Tensor:
            if (key := (id(values), device)) not in self._uploads:
                self._uploads[key] = torch.tensor(values, device=device)
            return self._uploads[key]

        def read(operand: Operand) -> torch.Tensor:
            first, *others = (arrays[source] for source in operand.sources)
            stack = torch.cat([first, *others]) if others else first
            return stack if operand.rows is None else stack.index_select(0, upload(operand.rows))

        given = [fill(a) if isinstance(a, float) else a.reshape(len(a), -1).T for a in arguments]
        inputs = torch.cat([a.double().expand(-1, count) for a in given])
        arrays = [inputs, upload(self.constants).expand(-1, count)]
        for operation, operands, matrix in self.layers:
            function = RENAMED.get(operation) or getattr(torch, operation)
            weights = [] if matrix is None else [upload(matrix)]
            arrays.append(function(*weights, *map(read, operands)).double())
        return read(self.results)
