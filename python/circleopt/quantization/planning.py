"""The type and the scales of every operand and result, and the integer constants. The core applies the plan."""

from collections.abc import Hashable

import numpy as np

from .._core import Form, Operator, Quantization, QuantizationPlan, Tensor
from .._model.arrays import Array
from .._support.progress import progress
from .calibration import Statistics
from .cells import STATES, Operand, Result
from .encoding import ZERO, Encoding, along, encode_channels, other_axes
from .layers import Layer, identity_of, is_real_constant
from .operators import RECURRENT, Kind, is_real, kind_of, real_operands
from .scales import Scales
from .states import StateScales
from .weight_scales import Accumulator, row_scales

FLOAT = Form("float32")
_WIDE_GAIN_RATIO = 4
_FAR_STEPS = 2**24  # with a margin below the 2^31 at which QUANTIZE wraps around


class Planner:
    """`operators` are the integer ones, in the order in which they run."""

    def __init__(
        self, operators: list[Operator], statistics: Statistics, scales: Scales, states: StateScales, dtype: str
    ) -> None:
        self.plan = QuantizationPlan()
        self._operators = operators
        self._statistics = statistics
        self._scales = scales
        self._states = states
        self._dtype = dtype
        self._integers = {tensor for op in operators for tensor in op.outputs}
        self._forms: dict[Hashable, Form] = {}
        # Layers with the same weights and input scale are corrected alike, so that they can still share a bias.
        self._input_means: dict[Hashable, list[Array]] = {}
        for op, layer in statistics.layers.items():
            seen = statistics.range_of(layer.input)
            if seen and seen.is_finite and _can_be_corrected(layer):
                self._input_means.setdefault(self._peers_key(layer), []).append(statistics.channels[op].mean)

    def add_input(self, tensor: Tensor, dtype: str | None) -> None:
        """None is for the type in which the model holds the value, which suits a state."""
        if encoding := self._port_encoding(tensor, dtype):
            self.plan.set_input(tensor, self._form(encoding))
            self._integers.add(tensor)

    def add_output(self, tensor: Tensor, dtype: str | None) -> None:
        encoding = self._port_encoding(tensor, dtype)
        # A float state is rounded as it will be when it comes back. TFLite Micro makes UINT8 only of INT8.
        is_float_state = encoding is None and tensor in self._integers and self._scales.is_state(tensor)
        on_the_way = self._port_encoding(tensor, None) if is_float_state else None
        if dtype == "uint8":
            on_the_way = self._port_encoding(tensor, "int8")
        if tensor.is_constant and encoding:
            self.plan.set_output(tensor, [self._operand(tensor, encoding)])
        else:
            last = self._form(encoding) if encoding else FLOAT
            self.plan.set_output(tensor, [self._form(on_the_way), last] if on_the_way else [last])

    def add_operators(self) -> None:
        """After the inputs."""
        for op in progress(self._operators, "quantizing"):
            if op.code == RECURRENT:
                self._add_recurrent(self._statistics.layers[op])
            elif kind_of(op) is Kind.LAYER:
                self._add_layer(self._statistics.layers[op])
            else:
                self._add_plain(op)

    def _peers_key(self, layer: Layer) -> Hashable:
        return layer.op.code, layer.weights, layer.channel_shape, self._scales.of(layer.input)

    def _port_encoding(self, tensor: Tensor, dtype: str | None) -> Encoding | None:
        seen = self._statistics.range_of(tensor)
        if dtype == "float32" or seen is None or not seen.is_finite:
            return None
        carried = self._states.of(tensor) if self._scales.is_state(tensor) and dtype in (None, "int16") else None
        encoding = carried or self._scales.of_port(tensor)
        return Encoding(dtype, encoding.scale, encoding.zero_point + 128) if dtype == "uint8" else encoding

    def _form(self, encoding: Encoding) -> Form:
        if encoding not in self._forms:
            self._forms[encoding] = Form(encoding.dtype, encoding.quantization)
        return self._forms[encoding]

    def _constant(self, values: Array, quantization: Quantization | None, name: str) -> Form:
        """Equal constants get one form, and so one tensor."""
        scales = (*quantization.scale, *quantization.zero_point, quantization.axis) if quantization else None
        key = (identity_of(values), values.dtype, scales)
        if key not in self._forms:
            self._forms[key] = Form(values.dtype, quantization, values, name)
        return self._forms[key]

    def _operand(self, tensor: Tensor, encoding: Encoding) -> Form:
        if is_real_constant(tensor):
            return self._constant(encoding.encode(tensor.numpy()), encoding.quantization, tensor.name)
        far = _FAR_STEPS * encoding.scale
        seen = self._statistics.range_of(tensor) or ZERO
        if seen.peak < far:
            return self._form(encoding)
        low, high = [encoding.range.low] * (seen.low <= -far), [encoding.range.high] * (seen.high >= far)
        return Form(encoding.dtype, Quantization([encoding.scale], [encoding.zero_point], min=low, max=high))

    def _add_plain(self, op: Operator) -> None:
        carried = self._states.of(op)
        is_gain = self._is_gain_on_floats(op)
        operands: list[Form | None] = [None] * len(op.inputs)
        for index, tensor in () if op.code in ("SHAPE", "RANK") else real_operands(op):
            wide = Encoding.covering(self._scales.needed(tensor), "int16") if is_gain else carried
            operands[index] = self._operand(tensor, wide or self._scales.of_operand(op, tensor))
        results = [(carried or self._scales.of(tensor)) if is_real(tensor) else None for tensor in op.outputs]
        if is_gain:
            results = [Encoding.covering(self._scales.of(op.output).range, "int16")]
        self.plan.set_operator(op, operands, [encoding and self._form(encoding) for encoding in results])

    def _is_gain_on_floats(self, op: Operator) -> bool:
        """A MUL that evens out the channels of a float tensor, as smoothing's does. Rounding to 8 bits comes after."""
        if op.code != "MUL" or not self._scales.may_use_int16 or self._dtype != "int8":
            return False
        operands = [tensor for _, tensor in real_operands(op)]
        gains = [np.abs(tensor.numpy()) for tensor in operands if is_real_constant(tensor)]
        if len(gains) != 1 or gains[0].size < 2 or not self._integers.isdisjoint(operands):
            return False
        reach = np.prod([self._scales.needed(tensor).peak for tensor in operands])
        fits_kernel = reach < 2**14 * self._scales.of(op.output).range.peak
        return bool(fits_kernel and gains[0].max() > _WIDE_GAIN_RATIO * gains[0].min() > 0)

    def _weights(self, weights: Tensor, scales: Array, axis: int) -> tuple[Form, Array]:
        """Their form, and the error of rounding them."""
        real = weights.numpy()
        stored = encode_channels(real, scales, axis)
        form = self._constant(stored, Quantization(scales, axis=axis), weights.name)
        return form, stored * along(scales, axis, real.ndim) - real

    def _mean_error(self, layer: Layer, weight_error: Array) -> Array | float:
        """What rounding the weights adds to each output channel on average. It is subtracted from the bias."""
        if not _can_be_corrected(layer):
            return 0.0
        means = np.mean(self._input_means[self._peers_key(layer)], axis=0)[layer.channels]
        return np.asarray((weight_error * means).sum(other_axes(layer.output_axis, weight_error.ndim)))

    def _add_layer(self, layer: Layer) -> None:
        op = layer.op
        assert layer.bias_at is not None
        encoding = self._scales.of(layer.input)
        sums = Accumulator(layer, encoding, self._scales.needed(op.output))
        scales = sums.weight_scales
        operands: list[Form | None] = [None] * len(op.inputs)
        operands[layer.input_at] = self._operand(layer.input, encoding)
        operands[layer.weights_at], error = self._weights(layer.weights, scales, layer.output_axis)
        # Without a bias, TFLite Micro's convolutions fail, and LiteRT sums 16-bit products in 32 bits.
        if layer.bias is not None or op.code != "FULLY_CONNECTED" or self._dtype == "int16":
            steps = np.asarray(scales.astype(np.float64) * encoding.scale, np.float32)
            values = np.rint((sums.bias - self._mean_error(layer, error)) / steps)
            values = np.clip(values, -(2**31 - 1), 2**31 - 1).astype("int64" if self._dtype == "int16" else "int32")
            name = f"{layer.weights.name}/bias" if layer.bias is None else layer.bias.name
            operands += [None] * (layer.bias_at + 1 - len(operands))
            operands[layer.bias_at] = self._constant(values, Quantization(steps), name)
        self.plan.set_operator(op, operands, [self._form(self._scales.of(op.output))])

    def _add_recurrent(self, layer: Layer) -> None:
        """The biases stay in float, for each lowering to round as it needs."""
        op = layer.op
        encoding = self._scales.of(layer.input)
        sequence = op.outputs[Result.SEQUENCE]
        operands: list[Form | None] = [None] * len(op.inputs)
        operands[Operand.INPUT] = self._operand(layer.input, encoding)
        states = [state for final in op.outputs[Result.FINAL_STATE :] if (state := self._states.of(final))]
        for position, state in zip(STATES.values(), states, strict=False):
            if initial := op.inputs[position]:
                operands[position] = self._operand(initial, state)

        recurrent_weights = op.inputs[Operand.RECURRENT_WEIGHTS]
        assert recurrent_weights is not None
        input_bias, recurrent_bias = (
            bias.numpy() if (bias := op.inputs[position]) else np.zeros(len(layer.weights.numpy()), np.float32)
            for position in (Operand.INPUT_BIAS, Operand.RECURRENT_BIAS)
        )
        scales = row_scales(recurrent_weights.numpy(), recurrent_bias, states[0])
        operands[Operand.RECURRENT_WEIGHTS], _ = self._weights(recurrent_weights, scales, 0)
        scales = row_scales(layer.weights.numpy(), input_bias, encoding)
        operands[Operand.INPUT_WEIGHTS], error = self._weights(layer.weights, scales, 0)
        corrected = np.asarray(input_bias - self._mean_error(layer, error), np.float32)
        operands[Operand.INPUT_BIAS] = self._constant(corrected, None, f"{layer.weights.name}/bias")

        stored = self._states.of(sequence) or self._scales.of(sequence)
        if stored.scale < states[0].scale:  # it would gain nothing, and the kernels cannot make it much finer
            stored = Encoding.covering((self._statistics.range_of(sequence) or ZERO), stored.dtype, states[0].scale)
        self.plan.set_operator(op, operands, [self._form(result) for result in (stored, *states)])


def _can_be_corrected(layer: Layer) -> bool:
    """Whether nearly every weight meets the input, and not padding."""
    if layer.input.is_constant:
        return False
    if layer.op.code not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return layer.op.code in ("FULLY_CONNECTED", RECURRENT)
    options, sizes = layer.op.options, layer.input.shape[1:3]
    dilations = options["dilation_h_factor"], options["dilation_w_factor"]
    reaches = [(size - 1) * step for size, step in zip(layer.weights.shape[1:3], dilations, strict=True)]
    return options["padding"] == "VALID" or all(size >= 2 * reach for size, reach in zip(sizes, reaches, strict=False))
