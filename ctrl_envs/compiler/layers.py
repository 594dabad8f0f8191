"""A tape as few operations on arrays, for backends in which each call is costly."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .tape import Node, Tape, constants_in, key_of


class Operand(NamedTuple):
    """Some rows of some arrays that are stacked: the inputs, the constants, then each layer's."""

    sources: list[int]
    rows: list[int] | None  # None for all of them in order


def layered(tape: Tape, inputs: list[Node], results: list) -> tuple[Any, list[tuple], Operand]:
    """The constants, (C, 1), each layer's operation, operands and any matrix, and the results.

    Like operations that are equally far from the inputs share a layer. Each array has a column
    for each row of the batch.
    """
    nodes = tape.needed_for(results)
    place: dict[Any, tuple[int, int]] = {node.key: (0, i) for i, node in enumerate(inputs)}
    depth = dict.fromkeys(place, 0)
    groups = defaultdict(list)
    for node in nodes:
        depth[node.key] = 1 + max(depth.get(key_of(a), 0) for a in node.arguments)
        alone = node.key if node.operation == "matmul" else ()
        groups[depth[node.key], node.operation, alone].append(node)
    constants = constants_in(nodes, [*results, 0.0])  # so that there is at least one
    place |= {key: (1, i) for i, key in enumerate(constants)}
    sizes = [len(inputs), len(constants)]

    def operand(values: Any) -> Operand:
        places = [place[key_of(a)] for a in values]
        starts, total = {}, 0
        for source in dict.fromkeys(source for source, _ in places):
            starts[source], total = total, total + sizes[source]
        rows = [starts[source] + row for source, row in places]
        return Operand(list(starts), None if rows == list(range(total)) else rows)

    layers = []
    for (_, operation, _), group in sorted(groups.items()):
        if operation == "row":
            place |= {node.key: (place[node.arguments[0].key][0], node.detail) for node in group}
            continue
        columns = [node.arguments for node in group]
        matrix = group[0].detail
        operands = zip(*columns, strict=True) if matrix is None else columns
        layers.append((operation, [operand(values) for values in operands], matrix))
        place |= {node.key: (len(sizes), i) for i, node in enumerate(group)}
        sizes.append(len(group if matrix is None else matrix))
    return np.array([*constants.values()])[:, None], layers, operand(results)
