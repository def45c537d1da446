"""One recurrent layer for the benchmarks: read from a converted model, or made with random weights."""

from dataclasses import dataclass

import numpy as np
from flatbuffers import flexbuffers
from numpy.typing import NDArray

import circleopt

CODE = "CUSTOM(circleopt.recurrent)"
KINDS = {1: "GRU", 2: "LSTM"}
# The attributes of docs/delegate.md for a forward layer with sigmoid gates and tanh, and without a mask.
STANDARD = {"gate_activation": 3, "candidate_activation": 2, "cell_clip": 0.0, "backward": False, "mask": 0}

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Layer:
    """A standard GRU or LSTM. Its gates are in the order of runtime/portable/recurrent_cell.h."""

    kind: str
    steps: int
    batch: int
    input_weights: Floats
    recurrent_weights: Floats
    input_bias: Floats
    recurrent_bias: Floats
    returns_sequence: bool = True
    has_int8_weights: bool = False

    @property
    def inputs(self) -> int:
        return self.input_weights.shape[1]

    @property
    def units(self) -> int:
        return self.recurrent_weights.shape[1]

    @property
    def operations(self) -> int:
        """Of the two matmuls; the activations count for nothing."""
        return 2 * self.steps * self.batch * (self.input_weights.size + self.recurrent_weights.size)

    @property
    def sizes(self) -> str:
        return f"{self.steps} x {self.batch} x {self.inputs}, {self.units}"

    def model(self, passes_state: bool = False) -> circleopt.Model:
        """The layer alone. With `passes_state`, the model takes the states after its input, and gives the new ones."""
        model = circleopt.Model()
        builder = model.main.builder()
        names = ["h", "c"] if self.kind == "LSTM" else ["h"]
        x = builder.input("x", [self.batch, self.steps, self.inputs])
        states = [builder.input(name, [self.batch, self.units]) for name in names] if passes_state else []
        parameters = [self.input_weights, self.recurrent_weights, self.input_bias, self.recurrent_bias]
        attributes = STANDARD | {
            "kind": next(number for number, name in KINDS.items() if name == self.kind),
            "output_activation": 2,
            "reset_after": self.kind == "GRU",
            "time_major": False,
            "asymmetric_quantize_inputs": False,
        }
        operands = [x, *parameters, *[*states, None, None][:2], None]
        options = bytes(flexbuffers.Dumps(attributes))
        sequence, *finals = builder.op_n(CODE, *operands, outputs=1 + len(names), custom_options=options)
        model.main.outputs = finals if passes_state else [sequence]
        return model


def random_layer(kind: str, steps: int, batch: int, inputs: int, units: int) -> Layer:
    rows = (4 if kind == "LSTM" else 3) * units
    random = np.random.default_rng(0)
    shapes = [(rows, inputs), (rows, units), (rows,), (rows,)]
    w, u, bw, bu = (random.normal(0, units**-0.5, shape).astype(np.float32) for shape in shapes)
    return Layer(kind, steps, batch, w, u, bw, bu)


def read_layer(model: circleopt.Model) -> Layer:
    """The layer that a converted model consists of. Any other model is an Error."""
    fused = circleopt.optimize(model, level=1).model
    layers = [op for op in fused.operators if op.code == CODE]
    if len(layers) != 1 or len(fused.inputs) != 1 or len(fused.outputs) != 1:
        raise circleopt.Error("the benchmark needs one input, one recurrent layer and one output")
    (op,) = layers
    attributes = flexbuffers.Loads(op.custom_options)
    kind = KINDS.get(attributes["kind"])
    if not kind or STANDARD.items() - attributes.items() or (kind == "GRU" and not attributes["reset_after"]):
        raise circleopt.Error("the benchmark needs a GRU or an LSTM with Keras's default options")
    x, w, u, *biases = op.inputs[:5]
    if not all(isinstance(size, int) and size > 0 for size in x.shape):
        raise circleopt.Error("the benchmark needs static shapes")

    steps, batch = x.shape[:2] if attributes["time_major"] else x.shape[1::-1]
    if list(model.inputs[0].shape) != [batch, steps, w.shape[1]]:
        raise circleopt.Error("the benchmark needs the model's input to be the layer's, with the batch first")
    input_bias, recurrent_bias = (bias.numpy() if bias else np.zeros(w.shape[0], np.float32) for bias in biases)
    return Layer(
        kind,
        steps,
        batch,
        _real_values(w),
        _real_values(u),
        input_bias,
        recurrent_bias,
        returns_sequence=len(fused.outputs[0].shape) == 3,
        has_int8_weights=np.int8 in (w.dtype, u.dtype),
    )


def _real_values(weights: circleopt.Tensor) -> Floats:
    values = weights.numpy().astype(np.float32)
    if weights.dtype != np.int8:
        return values
    return values * np.array(weights.quantization.scale, np.float32)[:, None]
