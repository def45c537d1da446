"""Scales for the states of recurrent layers, which have 16 bits whatever the activations have.

A state that outlives a call keeps its 16 bits on the whole way round:

    READ_VARIABLE or an input -> RESHAPE -> layer -> RESHAPE -> ASSIGN_VARIABLE or an output
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._core import Operator, Tensor, describe_cell
from .calibration import Statistics
from .cells import STATES, Result
from .encoding import ZERO, Encoding
from .flow import assignments, variable_of
from .operators import RECURRENT, Kind, kind_of, real_operands, real_results

# For values that the samples lacked. It costs one bit of sixteen.
_HEADROOM = 2
_CUTS = ("RESHAPE", "SLICE", "SPLIT_V", "STRIDED_SLICE", "UNPACK")
_LEAST_RANGE = 2.0**-4  # the kernels' finest scale is 2^-19


@dataclass(eq=False)
class _Route:
    """Tensors and operators that hold a state at one scale."""

    reach: float
    members: set[Tensor | Operator] = field(default_factory=set)

    @property
    def encoding(self) -> Encoding:
        return Encoding("int16", 2.0 ** (math.ceil(math.log2(max(self.reach, _LEAST_RANGE))) - 15))


class StateScales:
    """`operators` are the integer ones, and `sources` is what `hidden_sources` gives."""

    def __init__(
        self, operators: list[Operator], statistics: Statistics, sources: Mapping[Tensor, list[Tensor]]
    ) -> None:
        self._statistics = statistics
        self._sources = sources
        self._integers = set(operators)
        self._writers = assignments(operators)
        self._routes: dict[Tensor | Operator, _Route] = {}
        for op in operators:
            for result, operand in STATES.items():
                if op.code == RECURRENT and result < len(op.outputs):
                    self._add(op, result, op.inputs[operand])
        # A part of several packed states would otherwise be rounded to the range of the largest.
        for op in operators:
            route = self._routes.get(op.inputs[0]) if op.code in _CUTS and op.inputs[0] else None
            if route and op not in self._routes:
                self._routes.update(dict.fromkeys([op, *op.outputs], route))

    def of(self, member: Tensor | Operator) -> Encoding | None:
        """That of a final state, or of a tensor or an operator that carries one from call to call."""
        route = self._routes.get(member)
        return route.encoding if route else None

    def _peak(self, tensor: Tensor | None) -> float:
        return ((self._statistics.range_of(tensor) if tensor else None) or ZERO).peak

    def _add(self, op: Operator, result: Result, initial: Tensor | None) -> None:
        final = op.outputs[result]
        if result == Result.FINAL_CELL:
            reach = max(1.0, _HEADROOM * max(self._statistics.cell_peak(op), self._peak(initial)))
        else:
            peak = max(self._peak(op.outputs[Result.SEQUENCE]), self._peak(initial))
            reach = 1.0 if describe_cell(op)["has_bounded_state"] and peak < 1.001 else _HEADROOM * peak
        route = _Route(reach, {final, *self._way_round(initial)})
        route.reach = max(
            reach, *(self._peak(member) / 1.001 for member in route.members if isinstance(member, Tensor))
        )
        for other in {self._routes[member] for member in route.members if member in self._routes}:
            route.reach = max(route.reach, other.reach)
            route.members |= other.members
        self._routes.update(dict.fromkeys(route.members, route))

    def _way_round(self, initial: Tensor | None) -> set[Tensor | Operator]:
        """What only moves values on the way to `initial`, or nothing if none of them comes from an earlier call."""
        found: set[Tensor | Operator] = set()
        pending = [initial] if initial else []
        is_closed = False
        while pending:
            tensor = pending.pop()
            op = tensor.producer
            if tensor in found:
                continue
            if tensor.is_input and (outputs := [t for t in self._sources.get(tensor, ()) if t.is_output]):
                found.add(tensor)
                pending += outputs
                is_closed = True
            elif op is None or op not in self._integers:
                continue
            elif op.code == "READ_VARIABLE":
                writers = self._writers.get(variable_of(op), [])
                readers = [o for o in self._integers if o.code == op.code and variable_of(o) == variable_of(op)]
                found.update(writers, readers, (reader.output for reader in readers))
                pending += [value for writer in writers for _, value in real_operands(writer)]
                is_closed = True
            elif kind_of(op) is Kind.SELECTS:
                found.update([op, *real_results(op)])
                pending += [operand for _, operand in real_operands(op)]
            elif op.code == RECURRENT:
                found.add(tensor)
        return found if is_closed else set()
