"""The kinds of fault that the fuzzers have found, each in a small model."""

from contextlib import suppress

import numpy as np
import pytest

import circleopt
from circleopt.recipes import build_recipe
from circleopt.testing.case_flags import read_case_flags
from helpers import RES
from helpers.loops import model_with_inputs


@pytest.mark.parametrize("shape", [(3,), (1, 1, 1, 1, 2)])
@pytest.mark.parametrize("name", ["expand_broadcast_const", "convert_nchw_to_nhwc"])
def test_a_surplus_operand_is_not_taken_for_data(name, shape):
    model = model_with_inputs((1, 2, 4, 256))
    b, (x,) = model.main.builder(), model.inputs
    model.main.outputs = [b.op("ADD", x, x)]
    model.operators[0].set_input(2, b.constant(np.ones(shape, "f")))
    assert not circleopt.optimize(model, [name]).report.changed
    with pytest.raises(circleopt.Error, match="has no place in a result of shape"):
        circleopt.Interpreter(model).run([np.zeros(x.shape, "f")])


def test_a_missing_operand_is_not_folded():
    model = model_with_inputs((2,))
    model.main.outputs = [model.main.builder().op("RANK", *model.inputs)]
    model.operators[0].set_input(0, None)
    assert [op.code for op in circleopt.optimize(model, level=1).model.operators] == ["RANK"]


@pytest.mark.parametrize(
    "folder", sorted(path for path in (RES / "cases").iterdir() if path.is_dir()), ids=lambda p: p.name
)
def test_any_operand_of_any_case_may_be_missing_or_surplus(folder):
    results = 0
    for recipe in sorted(folder.rglob("test.recipe")):
        original, pipeline = build_recipe(recipe, 0)[0], read_case_flags(recipe.with_name("test.flags")).pipeline
        for place, op in enumerate(original.operators[:40]):
            for slot in range(len(op.inputs) + 1):
                model = original.copy()
                op = model.operators[place]
                surplus = op.subgraph.builder().constant(np.ones((1, 1, 1, 1, 1, 3), "f"))
                with suppress(circleopt.Error):
                    op.set_input(slot, None if slot < len(op.inputs) else surplus)
                    pipeline.apply(model)
                    model.to_bytes("circle")
                    results += 1
    assert results or folder.name == "fuse_bcq"


def test_a_list_of_a_variable_is_not_lowered():
    model = circleopt.chef("""
        operand { name: "x" type: FLOAT32 shape { dim: [2, 3] } is_variable: true }
        operand { name: "item" type: INT32 shape { dim: 1 } filler { tag: "explicit" arg: 3 } }
        operand { name: "list" type: VARIANT shape { } }
        operation { type: "Custom" custom_code: "FlexTensorListFromTensor" input: ["x", "item"] output: "list" }
        input: "x" output: "x" """)
    report = circleopt.optimize(model, ["lower_tensor_list"]).report
    assert not report.changed
    assert "is a variable" in report.declined[0].message
