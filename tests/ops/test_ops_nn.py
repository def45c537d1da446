"""Matmuls, convolutions, pools, activations and normalizations against LiteRT, over types and options."""

import numpy as np
import pytest

from helpers.layers import Layer, Operand, assert_like_litert, constant, fixed

OPTIMIZED = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
QUANTIZED = ["UINT8", "INT8", "INT16"]
ARITHMETIC = ["float", "hybrid", "hybrid_channels", "uint8", "int8", "int8_channels", "int4_channels", "int16_channels"]


def activation(shape, type, largest=4.0):
    """A tensor that holds about -largest to largest, with a zero point where the type may have one."""
    if type == "FLOAT32":
        return Operand(shape)
    return Operand(
        shape, type, largest / (32767 if type == "INT16" else 127), {"UINT8": 120, "INT8": -5, "INT16": 0}[type]
    )


def weighted(kind, input_shape, weights_shape, axis=0):
    """The input, weights, bias and result of a layer in one kind of arithmetic."""
    channels = weights_shape[axis]
    if kind == "float":
        return Operand(input_shape), constant(weights_shape), constant((channels,)), None
    scale = np.linspace(0.002, 0.006, channels) if kind.endswith("channels") else 0.004
    if kind.startswith("hybrid"):
        return Operand(input_shape), constant(weights_shape, "INT8", scale, axis=axis), constant((channels,)), None
    type, weights_type = {"uint8": ("UINT8",) * 2, "int4": ("INT8", "INT4"), "int16": ("INT16", "INT8")}.get(
        kind.split("_")[0], ("INT8",) * 2
    )
    scale = scale * (16 if weights_type == "INT4" else 1)
    x = activation(input_shape, type)
    weights = constant(weights_shape, weights_type, scale, 131 if type == "UINT8" else 0, axis)
    bias = constant((channels,), "INT64" if type == "INT16" else "INT32", scale * x.scale)
    return x, weights, bias, activation(None, type, 9.1)


@pytest.mark.parametrize("kind", ARITHMETIC)
@pytest.mark.parametrize(
    ("shape", "options", "has_bias"),
    [
        ((3, 20), "activation: NONE", True),
        ((2, 3, 20), "activation: RELU6 keep_num_dims: true", True),
        ((4, 2, 10), "activation: RELU_N1_TO_1 asymmetric_quantize_inputs: true", False),
    ],
)
def test_fully_connected(kind, shape, options, has_bias):
    x, weights, bias, y = weighted(kind, shape, (37, 20))
    assert_like_litert(Layer("FULLY_CONNECTED", [x, weights, bias if has_bias else None], options, [y]))


@pytest.mark.parametrize("type", ["FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_weights_that_change_between_runs(type):
    shapes = [(2, 5), (3, 5), (3,)] if type == "FULLY_CONNECTED" else [(1, 4, 4, 1), (1, 2, 2, 1), (1,)]
    assert_like_litert(Layer(type, [Operand(shape) for shape in shapes], "activation: NONE"))


@pytest.mark.parametrize("type", ["FLOAT32", "INT8", "INT16"])
@pytest.mark.parametrize("adjoint", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("batches", [((), ()), ((2, 3), ()), ((2, 1), (3,)), ((), (2,))])
def test_batch_matmul(type, adjoint, batches):
    left = activation(batches[0] + ((7, 4) if adjoint[0] else (4, 7)), type)
    right = activation(batches[1] + ((5, 7) if adjoint[1] else (7, 5)), type)
    right.role = "constant" if adjoint[0] else "input"
    options = f"adjoint_lhs: {bool(adjoint[0])} adjoint_rhs: {bool(adjoint[1])}".lower()
    assert_like_litert(Layer("BATCH_MATMUL", [left, right], options, [activation(None, type, 41)]))


@pytest.mark.parametrize("asymmetric", ["true", "false"])
def test_hybrid_batch_matmul(asymmetric):
    operands = [Operand((2, 4, 7)), constant((2, 7, 5), "INT8", 0.01)]
    assert_like_litert(Layer("BATCH_MATMUL", operands, f"asymmetric_quantize_inputs: {asymmetric}"))


WINDOWS = [
    ((3, 3), "padding: SAME activation: RELU"),
    ((1, 1), "padding: VALID"),
    ((1, 1), "padding: SAME stride_h: 2 stride_w: 3"),
    ((2, 4), "padding: SAME stride_h: 2 stride_w: 2 activation: RELU6"),
    ((3, 2), "padding: VALID stride_w: 2"),
]
DILATED = [((3, 2), "padding: SAME dilation_h_factor: 5 dilation_w_factor: 3"), ((2, 3), "dilation_w_factor: 2")]


@pytest.mark.parametrize("kind", ARITHMETIC)
@pytest.mark.parametrize(("window", "options"), WINDOWS + DILATED)
def test_conv(kind, window, options):
    *operands, y = weighted(kind, (2, 7, 8, 3), (5, *window, 3))
    assert_like_litert(Layer("CONV_2D", operands, options, [y]))


@pytest.mark.parametrize("kind", ["float", "int8_channels", "int16_channels"])
@pytest.mark.parametrize(("window", "options"), WINDOWS[:2])
def test_grouped_conv(kind, window, options):
    *operands, y = weighted(kind, (2, 5, 6, 6), (9, *window, 2))
    assert_like_litert(Layer("CONV_2D", operands, options, [y]))


def test_conv_of_many_tiles():
    *operands, y = weighted("float", (2, 19, 17, 16), (7, 3, 3, 16))
    assert_like_litert(Layer("CONV_2D", operands, "padding: SAME", [y]))


@pytest.mark.parametrize("kind", [kind for kind in ARITHMETIC if kind != "hybrid"])
@pytest.mark.parametrize(("window", "options"), WINDOWS[::3] + DILATED)
@pytest.mark.parametrize("multiplier", [1, 7])
def test_depthwise_conv(kind, window, options, multiplier):
    *operands, y = weighted(kind, (2, 7, 8, 3), (1, *window, 3 * multiplier), axis=3)
    assert_like_litert(Layer("DEPTHWISE_CONV_2D", operands, f"{options} depth_multiplier: {multiplier}", [y]))


@pytest.mark.parametrize("kind", ["float", "hybrid_channels", "uint8", "int8_channels", "int16_channels"])
@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((4, 5), "padding: SAME"),
        ((8, 10), "padding: SAME stride_h: 2 stride_w: 2 activation: RELU"),
        ((7, 13), "padding: SAME stride_h: 2 stride_w: 3"),
        ((9, 12), "padding: VALID stride_h: 2 stride_w: 2"),
    ],
)
def test_transpose_conv(kind, size, options):
    x, weights, bias, y = weighted(kind, (2, 4, 5, 3), (6, 3, 4, 3))
    assert_like_litert(Layer("TRANSPOSE_CONV", [fixed([2, *size, 6], "INT32"), weights, x, bias], options, [y]))


@pytest.mark.parametrize(
    ("op", "type"),
    [(op, type) for op in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] for type in ["FLOAT32", *QUANTIZED]]
    + [("L2_POOL_2D", "FLOAT32")],
)
@pytest.mark.parametrize(("window", "options"), [*WINDOWS, ((9, 3), "padding: SAME")])
def test_pool(op, type, window, options):
    options = f"{options} filter_height: {window[0]} filter_width: {window[1]}"
    assert_like_litert(Layer(op, [activation((2, 7, 8, 3), type)], options, [activation(None, type)]))


@pytest.mark.parametrize("op", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("type", ["FLOAT32", *QUANTIZED])
@pytest.mark.parametrize("options", ["align_corners: false", "align_corners: true", "half_pixel_centers: true"])
@pytest.mark.parametrize("size", [(11, 14), (3, 1)])
def test_resize(op, type, options, size):
    layer = Layer(op, [activation((2, 5, 7, 3), type), fixed(size, "INT32")], options, [activation(None, type)])
    assert_like_litert(layer, steps=(op, type) == ("RESIZE_BILINEAR", "UINT8"))


FUNCTIONS = "ABS NEG SIGN SQUARE EXP SIN COS FLOOR CEIL ROUND LOGISTIC TANH ELU GELU HARD_SWISH LEAKY_RELU RELU RELU6"


@pytest.mark.parametrize(
    ("op", "options"),
    [(op, "") for op in [*FUNCTIONS.split(), "RELU_0_TO_1", "RELU_N1_TO_1", "LOG_SOFTMAX"]]
    + [
        ("GELU", "approximate: true"),
        ("LEAKY_RELU", "alpha: -1.5"),
        ("SOFTMAX", "beta: 0.7"),
        ("L2_NORMALIZATION", "activation: NONE"),
        ("FAKE_QUANT", "min: -3.1 max: 5 num_bits: 5"),
    ],
)
def test_float_function(op, options):
    values = np.concatenate([np.arange(-8, 8, 0.5), np.random.default_rng(0).uniform(-8, 8, 40)])
    assert_like_litert(Layer(op, [Operand((1, 2, 4, 9), values=values)], options), tolerance=1e-6)


def test_local_response_normalization():
    layer = Layer("LOCAL_RESPONSE_NORMALIZATION", [Operand((1, 2, 4, 9))], "radius: 2 bias: 0.5 alpha: 0.3 beta: 0.75")
    assert_like_litert(layer, kernels=OPTIMIZED)  # its reference kernel leaves out the window's last channel


@pytest.mark.parametrize("op", ["LOG", "SQRT", "RSQRT"])
def test_function_of_positive_floats(op):
    assert_like_litert(Layer(op, [Operand((50,), span=(0.01, 30))]), tolerance=1e-6)


@pytest.mark.parametrize(("op", "type"), [("ABS", "INT32"), ("NEG", "INT32"), ("NEG", "INT64"), ("SIGN", "INT32")])
def test_function_of_plain_integers(op, type):
    assert_like_litert(Layer(op, [Operand((50,), type, span=(-4, 4))]))


def result(type, scale, zero_point):
    return Operand(None, type, scale, zero_point + (128 if type == "UINT8" else 0))


# The operator, its options, the result, and how many steps it may be from LiteRT's.
QUANTIZED_FUNCTIONS = [
    *[(op, "", activation(None, type, 3.3), 0) for op in ["RELU", "LEAKY_RELU"] for type in QUANTIZED],
    *[
        (op, "", activation(None, type, 3.3), 0)
        for op in ["RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"]
        for type in QUANTIZED[:2]
    ],
    *[("ABS", "", activation(None, type, 3.3), 1) for type in QUANTIZED[1:]],
    *[(op, "", activation(None, "INT8", 3.3), 1) for op in ["ELU", "EXP", "GELU", "HARD_SWISH"]],
    ("HARD_SWISH", "", activation(None, "UINT8", 3.3), 1),
    *[("LOGISTIC", "", result(type, 1 / 256, -128), 0) for type in QUANTIZED[:2]],
    *[("TANH", "", result(type, 1 / 128, 0), 0) for type in QUANTIZED[:2]],
    *[(op, "", result("INT16", 1 / 32768, 0), 0) for op in ["LOGISTIC", "TANH"]],
    *[("SOFTMAX", "beta: 1", result(type, 1 / 256, -128), 1) for type in QUANTIZED[:2]],
    ("SOFTMAX", "beta: 1", result("INT16", 1 / 32768, 0), 8),
    *[("LOG_SOFTMAX", "", result(type, 1 / 16, 127), 1) for type in QUANTIZED[:2]],
    *[("L2_NORMALIZATION", "activation: NONE", result(type, 1 / 128, 0), 1) for type in QUANTIZED[:2]],
]


@pytest.mark.parametrize(
    ("op", "options", "y", "steps"), QUANTIZED_FUNCTIONS, ids=[f"{c[0]}-{c[2].type}" for c in QUANTIZED_FUNCTIONS]
)
def test_quantized_function(op, options, y, steps):
    assert_like_litert(Layer(op, [activation((200, 10), y.type, 6)], options, [y]), steps)


def test_a_zero_point_of_the_other_8_bit_type():
    assert_like_litert(Layer("LOGISTIC", [activation((99,), "UINT8")], results=[Operand(None, "UINT8", 1 / 256, -128)]))


def test_softmax_from_8_to_16_bits():
    layer = Layer("SOFTMAX", [activation((20, 10), "INT8")], "beta: 1", [result("INT16", 1 / 65536, -32768)])
    assert_like_litert(layer, steps=1, kernels=OPTIMIZED)


@pytest.mark.parametrize("type", ["FLOAT32", "UINT8", "INT8"])
@pytest.mark.parametrize("alpha", [(5,), (1, 4, 1), (2, 3, 4, 5)])
def test_prelu(type, alpha):
    operands = [activation((2, 3, 4, 5), type), activation(alpha, type, 1)]
    assert_like_litert(Layer("PRELU", operands, results=[activation(None, type, 3.3)]))


@pytest.mark.parametrize(
    ("source", "target"),
    [(source, target) for source in ["FLOAT32", "INT8", "UINT8"] for target in QUANTIZED]
    + [("INT16", "INT8"), ("INT16", "INT16")],
)
def test_quantize(source, target):
    assert_like_litert(Layer("QUANTIZE", [activation((300,), source)], results=[activation(None, target, 1.7)]))


def test_quantize_by_channel():
    y = Operand((2, 3, 4), "INT8", [0.01, 0.02, 0.05], 3, axis=1)
    assert_like_litert(Layer("QUANTIZE", [Operand((2, 3, 4))], results=[y]))


@pytest.mark.parametrize(
    "x",
    [activation((300,), type) for type in QUANTIZED]
    + [
        Operand((300,), "FLOAT16"),
        Operand((2, 3, 4), "INT8", [0.1, 0.2, 0.5], 3, axis=1),
        constant((31,), "INT4", 0.5),
    ],
)
def test_dequantize(x):
    assert_like_litert(Layer("DEQUANTIZE", [x]), tolerance=0)
