"""Every operator that has an emitter, in each of its number formats, against the interpreter."""

import numpy as np
import pytest

from circleopt._compile.compiler import Compiled
from circleopt._compile.folder import write_folder
from circleopt._compile.generation import generate
from helpers.compiled import assert_calls_agree, interpret, run_compiled, side_by_side
from helpers.integer_layer import IntegerLayer
from helpers.lstm_operator import lstm
from helpers.oracle import const, draw, given, one_op, result
from helpers.random_layers import CODES, random_layer
from helpers.recurrent_layer import Layer
from helpers.svdf_operator import svdf

QUANTIZED = {"int8": (0.03, -7), "int16": (1e-4, 0)}


def check(cases, folder, tolerance=2e-5, steps=0, calls=1):
    """Compiles the operators as they are: -O1 and the target's rewrites would hide an emitter behind others."""
    model = side_by_side([model for model, _ in cases])
    generated = generate(model, "model")
    compiled = Compiled(model, generated, None, None)
    compiled.files = write_folder(folder, generated.files)
    samples = [[array for _, sample in cases for array in sample]] * calls
    assert_calls_agree(run_compiled(compiled, samples), interpret(model, samples), tolerance, steps)


class Maker:
    """Makes one-operator models whose activations are of one type."""

    def __init__(self, dtype):
        self.rng = np.random.default_rng(0)
        self.dtype = dtype
        self.scale, self.zero_point = QUANTIZED.get(dtype, (None, 0))

    def x(self, *shape, gain=1):
        return given(
            draw(self.rng, shape, self.dtype), scale=self.scale and self.scale * gain, zero_point=self.zero_point
        )

    def positive(self, *shape):
        values = np.abs(draw(self.rng, shape, self.dtype) // 2) + 1
        return given(values.astype(self.dtype), scale=self.scale)

    def y(self, gain=1):
        return result(self.dtype, self.scale and self.scale * gain, self.zero_point)

    def op(self, code, *operands, gain=1, outputs=1, **options):
        return one_op(code, operands, [self.y(gain)] * outputs, **options)


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_data_movement(dtype, tmp_path):
    m = Maker(dtype)
    x, op, element = m.x, m.op, m.x()
    margins = const([[0, 0], [2, 1], [1, 2]])
    cases = [
        op("RESHAPE", x(2, 3), const([3, 2])),
        op("SQUEEZE", x(2, 1, 3)),
        op("EXPAND_DIMS", x(2, 3), const(1)),
        op("TRANSPOSE", x(2, 3, 4), const([2, 0, -2])),
        op("REVERSE_V2", x(2, 3, 4), const([1])),
        op("SLICE", x(4, 5), const([1, 0]), const([2, -1])),
        op("STRIDED_SLICE", x(4, 5, 3), const([3, 1, 1]), const([0, 5, 2]), const([-1, 2, 1]), shrink_axis_mask=4),
        op("TILE", x(2, 3), const([2, 3])),
        op("BROADCAST_TO", x(3, 1), const([2, 3, 4])),
        op("SPACE_TO_DEPTH", x(1, 4, 6, 2), block_size=2),
        op("DEPTH_TO_SPACE", x(1, 2, 3, 8), block_size=2),
        op("CONCATENATION", x(2, 3, 2), x(2, 0, 2), x(2, 1, 2, gain=0.7), axis=-2),
        op("PACK", x(2, 3), x(2, 3), axis=1, values_count=2),
        op("SPLIT", const(1), x(2, 6), outputs=3, num_splits=3),
        op("SPLIT_V", x(5, 2), const([1, -1]), const(0), outputs=2, num_splits=2),
        op("UNPACK", x(2, 3, 2), outputs=3, axis=1, num=3),
        op("PAD", x(2, 3, 3), margins),
        op("PADV2", x(2, 3, 3), margins, element),
        op("MIRROR_PAD", x(2, 3, 3), margins, mode="REFLECT"),
        op("MIRROR_PAD", x(2, 3, 3), margins, mode="SYMMETRIC"),
        op("SPACE_TO_BATCH_ND", x(2, 3, 4, 2), const([2, 3]), const([[1, 0], [1, 1]])),
        op("BATCH_TO_SPACE_ND", x(4, 3, 2), const([2]), const([[1, 2]])),
        op("FILL", const([2, 3]), element),
        op("ZEROS_LIKE", x(2, 3)),
        op("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 2), const([1, 9])),
        op("GATHER", x(2, 5, 3), given([[4, 0], [1, 1]]), axis=1),
        op("GATHER", x(2, 3, 5), given([[4, 0], [1, 2]], "int64"), axis=2, batch_dims=1),
        op("GATHER_ND", x(3, 4, 2), given([[2, 3], [0, 1]])),
        op("EMBEDDING_LOOKUP", given([2, 0]), x(3, 4)),
        op("ONE_HOT", given([[0, 2], [5, -1]]), const(3), element, m.x(), axis=1),
        op("SELECT", given([True, False]), x(2, 2), x(2, 2)),
        op("SELECT_V2", given([True, False]), x(2, 1), x(3, 2, 2)),
        op("RESIZE_NEAREST_NEIGHBOR", x(2, 3, 2, 2), const([5, 4]), half_pixel_centers=True),
    ]
    check(cases, tmp_path, tolerance=0)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16", "int64"])
def test_arithmetic_and_reductions(dtype, tmp_path):
    m = Maker(dtype)
    x, op = m.x, m.op
    cases = [op(code, x(2, 1, 4), x(3, 1, gain=0.6), gain=2.5) for code in ["ADD", "SUB", "MUL", "SQUARED_DIFFERENCE"]]
    cases += [op(code, x(2, 3), x(3)) for code in ["MAXIMUM", "MINIMUM"]]
    cases += [op("ADD", x(7), x(), fused_activation_function="RELU6"), op("DIV", x(2, 3), m.positive(3))]
    for code in ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]:
        values = m.x(9)
        cases += [one_op(code, [values, m.x(2, 1)]), one_op(code, [values, values])]
    for code in ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN"]:
        cases += [op(code, x(2, 5, 3), const(axes), gain=1 + 2 * (code == "SUM")) for axes in ([1], [0, -1])]
    cases += [one_op(code, [x(2, 5, 3), const(axis)], output_type=index) for code, axis, index in
              [("ARG_MAX", 1, "INT32"), ("ARG_MIN", -1, "INT64")]]  # fmt: skip
    if dtype not in QUANTIZED:
        cases += [op(code, x(9), m.positive(9)) for code in ["FLOOR_DIV", "FLOOR_MOD"]]
        cases += [op(code, x(9)) for code in ["ABS", "NEG", "SIGN", "SQUARE"]]
        cases += [op("REDUCE_PROD", x(2, 3), const([1])), op("CUMSUM", x(2, 4, 3), const(1))]
        cases += [op("CUMSUM", x(2, 4), const(1), exclusive=True, reverse=True)]
        cases += [one_op("CAST", [x(9)], [result(to)]) for to in ["float32", "int8", "int32", "bool"]]
    check(cases, tmp_path)


def test_truths(tmp_path):
    x = Maker("bool").x
    cases = [one_op(code, [x(3, 4), x(4)]) for code in ["LOGICAL_AND", "LOGICAL_OR"]]
    cases += [one_op("LOGICAL_NOT", [x(5)]), one_op("CAST", [x(5)], [result("float32")])]
    cases += [one_op(code, [x(9, 2), const([1])]) for code in ["REDUCE_ANY", "REDUCE_ALL"]]
    check(cases, tmp_path)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_activations_pools_and_normalizations(dtype, tmp_path):
    m = Maker(dtype)
    x, op = m.x, m.op
    plain = "EXP SIN COS FLOOR CEIL ROUND ELU GELU HARD_SWISH LOGISTIC TANH RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ABS"
    cases = [op(code, x(40), gain=1.3) for code in plain.split()]
    cases += [op(code, m.positive(9)) for code in ["LOG", "SQRT", "RSQRT"]]
    cases += [op("GELU", x(9), approximate=True), op("LEAKY_RELU", x(9), alpha=-0.3), op("PRELU", x(2, 4), x(4))]
    cases += [op("POW", m.positive(5), x(5, gain=0.1)), op("FAKE_QUANT", x(9), min=-1, max=2, num_bits=4)]
    window = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 1, "padding": "SAME"}
    cases += [op(code, x(2, 5, 4, 3), **window) for code in ["AVERAGE_POOL_2D", "MAX_POOL_2D"]]
    for height, width in [(2, 3), (1, 2)]:  # windows that tile the image
        tiles = {"filter_height": height, "stride_h": height, "filter_width": width, "stride_w": width}
        cases.append(op("AVERAGE_POOL_2D", x(2, 4, 6, 3), padding="VALID", **tiles))
    cases += [
        op("RESIZE_BILINEAR", x(1, 3, 2, 2), const([5, 4]), **{mode: True})
        for mode in ["align_corners", "half_pixel_centers"]
    ]
    cases += [op("SOFTMAX", x(2, 5), beta=0.7), op("LOG_SOFTMAX", x(2, 5), gain=3), op("L2_NORMALIZATION", x(2, 5))]
    gamma, beta = const([0.5, 1.5, -1.0]), const([0.25])
    cases += [op("RMS_NORM", x(2, 3), gamma, epsilon=1e-3)]
    cases += [op("INSTANCE_NORM", x(*shape), gamma, beta, epsilon=1e-3) for shape in [(2, 2, 4, 3), (2, 3, 5)]]
    if dtype == "float32":
        cases += [op("ATAN2", x(5), x(5)), op("L2_POOL_2D", x(1, 5, 4, 3), **window)]
    check(cases, tmp_path, steps=1)  # these round a float, whose last bit may differ


def test_integer_activations_and_conversions(tmp_path):
    narrow, wide, real = Maker("int8"), Maker("int16"), Maker("float32")
    unit = result("int16", 2**-15)
    table = const(draw(real.rng, (4, 3), "int8"), scale=[0.1, 0.2, 0.3, 0.4])
    cases = [
        *(one_op(code, [wide.x(50)], [unit]) for code in ["LOGISTIC", "TANH"]),
        one_op("SOFTMAX", [wide.x(3, 7)], [unit], beta=1),
        one_op("SOFTMAX", [narrow.x(3, 7)], [result("int8", 2**-8, -128)], beta=1),
        *(one_op("QUANTIZE", [source.x(50)], [to.y(0.9)]) for source in (real, narrow, wide) for to in (narrow, wide)),
        one_op("QUANTIZE", [wide.x(9)], [result("int32", 3e-5)]),
        *(one_op("DEQUANTIZE", [source.x(9)]) for source in (narrow, wide)),
        one_op("EMBEDDING_LOOKUP", [given([3, 0]), table], [real.y()]),
    ]
    check(cases, tmp_path, tolerance=0)


@pytest.mark.parametrize("numbers", ["float32", "hybrid", "int8", "int16"])
def test_layers_with_weights(numbers, tmp_path):
    rng = np.random.default_rng(1)
    cases = [random_layer(rng, code, numbers) for code in CODES * 2]
    if numbers != "hybrid":
        m, is_real = Maker(numbers), numbers == "float32"
        scales = None if is_real else [0.002, 0.003, 0.001]
        weights = const(draw(rng, (3, 2, 3, 4), "float32" if is_real else "int8"), scale=scales)
        bias = const(draw(rng, 3, {"float32": "float32", "int8": "int32", "int16": "int64"}[numbers]))
        strides = {"stride_h": 2, "stride_w": 2, "padding": "SAME"}
        cases += [
            m.op("TRANSPOSE_CONV", const([2, 6, 3, 3]), weights, m.x(2, 3, 2, 4), bias, **strides),
            m.op("BATCH_MATMUL", m.x(2, 1, 3, 4), m.x(3, 4, 5), gain=5),
            m.op("BATCH_MATMUL", m.x(2, 4, 3), m.x(5, 4), gain=5, adjoint_lhs=True, adjoint_rhs=True),
            m.op("FULLY_CONNECTED", m.x(2, 4), m.x(3, 4), bias, gain=5, fused_activation_function="RELU"),
        ]
    if numbers == "int8":
        cases.append(random_layer(rng, "FULLY_CONNECTED", "uint8"))
    check(cases, tmp_path)


RECURRENT = [
    Layer("RNN", activation="relu", time_major=True, state="given"),
    Layer("GRU", backward=True, mask="repeat", state="given", units=5),
    Layer("GRU", reset_after=False, gate_activation="hard_sigmoid_keras2", mask="zero", time_major=True, batch=1),
    Layer("LSTM", cell_clip=0.4, state="given", steps=1, units=9),
]


def test_recurrent_layers(tmp_path):
    layers = [*RECURRENT, Layer("LSTM", state="broadcast", outputs=(2,)), Layer("GRU", input_weights="float16")]
    layers.append(Layer("GRU", input_weights="int8", recurrent_weights="int8", features=7, units=6))
    check([(layer.model(), layer.sample()) for layer in layers], tmp_path)


def test_integer_recurrent_layers(tmp_path):
    types = [("int8", "int8"), ("int16", "int16"), ("int8", "int16"), ("int16", "int8")]
    layers = [IntegerLayer(layer, *pair) for layer, pair in zip(RECURRENT, types, strict=True)]
    check([(layer.model, layer.sample) for layer in layers], tmp_path)


def test_tflites_own_cells_keep_their_state_and_arithmetic(tmp_path):
    layers = [lstm("plain", "integer"), lstm("clip", "integer", time_major=True), lstm("plain", "integer", type="LSTM")]
    layers += [svdf("float", rank=2), svdf("integer", rank=1), svdf("integer", rank=2)]
    check([(layer.model(), layer.samples(1)[0]) for layer in layers], tmp_path, calls=3)
