"""Means and variances along axes, spelled with builtin operators."""

import math
import operator
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._core import Error, OpBuilder, Tensor, TensorSpec
from .arrays import Array

Axes = int | Sequence[int] | Array | None

# A runtime may add in float32 from left to right. Past this many terms, one correction no longer mends such a mean.
_LONGEST_PLAIN_SUM = 4096


def normalize_axes(axis: Any, rank: int) -> list[int]:
    """In ascending order, and none negative. None is all of them."""
    if axis is None:
        return list(range(rank))
    try:
        given = list(axis) if np.iterable(axis) else [axis]
        if any(isinstance(item, bool | np.bool_) for item in given):
            raise TypeError
        axes = [operator.index(item) for item in given]
    except TypeError:
        raise Error(f"the axis must be None, an integer or a sequence of integers, not {axis!r}") from None
    for item in axes:
        if not -rank <= item < rank:
            raise Error(f"axis {item} is out of range for a tensor of rank {rank}")
    if len({item % rank for item in axes}) < len(axes):
        raise Error(f"the axes {axes} name one dimension twice")
    return sorted(item % rank for item in axes)


def finite(value: object, what: str) -> float:
    number = value.item() if isinstance(value, np.ndarray) and not value.ndim else value
    if not isinstance(number, Real) or not math.isfinite(number):
        raise Error(f"{what} must be a finite number, not {value!r}")
    return float(number)


def _as_float(builder: OpBuilder, x: Tensor) -> Tensor:
    if x.type == "FLOAT32":
        return x
    if x.is_quantized:
        return builder.op("DEQUANTIZE", x)
    if x.type != "FLOAT16" and x.dtype.kind not in "biu":
        raise Error(f"statistics are computed in FLOAT32, which cannot hold {x.type}")
    return builder.op("CAST", x, like=TensorSpec("FLOAT32"), in_data_type=x.type, out_data_type="FLOAT32")


class Moments:
    """The statistics of one tensor along some axes. What is built and never used is removed with all dead code.

    The mean is subtracted before squaring, since E[x²] - E[x]² cancels when the mean is large. It is subtracted in two
    parts, an estimate and that estimate's error, since their sum may not fit a float32.
    """

    def __init__(self, builder: OpBuilder, x: Tensor, axis: Axes) -> None:
        if not x.is_ranked:
            raise Error(f"the rank of {x!r} is unknown, so it has no axes to reduce")
        self._builder = builder
        self.axes = normalize_axes(axis, len(x.shape))
        self._axes = builder.constant(self.axes, "int32")
        op, x = builder.op, _as_float(builder, x)
        sizes = [x.shape[axis] for axis in self.axes]
        self._count: Tensor | int = math.prod(sizes)
        if -1 in sizes:
            dims = op("GATHER", op("SHAPE", x, out_type="INT32"), self._axes)
            self._count = op("REDUCE_PROD", _as_float(builder, dims), [0])
        if isinstance(self._count, int) and self._count <= _LONGEST_PLAIN_SUM:
            self._estimate = self._average(x)
        else:
            pivot = self._reduce("REDUCE_MAX", x, True)  # exact, and as near to the mean as the data is
            self._estimate = op("ADD", pivot, self._average(op("SUB", x, pivot)))
        nearly_centred = op("SUB", x, self._estimate)
        self._error = self._average(nearly_centred)
        self.centred = op("SUB", nearly_centred, self._error)

    def mean(self, keepdims: bool) -> Tensor:
        mean = self._builder.op("ADD", self._estimate, self._error)
        return mean if keepdims or not self.axes else self._builder.op("SQUEEZE", mean, squeeze_dims=self.axes)

    def variance(self, correction: float, keepdims: bool) -> Tensor:
        squares = self._builder.op("MUL", self.centred, self.centred)
        return self._average(squares, keepdims, finite(correction, "the correction"))

    def _reduce(self, code: str, x: Tensor, keepdims: bool) -> Tensor:
        return self._builder.op(code, x, self._axes, keep_dims=bool(keepdims)) if self.axes else x

    def _average(self, x: Tensor, keepdims: bool = True, correction: float = 0.0) -> Tensor:
        """As in NumPy, the divisor is never negative, and the average of nothing is NaN."""
        op = self._builder.op
        divisor: Tensor | float
        if isinstance(self._count, Tensor):
            divisor = op("MAXIMUM", op("SUB", self._count, correction), 0.0) if correction else self._count
        elif self._count and not correction:
            return self._reduce("MEAN", x, keepdims)
        else:
            divisor = max(self._count - correction, 0.0)
        return op("DIV", self._reduce("SUM", x, keepdims), divisor)
