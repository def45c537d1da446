"""Turning what users pass into arrays of the type that a tensor has."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Error, Tensor
from .._support.wording import quoted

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


def _scale_and_zero(tensor: Tensor, rank: int) -> tuple[Array, Array] | None:
    """Shaped to broadcast, if the tensor's integers stand for real values."""
    quantization = tensor.quantization
    if quantization is None or not quantization.scale or tensor.dtype.kind not in "iu":
        return None
    scale = np.array(quantization.scale, np.float64)
    zero = np.resize(np.array(quantization.zero_point or [0], np.float64), scale.shape)
    if scale.size == 1:
        return (scale.reshape(()), zero.reshape(())) if scale[0] > 0 else None
    if not 0 <= quantization.axis < rank or tensor.shape[quantization.axis : quantization.axis + 1] != scale.shape:
        return None
    shape = [-1 if axis == quantization.axis else 1 for axis in range(rank)]
    return scale.reshape(shape), zero.reshape(shape)


def to_real(array: Array, tensor: Tensor) -> Array:
    """The values that a tensor's elements stand for: `array` itself, unless the tensor is quantized."""
    parameters = _scale_and_zero(tensor, array.ndim) if array.dtype.kind in "iu" else None
    return array if parameters is None else np.asarray((array - parameters[1]) * parameters[0])


def to_stored(array: Array, tensor: Tensor) -> Array:
    """`array` in the tensor's type. Floats for a quantized tensor are real values: they are rounded and clipped."""
    parameters = _scale_and_zero(tensor, array.ndim) if array.dtype.kind == "f" else None
    if parameters is not None:
        with np.errstate(all="ignore"):
            array = np.asarray(np.clip(np.rint(array / parameters[0]) + parameters[1], *integer_range(tensor)))
    return convert(array, tensor.dtype, tensor.type, quoted(tensor.name))


def integer_range(tensor: Tensor) -> tuple[int, int]:
    return _NIBBLE_RANGES.get(tensor.type) or (np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)


def constant_dtype(given: object) -> np.dtype[Any]:
    """The type of a constant that is given none: float32 for all reals but float16, and int32 for Python's integers."""
    try:
        dtype: np.dtype[Any] = np.asarray(given).dtype
    except ValueError as error:
        raise Error(f"a constant must be an array: {error}") from None
    if dtype.kind == "f" and dtype.itemsize > 4:
        return np.dtype(np.int32 if isinstance(given, list | tuple) and not given else np.float32)
    if dtype.kind == "i" and not isinstance(given, np.ndarray | np.generic):
        return np.dtype(np.int32)
    return dtype
