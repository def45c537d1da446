"""Seeded properties of the passes, against LiteRT and NumPy. CIRCLEOPT_SEEDS=3000 is the long mode."""

import os
import random

import numpy as np
import pytest

import circleopt

SEEDS = range(int(os.environ.get("CIRCLEOPT_SEEDS", "60")))
NEED_VALUES = {"sparsify_tensor", "fuse_bcq"}
PASSES = [info.name for info in circleopt.passes() if info.effect == "keeps_values" and info.name not in NEED_VALUES]
CHANNELS = [(), (3,), (3,), (3,), (1, 1, 1, 3)]
OTHER_AXES = [(3, 1), (3, 1, 1), (3, 3, 3)]


class Recipe:
    """A random graph on images of 3 x 3 x 3, in which a wrong axis fits as well as the right one."""

    def __init__(self, seed, shape=(2, 3, 3, 3)):
        self.random = random.Random(seed)
        self.lines = [f'operand {{ name: "x" type: FLOAT32 shape {{ dim: {list(shape)} }} }} input: "x"']
        self.constants, self.results = {}, []

    def constant(self, shape, values=None, kind="FLOAT32"):
        """Random values stay away from zero, and are often those of an earlier constant."""
        if values is None and shape in self.constants and self.random.random() < 0.4:
            return self.constants[shape]
        name = f"c{len(self.lines)}"
        if values is None:
            self.constants[shape] = name
            signs = self.random.choice([[1], [1, -1]])
            values = [self.random.uniform(0.3, 1) * self.random.choice(signs) for _ in range(int(np.prod(shape)))]
        dims = " ".join(f"dim: {dim}" for dim in shape)
        filler = f'filler {{ tag: "explicit" arg: {list(values)} }}'
        self.lines.append(f'operand {{ name: "{name}" type: {kind} shape {{ {dims} }} {filler} }}')
        return name

    def ints(self, values):
        return self.constant((len(values),), values, "INT32")

    def number(self, value):
        return self.constant((), [value])

    def broadcast(self):
        return self.constant(self.random.choice(CHANNELS if self.random.random() < 0.85 else OTHER_AXES))

    def op(self, code, *inputs, options="", clamps=False):
        if code in ("ADD", "MUL", "MINIMUM", "MAXIMUM") and self.random.random() < 0.5:
            inputs = inputs[::-1]
        if clamps and self.random.random() < 0.2:
            options += " activation: " + self.random.choice(["RELU", "RELU6", "RELU_N1_TO_1"])
        self.results.append(name := f"t{len(self.lines)}")
        self.lines.append(
            f'operation {{ type: "{code}" input: {list(inputs)} output: "{name}" options {{ {options} }} }}'
        )
        return name

    def model(self, *outputs):
        return circleopt.chef("\n".join([*self.lines, f"output: {list(outputs)}"]))

    def layer(self, x, code=None):
        code = code or self.random.choice(["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"])
        bias = self.constant((3,))
        if code == "FULLY_CONNECTED":
            operands = x, self.constant((3, 3)), self.random.choice([bias, ""])
            return self.op(code, *operands, options="keep_num_dims: true", clamps=True)
        kernel = self.constant((1 if code == "DEPTHWISE_CONV_2D" else 3, 1, 2, 3))
        operands = (self.ints([2, 3, 3, 3]), kernel, x) if code == "TRANSPOSE_CONV" else (x, kernel)
        return self.op(code, *operands, bias, options="padding: SAME", clamps=True)

    def rearranged(self, x):
        """Layout operators that end in the shape of x."""
        op, choice = self.op, self.random.choice
        match self.random.randrange(5):
            case 0:
                return op("TRANSPOSE", x, self.ints([0, *self.random.sample([1, 2, 3], 3)]))
            case 1:
                x = op(choice(["NEG", "RELU", "TANH"]), op("RESHAPE", x, self.ints(choice([[6, 9], [2, 9, 1, 3]]))))
            case 2:
                x = op("SQUEEZE", op("EXPAND_DIMS", x, self.ints([choice([0, 2, 4])])))
            case 3:
                padded = op("PAD", x, self.constant((4, 2), [0, 0, choice([0, 1]), 1, 0, 0, 0, 0], "INT32"))
                return op("SLICE", padded, self.ints([0, choice([0, 1]), 0, 0]), self.ints([2, 3, -1, 3]))
            case 4:
                means = op("MEAN", op("MEAN", x, self.ints([choice([1, 2, 3])])), self.ints([choice([1, 2])]))
                return op("ADD", x, op("RESHAPE", means, self.ints([2, 1, 1, 3])), clamps=True)
        return op("RESHAPE", x, self.ints([2, 3, 3, 3]))

    def step(self, x):
        op, choice = self.op, self.random.choice
        match self.random.randrange(19):
            case 14 | 15:
                return self.rearranged(x)
            case 16:  # a channels-first detour, as converters from ONNX make
                moved = self.step(op("TRANSPOSE", x, self.ints([0, 3, 1, 2])))
                return op("TRANSPOSE", moved, self.ints([0, 2, 3, 1]))
            case 17:
                return op(choice(["ADD", "MUL", "MAXIMUM"]), self.step(x), self.step(x))
            case 18:
                return op("SOFTMAX", x, options="beta: 0.5") if choice([0, 1]) else self.normalization(x)
            case 0 | 1 | 2 | 3:
                return self.layer(x)
            case 4 | 5:
                return op(choice(["ADD", "SUB", "MUL", "DIV"]), x, self.broadcast(), clamps=True)
            case 6 | 7:
                return op("ADD", op("MUL", x, self.broadcast(), clamps=True), self.broadcast(), clamps=True)
            case 8:
                return op(choice(["RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH"]), x)
            case 9:
                capped = op("MINIMUM", x, self.number(choice([6, 6, 1])))
                return op("RELU", capped) if choice([0, 1]) else op("MAXIMUM", capped, self.number(0))
            case 10:
                return op("ADD", self.layer(x, "FULLY_CONNECTED"), self.layer(x, "FULLY_CONNECTED"), clamps=True)
            case 11:
                root = op("SQRT", op("ADD", op("ABS", x), self.number(1)))
                return op("DIV", choice([x, self.number(1)]), root, clamps=True)
            case 12:
                below = op("SUB", x, op("ABS", x)) if choice([0, 1]) else op("RELU", op("NEG", x))
                for _ in range(choice([1, 2])):
                    below = op(choice(["MUL", "MUL", "DIV"]), below, self.broadcast(), clamps=True)
                return op(choice(["ADD", "SUB"]), op("RELU", x), below, clamps=True)
        return op(choice(["ADD", "SUB", "MUL"]), x, self.number(choice([0, 1])), clamps=True)

    def normalization(self, x):
        """A spelling of instance or RMS normalization in which any one choice may be wrong."""
        op, choice = self.op, self.random.choice

        def usually(right, *wrong):
            return right if self.random.random() < 0.9 else choice(wrong)

        def mean_of(values):
            axes = usually([1, 2] if centers else [3], [2, 3], [1], [1, 2, 3])
            return op("MEAN", values, self.ints(axes), options="keep_dims: true")

        def weighted(value):
            return op(usually("MUL", "DIV"), value, self.broadcast()) if choice([0, 1]) else value

        centers = self.random.random() < 0.7
        mean = mean_of(x) if centers else None
        spread = op(usually("SUB", "ADD"), x, mean) if centers else x
        square = op(*choice([("SQUARE", spread), ("MUL", spread, spread), ("POW", spread, self.number(2))]))
        power = op("ADD", mean_of(square), self.number(0.1))
        inverts = choice([True, False])
        root = op("RSQRT" if inverts else "SQRT", power)
        if choice([0, 1]):
            root, inverts = op("DIV", self.broadcast(), root), not inverts
        factor, by = weighted(root), usually(*(["MUL", "DIV"] if inverts else ["DIV", "MUL"]))
        if not centers or choice([0, 1]):
            return op(by, weighted(spread), factor, clamps=True)
        offset = op("MUL", op("NEG", mean) if choice([0, 1]) else mean, factor)
        if choice([0, 1]):
            offset = op(choice(["ADD", "SUB"]), self.broadcast(), offset)
        return op(choice(["ADD", "SUB"]), op("MUL", x, factor), offset, clamps=True)

    def outputs(self, last):
        return [last, *self.random.sample(self.results, self.random.choice([0, 0, 1]))]


def assert_same(original, optimized, runtime):
    pytest.importorskip("ai_edge_litert.interpreter")
    comparison = circleopt.compare(original, optimized, count=2, runtime=("litert", runtime))
    assert comparison.ok, f"{comparison}\n{original}\n{optimized}"


def codes(model):
    return [op.code for op in model.main.operators]


def test_random_graphs_keep_their_values():
    changed = 0
    for seed in SEEDS:
        recipe, x = Recipe(seed), "x"
        for _ in range(6):
            x = recipe.step(x)
        model = recipe.model(*recipe.outputs(x))
        named = circleopt.optimize(model, recipe.random.sample(PASSES, recipe.random.randint(8, len(PASSES)))).model
        assert_same(model, named, "circleopt")
        once = circleopt.optimize(model, level=1, target="tflite").model
        assert_same(model, once, "litert")
        twice = circleopt.optimize(circleopt.load(once.to_bytes("tflite")), level=1, target="tflite").model
        assert twice.to_bytes("tflite") == once.to_bytes("tflite"), seed
        changed += codes(named) != codes(model)
    assert changed > len(SEEDS) / 2


def test_only_true_normalizations_are_fused():
    fused = 0
    for seed in SEEDS:
        recipe = Recipe(seed)
        model = recipe.model(*recipe.outputs(recipe.step(recipe.normalization("x"))))
        optimized = circleopt.optimize(model, ["fuse_instnorm", "fuse_rmsnorm", "fuse_mul_with_rmsnorm"]).model
        assert_same(model, optimized, "circleopt")
        fused += not {"INSTANCE_NORM", "RMS_NORM"}.isdisjoint(codes(optimized))
    assert len(SEEDS) / 10 < fused < len(SEEDS)


def test_any_crop_of_a_transposed_convolution():
    for seed in SEEDS:
        recipe = Recipe(seed, (1, 4, 4, 2))
        draw = recipe.random
        padding, taps, strides = draw.choice(["SAME", "VALID"]), draw.choices([2, 3, 4], k=2), draw.choices([1, 2], k=2)
        sizes = [1, *(4 * s if padding == "SAME" else 3 * s + t for s, t in zip(strides, taps, strict=True)), 3]
        begins = [0, *(draw.randrange(3) for _ in range(3))]
        counts = [max(size - begin - draw.randrange(3), 1) for size, begin in zip(sizes, begins, strict=True)]
        operands = recipe.ints(sizes), recipe.constant((3, *taps, 2)), "x", recipe.constant((3,))
        options = f"padding: {padding} stride_h: {strides[0]} stride_w: {strides[1]}"
        whole = recipe.op("TRANSPOSE_CONV", *operands, options=options, clamps=True)
        model = recipe.model(recipe.op("SLICE", whole, recipe.ints(begins), recipe.ints(counts)))
        cropped = circleopt.optimize(model, ["fuse_slice_with_tconv"], target="circle").model
        assert codes(cropped) == ["TRANSPOSE_CONV"]
        assert_same(model, cropped, "circleopt")
        assert_same(model, circleopt.optimize(model, ["fuse_slice_with_tconv"], target="tflite").model, "litert")


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("window", "stride"), [(1, 2), (2, 2), (3, 1), (3, 2)])
def test_indices_of_maxima(padding, window, stride):
    model = circleopt.chef(f"""
        operand {{ name: "x" type: FLOAT32 shape {{ dim: [2, 5, 6, 2] }} }} operand {{ name: "index" type: INT64 }}
        operation {{ type: "Custom" custom_code: "MaxPoolWithArgmax" input: "x" output: ["y", "index"]
          max_pool_with_argmax_options {{ padding: {padding} filter_height: {window} filter_width: {window}
                                          stride_h: {stride} stride_w: {stride} output_type: INT64 }} }}
        input: "x" output: "index"
    """)
    resolved = circleopt.optimize(model, level=1).model
    assert "CUSTOM" not in codes(resolved)
    x = np.random.default_rng(0).choice(np.float32([-np.inf, -2, -1]), (2, 5, 6, 2))
    (indices,) = circleopt.Interpreter(resolved).run(x)

    def covered(position, axis):
        overhang = max((indices.shape[axis] - 1) * stride + window - x.shape[axis], 0)
        first = position * stride - overhang // 2
        return range(max(first, 0), min(first + window, x.shape[axis]))

    for (sample, row, column, channel), index in np.ndenumerate(indices):
        places = [(r * 6 + c) * 2 + channel for r in covered(row, 1) for c in covered(column, 2)]
        assert index == places[np.argmax(x[sample].ravel()[places])]
    pytest.importorskip("ai_edge_litert.interpreter")
    assert circleopt.compare(resolved, resolved, [[x]], runtime=("litert", "circleopt")).ok
