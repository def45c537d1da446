"""The part of each tensor's range that its consumers can tell apart. Steps spent on the rest would be wasted."""

import math
from collections.abc import Container

from .._core import Operator, Tensor
from .calibration import Statistics
from .encoding import UNBOUNDED, ZERO, Range
from .operators import Kind, has_clamp_or_no_activation, kind_of, real_operands, real_results

_CLAMPS = {
    "RELU": Range(0, math.inf),
    "RELU6": Range(0, 6),
    "RELU_0_TO_1": Range(0, 1),
    "RELU_N1_TO_1": Range(-1, 1),
    "HARD_SWISH": Range(-3.25, math.inf),
}
# Past this, e^-x is less than half a step of a result in [0, 1].
_SATURATION = {"int8": math.log(2**9), "int16": math.log(2**16), "float32": math.log(2**40)}


def needed_ranges(
    operators: list[Operator], floats: Container[Operator], statistics: Statistics, dtype: str
) -> dict[Tensor, Range]:
    """For the operands and results of `operators`, which are in the order in which they run. `floats` stay in float."""
    wanted: dict[tuple[Operator, int], Range] = {}
    needed: dict[Tensor, Range] = {}

    def settle(tensor: Tensor) -> None:
        bounds = [wanted.get(use, UNBOUNDED) for use in tensor.uses] + [UNBOUNDED] * tensor.is_output or [ZERO]
        hull = Range(min(bound.low for bound in bounds), max(bound.high for bound in bounds))
        needed[tensor] = (statistics.range_of(tensor) or ZERO).clipped(hull)

    for op in reversed(operators):
        for tensor in real_results(op):
            settle(tensor)
        for index, _ in real_operands(op):
            wanted[op, index] = _wanted(op, index, needed, statistics, "float32" if op in floats else dtype)
    for op in operators:
        for _, tensor in real_operands(op):
            if tensor not in needed:
                settle(tensor)
    return needed


def _wanted(op: Operator, index: int, needed: dict[Tensor, Range], statistics: Statistics, dtype: str) -> Range:
    """Clipping the operand to this changes nothing that is needed of the results."""
    saturation = _SATURATION[dtype]
    results = [needed[tensor] for tensor in real_results(op)]
    if not results or not all(result.is_finite for result in results) or not has_clamp_or_no_activation(op):
        return UNBOUNDED
    if op.code in _CLAMPS:
        return _CLAMPS[op.code]
    if op.code == "LOGISTIC":
        return Range(-saturation, saturation)
    if op.code == "TANH":
        return Range(-saturation / 2, saturation / 2)
    if op.code == "SOFTMAX" and (x := op.inputs[0]) in statistics.lowest_peaks and op.options["beta"] > 0:
        # All that is clipped in a row must not add up to a step, and unseen rows may peak lower.
        margin = 2 * (saturation + math.log(max(*x.shape[-1:], 1))) / op.options["beta"]
        return Range(statistics.lowest_peaks[x] - margin, math.inf)
    other = op.inputs[1 - index] if op.code in ("ADD", "MUL", "SUB") else None
    if other is not None and op.code == "MUL":
        operand = op.inputs[index]
        is_mask_value = operand is not None and operand.is_constant and statistics.is_flag(other)
        return results[0] if is_mask_value else UNBOUNDED
    if other is not None:
        result, term = results[0], statistics.range_of(other) or UNBOUNDED
        if op.code == "ADD":
            return Range(result.low - term.high, result.high - term.low)
        if index == 0:
            return Range(result.low + term.low, result.high + term.high)
        return Range(term.low - result.high, term.high - result.low)
    if kind_of(op) is Kind.SELECTS:
        return Range(min(part.low for part in results), max(part.high for part in results))
    return UNBOUNDED
