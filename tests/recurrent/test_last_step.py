"""A layer gives its last state where only that is read, and its sequence wherever more is. NumPy gives the values."""

from itertools import product

import numpy as np
import pytest

import circleopt
from helpers.loops import Gru
from helpers.oracle import assert_same
from helpers.recurrent_layer import Layer


def picking(gru, moves, pick, also_output=False):
    """The model, and its right outputs. A move is a reshape to a list, or a transposition by a tuple."""
    model = gru.model()
    b, x, values = model.main.builder(), model.outputs[1], gru.expected(*gru.sample())[1]
    for move in moves:
        if isinstance(move, tuple):
            x, values = b.transpose(x, list(move)), values.transpose(move)
        else:
            x, values = b.reshape(x, move), values.reshape(move)
    code, axis, index = pick
    begin, size = [0] * values.ndim, list(values.shape)
    begin[axis], size[axis] = index, 1
    if code == "GATHER":
        y = b.op(code, x, index, axis=axis)
    elif code == "SLICE":
        y = b.op(code, x, begin, size)
    else:
        begin[axis] -= values.shape[axis]
        y = b.op(code, x, begin, list(values.shape), [1] * values.ndim, shrink_axis_mask=1 << axis)
    model.main.outputs = [y, x][: 1 + also_output]
    return model, [values.take([index] if code == "SLICE" else index, axis), values][: 1 + also_output]


def gives_sequence(gru, *arguments):
    model, expected = picking(gru, *arguments)
    fused = circleopt.optimize(model, ["fuse_gru"]).model
    assert_same(circleopt.Interpreter(fused).run(gru.sample()), expected)
    (op,) = (op for op in fused.operators if op.code == "GRU")
    return op.options["return_sequences"]


@pytest.mark.parametrize("code", ["SLICE", "STRIDED_SLICE", "GATHER"])
@pytest.mark.parametrize(
    ("moves", "axis"),
    [([], 0), ([(1, 0, 2)], 1), ([(2, 0, 1)], 1), ([[4, 10]], 0), ([(2, 1, 0), [2, 5, 4, 1], (2, 1, 3, 0)], 0)],
)
def test_only_the_last_step(code, moves, axis):
    assert not gives_sequence(Gru(), moves, (code, axis, 3))
    assert gives_sequence(Gru(), moves, (code, axis, 2))
    assert gives_sequence(Gru(), moves, (code, axis, 3), True)


@pytest.mark.parametrize("seed", range(60))
def test_axes_of_one_size_are_told_apart(seed):
    rng = np.random.default_rng(seed)
    shapes = [[4, 4, 4], [4, 16], [16, 4], [2, 4, 8], [4, 2, 2, 4], [1, 4, 4, 4], [2, 2, 4, 4]]
    moves, shape = [], shapes[0]
    for _ in range(rng.integers(4)):
        order = tuple(map(int, rng.permutation(len(shape))))
        moves.append(order if rng.integers(2) else shapes[rng.integers(len(shapes))])
        shape = [shape[axis] for axis in order] if moves[-1] is order else moves[-1]
    steps = np.arange(64).reshape(4, 4, 4) // 16
    for move in moves:
        steps = steps.transpose(move) if isinstance(move, tuple) else steps.reshape(move)
    for axis, size in enumerate(shape):
        is_needed = (steps.take(size - 1, axis) != 3).any()
        assert gives_sequence(Gru(batch=4, units=4), moves, ("SLICE", axis, size - 1)) or not is_needed


@pytest.mark.parametrize(("backward", "index", "mask"), [*product([False, True], [0, -1], [None, "zero"])])
def test_a_layer_of_unknown_sizes_gives_the_step_that_it_computes_last(backward, index, mask):
    layer = Layer("LSTM", steps=None, batch=None, backward=backward, mask=mask, outputs=(0,))
    model = layer.model()
    b = model.main.builder()
    masks = {"begin_mask": 6, "end_mask": 6, "shrink_axis_mask": 1}
    steps = b.transpose(model.outputs[0], [1, 0, 2])
    model.main.outputs = [b.op("STRIDED_SLICE", steps, [index, 0, 0], [index + 1, 0, 0], [1, 1, 1], **masks)]
    fused, sample = circleopt.optimize(model, ["fuse_recurrent"]).model, layer.sample()
    assert (len(fused.operators) == 1) == (backward == (index == 0) and not mask)
    assert_same(circleopt.Interpreter(fused).run(sample), [layer.expected(sample)[0][:, index].astype("f")])
