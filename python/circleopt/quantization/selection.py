"""Which operators become integer ones, and why each of the others does not."""

import math
from collections.abc import Hashable, Iterable

from .._core import Error, Model, Operator, Tensor, suggestion
from .._model.entries import all_entries
from .._support.wording import quoted
from .calibration import Statistics
from .layers import is_real_constant
from .operators import RULES, Kind, missing_kernel, real_operands, real_results

_POLES = {"DIV": 1, "FLOOR_DIV": 1, "FLOOR_MOD": 1, "LOG": 0, "POW": 0, "RSQRT": 0}  # the operand that must not be zero
_KEEP_ZERO = ("ABS", "MUL", "POW", "SQRT")
# The ratio of a range's ends up to which the nearer one is several steps from zero.
_SAFE_RATIO = {"int8": 64, "int16": 4096}
_RSQRT_TABLE_RATIO = 32


def check_names(model: Model, names: Iterable[str], original: Model) -> None:
    known = {word for op in model.operators for word in _names_of(op)}
    for name in names:
        if name in known or name in RULES:
            continue
        if any(name in _names_of(op) for op in original.operators):
            raise Error(f"{quoted(name)} cannot be kept in float: it is merged or lowered before quantization")
        raise Error(f"there is no operator or result {quoted(name)} to keep in float{suggestion(name, sorted(known))}")


def _names_of(op: Operator) -> list[str]:
    return [op.code, *(tensor.name for tensor in op.outputs)]


def is_kept(op: Operator, names: Iterable[str]) -> bool:
    return not set(names).isdisjoint(_names_of(op))


def variable_of(op: Operator) -> Hashable:
    """What a READ_VARIABLE or ASSIGN_VARIABLE is of: None if its handle comes from elsewhere."""
    handle = op.inputs[0].producer if op.inputs and op.inputs[0] else None
    if handle is None or handle.code != "VAR_HANDLE":
        return None
    return handle.options["container"], handle.options["shared_name"]


class Selection:
    def __init__(
        self, model: Model, statistics: Statistics, dtype: str, for_micro: bool, kept: list[str], float_inputs: bool
    ) -> None:
        self._statistics, self._dtype = statistics, dtype
        operators = [op for op in model.operators if real_operands(op) or real_results(op)]
        self.floats: dict[Operator, str] = {}
        """The operators that stay in float, with the reasons."""
        for op in operators:
            reason = "it was asked for" if is_kept(op, kept) else missing_kernel(op, dtype, for_micro)
            if reason := reason or self._unfit_operands(op):
                self.floats[op] = reason
        self._keep_guards()
        self._keep_variables_whole(operators)
        ports = {tensor for entry in all_entries(model) for tensor in entry.inputs}
        self._spare_moves(operators, set() if float_inputs else ports)
        self.integers = [op for op in operators if op not in self.floats]
        """In the order in which they run."""

    def _unfit_operands(self, op: Operator) -> str | None:
        if RULES[op.code].kind is Kind.LAYER:
            layer = self._statistics.layers.get(op)
            if layer is None:
                return "its weights are not a plain float constant"
            if layer.bias is not None and not is_real_constant(layer.bias):
                return "its bias is not constant"
        for tensor in (*(tensor for _, tensor in real_operands(op)), *real_results(op)):
            seen = self._statistics.range_of(tensor)
            if seen is None:
                return "no sample reached it"
            if not seen.is_finite:
                return "it met NaN or infinity"
            if op.code == "RSQRT" and self._dtype == "int16" and seen.low * _RSQRT_TABLE_RATIO < seen.high:
                return "LiteRT's table for it is too coarse for an input that comes so near to zero"
        return None

    def _keep_guards(self) -> None:
        """In log(x + 1e-6) or a / sqrt(x + 1e-6), the sum would round to zero, and the float operator give infinity."""
        pending = [op.inputs[_POLES[op.code]] for op in self.floats if op.code in _POLES]
        visited = set()
        while pending:
            tensor = pending.pop()
            seen = self._statistics.range_of(tensor) if tensor else None
            op = tensor.producer if tensor else None
            if op is None or op in visited or seen is None:
                continue
            visited.add(op)
            guards = [t.numpy() for t in op.inputs if t and is_real_constant(t) and op.code in ("ADD", "MAXIMUM")]
            if op not in self.floats:
                nearest = min([max(seen.low, -seen.high), *(abs(guard).min(initial=math.inf) for guard in guards)])
                if nearest * _SAFE_RATIO[self._dtype] > max(-seen.low, seen.high):
                    continue
                self.floats[op] = "its result could round to zero, before a float operator that cannot take that"
            if guards or op.code in _KEEP_ZERO or (op.code in RULES and RULES[op.code].kind is Kind.SELECTS):
                pending += op.inputs

    def _keep_variables_whole(self, operators: list[Operator]) -> None:
        users = [op for op in operators if op.code in RULES and RULES[op.code].kind is Kind.VARIABLE]
        spoilt = {variable_of(op) for op in users if op in self.floats or variable_of(op) is None}
        for op in users:
            if None in spoilt or variable_of(op) in spoilt:
                self.floats.setdefault(op, "not every use of its variable can be an integer one")

    def _spare_moves(self, operators: list[Operator], integer_inputs: set[Tensor]) -> None:
        """Rounding what is only moved from float to float is pure loss, and would ruin indices that come as floats."""
        integers = set(integer_inputs)
        moves = []
        for op in operators:
            if op in self.floats:
                continue
            if RULES[op.code].kind is Kind.SELECTS and integers.isdisjoint(op.inputs):
                moves.append(op)
            else:
                integers.update(op.outputs)
        for op in reversed(moves):
            if any(user in self.floats for tensor in op.outputs for user, _ in tensor.uses):
                self.floats[op] = "it only moves float values to a float operator"
