"""TFLite's LSTM operator, which keeps its state between calls, where the target cannot run it as it is."""

import pytest

from circleopt import optimize
from helpers.deployed import assert_close, counts, on_litert, on_tflite_micro, within_onert_micro
from helpers.lstm_operator import VARIANTS, lstm

LAYERS = {
    **{variant: lstm(variant, "float") for variant in VARIANTS},
    "relu": lstm("plain", "float", time_major=True, options="activation: RELU"),
    "int8": lstm("plain", "asymmetric"),
    "int8 peephole projection": lstm("peephole projection", "symmetric"),
}
each_layer = pytest.mark.parametrize("name", LAYERS)


def tolerance(name):
    return 0.03 if "int8" in name else 1e-5


def from_zero(model, samples):
    return [on_litert(model, [sample], "BUILTIN_REF")[0] for sample in samples]


@each_layer
@pytest.mark.parametrize("goal", ["speed", "memory"])
def test_tflite_micro_keeps_the_state(name, goal):
    model, samples = LAYERS[name].model(), LAYERS[name].samples()
    result = optimize(model, level=1, target="tflite-micro", options={"optimize_for": goal})
    assert "changes_state" not in result.report.effects.values()
    assert_close(on_tflite_micro(result.model, samples), on_litert(model, samples, "BUILTIN_REF"), tolerance(name))


@each_layer
def test_onert_micro_starts_from_zero_and_says_so(name):
    model, samples = LAYERS[name].model(), LAYERS[name].samples()
    result = optimize(model, level=1, target="onert-micro")
    assert any("starts from zero" in warning.message for warning in result.report.warnings)
    assert "changes_state" in result.report.effects.values()
    assert_close(within_onert_micro(result.model, samples), from_zero(model, samples), tolerance(name))


@pytest.mark.parametrize("name", [name for name in LAYERS if "int8" in name])
def test_the_unrolling_pass_keeps_int8_weights(name):
    model, samples = LAYERS[name].model(), LAYERS[name].samples()
    unrolled = optimize(model, ["unroll_unidirseqlstm"]).model
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in counts(unrolled)
    assert {op.inputs[1].type for op in unrolled.operators if op.code == "FULLY_CONNECTED"} == {"INT8"}
    assert_close(on_litert(unrolled, samples, "BUILTIN_REF"), from_zero(model, samples), 1e-4)
