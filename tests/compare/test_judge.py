"""Verification catches a planted mistake however the output hides it, and accepts what differs by rounding alone."""

import json
import tracemalloc

import numpy as np
import pytest

import circleopt
from circleopt import Error, VerificationError, compare, optimize, register_rule
from circleopt._compare import noise
from circleopt.pattern import op
from helpers.quantized import normal
from helpers.small_models import floats, make

pytestmark = pytest.mark.usefixtures("own_passes")


def build(body, x):
    builder = circleopt.Builder()
    return builder.build(body(builder.op, builder.input("x", x)))


def layer(tail, units=8, width=8, head=lambda op, x: x):
    weights = normal(units, width) / np.float32(width**0.5)
    return build(lambda op, x: tail(op, op("FULLY_CONNECTED", op("TANH", head(op, x)), weights, None)), x=[1, width])


def classifier(activations, **options):
    model = layer(lambda op, y: op("SOFTMAX", y), 1000, 32)
    return circleopt.quantize(model, None if activations == "dynamic" else normal(64, 1, 32), activations, **options)


def pixels(op, x):
    return op("RELU", op("SUB", op("DIV", x, 127.5), 1.0))


def huge_bias():
    bias = floats(0, *[-1e9] * 7)
    return build(lambda op, x: op("FULLY_CONNECTED", op("TANH", x), normal(8, 8), bias), x=[1, 8])


HIDING_PLACES = {
    "beside a huge logit": lambda: layer(lambda op, y: op("ADD", y, floats(*[0] * 7, -1e9))),
    "among huge biases": huge_bias,
    "beside infinity": lambda: layer(lambda op, y: op("ADD", y, floats(*[0] * 7, -np.inf))),
    "on a large offset": lambda: layer(lambda op, y: op("ADD", y, 1e5)),
    "in small outputs": lambda: layer(lambda op, y: op("MUL", y, 1e-5)),
    "in tiny outputs": lambda: layer(lambda op, y: op("MUL", y, 1e-20)),
    "in small probabilities": lambda: layer(lambda op, y: op("LOGISTIC", op("SUB", y, 20.0))),
    "behind a certain class": lambda: layer(lambda op, y: op("SOFTMAX", op("ADD", y, floats(30, *[0] * 7)))),
    "in 1,000 classes with int8 weights": lambda: classifier("dynamic"),
    "behind a ReLU that wants pixels": lambda: layer(lambda op, y: y, head=pixels),
    "in a branch that wants pixels": lambda: build(lambda op, x: op("ADD", x, op("TANH", pixels(op, x))), x=[1, 8]),
    "in the index of the top class": lambda: layer(lambda op, y: op("ARG_MAX", y, np.int32(1), output_type="INT32")),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_planted_mistake_is_found(place):
    @register_rule(op("TANH", "x"))
    def wrong_sign(match, b):
        return b.op("NEG", b.op("SIN", match["x"]))

    with pytest.raises(VerificationError, match="the pass at fault is wrong_sign"):
        optimize(HIDING_PLACES[place](), [wrong_sign], verify=True)


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_another_rounding_is_no_mistake(place):
    @register_rule(op("TANH", "x"))
    def by_sigmoid(match, b):
        return b.op("SUB", b.op("MUL", b.op("LOGISTIC", b.op("MUL", match["x"], 2.0)), 2.0), 1.0)

    report = optimize(HIDING_PLACES[place](), [by_sigmoid], target="tflite", verify=True).report
    assert report.changed and report.comparison.ok
    assert not report.warnings or place == "beside infinity"  # LiteRT clamps it to the largest float


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_a_mistake_is_found_in_1000_integer_classes(activations):
    @register_rule(op("TANH", "x").with_quantized())
    def wrong_function(match, b):
        negated = b.op("NEG", b.op("DEQUANTIZE", match["x"]))
        return b.op("QUANTIZE", b.op("SIN", negated), like=match.root.output)

    model = classifier(activations, output_type=activations)
    assert optimize(model, level=1, target="tflite", verify=True).report.comparison.ok
    with pytest.raises(VerificationError, match="wrong_function"):
        optimize(model, [wrong_function], verify=True)


@pytest.mark.parametrize("runtime", ["litert", "litert-xnnpack", "tflite-micro"])
def test_each_runtimes_own_approximations_are_no_mistake(runtime):
    pytest.importorskip("tflite_micro" if runtime == "tflite-micro" else "ai_edge_litert")
    codes = ["LOGISTIC", "TANH", "EXP", "SOFTMAX", "ELU", "SIN", "COS", "HARD_SWISH"]
    model = build(lambda op, x: [op(code, x) for code in codes], x=[4000])
    samples = [np.linspace(-end, end, 4000) for end in (30, 0.3)]
    assert compare(model, model, samples, runtime=("circleopt", runtime))


def test_gates_that_are_shut_tight_are_no_mistake_in_the_delegate(res):
    pytest.importorskip("ai_edge_litert")
    model = circleopt.load(res / "rnn/keras3_lstm.tflite")
    sample = 3000 * normal(*model.inputs[0].shape)
    result = optimize(model, level=1, target="tflite-delegate").model
    assert compare(model, result, [sample], runtime=("circleopt", "litert-delegate"))


def test_an_error_of_a_hundredth_of_a_percent_is_found():
    assert not compare(layer(lambda op, y: y), layer(lambda op, y: op("MUL", y, 1.0001))).ok


def test_lost_precision_is_found():
    mean, spread = floats(37.7749, -122.4194), floats(0.001, 0.001)
    careful = build(lambda op, x: op("MUL", op("SUB", x, mean), 1 / spread), x=[64, 2])
    careless = build(lambda op, x: op("SUB", op("MUL", x, 1 / spread), mean / spread), x=[64, 2])
    assert not compare(careful, careless, [mean + spread * normal(64, 2)]).ok


def test_the_noise_of_an_ill_conditioned_original_is_allowed():
    shifted = build(lambda op, x: op("SUB", op("ADD", x, 3e4), 3e4), x=[1, 64])
    comparison = compare(shifted, build(lambda op, x: op("MUL", x, 1.0), x=[1, 64]))
    assert comparison.ok and comparison.max_error > 5e-4


def test_arithmetic_on_indices_gets_no_noise():
    table = normal(1000)

    def lookup(offset):
        return build(lambda op, x: op("GATHER", table, op("CAST", op("ADD", x, offset), out_data_type="INT32")), x=[6])

    assert not compare(lookup(1.0), lookup(0.0), [floats(1, 5, 70, 300, 500, 998)]).ok


@pytest.mark.parametrize("history_bytes", [0, 1 << 20])
def test_noise_follows_the_state(res, monkeypatch, history_bytes):
    monkeypatch.setattr(noise, "_HISTORY_BYTES", history_bytes)
    model = circleopt.load(res / "rnn/keras3_stateful.tflite")
    comparison = compare(model, optimize(model, ["fuse_gru"]).model, count=8)
    assert comparison.ok and 0 < comparison.outputs[0].allowed < 1e-4


def test_an_output_that_never_varies_is_named():
    dead = build(lambda op, x: [op("RELU", op("NEG", op("ABS", x))), op("SHAPE", x), op("NEG", x)], x=[1, 8])
    (warning,) = optimize(dead, verify=True).report.warnings
    assert "'output_0' never varies" in warning.message
    same_twice = compare(layer(lambda op, y: y), layer(lambda op, y: y), [normal(1, 8)] * 2)
    assert same_twice.ok and "never varies" in str(same_twice)


@pytest.fixture
def task(tmp_path):
    """A confident classifier, its int8 form, samples, and labels of which the float model gets nine in ten."""
    model = layer(lambda op, y: op("SOFTMAX", op("MUL", y, 12.0)), 4, 16)
    samples = normal(200, 1, 16)
    interpreter = circleopt.Interpreter(model)
    labels = np.array([interpreter.run(x)[0].argmax() for x in samples])
    labels[:20] = (labels[:20] + 1) % 4
    model.save(tmp_path / "float.tflite")
    circleopt.quantize(model, samples).save(tmp_path / "int8.tflite")
    np.save(tmp_path / "x.npy", samples)
    return ["compare", tmp_path / "float.tflite", tmp_path / "int8.tflite", "--samples", tmp_path / "x.npy"], labels


def test_a_good_quantized_model_passes_and_the_task_is_reported(cli, task, tmp_path):
    words, labels = task
    np.save(tmp_path / "numbers.npy", labels)
    np.savez(tmp_path / "one_hot.npz", x=[0], y=np.eye(4)[labels])
    (tmp_path / "lines.txt").write_bytes("".join(f"{label}\r\n" for label in labels).encode("utf-16"))
    np.savetxt(tmp_path / "column.csv", labels, header="label", comments="")
    for name in ("numbers.npy", "one_hot.npz", "lines.txt", "column.csv"):
        done = cli(*words, "--labels", tmp_path / name, "--json")
        found = json.loads(done.out)
        assert done.status == 0 and found["accuracy"] == [0.9, pytest.approx(0.9, abs=0.03)]
    (output,) = found["outputs"]
    assert output["top_class_agreement"] > 0.95 and output["snr_db"] > 25
    assert output["max_error"] > output["allowed"]  # a single error of this size is what used to fail it
    assert "accuracy: 90.00% for the first model" in cli(*words, "--labels", tmp_path / "lines.txt").out
    assert cli(*words, "--tolerance", "0.01").status == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [("0\n1\n", "2 labels for 200 predictions"), ("0\nyes\n", "line 2 is 'yes'"), ("4\n" * 200, "are 0 to 3")],
    ids=["too few", "a name", "counted from 1"],
)
def test_bad_labels(cli, task, tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text)
    done = cli(*task[0], "--labels", tmp_path / "labels.txt")
    assert done.status == 2 and message in done.err


@pytest.mark.parametrize("tail", ["ADD", "MUL"])
def test_a_wrong_quantized_model_fails(tail):
    constant = floats(*[0] * 7, -1e9) if tail == "ADD" else 1e-5
    right = layer(lambda op, y: op(tail, y, constant), 8, 256)
    wrong = layer(lambda op, y: op(tail, y, constant), 8, 256, head=lambda op, x: op("NEG", x))
    assert compare(right, circleopt.quantize(right, None, "dynamic")).ok
    assert not compare(right, circleopt.quantize(wrong, None, "dynamic")).ok


def test_labels_need_samples():
    with pytest.raises(Error, match="labels need the samples"):
        compare(huge_bias(), huge_bias(), labels=[0])


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_samples_stream_through(tmp_path, save):
    with open(tmp_path / "images", "wb") as file:
        save(file, np.zeros((400, 256, 256), np.uint8))  # 105 MB once converted to float
    model = make(lambda b, x: b.op("SUM", x, [1, 2]), x=[1, 256, 256])
    tracemalloc.start()
    try:
        assert compare(model, model, tmp_path / "images").samples == 400
        assert tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()


def test_a_generator_streams_through_and_still_serves_to_find_the_pass_at_fault():
    @register_rule(op("TANH", "x"))
    def wrong_for_large_inputs(match, b):
        return b.op("SIN", match["x"])

    model = make(lambda b, x: b.op("TANH", b.op("MEAN", x, [1, 2])), x=[1, 256, 256])
    images = (np.full((1, 256, 256), 3.0 * (number == 199), np.float32) for number in range(200))  # 52 MB
    tracemalloc.start()
    try:
        with pytest.raises(VerificationError, match="over 200 samples; the pass at fault is wrong_for_large_inputs"):
            optimize(model, [wrong_for_large_inputs], verify=True, samples=images)
        assert tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()
