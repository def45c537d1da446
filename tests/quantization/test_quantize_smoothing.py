"""SmoothQuant keeps the float values, and evens out what is quantized."""

import numpy as np
import pytest

import circleopt
from helpers.quantized import UNIT_STEPS, Micro, build, float_operators, litert, normal, only, samples_for, snr
from quantization.test_quantize import accumulator, two_signatures

GAINS = np.float32([1, 60, 1, 1, 0.5, 1, 40, 1])
EXACT = 110  # decibels that float32 rounding leaves


def unevenness(model, samples, op, at=0, axis=-1):
    """The largest channel of an operator's input over the smallest."""
    values = []
    interpreter = circleopt.Interpreter(model)
    for sample in samples:
        interpreter.trace(sample, lambda _, value: values.append(value), tensors=[op.inputs[at]])
    channels = np.moveaxis(np.abs(values), axis, 0)
    largest = channels.reshape(len(channels), -1).max(1)
    return largest.max() / largest.min()


LAYERS = {
    "dense": (lambda op, x: op("FULLY_CONNECTED", x, normal(5, 8), normal(5)), 0, -1),
    "dense that flattens": (lambda op, x: op("FULLY_CONNECTED", x, normal(5, 64), None), 0, -1),
    "convolution": (lambda op, x: op("CONV_2D", x, normal(4, 3, 3, 8), normal(4), **UNIT_STEPS), 0, -1),
    "groups": (lambda op, x: op("CONV_2D", x, normal(6, 3, 3, 4), normal(6), **UNIT_STEPS), 0, -1),
    "depthwise": (
        lambda op, x: op("DEPTHWISE_CONV_2D", x, normal(1, 3, 3, 16), normal(16), depth_multiplier=2, **UNIT_STEPS),
        0,
        -1,
    ),
    "transposed": (lambda op, x: op("TRANSPOSE_CONV", [1, 8, 8, 2], normal(2, 3, 3, 8), x, **UNIT_STEPS), 2, -1),
    "x W": (lambda op, x: op("BATCH_MATMUL", x, normal(8, 8, 8)), 0, -1),
    "x W'": (lambda op, x: op("BATCH_MATMUL", x, normal(8, 8), adj_y=True), 0, -1),
    "x' W": (lambda op, x: op("BATCH_MATMUL", x, normal(8, 8), adj_x=True), 0, -2),
    "W x": (lambda op, x: op("BATCH_MATMUL", normal(8, 8), x), 1, -2),
    "W' x'": (lambda op, x: op("BATCH_MATMUL", normal(8, 8), x, adj_x=True, adj_y=True), 1, -1),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_kind_of_layer(name):
    body, at, axis = LAYERS[name]
    model = build(body, x=[1, 8, 8, 8])
    samples = samples_for(model, 8, [GAINS if axis == -1 else GAINS[:, None]])
    before = model.to_bytes()
    smoothed = circleopt.smooth(model, iter(samples), alpha=1)
    assert model.to_bytes() == before
    assert snr(model, smoothed, samples_for(model, 2)) > EXACT
    assert unevenness(smoothed, samples, smoothed.operators[-1], at, axis) < 1.5


def test_the_factors_are_those_of_the_formula():
    def body(op, x):
        return op("FULLY_CONNECTED", op("MUL", x, GAINS), normal(5, 8), None)

    model = build(body, x=[1, 8])
    samples = samples_for(model)
    smoothed = circleopt.smooth(model, samples, alpha=0.75)
    factors = smoothed.operators[-1].inputs[1].numpy()[0] / normal(5, 8)[0]
    expected = np.abs(np.array(samples) * GAINS).max((0, 1, 2)) ** 0.75 / np.abs(normal(5, 8)).max(0) ** 0.25
    np.testing.assert_allclose(factors / factors[0], expected / expected[0], rtol=1e-5)


def test_a_shared_weight_is_scaled_once_for_very_different_inputs():
    def body(op, a, b):
        weights = a.subgraph.builder().constant(normal(8, 8))
        layers = [op("FULLY_CONNECTED", x, weights, None) for x in (a, b)]
        return [*layers, op("BATCH_MATMUL", op("TANH", a), weights), op("ADD", b, weights)]

    model = build(body, a=[1, 8], b=[1, 8])
    samples = samples_for(model, gains=[GAINS, GAINS[::-1] / 1000])
    smoothed = circleopt.smooth(model, samples)
    first, second = only(smoothed, "FULLY_CONNECTED")
    assert first.inputs[1] is second.inputs[1]
    assert not np.allclose(first.inputs[1].numpy(), normal(8, 8))
    assert snr(model, smoothed, samples) > EXACT


@pytest.mark.parametrize("keys", [("quiet", "loud"), ("quiet",)])
def test_subgraphs_that_share_a_weight_still_share_it(keys):
    model, samples = two_signatures()
    samples["quiet"] *= np.tile(GAINS, 8)
    smoothed = circleopt.smooth(model, {key: samples[key] for key in keys})
    weights = [op.inputs[1].numpy() for op in only(smoothed, "FULLY_CONNECTED")]
    assert np.shares_memory(*weights)
    assert not np.allclose(weights[0], normal(64, 64))
    for key in samples:
        assert (
            circleopt.compare(model, smoothed, samples[key], signature=key, runtime="litert").outputs[0].snr_db > EXACT
        )


def test_layers_inside_a_loop(res):
    model = circleopt.load(res / "rnn/keras3_siamese.tflite")
    samples = samples_for(model, 4, [1, 30])
    smoothed = circleopt.smooth(model, samples)
    assert len(only(smoothed, "MUL")) > len(only(model, "MUL"))
    assert snr(model, smoothed, samples) > 100


def test_tensors_with_one_name_are_told_apart():
    def body(op, a, b):
        return [op("FULLY_CONNECTED", op("ABS", x), normal(8, 8, seed=seed), None) for seed, x in enumerate((a, b))]

    model = build(body, a=[1, 8], b=[1, 8])
    for tensor in model.main.tensors:
        tensor.name = "same"
    samples = samples_for(model, gains=[GAINS, GAINS[::-1]])
    smoothed = circleopt.smooth(model, samples, alpha=1)
    assert all(unevenness(smoothed, samples, op) < 1.5 for op in only(smoothed, "FULLY_CONNECTED"))
    assert snr(model, smoothed, samples) > EXACT


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_channels_of_zeros_give_no_nan(alpha):
    weights = normal(5, 8) * (np.arange(8) % 4 != 0)
    model = build(lambda op, x: op("FULLY_CONNECTED", x, weights, None), x=[1, 8])
    for gains in (GAINS * (np.arange(8) % 3 != 0), 0, GAINS * 1e-38):
        smoothed = circleopt.smooth(model, samples_for(model, gains=[gains]), alpha)
        assert all(np.isfinite(t.numpy()).all() for t in smoothed.main.tensors if t.is_constant)
        assert snr(model, smoothed, samples_for(model, 4)) > EXACT


def hidden_outliers(between=lambda op, x: op("RELU", x), also=lambda op, x: []):
    def body(op, x):
        x = between(op, op("FULLY_CONNECTED", x, normal(8, 16) * GAINS[:, None], normal(8)))
        return [op("FULLY_CONNECTED", x, normal(6, 8) / GAINS, None), *also(op, x)]

    return build(body, x=[4, 16])


@pytest.mark.parametrize(
    ("between", "also", "is_folded"),
    [
        (lambda op, x: op("RELU", x), lambda op, x: [], True),
        (lambda op, x: op("SUB", 1.0, op("MUL", op("TANH", x), GAINS)), lambda op, x: [], True),
        (lambda op, x: op("MEAN", op("RESHAPE", x, [2, 2, 8]), [1]), lambda op, x: [], True),
        (lambda op, x: x, lambda op, x: [op("FULLY_CONNECTED", x, normal(3, 8), None)], True),
        (lambda op, x: op("RELU6", x), lambda op, x: [], False),
        (lambda op, x: op("RESHAPE", op("RESHAPE", x, [8, 4]), [4, 8]), lambda op, x: [], False),
        (lambda op, x: x, lambda op, x: [x], False),
        (lambda op, x: x, lambda op, x: [op("ABS", x)], False),
    ],
)
def test_factors_are_folded_only_where_nothing_else_would_see_them(between, also, is_folded):
    model = hidden_outliers(between, also)
    samples = samples_for(model)
    smoothed = circleopt.smooth(model, samples)
    assert len(smoothed.operators) - len(model.operators) == (1 if is_folded else 2)  # one is for the model's input
    assert snr(model, smoothed, samples) > 100


def test_state_is_fed_back():
    model = accumulator()
    model.main.outputs = [
        *model.outputs,
        model.main.builder().op("FULLY_CONNECTED", model.inputs[1], normal(4, 8), None),
    ]
    smoothed = circleopt.smooth(model, normal(20, 1, 8) * GAINS, state={"h": "next"})
    factors = only(smoothed, "FULLY_CONNECTED")[0].inputs[1].numpy()[0] / normal(4, 8)[0]
    assert set(np.argsort(factors)[-2:]) == {1, 6}


@pytest.mark.parametrize("runtime", [litert, Micro])
@pytest.mark.parametrize("place", ["hidden", "input"])
def test_smoothing_gains_on_outlier_channels(place, runtime):
    if place == "hidden":
        model = hidden_outliers()
    else:
        model = build(lambda op, x: op("FULLY_CONNECTED", x, normal(6, 8) / GAINS, None), x=[4, 8])
    samples = samples_for(model, gains=[GAINS if place == "input" else 1])
    plain = snr(model, circleopt.quantize(model, samples), samples, runtime)
    for quantized in (
        circleopt.quantize(model, samples, smooth=True),
        circleopt.quantize(circleopt.smooth(model, samples), samples),
    ):
        assert float_operators(quantized) == ["QUANTIZE", "DEQUANTIZE"]
        assert snr(model, quantized, samples, runtime) > plain + 12
