"""Every cell is recognized in every form, and a near miss is declined for its true reason. LiteRT is the judge."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import circleopt
from helpers.cells import Cell, Network
from helpers.deployed import counts
from helpers.loops import model_with_inputs
from helpers.oracle import assert_same, run_litert
from helpers.recurrent_layer import CODE

ACTIVATIONS = ["tanh", "sigmoid", "relu", "linear", "hard_sigmoid (Keras 2)", "hard_sigmoid (Keras 3)"]
RNN, GRU, RESET_BEFORE, LSTM = CELLS = [Cell("RNN"), Cell("GRU"), Cell("GRU", reset_after=False), Cell("LSTM")]
FORMS = ["loop", "unrolled"]
ARITHMETIC = {"WHILE", "FULLY_CONNECTED", "MUL", "TANH", "LOGISTIC", "SELECT_V2"}


def label(value):
    if not isinstance(value, Cell):
        return None
    return "-".join(
        [value.kind, *(f"{k}={v}" for k, v in vars(value).items() if k != "kind" and v != getattr(LSTM, k))]
    )


def fuse(model):
    return circleopt.optimize(model, ["fuse_recurrent"])


def assert_keeps_values(model, result, sample, tolerance=1e-5):
    assert_same(circleopt.Interpreter(result).run(sample), run_litert(model, sample), tolerance)


def fused_layers(network, tolerance=1e-5):
    """What `inspect` says of the layers that take the place of all the network's arithmetic."""
    model = network.model()
    fused = fuse(model).model
    assert (counts(fused)[CODE], ARITHMETIC & set(counts(fused))) == (len(network.cells), set())
    assert_keeps_values(model, fused, network.sample(), tolerance)
    layers = circleopt.inspect(fused, try_commands=False).recurrent_layers
    assert [(layer["kind"], layer["steps"]) for layer in layers] == [(c.kind, network.steps) for c in network.cells]
    return layers


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cell", CELLS, ids=label)
@pytest.mark.parametrize("index", range(len(ACTIVATIONS)))
def test_every_activation(index, cell, form):
    cell = replace(cell, candidate=ACTIVATIONS[index], gates=ACTIVATIONS[index - 2])
    (layer,) = fused_layers(Network((cell,), form), 1e-4)
    assert layer["activations"]["candidate"] == cell.candidate
    assert layer["activations"].get("gates", cell.gates) == cell.gates
    assert layer["reset_after"] == (cell.reset_after if cell.kind == "GRU" else None)


@pytest.mark.parametrize(
    ("cell", "form", "mask", "state"), [*product(CELLS, FORMS, [None, "repeat", "zero"], ["given", "zeros"])], ids=label
)
def test_masks_and_states(cell, form, mask, state):
    backward = state == "zeros"
    (layer,) = fused_layers(Network((cell,), form, mask, state, backward))
    assert (layer["mask"], layer["backward"]) == (mask, backward)


@pytest.mark.parametrize("cell", CELLS, ids=label)
def test_a_state_of_one_row_is_broadcast(cell):
    fused_layers(Network((cell,), state="row"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cell", CELLS, ids=label)
def test_a_single_step(cell, form):
    fused_layers(Network((cell,), form, steps=1))


@pytest.mark.parametrize("cell", [GRU, LSTM], ids=label)
def test_a_single_step_whose_state_was_folded_away(cell):
    fused_layers(Network((cell,), "unrolled", state="zeros", steps=1))


@pytest.mark.parametrize("cell", [RNN, LSTM], ids=label)
def test_a_learned_state_is_recovered_from_the_first_biases(cell):
    network = Network((replace(cell, spelling="learned"),), "unrolled", state="zeros")
    fused_layers(network)
    (op,) = fuse(network.model()).model.operators
    assert_same([op.inputs[5].numpy()], [np.float32([[-1, 0.5, 2]])], 1e-4)
    # With a mask, the first step keeps zeros where it is masked, and so is no step on that state.
    masked = replace(network, mask="repeat")
    assert_keeps_values(masked.model(), fuse(masked.model()).model, masked.sample())


@pytest.mark.parametrize(("code", "axis"), [*product(["PACK", "CONCATENATION"], [0, 1]), ("PACK", 2)])
def test_steps_that_are_joined_again_are_the_sequence(code, axis):
    network = Network((LSTM,), "unrolled")
    model = network.model()
    b, rows = model.main.builder(), model.outputs[0].producer.inputs
    model.main.outputs = [b.concat(rows, axis) if code != "PACK" else b.op(code, *rows, values_count=3, axis=axis)]
    model.main.remove_unused()
    fused = fuse(model).model
    assert counts(fused)["UNPACK"] == (axis == 2)
    assert_keeps_values(model, fused, network.sample())


@pytest.mark.parametrize("backward", [False, True])
def test_nothing_is_left_of_unrolled_steps(backward):
    model = Network((LSTM,), "unrolled", backward=backward).model()
    assert counts(fuse(model).model) == {CODE: 1}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "cell",
    [Cell(spelling="joined"), Cell("RNN", spelling="joined"), Cell("GRU", spelling="lerp"), Cell(spelling="clipped")],
    ids=label,
)
def test_other_spellings(cell, form):
    fused_layers(Network((cell,), form))


@pytest.mark.parametrize("cell", CELLS[1:], ids=label)
def test_unrolled_steps_with_dropout_masks_of_ones(cell):
    network = Network((replace(cell, spelling="dropout"),), "unrolled")
    fused_layers(network)
    model = network.model()
    model.main.outputs = model.outputs[1:2]
    model.main.remove_unused()
    assert counts(fuse(model).model)[CODE] == 1


@pytest.mark.parametrize(
    ("form", "mask", "state"),
    [("loop", None, "given"), ("loop", "zero", "zeros"), ("unrolled", None, "given"), ("unrolled", None, "zeros")],
)
def test_stacked_cells(form, mask, state):
    fused_layers(Network((LSTM, GRU, RNN, replace(LSTM, units=2)), form, mask, state))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cell", CELLS, ids=label)
@pytest.mark.parametrize("weights", [("float16", "int8"), ("int8_per_tensor", "float32")])
def test_weights_keep_their_type(weights, cell, form):
    (layer,) = fused_layers(Network((replace(cell, weights=weights),), form), 0.03)
    assert list(layer["weights"].values()) == [dtype.split("_")[0].upper() for dtype in weights]


@pytest.mark.parametrize(
    "cell",
    [
        Cell("GRU", weights=("int8", "int8_per_tensor"), spelling="complement"),
        Cell(weights=("int8_per_tensor", "int8_per_tensor"), spelling="batch_matmul"),
        Cell(weights=("int8", "int8"), spelling="dropout"),
    ],
    ids=label,
)
def test_int8_weights_stay_int8_in_other_spellings(cell):
    (layer,) = fused_layers(Network((cell,)), 0.03)
    assert layer["weights"] == {"input": "INT8", "recurrent": "INT8"}


@pytest.mark.parametrize("order", [1, -1])
def test_a_single_step_takes_the_state_that_lies_beside_its_cell_state(order):
    model = model_with_inputs((1, 3), (1, 3, 2))
    b, (x, packed) = model.main.builder(), model.inputs
    h, c = b.op_n("UNPACK", packed, outputs=2, num=2, axis=2)
    x, h = (b.op("ABS", x), h)[::order]
    model.main.outputs = LSTM.step(b, x, [h, c])
    layer = next(op for op in fuse(model).model.operators if op.code == CODE)
    assert layer.inputs[5].producer.code == "UNPACK"


def test_weights_that_the_model_dequantizes_do_not_make_it_hybrid():
    cell = Cell(units=48, weights=("float32", "int8_dequantized"))
    (layer,) = fused_layers(Network((cell,)))
    assert layer["weights"]["recurrent"] == "FLOAT32"
    result = circleopt.optimize(Network((cell,)).model(), level=1, target="tflite")
    assert "bytes more" in result.report.declined_loops[0].message


NEAR_MISSES = [
    *((replace(cell, candidate="elu"), "activation ends in ELU") for cell in CELLS),
    *((replace(cell, candidate="relu6"), "activation ends in RELU6") for cell in CELLS),
    *((replace(cell, gates="sin"), "gate's activation ends in SIN") for cell in CELLS[1:]),
    *((replace(cell, fault="two gate activations"), "gates have different activations") for cell in CELLS[1:]),
    *((replace(cell, fault="two inputs"), "more than the state and one input") for cell in CELLS[1:]),
    *((replace(cell, fault="blind gate"), "does not depend on the state") for cell in CELLS[1:]),
    *((replace(cell, fault="input without weights"), "more than a sum of matmuls") for cell in CELLS),
    (replace(RESET_BEFORE, fault="no reset"), "has no reset gate"),
    *((replace(cell, gates="float16 hard_sigmoid"), "whose 1 / 6 is float16") for cell in CELLS[1:]),
    (replace(LSTM, fault="peephole"), "peephole"),
]
# Without a loop, these are arithmetic like any other, so nothing is said of them.
OTHER_MIXES = [
    (replace(RNN, fault="leak"), "a sum or a multiple of TANH"),
    *((replace(cell, fault="leak"), "its new state is not") for cell in CELLS[1:]),
    (replace(LSTM, fault="old cell state"), "its new state is not"),
]


@pytest.mark.parametrize(("cell", "reason"), NEAR_MISSES + OTHER_MIXES, ids=label)
def test_a_near_miss_in_a_loop_is_declined(cell, reason):
    model = circleopt.load(Network((cell,)).model().to_bytes("tflite"))
    result = fuse(model)
    (event,) = result.report.declined_loops
    assert reason in event.message and result.model.to_bytes() == model.to_bytes()


@pytest.mark.parametrize(("cell", "reason"), NEAR_MISSES + [(cell, None) for cell, _ in OTHER_MIXES], ids=label)
def test_an_unrolled_near_miss_is_left_alone(cell, reason):
    report = fuse(Network((cell,), "unrolled").model()).report
    assert not report.changed
    assert reason is None or cell.kind == "RNN" or reason in report.declined[0].message


@pytest.mark.parametrize("cell", CELLS, ids=label)
def test_a_masked_output_that_does_not_start_as_zeros_is_declined(cell):
    (event,) = fuse(Network((cell,), mask="stale").model()).report.declined_loops
    assert "neither zeros nor the last unmasked output" in event.message


def test_dense_layers_are_no_recurrent_layer():
    model, rng = model_with_inputs((2, 4), (2, 4)), np.random.default_rng(0)
    b, (x, y) = model.main.builder(), model.inputs
    for _ in range(3):
        sides = [b.op("FULLY_CONNECTED", side, rng.normal(size=(4, 4)).astype("f"), None) for side in (x, y)]
        x = b.op("TANH", b.op("ADD", *sides))
    model.main.outputs = [b.op("SOFTMAX", x, beta=1.0)]
    assert not fuse(model).report.events


def test_a_step_that_is_computed_for_its_shape_goes():
    model = model_with_inputs((-1, 3), (-1, 3))
    b, (x, h) = model.main.builder(), model.inputs
    model.main.outputs = [b.op("ZEROS_LIKE", GRU.step(b, x, [h])[0])]
    model.main.remove_unused()
    assert not circleopt.inspect(model, try_commands=False).recurrent_layers


def test_fuse_lstm_takes_unrolled_steps():
    network = Network((LSTM,), "unrolled", state="zeros")
    model = network.model()
    model.main.outputs = model.outputs[:2]
    fused = circleopt.optimize(model, ["fuse_lstm"]).model
    assert (counts(fused)["UNIDIRECTIONAL_SEQUENCE_LSTM"], ARITHMETIC & set(counts(fused))) == (1, set())
    assert_same(run_litert(fused, network.sample()), run_litert(model, network.sample()))
    assert "it is an LSTM, not a GRU" in circleopt.optimize(model, ["fuse_gru"]).report.declined[0].message


def damage(graph, rng):
    """One float operand is scaled, or becomes another tensor of its shape; or an inner value becomes an output."""
    ops = graph.operators
    places = [i for i, op in enumerate(ops) if op.output.type == "FLOAT32" and len(op.output.shape) == 2]
    place = rng.choice(places)
    op = ops[place]
    if graph.index == 0 and rng.random() < 0.2:
        graph.outputs = [*graph.outputs, op.output]
        return
    slot = rng.choice([i for i, x in enumerate(op.inputs) if x and x.type == "FLOAT32"])
    earlier = [*graph.inputs, *(y for before in ops[:place] for y in before.outputs)]
    alike = [y for y in earlier if (y.type, y.shape) == ("FLOAT32", op.inputs[slot].shape)]
    if alike and rng.random() < 0.7:
        op.set_input(slot, alike[rng.integers(len(alike))])
    else:
        op.set_input(slot, graph.builder(before=op).op("MUL", op.inputs[slot], float(rng.choice([0.9, -1]))))


@pytest.mark.parametrize("seed", range(200))
def test_a_damaged_network_keeps_its_values(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    cells = tuple(
        replace(pick(*CELLS), candidate=pick(*ACTIVATIONS), gates=pick(*ACTIVATIONS)) for _ in range(pick(1, 1, 2))
    )
    network = Network(cells, pick(*FORMS), pick(None, "repeat", "zero"), pick("given", "zeros"), pick(False, True))
    model = network.model()
    damage(model.subgraphs[-1], rng)
    assert_keeps_values(model, fuse(model).model, network.sample(), 1e-3)
