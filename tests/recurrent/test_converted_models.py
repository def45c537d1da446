"""The recurrent passes on models from the real converters, against the outputs recorded from LiteRT."""

import json
from pathlib import Path

import pytest

import circleopt
from helpers import deployed
from helpers.deployed import counts
from helpers.oracle import assert_same, run_litert
from helpers.recurrent_layer import CODE

FOLDER = Path(__file__).resolve().parents[2] / "res/rnn"
FACTS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}


def of_kind(*kinds):
    return [name for name, facts in FACTS.items() if facts["kind"] in kinds]


def load(name):
    return circleopt.load(FOLDER / f"{name}.tflite")


def recorded(name):
    return list(zip(*deployed.recorded(FOLDER / f"{name}.tflite"), strict=True))


def assert_as_recorded(model, name, reset=False):
    interpreter = circleopt.Interpreter(circleopt.load(model.to_bytes("circle")))
    for inputs, outputs in recorded(name):
        if reset:
            interpreter.reset()
        assert_same(interpreter.run(inputs), outputs, FACTS[name]["tolerance"])


@pytest.mark.parametrize("name", FACTS)
def test_the_original_runs(name):
    assert_as_recorded(load(name), name)


@pytest.mark.parametrize("path", sorted(FOLDER.with_name("cells").glob("*.tflite")), ids=lambda path: path.stem)
def test_every_layer_of_the_rarer_kinds_is_recognized(path):
    facts, model = json.loads(path.with_suffix(".json").read_text()), circleopt.load(path)
    assert [layer["kind"] for layer in circleopt.inspect(model, try_commands=False).recurrent_layers] == facts["kinds"]
    fused = circleopt.optimize(model, ["fuse_recurrent"]).model
    assert counts(fused)[CODE] == len(facts["kinds"]) and not {"WHILE", "FULLY_CONNECTED"} & set(counts(fused))
    for inputs, outputs in zip(*deployed.recorded(path), strict=True):
        assert_same(circleopt.Interpreter(fused).run(inputs), outputs, facts["tolerance"])


@pytest.mark.parametrize("name", FACTS)
def test_fuse_recurrent(name):
    model = circleopt.optimize(load(name), ["fuse_recurrent"]).model
    assert (counts(model)[CODE], counts(model)["WHILE"]) == (FACTS[name]["layers"] + FACTS[name]["other_loops"], 0)
    interpreter = circleopt.Interpreter(model)
    for inputs, outputs in recorded(name):
        assert_same(interpreter.run(inputs), outputs, FACTS[name]["tolerance"])


@pytest.mark.parametrize("name", of_kind("gru", "gru_flat"))
def test_fuse_gru(name):
    model = circleopt.optimize(load(name), ["fuse_gru"]).model
    assert (counts(model)["GRU"], counts(model)["WHILE"]) == (FACTS[name]["layers"], FACTS[name]["other_loops"])
    assert not any(code.startswith("CUSTOM") for code in counts(model))
    assert [t.name for t in model.outputs] == [t.name for t in load(name).outputs]
    assert_as_recorded(model, name)


@pytest.mark.parametrize("name", of_kind("lstm"))
def test_fuse_lstm(name):
    result = circleopt.optimize(load(name), ["fuse_lstm"])
    assert counts(result.model)["UNIDIRECTIONAL_SEQUENCE_LSTM"] == FACTS[name]["layers"]
    assert "keeps its state" in result.report.warnings[0].message
    assert_as_recorded(result.model, name, reset=True)
    inputs, outputs = recorded(name)[0]
    assert_same(run_litert(result.model, inputs), outputs)


@pytest.mark.parametrize("name", [name for name in of_kind("gru", "lstm", "other") if "any_" not in name])
def test_unroll_while(name):
    model = circleopt.optimize(load(name), ["unroll_while"]).model
    assert not counts(model)["WHILE"]
    assert all(-1 not in tensor.shape for op in model.operators for tensor in op.outputs)
    assert_as_recorded(model, name)


@pytest.mark.parametrize("name", [name for name in FACTS if "any_" in name])
def test_lowered_lists_run_on_stock_litert(name):
    model = circleopt.optimize(load(name), ["lower_tensor_list"]).model
    for inputs, outputs in recorded(name):
        assert_same(run_litert(model, inputs, "BUILTIN"), outputs)


@pytest.mark.parametrize(
    ("name", "flag", "reason"),
    [
        ("keras3_relu", "fuse_gru", "its candidate uses relu, while Circle's GRU uses tanh"),
        ("keras3_hard_sigmoid", "fuse_gru", "its gates use hard_sigmoid (Keras 3)"),
        ("keras3_reset_before", "fuse_gru", "reset_after=False"),
        ("tfkeras_masked", "fuse_gru", "it has a mask"),
        ("keras3_dynamic_range", "fuse_gru", "its weights are INT8"),
        ("keras3_lstm", "fuse_gru", "--fuse_lstm"),
        ("keras3_last", "fuse_lstm", "it is a GRU, not an LSTM"),
        ("keras3_lstm_any_batch", "fuse_lstm", "--dynamic_batch_to_single_batch"),
        ("keras3_any_length", "unroll_while", "--input_shape"),
    ],
)
def test_a_declined_loop_says_why(name, flag, reason):
    (event,) = circleopt.optimize(load(name), [flag]).report.declined_loops
    assert reason in event.message


def test_unrolling_has_a_limit():
    result = circleopt.optimize(load("keras3_relu"), ["unroll_while"], options={"unroll_limit": 20})
    assert "--unroll_limit" in result.report.declined_loops[0].message


@pytest.mark.parametrize("flag", ["fuse_gru", "unroll_while"])
@pytest.mark.parametrize("name", ["keras3_siamese", "keras3_float16"])
def test_weights_are_stored_once_and_as_small_as_they_were(name, flag):
    def weight_bytes(model):
        arrays = [t.numpy() for g in model.subgraphs for t in g.tensors if t.is_constant]
        return sum({a.ctypes.data: a.nbytes for a in arrays if a.ndim == 2 and min(a.shape) > 1}.values())

    saved = circleopt.load(circleopt.optimize(load(name), [flag]).model.to_bytes("circle"))
    assert 0 < weight_bytes(saved) <= weight_bytes(load(name))


def test_a_list_with_a_static_batch_is_unrolled_too():
    name = "keras3_any_batch_sequence"
    model = circleopt.optimize(load(name), ["dynamic_batch_to_single_batch", "unroll_while"]).model
    assert not {"WHILE", "SHAPE", "DYNAMIC_UPDATE_SLICE"} & set(counts(model))
    inputs, outputs = recorded(name)[1]
    assert_same(run_litert(model, inputs), outputs)


def test_a_fixed_input_shape_reaches_past_a_tensor_list():
    model = circleopt.optimize(load("keras3_any_batch_sequence"), options={"input_shape": {"x": [2, 5, 3]}}).model
    assert model.outputs[0].shape == (2, 5, 4)
