"""-O1 keeps a float model's precision, and nothing that we write lets LiteRT overwrite a shared view."""

import numpy as np
import pytest

import circleopt
from helpers.deployed import assert_close, counts, on_litert
from helpers.small_models import make

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(4, 3)).astype("f")
KERNELS = ["BUILTIN", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]


def dense(b, x):
    return b.op("FULLY_CONNECTED", x, WEIGHTS, None)


def check(model, sample, passes=(), level=1):
    result = circleopt.optimize(model, passes, level=level, target="tflite")
    for kernels in KERNELS:
        assert_close(on_litert(result.model, [[sample]], kernels), on_litert(model, [[sample]], kernels))
    return result


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("mean", [1.0, 122.4])
def test_a_mean_stays_out_of_the_bias(mean, is_computed):
    def layers(b, x):
        centred = b.op("SUB", b.op("ABS", x) if is_computed else x, np.float32([mean] * 3))
        return dense(b, b.op("MUL", centred, 1000.0))

    model = make(layers, x=[64, 3])
    result = check(model, (mean + RNG.normal(size=(64, 3)) / 1000).astype("f"))
    assert counts(result.model)["SUB"] == 1
    assert not counts(circleopt.optimize(model, ["fuse_add_to_fullyconnected_bias"], level=1).model)["SUB"]


def test_a_small_shift_of_computed_data_is_folded():
    model = make(lambda b, x: dense(b, b.op("ADD", b.op("TANH", x), np.float32([0.5, -1, 2]))), x=[2, 3])
    assert not counts(check(model, RNG.normal(size=(2, 3)).astype("f")).model)["ADD"]


@pytest.mark.parametrize(
    "step",
    [
        lambda b, y: b.op("CAST", y, like=circleopt.TensorSpec("int32")),
        lambda b, y: b.op("FLOOR", b.op("RESHAPE", b.op("SUB", y, 1.0), np.int32([3]))),
        lambda b, y: b.op("GREATER_EQUAL", y, 224.0),
        lambda b, y: b.op("FLOOR_MOD", y, 28.0),
    ],
)
def test_nothing_is_regrouped_before_a_step(step):
    model = make(lambda b, x: step(b, b.op("DIV", b.op("MUL", x, 224.0), 1080.0)), x=[1, 3])
    assert counts(check(model, np.float32([[1080, 540, 135]])).model)["DIV"] == 1


@pytest.mark.parametrize("numerator", [1.0, 3.0])
@pytest.mark.parametrize(("epsilon", "roots"), [(0.0, 0), (-1.0, 0), (1e-5, 1)])
def test_rsqrt_is_made_only_where_zero_cannot_come(numerator, epsilon, roots):
    def layers(b, x):
        return b.op("TANH", b.op("DIV", numerator, b.op("SQRT", b.op("ADD", b.op("SQUARE", x), epsilon))))

    sample = np.float32([[max(-epsilon, 0), 2, 4]])
    assert counts(check(make(layers, x=[1, 3]), sample).model)["RSQRT"] == roots


@pytest.mark.parametrize("saved_only", [False, True])
@pytest.mark.parametrize("owner", ["RESHAPE", "ADD", "SOFTMAX"])
def test_litert_overwrites_no_shared_view(owner, saved_only):
    def layers(b, x):
        shared = b.op(owner, b.op("TANH", x), *{"RESHAPE": [np.int32([1, 4])], "ADD": [1.0], "SOFTMAX": []}[owner])
        scaled = b.op("MUL", b.op("RESHAPE", shared, np.int32([4, 1])), 10.0)
        return b.op("ADD", b.op("SUM", scaled, np.int32([0])), shared)

    model, sample = make(layers, x=[4]), [np.float32([1, 2, -1, -2])]
    written = model if saved_only else circleopt.optimize(model, target="tflite").model
    for kernels in KERNELS:
        assert_close(on_litert(written, [sample], kernels), [circleopt.Interpreter(model).run(sample)])
