"""The arithmetic of the integer recurrent layer, against the same weights in float64."""

import numpy as np
import pytest

import circleopt
from helpers.integer_layer import IntegerLayer
from helpers.recurrent_layer import ACTIVATIONS, Layer

CELLS = [{"kind": "RNN"}, {"kind": "GRU"}, {"kind": "GRU", "reset_after": False}, {"kind": "LSTM"}]


def errors(case):
    """Of each result, as a share of its range."""
    got = case.real(circleopt.Interpreter(case.model).run(case.sample))
    return [np.abs(a - b) / max(np.abs(b).max(), 1) for a, b in zip(got, case.expected, strict=True)]


def assert_within(case, bound):
    assert max(error.max() for error in errors(case)) <= bound


@pytest.mark.parametrize("cell", CELLS, ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("gate", ["sigmoid", "hard_sigmoid_keras2", "hard_sigmoid_keras3", "tanh"])
def test_activations(cell, activation, gate):
    layer = Layer(**cell, activation=activation, gate_activation=gate, features=9, units=7, state="given")
    assert_within(IntegerLayer(layer), 1e-3 if gate == "tanh" else 4e-4)


@pytest.mark.parametrize("cell", CELLS[1:], ids=str)
@pytest.mark.parametrize("gate", ["relu", "linear"])
def test_unbounded_gates(cell, gate):
    assert_within(IntegerLayer(Layer(**cell, gate_activation=gate, steps=3, units=6, state="given")), 2e-3)


@pytest.mark.parametrize("mask", [None, "repeat", "zero"])
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("time_major", [False, True])
def test_masks_and_directions(mask, backward, time_major):
    layer = Layer("LSTM", batch=4, mask=mask, backward=backward, time_major=time_major, state="given", cell_clip=0.6)
    assert_within(IntegerLayer(layer, "int16"), 3e-4)


def test_an_int8_sequence_is_the_state_rounded():
    case = IntegerLayer(Layer(units=13, steps=20), sequence_type="int8")
    assert errors(case)[0].max() <= case.encodings[0][0] / 2 + 3e-4


@pytest.mark.parametrize("input_type", ["int8", "int16"])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("gain", [1e-3, 30, 3000])
def test_inputs_of_any_size(input_type, activation, gain):
    layer = Layer("RNN" if activation == "relu" else "GRU", activation=activation, features=20, units=16)
    assert_within(IntegerLayer(layer, input_type, gain=gain), 1e-3)


def test_a_long_row_does_not_overflow():
    layer = Layer("RNN", features=3000, steps=1, batch=1, activation="linear")
    case = IntegerLayer(layer, "int16")
    weights = Layer(**{**vars(layer), "input_weights": "int8"}).parameters[0].stored
    worst = np.where(weights[0] < 0, -32768, 32767).astype("int16").reshape(1, 1, -1)
    assert circleopt.Interpreter(case.model).run([worst])[1][0, 0] == 32767
    assert_within(case, 3e-4)


@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_errors_do_not_build_up(cell):
    sequence = errors(IntegerLayer(Layer(**cell, steps=1000, batch=1, features=8, units=16)))[0][0]
    assert sequence.max() < 3e-4
    assert sequence[900:].mean() < 1.3 * sequence[:100].mean()


@pytest.mark.parametrize(("bias", "bound"), [(20, 0), (9, 2e-2), (6, 4e-3), (4, 1e-3)])
def test_a_gru_that_remembers_for_a_thousand_steps(bias, bound):
    """The state moves by less than its resolution in a step, or not at all."""
    layer = Layer(steps=1000, batch=1, units=16, state="given", input_weights="int8", recurrent_weights="int8")
    layer.parameters[2][:16] = bias
    assert_within(IntegerLayer(layer), bound + 2e-5)
