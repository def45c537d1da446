"""Generated samples that exercise all of a model.

Values near 1 leave a model that expects pixels from 0 to 255 in one corner of its range: every ReLU may give 0, and
then any mistake behind it goes unseen. So we watch which tensors never vary, and add samples at other magnitudes for
as long as that makes one of them vary.
"""

import numpy as np

from .._core import Error, Model, Tensor
from .._model.arrays import Array, integer_range, to_real, to_stored
from .._model.entries import Entry, find_entry
from .generation import generate_samples
from .input_roles import Role
from .interpreter import Interpreter

_GAINS = (16.0, 256.0, 1 / 16, 4096.0, 1 / 256, 65536.0, 1 / 65536)
_SAMPLES_PER_GAIN = 2
_ELEMENTS_WATCHED = 512
_LEAST_VARIATION = 1e-4  # of an element's own magnitude
_IGNORE_VALUES = ("SHAPE", "RANK", "ZEROS_LIKE")


def input_dependent(entry: Entry) -> set[Tensor]:
    """The tensors of the entry's subgraph that are computed from the values of its inputs."""
    dependent = set(entry.inputs)
    for op in entry.subgraph.operators:
        if op.code not in _IGNORE_VALUES and not dependent.isdisjoint(op.inputs):
            dependent.update(op.outputs)
    return dependent


def exercising_samples(model: Model, count: int, seed: int, signature: str | None) -> list[list[Array]]:
    """`count` generated samples, and more at other magnitudes if some tensor does not vary over those."""
    samples = generate_samples(model, count, seed, signature)
    if count < _SAMPLES_PER_GAIN:
        return samples
    entry = find_entry(model, signature)
    try:
        watcher = _Watcher(model, entry)
    except MemoryError:
        raise
    except Error:  # only another runtime can run this model
        return samples
    for sample in samples:
        if watcher.constant:
            watcher.wakes_a_tensor(sample)
    is_scalable = [tensor.dtype.kind in "fiu" and Role(tensor).is_quantity for tensor in entry.inputs]
    for gain in _GAINS if any(is_scalable) else ():
        for sample in samples[:_SAMPLES_PER_GAIN] if watcher.constant else ():
            scaled = [
                _scaled(value, tensor, gain) if scalable else value
                for value, tensor, scalable in zip(sample, entry.inputs, is_scalable, strict=True)
            ]
            if watcher.wakes_a_tensor(scaled):
                samples.append(scaled)
    return samples


def _scaled(value: Array, tensor: Tensor, gain: float) -> Array:
    real = np.asarray(to_real(value, tensor), np.float64) * gain
    if tensor.dtype.kind == "f":
        largest = float(np.finfo(tensor.dtype).max)
        real = np.clip(real, -largest, largest)
    elif not tensor.is_quantized:
        real = np.clip(np.rint(real), *integer_range(tensor))
    return to_stored(np.asarray(real), tensor)


class _Watcher:
    """Runs samples, and tracks which of the activations and outputs have not varied yet."""

    def __init__(self, model: Model, entry: Entry) -> None:
        self._interpreter = Interpreter(model)
        self._key = entry.key
        self._first: dict[Tensor, Array] = {}
        self.constant = {
            tensor
            for tensor in input_dependent(entry)
            if tensor.producer and (tensor.uses or tensor.is_output)
            if tensor.type.startswith("FLOAT") or tensor.is_quantized or (tensor.is_output and tensor.type != "STRING")
        }

    def wakes_a_tensor(self, sample: list[Array]) -> bool:
        """Whether a tensor varied for the first time. A sample that the model cannot take counts for nothing."""
        seen: dict[Tensor, Array] = {}

        def keep(tensor: Tensor, value: Array) -> None:
            stride = (value.size // _ELEMENTS_WATCHED) | 1
            flat = np.abs(value.ravel()) if value.dtype.kind == "c" else value.ravel()
            extremes = [flat.min(), flat.max()] if flat.size else []
            seen[tensor] = np.append(flat[::stride], extremes).astype(np.float64)

        try:
            self._interpreter.trace(sample, keep, self._key, list(self.constant))
        except MemoryError:
            raise
        except Error:
            return False
        woken = {tensor for tensor, values in seen.items() if self._differs(tensor, values)}
        self.constant -= woken
        return bool(woken)

    def _differs(self, tensor: Tensor, values: Array) -> bool:
        is_finite = np.isfinite(values)
        if not is_finite.any():
            return False
        first = self._first.setdefault(tensor, values)
        if first.shape != values.shape:  # another batch or length: only the extremes can be compared
            first, values, is_finite = first[-2:], values[-2:], is_finite[-2:]
        return not np.allclose(values[is_finite], first[is_finite], rtol=_LEAST_VARIATION, atol=0)
