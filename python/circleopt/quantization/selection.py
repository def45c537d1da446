"""Which operators become integer ones, and why each of the others does not."""

import math
from collections.abc import Collection, Iterable, Mapping

from .._core import Error, Model, Operator, Tensor, suggestion
from .._support.wording import quoted
from .calibration import Statistics
from .cells import has_cell_state
from .encoding import ZERO
from .flow import variable_of
from .layers import is_real_constant
from .narrowing import needed_ranges
from .operators import (
    RECURRENT,
    RULES,
    Kind,
    fixed_result,
    kind_of,
    missing_form,
    real_operands,
    real_results,
    title_of,
)
from .precision import coarse_operators, exact_tensors, guards_of_poles, is_flag_test

_RSQRT_TABLE_RATIO = 32
_LARGEST_TERM = {"int8": 2**8, "int16": 2**15}
_FEWEST_STEPS = 8
_INSIDE_A_CELL = ("ADD", "FULLY_CONNECTED", "LOGISTIC", "MUL", "SUB", "TANH")


def check_names(model: Model, names: Iterable[str], original: Model) -> None:
    known = {word for op in model.operators for word in _names_of(op)}
    for name in names:
        if name in known or name in RULES:
            continue
        if any(name in _names_of(op) for op in original.operators):
            raise Error(f"{quoted(name)} cannot be kept in float: it is merged or lowered before quantization")
        raise Error(f"there is no operator or result {quoted(name)} to keep in float{suggestion(name, sorted(known))}")


def _names_of(op: Operator) -> list[str]:
    return [title_of(op), *(tensor.name for tensor in op.outputs), *(_INSIDE_A_CELL if op.code == RECURRENT else ())]


def is_kept(op: Operator, names: Collection[str]) -> bool:
    return bool(names) and not set(names).isdisjoint(_names_of(op))


class Selection:
    """`integer_inputs` are the model's inputs that will not be float, and `sources` is what `hidden_sources` gives."""

    def __init__(
        self,
        model: Model,
        statistics: Statistics,
        dtype: str,
        kept: list[str],
        integer_inputs: set[Tensor],
        sources: Mapping[Tensor, list[Tensor]],
    ) -> None:
        self._statistics = statistics
        self._dtype = dtype
        self._integer_inputs = integer_inputs
        self._operators = [op for op in model.operators if real_operands(op) or real_results(op)]
        self.exact = exact_tensors(self._operators, statistics, sources, dtype)
        """The tensors that must not be rounded, each with the operator that needs that."""
        self.floats: dict[Operator, str] = {}
        """The operators that stay in float, with the reasons."""
        for op in self._operators:
            reason = "it was asked for" if is_kept(op, kept) else missing_form(op, dtype)
            if reason := reason or self._unfit_operands(op) or self._unfit_kernel(op) or self._exactness(op):
                self.floats[op] = reason
        self.needed = needed_ranges(self._operators, self.floats, statistics, dtype)
        reason = "its values span too wide a range for what is computed from them, as a mask's do"
        self.leave_in_float(dict.fromkeys(coarse_operators(self._operators, self.needed, dtype), reason))

    @property
    def integers(self) -> list[Operator]:
        """In the order in which they run."""
        return [op for op in self._operators if op not in self.floats]

    def leave_in_float(self, reasons: Mapping[Operator, str]) -> None:
        """These operators, and those that must then follow them."""
        self.floats = {**reasons, **self.floats}
        for op in list(guards_of_poles(self.floats, self._statistics, self._dtype)):
            self.floats[op] = "its result could round to zero, before a float operator that cannot take that"
        self._keep_variables_whole()
        self._spare_moves()

    def _unfit_operands(self, op: Operator) -> str | None:
        if kind_of(op) in (Kind.LAYER, Kind.RECURRENT):
            layer = self._statistics.layers.get(op)
            if layer is None:
                return "its weights are not a plain float constant"
            if layer.bias is not None and not is_real_constant(layer.bias):
                return "its bias is not constant"
        for tensor in (*(tensor for _, tensor in real_operands(op)), *real_results(op)):
            seen = self._statistics.range_of(tensor)
            if tensor.is_variable:
                return "its state is a variable tensor"
            if seen is None:
                return "no sample reached it"
            if not seen.is_finite or (has_cell_state(op) and not math.isfinite(self._statistics.cell_peak(op))):
                return "it met NaN or infinity"
            if op.code == "RSQRT" and self._dtype == "int16" and seen.low * _RSQRT_TABLE_RATIO < seen.high:
                return "LiteRT's table for it is too coarse for an input that comes so near to zero"
        return None

    def _unfit_kernel(self, op: Operator) -> str | None:
        """What the reference arithmetic gets wrong, and so every runtime."""
        if op.code == "GREATER" and not is_flag_test(op, self._statistics):
            return "rounding its operands could change its result"
        if fixed := fixed_result(op, self._dtype):
            peak = (self._statistics.range_of(op.output) or ZERO).peak
            if 0 < peak < _FEWEST_STEPS * fixed.scale:
                return f"its results, up to {peak:.2g}, are too small for the scale that its kernel fixes"
        terms = self._statistics.terms(op)
        is_wide = op.code == "BATCH_MATMUL" and self._dtype == "int16"  # it adds up in 64 bits
        if not is_wide and terms * _LARGEST_TERM[self._dtype] ** len(real_operands(op)[:2]) >= 2**31 and terms > 1:
            return f"a sum of its {terms:,} values could overflow 32 bits"
        return None

    def _exactness(self, op: Operator) -> str | None:
        if kind_of(op) in (Kind.LAYER, Kind.RECURRENT):
            return None
        values = [tensor for _, tensor in real_operands(op)] if op.code == "ASSIGN_VARIABLE" else op.outputs
        end = next((self.exact[tensor] for tensor in values if tensor in self.exact), None)
        if end is None:
            return None
        return f"its result ends in {end.code}, as an index, a size or a count does, and must be exact"

    def _keep_variables_whole(self) -> None:
        consumers = [op for op in self._operators if kind_of(op) is Kind.VARIABLE]
        spoilt = {variable_of(op) for op in consumers if op in self.floats or variable_of(op) is None}
        for op in consumers:
            if None in spoilt or variable_of(op) in spoilt:
                self.floats.setdefault(op, "not every use of its variable can be an integer one")

    def _spare_moves(self) -> None:
        """Rounding what is only moved from float to float is pure loss."""
        integers = set(self._integer_inputs)
        moves = []
        for op in self.integers:
            if kind_of(op) is Kind.SELECTS and integers.isdisjoint(op.inputs):
                moves.append(op)
            else:
                integers.update(op.outputs)
        for op in reversed(moves):
            if any(consumer in self.floats for tensor in op.outputs for consumer, _ in tensor.uses):
                self.floats[op] = "it only moves float values to a float operator"
