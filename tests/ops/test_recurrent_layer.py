"""The internal recurrent operator in the interpreter, against NumPy."""

import numpy as np
import pytest

import circleopt
from helpers.recurrent_layer import ACTIVATIONS, CODE, Layer

CELLS = [{"kind": "RNN"}, {"kind": "GRU"}, {"kind": "GRU", "reset_after": False}, {"kind": "LSTM"}]
VARIANTS = [
    {},
    {"backward": True, "time_major": True, "state": "given"},
    {"mask": "repeat", "state": "broadcast", "bias": False},
    {"mask": "zero", "backward": True, "steps": None, "batch": None},
    {"input_weights": "float16", "cell_clip": 0.3, "output_activation": "linear"},
    {"input_weights": "int8", "recurrent_weights": "int8_per_tensor"},
    *({"activation": name, "gate_activation": name, "steps": 3} for name in ACTIVATIONS),
]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_matches_numpy(cell, variant):
    layer = Layer(**cell, **variant)
    sample = layer.sample()
    tolerance = 2e-2 if "int8" in layer.input_weights else 2e-5
    for got, want in zip(circleopt.Interpreter(layer.model()).run(sample), layer.expected(sample), strict=True):
        np.testing.assert_allclose(got, want, atol=tolerance, rtol=tolerance)


def test_operands_that_do_not_fit_are_refused():
    builder = circleopt.Model().main.builder()
    x = builder.input("x", [2, 5, 3])
    with pytest.raises(circleopt.Error, match="does not have 7 features"):
        Layer(features=7).add_to(builder, x)
    with pytest.raises(circleopt.Error, match="mask"):
        Layer(mask="zero").add_to(builder, x)
    with pytest.raises(circleopt.Error, match="initial state must be"):
        Layer().add_to(builder, x, [np.zeros((3, 4), np.float32)])
    with pytest.raises(circleopt.Error, match="not a FlexBuffer map"):
        builder.op_n(CODE, *[x] * 8, outputs=2, custom_options=b"?")
