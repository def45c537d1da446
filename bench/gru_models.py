"""One GRU of given sizes for each runtime, and a call of it from Python."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter as LiteRT
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import circleopt

Array = NDArray[Any]
Run = Callable[[], list[Array]]


class Sizes(NamedTuple):
    steps: int
    batch: int
    inputs: int
    units: int
    sequences: bool

    @property
    def operations(self) -> int:
        """Of the two products; the activations count for nothing."""
        return 2 * self.steps * self.batch * 3 * self.units * (self.inputs + self.units)

    def __str__(self) -> str:
        return f"{self.steps} x {self.batch} x {self.inputs}, {self.units}"


def sizes_of(gru: circleopt.Operator) -> Sizes:
    steps, batch, inputs = gru.inputs[0].shape
    return Sizes(steps, batch, inputs, gru.output.shape[2], bool(gru.options["return_sequences"]))


def sample(model: circleopt.Model) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, tensor.shape).astype(tensor.dtype) for tensor in model.inputs]


def _operands(sizes: Sizes, x: list[int], state_is_input: bool) -> str:
    """The chef fills an operand by its name, so every recipe of the same sizes has the same weights."""
    gates, state = 3 * sizes.units, f"shape {{ dim: {[sizes.batch, sizes.units]} }}"
    shapes = {"w": [gates, sizes.inputs], "bw": [gates], "u": [gates, sizes.units], "bu": [gates]}
    filler = f'filler {{ tag: "gaussian" arg: [0, {sizes.units**-0.5}] }}'
    weights = [
        f'operand {{ name: "{name}" type: FLOAT32 shape {{ dim: {shapes[name]} }} {filler} }}' for name in shapes
    ]
    zeros = "" if state_is_input else 'filler { tag: "constant" arg: 0 }'
    return f"""
        operand {{ name: "x" type: FLOAT32 shape {{ dim: {x} }} }}
        operand {{ name: "h" type: FLOAT32 {state} {zeros} }}
        {" ".join(weights)}
        input: {["x", "h"] if state_is_input else ["x"]}
        output: "y"
    """


def gru_operator(sizes: Sizes, state_is_input: bool = False) -> circleopt.Model:
    operation = f"""operation {{ type: "GRU" input: ["x", "w", "bw", "u", "bu", "h"] output: "y"
                                 options {{ return_sequences: {str(sizes.sequences).lower()} }} }}"""
    return circleopt.chef(_operands(sizes, [sizes.steps, sizes.batch, sizes.inputs], state_is_input) + operation)


def gru_cell(sizes: Sizes) -> circleopt.Model:
    """One step in TFLite's operators, with no loop and nothing to spare."""
    operations = [
        ("FULLY_CONNECTED", "x w bw", "a"),
        ("FULLY_CONNECTED", "h u bu", "c"),
        ("SPLIT", "axis a", "az ar an"),
        ("SPLIT", "axis c", "cz cr cn"),
        ("ADD", "az cz", "sz"),
        ("LOGISTIC", "sz", "z"),
        ("ADD", "ar cr", "sr"),
        ("LOGISTIC", "sr", "r"),
        ("MUL", "r cn", "reset"),
        ("ADD", "an reset", "sn"),
        ("TANH", "sn", "n"),
        ("SUB", "h n", "change"),
        ("MUL", "z change", "kept"),
        ("ADD", "n kept", "y"),
    ]
    recipe = _operands(sizes, [sizes.batch, sizes.inputs], state_is_input=True)
    recipe += 'operand { name: "axis" type: INT32 shape { } filler { tag: "constant" arg: 1 } }'
    for code, inputs, outputs in operations:
        options = "options { num_splits: 3 }" if code == "SPLIT" else ""
        recipe += f'operation {{ type: "{code}" input: {inputs.split()} output: {outputs.split()} {options} }}'
    return circleopt.chef(recipe)


def on_circleopt(model: circleopt.Model, inputs: list[Array], threads: int = 1, variant: str | None = None) -> Run:
    interpreter = circleopt.Interpreter(model, threads=threads, variant=variant)
    return lambda: interpreter.run(inputs)


def on_litert(content: bytes, inputs: list[Array]) -> Run:
    """With its default delegate, XNNPACK."""
    interpreter = LiteRT(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    details = interpreter.get_input_details()
    feeds = [(port["index"], array.reshape(port["shape"])) for port, array in zip(details, inputs, strict=True)]
    outputs = [port["index"] for port in interpreter.get_output_details()]

    def run() -> list[Array]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def on_onnxruntime(gru: circleopt.Operator, x: Array) -> Run:
    """ONNX's GRU operator alone, with the weights of a Circle GRU, from a state of zeros."""
    sizes = sizes_of(gru)
    w, bw, u, bu = (tensor.numpy() if tensor else np.zeros(3 * sizes.units, np.float32) for tensor in gru.inputs[1:5])
    weights = {"w": w, "u": u, "b": np.concatenate([bw, bu])}
    outputs = ["y"] if sizes.sequences else ["", "y"]
    graph = helper.make_graph(
        [helper.make_node("GRU", ["x", *weights], outputs, hidden_size=sizes.units, linear_before_reset=1)],
        "gru",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array[None], name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    feeds = {"x": x}
    return lambda: session.run(["y"], feeds)
