"""SmoothQuant: x W = (x / s)(s W), with a factor for each input channel that moves outliers into the weights."""

from collections import Counter
from collections.abc import Hashable
from numbers import Real
from typing import NamedTuple

import numpy as np

from .._core import Error, Model, Operator, Tensor, share_equal_data
from .._model.arrays import Array
from .._model.entries import require_model
from .calibration import Statistics
from .encoding import along
from .feeding import CalibrationSamples, Feed, State
from .layers import Layer, identity_of, is_real_constant
from .operators import activation_of

# f(x / s) = f(x) / s for these, and they leave the last axis alone.
_HOMOGENEOUS = ("AVERAGE_POOL_2D", "LEAKY_RELU", "MAX_POOL_2D", "RELU", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
_RESHAPES = ("EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_WIDEST_RATIO = 1e5
_INT8_STEPS = 255


class _Absorber(NamedTuple):
    """A constant operand, which is divided by the factors along one axis, or along a new last one."""

    op: Operator
    operand: int
    axis: int = -1


def smooth(model: Model, samples: CalibrationSamples, alpha: float = 0.5, *, state: State | None = None) -> Model:
    """A float model with the same values, in which the inputs of matmuls and convolutions have more even channels.

    `alpha`, from 0 to 1, is the share of the unevenness that moves into the weights. The factors are folded into the
    operator that computes a layer's input where that is possible, and are otherwise a new MUL.
    """
    check_alpha(alpha)
    smoothed = require_model(model).copy()
    smoothed.infer_shapes()
    smooth_in_place(smoothed, Feed(model, samples, {} if state is None else state), alpha)
    return smoothed


def check_alpha(alpha: object) -> None:
    if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= float(alpha) <= 1:
        raise Error(f"smoothing's alpha is a number from 0 to 1, not {alpha!r}")


def smooth_in_place(model: Model, feed: Feed, alpha: float, float_sources: set[Tensor] | None = None) -> int:
    """Returns the number of layers that were smoothed.

    With `float_sources`, a MUL is put only on those tensors: any other is rounded before a MUL could help it.
    """
    statistics = Statistics(model, feed, "smoothing")
    layers = {op: layer for op, layer in statistics.layers.items() if _can_scale_input(layer)}
    identities = {op: identity_of(layer.weights.numpy()) for op, layer in statistics.layers.items()}
    readers = Counter(identities.values())
    shared = {op for op, key in identities.items() if readers[key] > 1 or len(statistics.layers[op].weights.uses) > 1}
    count = 0
    for family in _families(layers):
        inputs: dict[tuple[Tensor, tuple[int, ...]], list[Layer]] = {}
        for layer in family:
            inputs.setdefault((layer.input, layer.channel_shape), []).append(layer)
        absorbers = {key: _absorbers(consumers, statistics, shared) for key, consumers in inputs.items()}
        multiplied = [tensor for (tensor, _), found in absorbers.items() if found is None]
        if float_sources is not None and not float_sources.issuperset(multiplied):
            continue
        factors = _factors(family, statistics, float(alpha), is_on_grid=bool(multiplied))
        if factors is None:
            continue
        _scale_weights(family, factors)
        for key, consumers in inputs.items():
            _divide_input(consumers, absorbers[key], factors)
        count += len(family)
    for graph in model.subgraphs:
        graph.remove_unused()
    share_equal_data(model)
    return count


def _can_scale_input(layer: Layer) -> bool:
    """Whether a vector of factors lines up with the input's channels."""
    shape, tail = layer.input.shape, layer.channel_shape
    if layer.input.is_constant or layer.input.is_variable:
        return False
    return layer.op.code == "BATCH_MATMUL" or shape[-len(tail) :] == tail


def _families(layers: dict[Operator, Layer]) -> list[list[Layer]]:
    """Layers that share weights or an input share their factors, so that each weight is scaled once."""
    roots = {op: op for op in layers}

    def root(op: Operator) -> Operator:
        while roots[op] is not op:
            roots[op] = roots[roots[op]]
            op = roots[op]
        return op

    first: dict[Hashable, Operator] = {}
    for op, layer in layers.items():
        for key in (_weights_key(layer), (layer.input, layer.channel_shape)):
            roots[root(op)] = root(first.setdefault(key, op))
    families: dict[Operator, list[Layer]] = {}
    for op, layer in layers.items():
        families.setdefault(root(op), []).append(layer)
    return list(families.values())


def _weights_key(layer: Layer) -> Hashable:
    """Two consumers of one matrix may sum over different axes of it."""
    return identity_of(layer.weights.numpy()), layer.channels.shape, int(np.prod(layer.channel_shape))


def _factors(family: list[Layer], statistics: Statistics, alpha: float, is_on_grid: bool) -> Array | None:
    activations = np.max([statistics.channels[layer.op].largest for layer in family], axis=0)
    weights = np.zeros_like(activations)
    for layer in {_weights_key(layer): layer for layer in family}.values():
        alike = tuple(axis for axis, size in enumerate(layer.channels.shape) if size == 1)
        np.maximum.at(weights, layer.channels, np.abs(layer.weights.numpy()).max(alike, keepdims=True))
    is_live = (activations > 0) & (weights > 0)
    if np.count_nonzero(is_live) < 2 or not np.isfinite(activations).all() or not np.isfinite(weights).all():
        return None
    factors = np.ones_like(activations)  # a channel of zeros gets the median
    live = activations[is_live] ** alpha / weights[is_live] ** (1 - alpha)
    factors[is_live] = live / np.median(live)
    factors = np.maximum(factors, factors.max() / (_INT8_STEPS if is_on_grid else _WIDEST_RATIO))
    if is_on_grid:  # the MUL's constant is then exact in 8 bits
        factors = factors.min() * _INT8_STEPS / np.rint(factors.min() / factors * _INT8_STEPS)
    return np.asarray(factors)


def _scale_weights(family: list[Layer], factors: Array) -> None:
    """Any other consumer of the weights keeps the old ones."""
    made: dict[Hashable, Tensor] = {}
    for layer in family:
        key, weights = (layer.op.subgraph, _weights_key(layer)), layer.weights
        if key not in made:
            values = weights.numpy() * factors[layer.channels]
            made[key] = layer.op.subgraph.builder().constant(values, "float32", name=weights.name)
        layer.op.set_input(layer.weights_at, made[key])


def _absorbers(consumers: list[Layer], statistics: Statistics, shared: set[Operator]) -> list[_Absorber] | None:
    """The constants upstream that can take the division, if nothing but `consumers` would see it."""
    tensor, uses = consumers[0].input, len(consumers)
    found: list[_Absorber] = []
    while len(consumers[0].channel_shape) == 1 and tensor.shape[-1:] == consumers[0].channel_shape:
        op = tensor.producer
        if op is None or tensor.is_output or len(tensor.uses) != uses or activation_of(op) not in ("NONE", "RELU"):
            return None
        layer = statistics.layers.get(op)
        constants = [index for index, operand in enumerate(op.inputs) if is_real_constant(operand)]
        if layer and layer.bias_at is not None:
            if op in shared or (layer.bias is not None and layer.bias_at not in constants):
                return None
            bias = [] if layer.bias is None else [_Absorber(op, layer.bias_at)]
            return [*found, _Absorber(op, layer.weights_at, layer.output_axis), *bias]
        if op.code == "MUL" and constants:
            return [*found, _Absorber(op, constants[0])]
        if op.code in ("ADD", "SUB") and len(constants) == 1:
            found.append(_Absorber(op, constants[0]))
            source = op.inputs[1 - constants[0]]
        elif op.code in _HOMOGENEOUS or op.code in _RESHAPES or _keeps_last_axis(op):
            source = op.inputs[0]
        else:
            return None
        if source is None:
            return None
        tensor, uses = source, 1
    return None


def _keeps_last_axis(op: Operator) -> bool:
    if op.code not in ("MEAN", "PAD", "SUM") or (x := op.inputs[0]) is None or (given := op.inputs[1]) is None:
        return False
    if not given.is_constant or not x.shape:
        return False
    return (
        not given.numpy()[-1].any()
        if op.code == "PAD"
        else len(x.shape) - 1 not in given.numpy().ravel() % len(x.shape)
    )


def _divide_input(consumers: list[Layer], absorbers: list[_Absorber] | None, factors: Array) -> None:
    first = consumers[0]
    b = first.op.subgraph.builder(first.op, f"{first.input.name}/smoothed")
    if absorbers is None:
        smoothed = b.op("MUL", first.input, (1 / factors).reshape(first.channel_shape).astype(np.float32))
        for layer in consumers:
            layer.op.set_input(layer.input_at, smoothed)
        return
    for op, index, axis in absorbers:
        constant = op.inputs[index]
        assert constant is not None
        values = constant.numpy() / along(factors, axis, max(len(constant.shape), 1))
        op.set_input(index, b.constant(values, "float32", name=constant.name))
        for tensor in op.outputs:  # it no longer holds what the original's tensor of that name does
            tensor.name += "/smoothed"
    if not first.input.name.endswith("/smoothed"):
        first.input.name += "/smoothed"
