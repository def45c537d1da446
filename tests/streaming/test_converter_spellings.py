"""Layers that the converters spell with no time axis to follow: loops, TimeDistributed, and dilation by blocks."""

import re

import numpy as np
import pytest

import circleopt
from helpers import RES
from helpers.causal import Network, feed, litert_call, micro_call
from helpers.deployed import assert_close, counts, recorded

FRAMES = 6


def distributed(layer, batch=1, order=range(FRAMES), unpack=False):
    """`layer(net, frame, index)` on each frame, as Keras 3 writes TimeDistributed."""
    net = Network(FRAMES, channels=4, batch=batch)
    net.kernel = net.weights(4, 4)
    frames = net.op("UNPACK", net.x, axis=1, num=FRAMES) if unpack else None
    results = []
    for index in order:
        frame = frames[index] if unpack else net.plain.reshape(net.crop(net.x, index, index + 1), [batch, 4])
        results.append(layer(net, frame, index))
    return net.build(net.op("PACK", *results, axis=1, values_count=FRAMES))


def gated(net, frame, _):
    y = net.op("FULLY_CONNECTED", frame, net.kernel)
    return net.op(
        "SOFTMAX", net.op("SUB", net.op("MUL", y, net.op("LOGISTIC", y)), net.op("MUL", frame, net.kernel[0]))
    )


def assert_same_values(model, result, run=lambda model, clip, _: litert_call(model)([clip])):
    clip = np.random.default_rng(0).normal(size=model.inputs[0].shape).astype(np.float32)
    want = litert_call(model)([clip])
    assert_close([run(result, clip, want)], [want], 1e-5)


def assert_streams(model):
    streamed = circleopt.optimize(model, ["stream"]).model
    assert streamed.inputs[0].shape[1] == 1
    assert_same_values(model, streamed, lambda model, clip, want: feed(litert_call(model), model, clip, want))


@pytest.mark.parametrize("unpack", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_the_copies_of_a_layer_become_one(batch, unpack):
    model = distributed(gated, batch, unpack=unpack)
    fused = circleopt.optimize(model, ["fuse_time_distributed"]).model
    assert counts(fused)["FULLY_CONNECTED"] == 1
    assert_same_values(model, fused)
    assert_streams(model)


NEAR_MISSES = {
    "other weights": (lambda net, x, index: net.op("FULLY_CONNECTED", x, net.kernel + (index == 4)), {}),
    "the frames differ": (lambda net, x, index: net.op("TANH" if index < 5 else "RELU", x), {}),
    "in order": (gated, {"order": [0, 1, 3, 2, 4, 5]}),
    "MEAN .* on a batch": (lambda net, x, _: net.op("MEAN", x, [0], keep_dims=True), {"batch": 2}),
    "ADD .* on a batch": (lambda net, x, _: net.op("ADD", x, net.kernel), {"batch": 4}),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_frames_that_are_not_treated_alike_stay(reason):
    layer, settings = NEAR_MISSES[reason]
    report = circleopt.optimize(distributed(layer, **settings), ["fuse_time_distributed"]).report
    assert not report.changed and re.search(reason, report.declined[0].message)


@pytest.mark.parametrize("frames", [12, 13])
def test_two_dilated_convolutions_share_their_blocks(frames):
    net = Network(frames)
    rest = -frames % 3
    blocks = net.op("SPACE_TO_BATCH_ND", net.x, [3], [[3, rest]])
    filtered, gate = (net.op("BATCH_TO_SPACE_ND", net.conv(blocks, 2), [3], [[0, rest]]) for _ in range(2))
    model = net.build(net.op("MUL", filtered, net.op("LOGISTIC", gate)))
    fused = circleopt.optimize(model, ["fuse_dilated_conv"]).model
    assert not counts(fused)["SPACE_TO_BATCH_ND"]
    assert_same_values(model, fused)
    assert_streams(model)


@pytest.mark.parametrize("name", ["keras3_stacked", "tfkeras_batch", "torch_sequence", "keras3_any_batch_sequence"])
def test_a_converted_layer_gives_its_recorded_outputs(name):
    samples, answers = recorded(RES / f"rnn/{name}.tflite")
    model = circleopt.load(RES / f"rnn/{name}.tflite")
    options = {"input_shape": {model.inputs[0].name: samples[0][0].shape}}
    streamed = circleopt.optimize(model, ["stream"], level=1, options=options, target="tflite-micro").model
    assert streamed.inputs[0].shape[1] == 1
    assert_close([feed(micro_call(streamed), streamed, samples[0][0], answers[0])], answers[:1], 1e-5)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("flax_bidirectional", "GRU layer .* looks ahead: it runs backward"),
        ("keras3_stateful", "stateful=True, convert the model without it"),
        ("torch_cell", "takes one step at each call already"),
    ],
)
def test_a_converted_layer_is_declined_by_name(name, reason):
    with pytest.raises(circleopt.Error, match=reason):
        circleopt.optimize(circleopt.load(RES / f"rnn/{name}.tflite"), ["stream"])
