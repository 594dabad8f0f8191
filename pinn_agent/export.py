"""The controller as an ONNX graph, which runs without this package."""

import json
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ctrl_envs import GreedyController
from ctrl_envs.common.checks import Array
from ctrl_envs.compiler import Program, Untraceable
from ctrl_envs.compiler.layers import Operand, layered
from ctrl_envs.compiler.tape import COMPARISONS
from ctrl_envs.problem.controls import FiniteControls

OPSET, IR_VERSION = 17, 8  # old enough for the runtimes on small devices
OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "less_equal": "LessOrEqual",
    "matmul": "MatMul",
    "fmod": "Mod",
}

# A name, the shape for one state, and a dtype.
Output = tuple[str, tuple[int, ...], type]


def to_onnx(controller: GreedyController, dt: float) -> bytes:
    """If the controller cannot be traced, this warns, and holds only V and ∇V."""
    problem, controls = controller.problem, controller.problem.control_set
    n, m = problem.domain.size, controls.size
    outputs: list[Output] = [("value", (), np.float32), ("gradient", (n,), np.float32)]
    notes: dict[str, Any] = {"states": problem.names, "dt": dt}

    def value(x: Array) -> tuple[Array, ...]:
        return tuple(problem.sign * a for a in controller.value_function(problem.domain.confine(x)))

    def whole(x: Array) -> tuple[Array, ...]:
        u = controller.act(x := problem.domain.confine(x), dt)
        return controls.encode(u), u, problem.sign * controller.value_in_box(x), value(x)[1]

    try:
        problem.recheck()
        if not problem.traceable:
            raise Untraceable(problem.objection)
        program = Program(whole, [(n,)])
        shape = () if isinstance(controls, FiniteControls) else (m,)
        outputs[:0] = ("action", shape, controls.dtype), ("control", (m,), np.float32)
    except Untraceable as reason:
        try:
            program = Program(value, [(n,)])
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
        self.size, (constants, layers, self.results) = len(program.inputs), layered(program)
        x = self.add("Transpose", self.cast("state", np.float64))
        batch = self.add("Shape", x, start=1)
        self.arrays = [x, self.add("Expand", constants, batch)]
        for operation, operands, matrix in layers:
            inputs: list[Any] = [*([] if matrix is None else [matrix]), *map(self.read, operands)]
            if operation == "where":
                inputs[0] = self.cast(inputs[0], bool)
            elif operation == "atan":  # onnxruntime has it in single precision only
                inputs[0] = self.cast(inputs[0], np.float32)
            how: dict[str, Any] = {"fmod": 1} if operation == "fmod" else {}
            y = self.add(OPERATORS.get(operation, operation.capitalize()), *inputs, **how)
            self.arrays.append(
                self.cast(y, np.float64) if operation in ("atan", *COMPARISONS) else y
            )

    def add(self, operator: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        names = [a if isinstance(a, str) else self.store(a) for a in inputs]
        name = name or f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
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
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="hjb-pinn"
        )


def _element(dtype: type) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
