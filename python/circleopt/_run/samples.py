"""Samples as people keep them, turned into the lists that `Interpreter.run` takes."""

import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from .._core import Error, Model, Tensor
from .._model.arrays import Array, to_stored
from .._model.entries import Entry, find_entry
from .._support.wording import plural, quoted, quoted_path
from .array_files import SUFFIXES, Records, StoredArray, open_arrays
from .interpreter import Sample

Samples = str | os.PathLike[str] | Iterable[Sample] | Mapping[str, Array]

_RECORDED_INPUT = re.compile(r"in(\d+)_(\d+)")  # sample, position


def load_samples(source: Samples, model: Model, signature: str | None = None) -> list[list[Array]]:
    """Every sample in `source`, as arrays of the model's types and shapes, in the subgraph's order.

    `source` is a .npy, .npz or HDF5 file, a folder of them, or any iterable of samples. Arrays are matched to inputs by
    name, or else by position. An array may lack the batch dimension, or be a stack of samples.
    """
    return list(iterate_samples(source, model, signature))


def iterate_samples(source: Samples, model: Model, signature: str | None = None) -> Iterator[list[Array]]:
    """Like `load_samples`, but holds one sample at a time."""
    is_empty = True
    for place, stacks in _Reader(find_entry(model, signature)).stacks(source):
        for index in range(stacks[0].count if stacks else 1):
            is_empty = False
            try:
                sample = [stack.sample(index) for stack in stacks]
            except MemoryError:
                raise
            except Error as error:
                raise Error(f"{place}: {error}") from None
            yield sample
    if is_empty:
        is_path = isinstance(source, str | os.PathLike)
        raise Error(f"{quoted_path(source)} holds no samples" if is_path else "there are no samples")


def count_samples(source: Samples, model: Model, signature: str | None = None) -> int | None:
    """How many samples there are, from the files' headers alone. None if counting would use the samples up."""
    if not isinstance(source, str | os.PathLike | Sequence | Mapping | np.ndarray):
        return None
    reader = _Reader(find_entry(model, signature), is_quiet=True)
    return sum(stacks[0].count if stacks else 1 for _, stacks in reader.stacks(source))


def shape_fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(shape) == len(declared) and all(want in (-1, size) for size, want in zip(shape, declared, strict=True))


class _Stack:
    """The samples that one array holds for one input."""

    def __init__(self, given: object, tensor: Tensor) -> None:
        try:
            dtype = object if tensor.type == "STRING" else None
            self._array = given if isinstance(given, StoredArray) else np.asarray(given, dtype)
        except ValueError as error:
            raise Error(f"{quoted(tensor.name)} is not an array: {error}") from None
        if isinstance(given, StoredArray) and given.holds_objects:
            raise Error("it holds Python objects, which are never unpickled")
        self._tensor = tensor
        self._rows, self._shape = _layout(self._array.shape, tensor)
        self.count = 1 if self._rows is None else self._array.shape[0] // self._rows

    def sample(self, index: int) -> Array:
        rows = None if self._rows is None else slice(index * self._rows, (index + 1) * self._rows)
        if isinstance(self._array, StoredArray):
            part = self._array.read(rows)
        else:
            part = self._array if rows is None else self._array[rows]
        return to_stored(part.reshape(self._shape), self._tensor)


def _layout(shape: tuple[int, ...], tensor: Tensor) -> tuple[int | None, tuple[int, ...]]:
    """How many rows of an array make one sample (None if the array is one sample), and the shape of a sample."""
    declared = tensor.shape
    if not tensor.is_ranked or shape_fits(shape, declared):
        return None, shape
    if shape and shape_fits(shape[1:], declared):
        return 1, shape[1:]
    if declared and declared[0] in (1, -1) and shape_fits(shape, declared[1:]):
        return None, (1, *shape)
    if shape and declared and declared[0] > 0 and shape_fits(shape[1:], declared[1:]):
        batch = declared[0]
        if shape[0] % batch:
            raise Error(f"{quoted(tensor.name)} takes batches of {batch}, which {shape[0]} samples do not fill")
        return batch, (batch, *shape[1:])
    raise Error(
        f"{quoted(tensor.name)} is {tensor}, and an array of shape {list(shape)} is neither that nor a stack of it"
    )


def _natural_order(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]


def _from_raw(stored: StoredArray, tensor: Tensor) -> Array:
    data = stored.read().tobytes()
    needed = math.prod(tensor.default_shape) * tensor.dtype.itemsize
    if len(data) != needed or tensor.type == "STRING":
        raise Error(f"{quoted(tensor.name)} is {tensor}, which takes {needed:,} bytes, not {len(data):,}")
    return np.frombuffer(data, tensor.dtype).reshape(tensor.default_shape)


class _Reader:
    """Finds groups of arrays, one array for each input. A group is one sample, or a stack of them."""

    def __init__(self, entry: Entry, is_quiet: bool = False) -> None:
        self._entry = entry
        self._is_quiet = is_quiet
        self._warned: set[str] = set()

    def stacks(self, source: Samples) -> Iterator[tuple[str, list[_Stack]]]:
        """Each group, and its place for messages. Its files stay open until the next group is asked for."""
        for place, given in self._groups(source):
            try:
                stacks = list(map(_Stack, self._in_order(given), self._entry.inputs))
                if len({stack.count for stack in stacks}) > 1:
                    named = zip(stacks, self._entry.input_names, strict=True)
                    counts = ", ".join(f"{stack.count} for {quoted(name)}" for stack, name in named)
                    raise Error(f"the arrays hold different numbers of samples: {counts}")
            except Error as error:
                raise Error(f"{place}: {error}") from None
            yield place, stacks

    def _warn(self, message: str) -> None:
        if not self._is_quiet and message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, stacklevel=2)

    def _groups(self, source: Samples) -> Iterator[tuple[str, object]]:
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            yield from self._folder(path) if path.is_dir() else self._file(path)
        elif isinstance(source, np.ndarray | Mapping):
            yield "the samples", source
        elif isinstance(source, Iterable):
            yield from ((f"sample {index}", sample) for index, sample in enumerate(source))
        else:
            raise Error(f"samples are a path or an iterable, not {type(source).__name__}")

    def _folder(self, folder: Path, is_top: bool = True) -> Iterator[tuple[str, object]]:
        try:
            paths = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=_natural_order)
        except OSError as error:
            raise Error(f"cannot read {quoted_path(folder)}: {error.strerror}") from None
        one_per_input = [path for path in paths if path.suffix.lower() == ".npy" and len(self._entry.inputs) > 1]
        if one_per_input:
            with ExitStack() as files:
                yield quoted_path(folder), {path.stem: open_arrays(path, files) for path in one_per_input}
        for path in paths:
            if path.is_dir() and is_top:
                yield from self._folder(path, is_top=False)
            elif path.suffix.lower() not in SUFFIXES:
                self._warn(f"{quoted_path(path)} is not a .npy, .npz or HDF5 file, and is left out")
            elif path not in one_per_input:
                yield from self._file(path)

    def _file(self, path: Path) -> Iterator[tuple[str, object]]:
        place = quoted_path(path)
        with ExitStack() as files:
            held = open_arrays(path, files)
            if isinstance(held, Records):
                yield from self._records(held, place)
            elif isinstance(held, StoredArray) or any(self._position(key) is not None for key in held):
                yield place, held
            elif recorded := sorted((int(m[1]), int(m[2]), m[0]) for m in map(_RECORDED_INPUT.fullmatch, held) if m):
                by_sample: dict[int, list[StoredArray]] = {}
                for number, _, key in recorded:
                    by_sample.setdefault(number, []).append(held[key])
                yield from ((f"{place}, sample {number}", arrays) for number, arrays in by_sample.items())
            elif len(self._entry.inputs) == 1:
                yield from ((f"{place}, array {quoted(key)}", array) for key, array in held.items())
            else:
                yield place, held

    def _records(self, records: Records, file: str) -> Iterator[tuple[str, object]]:
        for number, arrays in enumerate(records):
            place = f"{file}, sample {number}"
            if not records.is_raw or len(arrays) != len(self._entry.inputs):
                yield place, arrays
                continue
            try:
                sample = list(map(_from_raw, arrays, self._entry.inputs))
            except Error as error:
                raise Error(f"{place}: {error}") from None
            yield place, sample

    def _position(self, key: str) -> int | None:
        for names in (self._entry.input_names, [tensor.name for tensor in self._entry.inputs]):
            if key in names:
                return names.index(key)
        return None

    def _in_order(self, given: object) -> list[object]:
        names = self._entry.input_names
        needed = ", ".join(map(quoted, names)) or "none"
        if isinstance(given, Mapping):
            by_position = {self._position(key): value for key, value in given.items()}
            if by_position.keys() - {None}:
                for position, name in enumerate(names):
                    if position not in by_position:
                        raise Error(f"input {quoted(name)} is missing; the model takes {needed}")
                return [by_position[position] for position in range(len(names))]
            if len(given) == len(names) > 1:
                pairs = ", ".join(
                    f"{quoted(str(key))} as {quoted(name)}" for key, name in zip(given, names, strict=True)
                )
                self._warn(f"no sample is named after an input, so they are taken by position: {pairs}")
            given = list(given.values())
        arrays = list(given) if isinstance(given, list | tuple) else [given]
        if len(arrays) != len(names):
            raise Error(f"it holds {plural(len(arrays), 'array')}, but the model's inputs are {needed}")
        return arrays
