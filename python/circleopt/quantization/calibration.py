"""What a float model's tensors hold when it runs on the samples."""

import numpy as np

from .._core import Model, Operator, Tensor
from .._model.arrays import Array
from .._run.interpreter import Interpreter
from .encoding import Range
from .feeding import Feed
from .layers import Layer, is_real_constant, layer_of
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
        self._ranges: dict[Tensor, Range] = {}
        self._readers: dict[Tensor, list[Layer]] = {}
        for layer in self.layers.values():
            self._readers.setdefault(layer.input, []).append(layer)
        self._logits = {op.inputs[0] for op in model.operators if op.code == "SOFTMAX" and op.inputs}

        # Only results are observed, so each subgraph's inputs are copied for as long as the interpreter is made.
        self._copied = {
            graph.builder().op("MUL", tensor, 1.0): tensor
            for graph in model.subgraphs
            for tensor in graph.inputs
            if is_real(tensor)
        }
        interpreter = Interpreter(model)
        for copy in self._copied:
            if copy.producer is not None:
                copy.producer.erase()
        with np.errstate(all="ignore"):
            self.samples = feed.run(interpreter, self._observe, label)

    def range_of(self, tensor: Tensor) -> Range | None:
        """None if no sample reached it."""
        if tensor not in self._ranges and is_real_constant(tensor):
            self._ranges[tensor] = Range.of(tensor.numpy())
        return self._ranges.get(tensor)

    def _observe(self, tensor: Tensor, values: Array) -> None:
        if values.dtype != np.float32:
            return
        tensor = self._copied.get(tensor, tensor)
        seen, known = Range.of(values), self._ranges.get(tensor)
        self._ranges[tensor] = known.hull(seen) if known else seen
        for layer in self._readers.get(tensor, ()):
            self.channels[layer.op].add(layer.by_channel(values))
        if tensor in self._logits and values.size and values.ndim:
            self.lowest_peaks[tensor] = min(float(values.max(-1).min()), self.lowest_peaks.get(tensor, np.inf))
