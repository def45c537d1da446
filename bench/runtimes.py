"""A call of a model from Python, on each runtime."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter as LiteRT
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

import circleopt
from gru_models import sizes_of

Array = NDArray[Any]
Run = Callable[[], list[Array]]


def sample(model: circleopt.Model) -> list[Array]:
    random = np.random.default_rng(0)
    return [random.uniform(-1, 1, np.abs(tensor.shape)).astype(tensor.dtype) for tensor in model.inputs]


def agreeing(name: str, run: Run, other: Run) -> Run:
    """`run`, once it is seen to give what `other` gives."""
    for got, expected in zip(run(), other(), strict=True):
        if got.size != expected.size or not np.allclose(got.ravel(), expected.ravel(), rtol=1e-4, atol=1e-4):
            sys.exit(f"{name}: the outputs differ, so the times would mean nothing")
    return run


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
