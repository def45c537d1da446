"""Outputs keep their structure, or the user is told that they cannot."""

import json
import pickle
from collections import namedtuple

import numpy as np
import pytest

import circleopt
from circleopt import Builder, Error, Interpreter, get_nesting, set_nesting
from circleopt._model.arrays import to_real
from circleopt._model.nesting import METADATA
from helpers.small_models import floats, make, named, two_signatures

X = floats([1, -2, 3])
Pair = namedtuple("Pair", "left right")

NESTINGS = {
    "bare": lambda x, p, q: p,
    "one_in_a_list": lambda x, p, q: [p],
    "one_in_a_tuple": lambda x, p, q: (p,),
    "duplicates": lambda x, p, q: [q, p, q, q],
    "input": lambda x, p, q: x,
    "order_of_keys": lambda x, p, q: {"z": p, "a": q, "m": p},
    "kinds_of_keys": lambda x, p, q: {1: p, "1": q, None: x, 2.5: p, (0, ("a",)): q, False: x, "": p, "é\0": q},
    "empty": lambda x, p, q: ([], {}, (), {"list": [[p]], "tuple": ()}),
    "named_tuple": lambda x, p, q: [Pair(q, {"x": x})],
}


def rich(x, p, q):
    return {"z": [p, (q, p)], 7: x, "7": {}, "a": ([], q)}


def built(nesting=rich):
    """p and q are alike but for their last operator, so that passes have something to merge and to remove."""
    b = Builder()
    x = b.input("x", [1, 3])
    p, q = (b.op("FULLY_CONNECTED", x, np.eye(3) * 2, None) for _ in range(2))
    return b.build(nesting(x, b.op("RESHAPE", p, [1, 3]), b.op("ADD", q, [1.0, 1.0, 1.0])))


def assert_same(got, want, atol=0.0):
    if isinstance(want, np.ndarray):
        assert isinstance(got, np.ndarray)
        np.testing.assert_allclose(got, want, atol=atol)
        return
    assert got._fields == want._fields if isinstance(want, Pair) else type(got) is type(want)
    if isinstance(want, dict):
        assert repr(list(got)) == repr(list(want))
        got, want = got.values(), want.values()
    for ours, theirs in zip(got, want, strict=True):
        assert_same(ours, theirs, atol)


def assert_nested(model, nesting=rich, atol=0.0):
    assert_same(Interpreter(model)(x=X), nesting(X, 2 * X, 2 * X + 1), atol)


@pytest.mark.parametrize("nesting", NESTINGS.values(), ids=NESTINGS)
def test_a_nesting_is_returned_exactly_and_survives_files(nesting):
    model = built(nesting)
    copies = [circleopt.load(model.to_bytes(kind)) for kind in ("circle", "tflite")]
    for copy in [model, *copies, circleopt.chef(circleopt.to_recipe(model)), pickle.loads(pickle.dumps(model))]:
        assert_nested(copy, nesting)


def test_it_survives_every_pass():
    for info in circleopt.passes():
        needs_a_value = any(parameter.name == info.name for parameter in info.parameters)
        if info.name not in ("fuse_bcq", "stream") and not needs_a_value:  # streaming adds inputs and outputs
            assert_nested(circleopt.optimize(built(), [info.name]).model, atol=0.05)
    for target in ("circle", "onert-micro", "tflite", "tflite-micro"):
        result = circleopt.optimize(built(), level=1, target=target, options={"input_shape": {"x": [1, 3]}})
        assert result.report.changed
        assert_nested(result.model)


def test_it_survives_outputs_that_a_pass_makes_one():
    b = Builder()
    x = b.input("x", [1, 3])
    model = b.build({"a": b.op("NEG", x), "b": b.op("NEG", x), "c": b.op("MUL", x, 1), "d": b.op("NEG", X)})
    assert_same(Interpreter(circleopt.optimize(model, level=1).model)(x=X), {"a": -X, "b": -X, "c": X, "d": -X})


@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_it_survives_quantization(activations):
    assert_nested(circleopt.quantize(built(), [X, -X], activations=activations), atol=0.1)


@pytest.mark.parametrize("activations", ["float32", "dynamic"])
def test_it_survives_quantized_weights(activations):
    b = Builder()
    x = b.input("x", [1, 3])
    y = b.op("FULLY_CONNECTED", x, np.ones((400, 3)), None)
    model = circleopt.quantize(b.build({2: (y, x), 1: y}), activations=activations)
    assert any(tensor.is_quantized for tensor in model.main.tensors)
    sums = np.full((1, 400), X.sum())
    assert_same(Interpreter(model)(x=X), {2: (sums, X), 1: sums}, atol=0.1)


@pytest.mark.parametrize("ports", [{"output_type": "int8"}, {"input_type": "int8"}], ids=str)
def test_it_survives_integer_inputs_and_outputs(ports):
    model = circleopt.quantize(built(lambda x, p, q: {"b": (q, x, q), "a": p}), [X, -X], **ports)
    outputs, tensors = Interpreter(model).call(circleopt.load_samples([X], model)[0]), get_nesting(model)
    real = {"b": tuple(map(to_real, outputs["b"], tensors["b"])), "a": to_real(outputs["a"], tensors["a"])}
    assert list(outputs) == ["b", "a"]
    assert_same(real, {"b": (2 * X + 1, X, 2 * X + 1), "a": 2 * X}, atol=0.1)


def test_it_survives_a_change_of_the_outputs_layout():
    b = Builder()
    x = b.input("x", [1, 3, 1, 1])
    y = b.op("RELU", x)
    passes = ["convert_nchw_to_nhwc", "nchw_to_nhwc_input_shape", "nchw_to_nhwc_output_shape"]
    result = circleopt.optimize(b.build({"y": [y, y], "x": x}), passes)
    data = X.reshape(1, 1, 1, 3)
    assert_same(Interpreter(result.model)(x=data), {"y": [data.clip(0)] * 2, "x": data})


def test_it_survives_smoothing():
    assert_nested(circleopt.smooth(built(), [X, -X]), atol=1e-5)


def test_duplicates_share_no_memory():
    model = built(NESTINGS["bare"])
    set_nesting(model, [0, 0])
    for first, second in (Interpreter(model)(X), Interpreter(built(lambda x, p, q: (x, x)))(X)):
        assert not np.shares_memory(first, second) and not np.shares_memory(first, X)


def test_a_converted_model_gives_a_dict_and_takes_a_nesting(res):
    model = circleopt.load(res / "rnn/keras3_heads.tflite")
    (signature,) = model.signatures
    inputs = dict(zip(signature.inputs, circleopt.generate_samples(model, 1)[0], strict=True))
    flat = Interpreter(model).run(inputs)
    by_key = {key: flat[model.outputs.index(tensor)] for key, tensor in signature.outputs.items()}
    assert len(by_key) > 1
    assert_same(Interpreter(model)(**inputs), by_key)

    key = list(by_key)[-1]
    set_nesting(model, ({"key": key, "name": model.outputs[0].name}, [model.outputs[1], 0]))
    fused = circleopt.load(circleopt.optimize(model, ["fuse_gru"]).model.to_bytes("circle"))
    assert_same(Interpreter(fused)(**inputs), ({"key": by_key[key], "name": flat[0]}, [flat[1], flat[0]]), 1e-5)
    set_nesting(model, None)
    assert METADATA not in model.metadata and get_nesting(model) == dict(signature.outputs)


def test_a_signature_in_another_order_than_its_subgraph():
    model = make(lambda b, x: [b.op("NEG", x), b.op("ABS", x)], x=[1, 3])
    ports = {"size": model.outputs[1], "negative": model.outputs[0]}
    model.signatures = [circleopt.Signature("s", model.main, {"self": model.inputs[0]}, ports)]
    assert_same(Interpreter(model)(self=X), {"size": abs(X), "negative": -X})


def test_each_signature_has_its_own():
    model = two_signatures()
    set_nesting(model, ["scaled"], signature="scale")
    assert_same(Interpreter(model).call(X[0], "scale"), [3 * X[0]])
    assert_same(Interpreter(model)(value=[1, 2]), {"result": floats(-1, -2)})
    with pytest.raises(Error, match="no signature 'other'"):
        Interpreter(model).call(X, "other")


def test_outputs_that_share_a_name_are_all_returned_but_take_no_nesting():
    model = make(lambda b, x: [named(b.op("NEG", x), "y"), named(b.op("ABS", x), "y")], x=[1, 3])
    assert_same(Interpreter(model)(x=X), {"y": -X, "y_1": abs(X)})
    with pytest.raises(Error, match="names of their own"):
        set_nesting(model, [0, 1])


@pytest.mark.parametrize("leaf", [5, -1, True, "nothing", 1.0, None])
def test_a_leaf_must_be_an_output(leaf):
    model = built()
    with pytest.raises(Error, match=r"outputs\['k'\] is .*not one of the outputs"):
        set_nesting(model, {"k": leaf})
    assert_nested(model)


def test_what_cannot_be_stored_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(Error, match="contain themselves"):
        Builder().build(endless)
    with pytest.raises(Error, match="a key of the outputs"):
        built(lambda x, p, q: {object(): p})


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.outputs[::-1],
        lambda model: model.outputs[:1],
        lambda model: [*model.outputs, model.inputs[0]],
        lambda model: [model.outputs[0], model.main.builder().op("NEG", model.outputs[1])],
    ],
)
def test_edited_outputs_are_detected(edit):
    model = built(lambda x, p, q: (p, q))
    before = Interpreter(model)
    model.main.outputs = edit(model)
    interpreter = Interpreter(circleopt.load(model.to_bytes()))
    with pytest.raises(Error, match="nesting was made for the outputs 'output_0', 'output_1', and they are now"):
        interpreter(x=X)
    assert len(interpreter.run(X)) == len(model.outputs)
    assert_same(before(x=X), (2 * X, 2 * X + 1))
    set_nesting(model, [0])
    assert len(Interpreter(model)(x=X)) == 1


def test_outputs_swapped_under_their_keys_are_detected():
    model = built(lambda x, p, q: (p, q))
    model.main.outputs = model.outputs[::-1]
    ports = dict(zip(["output_0", "output_1"], model.outputs, strict=True))
    model.signatures = [circleopt.Signature("s", model.main, {"x": model.inputs[0]}, ports)]
    with pytest.raises(Error, match="nesting was made for"):
        get_nesting(model)


def test_renaming_an_output_or_dropping_the_signature_changes_nothing():
    renamed, unsigned = built(), built()
    renamed.outputs[0].name = "other"
    unsigned.signatures = []
    assert_nested(renamed)
    assert_nested(unsigned)


def test_change_outputs_drops_it_with_a_warning():
    result = circleopt.optimize(built(lambda x, p, q: (p, q)), options={"change_outputs": ["output_1", "output_0"]})
    assert "nesting was dropped" in str(result.report.warnings[0])
    assert_same(Interpreter(result.model)(x=X), {"output_0": 2 * X, "output_1": 2 * X + 1})


def test_the_reducer_drops_it_with_a_warning_only_if_the_outputs_change():
    def has(code):
        return lambda model, _: any(op.code == code for op in model.operators)

    with pytest.warns(UserWarning, match="nesting was dropped"):
        reduced = circleopt.reduce(built(), [X], has("FULLY_CONNECTED"))
    assert isinstance(Interpreter(reduced.model)(X), dict) and METADATA not in reduced.model.metadata
    reduced = circleopt.reduce(built(lambda x, p, q: [(q,)]), [X], has("ADD"))
    assert len(reduced.model.operators) == 1
    assert_same(Interpreter(reduced.model)(*reduced.samples[0]), [(2 * X + 1,)])


def stored(**changes):
    entry = {"signature": None, "tensors": ["output_0"], "keys": ["output_0"], "nesting": 0, **changes}
    return json.dumps({"version": 1, "entries": [entry]}).encode()


HOSTILE = [
    *(b"", b"\xff\xfe\x00", b"[]", b"[" * 100_000, b"9" * 5000, b'{"version": true}', b'{"version": 1}'),
    b'{"version": 1, "entries": [3]}',
    *(stored(nesting=node) for node in (1, -1, True, "0", [0], {"set": []}, {"list": 0}, {"dict": [0]})),
    stored(nesting={"dict": [[{}, 0]]}),
    stored(nesting={"dict": [["a", 0], ["a", 0]]}),
    stored(nesting=json.loads('{"list":[' * 100 + "0" + "]}" * 100)),
    *(stored(signature=[]), stored(tensors="output_0"), stored(keys=[1]), stored(keys=[])),
]


@pytest.mark.parametrize("data", HOSTILE, ids=range(len(HOSTILE)))
def test_malformed_metadata_is_an_error_only_for_a_call(data):
    model = built(NESTINGS["bare"])
    model.set_metadata(METADATA, data)
    interpreter = Interpreter(circleopt.optimize(model, level=1).model)
    with pytest.raises(Error, match="output_nesting is malformed"):
        interpreter(x=X)
    assert_same(interpreter.run(X), [2 * X])


def test_names_in_the_metadata_are_shown_safely():
    model = built(NESTINGS["bare"])
    model.set_metadata(METADATA, stored(tensors=["\ud800\x1b"], keys=["k"]))
    with pytest.raises(Error, match="nesting was made for") as caught:
        get_nesting(model)
    assert str(caught.value).isprintable()


def test_a_later_version_is_named_and_kept():
    model = built()
    model.set_metadata(METADATA, b'{"version": 2}')
    for use in (lambda: Interpreter(model)(x=X), lambda: set_nesting(model, [0])):
        with pytest.raises(Error, match="has version 2, and this release reads up to 1"):
            use()
    assert model.metadata[METADATA] == b'{"version": 2}'


def test_the_stored_file_of_version_1_opens(res):
    """Every release must pass this on the same file, which is never written anew."""
    model = circleopt.load(res / "stored/output_nesting_v1.tflite")
    assert json.loads(model.metadata[METADATA])["version"] == 1
    assert_nested(model, lambda x, p, q: {**rich(x, p, q), (None, 2.5): Pair(p, x)})
