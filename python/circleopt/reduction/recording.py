"""The values that each sample gives the tensors of a subgraph."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from .._core import Error, Model, Operator, Subgraph, Tensor, kernel_names, limits
from .._model.arrays import Array
from .._run.interpreter import Interpreter
from .case import Case, is_array, twins

Call = dict[Tensor, Array]  # one run of the subgraph. It lacks what the interpreter could not compute

_MAXIMUM_BYTES_KEPT = 2**28  # past this, the model is run again for each cut
_MAXIMUM_CALLS = 10_000  # for one sample


class _Done(Exception):
    """The rest of a run is of no interest."""


class _Enough(Exception):
    """A budget is spent."""


class Recorder:
    """Runs a case, each sample from a fresh state, as far as the interpreter can."""

    def __init__(self, case: Case, graph: Subgraph) -> None:
        self._samples = case.samples
        self._inputs = case.model.inputs
        self._is_main = graph is case.model.main
        self._everything: list[list[Call]] | None = None
        self._may_keep_everything = self._is_main
        model = case.model.copy()
        probed = model.subgraphs[graph.index]
        self._probes = twins(graph, probed)
        self._interpreter: Interpreter | None = None
        with suppress(Error):
            # Only operators' results can be observed, so one marks the start of a call, and others copy its inputs.
            builder = probed.builder(before=next(iter(probed.operators), None))
            self._start = builder.op("NEG", 0.0)
            for tensor in filter(is_array, [] if self._is_main else graph.inputs):
                x = self._probes[tensor]
                self._probes[tensor] = builder.op("RESHAPE", x, builder.op("SHAPE", x, out_type="INT32"))
            _erase_what_cannot_run(model)
            self._interpreter = Interpreter(model)

    @property
    def runs_for_each_cut(self) -> bool:
        return not self._may_keep_everything and self._everything is None

    def calls(self, wanted: Sequence[Tensor]) -> list[list[Call]]:
        """For each sample, the subgraph's calls in order. Subgraph 0 has exactly one."""
        if self._is_main and all(tensor.is_input for tensor in wanted):
            return [[dict(zip(self._inputs, sample, strict=True))] for sample in self._samples]
        if self._may_keep_everything:
            self._may_keep_everything = False
            with suppress(_Enough):
                self._everything = self._record(list(self._probes), _MAXIMUM_BYTES_KEPT)
        return self._everything or self._record(wanted, None)

    def _record(self, wanted: Sequence[Tensor], room: int | None) -> list[list[Call]]:
        originals = {self._probes[tensor]: tensor for tensor in wanted}
        most_values = len({*wanted, *self._inputs})
        recorded: list[list[Call]] = []

        def observe(probe: Tensor, value: Array) -> None:
            nonlocal room
            calls = recorded[-1]
            if probe is not self._start:
                calls[-1][originals[probe]] = value
                if self._is_main and len(calls[-1]) == most_values:
                    raise _Done
            elif len(calls) == _MAXIMUM_CALLS:
                raise _Done
            elif not self._is_main:
                calls.append({})
            if room is not None and (room := room - value.nbytes) < 0:
                raise _Enough

        for sample in self._samples:
            recorded.append([dict(zip(self._inputs, sample, strict=True))] if self._is_main else [])
            if self._interpreter is not None:
                self._interpreter.reset()
                with suppress(_Done, Error):  # an error may be the very fault, and the values before it are good
                    self._interpreter.trace(sample, observe, tensors=[self._start, *originals])
        return recorded


def _erase_what_cannot_run(model: Model) -> None:
    """Erases the operators of subgraph 0 that need a kernel or a value that is missing."""
    kernels = set(kernel_names())
    lacking: set[Subgraph] = set()

    def lacks_kernel(op: Operator) -> bool:
        return op.code not in kernels or not lacking.isdisjoint(op.callees)

    while more := {g for g in model.subgraphs if g not in lacking and any(map(lacks_kernel, g.operators))}:
        lacking |= more
    model.signatures, model.main.outputs = [], []
    for op in model.main.operators:
        has_operands = all(x.producer or x.is_input or x.is_constant or x.is_variable for x in op.inputs if x)
        if lacks_kernel(op) or not has_operands:
            op.erase()


def stand_in(tensor: Tensor, seed: int) -> Array:
    """A value for a tensor that could not be computed. Zero is the safest integer: it may be an index."""
    shape = tensor.default_shape
    if min(shape, default=0) < 0 or math.prod(shape) * tensor.dtype.itemsize > limits.tensor_bytes:
        raise Error(f"no value can be made for {tensor!r}")
    if tensor.dtype.kind == "f":
        return np.asarray(np.random.default_rng([seed, tensor.id]).standard_normal(shape), tensor.dtype)
    return np.full(shape, b"" if tensor.dtype.kind == "O" else 0, tensor.dtype)


def measure_work(model: Model, sample: list[Array], maximum: float = math.inf) -> int | None:
    """The results that a run computes, and their elements. None if it fails, or they are more than `maximum`."""
    work = 0

    def count(_: Tensor, value: Array) -> None:
        nonlocal work
        work += 1 + value.size
        if work > maximum:
            raise _Enough

    try:
        Interpreter(model).trace(sample, count)
    except (Error, _Enough):
        return None
    return work
