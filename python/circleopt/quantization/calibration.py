"""What a float model's tensors hold when it runs on the samples."""

import math

import numpy as np

from .._core import Model, Operator, Tensor
from .._model.arrays import Array
from .._run.interpreter import Interpreter
from .cells import VARYING, CellProbe, Operand, Result, has_cell_state
from .encoding import Range
from .feeding import Feed
from .layers import Layer, is_adjoint, is_real_constant, layer_of
from .operators import is_real


class Channels:
    """A layer's input, channel by channel."""

    def __init__(self, layer: Layer) -> None:
        size = int(np.prod(layer.channel_shape))
        self.largest = np.zeros(size)
        self._sum = np.zeros(size)
        self._rows = 0

    def add(self, columns: Array) -> None:
        np.maximum(self.largest, np.abs(columns).max(0, initial=0), out=self.largest)
        self._sum += columns.sum(0, np.float64)
        self._rows += len(columns)

    @property
    def mean(self) -> Array:
        return self._sum / max(self._rows, 1)


class Statistics:
    """Runs the model on the feed. Memory does not grow with the number of samples."""

    def __init__(self, model: Model, feed: Feed, label: str) -> None:
        self.layers: dict[Operator, Layer] = {op: layer for op in model.operators if (layer := layer_of(op))}
        self.channels = {op: Channels(layer) for op, layer in self.layers.items()}
        self.lowest_peaks: dict[Tensor, float] = {}
        """For the input of a SOFTMAX: the least of its rows' maxima."""
        self._shapes: dict[Tensor, tuple[int, ...]] = {}
        """The shape of each tensor when it was largest."""
        self._ranges: dict[Tensor, Range] = {}
        self._fractional: set[Tensor] = set()
        self._readers: dict[Tensor, list[Layer]] = {}
        for layer in self.layers.values():
            self._readers.setdefault(layer.input, []).append(layer)
        self._logits = {op.inputs[0] for op in model.operators if op.code == "SOFTMAX" and op.inputs}
        self._probes = {op: CellProbe(op) for op in self.layers if has_cell_state(op)}
        self._probed = {op.outputs[Result.FINAL_CELL]: probe for op, probe in self._probes.items()}

        # Only results are observed, so other tensors are copied for as long as the interpreter is made.
        self._copied = {
            graph.builder().op("MUL", tensor, 1.0): tensor
            for graph in model.subgraphs
            for tensor in graph.inputs
            if is_real(tensor)
        }
        self._probe_operands: dict[Tensor, tuple[CellProbe, Operand]] = {
            op.subgraph.builder(op).identity(operand): (probe, position)
            for op, probe in self._probes.items()
            for position in VARYING
            if (operand := op.inputs[position])
        }
        interpreter = Interpreter(model)
        for graph in model.subgraphs:
            graph.remove_unused()
        with np.errstate(all="ignore"):
            self.samples = feed.run(interpreter, self._observe, label)

    def range_of(self, tensor: Tensor) -> Range | None:
        """None if no sample reached it."""
        if tensor not in self._ranges and is_real_constant(tensor):
            self._add_values(tensor, tensor.numpy())
        return self._ranges.get(tensor)

    def is_whole(self, tensor: Tensor) -> bool:
        """Whether it held only whole numbers."""
        return self.range_of(tensor) is not None and tensor not in self._fractional

    def is_flag(self, tensor: Tensor) -> bool:
        """Whether it held zeros and ones, and nothing else."""
        return self.range_of(tensor) == Range(0, 1) and self.is_whole(tensor)

    def terms(self, op: Operator) -> int:
        """How many values a reduction, a pool or a BATCH_MATMUL added up for one result. For any other operator, 1."""
        x = op.inputs[0] if op.code in ("AVERAGE_POOL_2D", "BATCH_MATMUL", "MEAN", "SUM") else None
        if x is None or self.range_of(x) is None:
            return 1
        shape = self._shapes[x]
        if op.code == "AVERAGE_POOL_2D":
            return int(min(op.options["filter_height"], shape[1]) * min(op.options["filter_width"], shape[2]))
        if op.code == "BATCH_MATMUL":
            return shape[-2 if is_adjoint(op, 0) else -1]
        return math.prod(shape) // max(math.prod(self._shapes[op.output]), 1)

    def cell_peak(self, op: Operator) -> float:
        """The largest magnitude of an LSTM's cell state, at any step."""
        return self._probes[op].peak

    def _add_values(self, tensor: Tensor, values: Array) -> None:
        seen, known = Range.of(values), self._ranges.get(tensor)
        self._ranges[tensor] = known.hull(seen) if known else seen
        if known is None or (values.shape != self._shapes[tensor] and values.size > np.prod(self._shapes[tensor])):
            self._shapes[tensor] = values.shape
        if tensor not in self._fractional and (seen.high % 1 or (values != np.rint(values)).any()):
            self._fractional.add(tensor)

    def _observe(self, tensor: Tensor, values: Array) -> None:
        if tensor in self._probe_operands:
            probe, position = self._probe_operands[tensor]
            probe.operands[position] = values.copy()
            return
        if values.dtype != np.float32:
            return
        tensor = self._copied.get(tensor, tensor)
        self._add_values(tensor, values)
        for layer in self._readers.get(tensor, ()):
            self.channels[layer.op].add(layer.by_channel(values))
        if tensor in self._logits and values.size and values.ndim:
            self.lowest_peaks[tensor] = min(float(values.max(-1).min()), self.lowest_peaks.get(tensor, np.inf))
        if tensor in self._probed:
            self._probed[tensor].replay()
