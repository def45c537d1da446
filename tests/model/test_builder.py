"""The builder and its statistics, against NumPy, on the interpreter and on LiteRT."""

import warnings

import numpy as np
import pytest

import circleopt
from circleopt import Builder, Error, Interpreter
from circleopt._run.litert import LiteRT


def everywhere(model, *inputs):
    """The outputs on each runtime, before and after -O1."""
    for candidate in (model, circleopt.optimize(model, level=1).model):
        for runtime in (Interpreter(candidate), LiteRT(candidate), LiteRT(candidate, delegate=True)):
            yield runtime.run(list(inputs))


def normal(*shape, mean=0.0):
    return np.asarray(np.random.default_rng(0).standard_normal(shape) + mean, np.float32)


def assert_statistics(data, declared=None, axis=None, correction=0, keepdims=False, rtol=2e-5):
    b = Builder()
    x = b.input("x", data.shape if declared is None else declared, data.dtype)
    arguments = (x, axis, correction, keepdims)
    model = b.build([b.var(*arguments), b.std(*arguments), *b.var_mean(*arguments)])
    axes = None if axis is None else tuple(np.atleast_1d(axis).astype(int))
    exact = data.astype(np.float64)
    variance = exact.var(axes, ddof=correction, keepdims=keepdims)
    wanted = [variance, np.sqrt(variance), variance, exact.mean(axes, keepdims=keepdims)]
    for outputs in everywhere(model, data):
        for got, want, tensor in zip(outputs, wanted, model.outputs, strict=True):
            assert got.shape == want.shape
            assert all(size in (-1, actual) for size, actual in zip(tensor.shape, got.shape, strict=True))
            np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-6)


AXES = [None, 0, -1, -3, (0, 2), [-1, 0], (2, 1, 0), np.array([1, -1]), np.array(1), np.int64(2), range(2), ()]


@pytest.mark.parametrize("axis", AXES, ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("declared", [None, [None, 4, -1]], ids=["static", "dynamic"])
def test_statistics_along_any_axes(axis, keepdims, declared):
    assert_statistics(normal(3, 4, 5), declared, axis, 0 if axis is AXES[-1] else 1, keepdims)


@pytest.mark.parametrize("correction", [0, 2, 0.5, -1, np.int64(3)])
@pytest.mark.parametrize("declared", [None, [None, None]])
def test_any_correction(correction, declared):
    assert_statistics(normal(2, 6), declared, 1, correction)


@pytest.mark.parametrize("declared", [[2, 3], [2, None]])
@pytest.mark.parametrize("correction", [3, 5])
def test_a_correction_that_leaves_no_freedom_is_never_negative(declared, correction):
    b = Builder()
    model = b.build(b.var(b.input("x", declared), 1, correction))
    for (variance,) in everywhere(model, normal(2, 3)):
        assert (variance >= np.finfo(np.float32).max).all()


def test_an_unknown_dimension_is_counted_at_each_call():
    b = Builder()
    interpreter = Interpreter(b.build(b.var(b.input("x", [None, 3]), (0, 1), correction=1)))
    for rows in (1, 7, 2):
        np.testing.assert_allclose(interpreter(x=normal(rows, 3)), normal(rows, 3).var(ddof=1), rtol=1e-5)


@pytest.mark.parametrize("mean", [1e3, -1e5, 1e7])
@pytest.mark.parametrize(("length", "rtol"), [(7, 2e-5), (4096, 1e-4), (200_000, 2e-3)])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_large_mean(mean, length, rtol, is_dynamic):
    assert_statistics(normal(length, 2, mean=mean), [None, 2] if is_dynamic else None, 0, rtol=rtol)


def test_an_outlier_does_not_spoil_the_mean():
    data = normal(5000)
    data[17] = 1e6
    assert_statistics(data, rtol=1e-3)


@pytest.mark.parametrize("data", [normal(), normal(1, 1), np.arange(6, dtype=np.int32), np.array([True, False, True])])
def test_statistics_of_scalars_and_integers(data):
    assert_statistics(data)


def test_the_statistics_of_nothing_are_nan():
    b = Builder()
    variance, mean = Interpreter(b.build(b.var_mean(b.input("x", [None, 2]), 0)))(x=normal(0, 2))
    assert variance.shape == (2,) and np.isnan([variance, mean]).all()


@pytest.mark.parametrize(
    ("axis", "parameters", "laid"),
    [(-1, (5,), (5,)), (1, (4,), (4, 1)), ((0, -1), (3, 5), (3, 1, 5)), ((1, 2), (5,), (5,)), (None, (), ())],
)
@pytest.mark.parametrize("mean", [0, 1e5])
def test_layer_normalization(axis, parameters, laid, mean):
    data, gamma, beta = normal(3, 4, 5, mean=mean), normal(*parameters, mean=2), normal(*parameters, mean=-1)
    b = Builder()
    x, given_beta = b.input("x", [None, 4, 5]), b.input("beta", parameters)
    model = b.build([b.layer_norm(x, axis=axis, epsilon=0.1), b.layer_norm(x, gamma, given_beta, axis, 0.1)])
    exact = data.astype(np.float64)
    plain = (exact - exact.mean(axis, keepdims=True)) / np.sqrt(exact.var(axis, keepdims=True) + 0.1)
    for outputs in everywhere(model, data, beta):
        np.testing.assert_allclose(outputs, [plain, plain * gamma.reshape(laid) + beta.reshape(laid)], atol=2e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, x: b.var(x, 2), "axis 2 is out of range"),
        (lambda b, x: b.var(x, (1, -1)), "one dimension twice"),
        (lambda b, x: b.std(x, 0.5), "must be None, an integer"),
        (lambda b, x: b.std(x, True), "must be None, an integer"),
        (lambda b, x: b.var(x, 0, float("nan")), "correction must be a finite number"),
        (lambda b, x: b.var(b.constant([1.0], "float64")), "cannot hold FLOAT64"),
        (lambda b, x: b.layer_norm(x, epsilon=-1), "epsilon must not be negative"),
        (lambda b, x: b.layer_norm(x, np.ones(4)), "MUL"),
        (lambda b, x: b.input("x", [1]), "input 'x' already"),
        (lambda b, x: b.input("y", [1.5]), "must list sizes"),
        (lambda b, x: b.op("FULLY_CONNECTED", x, normal(4, 7), None), "FULLY_CONNECTED"),
        (lambda b, x: b.op("ADDD", x, x), "ADD"),
        (lambda b, x: b.op("SPLIT", 0, x), "needs the option num_splits"),
        (lambda b, x: b.op("NEG", Builder().input("z", [1])), "another builder"),
        (lambda b, x: b.build({"a": [x, 1.0]}), r"outputs\['a'\]\[1\] must be a tensor"),
        (lambda b, x: b.build([{}]), "at least one output"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_no_trace(call, message):
    b = Builder()
    x = b.input("x", [2, 3])
    with pytest.raises(Error, match=message):
        call(b, x)
    model = b.build(b.op("NEG", x))
    assert [op.code for op in model.operators] == ["NEG"] and len(model.main.tensors) == 2


def test_a_model_runs_on_litert_through_its_signature():
    from ai_edge_litert.interpreter import Interpreter as Lite

    weights, data = normal(4, 3), normal(2, 3)
    b = Builder()
    x = b.input("x", [None, 3])
    y = b.op("FULLY_CONNECTED", x, b.constant(weights), None, fused_activation_function="RELU")
    assert y.shape == (-1, 4)
    model = b.build({"y": y, "again": y, "x": x, "more": [b.constant([1, 2])]})
    outputs = Lite(model_content=model.to_bytes()).get_signature_runner("serving_default")(x=data)
    assert outputs.keys() == {"y", "again", "x", "more.0"}
    np.testing.assert_allclose([outputs["y"], outputs["again"]], [np.maximum(data @ weights.T, 0)] * 2, atol=1e-6)
    assert np.array_equal(outputs["x"], data) and outputs["more.0"].tolist() == [1, 2]


def test_options_that_are_left_out_have_useful_values():
    data = normal(1, 4, 4, 2)
    b = Builder()
    x = b.input("x", data.shape)
    halves = b.op("SPLIT", 3, x, num_splits=2)
    cases = [
        (b.op("SOFTMAX", x), np.exp(data) / np.exp(data).sum(-1, keepdims=True)),
        (b.op("CONV_2D", x, np.ones((1, 1, 1, 2)), None), data.sum(-1, keepdims=True)),
        (b.op("DEPTHWISE_CONV_2D", x, np.ones((1, 1, 1, 4))), data.repeat(2, -1)),
        (b.op("MUL", 2, x), 2 * data),
        (b.op("PACK", *halves), np.stack(np.split(data, 2, 3))),
        (b.op("UNPACK", x, axis=-1)[1], data[..., 1]),
        (b.op("SPLIT_V", x, [1, 3], 1)[1], data[:, 1:]),
        (b.op("TOPK_V2", x, 1)[0], data.max(-1, keepdims=True)),
        (b.op("ARG_MAX", x, 3), data.argmax(3)),
        (b.op("CAST", b.op("SHAPE", x), out_data_type="FLOAT32"), data.shape),
    ]
    for outputs in everywhere(b.build([tensor for tensor, _ in cases]), data):
        for got, (_, want) in zip(outputs, cases, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-6)


def test_names_never_clash():
    b = Builder()
    x = b.input("x", [2])
    first = b.op("NEG", x)
    namesake = b.input(first.name, [2])
    total = b.op("ADD", b.op("ADD", first, b.constant([1.0, 2.0], name="x")), b.constant([3.0, 4.0], name="x_1"))
    model = b.build({"x": b.op("ADD", total, namesake), "a.0": total, "a": [b.op("ABS", x)], 1: x, "output_1": x})
    names = [tensor.name for tensor in model.main.tensors]
    assert len(set(names)) == len(names) and [t.name for t in model.inputs] == ["x", first.name]
    assert len(model.signatures[0].outputs) == 5


def test_a_builder_goes_on_after_building():
    array = np.ones(2, np.float32)
    b = Builder()
    y = b.op("ADD", b.input("x", [2]), b.constant(array))
    array[:] = 9
    first, second = b.build(y), b.build(b.op("NEG", y))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert b.build(y).to_bytes() == first.to_bytes()
    assert Interpreter(first)([1, 2]).tolist() == [2, 3] and Interpreter(second)([1, 2]).tolist() == [-2, -3]
