"""What a comparison says of the task: whether both models choose the same class, and how often it is the right one."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._core import Error, Tensor, read_contents
from .._model.arrays import Array
from .._run.array_files import SUFFIXES, StoredArray, open_arrays
from .._support.text import decode_text
from .._support.wording import plural, quoted, quoted_path

Labels = str | os.PathLike[str] | ArrayLike | Iterable[int]

_LABEL_KEYS = ("labels", "label", "y")


def holds_scores(tensor: Tensor, value: Array) -> bool:
    """Whether an output can be read as class scores along its last axis."""
    if not (tensor.dtype.kind == "f" or tensor.is_quantized) or value.ndim == 0 or value.shape[-1] < 2:
        return False
    while (op := tensor.producer) and op.code in ("DEQUANTIZE", "QUANTIZE", "RESHAPE") and op.inputs[0]:
        tensor = op.inputs[0]
    has_one_row_per_item = all(size == 1 for size in value.shape[1:-1])
    return has_one_row_per_item or (op is not None and op.code in ("SOFTMAX", "LOG_SOFTMAX"))


def count_agreement(want: Array, got: Array) -> tuple[int, int]:
    """The rows in which one class is at the top in both, and all rows. Quantized scores often tie at the top."""
    shared = (want == want.max(axis=-1, keepdims=True)) & (got == got.max(axis=-1, keepdims=True))
    # Scores that are all equal choose nothing: they agree only with others that are all equal too.
    is_flat = [side.min(axis=-1) == side.max(axis=-1) for side in (want, got)]
    agrees = shared.any(axis=-1) & (is_flat[0] == is_flat[1])
    return int(np.count_nonzero(agrees)), agrees.size


def predictions(value: Array) -> Array:
    """The class of each row: integers are classes already, and a single score is the probability of class 1."""
    if value.dtype.kind in "biu":
        return value.ravel().astype(np.int64)
    if value.ndim == 0 or value.shape[-1] == 1:
        return (value.ravel() > 0.5).astype(np.int64)
    return np.asarray(value.argmax(axis=-1)).ravel()


def load_labels(source: Labels) -> Array:
    """Class numbers or one-hot rows, from an array, a .npy, .npz or HDF5 file, or a text file with a number a line."""
    place = quoted_path(source) if isinstance(source, str | os.PathLike) else "the labels"
    try:
        if isinstance(source, str | os.PathLike):
            labels = _read_labels(Path(source))
        else:
            labels = np.asarray(list(source) if isinstance(source, Iterable) else source)
        if labels.dtype.kind not in "biuf" or not ((labels >= 0) & (labels == np.floor(labels))).all():
            raise ValueError("a label must be the number of a class, from 0")
    except ValueError as error:
        raise Error(f"{place}: {error}") from None
    return labels


def _read_labels(path: Path) -> Array:
    if path.suffix.lower() not in SUFFIXES:
        return _parse_labels(decode_text(read_contents(path), str(path)))
    with ExitStack() as files:
        held = open_arrays(path, files)
        if isinstance(held, dict):
            keys = list(held) if len(held) == 1 else [key for key in _LABEL_KEYS if key in held]
            held = held[keys[0]] if keys else held
        if not isinstance(held, StoredArray):
            raise ValueError(f"it must hold one array, or one named {' or '.join(map(quoted, _LABEL_KEYS))}")
        return held.read()


def _parse_labels(text: str) -> Array:
    labels = []
    for number, line in enumerate(text.removesuffix("\x1a").splitlines(), 1):
        if word := line.partition("#")[0].strip().strip('"'):
            try:
                labels.append(float(word))
            except ValueError:
                if number == 1 and not any(map(str.isdigit, word)):  # the heading of a spreadsheet's column
                    continue
                raise ValueError(f"line {number} is {quoted(word[:40])}, not one class number") from None
    return np.array(labels)


def accuracy(predicted: list[Array], labels: Array, class_count: int | None) -> float:
    """The share of rows that were given their label. `class_count` is known if the output holds scores."""
    chosen = np.concatenate(predicted)
    if labels.size != chosen.size and labels.ndim > 1 and labels.size == chosen.size * labels.shape[-1]:
        labels = labels.argmax(axis=-1)
    if labels.size != chosen.size:
        raise Error(f"there are {plural(labels.size, 'label')} for {plural(chosen.size, 'prediction')}")
    if class_count is not None and labels.max(initial=0) >= class_count:
        raise Error(f"a label is {labels.max():.0f}, but the model's classes are 0 to {class_count - 1}")
    return float(np.mean(chosen == labels.ravel()))
