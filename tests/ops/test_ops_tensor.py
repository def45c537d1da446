"""The values of the elementwise, layout, indexing and reduction operators, against LiteRT and NumPy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import circleopt
from helpers.oracle import Operand, assert_like_litert, assert_same, const, draw, given, one_op, result, run_op

rng = np.random.default_rng(0)
CASES = []
ZERO_POINTS = {"uint8": 120, "int8": -7, "int16": 0}
BROADCASTS = [
    ((2, 19), (2, 19)),
    ((3, 1, 11), (2, 1)),
    ((), (21,)),
    ((2, 3, 1, 4), (3, 5, 4)),
    ((), ()),
    ((0, 3), (3,)),
]


def case(code, operands, outputs=1, *, want=None, steps=0, **options):
    """`want` is NumPy's answer, for what LiteRT does not run."""
    CASES.append(pytest.param(code, operands, outputs, options, want, steps, id=f"{code}-{len(CASES)}"))


def x(*shape, dtype="float32"):
    return draw(rng, shape, dtype)


def q(shape, dtype, scale=0.05, shift=0):
    return Operand(draw(rng, shape, dtype), scale=scale, zero_point=ZERO_POINTS[dtype] + shift * (dtype != "int16"))


def q_out(dtype, scale=0.05):
    return [result(dtype, scale, ZERO_POINTS[dtype])]


def nonzero(array):
    return np.where(array == 0, 3, array).astype(array.dtype)


def elementwise_cases():
    arithmetic = ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"]
    comparisons = ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"]
    for code, dtype, (a, b) in itertools.product(arithmetic + comparisons, ["float32", "int32"], BROADCASTS):
        case(code, [x(*a, dtype=dtype), nonzero(x(*b, dtype=dtype))])
    for code in comparisons:
        case(code, [given([np.nan, 1, np.inf, -0.0]), given([np.nan, np.nan, np.inf, 0.0])])
        for dtype in ["uint8", "int8"]:
            case(code, [q((40, 1), dtype, 0.002), q((40,), dtype, 0.003, 5)])
    for code, activation, dtype in itertools.product(["ADD", "MUL"], ["RELU", "RELU6"], ["float32", "int32", "int64"]):
        case(code, [x(20, dtype=dtype) * 4, x(20, dtype=dtype)], activation=activation)
    for dtype, (a, b) in itertools.product(ZERO_POINTS, [((200,), (200,)), ((9, 1), (30,))]):
        for code, activation in itertools.product(["ADD", "SUB", "MUL"], ["NONE", "RELU6"]):
            scale = 0.09 if code != "MUL" else 30 if dtype == "int16" else 0.2
            case(code, [q(a, dtype), q(b, dtype, 0.03, 9)], q_out(dtype, scale), activation=activation)
        case("MAXIMUM", [q(a, dtype), q(b, dtype)], q_out(dtype))
    case("SQUARED_DIFFERENCE", [q((200,), "int8"), q((200,), "int8", 0.03, 9)], q_out("int8", 0.6))
    divisor = given(rng.integers(130, 255, 99), "uint8", scale=0.03, zero_point=120)
    case("DIV", [q((99,), "uint8"), divisor], q_out("uint8"), steps=1)
    for code, pot in itertools.product(["ADD", "SUB"], [False, True]):
        operands = [q((99,), "int16", 2**-12), q((99,), "int16", 2**-14)]
        case(code, operands, q_out("int16", 2**-12), pot_scale_int16=pot)
    case("MUL", [q((99,), "int16", 2**-15), q((99,), "int16", 2**-15)], [result("int8", 2**-7)], steps=1)
    case("POW", [abs(x(3, 4)), x(4)])
    case("POW", [x(3, 4, dtype="int32"), given([1, 2, 3, 5])])
    case("ATAN2", [x(9), x(9)])
    case("ADD_N", [x(2, 3), x(2, 3), x(2, 3)])
    case("BITWISE_XOR", [x(3, 4, dtype="int8"), x(4, dtype="int8")])
    case("RIGHT_SHIFT", [x(3, 4, dtype="int16"), given([-1, 0, 3, 40], "int16")])
    for code in ["LOGICAL_AND", "LOGICAL_OR", "EQUAL"]:
        case(code, [x(5, 1, dtype="bool"), x(6, dtype="bool")])
    case("LOGICAL_NOT", [x(9, dtype="bool")])
    case("EQUAL", [const(["a", "", "bc"]), const(["bc"])], want=np.array([False, False, True]))
    for dtype in ["float32", "int8", "int64"]:
        for condition in [(3, 3), (3,), ()]:
            case("SELECT", [x(*condition, dtype="bool"), x(3, 3, dtype=dtype), x(3, 3, dtype=dtype)])
        case("SELECT_V2", [x(4, 1, 1, dtype="bool"), x(3, 1, dtype=dtype), x(2, dtype=dtype)])
    types = ["float32", "float16", "float64", "bool", "uint8", "int8", "int16", "uint16", "int32", "uint32", "int64"]
    for source, target in itertools.product(types, types):
        values = (rng.random(300) * 100).astype(source) * x(300, dtype="bool")
        case("CAST", [values], [result(target)], want=values.astype(target))
    for target in ["uint8", "int16", "int32", "uint32", "int64"]:
        case("CAST", [given([-1.7, 1.7, 300.5, np.nan, 1e30, -1e30])], [result(target)])
    case("BITCAST", [x(3, 2)], [result("uint8")])
    case("BITCAST", [x(3, 2, dtype="int16")], [result("int32")])
    least = np.int64([-(2**63)])
    case("FLOOR_DIV", [least, np.int64([-1])], want=least)
    case("FLOOR_MOD", [least, np.int64([-1])], want=np.int64([0]))
    case("ADD", [given([2**31 - 1]), given([1])], want=np.int32([-(2**31)]))
    a, b = x(2, 3), x(3)
    case("CUSTOM(AddV2)", [a, b], want=a + b)


def layout_cases():
    for dtype in ["float32", "int8", "int16", "int64"]:
        for order in [[2, 0, 1, 3], [3, 2, 1, 0], [0, -1, 1, 2]]:
            case("TRANSPOSE", [x(2, 3, 1, 5, dtype=dtype), const(order)])
        for axis in [0, 1, -1]:
            case("CONCATENATION", [x(2, 3, 2, dtype=dtype), x(2, 3, 2, dtype=dtype)], axis=axis)
            case("PACK", [x(2, 3, dtype=dtype), x(2, 3, dtype=dtype)], axis=axis, values_count=2)
            case("SPLIT_V", [x(4, 5, 6, dtype=dtype), const([1, -1, 2]), const(axis)], 3, num_splits=3)
            case("REVERSE_V2", [x(2, 3, 4, dtype=dtype), const([axis])])
        case("PAD", [x(2, 3, 1, dtype=dtype), const([[1, 0], [2, 3], [0, 0]])])
        case("TILE", [x(2, 1, 3, dtype=dtype), const([2, 3, 1])])
    for axis in [0, 1, -1]:
        case("UNPACK", [x(3, 3, 3)], 3, axis=axis, num=3)
        case("SPLIT", [const(axis), x(2, 4, 6)], 2, num_splits=2)
        case("EXPAND_DIMS", [x(2, 3), const(axis)])
    case("CONCATENATION", [x(2, 0), x(2, 3), x(2, 1)], axis=1)
    case("CONCATENATION", [q((2, 30), "uint8"), q((2, 9), "uint8", 0.03, 9)], q_out("uint8"), axis=1)
    case("SPLIT_V", [x(2, 3), const([0, 3]), const(1)], 2, num_splits=2)
    row = given([1, 2, 3])
    case("CUSTOM(SplitV)", [row, const([-1, 1], "int64"), const(0)], 2, want=[row.array[:2], row.array[2:]])
    case("TRANSPOSE", [x(2, 0, 3), const([2, 0, 1])])
    case("TILE", [x(2, 3), given([0, 2])])
    for shape in [[4, 6], [-1], [2, -1, 3]]:
        case("RESHAPE", [x(2, 3, 4), const(shape)])
        case("RESHAPE", [x(2, 3, 4), given(shape)])
        case("RESHAPE", [x(2, 3, 4)], new_shape=shape)
    case("RESHAPE", [x(1, 1)], new_shape=[0])
    case("RESHAPE", [x(0, 6), const([0, -1, 2])])
    case("RESHAPE", [x(0, 6), const([-1, 2])])
    case("SQUEEZE", [x(1, 3, 1)])
    case("SQUEEZE", [x(1, 3, 1)], squeeze_dims=[-1])
    case("SLICE", [x(4, 5, 6), const([1, 0, 2]), const([2, -1, 3])])
    case("SLICE", [x(4, 5), given([4, 1], "int64"), given([-1, 2], "int64")])
    case("STRIDED_SLICE", [x(6, 7), const([1, 2]), const([3, 4]), const([1, 2])], offset=True)
    case("STRIDED_SLICE", [x(6, 7), given([-1, 9]), given([0, -9]), given([1, -2])], shrink_axis_mask=1)
    case("PADV2", [x(2, 3), const([[1, 2], [0, 1]], "int64"), const(1.5)])
    case("PAD", [q((2, 3), "uint8"), const([[1, 2], [0, 1]])], q_out("uint8"))
    case("PAD", [x(0, 3), given([[1, 1], [0, 1]])], want=np.zeros((2, 4), "float32"))
    for mode in ["REFLECT", "SYMMETRIC"]:
        case("MIRROR_PAD", [x(3, 4, 2), const([[2, 1], [0, 3], [1, 1]])], mode=mode)
    case("BROADCAST_TO", [x(3, 1), const([2, 3, 4])])
    case("CUSTOM(BroadcastTo)", [given([1, 2]), const([2, 2])], want=np.int32([[1, 2], [1, 2]]))
    case("BROADCAST_ARGS", [given([2, 1, 3]), given([4, 1])])
    case("REVERSE_V2", [x(2, 3, 4), const([1, 2])])
    case("REVERSE_SEQUENCE", [x(3, 5, 2), given([5, 0, 3])], batch_dim=0, seq_dim=1)
    case("REVERSE_SEQUENCE", [x(5, 2, 3), given([5, 1, 3])], batch_dim=2, seq_dim=0)
    case("SPACE_TO_DEPTH", [x(2, 4, 6, 3)], block_size=2)
    case("DEPTH_TO_SPACE", [x(2, 2, 3, 18)], block_size=3)
    case("SPACE_TO_BATCH_ND", [x(2, 3, 5, 2), const([2, 3]), const([[1, 0], [2, 2]])])
    case("SPACE_TO_BATCH_ND", [q((2, 5, 2), "int8"), const([3]), const([[1, 0]])], q_out("int8"))
    case("BATCH_TO_SPACE_ND", [x(12, 2, 3, 2), const([2, 3]), const([[1, 0], [2, 2]])])
    case("BATCH_TO_SPACE_ND", [x(6, 2, 2), const([3]), const([[0, 1]])])
    case("FILL", [given([2, 3]), given(2.5)])
    case("FILL", [const([2, 0], "int64"), given(True)])
    case("ZEROS_LIKE", [x(2, 3, dtype="int64")])
    case("SHAPE", [x(2, 0, 3)], out_type="INT64")
    case("RANK", [x(2, 3)])
    for bounds in [(0, 7, 2), (5, -4, -3), (3, 3, 1), (0.5, 2.0, 0.25)]:
        case("RANGE", [given(bound) for bound in bounds])
    case("MATRIX_DIAG", [x(2, 3)])
    case("MATRIX_SET_DIAG", [x(2, 3, 4), x(2, 3)])
    case("MATRIX_SET_DIAG", [x(4, 2), x(2)])
    matrices = x(2, 5, 3)
    case("CUSTOM(MatrixBandPart)", [matrices, const(1), const(0)], want=np.tril(np.triu(matrices, -1)))
    case("CUSTOM(MatrixBandPart)", [matrices, const(-1), const(1)], want=np.tril(matrices, 1))


def indexing_cases():
    for axis, batch_dims, index_type in [(0, 0, "int32"), (-1, 0, "int64"), (1, 1, "int32"), (2, -1, "int16")]:
        indices = given(rng.integers(0, 3, (3, 2)), index_type)
        case("GATHER", [x(3, 4, 5), indices], axis=axis, batch_dims=batch_dims)
    case("GATHER", [x(3, 4), given(2)])
    case("GATHER", [x(3, 4), x(0, dtype="int32")])
    for depth in [1, 2, 3]:
        indices = given(rng.integers(0, 3, (2, 4, depth)), "int32")
        case("GATHER_ND", [x(3, 4, 5), indices])
        case("SCATTER_ND", [indices, x(2, 4, *(3, 4, 5)[depth:]), const([3, 4, 5])])
    case("EMBEDDING_LOOKUP", [given([2, 0, 2]), x(3, 4)])
    for dtype, scale in [("int8", 0.1), ("uint8", 0.1), ("int8", [0.1, 0.2, 0.3])]:
        case("EMBEDDING_LOOKUP", [given([2, 0]), const(x(3, 4, dtype=dtype), scale=scale)], [result("float32")])
    for start in [[1, 1], [-5, 9]]:
        case("DYNAMIC_UPDATE_SLICE", [x(4, 5), x(2, 3), given(start)])
    for axis in [0, 1, -1]:
        case("ONE_HOT", [given([[0, 3, -1], [2, 9, 1]]), const(4), const(2.0), const(-1.0)], axis=axis)
    case("SPARSE_TO_DENSE", [given([[0, 1], [2, 0]]), const([3, 2]), x(2), const(7.0)])
    case("SPARSE_TO_DENSE", [given([1, 3]), const([5]), given(4), const(0)])
    case("WHERE", [x(3, 4, 2, dtype="bool")])
    case("WHERE", [given([0.0, -0.0, 0.5])])
    case("UNIQUE", [given([1.5, 0.0, -1.5, 1.5, -0.0])], 2, idx_out_type="INT32")
    case("UNIQUE", [x(30, dtype="int32")], 2, idx_out_type="INT64")
    for dtype, k in itertools.product(["float32", "int32"], [1, 5, 20]):
        case("TOPK_V2", [x(3, 20, dtype=dtype), const(k)], 2)
    case("BUCKETIZE", [given([-5.0, 0.0, 0.5, 1.0, 9.0])], boundaries=[0, 1, 2.5])
    boxes, scores = abs(x(40, 4)), x(40)
    case("NON_MAX_SUPPRESSION_V4", [boxes, scores, const(30), const(0.2), const(-0.5)], 2)
    for sigma in [0.0, 0.5]:
        case("NON_MAX_SUPPRESSION_V5", [boxes, scores, const(30), const(0.4), const(0.1), const(sigma)], 3)


def reduction_cases():
    for axes, keep_dims in [([0], False), ([-1], True), ([0, 2, 2], False), ([1, 2], True), ([0, 1, 2], False)]:
        for code, dtype in itertools.product(["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN"], ["float32", "int32"]):
            case(code, [x(3, 4, 5, dtype=dtype), const(axes)], keep_dims=keep_dims)
        case("REDUCE_PROD", [x(2, 3, 2), given(axes) if keep_dims else const(axes)], keep_dims=keep_dims)
        for code in ["REDUCE_ANY", "REDUCE_ALL"]:
            case(code, [x(2, 3, 2, dtype="bool"), const(axes)], keep_dims=keep_dims)
        for dtype in ZERO_POINTS:
            case("MEAN", [q((3, 4, 5), dtype, 0.04, 3), const(axes)], q_out(dtype, 0.03), keep_dims=keep_dims)
            case("SUM", [q((3, 4, 5), dtype, 0.04, 3), const(axes)], q_out(dtype, 0.3), keep_dims=keep_dims)
            case("REDUCE_MAX", [q((3, 4, 5), dtype), const(axes)], q_out(dtype), keep_dims=keep_dims)
    case("REDUCE_PROD", [q((30, 2), "int8"), const([1])], q_out("int8", 0.4), steps=1)
    case("SUM", [x(2, 3), const([], "int32")])
    case("SUM", [x(0, 3), const([0])])
    case("REDUCE_PROD", [x(0, 3), const([0])])
    case("CUSTOM(All)", [given([[True, False], [True, True]]), const([1])], want=np.array([False, True]))
    for axis in [0, 1, -1]:
        for code, dtype in itertools.product(["ARG_MAX", "ARG_MIN"], ["float32", "int32"]):
            case(code, [x(3, 20, 4, dtype=dtype), const(axis)], output_type="INT32" if axis else "INT64")
        for exclusive, reverse in itertools.product([False, True], repeat=2):
            case("CUMSUM", [x(3, 4, 2), const(axis)], exclusive=exclusive, reverse=reverse)
    case("SEGMENT_SUM", [x(5, 3), given([0, 0, 1, 2, 2])])
    for name, dtype in itertools.product(["SUM", "PROD", "MAX", "MIN"], ["float32", "int32"]):
        case(f"UNSORTED_SEGMENT_{name}", [x(2, 2, 3, dtype=dtype), given([[2, -1], [0, 2]]), const([4])])


def spectral_cases():
    for shape, lengths in [((3, 1, 20), [1, 32]), ((2, 5, 9), [4, 8]), ((3, 2), [8, 2])]:
        signal = x(*shape)
        case("RFFT2D", [signal, const(lengths)], want=np.fft.rfft2(signal, lengths).astype("complex64"))
    numbers = x(2, 3) + 1j * x(2, 3)
    for code in ["REAL", "IMAG", "COMPLEX_ABS"]:
        case(code, [numbers])
    case("CAST", [numbers], [result("float32")])
    case("CAST", [x(3)], [result("complex64")])


for add_cases in [spectral_cases, elementwise_cases, layout_cases, indexing_cases, reduction_cases]:
    add_cases()


def with_unknown_dims(operand):
    """The last dimension of integers stays known, as it may decide the result's rank."""
    operand = operand if isinstance(operand, Operand) else Operand(operand)
    declared = [-1] * operand.array.ndim
    if operand.array.dtype.kind == "i":
        declared[-1:] = operand.array.shape[-1:]
    return operand if operand.constant else replace(operand, declared=declared)


def assert_inferred(model, outputs):
    for tensor, array in zip(model.outputs, outputs, strict=True):
        assert all(dim in (-1, size) for dim, size in zip(tensor.shape, array.shape, strict=True))


@pytest.mark.parametrize(("code", "operands", "outputs", "options", "want", "steps"), CASES)
def test_values(code, operands, outputs, options, want, steps):
    model, sample = one_op(code, operands, outputs, **options)
    if want is None:
        got = assert_like_litert(model, sample, steps=steps)
    else:
        got = circleopt.Interpreter(model).run(sample)
        assert_same(got, want if isinstance(want, list) else [want])
    if code == "SQUEEZE" and not options:
        return  # an unknown dimension may be 1, so the rank is unknown
    # What the rule infers from unknown dimensions must hold for these.
    vague, _ = one_op(code, [with_unknown_dims(operand) for operand in operands], outputs, **options)
    assert_inferred(vague, got)


def damaged(rng, operand):
    """With another shape or type, or with extreme integers."""
    operand = operand if isinstance(operand, Operand) else Operand(operand)
    array, kind = operand.array, rng.integers(4)
    if array.dtype.kind == "U":
        return operand
    if kind == 0:
        return replace(operand, array=np.resize(array, rng.integers(0, 4, rng.integers(0, 4))))
    if kind == 1:
        return replace(operand, array=draw(rng, array.shape, rng.choice(["float32", "int64", "bool", "uint8"])))
    if array.dtype.kind != "i":
        return operand
    maximum = np.iinfo(array.dtype).max
    extremes = rng.choice([-maximum - 1, -2, -1, 0, 1, 2, 7, maximum], array.shape)
    return replace(operand, array=np.asarray(np.where(rng.random(array.shape) < 0.5, extremes, array), array.dtype))


@pytest.mark.filterwarnings("ignore:.*cannot be inferred")
def test_damaged_operands_run_as_inferred_or_are_refused():
    circleopt.limits.tensor_bytes = 1 << 20
    rng = np.random.default_rng(2)
    by_code = {}
    for param in CASES:
        by_code.setdefault(param.values[0], []).append(param.values)
    ran = refused = 0
    for cases, _ in itertools.product(by_code.values(), range(30)):
        code, operands, outputs, options, *_ = cases[rng.integers(len(cases))]
        operands = [damaged(rng, operand) if rng.random() < 0.6 else operand for operand in operands]
        try:
            model, sample = one_op(code, operands, outputs, **options)
            got = circleopt.Interpreter(model).run(sample)
        except circleopt.Error:
            refused += 1
        else:
            assert_inferred(model, got)
            ran += 1
    assert min(ran, refused) > 500


def random_index(rng, shape):
    """A NumPy index of every kind of part."""

    def part(size):
        if rng.random() < 0.25:
            return int(rng.integers(-size, size))
        begin, end = (None if rng.random() < 0.3 else int(rng.integers(-7, 8)) for _ in range(2))
        return slice(begin, end, int(rng.choice([1, 1, 2, 3, -1, -2])))

    front = int(rng.integers(0, len(shape) + 1))
    parts = [part(size) for size in shape[:front]]
    if front == 0 or rng.random() < 0.5:
        parts += [..., *(part(size) for size in shape[int(rng.integers(front, len(shape) + 1)) :])]
    for _ in range(rng.integers(0, 3)):
        parts.insert(rng.integers(0, len(parts) + 1), None)
    return tuple(parts)


def test_strided_slice_is_numpys_indexing():
    rng = np.random.default_rng(1)
    for _ in range(300):
        array = draw(rng, rng.integers(1, 6, rng.integers(1, 5)).tolist())
        index = random_index(rng, array.shape)
        ranges = [
            part if isinstance(part, slice) else slice(part if isinstance(part, int) else 0, 0, 1) for part in index
        ]
        bounds = [const([getattr(part, name) or 0 for part in ranges]) for name in ["start", "stop", "step"]]
        flags = {
            "begin_mask": [part.start is None for part in ranges],
            "end_mask": [part.stop is None for part in ranges],
            "ellipsis_mask": [part is ... for part in index],
            "new_axis_mask": [part is None for part in index],
            "shrink_axis_mask": [isinstance(part, int) for part in index],
        }
        masks = {name: sum(bit << i for i, bit in enumerate(bits)) for name, bits in flags.items()}
        model, sample = one_op("STRIDED_SLICE", [with_unknown_dims(array), *bounds], **masks)
        got = circleopt.Interpreter(model).run(sample)
        assert_same(got, [np.asarray(array[index])])
        assert_inferred(model, got)


def test_plans_follow_new_shapes_and_operands():
    model, _ = one_op("SLICE", [with_unknown_dims(x(4, 5)), given([0, 0]), const([2, -1])])
    interpreter = circleopt.Interpreter(model)
    for shape, (row, column) in [((4, 5), (0, 1)), ((4, 5), (2, 1)), ((3, 7), (1, 0))]:
        array = x(*shape)
        assert_same(interpreter.run([array, np.int32([row, column])]), [array[row : row + 2, column:]])


def test_strings_move():
    (picked,) = run_op("GATHER", [const(["a", "", "bcd"]), given([2, 1, 2])])
    assert picked.tolist() == [b"bcd", b"", b"bcd"]
