"""The internal recurrent operator in its integer form, with scales that fit one sample."""

from dataclasses import replace

import numpy as np

import circleopt
from helpers.recurrent_layer import CODE


def _covering(values, dtype):
    """The scale and zero point with which `dtype` covers the values and zero."""
    low, high = min(values.min(), -1e-3), max(values.max(), 1e-3)
    if dtype == "int16":
        return np.float32(max(-low, high) / 32767), 0
    scale = np.float32((high - low) / 255)
    return scale, round(-128 - low / scale)


def _power_of_two(peak):
    return 2.0 ** max(np.ceil(np.log2(peak + 1e-9)) - 15, -15), 0


def _stored(values, encoding, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.round(values / encoding[0]) + encoding[1], limits.min, limits.max).astype(dtype)


def _real(stored, encoding):
    return (stored.astype(np.float64) - encoding[1]) * encoding[0]


def _quantization(encoding):
    return circleopt.Quantization([encoding[0]], [encoding[1]])


class IntegerLayer:
    """`model` on `sample` should give `expected`: the float layer with the same weights, on the same rounded input."""

    def __init__(self, layer, input_type="int8", sequence_type="int16", gain=1):
        if layer.input_weights != "int8" or layer.recurrent_weights != "int8":
            layer = replace(layer, input_weights="int8", recurrent_weights="int8")
        x, *rest = layer.sample()
        given = rest[: layer.state_count] if layer.state == "given" else []
        mask = rest[len(given) :]
        x_encoding = _covering(x * gain, input_type)
        stored_x = _stored(x * gain, x_encoding, input_type)
        real_x = _real(stored_x, x_encoding)
        states = [_power_of_two(peak) for peak in self._state_peaks(layer, [real_x, *rest])]
        stored_states = [_stored(state, encoding, "int16") for state, encoding in zip(given, states, strict=False)]
        self.sample = [stored_x, *stored_states, *mask]
        self.expected = layer.expected([real_x, *map(_real, stored_states, states), *mask])
        self.encodings = [_covering(self.expected[0], sequence_type), *states]

        self.model = circleopt.load(circleopt.Model().to_bytes("tflite"))
        builder = self.model.main.builder()
        w, u, input_bias, recurrent_bias, _ = layer.parameters
        operands = [builder.input("x", x.shape, input_type, _quantization(x_encoding))]
        operands += [w.constant(builder), u.constant(builder), input_bias, recurrent_bias, None, None, None]
        for i, state in enumerate(given):
            operands[5 + i] = builder.input("hc"[i], state.shape, "int16", _quantization(states[i]))
        if mask:
            operands[7] = builder.input("mask", mask[0].shape, "bool")
        types = [sequence_type, *["int16"] * layer.state_count]
        like = [circleopt.TensorSpec(t, None, _quantization(e)) for t, e in zip(types, self.encodings, strict=True)]
        self.model.main.outputs = builder.op_n(CODE, *operands, outputs=like, custom_options=layer.attributes())

    @staticmethod
    def _state_peaks(layer, inputs):
        peaks = np.full(2, 0.99)
        step = layer.step

        def watched_step(x, h, c):
            states = step(x, h, c)
            np.maximum(peaks, [np.abs(state).max() for state in states], out=peaks)
            return states

        watched = replace(layer)
        object.__setattr__(watched, "step", watched_step)
        watched.expected(inputs)
        return peaks[: layer.state_count]

    def real(self, outputs):
        return list(map(_real, outputs, self.encodings))
