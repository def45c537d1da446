"""Operators that multiply an activation by constant weights, seen in one way."""

import hashlib
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from .._core import Operator, Tensor
from .._model.arrays import Array
from .encoding import along
from .operators import RECURRENT, is_real

# The positions of the input and the bias, the weights' rank, and their axis of output channels.
_LAYOUTS: dict[str, tuple[int, int | None, int, int]] = {
    "FULLY_CONNECTED": (0, 2, 2, 0),
    "CONV_2D": (0, 2, 4, 0),
    "DEPTHWISE_CONV_2D": (0, 2, 4, 3),
    "TRANSPOSE_CONV": (2, 3, 4, 0),
    RECURRENT: (0, None, 2, 0),  # its input weights
}


class Layer(NamedTuple):
    """It reads its operands from the operator, so it stays true when they are replaced."""

    op: Operator
    input_at: int
    weights_at: int
    bias_at: int | None
    output_axis: int
    """Of the weights."""
    channel_shape: tuple[int, ...]
    """That of a vector with an element for each input channel, when it broadcasts against the input."""
    channels: Array
    """The input channel that each weight multiplies. It broadcasts against the weights."""

    @property
    def input(self) -> Tensor:
        return _present(self.op.inputs[self.input_at])

    @property
    def weights(self) -> Tensor:
        return _present(self.op.inputs[self.weights_at])

    @property
    def bias(self) -> Tensor | None:
        inputs = self.op.inputs
        return inputs[self.bias_at] if self.bias_at is not None and self.bias_at < len(inputs) else None

    @property
    def bias_values(self) -> Array:
        """One for each output channel."""
        count = self.weights.shape[self.output_axis]
        return np.zeros(count) if self.bias is None else np.resize(self.bias.numpy().astype(np.float64), count)

    def by_channel(self, values: Array) -> Array:
        """The input's values, with a column for each channel."""
        if self.op.code == "BATCH_MATMUL" and len(self.channel_shape) == 2:
            values = values.swapaxes(-1, -2)
        return values.reshape(-1, int(np.prod(self.channel_shape)))


def _present(tensor: Tensor | None) -> Tensor:
    assert tensor is not None
    return tensor


def is_real_constant(tensor: Tensor | None) -> bool:
    return tensor is not None and is_real(tensor) and tensor.is_constant and not tensor.is_variable


def identity_of(values: Array) -> Hashable:
    """Equal for arrays with the same bytes and shape."""
    return hashlib.sha256(np.ascontiguousarray(values).data).digest(), values.shape


def is_adjoint(op: Operator, side: int) -> bool:
    names = (("adj_x", "adjoint_lhs"), ("adj_y", "adjoint_rhs"))[side]
    return any(op.options.get(name) for name in names)


def layer_of(op: Operator) -> Layer | None:
    """None unless it is a float layer whose weights are constant, and laid out plainly."""
    if op.code == "BATCH_MATMUL":
        return _matmul(op)
    if op.code not in _LAYOUTS or op.options.get("weights_format", "DEFAULT") != "DEFAULT":
        return None
    input_at, bias_at, rank, output_axis = _LAYOUTS[op.code]
    x, weights = ([*op.inputs, None, None, None][at] for at in (input_at, 1))
    if x is None or weights is None or not is_real(x) or not is_real_constant(weights):
        return None
    shape = weights.shape
    if len(shape) != rank or 0 in shape:
        return None
    depth = x.shape[-1] if x.shape and x.shape[-1] > 0 and rank == 4 else shape[-1]
    if op.code == "DEPTHWISE_CONV_2D":
        if x.shape[-1:] != (depth,) or shape[3] % depth:
            return None
        channels = along(np.arange(shape[3]) // (shape[3] // depth), 3, rank)
    else:
        groups = depth // shape[-1]
        if depth % shape[-1] or shape[0] % groups:
            return None
        channels = along(np.arange(shape[-1]), -1, rank)
        if groups > 1:
            channels = channels + along(np.arange(shape[0]) // (shape[0] // groups) * shape[-1], 0, rank)
    return Layer(op, input_at, 1, bias_at, output_axis, _trailing(x.shape, depth), channels)


def _trailing(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The last dimensions, which hold `size` elements: FULLY_CONNECTED may flatten several."""
    for count in range(1, len(shape) + 1):
        if min(shape[-count:]) > 0 and np.prod(shape[-count:]) == size:
            return shape[-count:]
    return (size,)


def _matmul(op: Operator) -> Layer | None:
    sides = [side for side, tensor in enumerate(op.inputs) if is_real_constant(tensor)]
    if len(op.inputs) != 2 or len(sides) != 1 or not is_real(op.inputs[1 - sides[0]]):
        return None
    side = sides[0]
    shape = _present(op.inputs[side]).shape
    if len(shape) < 2 or 0 in shape:
        return None
    summed = [-2 if is_adjoint(op, at) != bool(at) else -1 for at in (0, 1)]
    depth = shape[summed[side]]
    channel_shape = (depth,) if summed[1 - side] == -1 else (depth, 1)
    output_axis = len(shape) - 3 - summed[side]
    return Layer(
        op, 1 - side, side, None, output_axis, channel_shape, along(np.arange(depth), summed[side], len(shape))
    )
