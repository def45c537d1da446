"""Models of a few operators, for the tests of the Python interface and the command line."""

import numpy as np

import circleopt


def make(function, **inputs):
    """`function(builder, *tensors)` gives the outputs. An input is a shape, or a pair of a shape and a type."""
    model = circleopt.Model()
    builder = model.main.builder()
    specs = {name: spec if isinstance(spec, tuple) else (spec, "float32") for name, spec in inputs.items()}
    outputs = function(builder, *(builder.input(name, *spec) for name, spec in specs.items()))
    model.main.outputs = outputs if isinstance(outputs, list) else [outputs]
    return model


def named(tensor, name):
    tensor.name = name
    return tensor


def chain(scale=2.0, shape=(1, 3)):
    """y = tanh(x * scale) + 1, with a name for each layer."""

    def layers(b, x):
        scaled = named(b.op("MUL", x, scale), "scaled")
        return named(b.op("ADD", named(b.op("TANH", scaled), "squashed"), 1.0), "y")

    return make(layers, x=list(shape))


def difference():
    return make(lambda b, p, q: named(b.op("SUB", p, q), "y"), p=[1, 2], q=[1, 2])


def endless_loop():
    model = circleopt.Model()
    condition, body = model.add_subgraph("condition"), model.add_subgraph("body")
    value = condition.builder().input("value", [])
    condition.outputs = [condition.builder().op("EQUAL", value, value)]
    body.outputs = [body.builder().op("NEG", body.builder().input("value", []))]
    start = model.main.builder().input("x", [])
    model.main.outputs = model.main.builder().op_n("WHILE", start, outputs=[start], callees=[condition, body])
    return model


def two_signatures(factor=3.0):
    model = make(lambda b, x: b.op("NEG", x), x=[2])
    second = model.add_subgraph("second")
    v = second.builder().input("v", [3])
    second.outputs = [second.builder().op("MUL", v, factor)]
    model.signatures = [
        circleopt.Signature("negate", model.main, {"value": model.inputs[0]}, {"result": model.outputs[0]}),
        circleopt.Signature("scale", second, {"vector": v}, {"scaled": second.outputs[0]}),
    ]
    return model


def floats(*values):
    return np.array(values, np.float32)
