"""Edits that shorten a subgraph where it stands, for a fault that needs a loop around it or a path through it."""

from collections.abc import Callable
from functools import partial

from .._core import Error, Model, Subgraph, Tensor
from .case import Case, twins
from .cutting import copy_interface
from .recording import measure_work

_MAXIMUM_SOURCES = 3  # tried for one result

_Edit = Callable[[Subgraph, dict[Tensor, Tensor]], None]


class Bypasses:
    """The edits that a case allows, by number. Each makes a new case with the same samples."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._edits: list[tuple[Subgraph, _Edit]] = []
        self._work = [measure_work(case.model, sample) for sample in case.samples]
        loops = [op for op in case.model.operators if op.code == "WHILE"]
        if loops and None in self._work:  # nothing shows that an edited loop would end
            return
        for body in dict.fromkeys(body for op in loops for body in op.callees[1:]):
            for position, (given, result) in enumerate(zip(body.inputs, body.outputs, strict=False)):
                if result.producer and _are_alike(given, result):
                    self._edits.append((body, partial(_carry_unchanged, position)))
        for op in case.model.operators:
            # A callee can be given no new input, so those that it has stand in for a cut.
            sources = dict.fromkeys([*op.inputs, *([] if op.subgraph is case.model.main else op.subgraph.inputs)])
            for result in filter(lambda result: result.uses or result.is_output, op.outputs):
                alike = [x for x in sources if x and not x.is_constant and _are_alike(x, result)]
                self._edits += [(op.subgraph, partial(_skip, result, x)) for x in alike[:_MAXIMUM_SOURCES]]

    def __len__(self) -> int:
        return len(self._edits)

    def apply(self, number: int) -> Case | None:
        """None unless the result has fewer operators, and runs on each sample that ran before, with no more work."""
        source, (graph, edit) = self._case.model, self._edits[number]
        try:
            edited = source.copy().subgraphs[graph.index]
            edit(edited, twins(graph, edited))
            edited.remove_unused()
            model: Model = edited.model.main.extract()
            model.validate()
        except Error:
            return None
        if len(model.operators) >= len(source.operators):
            return None
        for sample, work in zip(self._case.samples, self._work, strict=True):
            if work is not None and measure_work(model, sample, work) is None:
                return None
        copy_interface(source, model, source.inputs, source.outputs)
        return Case(model, self._case.samples, self._case.has_stand_ins)


def _are_alike(a: Tensor, b: Tensor) -> bool:
    return (a.type, a.shape, a.quantization) == (b.type, b.shape, b.quantization)


def _skip(result: Tensor, operand: Tensor, _: Subgraph, copies: dict[Tensor, Tensor]) -> None:
    producer = copies[result].producer
    copies[result].replace_with(copies[operand])
    if producer and len(producer.outputs) == 1:  # even if it has side effects
        producer.erase()


def _carry_unchanged(position: int, body: Subgraph, _: dict[Tensor, Tensor]) -> None:
    body.outputs = [*body.outputs[:position], body.inputs[position], *body.outputs[position + 1 :]]
