"""A scale and a zero point for every activation. Tensors that must have the same ones, or may, form a group."""

import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise

from .._core import Operator, Tensor
from .calibration import Statistics
from .encoding import ZERO, Encoding, Range
from .flow import variable_of
from .layers import identity_of
from .operators import RECURRENT, Kind, activation_of, fixed_result, kind_of, real_operands, real_results
from .weight_scales import LARGEST_SUM, Accumulator

# To save an operator or a copy of a bias, a tensor takes a scale that is at most this much coarser than its own.
_MAXIMUM_COARSENING = 1.5
# Kernels abort or overflow if a result's scale is too much finer than those of its operands.
_FINEST_SUM = 2.0**-12
_FINEST_PRODUCT = 2.0**-4
_FINEST_INT16_MUL = 1.01  # two factors fill 31 bits, so nothing can be shifted in
_MAXIMUM_INT8_RESULT_STEPS = 32000  # LiteRT's vector code cuts a result to 16 bits before it clamps it
_FINEST_EXPONENT = 2.0**-20
_CLAMPS_ABOVE = ("RELU6", "RELU_0_TO_1", "RELU_N1_TO_1")
_MAXIMUM_WIDENING_ROUNDS = 8
# 16 bits lose far more by clipping what the samples did not show than by rounding.
_HEADROOM = {"int8": 1.0, "int16": 1.5}


def _with_room(values: Range, dtype: str, least_scale: float = 0.0) -> Encoding:
    return Encoding.covering(Range(*(end * _HEADROOM[dtype] for end in values)), dtype, least_scale)


class _Group:
    def __init__(self, tensor: Tensor, values: Range, dtype: str, fixed: Encoding | None) -> None:
        self.members = [tensor]
        self.values = values
        self.dtype = dtype
        self.fixed = fixed
        self.least_scale = 0.0
        self.coarsest = self.encoding.scale * _MAXIMUM_COARSENING
        """The scale past which a member would lose too much."""

    @property
    def encoding(self) -> Encoding:
        return self.fixed or _with_room(self.values, self.dtype, self.least_scale)


def _has_one_reader(group: _Group) -> bool:
    """Whether it is one chain of moves, so that a coarser scale harms only what reads the chain's end."""
    members = set(group.members)
    leaving = 0
    for tensor in members:
        leaving += tensor.is_output + sum(members.isdisjoint(consumer.outputs) for consumer, _ in tensor.uses)
        if leaving > 1:
            return False
    return True


class Scales:
    """`needed` is what `needed_ranges` gives. `states` are lists of tensors that pass a value from run to run."""

    def __init__(
        self,
        operators: list[Operator],
        statistics: Statistics,
        needed: Mapping[Tensor, Range],
        dtype: str,
        states: Iterable[list[Tensor]],
        may_use_int16: bool,
    ) -> None:
        self.may_use_int16 = may_use_int16
        self._statistics = statistics
        self._needed = needed
        self._dtype = dtype
        self._groups: dict[Tensor, _Group] = {}
        self._anchors: dict[Operator | Tensor, Tensor] = {}
        """For an operator or a port that dictates an encoding: a tensor that has it."""
        for op in operators:
            if fixed := fixed_result(op, dtype):
                self._groups[op.output] = _Group(op.output, self._needed[op.output], dtype, fixed)
        variables: dict[Hashable, list[Operator]] = {}
        for op in operators:
            if kind_of(op) in (Kind.SELECTS, Kind.AVERAGES):
                self._tie_operator(op)
            elif kind_of(op) is Kind.VARIABLE:
                variables.setdefault(variable_of(op), []).append(op)
        for consumers in variables.values():
            self._tie_variable(consumers)
        for tensors in states:
            if not all((seen := statistics.range_of(tensor)) and seen.is_finite for tensor in tensors):
                continue
            anchor = self._tie([t for t in tensors if t.is_input], [t for t in tensors if not t.is_input], True)
            self._anchors.update(dict.fromkeys(tensors, anchor))
        self._share_biases(operators)
        for _ in range(_MAXIMUM_WIDENING_ROUNDS):
            if not sum(self._widen(op) for op in operators):
                break

    def of(self, tensor: Tensor) -> Encoding:
        return self._group(tensor).encoding

    def needed(self, tensor: Tensor) -> Range:
        return self._needed.get(tensor) or self._statistics.range_of(tensor) or ZERO

    def of_port(self, tensor: Tensor) -> Encoding:
        return self.of(self._anchors.get(tensor, tensor))

    def is_state(self, tensor: Tensor) -> bool:
        return tensor in self._anchors

    def of_operand(self, op: Operator, tensor: Tensor) -> Encoding:
        if op in self._anchors:
            return self.of(self._anchors[op])
        if tensor.is_constant and op.code == "BATCH_MATMUL":
            return Encoding.covering(self._needed[tensor], self._dtype, symmetric=True)
        return self.of(tensor)

    def _group(self, tensor: Tensor) -> _Group:
        if tensor not in self._groups:
            self._groups[tensor] = _Group(tensor, self.needed(tensor), self._dtype, None)
        return self._groups[tensor]

    def _merge(self, a: _Group, b: _Group) -> None:
        if a is b:
            return
        if len(a.members) < len(b.members):
            a, b = b, a
        a.values, a.fixed, a.coarsest = a.values.hull(b.values), a.fixed or b.fixed, min(a.coarsest, b.coarsest)
        a.members += b.members
        self._groups.update(dict.fromkeys(b.members, a))

    def _merge_if_harmless(self, a: _Group, b: _Group) -> bool:
        if a is b:
            return True
        if a.fixed and b.fixed and a.fixed != b.fixed:
            return False
        values = a.values.hull(b.values)
        joint = a.fixed or b.fixed or _with_room(values, self._dtype)
        low, high = joint.range
        is_covered = low - joint.scale <= values.low and values.high <= high + 1.001 * joint.scale
        if not is_covered or joint.scale > min(a.coarsest, b.coarsest):
            return False
        self._merge(a, b)
        return True

    def _tie(self, results: list[Tensor], sources: list[Tensor], is_state: bool = False) -> Tensor:
        """The results get one scale. A source shares it where that is harmless, and else is converted."""
        anchor = results[0]
        for tensor in results:
            self._merge(self._group(anchor), self._group(tensor))
        group = self._group(anchor)
        if is_state:  # the samples' last result never came back in
            for tensor in sources:
                group.values = group.values.hull(self._group(tensor).values)
        group.coarsest = group.encoding.scale * _MAXIMUM_COARSENING
        for tensor in sources:
            if not tensor.is_constant:
                source = self._group(tensor)
                if _has_one_reader(source):
                    source.coarsest = max(source.coarsest, self._group(anchor).coarsest)
                self._merge_if_harmless(self._group(anchor), source)
        return anchor

    def _tie_operator(self, op: Operator) -> None:
        results, sources = real_results(op), [tensor for _, tensor in real_operands(op)]
        if not results:
            return
        if len(sources) > 1 or (sources[0].is_constant and kind_of(op) is Kind.SELECTS):
            self._anchors[op] = self._tie(results, sources)
            return
        # The values are rounded already, so a finer scale would gain nothing.
        for tensor in results:
            self._group(tensor).coarsest = math.inf
            self._merge(self._group(sources[0]), self._group(tensor))

    def _tie_variable(self, consumers: list[Operator]) -> None:
        reads = [tensor for op in consumers for tensor in real_results(op)]
        writes = [tensor for op in consumers for _, tensor in real_operands(op)]
        self._anchors.update(dict.fromkeys(consumers, self._tie(reads or writes[:1], writes, True)))

    def _share_biases(self, operators: list[Operator]) -> None:
        """A bias is stored once for each scale of its layers' inputs, and an unrolled loop has many such layers."""
        inputs: dict[Hashable, list[Tensor]] = {}
        for op in operators:
            if kind_of(op) is Kind.LAYER:
                layer = self._statistics.layers[op]
                inputs.setdefault((op.subgraph, identity_of(layer.weights.numpy())), []).append(layer.input)
        for tensors in inputs.values():
            for a, b in pairwise(sorted(tensors, key=lambda tensor: -self.of(tensor).scale)):
                self._merge_if_harmless(self._group(a), self._group(b))

    def _widen(self, op: Operator) -> bool:
        """Coarsens a scale that the operator's kernel could not take, and says whether it did."""
        operands, results = [tensor for _, tensor in real_operands(op)], real_results(op)
        if not operands or not results or op.code == RECURRENT:
            return False
        if fixed_result(op, self._dtype):
            widened, least = operands[0], _FINEST_EXPONENT / min(abs(op.options.get("beta", 1)) or 1, 1)
        else:
            widened, least = results[0], self._finest_result(op, operands)
        if op.code in _CLAMPS_ABOVE or activation_of(op) in _CLAMPS_ABOVE:  # the bound is stored as an INT32
            least = max(least, 6 / LARGEST_SUM)
        group = self._group(widened)
        if group.fixed or group.encoding.scale >= least * 0.999:
            return False
        group.least_scale = least
        return True

    def _finest_result(self, op: Operator, operands: list[Tensor]) -> float:
        if kind_of(op) is Kind.LAYER:
            layer = self._statistics.layers[op]
            x = self.of(layer.input)
            sums = Accumulator(layer, x, self.needed(op.output))
            return max(x.scale * float(sums.weight_scales.max()) * _FINEST_PRODUCT, sums.peak / LARGEST_SUM)
        if kind_of(op) is not Kind.RESCALES or op.code in ("EXP", "RSQRT"):
            return 0.0
        encodings = [self.of_operand(op, tensor) for tensor in operands]
        scales = [encoding.scale for encoding in encodings]
        # A target's lowering may write a RELU as an ADD.
        if self._dtype == "int8" and (op.code in ("ADD", "MUL", "SUB") or op.code.startswith("RELU")):
            peaks = [encoding.range.peak for encoding in encodings]
            return (math.prod(peaks) if op.code == "MUL" else sum(peaks)) / _MAXIMUM_INT8_RESULT_STEPS
        if op.code == "MUL":
            return math.prod(scales) * _FINEST_INT16_MUL
        if op.code == "SQUARED_DIFFERENCE":
            return max(scales) ** 2 * _FINEST_PRODUCT
        if op.code in ("BATCH_MATMUL", "SUM"):
            largest = self._statistics.terms(op) * math.prod(encoding.range.peak for encoding in encodings)
            return max(
                largest / LARGEST_SUM, math.prod(scales) * (_FINEST_SUM if op.code == "SUM" else _FINEST_PRODUCT)
            )
        return scales[0] / 64 if op.code in ("HARD_SWISH", "PRELU") else max(scales) * _FINEST_SUM
