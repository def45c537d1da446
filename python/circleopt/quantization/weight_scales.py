"""The scale of each channel of a layer's weights: the finest with which its accumulator cannot overflow."""

import numpy as np

from .._model.arrays import Array
from .encoding import Encoding, Range, channel_scales, other_axes
from .layers import Layer

# Half of an INT32, which leaves room for rounding, for bias correction, and for the bit that rescaling may shift in.
LARGEST_SUM = 2**30


class Accumulator:
    """The sums of a layer whose input has the encoding `x`, and of whose result only `needed` can be told apart."""

    def __init__(self, layer: Layer, x: Encoding, needed: Range) -> None:
        weights, axis = layer.weights.numpy(), layer.output_axis
        reach = np.abs(weights).sum(other_axes(axis, weights.ndim), np.float64) * x.range.peak
        self.bias: Array = np.clip(layer.bias_values, needed.low - reach, needed.high + reach)
        """No larger than it takes to saturate the result. A mask of -1e9 may have been folded into it."""
        bounds = reach + np.abs(self.bias)
        self.peak = float(bounds.max())
        """The largest real value that any input could give."""
        # 16-bit kernels add up in 64 bits, so there only the bias must fit 32.
        largest = bounds if x.dtype == "int8" else np.abs(self.bias)
        self.weight_scales: Array = np.maximum(
            channel_scales(weights, axis), largest / (x.scale * LARGEST_SUM), dtype=np.float32
        )


def row_scales(weights: Array, bias: Array, x: Encoding) -> Array:
    """A recurrent layer's rows share the 16 bits of their sums, so no bias may dwarf what the weights can give."""
    largest_sum = 127 * weights.shape[1] * x.range.peak
    return np.asarray(np.maximum(channel_scales(weights, 0), np.abs(bias) / largest_sum), np.float32)
