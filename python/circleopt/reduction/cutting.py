"""Any set of a subgraph's operators, as a model of its own with the values that flow into it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._core import Model, Signature, Subgraph, Tensor
from .._model.arrays import Array
from .._model.entries import find_entry
from .._model.nesting import METADATA, distinct, drop_stale
from .._run.samples import shape_fits
from .case import Case, is_array, twins
from .recording import Recorder, stand_in


class Piece(NamedTuple):
    operators: tuple[int, ...]  # positions in the subgraph, ascending
    outputs: tuple[Tensor, ...]

    @property
    def size(self) -> tuple[int, int]:
        return len(self.operators), len(self.outputs)


class Cutter:
    def __init__(self, case: Case, graph: Subgraph) -> None:
        self._case, self._graph = case, graph
        self.recorder = Recorder(case, graph)
        self._operands = [[x for x in op.inputs if x] for op in graph.operators]
        self.results = [op.outputs for op in graph.operators]
        self._producers = {x: position for position, results in enumerate(self.results) for x in results}
        self._arrays = set(filter(is_array, graph.tensors))
        self._given = set(graph.inputs)

    def whole(self) -> Piece:
        """All operators but those that need a handle or a tensor list from the caller."""
        lost = self._given - self._arrays
        operators = []
        for position, operands in enumerate(self._operands):
            if lost.isdisjoint(operands):
                operators.append(position)
            else:
                lost.update(x for x in self.results[position] if x not in self._arrays)
        return self.keeping(operators, self._graph.outputs)

    def keeping(self, operators: Iterable[int], outputs: Sequence[Tensor], exposes: bool = False) -> Piece:
        """These operators, with those of `outputs` that are left, and the results of any that nothing else needs.

        If it `exposes`, a result is an output also where it is used both inside and outside.
        """
        kept = self._with_producers(operators, through_arrays=False)
        inside = {x for position in kept for x in self._operands[position]}
        ends = [x for x in outputs if x in self._arrays and (x not in self._producers or self._producers[x] in kept)]
        outside = {x for p, operands in enumerate(self._operands) if exposes and p not in kept for x in operands}
        listed = set(ends)
        for position in sorted(kept):
            results = self.results[position]
            is_needed = any(x in inside or x in listed for x in results)
            ends += [x for x in results if x in self._arrays and x not in listed and (x in outside or not is_needed)]
        return Piece(tuple(sorted(kept)), tuple(ends))

    def giving(self, outputs: Sequence[Tensor], within: Piece) -> Piece:
        """What these outputs need of a piece. Operators with no result, which write state, stay."""
        ends = tuple(x for x in outputs if x in self._arrays)
        roots = [self._producers[x] for x in ends if x in self._producers]
        roots += [position for position in within.operators if not self.results[position]]
        return Piece(tuple(sorted(self._with_producers(roots, True, set(within.operators)))), ends)

    def _with_producers(self, roots: Iterable[int], through_arrays: bool, among: set[int] | None = None) -> set[int]:
        kept = set(roots)
        work = list(kept)
        while work:
            for x in self._operands[work.pop()]:
                producer = self._producers.get(x)
                if producer is None or producer in kept or (among is not None and producer not in among):
                    continue
                if through_arrays or x not in self._arrays:
                    kept.add(producer)
                    work.append(producer)
        return kept

    def cut(self, piece: Piece) -> tuple[Case, list[int]]:
        """The piece, with a sample for each call of the subgraph, and the sample of the whole that each came from."""
        kept = set(piece.operators)
        read = dict.fromkeys([*(x for position in piece.operators for x in self._operands[position]), *piece.outputs])
        inputs = [x for x in self._graph.inputs if x in read]
        inputs += [x for x in read if x in self._producers and self._producers[x] not in kept]
        calls = [(origin, call) for origin, made in enumerate(self.recorder.calls(inputs)) for call in made]
        samples = [[call[x] if x in call else stand_in(x, origin) for x in inputs] for origin, call in calls]
        has_stand_ins = any(x not in call for _, call in calls for x in inputs)
        model = self._model_of(piece, inputs)
        _declare_shapes(model, samples)
        return Case(model, samples, has_stand_ins or self._case.has_stand_ins), [origin for origin, _ in calls]

    def _model_of(self, piece: Piece, inputs: list[Tensor]) -> Model:
        graph = self._graph.extract().main
        copies, kept = twins(self._graph, graph), set(piece.operators)
        graph.outputs = [copies[x] for x in piece.outputs]
        for position, op in reversed(list(enumerate(graph.operators))):
            if position not in kept:
                op.erase()
        graph.inputs = [copies[x] for x in inputs]
        graph.remove_unused()
        model = graph.extract()  # without the subgraphs that nothing calls any more
        if self._graph is self._case.model.main:
            copy_interface(self._case.model, model, inputs, piece.outputs)
        return model


def copy_interface(
    source: Model, model: Model, inputs: Sequence[Tensor], outputs: Sequence[Tensor], key: str | None = None
) -> None:
    """Gives `model` the signature and the nesting of `source`, as far as they fit its inputs and outputs."""
    entry = find_entry(source, key)

    def ports(ours: list[Tensor], theirs: Sequence[Tensor], old: list[Tensor], names: list[str]) -> dict[str, Tensor]:
        known = dict(zip(reversed(old), reversed(names), strict=True))
        keys = names if list(theirs) == old else [known.get(x) or x.name or "value" for x in theirs]
        return dict(zip(distinct(keys), ours, strict=True))

    if entry.key is not None:
        takes = ports(model.inputs, inputs, entry.inputs, entry.input_names)
        gives = ports(model.outputs, outputs, entry.outputs, entry.output_names)
        model.signatures = [Signature(entry.key, model.main, takes, gives)]
    if entry.subgraph is source.main and list(outputs) == entry.outputs and METADATA in source.metadata:
        model.set_metadata(METADATA, source.metadata[METADATA])
        drop_stale(model)


def _declare_shapes(model: Model, samples: list[list[Array]]) -> None:
    """A file may say nothing true of an inner tensor's shape, but an input must admit all of its values."""
    is_changed = False
    for position, tensor in enumerate(model.inputs):
        shapes = {sample[position].shape for sample in samples}
        if len(set(map(len, shapes))) != 1 or (tensor.is_ranked and all(shape_fits(s, tensor.shape) for s in shapes)):
            continue
        tensor.shape = tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True))
        is_changed = True
    if is_changed:
        model.infer_shapes()
