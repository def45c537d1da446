"""Loops that are no recurrent layer, and whose time must be linear in their length all the same."""

import re

import numpy as np
import pytest

import circleopt
from helpers import RES
from helpers.deployed import assert_close, counts, on_litert, on_tflite_micro, recorded
from helpers.loops import Gru


class Unknown(Gru):
    """A cell that no recognizer knows."""

    def cell(self, b, x, h):
        return b.op("SIN", super().cell(b, x, h))


def step_body(model):
    (body,) = (graph for graph in model.subgraphs if any(op.code == "TANH" for op in graph.operators))
    return body


@pytest.mark.parametrize("write", ["concat", "update_slice"])
@pytest.mark.parametrize("steps", [1, 7, 1013])
def test_o1_stacks_a_long_sequence_in_blocks(steps, write):
    loop = Unknown(steps=steps, units=16, write=write)
    result = circleopt.optimize(loop.model(), level=1, target="tflite").model
    results = [tensor for op in step_body(result).operators for tensor in op.outputs]
    assert all(size >= 0 for tensor in results for size in tensor.shape)
    assert max(np.prod(tensor.shape) for tensor in results) <= 100 * loop.batch * loop.units
    assert_close(on_litert(result, [loop.sample()]), on_litert(loop.model(), [loop.sample()]))
    file = result.to_bytes("tflite")
    assert circleopt.optimize(circleopt.load(file), level=1, target="tflite").model.to_bytes("tflite") == file


def test_rows_that_the_loop_does_not_write_keep_their_values():
    class Shorter(Unknown):
        def _test(self, b, t):
            return b.op("LESS", t, self.steps - 2)

    loop = Shorter(steps=9)
    result = circleopt.optimize(loop.model(), level=1, target="tflite").model
    assert_close(on_litert(result, [loop.sample()]), on_litert(loop.model(), [loop.sample()]))


@pytest.mark.parametrize("write", ["concat", "update_slice"])
def test_for_memory_it_stays_a_loop_on_tflite_micro(write):
    loop = Unknown(steps=40, write=write)
    result = circleopt.optimize(loop.model(), target="tflite-micro", options={"optimize_for": "memory"}).model
    assert (counts(result)["WHILE"], counts(result)["SIN"]) == (1, 1)
    assert_close(on_tflite_micro(result, [loop.sample()]), on_litert(loop.model(), [loop.sample()]))


def test_a_loop_past_the_unroll_limit_is_refused_with_flags_that_work():
    model = Unknown(steps=40).model()
    with pytest.raises(circleopt.Error, match=r"use --optimize_for memory, .* or --unroll_limit \d+") as refusal:
        circleopt.optimize(model, target="tflite-micro", options={"unroll_limit": 100})
    limit = int(re.search(r"or --unroll_limit (\d+)", str(refusal.value))[1])
    for options in ({"unroll_limit": limit}, {"unroll_limit": 100, "optimize_for": "memory"}):
        result = circleopt.optimize(model, target="tflite-micro", options=options).model
        assert counts(result)["SIN"] == (1 if "optimize_for" in options else 40)


@pytest.mark.parametrize("steps", [1, 31, 33, 1100])
def test_a_list_of_unknown_length_is_stacked_in_blocks(steps):
    path = RES / "rnn/keras3_any_batch_and_length.tflite"
    result = circleopt.optimize(circleopt.load(path), ["lower_tensor_list"], target="tflite").model
    assert counts(result)["WHILE"] == 3
    samples, answers = recorded(path)
    samples.append([np.random.default_rng(0).normal(size=(2, steps, samples[0][0].shape[2])).astype("f")])
    answers.append(circleopt.Interpreter(circleopt.load(path)).run(samples[-1]))
    assert_close(on_litert(result, samples), answers)
