"""Samples as people keep them, turned into the lists that `Interpreter.run` takes."""

import io
import os
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from .._core import Error, Model, Tensor, write_contents
from .._model.arrays import Array, to_stored
from .._model.entries import Entry, find_entry
from .._support.wording import quoted
from .interpreter import Sample

Samples = str | os.PathLike[str] | Iterable[Sample] | Mapping[str, Array]

_SUFFIXES = (".npy", ".npz")
_LONGEST_KEY = 200
_RECORDED_INPUT = re.compile(r"in(\d+)_(\d+)")  # sample, position


def load_samples(source: Samples, model: Model, signature: str | None = None) -> list[list[Array]]:
    """Every sample in `source`, as arrays of the model's types and shapes, in the subgraph's order.

    `source` is a .npy or .npz file, a folder of them, or any iterable of samples. Arrays are matched to inputs by name,
    or else by position. One may lack the batch dimension, or be a stack of samples.
    """
    return list(iterate_samples(source, model, signature))


def iterate_samples(source: Samples, model: Model, signature: str | None = None) -> Iterator[list[Array]]:
    """Like `load_samples`, holding one file at a time."""
    entry = find_entry(model, signature)
    count = 0
    for place, given in _groups(source, entry):
        try:
            samples = _unstack(_in_order(given, entry), entry)
        except Error as error:
            raise Error(f"{place}: {error}") from None
        count += len(samples)
        yield from samples
    if not count:
        is_path = isinstance(source, str | os.PathLike)
        raise Error(f"{quoted(str(source))} holds no samples" if is_path else "there are no samples")


def _groups(source: Samples, entry: Entry) -> Iterator[tuple[str, object]]:
    """What may each be a sample or a stack of them, and where it came from."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        yield from _folder(path, entry) if path.is_dir() else _file(path, entry)
    elif isinstance(source, np.ndarray | Mapping):
        yield "the samples", source
    elif isinstance(source, Iterable):
        yield from ((f"sample {index}", sample) for index, sample in enumerate(source))
    else:
        raise Error(f"samples are a path or an iterable, not {type(source).__name__}")


def _natural_order(path: Path) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", path.name))]


def _folder(folder: Path, entry: Entry, is_top: bool = True) -> Iterator[tuple[str, object]]:
    try:
        paths = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=_natural_order)
    except OSError as error:
        raise Error(f"cannot read {quoted(str(folder))}: {error.strerror}") from None
    loose = [path for path in paths if path.suffix.lower() == ".npy"] if len(entry.inputs) > 1 else []
    if loose:  # a file for each input
        yield quoted(str(folder)), {path.stem: _read(path) for path in loose}
    for path in paths:
        if path.is_dir() and is_top:
            yield from _folder(path, entry, is_top=False)
        elif path.suffix.lower() not in _SUFFIXES:
            warnings.warn(f"{quoted(str(path))} is not a .npy or .npz file, and is left out", stacklevel=2)
        elif path not in loose:
            yield from _file(path, entry)


def _file(path: Path, entry: Entry) -> Iterator[tuple[str, object]]:
    place, held = quoted(str(path)), _read(path)
    if not isinstance(held, dict) or any(_position(key, entry) is not None for key in held):
        yield place, held
    elif recorded := sorted((int(m[1]), int(m[2]), key) for key in held if (m := _RECORDED_INPUT.fullmatch(key))):
        for number in dict.fromkeys(sample for sample, _, _ in recorded):
            yield f"{place}, sample {number}", [held[key] for sample, _, key in recorded if sample == number]
    elif len(entry.inputs) == 1:
        yield from ((f"{place}, array {quoted(key)}", array) for key, array in held.items())
    else:
        yield place, held


def _read(path: Path) -> Array | dict[str, Array]:
    try:
        with path.open("rb") as file:
            if not file.peek(6).startswith((b"\x93NUMPY", b"PK")):
                raise ValueError("it is not a .npy or .npz file")
            held = np.load(file, allow_pickle=False)
            return held if isinstance(held, np.ndarray) else {key: held[key] for key in held.files}
    except OSError as error:
        reason = error.strerror or str(error)
    except Exception as error:  # NumPy passes on whatever its parser, zipfile and zlib raise
        reason = "it holds Python objects, which are never unpickled" if "pickle" in str(error) else str(error)
    raise Error(f"cannot read {quoted(str(path))}: {reason}")


def _position(key: str, entry: Entry) -> int | None:
    for names in (entry.input_names, [tensor.name for tensor in entry.inputs]):
        if key in names:
            return names.index(key)
    return None


def _in_order(given: object, entry: Entry) -> list[object]:
    needed = ", ".join(map(quoted, entry.input_names)) or "none"
    if isinstance(given, Mapping):
        named = {_position(key, entry): value for key, value in given.items()}
        if named.keys() - {None}:
            for position, name in enumerate(entry.input_names):
                if position not in named:
                    raise Error(f"input {quoted(name)} is missing; the model takes {needed}")
            return [named[position] for position in range(len(entry.inputs))]
        given = list(given.values())
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    if len(arrays) != len(entry.inputs):
        raise Error(f"it holds {len(arrays)} array{'s' * (len(arrays) != 1)}, but the model's inputs are {needed}")
    return arrays


def _unstack(arrays: list[object], entry: Entry) -> list[list[Array]]:
    columns = []
    for given, tensor in zip(arrays, entry.inputs, strict=True):
        try:
            array = np.asarray(given, object if tensor.type == "STRING" else None)
        except ValueError as error:
            raise Error(f"{quoted(tensor.name)} is not an array: {error}") from None
        columns.append([to_stored(part, tensor) for part in _parts(array, tensor)])
    if len({len(column) for column in columns}) > 1:
        counts = (f"{len(column)} for {quoted(name)}" for column, name in zip(columns, entry.input_names, strict=True))
        raise Error(f"the arrays hold different numbers of samples: {', '.join(counts)}")
    return [list(sample) for sample in zip(*columns, strict=True)] if columns else [[]]


def shape_fits(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    return len(shape) == len(declared) and all(want in (-1, size) for size, want in zip(shape, declared, strict=True))


def _parts(array: Array, tensor: Tensor) -> list[Array]:
    """The samples in one array."""
    shape, declared = array.shape, tensor.shape
    if not tensor.is_ranked or shape_fits(shape, declared):
        return [array]
    if shape and shape_fits(shape[1:], declared):
        return [array[index, ...] for index in range(shape[0])]
    if declared and declared[0] in (1, -1) and shape_fits(shape, declared[1:]):
        return [array[np.newaxis]]
    if shape and declared and declared[0] > 0 and shape_fits(shape[1:], declared[1:]):
        batch = declared[0]
        if shape[0] % batch:
            raise Error(f"{quoted(tensor.name)} takes batches of {batch}, which {shape[0]} samples do not fill")
        return [array[start : start + batch] for start in range(0, shape[0], batch)]
    raise Error(
        f"{quoted(tensor.name)} is {tensor}, and an array of shape {list(shape)} is neither that nor a stack of it"
    )


def save_arrays(path: str | os.PathLike[str], groups: Sequence[Iterable[tuple[str, Array]]]) -> None:
    """Writes named arrays to a .npz file, atomically. The keys are NAME, or N/NAME if there are several groups.

    The keys become file names when the archive is unpacked, so they keep only what is harmless there.
    """
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for number, group in enumerate(groups):
            taken: set[str] = set()
            for name, array in group:
                key = re.sub(r"[^\w:;. -]|^\.", "_", name)[:_LONGEST_KEY] or "_"
                while key in taken:
                    key += "_"
                taken.add(key)
                member = zipfile.ZipInfo(f"{number}/{key}.npy" if len(groups) > 1 else f"{key}.npy")
                with archive.open(member, "w", force_zip64=True) as file:
                    np.save(file, array.astype("S") if array.dtype.kind == "O" else array, allow_pickle=False)
    write_contents(path, content.getvalue())
