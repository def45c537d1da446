"""What a model does with an input, as far as that restricts the values that may be generated for it."""

from collections.abc import Iterator

from .._core import Operator, Tensor

# Operators through which a float may still be an index.
_PASS_ON = {
    *("CAST", "DEQUANTIZE", "FLOOR", "ROUND", "CEIL", "MINIMUM", "MAXIMUM", "SELECT", "SELECT_V2"),
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "REVERSE_V2", "PAD", "PADV2", "TILE", "BROADCAST_TO"),
    *("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "PACK", "CONCATENATION", "GATHER"),
}
_FORGET_VALUES = frozenset(["SHAPE", "RANK", "ARG_MAX", "ARG_MIN", "ZEROS_LIKE"])
_SHAPE_OPERANDS = {("RESHAPE", 1), ("BROADCAST_TO", 1), ("FILL", 0)}
_WIDE_INTEGERS = ("INT32", "INT64", "UINT32", "UINT64")


class Role:
    """Found by following an input forward, into subgraphs too."""

    def __init__(self, start: Tensor) -> None:
        self.index_bound: int | None = None
        """Its elements choose among this many rows."""
        self.is_mask = False
        """It is tested for equality, as padding is with 0."""
        self.shape_of = next(
            (op.outputs[0] for op, index in start.uses if (op.code, index) in _SHAPE_OPERANDS and op.outputs), None
        )
        """The tensor whose shape it gives."""
        seen, pending = {start}, [start]
        while pending:
            tensor = pending.pop()
            for op, index in tensor.uses:
                self.is_mask |= op.code in ("EQUAL", "NOT_EQUAL")
                if (bound := _index_bound(op, index)) is not None:
                    self.index_bound = min(bound, self.index_bound or bound)
                    continue
                fresh = set(_carriers(op, index)) - seen
                seen |= fresh
                pending += fresh

    @property
    def is_quantity(self) -> bool:
        """Whether its values may be scaled: it is not an index or a shape."""
        return self.index_bound is None and self.shape_of is None


def _carriers(op: Operator, index: int) -> Iterator[Tensor]:
    """The tensors that may hold the values of one operand, or integers near them."""
    if callees := op.callees:
        position = index - (op.code == "IF")
        for callee in callees if position >= 0 else ():
            yield from callee.inputs[position : position + 1]
        if op.code == "WHILE":
            yield from op.outputs[index : index + 1]
    elif op.code not in _FORGET_VALUES:
        yield from (output for output in op.outputs if op.code in _PASS_ON or output.type in _WIDE_INTEGERS)


def _index_bound(op: Operator, index: int) -> int | None:
    """If the operand is an index, the size of what it indexes; 1 if that is unknown."""
    first, second = [*op.inputs, None, None][:2]
    if first is None or second is None:
        return None
    sizes: tuple[int, ...]
    if (op.code, index) == ("GATHER", 1):
        sizes = first.shape[op.options.get("axis", 0) :][:1]
    elif (op.code, index) == ("GATHER_ND", 1):
        sizes = first.shape[: max(second.shape[-1:], default=1)]
    elif (op.code, index) == ("EMBEDDING_LOOKUP", 0):
        sizes = second.shape[:1]
    elif (op.code, index) == ("REVERSE_SEQUENCE", 1):
        sizes = tuple(size + 1 for size in first.shape[op.options.get("seq_dim", 0) :][:1])
    elif (op.code, index) == ("ONE_HOT", 0) and second.is_constant and second.type in _WIDE_INTEGERS:
        sizes = tuple(second.numpy().ravel().tolist())
    else:
        return None
    return max(1, min(sizes, default=1))
