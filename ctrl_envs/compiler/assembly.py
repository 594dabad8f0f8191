"""From a tape to the machine's instructions."""

from typing import Any

import numpy as np

from .tape import PRIMITIVES, Node, Tape, constants_in, key_of

OPERATIONS = {name: number for number, name in enumerate((*PRIMITIVES, "matmul"))}


def assemble(tape: Tape, inputs: list[Node], results: list[Any]) -> tuple[Any, Any, Any]:
    """The code, table and numbers that `machine.run` takes.

    A register is reused after its last reading, which keeps them all in the processor's cache.
    """
    nodes = tape.needed_for(results)
    constants = constants_in(nodes, results)
    register = {key: i for i, key in enumerate([*constants, *(node.key for node in inputs)])}
    last = {a.key: node for node in nodes for a in node.arguments if isinstance(a, Node)}
    last |= {a.key: a for a in results if isinstance(a, Node)}  # never read, so never reused
    spare = count = len(register)  # for the rows of a product that nothing reads
    free: list[int] = []
    code, table, numbers = [], [0] * (2 + len(results)), np.array([*constants.values()])
    products = {}  # where each one's registers are listed in the table

    def find(values: Any) -> list[int]:
        return [register[key_of(a)] for a in values]

    for node in nodes:
        if node.operation == "matmul":
            code.append([OPERATIONS["matmul"], 0, len(table), 0, 0])
            matrix = node.detail  # read by its address, which is good for as long as the tape is
            table += [matrix.ctypes.data, not matrix.flags.c_contiguous, *matrix.shape]
            table += find(node.arguments)
            products[node.key] = len(table)
            table += [spare] * len(node.detail)
        else:
            register[node.key] = free.pop() if free else (count := count + 1)
            if node.operation == "row":  # these follow their product at once
                table[products[node.arguments[0].key] + node.detail] = register[node.key]
                continue
            code.append([OPERATIONS[node.operation], *find([node, *node.arguments]), 0, 0][:5])
        for a in node.arguments:
            if isinstance(a, Node) and last.get(a.key) is node:
                free.append(register[a.key])
                del last[a.key]
    table[: 2 + len(results)] = count + 1, len(constants), *find(results)
    return np.array(code, np.uint32).reshape(-1, 5), np.array(table, np.uintp), numbers
