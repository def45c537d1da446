"""A variable goes only if no output depends on it. LiteRT on the original gives the values, call after call."""

import numpy as np
import pytest

import circleopt
from circleopt import TensorSpec
from helpers.deployed import assert_close, counts, on_litert
from helpers.loops import add_subgraph, add_while, model_with_inputs

SAMPLES = [[np.full(2, value, "f")] for value in (1, 2, 4)]


def handle(b, name):
    return b.op("VAR_HANDLE", shared_name=name, like=TensorSpec("RESOURCE", []))


def read(b, variable):
    return b.op("READ_VARIABLE", variable, like=TensorSpec("float32", [2]))


def write(b, name, value):
    b.op_n("ASSIGN_VARIABLE", handle(b, name), value, outputs=0)


def relay(shown, in_a_loop=False):
    """Each call moves x into a, a into b, and b into c. The output adds what `shown` held to x."""
    model = model_with_inputs((2,))
    b, (x,) = model.main.builder(), model.inputs

    def start(b):
        for name in "abc":
            write(b, name, b.constant(np.ones(2, "f")))
        return []

    def body(b, i, variable, y):
        return [b.op("ADD", i, 1), variable, b.op("ADD", y, read(b, variable))]

    b.op_n("CALL_ONCE", outputs=0, callees=[add_subgraph(model, [], start)])
    y = b.op("NEG", x)
    if in_a_loop:
        operands = [b.constant(np.int32(0)), handle(b, shown), y]
        y = add_while(model.main, operands, lambda b, i, *_: b.op("LESS", i, 2), body)[2]
    elif shown:
        y = b.op("ADD", y, read(b, handle(b, shown)))
    for source, name in ("b", "c"), ("a", "b"):
        write(b, name, read(b, handle(b, source)))
    write(b, "a", x)
    model.main.outputs = [y]
    return model


@pytest.mark.parametrize(
    ("shown", "in_a_loop", "kept"),
    [("", False, ""), ("a", False, "a"), ("b", False, "ab"), ("c", False, "abc"), ("b", True, "ab")],
)
def test_what_an_output_depends_on_stays(shown, in_a_loop, kept):
    model = relay(shown, in_a_loop)
    result = circleopt.optimize(model, ["remove_unread_variables"]).model
    assert {op.options["shared_name"] for op in result.operators if op.code == "VAR_HANDLE"} == set(kept)
    assert counts(result)["CALL_ONCE"] == bool(kept)
    assert_close(on_litert(result, SAMPLES), on_litert(model, SAMPLES))


def test_another_signature_may_read_it():
    model = relay("")
    reader = add_subgraph(model, [], lambda b: [read(b, handle(b, "b"))])
    model.signatures = [circleopt.Signature("peek", reader, {}, {"b": reader.outputs[0]})]
    result = circleopt.optimize(model, ["remove_unread_variables"]).model
    assert {op.options["shared_name"] for op in result.operators if op.code == "VAR_HANDLE"} == {"a", "b"}


def test_a_handle_from_the_caller_may_be_any_variable():
    model = relay("")
    b = model.main.builder()
    model.main.outputs = [read(b, b.input("variable", [], "RESOURCE"))]
    report = circleopt.optimize(model, ["remove_unread_variables"]).report
    assert not report.changed
    assert "has no name" in report.declined[0].message
