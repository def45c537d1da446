"""LSTM, RNN and SVDF against LiteRT, over several calls, so that their state counts."""

import numpy as np
import pytest

import circleopt
from helpers.layers import Layer, Operand, assert_like_litert, assert_same, constant, variable
from helpers.lstm_operator import BATCH, CELLS, STEPS, VARIANTS, WIDTH, lstm
from helpers.svdf_operator import hybrid_option, svdf, weights


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["float", "symmetric", "asymmetric", "integer"])
@pytest.mark.parametrize("time_major", [False, True])
def test_sequence_lstm(variant, kind, time_major):
    assert_like_litert(lstm(variant, kind, time_major))


@pytest.mark.parametrize("variant", VARIANTS[::5])
@pytest.mark.parametrize("kind", ["float", "symmetric", "integer"])
def test_lstm_of_one_step(variant, kind):
    assert_like_litert(lstm(variant, kind, type="LSTM"))


@pytest.mark.parametrize(("variant", "activation"), [("plain", "RELU"), ("diagonal", "TANH")])
def test_lstm_options(variant, activation):
    assert_like_litert(lstm(variant, "float", options=f"activation: {activation}"))


def test_reset_clears_the_state():
    layer = lstm("plain", "integer")
    interpreter, sample = circleopt.Interpreter(layer.model()), layer.samples()[0]
    first = interpreter.run(sample)[0]
    assert not np.array_equal(interpreter.run(sample)[0], first)
    interpreter.reset()
    assert_same(interpreter.run(sample)[0], first)


def test_a_constant_state_is_only_a_start():
    layer = lstm("plain", "float")
    layer.operands[18].role = layer.operands[19].role = "constant"
    first, second = layer.run(layer.samples(1) * 2)
    assert_same(second[0], first[0], tolerance=0)


@pytest.mark.parametrize("kind", ["float", "symmetric", "asymmetric"])
@pytest.mark.parametrize(
    ("type", "shape", "options"),
    [
        ("RNN", (BATCH, WIDTH), "activation: RELU"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", (BATCH, STEPS, WIDTH), "activation: TANH"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", (STEPS, BATCH, WIDTH), "activation: RELU6 time_major: true"),
    ],
)
def test_rnn(kind, type, shape, options):
    matrices = [weights(kind, CELLS, WIDTH), weights(kind, CELLS, CELLS)]
    operands = [Operand(shape), *matrices, constant((CELLS,)), variable((BATCH, CELLS))]
    assert_like_litert(Layer(type, operands, options + hybrid_option(kind)))


@pytest.mark.parametrize("kind", ["float", "symmetric", "asymmetric", "integer"])
@pytest.mark.parametrize("rank", [1, 2])
def test_svdf(kind, rank):
    assert_like_litert(svdf(kind, rank))


# LiteRT's batch-major LSTM gives other values merged than apart, so the RNN alone checks that case.
@pytest.mark.parametrize(
    ("type", "time_major", "merges", "auxiliary"),
    [("LSTM", 0, 0, 0), ("LSTM", 1, 1, 1), ("RNN", 0, 0, 0), ("RNN", 0, 1, 0), ("RNN", 1, 1, 1)],
)
def test_bidirectional(type, time_major, merges, auxiliary):
    x, *forward = lstm("plain", "float", time_major).operands
    backward = lstm("peephole", "float").operands[1:]
    if type == "LSTM":
        operands = forward[:17] + backward[:17] + forward[17:19] + backward[17:19]
    else:
        operands = [forward[0], forward[4], forward[11], forward[17]] * 2
    rest = [x if auxiliary else None] + [None] * (8 if type == "LSTM" else 2)
    options = f"activation: TANH time_major: {time_major} merge_outputs: {merges}"
    layer = Layer(f"BIDIRECTIONAL_SEQUENCE_{type}", [x, *operands, *rest], options, [None] * (2 - merges))
    assert_like_litert(layer)
