"""Turning the chosen operators into integer ones, with conversions wherever two encodings meet."""

from collections.abc import Hashable

import numpy as np

from .._core import Model, Operator, Quantization, Signature, Subgraph, Tensor, TensorSpec
from .._model.arrays import Array
from .._model.entries import all_entries
from .._support.progress import progress
from .calibration import Statistics
from .encoding import ZERO, Encoding, along, channel_scales, encode_channels, other_axes
from .layers import Layer, is_real_constant
from .operators import RULES, Kind, is_real, real_operands, real_results
from .scales import Scales

_LARGEST_BIAS = 2**30  # leaves room in a 32-bit sum
_WIDE_GAIN_RATIO = 4


class Rewriter:
    def __init__(self, model: Model, statistics: Statistics, scales: Scales, dtype: str) -> None:
        self._model, self._statistics, self._scales, self._dtype = model, statistics, scales, dtype
        self._stored: dict[Tensor, Encoding] = {}
        """The tensors that have become integer ones."""
        self._made: dict[Hashable, Tensor] = {}
        # Layers with the same weights and input scale are corrected alike, so that they can still share a bias.
        self._input_means: dict[Hashable, list[Array]] = {}
        for op, layer in statistics.layers.items():
            seen = statistics.range_of(layer.input)
            if seen and seen.is_finite and _sees_whole_windows(layer) and not layer.input.is_constant:
                self._input_means.setdefault(self._peers_key(layer), []).append(statistics.channels[op].mean)

    def _peers_key(self, layer: Layer) -> Hashable:
        return layer.op.code, layer.weights, layer.channel_shape, self._scales.of(layer.input)

    def run(self, integers: list[Operator], input_type: str, output_type: str) -> None:
        entries = {entry.subgraph: entry for entry in all_entries(self._model)}
        called = {callee for op in self._model.operators for callee in op.callees}
        ported = [graph for graph in entries if graph not in called]
        chosen = set(integers)
        results = {graph: self._results(graph) for graph in self._model.subgraphs}
        # Found first, since rewriting changes the types by which they are known.
        work = [(op, real_operands(op), real_results(op)) for op in self._model.operators]
        for graph in ported:
            for tensor in filter(is_real, graph.inputs):
                if encoding := self._port_encoding(tensor, input_type):
                    self._store(tensor, encoding)
        for op, operands, computed in progress(work, "quantizing"):
            if op in chosen:
                self._make_integer(op, operands, computed)
            else:
                for index, tensor in operands:
                    if tensor in self._stored:
                        op.set_input(index, self._converted(tensor, None, op))
        for graph, tensors in results.items():
            self._convert_results(graph, tensors, output_type if graph in ported else "float32")
            graph.remove_unused()

    def _results(self, graph: Subgraph) -> list[Tensor]:
        named = [t for s in self._model.signatures if s.subgraph is graph for t in s.outputs.values()]
        return list(filter(is_real, dict.fromkeys([*graph.outputs, *named])))

    def _port_encoding(self, tensor: Tensor, dtype: str) -> Encoding | None:
        seen = self._statistics.range_of(tensor)
        if dtype == "float32" or seen is None or not seen.is_finite:
            return None
        encoding = self._scales.of_port(tensor)
        return Encoding(dtype, encoding.scale, encoding.zero_point + 128) if dtype == "uint8" else encoding

    def _store(self, tensor: Tensor, encoding: Encoding) -> None:
        tensor.type, tensor.quantization = encoding.dtype.upper(), encoding.quantization
        self._stored[tensor] = encoding

    def _converted(self, tensor: Tensor, encoding: Encoding | None, reader: Operator | None) -> Tensor:
        """`tensor` in that encoding, or in float. Each is made once, before its first reader."""
        stored = self._stored.get(tensor)
        if stored == encoding:
            return tensor
        if (tensor, encoding) not in self._made:
            b = tensor.subgraph.builder(reader)
            dtype, quantization = (encoding.dtype, encoding.quantization) if encoding else ("float32", None)
            name = f"{tensor.name}/{dtype}"
            if encoding and is_real_constant(tensor):
                values = encoding.encode(tensor.numpy())
                twin = (tensor.subgraph, encoding, values.shape, values.tobytes(), tensor.is_output and tensor)
                if twin not in self._made:
                    self._made[twin] = b.constant(values, dtype, quantization, tensor.name)
                made = self._made[twin]
            else:
                like = TensorSpec(dtype, tensor.shape if tensor.is_ranked else None, quantization, name)
                made = b.op("QUANTIZE" if encoding else "DEQUANTIZE", tensor, like=like)
            if encoding:
                self._stored[made] = encoding
            self._made[tensor, encoding] = made
        return self._made[tensor, encoding]

    def _make_integer(self, op: Operator, operands: list[tuple[int, Tensor]], results: list[Tensor]) -> None:
        encodings = [self._scales.of(tensor) for tensor in results]
        if RULES[op.code].kind is Kind.LAYER:
            self._make_layer(self._statistics.layers[op])
        elif self._is_gain_on_floats(op, operands):
            for index, tensor in operands:
                wide = Encoding.covering(self._statistics.range_of(tensor) or ZERO, "int16")
                op.set_input(index, self._converted(tensor, wide, op))
            encodings = [Encoding.covering(encodings[0].range, "int16")]
        elif op.code not in ("SHAPE", "RANK"):
            for index, tensor in operands:
                op.set_input(index, self._converted(tensor, self._scales.of_operand(op, tensor), op))
        for tensor, encoding in zip(results, encodings, strict=True):
            self._store(tensor, encoding)
        if op.code in ("ADD", "SUB"):
            op.set_options(pot_scale_int16=False)
        op.reset_version()

    def _is_gain_on_floats(self, op: Operator, operands: list[tuple[int, Tensor]]) -> bool:
        """A MUL that evens out the channels of a float tensor, as smoothing's does. Rounding to 8 bits comes after."""
        gains = [np.abs(tensor.numpy()) for _, tensor in operands if is_real_constant(tensor)]
        if op.code != "MUL" or self._dtype != "int8" or len(gains) != 1 or gains[0].size < 2:
            return False
        is_uneven = gains[0].max() > _WIDE_GAIN_RATIO * gains[0].min() > 0
        return is_uneven and not any(tensor in self._stored for _, tensor in operands)

    def _make_layer(self, layer: Layer) -> None:
        op, axis, weights = layer.op, layer.output_axis, layer.weights
        assert layer.bias_at is not None
        encoding = self._scales.of(layer.input)
        real = weights.numpy()
        count = real.shape[axis]
        bias = np.zeros(count) if layer.bias is None else np.resize(layer.bias.numpy().astype(np.float64), count)
        bias_name = f"{weights.name}/bias" if layer.bias is None else layer.bias.name
        # Without a bias, TFLite Micro's convolutions fail, and LiteRT sums 16-bit products in 32 bits.
        needs_bias = layer.bias is not None or op.code != "FULLY_CONNECTED" or self._dtype == "int16"

        scales = np.maximum(channel_scales(real, axis), np.abs(bias) / (encoding.scale * _LARGEST_BIAS), dtype="f")
        key = (weights, axis, scales.tobytes())
        b = op.subgraph.builder()
        if key not in self._made:
            quantization = Quantization(scales, axis=axis)
            self._made[key] = b.constant(encode_channels(real, scales, axis), "int8", quantization, weights.name)
        stored = self._made[key]
        if needs_bias:
            if _sees_whole_windows(layer) and not layer.input.is_constant:
                bias -= self._mean_error(layer, stored.numpy() * along(scales, axis, real.ndim) - real)
            steps = np.asarray(scales.astype(np.float64) * encoding.scale, np.float32)
            values = np.clip(np.rint(bias / steps), -(2**31 - 1), 2**31 - 1)
            values = values.astype("int64" if self._dtype == "int16" else "int32")
            bias_key = (op.subgraph, values.tobytes(), steps.tobytes())
            if bias_key not in self._made:
                self._made[bias_key] = b.constant(values, values.dtype, Quantization(steps), bias_name)
            op.set_input(layer.bias_at, self._made[bias_key])
        op.set_input(layer.input_at, self._converted(layer.input, encoding, op))
        op.set_input(layer.weights_at, stored)

    def _mean_error(self, layer: Layer, weight_error: Array) -> Array:
        """What rounding the weights adds to each output channel on average, which the bias can take back."""
        means = np.mean(self._input_means[self._peers_key(layer)], axis=0)[layer.channels]
        return np.asarray((weight_error * means).sum(other_axes(layer.output_axis, weight_error.ndim)))

    def _convert_results(self, graph: Subgraph, results: list[Tensor], dtype: str) -> None:
        """A converted result takes the place and the name of the original, whose other users keep it."""
        converted = {tensor: self._result(tensor, dtype) for tensor in results}
        for old, new in converted.items():
            if new is not old:
                new.name = old.name
                if not old.is_input:
                    old.name += f"/{old.type.lower()}"
        signatures = self._model.signatures
        graph.outputs = [converted.get(tensor, tensor) for tensor in graph.outputs]
        self._model.signatures = [
            Signature(s.key, s.subgraph, dict(s.inputs), {key: converted.get(t, t) for key, t in s.outputs.items()})
            for s in signatures
        ]

    def _result(self, tensor: Tensor, dtype: str) -> Tensor:
        encoding = self._port_encoding(tensor, dtype)
        is_float_state = encoding is None and tensor in self._stored and self._scales.is_state(tensor)
        # TFLite Micro makes UINT8 only of INT8.
        if is_float_state or (dtype == "uint8" and self._stored.get(tensor) != encoding):
            tensor = self._converted(tensor, self._scales.of_port(tensor), None)
        return self._converted(tensor, encoding, None)


def _sees_whole_windows(layer: Layer) -> bool:
    """Whether nearly every product is with the input, and not with padding."""
    if layer.op.code not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        return layer.op.code == "FULLY_CONNECTED"
    options, sizes = layer.op.options, layer.input.shape[1:3]
    dilations = options["dilation_h_factor"], options["dilation_w_factor"]
    reaches = [(size - 1) * step for size, step in zip(layer.weights.shape[1:3], dilations, strict=True)]
    return options["padding"] == "VALID" or all(size >= 2 * reach for size, reach in zip(sizes, reaches, strict=False))
