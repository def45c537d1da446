"""Networks over time, built a layer at a time or at random, and a caller's own loop around a streaming model."""

import math

import numpy as np
import pytest

import circleopt
from helpers.recurrent_layer import Layer


class Network:
    """Every layer takes and gives [batch, frames, channels], as in Keras."""

    def __init__(self, frames, channels=3, batch=1, seed=0):
        self.rng = np.random.default_rng(seed)
        self.builder = circleopt.Builder()
        self.op = self.builder.op
        self.x = self.builder.input("x", [batch, frames, channels])
        self.plain = self.x.subgraph.builder()

    def weights(self, *shape):
        return (self.rng.uniform(-1, 1, shape) / math.sqrt(math.prod(shape[1:]))).astype(np.float32)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def pad(self, x, before, after=0):
        return self.op("PAD", x, [[0, 0], [before, after], [0, 0]])

    def crop(self, x, begin, end, step=1):
        return self.op("STRIDED_SLICE", x, [0, begin, 0], [0, end, 0], [1, step, 1], begin_mask=5, end_mask=5)

    def dense(self, x, units):
        return self.op("FULLY_CONNECTED", x, self.weights(units, x.shape[-1]), self.weights(units), keep_num_dims=True)

    def window(self, x, code, size, stride=1, dilation=1, padding="VALID", units=None):
        """A convolution or a pool, with time as the height or the width of an image."""
        (batch, frames, channels), side = x.shape, self.pick("h", "w")
        extent = (size, 1) if side == "h" else (1, size)
        image = self.plain.reshape(x, [batch, frames, 1, channels] if side == "h" else [batch, 1, frames, channels])
        options = {"padding": padding, "stride_h": 1, "stride_w": 1, f"stride_{side}": stride}
        if code.endswith("POOL_2D"):
            y = self.op(code, image, filter_height=extent[0], filter_width=extent[1], **options)
        else:
            units = channels if code == "DEPTHWISE_CONV_2D" else units or channels
            kernel = self.weights(units if code == "CONV_2D" else 1, *extent, channels)
            y = self.op(code, image, kernel, self.weights(units), **options, **{f"dilation_{side}_factor": dilation})
        return self.plain.reshape(y, [batch, y.shape[1] * y.shape[2], y.shape[3]])

    def conv(self, x, size, stride=1, dilation=1, causal=False, **options):
        x = self.pad(x, (size - 1) * dilation) if causal else x
        return self.window(x, "CONV_2D", size, stride, dilation, **options)

    def recurrent(self, x, kind="GRU", mask=None, **options):
        """The sequence, and the final states."""
        layer = Layer(kind, features=x.shape[2], units=3, mask=mask, seed=int(self.rng.integers(99)), **options)
        x = self.plain.transpose(x, [1, 0, 2]) if layer.time_major else x
        live = self.op("GREATER", self.op("SUM", x, [2], keep_dims=False), -0.2) if mask else None
        sequence, *states = layer.add_to(self.plain, x, mask=live)
        return self.plain.transpose(sequence, [1, 0, 2]) if layer.time_major else sequence, *states

    def build(self, *outputs):
        model = self.builder.build(list(outputs))
        circleopt.set_nesting(model, None)
        return model


def random_layer(net, x):
    """One causal layer, or a block with a skip connection. The result has at least two frames."""
    (batch, frames, channels), pick = x.shape, net.pick
    size, dilation, stride = pick(1, 2, 3, 4), pick(1, 1, 2, 3), pick(1, 1, 2, 3)
    reach = (size - 1) * dilation
    if frames < reach + size + 2 * stride + 2:
        return net.op("TANH", net.dense(x, pick(2, 3)))
    match pick("valid", "causal", "depthwise", "pool", "residual", "cropped", "chomp", "shift", "stack", "skip", "norm",
               "rows", "recurrent", "recurrent"):  # fmt: skip
        case "valid":
            return net.op("RELU", net.conv(x, size, stride, dilation if stride == 1 else 1, units=pick(2, 4)))
        case "causal":
            return net.conv(x, size, stride, dilation if stride == 1 else 1, causal=True)
        case "depthwise":
            return net.window(net.pad(x, pick(0, reach // 2, reach)), "DEPTHWISE_CONV_2D", size, 1, dilation)
        case "pool":
            return net.window(x, pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), size, stride)
        case "residual":
            return net.op(pick("ADD", "MUL"), x, net.op("LOGISTIC", net.conv(x, size, 1, dilation, causal=True)))
        case "cropped":
            begin = pick(0, reach // 2, reach)
            skip = net.crop(x, begin, frames - reach + begin)
            return net.op("CONCATENATION", skip, net.conv(x, size, 1, dilation), axis=2)
        case "chomp":  # PyTorch's causal convolution: pad both ends, and cut the last frames off
            return net.crop(net.conv(net.pad(x, reach, reach), size, 1, dilation), 0, frames)
        case "shift":
            return net.op("SUB", x, net.crop(net.pad(x, size), 0, frames))
        case "stack":
            return net.plain.reshape(net.crop(x, frames % stride, frames), [batch, frames // stride, channels * stride])
        case "skip":
            return net.crop(x, size - 1, frames, stride)
        case "norm":
            return net.op("SUB", x, net.op("MEAN", net.op("SOFTMAX", x), [2], keep_dims=True))
        case "rows":
            rows = net.dense(net.plain.reshape(x, [batch * frames, channels]), 2)
            return net.plain.reshape(rows, [batch, frames, 2])
    mask = pick(None, None, "repeat", "zero")
    state = "zeros" if mask == "repeat" else pick("zeros", "broadcast")
    return net.recurrent(x, pick("RNN", "GRU", "LSTM"), mask, state=state, time_major=pick(False, True))[0]


def random_ending(net, x):
    (batch, frames, _), pick = x.shape, net.pick
    match pick("sequence", "last", "window", "flatten", "mean", "pool", "state"):
        case "last":
            return net.op(
                "STRIDED_SLICE", x, [0, -1, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=5, shrink_axis_mask=2
            )
        case "window":
            return net.crop(x, frames - 2, frames)
        case "flatten":
            return net.dense(net.plain.reshape(net.crop(x, pick(0, frames - 2), frames), [batch, -1]), 2)
        case "mean":
            return net.op(pick("MEAN", "REDUCE_MAX", "SUM"), x, pick([1], [1, 2]), keep_dims=pick(False, True))
        case "pool":
            return net.window(x, "AVERAGE_POOL_2D", frames)
        case "state":
            return net.recurrent(x, pick("GRU", "LSTM"))[-1]
    return x


def random_network(seed):
    rng = np.random.default_rng(seed)
    net = Network(int(rng.integers(12, 42)), batch=int(rng.choice([1, 1, 2])), seed=seed)
    layers = [net.x]
    for _ in range(rng.integers(1, 6)):
        layers.append(random_layer(net, layers[-1]))
    tapped = [layers[-1], net.pick(*layers[1:])][: net.pick(1, 1, 2)]
    return net.build(*(random_ending(net, x) for x in tapped))


def litert_call(model):
    """A function that runs the model once on LiteRT."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    kernels = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = litert.Interpreter(model_content=model.to_bytes("tflite"), experimental_op_resolver_type=kernels)
    runner.allocate_tensors()
    inputs, outputs = runner.get_input_details(), runner.get_output_details()

    def call(arrays):
        for detail, array in zip(inputs, arrays, strict=True):
            runner.set_tensor(detail["index"], array)
        runner.invoke()
        return [runner.get_tensor(detail["index"]) for detail in outputs]

    return call


def micro_call(model):
    """A function that runs the model once on TFLite Micro."""
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    runner = runtime.Interpreter.from_bytes(model.to_bytes("tflite"), arena_size=1 << 20)

    def call(arrays):
        for position, array in enumerate(arrays):
            runner.set_input(np.ascontiguousarray(array), position)
        runner.invoke()
        return [runner.get_output(position).copy() for position in range(len(model.outputs))]

    return call


def feed(call, model, clip, like):
    """Feeds a float model of one input as docs/streaming.md says to, and gives results of the shapes of `like`.

    It reads none of the metadata, and fills the last call with NaN, which no result may show.
    """
    frames = model.inputs[0].shape[1]
    clip = np.pad(clip, [(0, 0), (0, -clip.shape[1] % frames), (0, 0)], constant_values=np.nan)
    states, calls = [np.zeros(tensor.shape, np.float32) for tensor in model.inputs[1:]], []
    for chunk in np.split(clip, clip.shape[1] // frames, 1):
        results = call([chunk, *states])
        calls.append(results[: len(like)])
        states = results[len(like) :]
    return [
        np.concatenate([results[i] for results in calls], 1)[:, -y.shape[1] :] if y.ndim > 2 else calls[-1][i]
        for i, y in enumerate(like)
    ]
