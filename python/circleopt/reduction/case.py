"""A model with its samples: what the reducer makes smaller."""

import os
import re
from dataclasses import dataclass

from .._core import Error, Model, Subgraph, Tensor
from .._model.arrays import Array
from .._model.entries import find_entry
from .._run.array_files import save_arrays


@dataclass(frozen=True)
class Case:
    model: Model
    samples: list[list[Array]]
    has_stand_ins: bool = False
    """Some values were made up, as the interpreter could not compute them."""

    @property
    def size(self) -> tuple[int, int, int]:
        return len(self.model.operators), len(self.model.outputs), len(self.model.inputs)


def is_array(tensor: Tensor) -> bool:
    """Whether a caller can give or take its value, as none can a variable's handle or a tensor list."""
    try:
        return tensor.dtype is not None
    except Error:
        return False


def twins(original: Subgraph, copy: Subgraph) -> dict[Tensor, Tensor]:
    """The tensors of a fresh copy, by those of the original."""
    return dict(zip(original.tensors, copy.tensors, strict=True))


def save_samples(path: str | os.PathLike[str], samples: list[list[Array]]) -> None:
    """One file that `load_samples` reads back: in2_0 is the first input of the third sample."""
    save_arrays(path, [[(f"in{n}_{i}", array) for n, sample in enumerate(samples) for i, array in enumerate(sample)]])


def save_sample(path: str | os.PathLike[str], model: Model, sample: list[Array]) -> None:
    """The arrays in order: under the inputs' names if all can be keys of an archive, or else as arr_0, arr_1..."""
    names = find_entry(model).input_names
    if len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w:;.-]{0,99}", name) for name in names):
        names = [f"arr_{index}" for index in range(len(names))]
    save_arrays(path, [zip(names, sample, strict=True)])
