"""Float layers with INT8 weights on the microcontrollers, which have no kernels for most of them."""

import numpy as np
import pytest

from circleopt import optimize
from helpers.deployed import assert_close, counts, on_litert, on_tflite_micro, within_onert_micro
from helpers.oracle import const, draw, one_op
from helpers.recurrent_layer import Layer

STRIDES = {"stride_w": 1, "stride_h": 2, "padding": "SAME"}
# The operator, the shapes of its input and its weights, the axis of the output channels, and its options.
LAYERS = {
    "dense": ("FULLY_CONNECTED", (3, 40), (16, 40), 0, {}),
    "dense_asymmetric": ("FULLY_CONNECTED", (3, 40), (16, 40), 0, {"asymmetric_quantize_inputs": True}),
    "dense_of_rank_3": ("FULLY_CONNECTED", (2, 3, 40), (16, 40), 0, {"keep_num_dims": True}),
    "convolution": ("CONV_2D", (2, 5, 4, 8), (6, 3, 3, 8), 0, {**STRIDES, "fused_activation_function": "RELU"}),
    "depthwise": ("DEPTHWISE_CONV_2D", (2, 5, 4, 8), (1, 3, 3, 16), 3, {**STRIDES, "depth_multiplier": 2}),
}


def hybrid_layer(name, per_channel):
    code, input_shape, weight_shape, axis, options = LAYERS[name]
    rng = np.random.default_rng(1)
    channels = weight_shape[axis]
    scales = rng.uniform(0.001, 0.004, channels if per_channel else 1)
    weights = const(rng.integers(-127, 128, weight_shape), "int8", scale=scales, axis=axis)
    return one_op(code, [draw(rng, input_shape) + 1, weights, const(draw(rng, channels))], **options)


def weight_types(model):
    """Of the constants that are larger than a bias."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors)
    return {tensor.type for tensor in tensors if tensor.is_constant and np.prod(tensor.shape) > 128}


@pytest.mark.parametrize(
    ("name", "per_channel"), [*((name, True) for name in LAYERS), ("dense", False), ("convolution", False)]
)
def test_tflite_micro_rounds_as_litert_does(name, per_channel):
    """Without the rounding to 8 bits, the difference is several times this tolerance."""
    model, (x,) = hybrid_layer(name, per_channel)
    lowered = optimize(model, level=1, target="tflite-micro").model
    assert weight_types(lowered) == {"INT8"}
    rows = np.float32([1e-3, 1, 30])[: len(x)].reshape(-1, *[1] * (x.ndim - 1))
    samples = [[x], [x * rows], [-np.abs(x)], [0 * x]]
    expected = on_litert(model, samples, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    assert_close(on_tflite_micro(lowered, samples), expected, 5e-4)
    assert_close(on_litert(lowered, samples), expected, 5e-4)


@pytest.mark.parametrize("per_channel", [False, True])
def test_onert_micro_keeps_the_int8_weights_of_a_dense_layer(per_channel):
    model, sample = hybrid_layer("dense", per_channel)
    lowered = optimize(model, level=1, target="onert-micro").model
    assert counts(lowered) == {"FULLY_CONNECTED": 1} and weight_types(lowered) == {"INT8"}
    assert_close(within_onert_micro(lowered, [sample]), on_litert(model, [sample]), 0.01)


def test_weights_that_become_float_draw_a_warning():
    model, sample = hybrid_layer("convolution", True)
    result = optimize(model, target="onert-micro")
    assert any("stored as float" in warning.message for warning in result.report.warnings)
    assert_close(within_onert_micro(result.model, [sample]), on_litert(model, [sample]), 0.01)


@pytest.mark.parametrize("goal", ["speed", "memory"])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_keeps_its_int8_weights_in_flash(kind, goal):
    layer = Layer(kind, steps=5, batch=1, features=20, units=24, input_weights="int8", recurrent_weights="int8")
    lowered = optimize(layer.model(), level=1, target="tflite-micro", options={"optimize_for": goal}).model
    assert weight_types(lowered) == {"INT8"} and "BATCH_MATMUL" not in counts(lowered)
    sample = layer.sample()
    assert_close(on_tflite_micro(lowered, [sample]), [layer.expected(sample)], 0.02)
