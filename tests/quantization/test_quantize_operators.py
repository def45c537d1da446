"""Every integer kernel that the quantizer counts on is there, and right, on LiteRT and on TFLite Micro."""

import numpy as np
import pytest

import circleopt
from circleopt.quantization import quantize_with_report
from circleopt.quantization.operators import RECURRENT, RULES
from helpers.quantized import UNIT_STEPS, Micro, build, float_operators, litert, normal, only, samples_for, snr

POOL = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
MASK = normal(1, 4, 4, 8) > 0
PADDING = [[0, 0], [1, 1], [1, 0], [0, 0]]


def parts(code, x, *operands, count, **options):
    return x.subgraph.builder().op_n(code, *operands, outputs=count, **options)


def unary(code, *operands, **options):
    return lambda op, x, y: op(code, x, *operands, **options)


def binary(code, **options):
    return lambda op, x, y: op(code, x, y, **options)


CASES = {
    **{code: unary(code) for code in ("ABS", "ELU", "EXP", "GELU", "HARD_SWISH", "L2_NORMALIZATION", "LOGISTIC")},
    **{code: unary(code) for code in ("LOG_SOFTMAX", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "TANH")},
    **{code: binary(code) for code in ("ADD", "MAXIMUM", "MINIMUM", "MUL", "SQUARED_DIFFERENCE", "SUB")},
    **{code: unary(code, [1, 2], keep_dims=True) for code in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM")},
    **{code: unary(code, **POOL) for code in ("AVERAGE_POOL_2D", "MAX_POOL_2D")},
    **{code: unary(code, [7, 7]) for code in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")},
    **{code: unary(code, block_size=2) for code in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")},
    **{code: unary(code, PADDING) for code in ("MIRROR_PAD", "PAD")},
    **{code: unary(code, 3, output_type="INT32") for code in ("ARG_MAX", "ARG_MIN")},
    **{code: lambda op, x, y, code=code: op(code, MASK, x, y) for code in ("SELECT", "SELECT_V2")},
    "BATCH_MATMUL": binary("BATCH_MATMUL", adj_y=True),
    "BATCH_TO_SPACE_ND": lambda op, x, y: op(
        "BATCH_TO_SPACE_ND", op("RESHAPE", x, [4, 2, 2, 8]), [2, 2], [[0, 0], [0, 0]]
    ),
    "BROADCAST_TO": unary("BROADCAST_TO", [2, 4, 4, 8]),
    "CONCATENATION": lambda op, x, y: op("CONCATENATION", x, op("TANH", y), op("LOGISTIC", y), axis=3),
    "CONV_2D": unary("CONV_2D", normal(6, 3, 3, 8), normal(6), **UNIT_STEPS),
    "DEPTHWISE_CONV_2D": unary("DEPTHWISE_CONV_2D", normal(1, 3, 3, 16), normal(16), depth_multiplier=2, **UNIT_STEPS),
    "DYNAMIC_UPDATE_SLICE": lambda op, x, y: op(
        "DYNAMIC_UPDATE_SLICE", x, op("MEAN", y, [1], keep_dims=True), [0, 2, 0, 0]
    ),
    "EXPAND_DIMS": unary("EXPAND_DIMS", 0),
    "FILL": lambda op, x, y: op("FILL", [2, 3], op("REDUCE_MAX", x, [0, 1, 2, 3])),
    "FULLY_CONNECTED": unary("FULLY_CONNECTED", normal(5, 128), None),
    "GATHER": unary("GATHER", [2, 0], axis=1),
    "GATHER_ND": unary("GATHER_ND", [[0, 1], [0, 3]]),
    "LEAKY_RELU": unary("LEAKY_RELU", alpha=0.2),
    "PACK": binary("PACK", values_count=2),
    "PADV2": unary("PADV2", PADDING, 9.0),
    "PRELU": unary("PRELU", normal(1, 1, 8)),
    "RESHAPE": unary("RESHAPE", [16, 8]),
    "REVERSE_V2": unary("REVERSE_V2", [1]),
    "RSQRT": lambda op, x, y: op("RSQRT", op("ADD", op("ABS", x), 1.0)),
    "SLICE": unary("SLICE", [0, 1, 0, 0], [1, 2, 4, 4]),
    "SOFTMAX": unary("SOFTMAX", beta=1.0),
    "SPACE_TO_BATCH_ND": unary("SPACE_TO_BATCH_ND", [2, 2], [[1, 1], [0, 0]]),
    "SPLIT": lambda op, x, y: parts("SPLIT", x, 3, x, count=2, num_splits=2),
    "SPLIT_V": lambda op, x, y: parts("SPLIT_V", x, x, [3, 5], 3, count=2, num_splits=2),
    "SQUEEZE": unary("SQUEEZE", squeeze_dims=[0]),
    "STRIDED_SLICE": unary("STRIDED_SLICE", [0, 0, 0, 0], [1, 4, 4, 8], [1, 2, 1, 3]),
    "TILE": unary("TILE", [1, 2, 1, 1]),
    "TRANSPOSE": unary("TRANSPOSE", [0, 3, 1, 2]),
    "TRANSPOSE_CONV": lambda op, x, y: op(
        "TRANSPOSE_CONV", [1, 8, 8, 3], normal(3, 3, 3, 8), x, stride_h=2, stride_w=2
    ),
    "UNPACK": lambda op, x, y: parts("UNPACK", x, x, count=4, num=4, axis=1),
}
TESTED_ELSEWHERE = {"ASSIGN_VARIABLE", "READ_VARIABLE", "GREATER", "RANK", "SHAPE", RECURRENT}


def case(body):
    model = build(body, x=[1, 4, 4, 8], y=[1, 4, 4, 8])
    return model, samples_for(model, 8, [1, 3])


def test_every_rule_has_a_case():
    assert set(RULES) == set(CASES) | TESTED_ELSEWHERE


@pytest.mark.parametrize(("code", "dtype"), [(code, dtype) for code in CASES for dtype in RULES[code].types])
def test_integer_kernel(code, dtype):
    model, samples = case(CASES[code])
    least = 17 if code.startswith("ARG") else 26 if dtype == "int8" else 40
    quantized, report = quantize_with_report(model, samples, dtype, target="tflite")
    assert not report.float_operators
    assert set(float_operators(quantized)) <= {"QUANTIZE", "DEQUANTIZE"}
    assert snr(model, quantized, samples) > least

    quantized, report = quantize_with_report(model, samples, dtype)
    assert not report.float_operators or any("on tflite-micro" in op.reason for op in report.float_operators)
    assert dtype == "int16" or code == "EXP" or not report.float_operators
    if not report.notes:  # which would say that TFLite Micro lacks the operator even in float
        assert snr(model, quantized, samples, Micro) > least


@pytest.mark.parametrize("runtime", [litert, Micro])
@pytest.mark.parametrize(
    "body",
    [
        unary("NEG"),
        unary("SQUARE"),
        unary("DIV", 4 + normal(8)),
        unary("BATCH_MATMUL", normal(8, 5)),
        unary("BATCH_MATMUL", normal(5, 8), adj_y=True),
        unary("BATCH_MATMUL", normal(1, 4, 8, 5)),
    ],
)
def test_operators_that_are_respelled_to_have_an_integer_form(body, runtime):
    model, samples = case(body)
    quantized = circleopt.quantize(model, samples)
    assert float_operators(quantized) == ["QUANTIZE", "DEQUANTIZE"]
    assert snr(model, quantized, samples, runtime) > 28


@pytest.mark.parametrize("runtime", [litert, Micro])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    "nothing",
    [
        lambda op, x: op("SUB", x, x),
        lambda op, x: op("MUL", x, np.zeros(8)),
        lambda op, x: op("RELU", op("SUB", -1.0, op("ABS", x))),
        lambda op, x: op("FULLY_CONNECTED", x, np.zeros((8, 8)), np.zeros(8), keep_num_dims=True),
        lambda op, x: op(
            "FULLY_CONNECTED", x, normal(8, 8), np.full(8, -1e3), keep_num_dims=True, fused_activation_function="RELU"
        ),
    ],
)
def test_a_tensor_that_is_always_zero(nothing, dtype, runtime):
    model, samples = case(lambda op, x, y: [op("ADD", zero := nothing(op, x), y), op("LOGISTIC", zero)])
    assert snr(model, circleopt.quantize(model, samples, dtype), samples, runtime) > 30


def test_the_scales_that_the_specification_fixes():
    codes = ("LOGISTIC", "TANH", "L2_NORMALIZATION", "LOG_SOFTMAX")
    model, samples = case(lambda op, x, y: [*(op(code, x) for code in codes), op("SOFTMAX", x, beta=1.0)])
    quantized = circleopt.quantize(model, samples)
    found = [only(quantized, code)[0].output.quantization for code in (*codes, "SOFTMAX")]
    expected = [(256, -128), (128, 0), (128, 0), (16, 127), (256, -128)]
    assert [(1 / q.scale[0], q.zero_point[0]) for q in found] == expected
