"""Where a value comes from when no operand says so: across calls of subgraphs, variables and streaming states."""

from collections.abc import Hashable, Iterable

from .._core import Model, Operator, Tensor


def variable_of(op: Operator) -> Hashable:
    """What a READ_VARIABLE or ASSIGN_VARIABLE is of: None if its handle comes from elsewhere."""
    handle = op.inputs[0].producer if op.inputs and op.inputs[0] else None
    if handle is None or handle.code != "VAR_HANDLE":
        return None
    return handle.options["container"], handle.options["shared_name"]


def assignments(operators: Iterable[Operator]) -> dict[Hashable, list[Operator]]:
    """The ASSIGN_VARIABLE operators of each variable."""
    found: dict[Hashable, list[Operator]] = {}
    for op in operators:
        if op.code == "ASSIGN_VARIABLE":
            found.setdefault(variable_of(op), []).append(op)
    return found


def hidden_sources(model: Model, states: Iterable[list[Tensor]]) -> dict[Tensor, list[Tensor]]:
    """For a tensor that takes its value as it is from others, those others."""
    sources: dict[Tensor, list[Tensor]] = {}

    def link(targets: Iterable[Tensor], origins: Iterable[Tensor | None]) -> None:
        for target, origin in zip(targets, origins, strict=False):
            sources.setdefault(target, []).extend([origin] if origin else [])

    writers = assignments(model.operators)
    for op in model.operators:
        if op.code == "WHILE":
            condition, body = op.callees
            for targets in (condition.inputs, body.inputs, op.outputs):
                link(targets, op.inputs)
                link(targets, body.outputs)
        elif op.code == "READ_VARIABLE":
            for writer in writers.get(variable_of(op), ()):
                link(op.outputs, writer.inputs[1:])
        else:
            for callee in op.callees:
                link(callee.inputs, op.inputs[op.code == "IF" :])
                link(op.outputs, callee.outputs)
    for ports in states:
        for tensor in ports:
            if tensor.is_input:
                sources.setdefault(tensor, []).extend(port for port in ports if not port.is_input)
    return sources
