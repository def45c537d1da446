"""The scale of each channel of a layer's weights: the finest with which its accumulator cannot overflow."""

import numpy as np

from .._model.arrays import Array
from .encoding import Encoding, channel_scales, other_axes
from .layers import Layer

# Half of an INT32, which leaves room for rounding, for bias correction, and for the bit that rescaling may shift in.
LARGEST_SUM = 2**30


def sum_bounds(layer: Layer, x: Encoding) -> Array:
    """For each output channel, the largest real value that any input could give it."""
    weights = layer.weights.numpy()
    norms = np.abs(weights).sum(other_axes(layer.output_axis, weights.ndim), np.float64)
    return np.asarray(norms * x.range.peak + np.abs(layer.bias_values))


def layer_scales(layer: Layer, x: Encoding) -> Array:
    """16-bit kernels add up in 64 bits, so there only the bias must fit 32."""
    largest = sum_bounds(layer, x) if x.dtype == "int8" else np.abs(layer.bias_values)
    finest = channel_scales(layer.weights.numpy(), layer.output_axis)
    return np.maximum(finest, largest / (x.scale * LARGEST_SUM), dtype=np.float32)


def row_scales(weights: Array, bias: Array, x: Encoding) -> Array:
    """A recurrent layer's rows share the 16 bits of their sums, so no bias may dwarf what the weights can give."""
    largest_sum = 127 * weights.shape[1] * x.range.peak
    return np.asarray(np.maximum(channel_scales(weights, 0), np.abs(bias) / largest_sum), np.float32)
