"""The unrolled steps of a subgraph that a picture can leave out, because they repeat the last one.

This goes by repetition and not by recognition, so it also serves cells that no pass knows, and integer ones.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from .._core import Operator, Subgraph

_MINIMUM_REPEATS = 3


class EarlierSteps(NamedTuple):
    """All steps of a layer but its last."""

    operators: set[Operator]
    weights: str  # the type and shape of the matrix that they share with the last step


def earlier_steps(subgraph: Subgraph) -> list[EarlierSteps]:
    """A layer shows as operators that share their weights, of which a later one depends on the first."""
    sharing: dict[int, list[Operator]] = defaultdict(list)
    kinds = {}
    for op in subgraph.operators:
        weights = _weights_id(op)
        kinds[op] = (op.code, op.id if op.callees else weights, *map(str, op.outputs[:1]))  # a call is always drawn
        if weights is not None:
            sharing[weights].append(op)
    counts = Counter(kinds.values())
    repeated = {op for op, kind in kinds.items() if counts[kind] >= _MINIMUM_REPEATS}
    layers = [
        ops
        for ops in sharing.values()
        if len(ops) >= _MINIMUM_REPEATS and not set(ops[1:]).isdisjoint(_reached(ops[:1], _consumers, repeated))
    ]

    # A last step ends where the operators no longer repeat, or where another layer's steps begin.
    earlier = {op for ops in layers for op in ops[:-1]}
    free = repeated - set(_reached([ops[-1] for ops in layers], _consumers, repeated - earlier))
    found = []
    for ops in layers:
        if ops[0] in free:
            found.append(EarlierSteps(set(_reached(ops[:-1], _neighbours, free)), str(ops[0].inputs[1])))
            free -= found[-1].operators
    return found


def _weights_id(op: Operator) -> int | None:
    weights = op.inputs[1] if op.code in ("FULLY_CONNECTED", "BATCH_MATMUL", "GRU") and len(op.inputs) > 1 else None
    return None if weights is None else weights.id


def _consumers(op: Operator) -> list[Operator]:
    return [consumer for output in op.outputs for consumer, _ in output.uses]


def _neighbours(op: Operator) -> list[Operator]:
    return _consumers(op) + [tensor.producer for tensor in op.inputs if tensor and tensor.producer]


def _reached(
    start: Iterable[Operator], step: Callable[[Operator], list[Operator]], allowed: set[Operator]
) -> Iterator[Operator]:
    """`start`, and then the operators of `allowed` that it leads to, nearest first."""
    queue = list(start)
    seen = set(queue)
    for op in queue:
        yield op
        for other in step(op):
            if other in allowed and other not in seen:
                seen.add(other)
                queue.append(other)
