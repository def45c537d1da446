"""The host's vectorized integer kernels give the bits of the interpreter's plain loops."""

import numpy as np
import pytest

import circleopt
from circleopt._core import simd_variants
from helpers.integer_layer import IntegerLayer
from helpers.oracle import assert_same, draw, given, one_op, result
from helpers.random_layers import CODES, SIZES, random_layer
from helpers.recurrent_layer import Layer

TYPES = ["int8", "uint8", "int16"]


def assert_variants_agree(model, sample):
    *tuned, plain = (circleopt.Interpreter(model, variant=name).run(sample) for name in simd_variants())
    for outputs in tuned:
        assert_same(outputs, plain)


def encoding(rng, dtype):
    return {"scale": 2 ** rng.uniform(-7, -3), "zero_point": 0 if dtype == "int16" else int(draw(rng, (), dtype))}


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("dtype", TYPES)
def test_layers(code, dtype):
    rng = np.random.default_rng(0)
    for _ in range(8):
        assert_variants_agree(*random_layer(rng, code, dtype))


@pytest.mark.parametrize("code", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("dtype", TYPES)
def test_arithmetic(code, dtype):
    rng = np.random.default_rng(0)
    for size in SIZES[::3]:
        shapes = rng.permutation([(9, size), [(9, size), (9, 1), (1, size), (1, 1)][rng.integers(4)]])
        operands = [given(draw(rng, shape, dtype), **encoding(rng, dtype)) for shape in shapes]
        assert_variants_agree(*one_op(code, operands, [result(dtype, **encoding(rng, dtype))]))


@pytest.mark.parametrize("dtype", TYPES)
def test_quantize(dtype):
    halves = np.float32(np.arange(-300, 300) / 2)
    reals = np.float32([*halves, *np.nextafter(halves, 0), np.nan, np.inf, -np.inf, 1e30, -1e30])
    assert_variants_agree(*one_op("QUANTIZE", [reals], [result(dtype, 1.0, 3)]))
    rng = np.random.default_rng(0)
    for source in TYPES:
        x = given(draw(rng, 301, source), **encoding(rng, source))
        assert_variants_agree(*one_op("QUANTIZE", [x], [result(dtype, **encoding(rng, dtype))]))


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers(kind):
    case = IntegerLayer(Layer(kind, features=21, units=35))
    assert_variants_agree(case.model, case.sample)
