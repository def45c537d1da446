"""Random graphs of layout operators keep their values under random sets of the passes that move or merge them."""

import math
import os
import struct

import numpy as np
import pytest

import circleopt

PASSES = [
    *(f"remove_unnecessary_{kind}" for kind in ("reshape", "slice", "split", "transpose")),
    *(f"substitute_{kind}_to_reshape" for kind in ("expand_dims", "pack", "transpose")),
    "remove_redundant_reshape",
    "remove_redundant_transpose",
    "forward_reshape_to_unaryop",
    "forward_transpose_op",
    "fuse_mean_with_mean",
    "fuse_transpose_with_mean",
    "convert_nchw_to_nhwc",
    "common_subexpression_elimination",
    "remove_duplicate_const",
    "remove_dead_code",
    "fold_constants",
    "expand_broadcast_const",
]
SEEDS = int(os.environ.get("CIRCLEOPT_LAYOUT_SEEDS", "300"))


class RandomGraph:
    """Builds a model and computes its values with NumPy, side by side."""

    def __init__(self, rng):
        self.rng, self.model, self.constants = rng, circleopt.Model(), []
        self.b = (self.model.subgraphs or [self.model.add_subgraph()])[0].builder()
        self.x = rng.standard_normal(rng.integers(1, 5, rng.integers(2, 5))).astype("f")
        declared = [-1 if rng.random() < 0.2 else dim for dim in self.x.shape]
        self.values = [(self.b.input("x", shape=declared), self.x)]
        steps = [self.transpose] * 3 + [self.reshape] * 3 + [self.binary] * 3
        steps += [self.unary, self.mean, self.pad, self.concatenate, self.new_axis, self.slice]
        for _ in range(rng.integers(3, 14)):
            tensor, value = self.values[-1] if rng.random() < 0.8 else self.pick(self.values)
            if 0 < value.ndim < 5 and value.size < 2000:
                self.values.append(self.pick(steps)(tensor, value))
        self.outputs = [self.values[-1], *(pair for pair in self.values[1:] if rng.random() < 0.12)]
        self.model.main.outputs = [tensor for tensor, _ in self.outputs]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def ints(self, values):
        return self.b.constant(np.array(values, "i4"))

    def transpose(self, tensor, value):
        usual = [(0, 2, 3, 1), (0, 3, 1, 2)] if value.ndim == 4 else []
        order = self.pick([*usual, self.rng.permutation(value.ndim)])
        return self.b.op("TRANSPOSE", tensor, self.ints(order)), value.transpose(order)

    def reshape(self, tensor, value):
        shape = []
        for _ in range(self.rng.integers(4)):
            left = value.size // math.prod(shape)
            shape.append(self.pick([n for n in range(1, left + 1) if left % n == 0]))
        earlier = [[-1, *other.shape[1:]] for _, other in self.values if other.size == value.size]
        shape = self.pick([[-1, *shape], self.pick(earlier)])
        return self.b.op("RESHAPE", tensor, self.ints(shape)), value.reshape(shape)

    def operand_for(self, value):
        """An earlier result or constant that broadcasts to `value`, or a new constant."""
        fitting = [
            (tensor, other)
            for tensor, other in self.values + self.constants
            if other.ndim <= value.ndim
            and all(a in (1, b) for a, b in zip(other.shape[::-1], value.shape[::-1], strict=False))
        ]
        if self.rng.random() < 0.4:
            return self.pick(fitting)
        shape = [self.pick([1, dim]) for dim in value.shape[self.rng.integers(value.ndim + 1) :]]
        data = np.asarray(self.rng.standard_normal(shape), "f")
        self.constants.append((self.b.constant(data), data))
        return self.constants[-1]

    def binary(self, tensor, value):
        code, function = self.pick([("ADD", np.add), ("SUB", np.subtract), ("MUL", np.multiply)])
        (a, x), (b, y) = [(tensor, value), self.operand_for(value)][:: self.pick([1, -1])]
        if self.rng.random() < 0.2:
            return self.b.op(code, a, b, fused_activation_function="RELU"), np.maximum(function(x, y), 0)
        return self.b.op(code, a, b), function(x, y)

    def unary(self, tensor, value):
        code, function = self.pick([("TANH", np.tanh), ("ABS", np.abs)])
        return self.b.op(code, tensor), function(value)

    def mean(self, tensor, value):
        axes, keep = self.rng.integers(-value.ndim, value.ndim, self.rng.integers(1, 3)), self.pick([True, False])
        result = value.mean(tuple(set(axes % value.ndim)), keepdims=keep)
        return self.b.op("MEAN", tensor, self.ints(axes), keep_dims=keep), result

    def pad(self, tensor, value):
        margins = self.rng.integers(0, 2, (value.ndim, 2))
        return self.b.op("PAD", tensor, self.ints(margins)), np.pad(value, margins)

    def concatenate(self, tensor, value):
        axis = int(self.rng.integers(-value.ndim, value.ndim))
        other, more = self.pick([pair for pair in self.values + self.constants if pair[1].shape == value.shape])
        return self.b.op("CONCATENATION", tensor, other, axis=axis), np.concatenate([value, more], axis)

    def new_axis(self, tensor, value):
        axis = int(self.rng.integers(value.ndim + 1))
        if self.rng.random() < 0.5:
            return self.b.op("PACK", tensor, values_count=1, axis=axis), np.expand_dims(value, axis)
        return self.b.op("EXPAND_DIMS", tensor, self.ints(axis)), np.expand_dims(value, axis)

    def slice(self, tensor, value):
        begin = [self.pick([0, 0, 0, dim - 1]) for dim in value.shape]
        sliced = value[tuple(slice(first, None) for first in begin)]
        return self.b.op("SLICE", tensor, self.ints(begin), self.ints([-1] * value.ndim)), sliced

    def check(self, model):
        assert [t.name for t in model.outputs] == [t.name for t in self.model.outputs]
        for got, (_, want) in zip(circleopt.Interpreter(model).run([self.x]), self.outputs, strict=True):
            assert got.shape == want.shape
            np.testing.assert_allclose(got, want, atol=1e-4 * max(1, np.abs(want).max()))


@pytest.mark.parametrize("group", range(10))
def test_random_graphs_keep_their_values(group):
    for seed in range(group, SEEDS, 10):
        print("seed", seed)
        graph = RandomGraph(np.random.default_rng(seed))
        passes = [name for name in PASSES if graph.rng.random() < 0.6]
        graph.check(circleopt.optimize(graph.model, passes).model)
        once = circleopt.optimize(graph.model, level=1).model.to_bytes("circle")
        graph.check(circleopt.load(once))
        assert circleopt.optimize(circleopt.load(once), level=1).model.to_bytes("circle") == once


def op_table(model):
    words = iter(np.frombuffer(model.metadata["ONE_op_table"], "<u4").tolist())
    return {next(words): [next(words) for _ in range(next(words))] for _ in range(next(words))}


def test_profile_data_follows_operators_through_two_runs():
    model = circleopt.chef("""
        operand { name: "x" type: FLOAT32 shape { dim: [2, 3, 4] } }
        operand { name: "axis" type: INT32 shape { dim: 1 } filler { tag: "explicit" arg: 0 } }
        operation { type: "Mean" input: ["x", "axis"] output: "a" }
        operation { type: "Mean" input: ["a", "axis"] output: "b" }
        operation { type: "Exp" input: "b" output: "c" }
        operation { type: "Exp" input: "b" output: "d" }
        operation { type: "Sub" input: ["c", "d"] output: "y" }
        input: "x" output: "y"
    """)

    def run(model, *passes):
        return circleopt.load(circleopt.optimize(model, passes).model.to_bytes("circle"))

    first = run(model, "generate_profile_data", "fuse_mean_with_mean")
    assert op_table(first) == {0: [0, 1], 1: [2], 2: [3], 3: [4]}
    second = run(first, "generate_profile_data", "common_subexpression_elimination")
    assert op_table(second) == {0: [0, 1], 1: [2, 3], 2: [4]}
    entries = [struct.pack("<II", number, 2) + name.encode() + b"\0" for number, name in enumerate("abcdy")]
    assert second.metadata["ONE_source_table"] == struct.pack("<I", 5) + b"".join(entries)
    assert "ONE_op_table" not in run(first, "common_subexpression_elimination").metadata


@pytest.mark.parametrize("is_constant", [False, True])
def test_add_n_of_single_elements_keeps_equal_shapes(is_constant):
    b = circleopt.Builder()
    x, y = b.input("x", [1, 1, 1]), b.input("y", [1, 1])
    addend = b.constant(np.full((1, 1), 3, "f")) if is_constant else y
    total = b.op("ADD_N", b.op("RESHAPE", x, b.constant(np.array([1, 1], "i4"))), addend)
    model = circleopt.optimize(b.build(total), ["forward_reshape_to_unaryop"]).model
    (got,) = circleopt.Interpreter(model).run([np.full((1, 1, 1), 2, "f"), np.full((1, 1), 3, "f")])
    assert got.tolist() == [[5]]
