"""TFLite's own LSTM and RNN operators become layers that keep their state. LiteRT is the judge, over several calls."""

import pytest

import circleopt
from helpers.deployed import counts, on_litert
from helpers.layers import Layer, Operand, constant, variable
from helpers.lstm_operator import BATCH, CELLS, STEPS, WIDTH, lstm
from helpers.oracle import assert_same
from helpers.recurrent_layer import CODE
from helpers.svdf_operator import weights


def rnn_operands():
    return [
        weights("float", CELLS, WIDTH),
        weights("float", CELLS, CELLS),
        constant((CELLS,)),
        variable((BATCH, CELLS)),
    ]


def bidirectional_lstm(options, outputs):
    x, *forward = lstm("plain", "float", True).operands
    backward = lstm("plain", "float", True).operands[1:]
    operands = [x, *forward[:17], *backward[:17], *forward[17:19], *backward[17:19], *[None] * 9]
    return Layer("BIDIRECTIONAL_SEQUENCE_LSTM", operands, f"activation: TANH {options}", [None] * outputs)


SEQUENCE = Operand((BATCH, STEPS, WIDTH))
OPERATORS = {
    "sequence": lambda: lstm("plain", "float"),
    "time_major": lambda: lstm("plain", "float", True),
    "relu": lambda: lstm("plain", "float", options="activation: RELU"),
    "hybrid": lambda: lstm("plain", "asymmetric"),
    "step": lambda: lstm("plain", "float", type="LSTM"),
    "rnn_step": lambda: Layer("RNN", [Operand((BATCH, WIDTH)), *rnn_operands()], "activation: RELU"),
    "rnn": lambda: Layer("UNIDIRECTIONAL_SEQUENCE_RNN", [SEQUENCE, *rnn_operands()], "activation: TANH"),
    "both_lstm": lambda: bidirectional_lstm("time_major: true", 2),
    "both_rnn": lambda: Layer(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        [SEQUENCE, *rnn_operands(), *rnn_operands(), None, None, None],
        "activation: TANH merge_outputs: true",
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_becomes_a_layer(name):
    layer = OPERATORS[name]()
    model, samples = layer.model(), layer.samples()
    fused = circleopt.optimize(model, ["fuse_recurrent"]).model
    assert counts(fused)[CODE] == 1 + name.startswith("both")
    interpreter, tolerance = circleopt.Interpreter(fused), 0.05 if name == "hybrid" else 1e-5
    wanted = on_litert(model, samples)
    for sample, want, saved in zip(samples, wanted, on_litert(fused, samples), strict=True):
        assert_same(interpreter.run(sample), want, tolerance)
        assert_same(saved, want, tolerance)


@pytest.mark.parametrize(
    ("variant", "kind", "reason"),
    [("peephole", "float", "peepholes"), ("diagonal", "float", "diagonal"), ("plain", "integer", "integers")],
)
def test_a_variant_is_declined_and_still_listed(variant, kind, reason):
    model = lstm(variant, kind).model()
    (event,) = circleopt.optimize(model, ["fuse_recurrent"]).report.events
    (layer,) = circleopt.inspect(model, try_commands=False).recurrent_layers
    assert reason in event.message and (layer["kind"], layer["reason"]) == ("LSTM", event.message)
