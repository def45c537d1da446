"""The part of each tensor's range that its users can tell apart. Steps spent on the rest would be wasted."""

import math

from .._core import Operator, Tensor
from .calibration import Statistics
from .encoding import UNBOUNDED, ZERO, Range
from .operators import RULES, Kind, real_operands, real_results

_CLAMPS = {
    "RELU": Range(0, math.inf),
    "RELU6": Range(0, 6),
    "RELU_0_TO_1": Range(0, 1),
    "RELU_N1_TO_1": Range(-1, 1),
    "HARD_SWISH": Range(-3.25, math.inf),
}
# Past this, e^-x is less than half a step of a result in [0, 1].
_SATURATION = {"int8": math.log(2**9), "int16": math.log(2**16)}


def needed_ranges(operators: list[Operator], statistics: Statistics, dtype: str) -> dict[Tensor, Range]:
    """For the operands and results of the integer `operators`, which are in the order in which they run."""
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
            wanted[op, index] = _wanted(op, index, needed, statistics, dtype)
    for op in operators:
        for _, tensor in real_operands(op):
            if tensor not in needed:
                settle(tensor)
    return needed


def _wanted(op: Operator, index: int, needed: dict[Tensor, Range], statistics: Statistics, dtype: str) -> Range:
    """Clipping the operand to this changes nothing that is needed of the results."""
    saturation = _SATURATION[dtype]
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
    if op.code == "ADD" and (other := op.inputs[1 - index]) is not None:
        result, added = needed[op.output], statistics.range_of(other) or UNBOUNDED
        return Range(result.low - added.high, result.high - added.low)
    if RULES[op.code].kind is Kind.SELECTS:
        ranges = [needed[tensor] for tensor in real_results(op)] or [UNBOUNDED]
        return Range(min(part.low for part in ranges), max(part.high for part in ranges))
    return UNBOUNDED
