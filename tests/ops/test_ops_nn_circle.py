"""What LiteRT cannot judge: Circle's own operators and encodings against NumPy, shapes, and bad operands."""

import math
import re

import numpy as np
import pytest

import circleopt
from helpers.layers import Layer, Operand, assert_same, constant, fixed, variable


def assert_computes(layer, formula, **bounds):
    for sample, outputs in zip(layer.samples(), layer.run(), strict=True):
        assert_same(outputs[0], formula(*(x.astype("d") for x in sample)).astype(outputs[0].dtype), **bounds)


def custom(code, operands, options="", results=None):
    return Layer("Custom", operands, results=results, extra=f'custom_code: "{code}" {options}')


@pytest.mark.parametrize(
    ("shape", "axes", "channels"), [((2, 3, 4, 5), (1, 2), (5,)), ((2, 3, 4, 5), (1, 2), (1,)), ((2, 3, 6), 2, (3,))]
)
def test_instance_norm(shape, axes, channels):
    def formula(x, gamma, beta):
        gamma, beta = (v[:, None] if x.ndim == 3 else v for v in (gamma, beta))
        normal = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)
        return np.maximum(normal * gamma + beta, 0)

    operands = [Operand(shape), Operand(channels), Operand(channels)]
    assert_computes(Layer("INSTANCE_NORM", operands, "epsilon: 0.1 activation: RELU"), formula)


@pytest.mark.parametrize("channels", [1, 5])
def test_rms_norm(channels):
    layer = Layer("RMS_NORM", [Operand((2, 3, 5)), Operand((channels,))], "epsilon: 0.1")
    assert_computes(layer, lambda x, gamma: gamma * x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1))


@pytest.mark.parametrize("table", [(6,), (1, 1, 4, 6), (2, 1, 4, 6)])
@pytest.mark.parametrize("mode", ["GPT_NEOX", "GPT_J"])
def test_rope(table, mode):
    def formula(x, sin, cos):
        halves, pairs = [-x[..., 3:], x[..., :3]], [-x[..., 1::2], x[..., ::2]]
        return x * cos + sin * (
            np.concatenate(halves, -1) if mode == "GPT_NEOX" else np.stack(pairs, -1).reshape(x.shape)
        )

    assert_computes(Layer("ROPE", [Operand((2, 3, 4, 6)), Operand(table), Operand(table)], f"mode: {mode}"), formula)


def test_erf():
    assert_computes(custom("Erf", [Operand((40,))]), np.vectorize(math.erf))


def test_custom_products():
    layer = custom("MatMul", [Operand((4, 3)), Operand((4, 5))], "matmul_options { transpose_a: true }")
    assert_computes(layer, lambda a, b: a.T @ b)
    layer = custom("BatchMatMulV2", [Operand((2, 1, 3, 4)), Operand((3, 5, 4))], "batch_matmul_options { adj_y: true }")
    assert_computes(layer, lambda a, b: a @ b.swapaxes(1, 2))


def test_a_product_of_no_terms_is_zero():
    assert_computes(Layer("BATCH_MATMUL", [Operand((2, 3, 0)), Operand((2, 0, 4))], "adjoint_lhs: false"), np.matmul)


@pytest.mark.parametrize(("type", "with_batch"), [("INT64", False), ("INT32", True)])
def test_max_pool_with_argmax(type, with_batch):
    options = f"""max_pool_with_argmax_options {{ padding: SAME filter_height: 3 filter_width: 2 stride_h: 2 stride_w: 2
        output_type: {type} include_batch_in_index: {str(with_batch).lower()} }}"""
    layer = custom("MaxPoolWithArgmax", [Operand((2, 5, 4, 3))], options, [None, Operand(None, type)])
    (x,), (largest, places) = layer.samples()[0], layer.run()[0]
    padded = np.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 2), (1, 2))[:, ::2, ::2]
    assert_same(largest, windows.max((4, 5)), tolerance=0)
    assert places.dtype == type.lower()
    assert np.array_equal(
        x.ravel()[places + (0 if with_batch else x[0].size) * np.arange(2).reshape(2, 1, 1, 1)], largest
    )


@pytest.mark.parametrize(("padding", "size", "start"), [("VALID", 7, 0), ("SAME", 7, 1), ("SAME", 6, 1)])
def test_transpose_conv_with_a_smaller_output_crops(padding, size, start):
    def layer(padding, size):
        operands = [fixed([1, size, size, 2], "INT32"), constant((2, 4, 4, 3)), Operand((1, 4, 4, 3))]
        return Layer("TRANSPOSE_CONV", operands, f"padding: {padding} stride_h: 2 stride_w: 2")

    full = layer("VALID", 10).run()[0][0]
    assert_same(layer(padding, size).run()[0][0], full[:, start : start + size, start : start + size])


WHOLE = np.random.default_rng(0).integers(0, 16, (32, 16))
SPARSE = WHOLE * (WHOLE > 11)


@pytest.mark.parametrize(
    ("weights", "options", "real"),
    [
        (fixed(WHOLE, "FLOAT16"), "", WHOLE),
        (fixed(WHOLE, "UINT4", 0.5, 8), "", (WHOLE - 8) / 2),
        (fixed(WHOLE, "UINT8", 0.5, 8), "", (WHOLE - 8) / 2),
        (fixed(WHOLE, "INT16", np.arange(1, 33)), "", WHOLE * np.arange(1, 33)[:, None]),
        (fixed(SPARSE, extra="make_sparse: true"), "", SPARSE),
        (fixed(WHOLE.reshape(2, 16, 16).swapaxes(1, 2).reshape(32, 16)), "weights_format: SHUFFLED16x1FLOAT32", WHOLE),
    ],
)
def test_encodings_of_weights(weights, options, real):
    layer = Layer("FULLY_CONNECTED", [Operand((3, 16)), weights, None], f"activation: NONE {options}")
    assert_computes(layer, lambda x: x @ real.T)


def test_shuffled_8_bit_weights():
    real = WHOLE - 8
    stored = real.reshape(8, 4, 16).astype("i1").view("u1").reshape(32, 16)
    operands = [Operand((4, 16), "UINT8", 1, 128), fixed(stored, "UINT8", 1, 128), None]
    results = [Operand(None, "INT16", 1), Operand(None, "UINT8")]
    layer = Layer("FULLY_CONNECTED", operands, "weights_format: SHUFFLED4x16INT8", results)
    assert_computes(layer, lambda x: (x - 128) @ real.T)


def test_16_bit_weights_do_not_overflow():
    weights = np.full((2, 64), 32767)
    operands = [Operand((3, 64), "INT16", 1, span=(20000, 32767)), fixed(weights, "INT16", 1), None]
    layer = Layer("FULLY_CONNECTED", operands, "activation: NONE", [Operand(None, "INT16", 2**22)])
    assert_computes(layer, lambda x: np.round(x @ weights.T / 2**22), steps=1)


def test_prelu_with_a_scale_for_each_channel():
    alpha = fixed([1, -1, 1], "INT16", [0.25, 0.5, 2])
    layer = Layer("PRELU", [Operand((9, 3), "INT16", 1, span=(-999, 999)), alpha], results=[Operand(None, "INT16", 1)])
    assert_computes(layer, lambda x: np.round(np.where(x >= 0, x, x * [0.25, -0.5, 2])), steps=1)


def test_operators_that_share_weights_keep_their_own_bias_and_order():
    model = circleopt.chef("""
        operand { name: "x" type: FLOAT32 shape { dim: [1, 2] } }
        operand { name: "w" type: FLOAT32 shape { dim: [2, 2] } filler { tag: "explicit" arg: [1, 2, 3, 4] } }
        operand { name: "b" type: FLOAT32 shape { dim: 2 } filler { tag: "explicit" arg: [100, 200] } }
        operation { type: "FullyConnected" input: ["x", "w", ""] output: "plain" options { } }
        operation { type: "FullyConnected" input: ["x", "w", "b"] output: "biased" options { } }
        operation { type: "BatchMatMul" input: ["x", "w"] output: "transposed" options { } }
        input: "x" output: ["plain", "biased", "transposed"]""")
    outputs = circleopt.Interpreter(model).run(np.array([[1, 10]], "f4"))
    assert [y.tolist() for y in outputs] == [[[21, 43]], [[121, 243]], [[31, 42]]]


def test_one_interpreter_takes_other_sizes():
    weights = np.arange(6.0).reshape(2, 1, 1, 3)
    layer = Layer("CONV_2D", [Operand((-1, -1, 4, 3)), fixed(weights), None], "stride_h: 2")
    samples = [[np.random.default_rng(0).normal(size=(n, h, 4, 3)).astype("f4")] for n, h in [(1, 5), (3, 2), (0, 4)]]
    for (x,), (y,) in zip(samples, layer.run(samples), strict=True):
        assert_same(y, (x[:, ::2] @ weights[:, 0, 0].T).astype("f4"))


def test_a_huge_window_costs_no_more_than_the_image():
    layer = Layer(
        "MAX_POOL_2D", [Operand((1, 3, 3, 1))], "padding: SAME filter_height: 2000000000 filter_width: 2000000000"
    )
    assert_computes(layer, lambda x: np.full_like(x, x.max()))


IMAGE, FILTER, ROWS = Operand((1, 4, 4, 3)), constant((2, 3, 3, 3)), Operand((2, 4))
BYTES, BYTE_RESULT = Operand((2, 4), "INT8", 0.1), [Operand(None, "INT8", 0.1)]
SVDF = [ROWS, constant((6, 4)), constant((6, 2)), None]


def dense(*operands, options="activation: NONE", results=None):
    return Layer("FULLY_CONNECTED", list(operands), options, results)


BAD = {
    "a stride must be positive, not 0": Layer("CONV_2D", [IMAGE, FILTER, None], "stride_h: 0"),
    "a dilation must be positive, not -1": Layer("CONV_2D", [IMAGE, FILTER, None], "dilation_w_factor: -1"),
    "does not fit in an input of size 4": Layer("CONV_2D", [IMAGE, FILTER, None], "dilation_w_factor: 2000000000"),
    "3 channels does not fit a filter": Layer("CONV_2D", [IMAGE, constant((2, 3, 3, 2)), None], "stride_h: 1"),
    "the input must have rank 4": Layer("CONV_2D", [ROWS, FILTER, None], "stride_h: 1"),
    "the bias must have 2 elements": Layer("CONV_2D", [IMAGE, FILTER, constant((3,))], "stride_h: 1"),
    "does not fit a depthwise filter": Layer("DEPTHWISE_CONV_2D", [IMAGE, constant((1, 3, 3, 4)), None], "stride_h: 1"),
    "holds the dimension -3": Layer("TRANSPOSE_CONV", [fixed([1, -3, 6, 2], "INT32"), FILTER, IMAGE], "stride_h: 1"),
    "the output shape [2, 6, 6, 2]": Layer(
        "TRANSPOSE_CONV", [fixed([2, 6, 6, 2], "INT32"), FILTER, IMAGE], "stride_h: 1"
    ),
    "a window cannot have the size -1": Layer("AVERAGE_POOL_2D", [IMAGE], "filter_width: -1"),
    "cannot be resized to the size 0": Layer("RESIZE_BILINEAR", [IMAGE, fixed([0, 2], "INT32")], "align_corners: true"),
    "does not divide into rows of 3": dense(ROWS, constant((5, 3)), None),
    "operand 1 is missing": dense(ROWS, None, None),
    "activation TANH is not supported": dense(ROWS, constant((5, 4)), None, options="activation: TANH"),
    "into their blocks": dense(ROWS, constant((5, 4)), None, options="weights_format: SHUFFLED16x1FLOAT32"),
    "INT8 with no scale": dense(ROWS, constant((5, 4), "INT8"), None),
    "2 scales for 5 channels": dense(BYTES, constant((5, 4), "INT8", [1, 2]), None, results=BYTE_RESULT),
    "scales along axis 0, not 1": dense(BYTES, constant((4, 4), "INT8", [1] * 4, axis=1), None, results=BYTE_RESULT),
    "needs quantized weights": dense(BYTES, constant((5, 4)), None, results=BYTE_RESULT),
    "INT32 or INT64 bias": dense(BYTES, constant((5, 4), "INT8", 1), constant((5,)), results=BYTE_RESULT),
    "do not multiply": Layer("BATCH_MATMUL", [ROWS, ROWS], "adjoint_lhs: false"),
    "has the scale 0": Layer("QUANTIZE", [ROWS], results=[Operand(None, "INT8", 0)]),
    "has the scale -1": Layer("DEQUANTIZE", [Operand((2,), "INT8", -1)]),
    "the zero point 300": Layer("TANH", [Operand((2,), "INT8", 1, 300)], results=BYTE_RESULT),
    "INT32 with no scale": Layer("EXP", [Operand((2,), "INT32")]),
    "rank 1 or more": Layer("SOFTMAX", [Operand(())], "beta: 1"),
    "the gamma must have 3 elements": Layer("INSTANCE_NORM", [IMAGE, constant((2,)), constant((3,))], "epsilon: 1"),
    "must be even": Layer("ROPE", [IMAGE, constant((3,)), constant((3,))], "mode: GPT_NEOX"),
    "the rank 0 does not divide": Layer("SVDF", [*SVDF, variable((2, 12))], "rank: 0"),
    "the state must have 24 elements": Layer("SVDF", [*SVDF, variable((2, 11))], "rank: 1"),
    "20 or 24 operands": Layer("LSTM", [ROWS], "activation: TANH"),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_operands_are_named(message):
    with pytest.raises(circleopt.Error, match=re.escape(message)):
        BAD[message].run()


def test_a_hybrid_weight_of_minus_128_keeps_its_sign():
    operands = [Operand((1, 64), values=[-1] * 64), fixed(np.full((2, 64), -128), "INT8", 1), None]
    assert_computes(dense(*operands), lambda x: np.full((1, 2), 64 * 128))


def test_the_manual_lists_every_kernel(res):
    page = (res.parent / "docs" / "operators.md").read_text(encoding="utf-8")
    table = page.split("## Operators")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in table.splitlines() if line.startswith("|")]
    assert sorted(re.findall(r"`(.+?)`", " ".join(cells))) == circleopt._core.kernel_names()
