"""The record of what a function does to one row of its batch."""

import math
from typing import Any, NoReturn

import numpy as np

from ctrl_envs.common.deadline import heed_deadline

MAX_LENGTH = 300_000  # operations; beyond this NumPy's own loops are as quick

# Everything else is written in terms of these. Truth is 1 and falsehood 0.
PRIMITIVES = (
    *("add", "subtract", "multiply", "divide", "minimum", "maximum", "less", "less_equal", "equal"),
    *("where", "abs", "sqrt", "floor", "round", "exp", "log", "sin", "cos", "tanh", "atan"),
    *("pow", "fmod"),
)
COMPARISONS = "less", "less_equal", "equal"
IDENTITIES = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}  # on the right
SINGULAR = "divide", "sqrt", "exp", "log", "pow", "fmod"  # may make a finite number NaN or infinite


class Untraceable(Exception):
    """The function needs actual numbers."""


class Node:
    """A number that is not known yet: an input, or an operation on nodes and constants.

    Besides the primitives there is "matmul", whose arguments are a vector, and "row", which is one
    entry of that product. `detail` is then the matrix or the row's number.
    """

    __slots__ = "arguments", "boolean", "detail", "finite", "key", "operation", "tape"

    def __init__(self, tape: Tape, operation: str, arguments: tuple, detail: Any = None) -> None:
        self.tape, self.operation, self.arguments, self.detail = tape, operation, arguments, detail
        self.key = (len(tape.nodes),)  # a tuple, so that it never equals a constant
        self.boolean = _gives_truth(operation, arguments)
        self.finite = self.boolean or _stays_finite(operation, arguments)
        tape.nodes.append(self)
        if not len(tape.nodes) % 1024:
            heed_deadline()
        if len(tape.nodes) > MAX_LENGTH:
            tape.refuse(f"it takes more than {MAX_LENGTH} operations for each state")

    def __bool__(self) -> NoReturn:
        self.tape.refuse("it branches on its arguments' values; np.where would not")

    def __float__(self) -> NoReturn:
        self.tape.refuse("it converts its arguments to plain numbers")

    __int__ = __float__


class Tape:
    """
    Attributes:
        thorough: Whether it records the branches that are rarely taken.
        doubts: Conditions under which the program's answer is not to be trusted.
        refusal: Why the tape is void, or "". The function may have caught the error and gone on.
    """

    def __init__(self, kind: type[Node], thorough: bool) -> None:
        self.kind, self.thorough = kind, thorough
        self.nodes: list[Node] = []  # before all else that holds one, so that pickle goes in order
        self.doubts: list[Any] = []
        self.refusal = ""
        self._known: dict[tuple, Node] = {}

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise Untraceable(reason)

    def record(self, operation: str, arguments: tuple, name: Any, detail: Any = None) -> Node:
        """Work that has been done before is not done again. `name` identifies the `detail`."""
        key = operation, name, *[a.key if isinstance(a, Node) else a for a in arguments]
        if (node := self._known.get(key)) is None:
            node = self._known[key] = self.kind(self, operation, arguments, detail)
        return node

    def needed_for(self, results: list[Any]) -> list[Node]:
        """The operations that some results depend on, in order."""
        needed = {result.key for result in results if isinstance(result, Node)}
        for node in reversed(self.nodes):
            if node.key in needed:
                needed.update([a.key for a in node.arguments if isinstance(a, Node)])
        return [node for node in self.nodes if node.key in needed and node.operation != "input"]


def is_boolean(value: Any) -> bool:
    return value.boolean if isinstance(value, Node) else isinstance(value, bool | np.bool_)


def _gives_truth(operation: str, arguments: tuple) -> bool:
    if operation in ("minimum", "maximum", "where"):
        return is_boolean(arguments[-1]) and is_boolean(arguments[-2])
    return operation in COMPARISONS


def _stays_finite(operation: str, arguments: tuple) -> bool:
    scaled = operation == "divide" and not isinstance(arguments[1], Node) and arguments[1] != 0
    finite = (a.finite if isinstance(a, Node) else math.isfinite(a) for a in arguments)
    return (scaled or operation not in SINGULAR) and all(finite)


def monomials(tape: Tape, variables: list[Node], results: list[Any]) -> set[tuple] | None:
    """The products of `variables` that some results may hold; None unless all are quadratics."""
    terms: dict[Any, set[tuple]] = {node.key: {(i,)} for i, node in enumerate(variables)}
    constant: set[tuple] = {()}
    for node in tape.needed_for(results):
        operation = node.operation
        first, *others = parts = [terms.get(key_of(a), constant) for a in node.arguments]
        fixed = first if operation == "where" else parts[-1] if operation == "divide" else None
        if operation == "multiply":
            terms[node.key] = {tuple(sorted(a + b)) for a in first for b in others[0]}
        elif operation in ("add", "subtract", "matmul", "row") or fixed == constant:
            terms[node.key] = first.union(*others)
        elif any(part != constant for part in parts):
            return None
        if max(map(len, terms.get(node.key, constant))) > 2:
            return None
    return set().union(*(terms.get(key_of(a), ()) for a in results))


def key_of(value: Any) -> Any:
    """What identifies a node or a constant. Unlike the number, it equals itself even for NaN."""
    return value.key if isinstance(value, Node) else float(value).hex()


def constants_in(nodes: list[Node], results: list[Any]) -> dict[str, float]:
    uses = [*(a for node in nodes for a in node.arguments), *results]
    return {key_of(a): float(a) for a in uses if not isinstance(a, Node)}


def apply(operation: str, *arguments: Any) -> Any:
    """A primitive on nodes or numbers. What can be worked out now is."""
    for argument in arguments:
        if isinstance(argument, Node):
            simpler = _simplify(operation, *arguments) if len(arguments) > 1 else None
            if simpler is not None:
                return simpler
            kind = operation == "where" and _gives_truth(operation, arguments)  # since True == 1
            return argument.tape.record(operation, arguments, kind)
    result = getattr(np, operation)(*map(float, arguments)).item()
    return bool(result) if _gives_truth(operation, arguments) else result


def _simplify(operation: str, a: Any, b: Any, c: Any = None) -> Any:
    """The result, if it needs no operation."""
    if operation == "where":
        return (b if b is c else None) if isinstance(a, Node) else b if a else c
    left, right = not isinstance(a, Node), not isinstance(b, Node)
    if not left and not right:
        return 0.0 if a is b and a.finite and operation == "subtract" else None
    constant, node = (a, b) if left else (b, a)
    if operation in ("minimum", "maximum"):
        if is_boolean(constant) and node.boolean:
            return node if constant == (operation == "minimum") else constant
        if math.isinf(constant) and (constant > 0) == (operation == "minimum"):
            return node
    elif node.finite and math.isinf(constant) and operation in ("add", "subtract", *COMPARISONS):
        return apply(operation, *((a, 0.0) if left else (0.0, b)))
    elif node.finite and constant == 0 and operation == "multiply":
        return 0.0
    elif constant == IDENTITIES.get(operation) and (right or operation in ("add", "multiply")):
        return None if node.boolean else node  # arithmetic makes a number of a truth
    return None
