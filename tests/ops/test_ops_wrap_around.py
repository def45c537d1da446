"""Where LiteRT and TFLite Micro overflow, the interpreter does too. Saturating would hide the fault from `compare`."""

import numpy as np
import pytest

import circleopt
from helpers.deployed import on_litert, on_tflite_micro
from helpers.oracle import assert_same, const, given, one_op, result

IMAGE = given(np.full((1, 300, 300, 1), 30_000, "int16"), scale=1e-3)
WINDOW = {"filter_height": 300, "filter_width": 300, "stride_h": 1, "stride_w": 1, "padding": "VALID"}
FACTORS = given(np.arange(-32_000, 32_000, 4_000, dtype="int16"), scale=1e-3)


@pytest.mark.parametrize(
    ("code", "operands", "scale", "options"),
    [
        ("MUL", [FACTORS, FACTORS], 1e-7, {}),
        ("MEAN", [IMAGE, const([1, 2])], 1e-3, {}),
        ("SUM", [IMAGE, const([1, 2])], 100.0, {}),
        ("AVERAGE_POOL_2D", [IMAGE], 1e-3, WINDOW),
    ],
)
def test_a_16_bit_operator_wraps_around(code, operands, scale, options):
    model, sample = one_op(code, operands, [result("int16", scale)], **options)
    ours = circleopt.Interpreter(model).run(sample)
    assert ours[0].min() < 0  # every true result is positive
    assert_same(ours, on_litert(model, [sample])[0], steps=1)
    assert_same(ours, on_tflite_micro(model, [sample])[0], steps=1)
