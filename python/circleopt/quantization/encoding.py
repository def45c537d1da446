"""How real values are stored as integers."""

import math
from typing import NamedTuple

import numpy as np

from .._core import Quantization
from .._model.arrays import Array

# For a tensor that was always zero. Any scale would do that the kernels' fixed-point multipliers can take.
_LEAST_SPAN = 1e-9


class Range(NamedTuple):
    low: float
    high: float

    @staticmethod
    def of(values: Array) -> "Range":
        """NaN makes it unbounded."""
        if not values.size:
            return ZERO
        low, high = float(values.min()), float(values.max())
        return UNBOUNDED if math.isnan(low) else Range(low, high)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(-self.low, self.high)

    def hull(self, other: "Range") -> "Range":
        return Range(min(self.low, other.low), max(self.high, other.high))

    def clipped(self, bounds: "Range") -> "Range":
        return Range(*(min(max(end, bounds.low), bounds.high) for end in self))


ZERO = Range(0.0, 0.0)
UNBOUNDED = Range(-math.inf, math.inf)


class Encoding(NamedTuple):
    """real = scale * (stored - zero_point), for a whole tensor."""

    dtype: str
    scale: float
    zero_point: int = 0

    @staticmethod
    def covering(values: Range, dtype: str, least_scale: float = 0.0, symmetric: bool = False) -> "Encoding":
        """Zero is always exact, as padding needs. 16 bits are always symmetric."""
        low, high = values.hull(ZERO)
        if symmetric or dtype == "int16":
            return Encoding(dtype, _single(max(max(-low, high, _LEAST_SPAN) / np.iinfo(dtype).max, least_scale)))
        scale = _single(max(max(high - low, _LEAST_SPAN) / 255, least_scale))
        spare = 255 - (high - low) / scale if low < 0 else 0
        return Encoding(dtype, scale, min(max(round(spare / 2 - low / scale) - 128, -128), 127))

    @property
    def range(self) -> Range:
        limits = np.iinfo(self.dtype)
        return Range(self.scale * (limits.min - self.zero_point), self.scale * (limits.max - self.zero_point))

    @property
    def quantization(self) -> Quantization:
        return Quantization([self.scale], [self.zero_point])

    def encode(self, values: Array) -> Array:
        limits = np.iinfo(self.dtype)
        stored = np.rint(values.astype(np.float64) / self.scale) + self.zero_point
        return np.asarray(np.clip(stored, limits.min, limits.max), self.dtype)


def _single(value: float) -> float:
    """As the file will hold it."""
    return float(np.float32(value))


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector, shaped to broadcast along one axis."""
    return values.reshape([-1 if index == axis % rank else 1 for index in range(rank)])


def other_axes(axis: int, rank: int) -> tuple[int, ...]:
    return tuple(index for index in range(rank) if index != axis % rank)


def channel_scales(weights: Array, axis: int) -> Array:
    """Symmetric, for [-127, 127]. A channel of zeros takes the finest of the others, which keeps its bias precise."""
    largest = np.abs(weights).max(other_axes(axis, weights.ndim), initial=0)
    is_live = largest > _LEAST_SPAN
    finest = largest[is_live].min() if is_live.any() else _LEAST_SPAN
    return np.asarray(np.where(is_live, largest, finest) / 127, np.float32)


def encode_channels(weights: Array, scales: Array, axis: int) -> Array:
    return np.asarray(np.clip(np.rint(weights / along(scales, axis, weights.ndim)), -127, 127), np.int8)
