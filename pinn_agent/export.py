"""The controller as an ONNX graph, which runs without this package."""

import json
import os
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ctrl_envs.common import Array
from ctrl_envs.compiler import COMPARISONS, Operand, Program, Untraceable, layered
from ctrl_envs.control import Policy
from ctrl_envs.problem import FiniteControls

OPSET, IR_VERSION = 17, 8  # old enough for the runtimes on small devices
OPERATORS = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "fmod": "Mod"}
OPERATORS |= {"minimum": "Min", "maximum": "Max", "less_equal": "LessOrEqual", "matmul": "MatMul"}
Output = tuple[str, tuple[int, ...], type]  # a name, the shape for one state, and a dtype


def export_path(path: str | os.PathLike[str]) -> Path:
    """The suffix picks the format. A name with none, such as run_0.5, gets .onnx."""
    if not (suffix := Path(path).suffix)[1:2].isalpha():
        return Path(f"{os.fspath(path)}.onnx")
    if suffix.lower() != ".onnx":
        raise ValueError(f"the only format to export is .onnx, but {path} ends in {suffix}")
    return Path(path)


def to_onnx(policy: Policy, dt: float) -> bytes:
    """If the controller cannot be traced, this warns, and holds only V and ∇V."""
    problem, domain, controls = policy.problem, policy.problem.domain, policy.problem.control_set
    n, m, finite = domain.size, controls.size, isinstance(controls, FiniteControls)
    outputs: list[Output] = [("value", (), np.float32), ("gradient", (n,), np.float32)]
    notes: dict[str, Any] = {"states": problem.names, "controls": problem.control_names, "dt": dt}

    def answers(x: Array, acting: bool) -> tuple[Array, ...]:
        """Where the agent would raise, they are NaN, or for an index, -1."""
        sound, y = (abs(x) < 1e300).all(1), domain.confine(x)
        (v, gradient), known = policy.value_function(y), sound & ~domain.beyond(x, domain.open)
        v = policy.value_at(y) if acting else v
        parts: Any = [(known, problem.sign * v, np.nan), (known, problem.sign * gradient, np.nan)]
        if acting:
            u = policy.act(y, dt)
            parts[:0] = (sound, controls.encode(u), -1 if finite else np.nan), (sound, u, np.nan)
        return tuple(np.where(ok, answer.T, fault).T for ok, answer, fault in parts)

    try:
        if not problem.traceable:
            raise Untraceable(problem.objection)
        program = Program(partial(answers, acting=True), [(n,)], thorough=True)
        shape = () if finite else (m,)
        outputs[:0] = ("action", shape, controls.dtype), ("control", (m,), np.float32)
    except Untraceable as reason:
        try:
            program = Program(partial(answers, acting=False), [(n,)])
        except Untraceable as error:
            raise ValueError(f"the network cannot be exported: {error}") from error
        notes["no action"] = text = f"the problem cannot be traced: {reason}"
        warnings.warn(f"only V and its gradient were exported, since {text}", stacklevel=3)
    model = Graph(program).model(outputs)
    helper.set_model_props(model, {key: json.dumps(note) for key, note in notes.items()})
    onnx.checker.check_model(model)
    return model.SerializeToString()


class Graph:
    """A program's layers as nodes. They work in float64, with a column for each state."""

    def __init__(self, program: Program) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.size = len(program.inputs)
        constants, layers, self.results = layered(program.tape, program.inputs, program.results)
        x = self.add("Transpose", self.cast("state", np.float64))
        batch = self.add("Shape", x, start=1)
        self.arrays = [x, self.add("Expand", constants, batch)]
        for operation, operands, matrix in layers:
            inputs: list[Any] = [*([] if matrix is None else [matrix]), *map(self.read, operands)]
            if operation == "where":
                inputs[0] = self.cast(inputs[0], bool)
            elif operation == "cos":  # older runtimes have only the sine in double precision
                operation, inputs = "sin", [self.add("Add", inputs[0], np.array(np.pi / 2))]
            elif operation == "floor":  # nor this
                nearest = self.add("Round", inputs[0])
                over = self.cast(self.add("Less", inputs[0], nearest), np.float64)
                operation, inputs = "subtract", [nearest, over]
            elif operation == "atan":  # and none has this
                inputs[0] = self.cast(inputs[0], np.float32)
            how: dict[str, Any] = {"fmod": 1} if operation == "fmod" else {}
            y = self.add(OPERATORS.get(operation, operation.capitalize()), *inputs, **how)
            widened = operation in ("atan", *COMPARISONS)
            self.arrays.append(self.cast(y, np.float64) if widened else y)

    def add(self, operator: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        names = [a if isinstance(a, str) else self.store(a) for a in inputs]
        name = name or f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def store(self, array: Array) -> str:
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def cast(self, array: str, dtype: type, name: str = "") -> str:
        return self.add("Cast", array, name=name, to=_element(dtype))

    def read(self, operand: Operand) -> str:
        first, *others = (self.arrays[source] for source in operand.sources)
        stack = self.add("Concat", first, *others, axis=0) if others else first
        return stack if operand.rows is None else self.add("Gather", stack, np.array(operand.rows))

    def model(self, outputs: Sequence[Output]) -> Any:
        results, first, declared = self.add("Transpose", self.read(self.results)), 0, []
        for name, shape, dtype in outputs:
            columns = first + np.arange(np.prod(shape, dtype=int)).reshape(shape)
            self.cast(self.add("Gather", results, np.asarray(columns), axis=1), dtype, name)
            declared.append(helper.make_tensor_value_info(name, _element(dtype), ["B", *shape]))
            first += columns.size
        state = helper.make_tensor_value_info("state", TensorProto.FLOAT, ["B", self.size])
        graph = helper.make_graph(self.nodes, "controller", [state], declared, self.weights)
        versions = {"opset_imports": [helper.make_opsetid("", OPSET)], "ir_version": IR_VERSION}
        return helper.make_model(graph, producer_name="hjb-pinn", **versions)


def _element(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
