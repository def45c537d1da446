"""Operators that a target lacks are rewritten with the same values, or refused by name; and operator versions."""

import numpy as np
import pytest

import circleopt
from circleopt import Error, optimize
from helpers import RES
from helpers.deployed import RUNTIMES, assert_close, counts, on_litert
from helpers.oracle import const, draw, given, one_op, result

RNG = np.random.default_rng(0)


def x(*shape, dtype="float32"):
    return draw(RNG, shape, dtype)


def case(code, *operands, outputs=1, **options):
    return pytest.param(code, operands, outputs, options, id=code)


def ranges(*vectors):
    return map(const, vectors)


def int8(*shape):
    return given(x(*shape, dtype="int8"), scale=0.1, zero_point=3)


LEGALIZED = [
    case("SQUEEZE", x(2, 1, 3)),
    case("EXPAND_DIMS", x(2, 3, dtype="int32"), const(1)),
    case("CONCATENATION", *(x(2, 1 + i % 3) for i in range(40)), axis=-1),
    case("CONCATENATION", *(int8(1, 2) for _ in range(11)), outputs=[result("int8", 0.1, 3)]),
    *(case("PACK", *(x(2, 3) for _ in range(7)), values_count=7, axis=axis) for axis in (0, 1, -1)),
    case("ADD_N", *(x(2, 3) for _ in range(7))),
    case("SPLIT", const(-1), x(2, 6), outputs=3, num_splits=3),
    case("SPLIT", const(-2), x(12, 2), outputs=6, num_splits=6),
    case("SPLIT_V", x(2, 9), const([1, 2, -1, 1, 1, 1]), const(-1), outputs=6, num_splits=6),
    case("UNPACK", x(2, 7, 3), outputs=7, num=7, axis=-2),
    case("STRIDED_SLICE", x(3, 4, 5), *ranges([0, 1], [0, 3], [1, 1]), ellipsis_mask=1),
    case("STRIDED_SLICE", x(3, 4), *ranges([0, 0, 3], [2, 0, 0], [1, 1, -1]), new_axis_mask=2, end_mask=4),
    case("STRIDED_SLICE", x(6, 4), *ranges([5], [0], [-2])),
    case("STRIDED_SLICE", x(2, 2, 2, 2, 3), *ranges([0, 1, 0, 0, 1], [2, 2, 1, 2, 3], [1] * 5), shrink_axis_mask=2),
    case("REVERSE_V2", x(2, 3, 4), const([-2])),
    case("TILE", x(2, 1, 3), const([3, 7, 1])),
    case("TILE", x(2, 1, dtype="bool"), const([1, 4])),
    case("BROADCAST_TO", x(3, 1), const([2, 3, 5])),
    *(case("MEAN", x(2, 3, 4), const([axis]), keep_dims=axis == 1) for axis in (0, 1, -1)),
    case("PAD", x(2, 3), const([[1, 0], [0, 2]], "int64")),
    case("PADV2", x(2, 3), const([[1, 0], [0, 2]]), const(0.0)),
    case("GATHER", x(4, 3), const([3, 0], "int64")),
    case("GATHER", x(4, 3, dtype="bool"), const([3, 0])),
    case("TRANSPOSE", x(4, 3, dtype="bool"), const([1, 0])),
    case("EMBEDDING_LOOKUP", given([2, 0]), const(x(3, 4))),
    case("SELECT", np.array([True, False]), x(2, 2), x(2, 2)),
    case("SELECT", x(9, dtype="bool"), given([2**31 - 1, -(2**31), 5] * 3), given([-(2**31), 2**31 - 1, 7] * 3)),
    *(case(code, x(3, 9)) for code in ("RELU_0_TO_1", "RELU_N1_TO_1")),
    case("HARD_SWISH", 3 * x(3, 9)),
    case("PRELU", x(2, 1, 2, 2, 3), const(x(3))),
    *(case("GELU", 2 * x(3, 9), approximate=approximate) for approximate in (False, True)),
    case("CUMSUM", x(2, 11), const(-1), exclusive=True, reverse=True),
    case("PADV2", x(3), const([[1, 1]]), const(2.0)),
    case(
        "SPACE_TO_BATCH_ND", int8(1, 2, 2, 1), const([2, 2]), const([[1, 1], [0, 0]]), outputs=[result("int8", 0.1, 3)]
    ),
    case("GREATER", x(4, 1), x(4)),
    case("SUB", x(3, 1), x(3, 4)),
    *(case("POW", abs(x(3, 9)) + 1, const(exponent)) for exponent in (2.0, 3.0, 0.5, -0.5)),
    case("REDUCE_MIN", x(3, 4), const([1])),
    *(case(code, np.array([[1, 1], [1, 0], [0, 0]], bool), const([1])) for code in ("REDUCE_ANY", "REDUCE_ALL")),
]


@pytest.mark.parametrize("target", ["tflite-micro", "onert-micro"])
@pytest.mark.parametrize(("code", "operands", "outputs", "options"), LEGALIZED)
def test_legalized_operators_compute_what_litert_does(code, operands, outputs, options, target):
    model, sample = one_op(code, operands, outputs, **options)
    want = on_litert(model, [sample], "BUILTIN_REF")
    assert_close(RUNTIMES[target](optimize(model, target=target).model, [sample]), want)


@pytest.mark.parametrize(("code", "count"), [("TANH", 1), ("RSQRT", 1), ("SQUARED_DIFFERENCE", 2)])
def test_int8_kernels_that_truncate_on_onert_micro_are_avoided(code, count):
    model, _ = one_op(code, [int8(4) for _ in range(count)], [result("int8", 1 / 128)])
    (kept,) = (op for op in optimize(model, target="onert-micro").model.operators if op.code == code)
    assert kept.outputs[0].dtype == np.float32


@pytest.mark.parametrize("code", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
@pytest.mark.parametrize("scales", [(0.0357, 0.0619), (0.001, 0.001)])
@pytest.mark.parametrize("second", [given, const])
def test_int8_comparisons_in_float_keep_litert_near_ties(code, scales, second):
    values = np.arange(-128, 128, dtype="int8")
    rows = given(values[:, None], scale=scales[0], zero_point=-7)
    columns = second(values[None], scale=scales[1], zero_point=19)
    model, sample = one_op(code, [rows, columns], [result("bool")])
    lowered = optimize(model, target="onert-micro").model
    assert_close(RUNTIMES["onert-micro"](lowered, [sample]), on_litert(model, [sample], "BUILTIN_REF"))


@pytest.mark.parametrize("target", ["tflite-micro", "onert-micro"])
def test_a_composite_gives_way_to_its_decomposition(target):
    model = circleopt.chef("""
        operand { name: "x" type: FLOAT32 shape { dim: [3] } }
        operand { name: "y" type: FLOAT32 shape { dim: [3] } }
        operation { type: "STABLEHLO_COMPOSITE" input: "x" output: "y"
                    options { name: "scale" decomposition_subgraph_index: 1 } }
        input: "x" output: "y"
        graph {
          operand { name: "a" type: FLOAT32 shape { dim: [3] } }
          operand { name: "k" type: FLOAT32 shape { dim: [3] } filler { tag: "explicit" arg: [1, 2, 3] } }
          operation { type: "Mul" input: ["a", "k"] output: "b" }
          operation { type: "Sub" input: ["b", "k"] output: "c" }
          input: "a" output: "c"
        }""")
    lowered, sample = optimize(model, target=target).model, x(3)
    assert len(lowered.subgraphs) == 1
    assert_close(RUNTIMES[target](lowered, [[sample]]), [[(sample - 1) * np.float32([1, 2, 3])]])


def normalized(values, axes, centre):
    values = values - centre * values.mean(axes, keepdims=True)
    return values / np.sqrt((values**2).mean(axes, keepdims=True) + 0.01)


def turned(values, mode):
    if mode == "GPT_NEOX":
        return np.concatenate([-values[..., 2:], values[..., :2]], -1)
    return values[..., [1, 0, 3, 2]] * np.float32([-1, 1, -1, 1])


IMAGE, LINES, GAMMA, BETA, SIN, COS = x(2, 3, 2, 4), x(2, 4, 5), x(4), x(4), x(1, 1, 2, 4), x(1, 1, 2, 4)
CIRCLE_ONLY = [
    (
        "INSTANCE_NORM",
        [IMAGE, GAMMA, BETA],
        {"activation": "RELU"},
        (normalized(IMAGE, (1, 2), 1) * GAMMA + BETA).clip(0),
    ),
    ("INSTANCE_NORM", [LINES, GAMMA, BETA[:1]], {}, normalized(LINES, 2, 1) * GAMMA[:, None] + BETA[0]),
    ("RMS_NORM", [IMAGE, GAMMA], {}, normalized(IMAGE, 3, 0) * GAMMA),
    ("RMS_NORM", [LINES, GAMMA[:1]], {}, normalized(LINES, 2, 0) * GAMMA[0]),
    *(("ROPE", [IMAGE, SIN, COS], {"mode": m}, IMAGE * COS + turned(IMAGE, m) * SIN) for m in ("GPT_NEOX", "GPT_J")),
]


@pytest.mark.parametrize("target", [*RUNTIMES, "saved with an unknown batch"])
@pytest.mark.parametrize(("code", "arrays", "options", "want"), CIRCLE_ONLY, ids=[row[0] for row in CIRCLE_ONLY])
def test_circles_own_operators_are_decomposed(code, arrays, options, want, target):
    first = given(arrays[0], declared=None if target in RUNTIMES else [-1, *arrays[0].shape[1:]])
    epsilon = {"epsilon": 0.01} if "NORM" in code else {}
    model, sample = one_op(code, [first, *map(const, arrays[1:])], **options, **epsilon)
    lowered = optimize(model, target=target).model if target in RUNTIMES else circleopt.load(model.to_bytes("tflite"))
    assert not counts(lowered)[code]
    assert_close(RUNTIMES.get(target, on_litert)(lowered, [sample]), [[want.astype("float32")]])


def test_weights_that_tflite_micro_would_misread_are_folded():
    weights = const(x(2, 3, dtype="int8"), scale=[0.1, 0.7])
    model, _ = one_op("DEQUANTIZE", [weights], [result("float32")])
    lowered = optimize(model, target="tflite-micro").model
    assert not counts(lowered)["DEQUANTIZE"]
    assert_close([circleopt.Interpreter(lowered).run([])], [[weights.array * np.float32([[0.1], [0.7]])]])


@pytest.mark.parametrize(
    ("target", "code", "operands", "outputs", "message"),
    [
        ("tflite", "RMS_NORM", [int8(1, 2, 3), const(x(3))], [result("int8", 0.1)], "Circle only.*not INT8"),
        ("tflite", "GRU", [x(2, 1, 3), x(6, 2), None, x(6, 3), None, x(2)], [result("float32")], "input weights"),
        ("tflite-micro", "POW", [x(3), x(3)], 1, "POW has no kernel.*its exponent is not one constant"),
        ("tflite-micro", "GATHER", [x(3), given([0], "int64")], 1, "GATHER has no kernel for indices of INT64"),
        ("tflite-micro", "NEG", [x(3, dtype="int64")], 1, "NEG has no kernel for INT64"),
        ("tflite-micro", "ARG_MAX", [x(3), const(0)], 1, "ARG_MAX has no kernel for FLOAT32 to INT64"),
        ("tflite-micro", "CUSTOM(Erf)", [x(3)], 1, r"CUSTOM\(Erf\) has no kernel"),
        ("tflite-micro", "DEQUANTIZE", [given(x(2, dtype="int8"), scale=[1, 2])], 1, "a scale for each channel"),
        ("onert-micro", "ATAN2", [x(3), x(3)], 1, r"ATAN2 has no kernel \(ATAN2 'out0'\)"),
        ("onert-micro", "CAST", [x(3, dtype="int32")], [result("float32")], "CAST has no kernel for INT32"),
        ("onert-micro", "TANH", [given(x(3, dtype="int16"), scale=2**-12)], [result("int16", 2**-15)], "for INT16"),
        ("onert-micro", "FILL", [given([2]), const(1.0)], 1, "not static"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*cannot be inferred")
def test_the_rest_is_refused_by_name(target, code, operands, outputs, message):
    with pytest.raises(Error, match=f"the target {target} cannot run.*{message}"):
        optimize(one_op(code, operands, outputs)[0], target=target)


def test_a_bias_with_its_filters_axis_is_repaired_for_litert():
    weights = const(x(1, 1, 1, 2, dtype="int8"), scale=[0.1, 0.2], axis=3)
    bias = const([3, -4], scale=[0.01, 0.02], axis=3)
    options = {"stride_w": 1, "stride_h": 1, "depth_multiplier": 1}
    model, sample = one_op("DEPTHWISE_CONV_2D", [int8(1, 2, 2, 2), weights, bias], [result("int8", 4)], **options)
    with pytest.raises(ValueError, match="quantized_dimension"):
        on_litert(model, [sample])
    repaired = optimize(model, target="tflite").model
    assert_close(on_litert(repaired, [sample], "BUILTIN_REF"), [circleopt.Interpreter(model).run(sample)])


def renewed(model):
    for op in model.operators:
        op.reset_version()
    return circleopt.load(model.to_bytes("tflite"))


def test_versions_are_the_converters():
    for path in sorted((RES / "rnn").glob("*.tflite")):
        # The converter gives all operators of a kind the highest version among them.
        highest = [{}, {}]
        for versions, model in zip(highest, (circleopt.load(path), renewed(circleopt.load(path))), strict=True):
            for op in model.operators:
                versions[op.code] = max(op.version, versions.get(op.code, 0))
        assert highest[0] == highest[1], path.name


@pytest.mark.parametrize(
    ("code", "operands", "outputs", "options", "version"),
    [
        ("BROADCAST_TO", [x(1), const([3])], 1, {}, 2),
        ("TRANSPOSE", [x(1, 2, 1, 2, 3), const([4, 3, 2, 1, 0])], 1, {}, 4),
        ("FULLY_CONNECTED", [x(1, 2, 3), const(x(2, 3)), None], 1, {"keep_num_dims": True}, 5),
        ("FULLY_CONNECTED", [int8(2, 3), const(x(2, 3, dtype="int8"), scale=0.1), None], [result("int8", 1)], {}, 4),
        ("FULLY_CONNECTED", [x(2, 3), const(x(2, 3, dtype="int8"), scale=[0.1, 0.2]), None], 1, {}, 12),
        ("MUL", [int8(3), int8(3)], [result("int8", 0.001)], {}, 3),
        ("ADD", [x(3, dtype="int64")] * 2, 1, {}, 4),
        ("EQUAL", [x(3, dtype="int16")] * 2, 1, {}, 5),
        ("NOT_EQUAL", [x(3, dtype="int16")] * 2, 1, {}, 4),
        ("SQRT", [given(np.int8([4, 9]), scale=1)], [result("int8", 1)], {}, 2),
        ("FAKE_QUANT", [x(3)], 1, {"min": -1, "max": 1, "num_bits": 8}, 1),
        ("RESIZE_BILINEAR", [given(x(1, 2, 2, 1, dtype="int16"), scale=1), const([3, 3])], [result("int16", 1)], {}, 4),
        ("TRANSPOSE", [x(2, 3, dtype="float16"), const([1, 0])], 1, {}, 9),
        ("CONCATENATION", [x(3, dtype="float16")] * 2, 1, {}, 6),
        ("DEQUANTIZE", [x(3, dtype="float16")], 1, {}, 3),
        ("GATHER", [x(2, 3), const([[1], [0]])], 1, {"axis": 1, "batch_dims": 1}, 5),
    ],
)
def test_litert_accepts_the_version_that_a_feature_needs(code, operands, outputs, options, version):
    model, sample = one_op(code, operands, outputs, **options)
    model = renewed(model)
    assert [op.version for op in model.operators] == [version]
    assert on_litert(model, [sample])
