"""Samples for each signature, with streaming state carried from each run to the next."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import chain
from typing import Any

import numpy as np

from .._core import Error, Model, Signature, Tensor, suggestion
from .._model.arrays import Array, to_stored
from .._model.entries import Entry, all_entries
from .._run.clips import Clips, clip_entry
from .._run.interpreter import Interpreter
from .._run.samples import Samples, iterate_samples
from .._support.progress import Progress
from .._support.replay import Replay
from .._support.wording import quoted

CalibrationSamples = Samples | Mapping[str, Samples]
State = Mapping[str, str]
Links = dict[str, tuple[int, int]]
"""For each state, by the name given for its input: the positions of that input and of its output."""

_Item = tuple[str | None, list[Array | None]]
_MAXIMUM_FIRST_SAMPLES = 100
_MAXIMUM_FIRST_BYTES = 32 << 20


def _position(name: str, names: list[str], tensors: list[Tensor]) -> int | None:
    for known in (names, [tensor.name for tensor in tensors]):
        if name in known:
            return known.index(name)
    return None


def find_links(model: Model, state: State) -> dict[str | None, Links]:
    """By signature. A state belongs to every signature that has both of its names."""
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for pair in state.items() for name in pair):
        raise Error("state is a dict from the name of an input to the name of the output that feeds it")
    entries = all_entries(model)
    links: dict[str | None, Links] = {entry.key: {} for entry in entries}
    for source, result in state.items():
        for entry in entries:
            at = _position(source, entry.input_names, entry.inputs)
            back = _position(result, entry.output_names, entry.outputs)
            if at is not None and back is not None:
                _check_fit(entry.inputs[at], entry.outputs[back], source, result)
                links[entry.key][source] = (at, back)
        if not any(source in found for found in links.values()):
            inputs = [name for entry in entries for name in entry.input_names]
            outputs = [name for entry in entries for name in entry.output_names]
            side, name, names = ("output", result, outputs) if source in inputs else ("input", source, inputs)
            hint = suggestion(name, names) or f"; the {side}s are {', '.join(map(quoted, names))}"
            raise Error(f"the state {quoted(source)} -> {quoted(result)} has no {side} {quoted(name)}{hint}")
    return links


def _check_fit(source: Tensor, result: Tensor, source_name: str, result_name: str) -> None:
    sizes = [int(np.prod(t.shape)) for t in (source, result) if t.is_ranked and -1 not in t.shape]
    if source.type != result.type or len(set(sizes)) > 1:
        raise Error(
            f"the output {quoted(result_name)}, {result}, cannot feed the input {quoted(source_name)}, {source}"
        )


class Feed:
    """Reads `samples` once. With `keep` it stores them in a file, so that they can be run again.

    The samples of a streaming model are clips.
    """

    def __init__(self, model: Model, samples: CalibrationSamples, state: State, keep: bool = False) -> None:
        self.first_samples: dict[str | None, list[list[Array]]] = {}
        """By signature, the first samples that were run, with the states that they were given."""
        self._first_bytes = 0
        self._varying: set[tuple[str | None, int]] = set()
        self._clips = Clips.of(model)
        self._entries = {entry.key: clip_entry(model, entry.key) for entry in all_entries(model)}
        self._links = find_links(model, state)
        self._reduced = {key: self._without_state(entry) for key, entry in self._entries.items()}
        self._model = model
        self._items: Iterable[_Item] = Replay(self._read(samples)) if keep else self._read(samples)
        self._total = len(samples) if isinstance(samples, Sized) and not isinstance(samples, str | Mapping) else None

    @property
    def constant_inputs(self) -> list[str]:
        """The names of the float inputs that no sample changed. One sample counts only if it is all one value."""
        return [
            name
            for key, samples in self.first_samples.items()
            for at, (name, values) in enumerate(zip(self._entries[key].input_names, samples[0], strict=True))
            if (key, at) not in self._varying and values.dtype.kind == "f" and values.size
            if len(samples) > 1 or values.min() == values.max()
        ]

    def run(self, interpreter: Interpreter, observer: Callable[[Tensor, Array], None], label: str) -> int:
        """Returns the number of samples. A state starts as the first sample gives it, or else as zeros."""
        carried: dict[str, Array] = {}
        self.first_samples.clear()
        self._first_bytes = 0
        with Progress(label, self._total) as bar:
            for key, given in self._items:
                entry, sample = self._entries[key], list(given)
                for name, (at, _) in self._links[key].items():
                    sample[at] = _state_value(carried.get(name), sample[at], entry.inputs[at], entry, sample)
                arrays = [array for array in sample if array is not None]
                for name, array in zip(entry.input_names, arrays, strict=True):
                    if array.dtype.kind == "f" and not np.isfinite(array).all():
                        raise Error(f"sample {bar.done}: the input {quoted(name)} holds NaN or infinity")
                try:
                    outputs = self._trace(interpreter, observer, key, arrays)
                except Error as error:
                    raise Error(f"sample {bar.done}: {error}") from None
                carried.update({name: outputs[back] for name, (_, back) in self._links[key].items()})
                self._remember(key, arrays)
                bar.advance()
            if not bar.done:
                raise Error("there are no samples")
            return bar.done

    def _trace(
        self, interpreter: Interpreter, observer: Callable[[Tensor, Array], None], key: str | None, sample: list[Array]
    ) -> list[Array]:
        if self._clips is None:
            return interpreter.trace(sample, observer, key)
        deque(self._clips.feed(lambda frames: interpreter.trace(frames, observer, key), sample), maxlen=0)
        return []

    def _remember(self, key: str | None, sample: list[Array]) -> None:
        first = self.first_samples.setdefault(key, [])
        if len(first) < 2 or (len(first) < _MAXIMUM_FIRST_SAMPLES and self._first_bytes < _MAXIMUM_FIRST_BYTES):
            first.append([array.copy() for array in sample])
            self._first_bytes += sum(array.nbytes for array in sample)
        for at, array in enumerate(sample):
            if (key, at) not in self._varying and not np.array_equal(array, first[0][at]):
                self._varying.add((key, at))

    def _without_state(self, entry: Entry) -> Model:
        """A model with the entry's other inputs, against which samples that leave out the state are read."""
        model = Model()
        taken = {at for at, _ in self._links[entry.key].values()}
        builder = model.main.builder()
        ports = {
            name: builder.input(tensor.name, tensor.shape, tensor.type)
            for at, (name, tensor) in enumerate(zip(entry.input_names, entry.inputs, strict=True))
            if taken and at not in taken
        }
        model.signatures = [Signature("reduced", model.main, ports, {})]
        return model

    def _read(self, samples: CalibrationSamples) -> Iterator[_Item]:
        first = next(iter(self._entries.values()))
        if isinstance(samples, Mapping) and samples and samples.keys() <= self._entries.keys() - set(first.input_names):
            for key, source in samples.items():
                yield from self._read_source(source, key)
        else:
            yield from self._read_source(samples, first.key)

    def _read_source(self, source: Samples, key: str | None) -> Iterator[_Item]:
        if isinstance(source, str | os.PathLike | np.ndarray | Mapping) or not isinstance(source, Iterable):
            yield from self._read_whole(source, key)
            return
        for index, item in enumerate(source):
            pair: Any = item
            is_keyed = isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str)
            own_key, sample = pair if is_keyed and pair[0] in self._entries else (key, pair)
            try:
                yield from self._read_whole([sample], own_key)
            except Error as error:
                raise Error(f"sample {index}: {str(error).removeprefix('sample 0: ')}") from None

    def _read_whole(self, source: Samples, key: str | None) -> Iterator[_Item]:
        """`source` can be read twice: with the state, and failing that without."""
        taken = {at for at, _ in self._links[key].values()}
        samples = self._clips.load(source) if self._clips else iterate_samples(source, self._model, key)
        try:
            first = next(samples)
        except Error:
            if not taken:
                raise
            positions = range(len(self._entries[key].inputs))
            for rest in iterate_samples(source, self._reduced[key]):
                yield key, [None if at in taken else rest.pop(0) for at in positions]
        else:
            for sample in chain([first], samples):
                yield key, list(sample)


def _state_value(
    carried: Array | None, given: Array | None, tensor: Tensor, entry: Entry, sample: list[Array | None]
) -> Array:
    if carried is not None:
        return carried.reshape(tensor.shape) if tensor.is_ranked and tensor.shape.count(-1) <= 1 else carried
    if given is not None:
        return given
    pairs = zip(sample, entry.inputs, strict=True)
    batch = next((len(array) for array, other in pairs if array is not None and other.shape[:1] == (-1,)), 1)
    return to_stored(np.zeros([batch if size < 0 else size for size in tensor.shape]), tensor)
