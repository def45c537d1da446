"""Weights alone in 8 bits, which needs no samples."""

from collections.abc import Hashable

from .._core import Model, Operator, Quantization, Tensor, TensorSpec
from .._support.progress import progress
from .._support.wording import plural
from .encoding import Encoding, Range, along, channel_scales, encode_channels
from .layers import Layer, is_real_constant, layer_of
from .operators import real_operands
from .report import FloatOperator, QuantizationReport
from .selection import is_kept

_DYNAMIC_KERNELS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_LOOKUPS = ("GATHER", "GATHER_ND")
LEAST_WEIGHTS = 1024
"""Rounding fewer saves next to nothing, and costs as much precision as rounding many."""


def quantize_weights(model: Model, is_dynamic: bool, kept: list[str], report: QuantizationReport) -> None:
    made: dict[Hashable, Tensor] = {}
    small: set[Tensor] = set()
    for op in progress(model.operators, "quantizing"):
        layer = layer_of(op)
        constants = [tensor for _, tensor in real_operands(op) if is_real_constant(tensor) and len(tensor.shape) > 1]
        if layer or op.code in _LOOKUPS:
            constants = [layer.weights] if layer else constants
            small.update(tensor for tensor in constants if tensor.numpy().size < LEAST_WEIGHTS)
        constants = [tensor for tensor in constants if tensor.numpy().size >= LEAST_WEIGHTS and tensor.numpy().any()]
        if not constants:
            continue
        reason = None
        if is_kept(op, kept):
            reason = "it was asked for"
        elif not all(Range.of(tensor.numpy()).is_finite for tensor in constants):
            reason = "its weights hold NaN or infinity"
        elif layer:
            _quantize_layer(layer, is_dynamic and op.code in _DYNAMIC_KERNELS, made)
        elif op.code in _LOOKUPS:
            _quantize_table(op, constants[0], made)
        else:
            reason = "only the weights of products, convolutions and look-ups are quantized"
        if reason:
            report.float_operators.append(FloatOperator.of(op, reason))
        else:
            report.quantized += 1
    if small:
        report.notes.append(f"{plural(len(small), 'tensor')} of fewer than {LEAST_WEIGHTS:,} weights stayed in float")
    for graph in model.subgraphs:
        graph.remove_unused()


def _quantize_layer(layer: Layer, is_dynamic: bool, made: dict[Hashable, Tensor]) -> None:
    op, weights, axis = layer.op, layer.weights, layer.output_axis
    is_dynamic = is_dynamic and (op.code != "CONV_2D" or layer.channel_shape == weights.shape[-1:])
    if (weights, axis, is_dynamic) not in made:
        real, b = weights.numpy(), op.subgraph.builder(op, weights.name)
        scales = channel_scales(real, axis)
        stored = encode_channels(real, scales, axis)
        if is_dynamic:
            value = b.constant(stored, "int8", Quantization(scales, axis=axis), weights.name)
        else:  # TFLite Micro's DEQUANTIZE knows only one scale, so a MUL gives each channel its own
            steps = b.constant(stored, "int8", Quantization([1.0]), weights.name)
            value = b.op("MUL", b.op("DEQUANTIZE", steps, like=TensorSpec("float32")), along(scales, axis, real.ndim))
        made[weights, axis, is_dynamic] = value
    op.set_input(layer.weights_at, made[weights, axis, is_dynamic])
    if is_dynamic and op.code == "FULLY_CONNECTED":
        op.set_options(asymmetric_quantize_inputs=True)
    op.reset_version()


def _quantize_table(op: Operator, table: Tensor, made: dict[Hashable, Tensor]) -> None:
    """Only the rows that are looked up are widened."""
    b = op.subgraph.builder(op)
    encoding = Encoding.covering(Range.of(table.numpy()), "int8")
    if table not in made:
        made[table] = b.constant(encoding.encode(table.numpy()), "int8", encoding.quantization, table.name)
    (rows,) = b.copy(op, made[table], *op.inputs[1:], outputs=1)
    rows.quantization = encoding.quantization
    op.output.replace_with(b.op("DEQUANTIZE", rows, like=TensorSpec("float32", name=op.output.name)))
    op.erase()
