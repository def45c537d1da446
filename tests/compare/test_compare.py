"""compare: its bounds, and all the ways in which it must not report success."""

import math

import numpy as np
import pytest

import circleopt
from circleopt import Error, Quantization, TensorSpec, compare
from helpers.small_models import chain, difference, floats, make, named, two_signatures


def shifted(offset):
    return make(lambda b, x: b.op("ADD", x, offset), x=[2])


@pytest.mark.parametrize(
    ("size", "offset", "tolerance", "ok"),
    [
        (0, 0.9e-4, 1e-4, True),
        (0, 1.1e-4, 1e-4, False),
        (100, 0.9e-2, 1e-4, True),
        (100, 1.1e-2, 1e-4, False),
        (0, 0.5, 0.6, True),
        (0, 1e-9, 0, False),
        (0, math.nan, 1e9, False),
        (0, math.inf, math.inf, False),
    ],
)
def test_a_tolerance_is_a_share_of_the_largest_magnitude(size, offset, tolerance, ok):
    comparison = compare(shifted(0.0), shifted(offset), [floats(size, 0)], tolerance=tolerance)
    assert comparison.ok is bool(comparison) is ok


def test_figures():
    (output,) = compare(shifted(0.0), shifted(0.5), [floats(3, 4), floats(0, 0)]).outputs
    assert output.max_error == 0.5
    assert output.snr_db == pytest.approx(10 * math.log10(25 / 1))


def test_every_sample_counts_with_its_own_bound():
    clipped = make(lambda b, x: b.op("MAXIMUM", x, 0.0), x=[2])
    comparison = compare(shifted(0.0), clipped, (x for x in [floats(1e6, 1)] * 30 + [floats(-0.01, 0)]))
    assert (comparison.ok, comparison.samples) == (False, 31)


def test_nan_proves_nothing():
    assert "NaN" in compare(shifted(math.nan), shifted(math.nan)).summary()
    assert not compare(shifted(math.nan), shifted(math.nan)).ok
    root = make(lambda b, x: b.op("SQRT", x), x=[2])
    assert compare(root, root).ok


def test_integers_must_be_equal():
    a, b = (make(lambda b, x, n=n: b.op("ADD", x, np.int64(2**60 + n)), x=([1], "int64")) for n in (0, 1))
    assert compare(a, a).ok and not compare(a, b).ok


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: make(lambda b, x: b.reshape(x, [1, 2]), x=[2]), r"shape is [1, 2], not [2]"),
        (lambda: make(lambda b, x: b.op("LESS", x, x), x=[2]), "type is BOOL, not FLOAT32"),
        (lambda: make(lambda b, x: [x, x], x=[2]), "1 output and the other 2"),
        (lambda: make(lambda b, x: x, x=[3]), "has the shape [3]"),
        (lambda: make(lambda b, x: b.op("CUSTOM(Mine)", x, like=x), x=[2]), "CUSTOM(Mine)"),
    ],
)
def test_a_model_that_cannot_stand_in_fails(other, message):
    comparison = compare(shifted(0.0), other())
    assert not comparison.ok
    assert message in str(comparison)


def test_a_reference_that_cannot_run_is_an_error():
    unknown = make(lambda b, x: b.op("CUSTOM(Mine)", x, like=x), x=[2])
    with pytest.raises(Error, match="Mine"):
        compare(unknown, unknown)
    with pytest.raises(Error, match="no outputs"):
        compare(circleopt.Model(), circleopt.Model())
    with pytest.raises(Error, match="no samples"):
        compare(chain(), chain(), [])


def test_ends_are_matched_by_name():
    swapped = make(lambda b, q, p: named(b.op("SUB", p, q), "y"), q=[1, 2], p=[1, 2])
    assert compare(difference(), swapped).ok


def test_a_dimension_that_one_model_has_fixed_stays_fixed():
    assert compare(chain(shape=(None, None)), chain(shape=(2, None))).ok


def test_every_signature_is_compared():
    comparison = compare(two_signatures(3.0), two_signatures(4.0))
    assert [(output.signature, output.ok) for output in comparison.outputs] == [("negate", True), ("scale", False)]
    assert compare(two_signatures(3.0), two_signatures(4.0), signature="negate").ok
    assert "no signature 'scale'" in compare(two_signatures(), make(lambda b, x: b.op("NEG", x), x=[2])).summary()


def test_the_first_layer_that_diverges_is_named():
    wrong = chain()
    scaled, squashed = wrong.operators[0].output, wrong.operators[1].output
    squashed.replace_with(named(wrong.main.builder(wrong.operators[2]).op("LOGISTIC", scaled), "squashed"))
    wrong.main.remove_unused()
    assert compare(chain(), wrong).first_divergence.name == "squashed"
    layers = compare(chain(), wrong, layers=True).layers
    assert [(layer.name, layer.ok) for layer in layers] == [("scaled", True), ("squashed", False), ("y", False)]


def test_quantized_ends_are_compared_as_real_values():
    def quantized(scale):
        spec = TensorSpec("int8", quantization=Quantization([scale]))
        return make(lambda b, x: b.op("QUANTIZE", x, like=spec), x=[2])

    samples = [floats(0.01, -0.02)]
    assert compare(shifted(0.0), quantized(0.001), samples).ok
    assert not compare(shifted(0.0), quantized(0.0001), samples).ok  # it clips, although by far less than 0.05


def test_state_carries_unless_it_is_reset(res):
    stateful = circleopt.load(res / "rnn/keras3_stateful.tflite")
    forgetful = stateful.copy()
    last_write = [op for op in forgetful.main.operators if op.code == "ASSIGN_VARIABLE"][-1]
    last_write.erase()
    assert not compare(stateful, forgetful).ok
    assert compare(stateful, forgetful, reset=True).ok


@pytest.mark.parametrize("runtime", ["litert", ("litert", "circleopt")])
def test_on_litert(res, runtime):
    pytest.importorskip("ai_edge_litert")
    model = circleopt.load(res / "rnn/keras3_any_length.tflite")
    assert compare(chain(shape=(None, 3)), chain(shape=(None, 3)), runtime=runtime).ok
    assert compare(two_signatures(), two_signatures(), runtime=runtime).ok
    assert not compare(two_signatures(), two_signatures(4.0), runtime=runtime).ok
    assert compare(model, model, runtime=runtime).ok
