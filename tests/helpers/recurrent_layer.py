"""Models that hold the internal recurrent operator, and NumPy's answer for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flatbuffers import flexbuffers

import circleopt

CODE = "CUSTOM(circleopt.recurrent)"
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# These three are in the order of the enums in runtime/portable/recurrent_cell.h.
KINDS = list(GATES)
MASKS = [None, "repeat", "zero"]
ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "hard_sigmoid_keras2": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "hard_sigmoid_keras3": lambda x: np.clip(x / 6 + 0.5, 0, 1),
}


@dataclass(frozen=True)
class Weights:
    stored: np.ndarray
    scales: np.ndarray | None = None

    @property
    def real(self):
        return self.stored.astype(np.float64) * (1 if self.scales is None else self.scales[:, None])

    def constant(self, builder):
        quantization = None if self.scales is None else circleopt.Quantization(self.scales)
        return builder.constant(self.stored, self.stored.dtype, quantization)


def random_weights(rng, rows, columns, dtype):
    """`dtype` is float32, float16, int8 (a scale for each row) or int8_per_tensor."""
    values = rng.uniform(-1, 1, (rows, columns)) / np.sqrt(columns)
    if not dtype.startswith("int8"):
        return Weights(values.astype(dtype))
    largest = np.abs(values).max(axis=1) if dtype == "int8" else np.abs(values).max().reshape(1)
    scales = (largest / 127).astype(np.float32)
    return Weights(np.round(values / scales[:, None]).astype(np.int8), scales)


@dataclass(frozen=True)
class Layer:
    """One layer with random weights.

    The model's inputs are x, then the initial states if they are given, then the mask if there is one. Its outputs are
    the sequence and the final states, or those of them that `outputs` numbers. `steps` or `batch` may be None.
    """

    kind: str = "GRU"
    steps: int | None = 5
    batch: int | None = 2
    features: int = 3
    units: int = 4
    gate_activation: str = "sigmoid"
    activation: str = "tanh"
    output_activation: str | None = None  # `activation` unless it is given
    reset_after: bool = True
    cell_clip: float = 0.0
    backward: bool = False
    time_major: bool = False
    mask: str | None = None  # "repeat" or "zero"
    state: str = "zeros"  # "given" as inputs, or "broadcast" from constants of one row
    input_weights: str = "float32"
    recurrent_weights: str = "float32"
    bias: bool = True
    outputs: tuple[int, ...] | None = None
    seed: int = 0

    @property
    def state_count(self):
        return 2 if self.kind == "LSTM" else 1

    @cached_property
    def parameters(self):
        """The input weights, the recurrent weights, their two biases (None if absent) and the broadcast states."""
        rng = np.random.default_rng(self.seed)
        rows = GATES[self.kind] * self.units
        w = random_weights(rng, rows, self.features, self.input_weights)
        u = random_weights(rng, rows, self.units, self.recurrent_weights)
        biases = rng.uniform(-0.5, 0.5, (2, rows)).astype(np.float32)
        has_two = self.bias and self.kind == "GRU" and self.reset_after
        states = rng.uniform(-1, 1, (self.state_count, 1, self.units)).astype(np.float32)
        return w, u, biases[0] if self.bias else None, biases[1] if has_two else None, states

    def attributes(self):
        activations = list(ACTIVATIONS)
        fields = {
            "kind": KINDS.index(self.kind),
            "gate_activation": activations.index(self.gate_activation),
            "candidate_activation": activations.index(self.activation),
            "output_activation": activations.index(self.output_activation or self.activation),
            "reset_after": self.reset_after and self.kind == "GRU",
            "cell_clip": float(self.cell_clip),
            "backward": self.backward,
            "time_major": self.time_major,
            "mask": MASKS.index(self.mask),
            "asymmetric_quantize_inputs": True,
        }
        return bytes(flexbuffers.Dumps(fields))

    def add_to(self, builder, x, states=(), mask=None):
        """Adds the operator with a subgraph's builder, and returns all its outputs."""
        w, u, input_bias, recurrent_bias, broadcast = self.parameters
        if self.state == "broadcast":
            states = list(broadcast)
        operands = [x, w.constant(builder), u.constant(builder), input_bias, recurrent_bias]
        operands += [*states, None, None][:2]
        return builder.op_n(CODE, *operands, mask, outputs=1 + self.state_count, custom_options=self.attributes())

    def model(self):
        model = circleopt.load(circleopt.Model().to_bytes("tflite"))
        builder = model.main.builder()
        leading = [self.steps, self.batch] if self.time_major else [self.batch, self.steps]
        x = builder.input("x", [*leading, self.features])
        names = ["h", "c"][: self.state_count] if self.state == "given" else []
        states = [builder.input(name, [self.batch, self.units]) for name in names]
        mask = builder.input("mask", leading, "bool") if self.mask else None
        results = self.add_to(builder, x, states, mask)
        model.main.outputs = self._chosen(results)
        return model

    def sample(self, seed=0, steps=None, batch=None):
        rng = np.random.default_rng(seed)
        steps, batch = self.steps or steps or 6, self.batch or batch or 3
        leading = (steps, batch) if self.time_major else (batch, steps)
        inputs = [rng.normal(size=(*leading, self.features)).astype(np.float32)]
        if self.state == "given":
            inputs += list(rng.uniform(-1, 1, (self.state_count, batch, self.units)).astype(np.float32))
        if self.mask:
            inputs.append(rng.random(leading) < 0.6)
        return inputs

    def step(self, x, h, c):
        """The next states, in float64 and with no rounding of activations."""
        w, u, input_bias, recurrent_bias, _ = self.parameters
        gate, candidate = ACTIVATIONS[self.gate_activation], ACTIVATIONS[self.activation]
        a = np.split(x @ w.real.T + (0 if input_bias is None else input_bias), GATES[self.kind], -1)
        b = np.split(h @ u.real.T + (0 if recurrent_bias is None else recurrent_bias), GATES[self.kind], -1)
        if self.kind == "RNN":
            return candidate(a[0] + b[0]), c
        if self.kind == "GRU":
            z, r = gate(a[0] + b[0]), gate(a[1] + b[1])
            n = candidate(a[2] + (r * b[2] if self.reset_after else (r * h) @ u.real[2 * self.units :].T))
            return z * h + (1 - z) * n, c
        c = gate(a[1] + b[1]) * c + gate(a[0] + b[0]) * candidate(a[2] + b[2])
        if self.cell_clip:
            c = np.clip(c, -self.cell_clip, self.cell_clip)
        return gate(a[3] + b[3]) * ACTIVATIONS[self.output_activation or self.activation](c), c

    def expected(self, inputs):
        """The model's outputs for a `sample`."""
        by_time = (lambda array: array) if self.time_major else (lambda array: array.swapaxes(0, 1))
        x = by_time(inputs[0])
        mask = by_time(inputs[-1]) if self.mask else np.ones(x.shape[:2], bool)
        zeros = np.zeros((x.shape[1], self.units))
        given = {"zeros": [], "given": inputs[1 : 1 + self.state_count], "broadcast": self.parameters[4]}[self.state]
        h, c = [*(zeros + state for state in given), zeros, zeros][:2]
        sequence, output = np.zeros((len(x), *zeros.shape)), zeros
        for t in reversed(range(len(x))) if self.backward else range(len(x)):
            live = mask[t][:, None]
            new_h, new_c = self.step(x[t], h, c)
            h, c = np.where(live, new_h, h), np.where(live, new_c, c)
            output = sequence[t] = np.where(live, new_h, output if self.mask == "repeat" else 0)
        results = [by_time(sequence), h, c][: 1 + self.state_count]
        return [result.astype(np.float32) for result in self._chosen(results)]

    def _chosen(self, results):
        return results if self.outputs is None else [results[index] for index in self.outputs]
