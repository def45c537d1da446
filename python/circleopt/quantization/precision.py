"""Operators whose rounding would ruin what is computed from them, however well their scales were chosen."""

import math
from collections.abc import Iterator, Mapping

from .._core import Operator, Tensor
from .calibration import Statistics
from .encoding import Encoding, Range
from .layers import is_real_constant
from .operators import Kind, activation_of, fixed_result, is_real, kind_of, real_operands, real_results

_ROUNDINGS = ("CEIL", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "ROUND")
_COMPARISONS = ("EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")
_KEEP_ERRORS = ("ABS", "ADD", "RELU", "RELU6", "SUB")
# The coarsest step that an operand may have. The kernels of the tables also misbehave beyond theirs.
_COARSEST_LOGIT = {"int8": 2.0, "int16": 0.1}
_COARSEST_FOR_TABLE = {"int8": 4.0, "int16": 2.0}
_COARSEST_BEFORE_ROUNDING = 1.6
_CLAMP_WIDTHS = {"RELU6": 6.0, "RELU_0_TO_1": 1.0, "RELU_N1_TO_1": 2.0}

_POLES = {"DIV": 1, "FLOOR_DIV": 1, "FLOOR_MOD": 1, "LOG": 0, "POW": 0, "RSQRT": 0}  # the operand that must not be zero
_KEEP_ZERO = ("ABS", "MUL", "POW", "SQRT")
# The ratio of a range's ends up to which the nearer one is several steps from zero.
_SAFE_RATIO = {"int8": 64, "int16": 4096}


def rounds(op: Operator) -> bool:
    """Whether it makes whole numbers of real ones."""
    return op.code in _ROUNDINGS or (op.code == "CAST" and not is_real(op.output) and op.output.dtype.kind != "f")


def is_flag_test(op: Operator, statistics: Statistics) -> bool:
    """Whether it tells ones from zeros with room to spare, as the warm-up of a streaming model does."""
    if op.code != "GREATER" or (flag := op.inputs[0]) is None or (threshold := op.inputs[1]) is None:
        return False
    return statistics.is_flag(flag) and is_real_constant(threshold) and bool((threshold.numpy() == 0.5).all())


def exact_tensors(
    operators: list[Operator], statistics: Statistics, sources: Mapping[Tensor, list[Tensor]], dtype: str
) -> dict[Tensor, Operator]:
    """The arithmetic that ends in an index, a size or a count, each tensor with the operator in which it ends.

    What is computed from a layer is inexact anyway, and need only be fine enough: see `coarse_operators`.
    """
    inexact: set[Tensor] = set()
    for op in operators:
        is_learned = kind_of(op) in (Kind.LAYER, Kind.RECURRENT) or fixed_result(op, dtype)
        if is_learned or not inexact.isdisjoint(op.inputs):
            inexact.update(real_results(op))

    def needs_exactly(op: Operator, tensor: Tensor) -> bool:
        compares_counts = op.code in _COMPARISONS and statistics.is_whole(tensor) and not is_flag_test(op, statistics)
        return compares_counts or rounds(op)

    pending = [(tensor, op) for op in operators for _, tensor in real_operands(op) if needs_exactly(op, tensor)]
    exact: dict[Tensor, Operator] = {}
    while pending:
        tensor, end = pending.pop()
        if tensor in exact or (tensor in inexact and not statistics.is_whole(tensor)):
            continue
        exact[tensor] = end
        if tensor in sources:
            pending += [(source, end) for source in sources[tensor]]
        elif tensor.producer and kind_of(tensor.producer) not in (Kind.LAYER, Kind.RECURRENT):
            pending += [(operand, end) for _, operand in real_operands(tensor.producer)]
    return exact


def coarse_operators(operators: list[Operator], needed: Mapping[Tensor, Range], dtype: str) -> Iterator[Operator]:
    """Those with an operand or a result whose step would be too large for a later operator, as in x + mask * -1e9."""
    coarsest: dict[Tensor, float] = {}

    def step(tensor: Tensor) -> float:
        values = needed.get(tensor)
        return Encoding.covering(values, dtype).scale if values and values.is_finite else 0.0

    for op in reversed(operators):
        limits = {tensor: coarsest.get(tensor, math.inf) for tensor in real_results(op)}
        for_results = min(
            [*limits.values(), *(_CLAMP_WIDTHS.get(name, math.inf) for name in (op.code, activation_of(op)))]
        )
        for index, tensor in real_operands(op):
            if not tensor.is_constant:
                limits[tensor] = _coarsest_operand(op, index, for_results, needed, dtype)
                coarsest[tensor] = min(limits[tensor], coarsest.get(tensor, math.inf))
        if any(limit < math.inf and step(tensor) > limit for tensor, limit in limits.items()):
            yield op


def _coarsest_operand(
    op: Operator, index: int, for_results: float, needed: Mapping[Tensor, Range], dtype: str
) -> float:
    if op.code in ("EXP", "LOG_SOFTMAX", "SOFTMAX"):
        return _COARSEST_LOGIT[dtype] / (abs(float(op.options.get("beta", 1))) or 1)
    if op.code in ("LOGISTIC", "TANH"):
        return _COARSEST_FOR_TABLE[dtype]
    if rounds(op):
        return _COARSEST_BEFORE_ROUNDING
    if op.code == "MUL" and (other := op.inputs[1 - index]) and (factors := needed.get(other)) and factors.peak > 0:
        return for_results / factors.peak
    return for_results if op.code in _KEEP_ERRORS or kind_of(op) is Kind.SELECTS else math.inf


def guards_of_poles(floats: Mapping[Operator, str], statistics: Statistics, dtype: str) -> Iterator[Operator]:
    """In log(x + 1e-6) or a / sqrt(x + 1e-6), the sum would round to zero, and the float operator give infinity."""
    pending = [op.inputs[_POLES[op.code]] for op in floats if op.code in _POLES]
    visited = set()
    while pending:
        tensor = pending.pop()
        seen = statistics.range_of(tensor) if tensor else None
        op = tensor.producer if tensor else None
        if op is None or op in visited or seen is None:
            continue
        visited.add(op)
        guards = [t.numpy() for t in op.inputs if t and is_real_constant(t) and op.code in ("ADD", "MAXIMUM")]
        if op not in floats:
            nearest = min([max(seen.low, -seen.high), *(abs(guard).min(initial=math.inf) for guard in guards)])
            if nearest * _SAFE_RATIO[dtype] > seen.peak:
                continue
            yield op
        if guards or op.code in _KEEP_ZERO or kind_of(op) is Kind.SELECTS:
            pending += op.inputs
