"""Turning what users pass into arrays of the type that a tensor has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._core import Error

Array = NDArray[Any]

_NIBBLE_RANGES = {"INT4": (-8, 7), "UINT4": (0, 15)}


def convert(given: object, dtype: np.dtype[Any], type_name: str, name: str) -> Array:
    """`given` as a dense, aligned array of `dtype`. Floats may be rounded; any other loss is an Error."""
    try:
        array = np.asarray(given, dtype=object if dtype.kind == "O" else None)
    except (ValueError, TypeError) as error:
        raise Error(f"{name} is not an array: {error}") from None
    if dtype.kind == "O":
        return _strings(array, name)
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        held = type(given).__name__ if array.dtype.kind == "O" and not array.ndim else array.dtype
        raise Error(f"{name} takes {type_name}, but was given {held}")
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C")
    if dtype.kind in "fc":
        lost = np.isfinite(array) & ~np.isfinite(converted)
    else:
        lost = converted != array
        if type_name in _NIBBLE_RANGES:
            low, high = _NIBBLE_RANGES[type_name]
            lost |= (converted < low) | (converted > high)
    if lost.any():
        raise Error(f"{name} takes {type_name}, which cannot hold the {array.dtype} value {array[lost].flat[0]}")
    return converted


def _strings(array: Array, name: str) -> Array:
    encoded = np.empty(array.size, object)
    for index, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise Error(f"{name} takes STRING, but was given {type(item).__name__}")
        encoded[index] = item.encode(errors="surrogateescape") if isinstance(item, str) else bytes(item)
    return encoded.reshape(array.shape)
