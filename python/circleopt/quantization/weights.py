"""Weights alone in 8 bits, which needs no samples."""

from collections.abc import Hashable

from .._core import Form, Model, Operator, Quantization, QuantizationPlan, Tensor, apply_plan
from .._support.progress import progress
from .._support.wording import plural
from .cells import Operand
from .encoding import Encoding, Range, channel_scales, encode_channels
from .layers import Layer, is_real_constant, layer_of
from .operators import RECURRENT, real_operands
from .report import FloatOperator, QuantizationReport
from .selection import is_kept

_DYNAMIC_KERNELS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_LOOKUPS = ("GATHER", "GATHER_ND")
LEAST_WEIGHTS = 1024
"""Rounding fewer saves next to nothing, and costs as much precision as rounding many."""


def quantize_weights(model: Model, target: str, is_dynamic: bool, kept: list[str], report: QuantizationReport) -> Model:
    """A copy of `model`. With `is_dynamic`, layers read their 8-bit weights themselves where there is a kernel."""
    planner = _Planner(is_dynamic)
    small: set[Tensor] = set()
    for op in progress(model.operators, "quantizing"):
        layer = layer_of(op)
        constants = {at: t for at, t in real_operands(op) if is_real_constant(t) and len(t.shape) > 1}
        if layer:
            positions = [layer.weights_at, *[Operand.RECURRENT_WEIGHTS] * (op.code == RECURRENT)]
            constants = {at: constants[at] for at in positions}
        if layer or op.code in _LOOKUPS:
            small.update(tensor for tensor in constants.values() if tensor.numpy().size < LEAST_WEIGHTS)
        constants = {at: t for at, t in constants.items() if t.numpy().size >= LEAST_WEIGHTS and t.numpy().any()}
        if not constants:
            continue
        reason = None
        if is_kept(op, kept):
            reason = "it was asked for"
        elif not all(Range.of(tensor.numpy()).is_finite for tensor in constants.values()):
            reason = "its weights hold NaN or infinity"
        elif layer:
            planner.add_layer(layer, constants)
        elif op.code in _LOOKUPS:
            planner.add_table(op, constants[0])
        else:
            reason = "only the weights of matmuls, convolutions and look-ups are quantized"
        if reason:
            report.float_operators.append(FloatOperator.of(op, reason))
        else:
            report.quantized += 1
    if small:
        report.notes.append(f"{plural(len(small), 'tensor')} of fewer than {LEAST_WEIGHTS:,} weights stayed in float")
    quantized, refusals = apply_plan(model, planner.plan, target)
    report.float_operators += [FloatOperator.of(op, refusals[op]) for op in model.operators if op in refusals]
    report.quantized -= len(refusals)
    return quantized


class _Planner:
    def __init__(self, is_dynamic: bool) -> None:
        self.plan = QuantizationPlan()
        self._is_dynamic = is_dynamic
        self._forms: dict[Hashable, Form] = {}

    def add_layer(self, layer: Layer, constants: dict[int, Tensor]) -> None:
        op, axis = layer.op, layer.output_axis
        is_grouped = op.code == "CONV_2D" and layer.channel_shape != layer.weights.shape[-1:]
        is_hybrid = op.code == RECURRENT or (self._is_dynamic and op.code in _DYNAMIC_KERNELS and not is_grouped)
        operands: list[Form | None] = [None] * len(op.inputs)
        for position, weights in constants.items():
            if (weights, axis) not in self._forms:
                scales = channel_scales(weights.numpy(), axis)
                stored = encode_channels(weights.numpy(), scales, axis)
                self._forms[weights, axis] = Form("int8", Quantization(scales, axis=axis), stored, weights.name)
            operands[position] = self._forms[weights, axis]
        self.plan.set_operator(op, operands, [], widens_constants=not is_hybrid)

    def add_table(self, op: Operator, table: Tensor) -> None:
        """Only the rows that are looked up are widened."""
        encoding = Encoding.covering(Range.of(table.numpy()), "int8")
        if table not in self._forms:
            self._forms[table] = Form("int8", encoding.quantization, encoding.encode(table.numpy()), table.name)
        self.plan.set_operator(op, [self._forms[table]], [Form("int8", encoding.quantization)])
