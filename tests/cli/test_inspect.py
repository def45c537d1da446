"""`inspect` names each layer and one command for each target, and its picture stays small."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

import circleopt
from helpers.cells import Cell, Network
from helpers.loops import model_with_inputs


def test_each_command_works(cli, res, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = "-a b;$(c).tflite"
    shutil.copy(res / "rnn/keras3_any_batch_sequence.tflite", path)
    found = json.loads(cli("inspect", f"./{path}", "--json").out)
    (layer,) = found["recurrent_layers"]
    assert [layer[key] for key in ("kind", "form", "steps", "batch", "inputs")] == ["GRU", "loop", 5, None, 3]
    for name, target in found["targets"].items():
        assert target["obstacles"] and target["remaining"] == ""
        _, *words = shlex.split(target["command"])
        assert cli(*words).status == 0
        assert not circleopt.inspect(circleopt.load(words[-1]), try_commands=False).targets[name]["obstacles"]
    assert found["targets"]["tflite-micro"]["flags"] == [
        "-O1",
        "--dynamic_batch_to_single_batch",
        "--target",
        "tflite-micro",
    ]


def test_python_gives_what_the_command_gives(cli, res):
    path = res / "rnn/keras3_hard_sigmoid.tflite"
    found = circleopt.inspect(circleopt.load(path))
    assert found.recurrent_layers == json.loads(cli("inspect", path, "--json").out)["recurrent_layers"]
    assert "tanh, gates hard_sigmoid (Keras 3)" in str(found)
    assert "use: circleopt optimize -O1 --target tflite model.tflite model.opt.tflite" in str(found)


def test_what_no_flag_removes_is_named(cli, res):
    out = cli("inspect", res / "rnn/keras3_stateful.tflite").out
    assert "even with -O1 --target onert-micro: CALL_ONCE has no kernel" in out
    assert "try: circleopt optimize -O1 --input_shape " in cli("inspect", res / "rnn/keras3_any_length.tflite").out


def test_a_loop_that_is_no_layer_gets_its_reason():
    found = circleopt.inspect(Network((Cell(candidate="elu"),)).model(), try_commands=False)
    assert [layer["kind"] for layer in found.recurrent_layers] == ["other"]
    assert "is not recognized because the candidate's activation ends in ELU" in str(found)


def test_a_composite_is_one_layer():
    model = Network((Cell(weights=("int8", "float16")),), mask="zero").model()
    delegated = circleopt.optimize(model, level=1, target="tflite-delegate").model
    found = circleopt.inspect(delegated, try_commands=False)
    assert [(layer["kind"], layer["form"]) for layer in found.recurrent_layers] == [("LSTM", "operator")]
    assert "zero  INT8 and FLOAT16" in str(found)


def test_long_names_are_shortened():
    model = Network((Cell(candidate="elu"),)).model()
    name = model.main.operators[-1].outputs[0].name = model.outputs[0].name = "first/" + "é" * 300 + "/last"
    found = circleopt.inspect(model, try_commands=False)
    assert found["entries"][0]["outputs"][0]["tensor"] == name
    for text in str(found), str(circleopt.optimize(model, ["fuse_recurrent"]).report):
        assert "first/é" in text and "é...é" in text and "é/last" in text and "é" * 40 not in text


@pytest.mark.parametrize("cell", [Cell(), Cell(candidate="elu")], ids=["known", "unknown"])
def test_unrolled_steps_are_drawn_once(cell, tmp_path):
    def picture(steps):
        model = Network((cell, replace(cell, units=4)), "unrolled", steps=steps).model()
        circleopt.draw(circleopt.optimize(model, ["remove_duplicate_const"]).model, tmp_path / "steps.dot")
        return (tmp_path / "steps.dot").read_text()

    short, long = picture(4), picture(12)
    assert short.count("\n") == long.count("\n") and "earlier steps" in long
    assert long.count("LOGISTIC") == 2 * 3


def test_layers_that_only_look_alike_are_all_drawn(tmp_path):
    model, rng = model_with_inputs((1, 4)), np.random.default_rng(0)
    b, (x,) = model.main.builder(), model.inputs
    for _ in range(5):
        x = b.op("TANH", b.op("FULLY_CONNECTED", x, rng.normal(size=(4, 4)).astype("f"), None))
    model.main.outputs = [x]
    circleopt.draw(model, tmp_path / "dense.dot")
    assert (tmp_path / "dense.dot").read_text().count("TANH") == 5


def test_a_huge_graph_is_refused(tmp_path):
    model = model_with_inputs((1, 4))
    b, (x,) = model.main.builder(), model.inputs
    for _ in range(1501):
        x = b.op("SIN", x)
    model.main.outputs = [x]
    with pytest.raises(circleopt.Error, match="1,501 operators are too many"):
        circleopt.draw(model, tmp_path / "huge.svg")
