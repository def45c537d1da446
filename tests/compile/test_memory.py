"""The memory planner: what is never stored whole, what works in place, and where state lives."""

import numpy as np
import pytest

import circleopt
from helpers.causal import Network
from helpers.compiled import assert_calls_agree, interpret, run_compiled


def stacked(net):
    return net.recurrent(net.recurrent(net.x, "LSTM")[0], "GRU")[1]


def per_frame_head(net):
    return net.op("SOFTMAX", net.dense(net.op("RELU", net.dense(net.recurrent(net.x)[0], 16)), 5))


def convolution_and_pool_first(net):
    return net.recurrent(net.window(net.conv(net.x, 3, units=8, causal=True), "MAX_POOL_2D", 2, 2))[1]


def mean_over_time(net):
    return net.op("MEAN", net.recurrent(net.dense(net.x, 8), backward=True)[0], [1])


def residual(net):
    y = net.dense(net.x, 3)
    return net.dense(net.op("CONCATENATION", net.op("ADD", y, net.recurrent(y)[0]), net.x, axis=2), 2)


def embedding(net):
    tokens = net.op("CAST", net.op("ABS", net.op("SUM", net.x, [2])), out_data_type="INT32")
    return net.recurrent(net.op("GATHER", net.weights(99, 6), tokens))[1]


def dense_layers_alone(net):
    return net.dense(net.op("TANH", net.dense(net.x, 32)), 2)


def compiled(build, frames, folder, **settings):
    net = Network(frames)
    return circleopt.compile(net.build(build(net)), folder, **settings)


@pytest.mark.parametrize(
    "build",
    [stacked, per_frame_head, convolution_and_pool_first, mean_over_time, residual, embedding, dense_layers_alone],
)
def test_the_arena_does_not_grow_with_the_sequence(build, tmp_path):
    short, long = (compiled(build, frames, tmp_path).arena_bytes for frames in (20, 200))
    assert short == long < 600


def test_nor_does_it_once_quantized(tmp_path):
    samples = [np.random.default_rng(0).normal(size=(2, 1, frames, 3)).astype("f") for frames in (20, 200)]
    short, long = (compiled(stacked, x.shape[2], tmp_path, activations="int8", samples=list(x)) for x in samples)
    assert short.arena_bytes == long.arena_bytes < 600


def test_for_speed_only_the_layers_around_a_recurrent_one_share_a_loop(tmp_path):
    assert compiled(dense_layers_alone, 200, tmp_path, optimize_for="speed").arena_bytes >= 200 * 32 * 4
    assert compiled(per_frame_head, 200, tmp_path, optimize_for="speed").arena_bytes < 600


def test_views_and_operators_in_place_need_no_arena(tmp_path):
    b = circleopt.Builder()
    x = b.input("x", [4, 250])
    half = b.op("RESHAPE", b.op("SLICE", x, [2, 0], [2, 250]), [500])
    y = b.op("EXP", b.op("SOFTMAX", b.op("SIN", half)))
    result = circleopt.compile(b.build([y]), tmp_path)
    assert (result.buffers, result.arena_bytes) == ([], 16)


def test_the_steps_of_an_unrolled_loop_are_put_in_place_one_by_one(tmp_path):
    b = circleopt.Builder()
    steps = [b.input("x", [1, 8])]
    for _ in range(50):
        steps.append(b.op("SIN", steps[-1]))
    assert circleopt.compile(b.build([b.op("PACK", *steps, axis=1)]), tmp_path).arena_bytes <= 2 * 32


def test_dead_tensors_give_their_place_to_later_ones(tmp_path):
    net = Network(1, channels=100)
    y = net.x
    for _ in range(6):
        y = net.op("SIN", net.dense(y, 100))
    result = circleopt.compile(net.build(y), tmp_path)
    assert result.arena_bytes == 3 * 400  # an operand, a result and the sums
    assert max(layer.ram_bytes for layer in result.layers) == result.arena_bytes


def test_a_streaming_layer_updates_its_state_where_it_lies(tmp_path):
    result = compiled(lambda net: net.dense(stacked(net), 2), 20, tmp_path, stream=True)
    assert result.state_bytes == 3 * 16
    assert "state0" in (tmp_path / "model.c").read_text()
    assert "memcpy(state" not in (tmp_path / "model.c").read_text()


def test_a_convolution_supplies_its_own_padding(tmp_path):
    net = Network(9, batch=2)
    image = net.op("PAD", net.plain.reshape(net.x, [2, 3, 3, 3]), [[0, 0], [3, 0], [1, 2], [0, 0]])
    outputs = [net.op("CONV_2D", image, net.weights(2, size, size, 3), padding="SAME") for size in (1, 2)]
    model = net.build(*outputs, net.window(net.pad(net.x, 5, 1), "DEPTHWISE_CONV_2D", 3))
    samples = circleopt.generate_samples(model, 1)
    result = circleopt.compile(model, tmp_path)
    assert "PAD" not in [layer.kind for layer in result.layers]
    assert_calls_agree(run_compiled(result, samples), interpret(model, samples))


def test_a_stream_gives_what_the_whole_clip_does(tmp_path):
    net = Network(12)
    model = net.build(net.dense(net.recurrent(net.conv(net.conv(net.x, 3, causal=True), 2, 1, 2, True), "LSTM")[0], 2))
    clip = np.random.default_rng(0).normal(size=(1, 12, 3)).astype("f")
    calls = run_compiled(circleopt.compile(model, tmp_path, stream=True), [[x] for x in np.split(clip, 12, 1)])
    assert_calls_agree([[np.concatenate([y for (y,) in calls], 1)]], interpret(model, [[clip]]))


VARIABLES = """
operand { name: "x" type: FLOAT32 shape { dim: 3 } }
operand { name: "a" type: RESOURCE shape { } }
operand { name: "b" type: RESOURCE shape { } }
operand { name: "old_a" type: FLOAT32 shape { dim: 3 } }
operand { name: "old_b" type: FLOAT32 shape { dim: 3 } }
operation { type: "CallOnce" options { init_subgraph_index: 1 } }
operation { type: "VarHandle" options { shared_name: "a" } output: "a" }
operation { type: "VarHandle" options { shared_name: "b" } output: "b" }
operation { type: "ReadVariable" input: "a" output: "old_a" }
operation { type: "ReadVariable" input: "b" output: "old_b" }
operation { type: "Add" input: ["old_b", "x"] output: "sum" }
operation { type: "AssignVariable" input: ["a", "sum"] }
operation { type: "AssignVariable" input: ["b", "old_a"] }
operation { type: "Mul" input: ["old_a", "old_b"] output: "y" }
input: "x" output: ["y", "old_b"]
graph {
  operand { name: "a" type: RESOURCE shape { } }
  operand { name: "b" type: RESOURCE shape { } }
  operand { name: "first_a" type: FLOAT32 shape { dim: 3 } filler { tag: "explicit" arg: ["1", "2", "3"] } }
  operand { name: "first_b" type: FLOAT32 shape { dim: 3 } filler { tag: "constant" arg: "0" } }
  operation { type: "VarHandle" options { shared_name: "a" } output: "a" }
  operation { type: "VarHandle" options { shared_name: "b" } output: "b" }
  operation { type: "AssignVariable" input: ["a", "first_a"] }
  operation { type: "AssignVariable" input: ["b", "first_b"] }
}
"""


def test_variables_that_take_each_others_old_values(tmp_path):
    x = np.float32([1, 1, 1])
    calls = run_compiled(circleopt.compile(circleopt.chef(VARIABLES), tmp_path), [[x]] * 3)
    assert [[array.tolist() for array in call] for call in calls] == [
        [[0, 0, 0], [0, 0, 0]],
        [[1, 2, 3], [1, 2, 3]],
        [[2, 3, 4], [1, 1, 1]],
    ]
