"""Small float models, and the runtimes that judge their quantized forms."""

import numpy as np
import pytest

import circleopt
from circleopt._model.arrays import to_real, to_stored
from circleopt._run.litert import LiteRT

UNIT_STEPS = {"stride_h": 1, "stride_w": 1}


def build(body, **inputs):
    """`body(op, *tensors)` returns the outputs. The keywords are the inputs' names and shapes."""
    model = circleopt.Model()
    builder = model.main.builder()
    outputs = body(builder.op, *(builder.input(name, shape) for name, shape in inputs.items()))
    model.main.outputs = outputs if isinstance(outputs, list) else [outputs]
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def samples_for(model, count=32, gains=None):
    gains = gains or [1] * len(model.inputs)
    return [
        [
            normal(*tensor.default_shape, seed=100 * index + at) * np.float32(gain)
            for at, (tensor, gain) in enumerate(zip(model.inputs, gains, strict=True))
        ]
        for index in range(1, count + 1)
    ]


class Micro:
    def __init__(self, model):
        runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
        self.interpreter = runtime.Interpreter.from_bytes(model.to_bytes("tflite"), arena_size=4 << 20)
        self.count = len(model.outputs)

    def run(self, sample):
        for index, value in enumerate(sample):
            self.interpreter.set_input(value, index)
        self.interpreter.invoke()
        return [self.interpreter.get_output(index) for index in range(self.count)]


def litert(model):
    pytest.importorskip("ai_edge_litert")
    return LiteRT(model)


def real_outputs(runtime, model, samples):
    """An array for each output, over all samples."""
    runner = runtime(model)
    runs = [runner.run([to_stored(*pair) for pair in zip(sample, model.inputs, strict=True)]) for sample in samples]
    return [to_real(np.array(column), t) for column, t in zip(zip(*runs, strict=True), model.outputs, strict=True)]


def ratio_db(want, got):
    noise = np.sum((np.float64(want) - np.reshape(got, np.shape(want))) ** 2)
    return 10 * np.log10(np.sum(np.float64(want) ** 2) / noise) if noise != 0 else np.inf


def snr(model, quantized, samples, runtime=litert):
    """That of the worst output, against the float model on LiteRT."""
    pairs = zip(real_outputs(litert, model, samples), real_outputs(runtime, quantized, samples), strict=True)
    return np.min([ratio_db(want, got) for want, got in pairs])


def float_operators(model):
    return [op.code for op in model.operators if any(t and t.type == "FLOAT32" for t in [*op.inputs, *op.outputs])]


def only(model, code):
    return [op for op in model.operators if op.code == code]
