"""The estimate of the arena, the report on it, and the limits. The `tflite-micro` package has the right answers."""

import json
import pickle

import numpy as np
import pytest

import circleopt
from helpers import RES
from helpers.causal import Network, random_network
from helpers.deployed import counts, recorded

KEYWORD = RES / "models/keyword.tflite"
MICRO = ["-O1", "--target", "tflite-micro"]


def for_micro(model, *passes, **settings):
    return circleopt.optimize(model, passes, level=1, target="tflite-micro", **settings)


def keyword(**options):
    return for_micro(circleopt.load(KEYWORD), options=options).model


def quantized_convolutions():
    net = Network(40, channels=8)
    model = net.build(net.dense(net.conv(net.conv(net.x, 3, units=48), 5, 2, causal=True), 10))
    return circleopt.quantize(model, circleopt.generate_samples(model, 2), target="tflite-micro")


MODELS = {
    "converted": lambda: circleopt.load(KEYWORD),
    "unrolled": keyword,
    "loop": lambda: keyword(optimize_for="memory"),
    "int8": quantized_convolutions,
    "streaming": lambda: for_micro(random_network(3), "stream").model,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_estimate_is_what_the_package_needs(name, capfd):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    model = MODELS[name]()
    size, content = circleopt.footprint(model), model.to_bytes("tflite")
    assert size.file_bytes == len(content)
    runtime.Interpreter.from_bytes(content, arena_size=int(1.05 * size.host_arena_bytes))
    with pytest.raises(RuntimeError, match="failed to allocate"):
        runtime.Interpreter.from_bytes(content, arena_size=int(0.9 * size.host_arena_bytes))


def test_a_long_unrolled_layer_holds_its_whole_sequence():
    net = Network(1500, channels=1)
    unrolled = circleopt.optimize(net.build(net.recurrent(net.x, "RNN")[0]), target="tflite-micro").model
    sequence = 1500 * 3 * 4
    assert 2 * sequence <= circleopt.footprint(unrolled, "onert-micro").arena_bytes <= 6 * sequence


def test_growth_is_reported_with_the_flag_that_helps(cli, tmp_path):
    done = cli("optimize", *MICRO, KEYWORD, tmp_path / "out.tflite", "--json")
    memory = json.loads(done.out)["memory"]
    assert memory["before"]["file_bytes"] == KEYWORD.stat().st_size
    assert memory["after"]["file_bytes"] == (tmp_path / "out.tflite").stat().st_size
    assert memory["after"]["arena_bytes"] > 3 * memory["before"]["arena_bytes"]
    loop = circleopt.footprint(keyword(optimize_for="memory"))
    file_warning, arena_warning = done.err.splitlines()
    assert "the file grew" in file_warning and f"--optimize_for memory it takes {loop.file_bytes:,}" in file_warning
    assert f"--optimize_for memory it takes {loop.arena_bytes:,}" in arena_warning

    done = cli("optimize", *MICRO, "--optimize_for", "memory", KEYWORD, tmp_path / "out.tflite")
    assert not done.err and f"-> {loop.arena_bytes:,} bytes on a 32-bit device" in done.out


@pytest.mark.parametrize("limit", [("--arena_limit", "64K"), ("--flash-limit", "100kB"), ("--arena_limit", "40000")])
def test_a_limit_chooses_the_loop(cli, tmp_path, limit):
    done = cli("optimize", *MICRO, *limit, "--verify", KEYWORD, tmp_path / "out.tflite")
    assert done.status == 0 and "--optimize_for memory, to meet the limits" in done.out
    assert counts(circleopt.load(tmp_path / "out.tflite"))["WHILE"] == 1


def test_a_limit_that_is_just_met_keeps_the_steps():
    needed = circleopt.footprint(keyword()).arena_bytes
    assert not counts(for_micro(circleopt.load(KEYWORD), arena_limit=needed).model)["WHILE"]
    assert counts(for_micro(circleopt.load(KEYWORD), arena_limit=needed - 1).model)["WHILE"]


def test_a_limit_that_nothing_meets_gives_the_least(cli, tmp_path):
    least = circleopt.footprint(keyword(optimize_for="memory"))
    done = cli("optimize", *MICRO, "--arena_limit", "1K", KEYWORD, tmp_path / "out.tflite")
    assert done.status == 1 and f"the least is {least.arena_bytes:,} bytes of arena" in done.err
    assert not (tmp_path / "out.tflite").exists()
    with pytest.raises(circleopt.MemoryLimitError) as raised:
        for_micro(circleopt.load(KEYWORD), flash_limit=1000)
    assert pickle.loads(pickle.dumps(raised.value)).least == least


def test_a_limit_does_not_overrule_the_goal():
    with pytest.raises(circleopt.MemoryLimitError, match="; with --optimize_for memory it needs"):
        for_micro(circleopt.load(KEYWORD), options={"optimize_for": "speed"}, arena_limit=65536)


def test_streaming_is_advised_and_never_chosen():
    net = Network(500, channels=8)
    with pytest.raises(circleopt.MemoryLimitError, match="; with --stream it needs"):
        for_micro(net.build(net.conv(net.x, 3)), arena_limit=8000)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--arena_limit", "64K"], "needs the target of a microcontroller"),
        ([*MICRO, "--arena_limit", "much"], "takes a number of bytes"),
        ([*MICRO, "--flash_limit", "0"], "a positive number of bytes"),
    ],
)
def test_a_bad_limit_is_named(cli, tmp_path, words, message):
    done = cli("optimize", *words, KEYWORD, tmp_path / "out.tflite")
    assert done.status == 2 and message in done.err


def test_other_targets_have_no_arena():
    assert circleopt.optimize(circleopt.load(KEYWORD), target="tflite").report.memory is None
    with pytest.raises(circleopt.Error, match="has no arena"):
        circleopt.footprint(circleopt.load(KEYWORD), "tflite")


def test_inspect_gives_what_each_form_needs(cli, tmp_path):
    targets = json.loads(cli("inspect", KEYWORD, "--json").out)["targets"]
    original, *forms = targets["tflite-micro"]["memory"]
    assert (original["flags"], original["file_bytes"]) == ([], KEYWORD.stat().st_size)
    assert ["-O1", "--optimize_for", "memory"] in [form["flags"] for form in forms]
    for form in forms:
        done = cli("optimize", *form.pop("flags"), "--target", "tflite-micro", KEYWORD, tmp_path / "a.tflite", "--json")
        assert json.loads(done.out)["memory"]["after"] == form
    assert targets["onert-micro"]["memory"] and not targets["tflite"]["memory"]
    warning = "warning: -O1 makes the file and the arena grow; -O1 --optimize_for memory needs less"
    assert warning in cli("inspect", KEYWORD).out


def test_quantize_warns_of_growth_and_keeps_a_limit(cli, tmp_path):
    path = RES / "rnn/keras3_stacked.tflite"
    np.save(tmp_path / "clips.npy", np.concatenate([sample[0] for sample in recorded(path)[0]]))
    words = ["quantize", "--target", "tflite-micro", "--samples", tmp_path / "clips.npy", path, tmp_path / "out.tflite"]
    done = cli(*words, "--json")
    assert "the arena on a 32-bit device grew" in done.err and "--optimize_for memory" in done.err
    limit = json.loads(done.out)["memory"]["after"]["arena_bytes"] - 1
    assert "to meet the limits" in cli(*words, "--arena_limit", limit).out
    assert circleopt.footprint(circleopt.load(tmp_path / "out.tflite")).arena_bytes <= limit
