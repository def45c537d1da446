"""What the tensor operators infer from unknown dimensions, what they refuse, and sparse constants."""

import numpy as np
import pytest

import circleopt
from helpers.oracle import assert_like_litert, const, escaped, given, one_op, run_op


def x(*declared):
    return given(np.ones([abs(dim) for dim in declared], "float32"), declared=declared)


@pytest.mark.parametrize(
    ("code", "operands", "options", "shape"),
    [
        ("ADD", [x(-1, 1, 4), x(3, -1)], {}, [-1, 3, 4]),
        ("RESHAPE", [x(-1, 6), const([-1, 2, 3])], {}, [-1, 2, 3]),
        ("RESHAPE", [x(2, 6), given([3, 4])], {}, [-1, -1]),
        ("RESHAPE", [x(2, 6), given([12])], {}, [12]),
        ("CONCATENATION", [x(-1, 2), x(3, 4)], {"axis": 1}, [3, 6]),
        ("PACK", [x(-1, 2), x(3, -1)], {"axis": 1, "values_count": 2}, [3, 2, 2]),
        ("SLICE", [x(5, 3, 4), given([0, 0, 0]), const([1, 3, -1])], {}, [1, 3, -1]),
        ("STRIDED_SLICE", [x(-1, 5, 4), given([0]), given([1]), const([1])], {"shrink_axis_mask": 1}, [5, 4]),
        ("TILE", [x(-1, 2), const([1, 3])], {}, [-1, 6]),
        ("PAD", [x(-1, 2), const([[1, 1], [0, 3]])], {}, [-1, 5]),
        ("BROADCAST_TO", [x(3, 1), given([2, 3, 4])], {}, [-1, 3, -1]),
        ("FILL", [given([2, 3]), const(0.0)], {}, [-1, -1]),
        ("MEAN", [x(-1, -1, 4), const([1])], {"keep_dims": True}, [-1, 1, 4]),
        ("WHERE", [x(2, 3)], {}, [-1, 2]),
    ],
)
def test_inferred_shape(code, operands, options, shape):
    model, _ = one_op(code, operands, **options)
    assert list(model.outputs[0].shape) == shape


def ints(name, *values):
    filler = f'filler {{ tag: "explicit" arg: {list(values)} }}'
    return f'operand {{ name: "{name}" type: INT32 shape {{ dim: {len(values)} }} {filler} }}'


@pytest.mark.parametrize(
    ("operation", "last"),
    [
        ('type: "TRANSPOSE" input: ["x", "swap"]', 12),
        ('type: "SLICE" input: ["x", "zeros", "all"]', 12),
        ('type: "SLICE" input: ["x", "zeros", "shape"]', 12),
        ('type: "SLICE" input: ["x", "ones", "all"]', -1),
        ('type: "STRIDED_SLICE" input: ["x", "zeros", "shape", "ones"]', 12),
        ('type: "STRIDED_SLICE" input: ["x", "zeros", "zeros", "all"] options { begin_mask: 15 end_mask: 15 }', 12),
        ('type: "STRIDED_SLICE" input: ["x", "zeros", "all", "ones"]', -1),
        ('type: "TILE" input: ["x", "ones"]', 12),
        ('type: "CONCATENATION" input: ["x", "x"] options { axis: 3 }', 24),
        ('type: "CONCATENATION" input: ["x", "x"] options { axis: 0 }', -1),
    ],
)
def test_reshape_cancels_the_symbols_that_an_operator_keeps(operation, last):
    model = circleopt.chef(f"""
        operand {{ name: "x" type: FLOAT32 shape {{ dim: [-1, -1, 4, 3] }} }}
        {ints("zeros", 0, 0, 0, 0)} {ints("ones", 1, 1, 1, 1)} {ints("all", -1, -1, -1, -1)}
        {ints("swap", 1, 0, 3, 2)} {ints("axes", 1, 0)} {ints("rest", -1)}
        operation {{ type: "SHAPE" input: "x" output: "shape" }}
        operation {{ {operation} output: "moved" }}
        operation {{ type: "GATHER" input: ["shape", "axes"] output: "front" }}
        operation {{ type: "CONCATENATION" input: ["front", "rest"] output: "new" }}
        operation {{ type: "RESHAPE" input: ["moved", "new"] output: "y" }}
        input: "x" output: "y"
    """)
    assert list(model.outputs[0].shape) == [-1, -1, last]


BIG = 2**62


@pytest.mark.parametrize(
    ("code", "operands", "options", "message"),
    [
        ("GATHER", [x(3, 2), given([3])], {}, "index 3 is out of range"),
        ("GATHER", [x(3, 2), given([-1])], {}, "index -1 is out of range"),
        ("GATHER_ND", [x(3, 2), given([[0, 2]])], {}, "index 2 is out of range"),
        ("EMBEDDING_LOOKUP", [given([5]), x(3, 2)], {}, "index 5 is out of range"),
        ("SCATTER_ND", [given([[4]]), x(1), const([4])], {}, "index 4 is out of range"),
        ("SPARSE_TO_DENSE", [given([9]), const([4]), const(1.0), const(0.0)], {}, "index 9 is out of range"),
        ("UNSORTED_SEGMENT_SUM", [x(2), given([0, 2]), const(2)], {}, "index 2 is out of range"),
        ("SEGMENT_SUM", [x(2), given([1, 0])], {}, "must be sorted"),
        ("SLICE", [x(3), given([2]), given([2])], {}, "out of range"),
        ("SLICE", [x(3), given([BIG], "int64"), given([BIG], "int64")], {}, "out of range"),
        ("STRIDED_SLICE", [x(3), given([0]), given([1]), given([0])], {}, "stride is 0"),
        ("STRIDED_SLICE", [x(3), given([3]), given([4]), given([1])], {"shrink_axis_mask": 1}, "out of range"),
        ("RESHAPE", [x(2, 3), given([4, -1])], {}, "cannot be reshaped"),
        ("RESHAPE", [x(2, 3), given([-1, -1])], {}, "more than one -1"),
        ("TRANSPOSE", [x(2, 3), given([1, 1])], {}, "given twice"),
        ("SUM", [x(2, 3), given([2])], {}, "axis 2 is out of range"),
        ("PAD", [x(2), given([[-1, 0]])], {}, "margin cannot be -1"),
        ("PAD", [x(2), given([[BIG, BIG]], "int64")], {}, "too large"),
        ("MIRROR_PAD", [x(2), given([[2, 0]])], {"mode": "REFLECT"}, "too short"),
        ("TILE", [x(4), given([BIG], "int64")], {}, "too many elements"),
        ("FILL", [given([-2]), const(0.0)], {}, "dimension -2"),
        ("BROADCAST_TO", [x(3), given([4])], {}, "cannot be broadcast"),
        ("REVERSE_SEQUENCE", [x(1, 3), given([4])], {"seq_dim": 1}, "length 4 is out of range"),
        ("RANGE", [given(0), given(5), given(0)], {}, "do not lead"),
        ("RFFT2D", [x(1, 6), given([1, 6])], {}, "powers of two"),
        ("DIV", [given([1]), given([0])], {}, "divides by zero"),
        ("FLOOR_MOD", [given([1]), given([0])], {}, "divides by zero"),
        ("POW", [given([2]), given([-1])], {}, "negative power"),
    ],
)
def test_bad_data_is_refused(code, operands, options, message):
    with pytest.raises(circleopt.Error, match=f"{code}.*{message}"):
        run_op(code, operands, **options)


def sparse_model(segments, indices, values):
    """A 4 x 4 matrix in blocks of 1 x 2."""
    data = escaped(np.float32(values))
    return circleopt.chef(f"""
        operand {{ name: "sparse" type: FLOAT32 shape {{ dim: [4, 4] }} filler {{ tag: "bytes" arg: "{data}" }}
          sparsity {{
            traversal_order {{ dim: [0, 1, 2] }} block_map {{ dim: 1 }}
            dim_metadata {{ format: DENSE dense_size: 4 }}
            dim_metadata {{ format: SPARSE_CSR array_segments {{ dim: {segments} type: INT32VEC }}
                            array_indices {{ dim: {indices} type: INT32VEC }} }}
            dim_metadata {{ format: DENSE dense_size: 2 }} }} }}
        operation {{ type: "DENSIFY" input: "sparse" output: "dense" }}
        output: "dense"
    """)


def test_densify_blocks():
    (dense,) = assert_like_litert(sparse_model([0, 1, 1, 3, 3], [1, 0, 1], [1, 2, 3, 4, 5, 6]), [])
    assert dense.tolist() == [[0, 0, 1, 2], [0, 0, 0, 0], [3, 4, 5, 6], [0, 0, 0, 0]]


def test_make_sparse_keeps_the_values():
    values = [0, 1, 0, 0, 0, 0, 2, 0, 3, 0, 0, 4]
    model = circleopt.chef(f"""
        operand {{ name: "sparse" type: FLOAT32 shape {{ dim: [2, 2, 3] }} filler {{ tag: "explicit" arg: {values} }}
                   make_sparse: true }}
        operation {{ type: "DENSIFY" input: "sparse" output: "dense" }}
        output: "dense"
    """)
    assert assert_like_litert(model, [])[0].ravel().tolist() == values


@pytest.mark.parametrize(
    ("segments", "indices", "count"),
    [
        ([0, 1, 1, 3, 3], [1, 0, 2], 6),
        ([0, 1, 1, 3, 3], [1, 0, -1], 6),
        ([0, 1, 1, 3, 4], [1, 0, 1], 6),
        ([0, 2, 1, 3, 3], [1, 0, 1], 6),
        ([0, 1, 1], [1, 0, 1], 6),
        ([0, 1, 1, 3, 3], [1, 0, 1], 5),
    ],
)
def test_bad_sparse_data_is_refused(segments, indices, count):
    with pytest.raises(circleopt.Error, match="sparse"):
        circleopt.Interpreter(sparse_model(segments, indices, [1] * count)).run([])
