"""Running a lowered model on the runtime that it is meant for."""

from collections import Counter

import numpy as np
import pytest

import circleopt


def counts(model):
    return Counter(op.code for op in model.operators)


def recorded(path):
    """The samples and the outputs that were recorded beside a model."""
    arrays = np.load(path.with_suffix(".npz"))
    groups = {}
    for key in sorted(arrays):
        groups.setdefault(key.split("_")[0], []).append(arrays[key])
    return tuple([group for name, group in groups.items() if name.startswith(side)] for side in ("in", "out"))


def on_litert(model, samples, kernels="BUILTIN"):
    """BUILTIN has the default delegate. The samples run in order on one interpreter."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    runner = litert.Interpreter(
        model_content=model.to_bytes("tflite"), experimental_op_resolver_type=litert.OpResolverType[kernels]
    )
    results = []
    for sample in samples:
        for detail, value in zip(runner.get_input_details(), sample, strict=True):
            if tuple(detail["shape"]) != value.shape:
                runner.resize_tensor_input(detail["index"], value.shape)
        runner.allocate_tensors()
        for detail, value in zip(runner.get_input_details(), sample, strict=True):
            if value.size:
                runner.set_tensor(detail["index"], value)
        runner.invoke()
        results.append(
            [
                runner.get_tensor(d["index"]) if all(d["shape"]) else np.zeros(d["shape"], d["dtype"])
                for d in runner.get_output_details()
            ]
        )
    return results


def on_tflite_micro(model, samples):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    runner = runtime.Interpreter.from_bytes(model.to_bytes("tflite"), arena_size=4 << 20)
    results = []
    for sample in samples:
        for position, value in enumerate(sample):
            runner.set_input(value, position)
        runner.invoke()
        results.append([runner.get_output(position).copy() for position in range(len(model.main.outputs))])
    return results


def within_onert_micro(model, samples):
    """onert-micro has no Python package: this checks its limits, and computes with our interpreter."""
    model = circleopt.load(model.to_bytes("circle"))
    assert not counts(model).keys() & {"REVERSE_V2", "SQUEEZE", "SELECT", "TILE", "PADV2", "PRELU", "L2_NORMALIZATION"}
    for op in model.operators:
        assert len(op.inputs) <= 6 and len(op.outputs) <= 5
        assert all(size >= 0 for tensor in op.outputs for size in tensor.shape)
        if op.code == "GRU":
            assert op.inputs[0].shape[1] == 1 and not op.options["return_sequences"]
        if op.code in ("SPLIT", "SPLIT_V"):
            assert op.inputs[0 if op.code == "SPLIT" else 2].numpy() >= 0
        if op.code in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD"):
            assert op.inputs[1].numpy().size <= 2 and op.inputs[1].numpy().min() >= 0
        if op.code == "BATCH_MATMUL":
            assert not op.options["adjoint_lhs"] and not op.options["adjoint_rhs"]
        if op.code in ("ADD", "SUB", "MUL"):
            first = next(tensor for tensor in op.inputs if not tensor.is_constant)
            assert len(first.shape) < len(op.outputs[0].shape) or first.shape == op.outputs[0].shape
    runner = circleopt.Interpreter(model)
    return [runner.run(sample) for sample in samples]


RUNTIMES = {"tflite": on_litert, "tflite-micro": on_tflite_micro, "onert-micro": within_onert_micro}


def assert_close(got, want, tolerance=1e-5):
    for got_outputs, want_outputs in zip(got, want, strict=True):
        for a, b in zip(got_outputs, want_outputs, strict=True):
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            a, b = a.astype("d"), b.astype("d")
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=1))
