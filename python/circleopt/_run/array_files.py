"""Arrays in .npy, .npz and HDF5 files, read a few rows at a time so that a large stack is never held whole."""

import io
import math
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._core import Error, write_contents
from .._model.arrays import Array
from .._support.wording import quoted_path

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")

_NPY_MAGIC = b"\x93NUMPY"
_HDF5_MAGIC = b"\x89HDF"
_LONGEST_KEY = 200


class StoredArray:
    """An array in an open file."""

    shape: tuple[int, ...]
    holds_objects = False

    def read(self, rows: slice | None = None) -> Array:
        """The whole array, or a range of its first dimension."""
        raise NotImplementedError


class Records:
    """The layout of ONE's calibration data: the dataset `value/SAMPLE/INPUT`, with both numbered from 0."""

    def __init__(self, group: Any, path: Path) -> None:
        self._group = group
        self._path = path
        self.is_raw = "rawData" in group.attrs
        """Each dataset holds the bytes of an input, without its type and shape."""

    def __iter__(self) -> Iterator[list[StoredArray]]:
        for number in range(len(self._group)):
            with _reading(self._path):
                record = self._group[str(number)]
                arrays: list[StoredArray] = [_Dataset(record[str(at)], self._path) for at in range(len(record))]
            yield arrays


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, Error):
        raise
    except Exception as error:  # whatever the parsers of NumPy, zipfile, zlib and h5py raise
        reason = getattr(error, "strerror", None) or error
        raise Error(f"cannot read {quoted_path(path)}: {reason}") from None


class _Npy(StoredArray):
    def __init__(self, file: IO[bytes], size: int, path: Path) -> None:
        self._file = file
        self._path = path
        is_version_1 = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
        self.shape, self._is_fortran, self._dtype = read_header(file)
        self._start = file.tell()
        self._whole: Array | None = None
        self.holds_objects = self._dtype.hasobject
        if not self.holds_objects and self._start + math.prod(self.shape) * self._dtype.itemsize > size:
            raise ValueError("it is cut short")

    def read(self, rows: slice | None = None) -> Array:
        if rows is None:
            return self._elements(0, self.shape)
        if self._is_fortran:  # a row's elements are spread over the file
            if self._whole is None:
                self._whole = self.read()
            return self._whole[rows]
        return self._elements(rows.start * math.prod(self.shape[1:]), (rows.stop - rows.start, *self.shape[1:]))

    def _elements(self, first: int, shape: tuple[int, ...]) -> Array:
        with _reading(self._path):
            self._file.seek(self._start + first * self._dtype.itemsize)
            data = self._file.read(math.prod(shape) * self._dtype.itemsize)
            return np.frombuffer(data, self._dtype).reshape(shape, order="F" if self._is_fortran else "C")


class _Dataset(StoredArray):
    def __init__(self, dataset: Any, path: Path) -> None:
        self._dataset = dataset
        self._path = path
        self.shape = tuple(dataset.shape)

    def read(self, rows: slice | None = None) -> Array:
        with _reading(self._path):
            return np.asarray(self._dataset[() if rows is None else rows])


def open_arrays(path: Path, files: ExitStack) -> StoredArray | dict[str, StoredArray] | Records:
    """What a file holds, judged by its contents and not its name. It can be read until `files` is closed."""
    with _reading(path):
        file = files.enter_context(path.open("rb"))
        magic = file.peek(len(_NPY_MAGIC))
        if magic.startswith(_NPY_MAGIC):
            return _Npy(file, path.stat().st_size, path)
        if magic.startswith(b"PK"):
            archive = files.enter_context(zipfile.ZipFile(file))
            return {
                member.filename.removesuffix(".npy"): _Npy(
                    files.enter_context(archive.open(member)), member.file_size, path
                )
                for member in archive.infolist()
                if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX/")
            }
        if magic.startswith(_HDF5_MAGIC):
            return _open_hdf5(path, files)
        raise ValueError("it is not a .npy or .npz file, nor an HDF5 file")


def _open_hdf5(path: Path, files: ExitStack) -> dict[str, StoredArray] | Records:
    try:
        import h5py
    except ImportError:
        raise Error(f"reading {quoted_path(path)} needs h5py: pip install 'circleopt[hdf5]'") from None
    root = files.enter_context(h5py.File(path, "r"))
    if isinstance(root.get("value"), h5py.Group):
        return Records(root["value"], path)
    return {name: _Dataset(item, path) for name, item in root.items() if isinstance(item, h5py.Dataset)}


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
