"""A call of a model from Python, on each runtime."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import load_delegate
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import circleopt
from layers import Layer

Array = NDArray[Any]
Run = Callable[[], list[Array]]


def sample(model: circleopt.Model) -> list[Array]:
    random = np.random.default_rng(0)

    def draw(tensor: circleopt.Tensor) -> Array:
        low, high = (np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max) if tensor.is_quantized else (-1, 1)
        return random.uniform(low, high, np.abs(tensor.shape)).astype(tensor.dtype)

    return [draw(tensor) for tensor in model.inputs]


def agreeing(name: str, run: Run, other: Run, tolerance: float = 1e-4) -> Run:
    """`run`, once it is seen to give what `other` gives."""
    for got, expected in zip(run(), other(), strict=True):
        if got.size != expected.size or not np.allclose(got.ravel(), expected.ravel(), tolerance, tolerance):
            sys.exit(f"{name}: the outputs differ, so the times would mean nothing")
    return run


def on_circleopt(model: circleopt.Model, inputs: list[Array]) -> Run:
    interpreter = circleopt.Interpreter(model)
    return lambda: interpreter.run(inputs)


def on_litert(content: bytes, inputs: list[Array], threads: int = 1, delegates: list[Any] | None = None) -> Run:
    """With its default delegate, XNNPACK."""
    interpreter = LiteRT(model_content=content, num_threads=threads, experimental_delegates=delegates)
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


def on_delegate(content: bytes, inputs: list[Array], threads: int = 1, variant: str = "") -> Run:
    """LiteRT with our delegate, and with XNNPACK for what that leaves."""
    return on_litert(content, inputs, threads, [load_delegate(circleopt.delegate_path(), {"variant": variant})])


def on_onnxruntime(layer: Layer, x: Array) -> Run:
    """ONNX's GRU or LSTM operator alone, in float. It is time-major, and no transpose to or from that is timed."""
    parameters = [layer.input_weights, layer.recurrent_weights, layer.input_bias, layer.recurrent_bias]
    order = [0, 3, 1, 2] if layer.kind == "LSTM" else [0, 1, 2]  # ONNX's LSTM has the gates i, o, f, g.
    w, u, bw, bu = (array.reshape(len(order), layer.units, -1)[order].reshape(array.shape) for array in parameters)
    weights = {"w": w, "u": u, "b": np.concatenate([bw, bu])}
    outputs = ["y"] if layer.returns_sequence else ["", "y"]
    attributes = {"linear_before_reset": 1} if layer.kind == "GRU" else {}
    feeds = {"x": np.ascontiguousarray(x.swapaxes(0, 1))}
    graph = helper.make_graph(
        [helper.make_node(layer.kind, ["x", *weights], outputs, hidden_size=layer.units, **attributes)],
        "layer",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, feeds["x"].shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array[None], name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    if layer.returns_sequence and layer.batch > 1:  # A view in the batch's order, to compare with.
        return lambda: [session.run(["y"], feeds)[0].swapaxes(0, 2)]
    return lambda: session.run(["y"], feeds)
