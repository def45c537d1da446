"""Quantized recurrent layers, in each form and on the runtimes, against NumPy."""

import os
from dataclasses import replace

import numpy as np
import pytest

import circleopt
from circleopt.quantization import quantize_with_report
from helpers.deployed import counts, on_litert, on_tflite_micro
from helpers.quantized import Micro, float_operators, normal, only, ratio_db, samples_for, snr
from helpers.recurrent_layer import Layer
from recurrent.test_lowering import random_layer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SWEEP = int(os.environ.get("CIRCLEOPT_SWEEP", 30))
MEMORY = {"optimize_for": "memory"}
CELLS = [{"kind": "RNN"}, {"kind": "GRU"}, {"kind": "GRU", "reset_after": False}, {"kind": "LSTM"}]


def layer_snr(layer, quantized, samples, run):
    """That of the worst output."""
    wanted = zip(*map(layer.expected, samples), strict=True)
    pairs = zip(wanted, zip(*run(quantized, samples), strict=True), strict=True)
    return min(ratio_db(*(np.concatenate([array.ravel() for array in side]) for side in pair)) for pair in pairs)


@pytest.mark.parametrize("seed", range(SWEEP))
def test_every_cell_is_right_unrolled_and_in_a_loop(seed):
    layer = random_layer(seed, static=True)
    samples = [layer.sample(index) for index in range(4)]
    dtype, least = ("int16", 36) if seed % 2 else ("int8", 29)
    for options in ({}, MEMORY):
        quantized = circleopt.quantize(layer.model(), samples, dtype, target="tflite-micro", options=options)
        assert bool(counts(quantized)["WHILE"]) == (bool(options) and layer.steps > 1)
        assert set(float_operators(quantized)) <= {"QUANTIZE", "DEQUANTIZE"}
        assert not counts(quantized).keys() & {"REVERSE_V2", "TRANSPOSE"}
        # CMSIS-NN takes one scale only.
        assert {len(op.inputs[1].quantization.scale) for op in only(quantized, "FULLY_CONNECTED")} == {1}
        assert layer_snr(layer, quantized, samples, on_tflite_micro) > least
        assert layer_snr(layer, quantized, samples, on_litert) > least


@pytest.mark.parametrize("seed", range(SWEEP // 3))
def test_unknown_lengths_and_batches_on_litert(seed):
    layer = replace(random_layer(seed, static=False), **{("steps", "batch")[seed % 2]: None})
    samples = [layer.sample(0, steps=37, batch=2), layer.sample(1, steps=3, batch=1)]
    quantized = circleopt.quantize(layer.model(), samples, target="tflite")
    assert layer_snr(layer, quantized, samples, on_litert) > 29


@pytest.mark.parametrize("cell", CELLS, ids=str)
def test_errors_do_not_build_up_over_a_thousand_steps(cell):
    layer = Layer(**cell, steps=1000, batch=1, features=8, units=16, outputs=(0,))
    sample = layer.sample()
    quantized = circleopt.quantize(layer.model(), [sample], options=MEMORY)
    errors = np.abs(on_tflite_micro(quantized, [sample])[0][0] - layer.expected(sample)[0])[0]
    assert errors.max() < 0.05
    assert errors[900:].mean() < 1.2 * errors[:100].mean()


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_state_is_remembered_for_a_thousand_steps(kind):
    """The gates hold the state as it is, so that only rounding can move it."""
    layer = Layer(kind, steps=1000, batch=1, units=16, state="given", outputs=(1 if kind == "GRU" else 2,))
    layer.parameters[2][:32] = np.repeat([20, 0] if kind == "GRU" else [-20, 20], 16)
    sample = layer.sample()
    quantized = circleopt.quantize(layer.model(), [sample], options=MEMORY)
    np.testing.assert_allclose(on_tflite_micro(quantized, [sample])[0][0], sample[-1], atol=0.03)


def test_calibration_sees_a_cell_state_that_no_result_shows():
    """The cell counts up to 30 and down again, and ends near zero."""
    layer = Layer("LSTM", steps=60, batch=1, features=1, units=2, outputs=(0,))
    w, u, bias, _, _ = layer.parameters
    w.stored[:, 0], u.stored[:], bias[:] = np.repeat([0, 0, 9, 0], 2), 0, np.repeat([20, 20, 0, 20], 2)
    sample = [np.repeat(np.float32([1, -1]), 30).reshape(1, 60, 1)]
    quantized = circleopt.quantize(layer.model(), [sample], options=MEMORY)
    np.testing.assert_allclose(on_tflite_micro(quantized, [sample])[0][0], layer.expected(sample)[0], atol=0.05)


def test_each_row_of_weights_has_its_own_scale():
    """A unit with weights a hundred times as large must not cost the others their precision."""
    layer = Layer("RNN", steps=1, features=16, units=8, outputs=(1,))
    layer.parameters[0].stored[0] *= 100
    samples = [layer.sample(index) for index in range(8)]
    quantized = circleopt.quantize(layer.model(), samples, "int16")
    got = np.array([outputs[0] for outputs in on_tflite_micro(quantized, samples)])
    assert ratio_db(np.array([layer.expected(sample)[0] for sample in samples])[..., 1:], got[..., 1:]) > 35


def test_the_keyword_spotter_fits_a_small_device(res):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    model = circleopt.load(res / "models/keyword.tflite")
    samples = samples_for(model, 24)
    quantized = circleopt.quantize(model, samples[:16], target="tflite-micro", options=MEMORY)
    content = quantized.to_bytes("tflite")
    assert len(content) < 34_000
    runtime.Interpreter.from_bytes(content, arena_size=17_000).invoke()
    assert snr(model, quantized, samples[16:], Micro) > 34


def test_a_limit_chooses_the_loop_from_one_pass_over_the_samples(res):
    model = circleopt.load(res / "models/keyword.tflite")
    samples = iter(samples_for(model, 4))
    quantized, report = quantize_with_report(model, samples, target="tflite-micro", arena_limit=28_000)
    assert counts(quantized)["WHILE"] == 1
    assert (report.samples, report.memory.chosen) == (4, "--optimize_for memory")


def test_a_layer_is_kept_in_float_by_its_kind():
    layer = Layer("LSTM")
    quantized, report = quantize_with_report(layer.model(), [layer.sample()], keep_float="LSTM")
    assert [(op.code, op.reason) for op in report.float_operators] == [("LSTM", "it was asked for")]
    assert layer_snr(layer, quantized, [layer.sample()], on_litert) > 100


def test_a_layer_that_is_unrolled_first_has_no_16_bit_operator(res):
    model = circleopt.load(res / "rnn/keras3_lstm.tflite")
    samples = samples_for(model, 8)
    quantized = circleopt.quantize(model, samples, passes="unroll_while")
    assert {tensor.type for op in quantized.operators[:-1] for tensor in op.outputs} == {"INT8"}
    assert snr(model, quantized, samples, Micro) > 25


def test_a_layer_that_is_too_long_to_unroll_names_the_flag_that_helps():
    layer = Layer(steps=50)
    with pytest.raises(circleopt.TargetError, match="--optimize_for memory"):
        circleopt.quantize(layer.model(), [layer.sample()], target="tflite-micro", options={"unroll_limit": 100})


def test_a_gru_whose_weights_are_computed_is_lowered_first():
    model = circleopt.Model()
    builder = model.main.builder()
    x, recurrent_weights = builder.input("x", [3, 1, 2]), builder.input("u", [12, 4])
    operands = [x, normal(12, 2), normal(12), recurrent_weights, normal(12), np.zeros((1, 4), "f")]
    model.main.outputs = [builder.op("GRU", *operands)]
    samples = samples_for(model, 8, [1, 0.3])
    assert circleopt.compare(model, quantize_with_report(model, samples).model, samples).outputs[0].snr_db > 20


def test_the_shape_flags(res):
    model = circleopt.load(res / "rnn/keras3_any_length.tflite")
    shape = [1, 6, model.inputs[0].shape[2]]
    options = {"input_shape": {model.inputs[0].name: shape}}
    samples = [[normal(*shape, seed=seed)] for seed in range(8)]
    quantized = circleopt.quantize(model, samples, target="tflite-micro", options=options, verify=True)
    assert list(quantized.inputs[0].shape) == shape
    assert "WHILE" not in counts(quantized)


@pytest.mark.parametrize("port", ["float32", "int8"])
@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
def test_a_streaming_model_is_calibrated_on_clips_and_keeps_its_state_in_16_bits(kind, port):
    """A convolution before the layer gives it a buffer, and a warm-up."""
    model = circleopt.Model()
    builder = model.main.builder()
    frames = builder.op(
        "CONV_2D",
        builder.input("x", [1, 20, 1, 4]),
        normal(3, 3, 1, 4) / 3,
        normal(3),
        padding="VALID",
        stride_h=1,
        stride_w=1,
    )
    model.main.outputs = [Layer(kind, units=8).add_to(builder, builder.reshape(frames, [1, 18, 3]))[1]]
    clips = samples_for(model, 6)
    quantized = circleopt.quantize(
        model, clips, input_type=port, output_type=port, passes="stream", target="tflite-micro"
    )
    states = circleopt.get_streaming(quantized).states
    assert sorted(source.type for source, _ in states) == ["INT16"] * (1 + (kind == "LSTM")) + ["INT8"] * 2
    assert all((source.type, source.quantization) == (result.type, result.quantization) for source, result in states)
    assert circleopt.compare(model, quantized, clips, runtime=("circleopt", "tflite-micro")).outputs[0].snr_db > 30


def test_a_state_in_a_variable_has_16_bits(res):
    model = circleopt.load(res / "rnn/keras3_stateful.tflite")
    quantized = circleopt.quantize(model, samples_for(model, 4))
    assert {op.output.type for op in only(quantized, "READ_VARIABLE")} == {"INT16"}
    assert {op.inputs[1].type for op in only(quantized, "ASSIGN_VARIABLE")} == {"INT16"}
