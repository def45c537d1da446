"""Graphs that a plain quantizer turns into wrong numbers with no error, and the checks at the end of `quantize`."""

import json
import sys

import numpy as np
import pytest

import circleopt
from circleopt.quantization import QuantizationWarning, quantize_with_report
from helpers.quantized import UNIT_STEPS, Micro, build, float_operators, litert, normal, samples_for, snr

both_types = pytest.mark.parametrize("dtype", ["int8", "int16"])
KEYS = np.float32(np.arange(6) < 4)


def quantized_well(model, samples, dtype, least=24, **settings):
    """Gives the codes of the operators that stayed in float."""
    quantized, report = quantize_with_report(model, samples, dtype, **settings)
    assert snr(model, quantized, samples, litert) > least
    assert snr(model, quantized, samples, Micro) > least
    assert not [warning for warning in report.warnings if "signal" in warning]
    return [op.code for op in report.float_operators]


def to_index(op, x):
    return op("CAST", x, like=circleopt.TensorSpec("int32"))


@both_types
@pytest.mark.parametrize("gain", [1e2, 1e4, 1e6, 1e12])
@pytest.mark.parametrize("code", ["LOGISTIC", "TANH", "RELU6"])
def test_a_huge_gain_before_a_function_that_saturates(code, gain, dtype):
    model = build(lambda op, x: op(code, op("MUL", x, gain)), x=[1, 16])
    quantized_well(model, [[np.float32([[-2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2] * 2])]], dtype)


MASKINGS = {
    "product": lambda op, x, keep, big: op("ADD", x, op("MUL", op("SUB", 1.0, keep), big)),
    "difference": lambda op, x, keep, big: op("SUB", x, op("MUL", op("SUB", 1.0, keep), -big)),
    "choice": lambda op, x, keep, big: op("SELECT_V2", op("GREATER", keep, 0.5), x, big),
}


@both_types
@pytest.mark.parametrize("big", [-1e4, -1e9, float(np.finfo("f").min)])
@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("has_padded_rows", [False, True])
def test_attention_masks(has_padded_rows, masking, big, dtype):
    model = build(lambda op, x, m: op("SOFTMAX", MASKINGS[masking](op, x, m, big), beta=1.0), x=[6, 6], m=[6, 6])
    keep = np.outer(KEYS if has_padded_rows else np.ones(6, "f"), KEYS)
    floats = quantized_well(model, [[2 * normal(6, 6, seed=seed), keep] for seed in range(4)], dtype)
    assert has_padded_rows or set(floats) <= {"GREATER"}


@both_types
def test_a_mask_that_comes_as_an_input_or_is_folded_into_a_bias(dtype):
    model = build(lambda op, x, mask: op("SOFTMAX", op("ADD", x, mask), beta=1.0), x=[4, 6], mask=[1, 6])
    samples = [[normal(4, 6, seed=seed), np.roll(1 - KEYS, seed)[None] * np.float32(-1e30)] for seed in range(4)]
    assert quantized_well(model, samples, dtype) == []
    bias = (1 - KEYS) * np.float32(-1e9)
    model = build(lambda op, x: op("SOFTMAX", op("FULLY_CONNECTED", x, normal(6, 8) / 3, bias), beta=1.0), x=[4, 8])
    assert quantized_well(model, samples_for(model, 4), dtype) == []


@both_types
def test_relu6_of_a_tensor_that_has_another_consumer(dtype):
    model = build(lambda op, x: op("MUL", x, op("RELU6", x)), x=[1, 8])
    assert quantized_well(model, samples_for(model, 8, [4]), dtype) == []


@both_types
@pytest.mark.parametrize("activation", ["RELU6", "RELU_N1_TO_1"])
def test_a_dead_layer_with_a_clamp(activation, dtype):
    zeros = np.zeros((2, 1, 1, 2), "f"), np.zeros(2, "f")
    options = {"fused_activation_function": activation, **UNIT_STEPS}
    model = build(lambda op, x: op("ADD", x, op("CONV_2D", x, *zeros, **options)), x=[1, 4, 4, 2])
    assert quantized_well(model, samples_for(model, 4), dtype) == []


@pytest.mark.parametrize("code", ["ADD", "MUL"])
def test_a_result_far_beyond_its_clamp(code):
    model = build(lambda op, x, y: op(code, x, y, fused_activation_function="RELU6"), x=[1, 16], y=[1, 16])
    sample = [np.float32([[-4000, 4000, 2000, -2000] * 4]), np.float32([[30, 30, -30, -30] * 4])]
    quantized = circleopt.quantize(model, [sample])
    np.testing.assert_allclose(litert(quantized).run(sample)[0], litert(model).run(sample)[0], atol=2)


@pytest.mark.parametrize("code", ["MEAN", "SUM", "AVERAGE_POOL_2D"])
def test_a_16_bit_sum_of_many(code):
    window = {"filter_height": 400, "filter_width": 400, "padding": "VALID", **UNIT_STEPS}
    model = build(lambda op, x: op(code, x, **window) if "POOL" in code else op(code, x, [1, 2]), x=[1, 400, 400, 1])
    assert quantized_well(model, [[np.minimum(np.abs(normal(1, 400, 400, 1)) + 3, 4)]], "int16") == [code]


def test_an_8_bit_layer_whose_sum_could_overflow():
    model = build(lambda op, x: op("FULLY_CONNECTED", x, np.ones((1, 80_000), "f"), None), x=[1, 80_000])
    assert quantized_well(model, [[np.full((1, 80_000), value, "f")] for value in (1, 0.5)], "int8") == []


@pytest.mark.parametrize("gain", [0.02, 8])
def test_a_wide_softmax(gain):
    """Flat, its probabilities are below one step. With a peak, they would abort TFLite Micro on another input."""
    model = build(lambda op, x: op("SOFTMAX", x, beta=1.0), x=[1, 600])
    samples = samples_for(model, 2, [gain])
    quantized = quantize_with_report(model, samples).model
    assert circleopt.compare(model, quantized, [[np.zeros((1, 600), "f")]], runtime="tflite-micro").ok


def test_a_signal_too_small_for_a_fixed_scale():
    model = build(lambda op, x: op("MUL", op("TANH", x), 1000.0), x=[1, 8])
    assert quantized_well(model, samples_for(model, 4, [1e-3]), "int8") == ["TANH"]


def test_a_probability_that_is_always_small():
    model = build(lambda op, x: op("LOGISTIC", op("SUB", x, 11.0)), x=[1, 8])
    assert quantized_well(model, samples_for(model, 4), "int8") == ["LOGISTIC"]


@both_types
@pytest.mark.parametrize(
    "index",
    [
        lambda op, x: to_index(op, op("ADD", x, 1.0)),
        lambda op, x: to_index(op, op("FLOOR", op("MUL", op("RELU", op("SUB", x, 7.0)), 0.5))),
        lambda op, x: op("SELECT_V2", op("EQUAL", op("ADD", x, 1.0), 334.0), [[1] * 4], [[2] * 4]),
    ],
)
def test_arithmetic_that_ends_in_an_index(index, dtype):
    model = build(lambda op, x: op("TANH", op("GATHER", normal(1000), index(op, x))), x=[1, 4])
    samples = [[np.float32([[0, 333, 334, 998]])]]
    quantized, report = quantize_with_report(model, samples, dtype, target="tflite")
    assert snr(model, quantized, samples) > 30
    assert "TANH" not in float_operators(quantized)
    assert any("must be exact" in op.reason for op in report.float_operators)


def test_an_index_cannot_come_in_8_bits():
    model = build(lambda op, x: op("GATHER", normal(1000), to_index(op, op("ADD", x, 1.0))), x=[1, 4])
    with pytest.raises(circleopt.Error, match="'x' cannot be int8, since the model takes it for whole numbers"):
        circleopt.quantize(model, [[np.float32([[0, 333, 334, 998]])]], input_type="int8")


def test_the_float_counter_of_a_loop_stays_exact():
    model = circleopt.Model()
    condition, body = model.add_subgraph("condition"), model.add_subgraph("body")
    b = condition.builder()
    count, limit = b.input("count", []), b.input("limit", [])
    condition.outputs = [b.op("LESS", count, limit)]
    b = body.builder()
    count, limit = b.input("count", []), b.input("limit", [])
    body.outputs = [b.op("ADD", count, 1.0), limit]
    b = model.main.builder()
    model.main.outputs = b.op_n("WHILE", 0.0, b.input("limit", []), outputs=2, callees=[condition, body])[:1]
    quantized = quantize_with_report(model, [[np.float32(700)], [np.float32(3)]], target="tflite").model
    assert [op.output.type for op in quantized.operators if op.code == "ADD"] == ["FLOAT32"]
    assert litert(quantized).run([np.float32(555)])[0] == 555


def outliers():
    """One channel is a million times the others, and the layer ignores it."""
    model = build(lambda op, x: op("FULLY_CONNECTED", x, normal(4, 8) * (np.arange(8) > 0), None), x=[1, 8])
    return model, normal(8, 1, 8) * np.float32([1e6] + [1] * 7)


def test_a_lost_signal_gives_a_warning():
    with pytest.warns(QuantizationWarning, match="has lost its signal"):
        circleopt.quantize(*outliers())


@pytest.mark.parametrize("samples", [np.zeros((1, 1, 8), "f"), np.tile(normal(1, 8), (5, 1, 1))])
def test_constant_samples_give_a_warning(samples):
    with pytest.warns(QuantizationWarning, match="the input 'x' was the same in every sample"):
        circleopt.quantize(build(lambda op, x: op("ADD", x, 1.0), x=[1, 8]), samples)


@pytest.fixture
def quantize_files(cli, tmp_path):
    def run(model, samples, *flags):
        model.save(tmp_path / "in.tflite")
        np.save(tmp_path / "samples.npy", samples)
        done = cli(
            "quantize", "--samples", tmp_path / "samples.npy", *flags, tmp_path / "in.tflite", tmp_path / "out.tflite"
        )
        assert (tmp_path / "out.tflite").exists() == (done.status == 0)
        return done

    return run


def dense():
    return build(lambda op, x: op("FULLY_CONNECTED", x, normal(4, 8), None), x=[1, 8]), normal(8, 1, 8)


@pytest.mark.parametrize(
    ("flags", "runtimes"),
    [
        ((), "TFLite Micro and LiteRT and LiteRT with XNNPACK"),
        (("--target", "tflite-micro", "--io-type", "int8"), "TFLite Micro"),
        (("--activations", "dynamic", "--runtime", "litert"), "LiteRT"),
    ],
)
def test_verify_names_the_runtimes(quantize_files, flags, runtimes):
    pytest.importorskip("tflite_micro")
    verdict = quantize_files(*dense(), "--verify", *flags).out.splitlines()[-1]
    assert verdict.startswith(f"verified   on {runtimes}: ")
    assert verdict.endswith("over 8 samples")


def test_verify_fails_on_a_lost_signal(quantize_files):
    done = quantize_files(*outliers(), "--verify", "--json")
    assert done.status == 1
    assert "quantization loses too much" in json.loads(done.out)["error"]


def test_verify_blames_a_runtime_that_fails(quantize_files):
    done = quantize_files(*dense(), "--verify", "--runtime", f"command:{sys.executable} -c 'raise SystemExit(3)'")
    assert done.status == 1
    assert "the result is right in our interpreter" in done.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--tolerance", "1"), "are for --verify"),
        (("--target", "onert-micro"), "needs an OUT that ends in .circle"),
        (("--target", "tflite-mirco"), "there is no target"),
        (("--optimize_for", "size"), "takes speed or memory"),
        (("--stream", "--time_axis", "5"), "has an axis 5"),
    ],
)
def test_bad_flags(quantize_files, flags, message):
    done = quantize_files(*dense(), *flags)
    assert (done.status, message in done.err) == (2, True)
