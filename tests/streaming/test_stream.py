"""`--stream`: its interface, its declines, and the commands that close the loop of a streaming model."""

import json

import numpy as np
import pytest
from flatbuffers import flexbuffers

import circleopt
from helpers import RES
from helpers.causal import Network, feed, litert_call, micro_call
from helpers.deployed import assert_close

METADATA = "circleopt.streaming"


def stream(model, **options):
    return circleopt.optimize(model, ["stream"], options=options, target="tflite").model


def clip_for(model, seed=0):
    return np.random.default_rng(seed).normal(size=model.inputs[0].shape).astype(np.float32)


def spotter():
    """Two strided convolutions and a GRU: 23 frames become 10, and then 3."""
    net = Network(23)
    return net.build(net.recurrent(net.conv(net.conv(net.x, 5, stride=2), 3, stride=3))[1])


def attention(net):
    return net.op("BATCH_MATMUL", net.x, net.x, adjoint_rhs=True)


LOOKS_AHEAD = {
    "GRU layer .* looks ahead: it runs backward": lambda net: net.recurrent(net.x, backward=True)[0],
    "CONV_2D .* its padding along time is SAME": lambda net: net.conv(net.x, 3, padding="SAME"),
    "PAD .* pads the end of the clip": lambda net: net.conv(net.pad(net.x, 1, 1), 3),
    "REVERSE_V2 .* reverses time": lambda net: net.op("REVERSE_V2", net.x, [1]),
    "STRIDED_SLICE .* reverses time": lambda net: net.crop(net.x, 9, 2, -1),
    "SUB .* known only at the end": lambda net: net.op("SUB", net.x, net.op("MEAN", net.x, [1], keep_dims=True)),
    "SOFTMAX .* across all frames": lambda net: net.op("SOFTMAX", net.plain.transpose(net.x, [0, 2, 1])),
    "BATCH_MATMUL .* as attention does": attention,
    "ADD .* depends on a frame's position": lambda net: net.op("ADD", net.x, net.weights(1, 12, 3)),
    "picks frame 4 of 12": lambda net: net.crop(net.x, 4, 5),
    "MIRROR_PAD .* other values than zeros": lambda net: net.op("MIRROR_PAD", net.x, [[0, 0], [2, 0], [0, 0]]),
    "ADD .* along different axes": lambda net: net.op(
        "ADD", square := net.dense(net.x, 12), net.plain.transpose(square, [0, 2, 1])
    ),
}


@pytest.mark.parametrize("reason", LOOKS_AHEAD)
def test_what_cannot_stream_is_declined_by_name(reason):
    net = Network(12)
    with pytest.raises(circleopt.Error, match=f"the model cannot stream: .*{reason}"):
        stream(net.build(LOOKS_AHEAD[reason](net)))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"frames": 4}, "--frames must be a multiple of 6"),
        ({"frames": 30}, "more than the 23 of a clip"),
        ({"time_axis": 2}, "takes time as its channels"),
        ({"time_axis": "y=1"}, "no input named 'y' has an axis 1"),
    ],
)
def test_a_setting_that_does_not_fit_is_named(options, reason):
    with pytest.raises(circleopt.Error, match=reason):
        stream(spotter(), **options)


def test_a_model_streams_once():
    with pytest.raises(circleopt.Error, match="it streams already"):
        stream(stream(spotter()))


def test_a_decline_writes_nothing(cli, tmp_path):
    done = cli("optimize", "--stream", RES / "rnn/keras3_any_length.tflite", tmp_path / "out.tflite")
    assert done.status == 2 and "--input_shape" in done.err and not list(tmp_path.iterdir())


def test_states_follow_the_ports_of_the_original():
    original = spotter()
    model = circleopt.load(stream(original).to_bytes("tflite"))
    streaming = circleopt.get_streaming(model)
    assert (streaming.frames, streaming.clip_frames) == (6, 23)
    assert (streaming.input_axes, streaming.output_axes) == ([1], [None])
    assert streaming.states == list(zip(model.inputs[1:], model.outputs[1:], strict=True))
    assert (model.inputs[0].name, model.outputs[0].name) == (original.inputs[0].name, original.outputs[0].name)
    assert {tensor.type for pair in streaming.states for tensor in pair} == {"FLOAT32"}
    assert circleopt.get_streaming(original) is None


def test_time_is_where_the_recurrent_layer_or_the_user_says():
    for ending, options in (lambda net, x: net.recurrent(x)[1], {}), (lambda net, x: net.conv(x, 2), {"time_axis": 2}):
        net = Network(4, channels=9)
        model = net.build(ending(net, net.plain.transpose(net.x, [0, 2, 1])))
        streamed = circleopt.optimize(model, ["stream"], options=options, target="tflite", verify=True).model
        assert list(streamed.inputs[0].shape) == [1, 4, 1]


def test_an_input_without_time_is_given_whole():
    net = Network(9)
    speaker = net.builder.input("speaker", [1, 1, 3])
    model = net.build(net.conv(net.op("MUL", net.x, speaker), 3))
    streamed = circleopt.optimize(model, ["stream"], target="tflite", verify=True).model
    assert circleopt.get_streaming(streamed).input_axes == [1, None]


def test_a_quantized_model_gives_the_same_integers():
    net = Network(16)
    model = net.build(net.op("MEAN", net.conv(net.op("RELU", net.conv(net.x, 3)), 2, dilation=2, causal=True), [1]))
    quantized = circleopt.quantize(model, [clip_for(model, seed) + 1 for seed in range(3)])
    streamed, clip = stream(quantized), clip_for(model)
    call, pairs = litert_call(streamed), circleopt.get_streaming(streamed).states
    states = [np.full(x.shape, x.quantization.zero_point[0] if x.is_quantized else 0, x.dtype) for x, _ in pairs]
    for frame in np.split(clip, 16, 1):
        result, *states = call([frame, *states])
    np.testing.assert_array_equal(result, litert_call(quantized)([clip])[0])


def test_run_takes_clips_and_resets_between_them(cli, tmp_path):
    model = spotter()
    stream(model).save(tmp_path / "step.tflite")
    clips = [clip_for(model, seed) for seed in range(3)]
    np.save(tmp_path / "clips.npy", np.concatenate(clips))
    done = cli("run", tmp_path / "step.tflite", tmp_path / "clips.npy", "--json")
    got = [[np.float32(output["values"]) for output in sample] for sample in json.loads(done.out)["samples"]]
    assert_close(got, [litert_call(model)([clip]) for clip in clips], 1e-5)

    np.save(tmp_path / "short.npy", clips[0][:, :20])
    done = cli("run", tmp_path / "step.tflite", tmp_path / "short.npy")
    assert done.status == 2 and "takes clips of 23 frames" in done.err


def test_compare_finds_states_that_are_crossed():
    net = Network(10)
    model = net.build(net.conv(net.conv(net.x, 3), 3))
    streamed = stream(model)
    assert circleopt.compare(model, streamed).ok and circleopt.compare(streamed, stream(model, frames=2)).ok
    result, first, second = streamed.outputs
    streamed.main.outputs = [result, second, first]
    assert not circleopt.compare(model, streamed).ok


def test_inspect_shows_the_states(cli, tmp_path):
    stream(spotter()).save(tmp_path / "step.tflite")
    shown = cli("inspect", tmp_path / "step.tflite").out
    assert "a call takes 6 of a clip's 23 frames" in shown and "'next_state_0' feeds 'state_0'" in shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade circleopt"),
        ({"states": 1}, "does not describe this model"),
        ({"frames": 3}, "does not take 3 frames"),
        ({"input_axes": [7]}, "has no axis 7"),
        ({"output_delays": []}, "an output has no delay"),
    ],
)
def test_wrong_metadata_is_an_error(change, message):
    model = stream(spotter())
    model.set_metadata(METADATA, bytes(flexbuffers.Dumps(flexbuffers.Loads(model.metadata[METADATA]) | change)))
    with pytest.raises(circleopt.Error, match=message):
        circleopt.get_streaming(model)


@pytest.mark.parametrize("runtime", [litert_call, micro_call])
def test_the_stored_sample_streams(runtime):
    model = circleopt.load(RES / "stored/streaming_v1.tflite")
    recorded = np.load(RES / "stored/streaming_v1.npz")
    streaming = circleopt.get_streaming(model)
    assert streaming._replace(states=len(streaming.states)) == (2, 13, 3, [1], [1, None], [2, 0])
    want = [recorded["sequence"], recorded["last"]]
    assert_close([feed(runtime(model), model, recorded["x"], want)], [want], 1e-5)
