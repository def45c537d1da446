"""Comparing the tensors inside two models, to find where they start to differ."""

from collections import Counter
from collections.abc import Iterator

from .._core import Model, Tensor
from .._model.arrays import Array
from .._run.interpreter import Interpreter
from .difference import Difference
from .pairing import Pairing

_ITERATIONS_KEPT = 16  # of each tensor in a loop

_Values = dict[tuple[Tensor, int], Array]


class LayerComparison:
    """A layer is a tensor that both models compute under one name and with one shape."""

    def __init__(self, a: Model, b: Model, tolerance: float | None, is_quantized: bool) -> None:
        self.differences: dict[Tensor, Difference] = {}
        self.first_divergence: Difference | None = None
        self._interpreters = Interpreter(a), Interpreter(b)
        self._tolerance = tolerance
        self._is_quantized = is_quantized
        theirs = dict(_computed(b))
        self._twins = {tensor: theirs[key] for key, tensor in _computed(a) if key in theirs}

    def add(self, sample: list[Array], pairing: Pairing, reset: bool) -> None:
        """Runs both models on a sample."""
        for interpreter in self._interpreters if reset else ():
            interpreter.reset()
        ours = _trace(self._interpreters[0], sample, pairing.ours.key, list(self._twins))
        theirs = _trace(
            self._interpreters[1], pairing.to_theirs(sample), pairing.theirs.key, list(self._twins.values())
        )
        for (tensor, iteration), want in ours.items():
            twin = self._twins[tensor]
            got = theirs.get((twin, iteration))
            if got is None or got.shape != want.shape:  # a pass may have changed the layer's layout
                continue
            if tensor not in self.differences:
                operator = tensor.producer.code if tensor.producer else ""
                self.differences[tensor] = Difference(tensor.name, pairing.ours.key, operator)
            agrees = self.differences[tensor].add(want, got, (tensor, twin), self._tolerance, self._is_quantized)
            if not agrees and self.first_divergence is None:
                self.first_divergence = self.differences[tensor]


def _trace(interpreter: Interpreter, sample: list[Array], signature: str | None, tensors: list[Tensor]) -> _Values:
    """The values by tensor and iteration, in the order in which they were computed."""
    values: _Values = {}
    iterations: Counter[Tensor] = Counter()

    def keep(tensor: Tensor, value: Array) -> None:
        iterations[tensor] += 1
        if iterations[tensor] <= _ITERATIONS_KEPT:
            values[tensor, iterations[tensor]] = value

    interpreter.trace(sample, keep, signature, tensors)
    return values


def _computed(model: Model) -> Iterator[tuple[tuple[str, int], Tensor]]:
    """Each tensor that an operator computes, by its name and its number among those of that name."""
    namesakes: Counter[str] = Counter()
    for op in model.operators:
        for tensor in op.outputs:
            namesakes[tensor.name] += 1
            yield (tensor.name, namesakes[tensor.name]), tensor
