"""Reading the composite `circleopt.recurrent` back, from files that were not written by the code under test."""

import re

import pytest

import circleopt
from helpers import RES
from helpers.composite import CompositeFile
from helpers.deployed import RUNTIMES, assert_close, counts, on_litert, recorded
from helpers.recurrent_layer import Layer

# Like all of res/stored, it comes from res/rnn/keras3_given_state.tflite and is never written anew.
STORED = RES / "stored/composite_v1.tflite"
SAMPLES, OUTPUTS = recorded(RES / "stored/recorded.npz")


def test_the_stored_composite_runs_on_litert_and_in_the_interpreter():
    model = circleopt.load(STORED)
    assert counts(model)["STABLEHLO_COMPOSITE"] == 1
    assert_close(on_litert(model, SAMPLES), OUTPUTS)
    assert_close([circleopt.Interpreter(model).run(sample) for sample in SAMPLES], OUTPUTS)


@pytest.mark.parametrize("target", RUNTIMES)
def test_the_stored_composite_is_lowered_for_any_target(target):
    result = circleopt.optimize(circleopt.load(STORED), target=target)
    assert len(result.model.subgraphs) == 1 and "STABLEHLO_COMPOSITE" not in counts(result.model)
    assert any("tflite-delegate" in warning.message for warning in result.report.warnings) == (target == "tflite")
    assert_close(RUNTIMES[target](result.model, SAMPLES), OUTPUTS)


def test_the_stored_composite_becomes_circles_gru():
    model = circleopt.optimize(circleopt.load(STORED), target="circle").model
    assert counts(model)["GRU"] and "STABLEHLO_COMPOSITE" not in counts(model)
    assert_close([circleopt.Interpreter(model).run(sample) for sample in SAMPLES], OUTPUTS)


@pytest.mark.parametrize("level", [0, 1])
def test_the_delegates_target_keeps_it(level):
    result = circleopt.optimize(circleopt.load(STORED), level=level, target="tflite-delegate")
    assert counts(result.model)["STABLEHLO_COMPOSITE"] == 1 and not result.report.warnings
    assert_close(on_litert(result.model, SAMPLES), OUTPUTS)


@pytest.mark.parametrize("weights", ["float32", "float16", "int8"])
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_the_decomposition_shares_the_weights(kind, weights):
    layer = Layer(kind, steps=40, batch=1, features=128, units=128, input_weights=weights, recurrent_weights=weights)
    file = circleopt.optimize(layer.model(), level=1, target="tflite-delegate").model.to_bytes("tflite")
    for matrix in layer.parameters[:2]:
        assert file.count(matrix.stored[0].tobytes()) == file.count(matrix.stored[-1].tobytes()) == 1


def composite_with(version=1, **attributes):
    file = CompositeFile(Layer("LSTM"))
    file.options.version = version
    file.attributes = {key: value for key, value in (file.attributes | attributes).items() if value is not None}
    return circleopt.load(file.to_bytes())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"version": 2}, "it has version 2"),
        ({"peephole": True}, "'peephole' is not known"),
        ({"backward": None}, "backward"),
        ({"kind": 7}, "kind"),
        ({"kind": 1}, "weights"),
        ({"operands": 0b111}, "does not describe its operands"),
        ({"operands": -1}, "does not describe its operands"),
        ({"outputs": 0b1011}, "does not describe its outputs"),
        ({}, "its decomposition gives"),  # that of the helper is a dummy
    ],
)
def test_what_is_not_understood_stays_a_composite(change, reason):
    result = circleopt.optimize(composite_with(**change), target="tflite")
    assert counts(result.model)["STABLEHLO_COMPOSITE"] == 1
    assert any(re.search(reason, event.message) for event in result.report.declined)
