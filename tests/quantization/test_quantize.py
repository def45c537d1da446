"""Post-training quantization, judged by LiteRT and TFLite Micro."""

import json

import numpy as np
import pytest

import circleopt
from circleopt import Error, Signature
from circleopt._model.arrays import to_real, to_stored
from circleopt.quantization import FloatOperatorWarning, quantize_with_report
from helpers.quantized import (
    UNIT_STEPS,
    Micro,
    build,
    float_operators,
    litert,
    normal,
    only,
    ratio_db,
    samples_for,
    snr,
)

pytestmark = pytest.mark.filterwarnings("error::circleopt.quantization.FloatOperatorWarning")
both_runtimes = pytest.mark.parametrize("runtime", [litert, Micro])


def convnet():
    def body(op, x):
        gains = np.logspace(-2, 0, 16).reshape(16, 1, 1, 1)
        x = op(
            "CONV_2D", x, normal(16, 3, 3, 8) * gains, normal(16) / 99, fused_activation_function="RELU", **UNIT_STEPS
        )
        weights = normal(1, 3, 3, 16) / gains.ravel()
        x = op("DEPTHWISE_CONV_2D", x, weights, normal(16), depth_multiplier=1, **UNIT_STEPS)
        return op("FULLY_CONNECTED", x, normal(10, 256), normal(10))

    return build(body, x=[1, 4, 4, 8])


def with_sine():
    return build(lambda op, x: op("TANH", op("SIN", op("FULLY_CONNECTED", x, normal(8, 8) / 4, None))), x=[1, 8])


def accumulator():
    """Its state grows to about ten times its input, but only if it is fed back."""
    model = build(lambda op, x, h: op("ADD", op("MUL", h, 0.9), op("ABS", x)), x=[1, 8], h=[1, 8])
    model.signatures = [
        Signature("step", model.main, dict(zip("xh", model.inputs, strict=True)), {"next": model.outputs[0]})
    ]
    return model


def stream(runtime, model, frames):
    """The last output is the state, and goes back as it is stored."""
    runner, state, seen = runtime(model), model.inputs[1], []
    h = to_stored(np.zeros(state.shape), state)
    for frame in frames:
        h = runner.run([to_stored(frame, model.inputs[0]), h])[-1]
        seen.append(to_real(h, model.outputs[-1]))
    return np.array(seen)


@pytest.mark.parametrize(("dtype", "least"), [("int8", 34), ("int16", 40)])
def test_keyword_spotter_is_integer_from_first_to_last(res, dtype, least):
    model = circleopt.load(res / "models/keyword.tflite")
    samples = samples_for(model, 40)
    quantized = circleopt.load(circleopt.quantize(model, samples[:24], dtype).to_bytes("tflite"))
    first, *between, last = quantized.operators
    assert (first.code, last.code, len(quantized.subgraphs)) == ("QUANTIZE", "DEQUANTIZE", 1)
    assert not [op for op in between if any(t and t.type == "FLOAT32" for t in [*op.inputs, *op.outputs])]
    for runtime in (litert, Micro, circleopt.Interpreter):
        assert snr(model, quantized, samples[24:], runtime) > least
    layers = only(quantized, "FULLY_CONNECTED")
    assert len(layers) > 90
    assert len({op.inputs[1] for op in layers}) == 4  # the steps share their weights
    assert len({op.inputs[2] for op in layers}) <= 8


@both_runtimes
@pytest.mark.parametrize(
    "name",
    [
        "rnn/keras3_bidirectional.tflite",
        "rnn/keras3_dynamic_range.tflite",
        "rnn/keras3_float16.tflite",
        "rnn/keras3_lstm.tflite",
        "rnn/keras3_sequence.tflite",
        "rnn/keras3_stateful.tflite",
        "rnn/tfkeras_reset_before.tflite",
        "rnn/torch_sequence.tflite",
        "gru-kernel/state_input.circle",
    ],
)
def test_recurrent_models(res, name, runtime):
    model = circleopt.load(res / name)
    samples = samples_for(model, 12)
    quantized = circleopt.quantize(model, samples)
    assert set(float_operators(quantized)) == {"QUANTIZE", "DEQUANTIZE"}
    assert snr(model, quantized, samples, runtime) > 25


def test_an_unknown_batch_stays_unknown(res):
    model = circleopt.load(res / "rnn/keras3_any_batch.tflite")
    quantized, report = quantize_with_report(model, samples_for(model))
    assert not report.float_operators
    assert "dynamic_batch_to_single_batch" in report.notes[0]
    batch = [[normal(3, *model.inputs[0].shape[1:])]]
    assert circleopt.compare(model, quantized, batch, runtime=("circleopt", "litert")).outputs[0].snr_db > 25
    with pytest.raises(Error, match="tflite-micro cannot run"):
        circleopt.quantize(model, samples_for(model), target="tflite-micro")


def test_a_layer_of_unknown_length_becomes_an_integer_loop(res):
    model = circleopt.load(res / "rnn/keras3_any_length.tflite")
    samples = [[normal(1, length, model.inputs[0].shape[2])] for length in range(2, 20)]
    quantized = circleopt.quantize(model, samples)
    assert only(quantized, "WHILE")
    assert set(float_operators(quantized)) == {"QUANTIZE", "DEQUANTIZE"}
    assert circleopt.compare(model, quantized, samples, runtime=("circleopt", "litert")).outputs[0].snr_db > 35


@pytest.mark.parametrize(("dtype", "bias_type"), [("int8", "INT32"), ("int16", "INT64")])
def test_layers_follow_the_specification(dtype, bias_type):
    model = convnet()
    before = model.to_bytes()
    quantized = circleopt.quantize(model, samples_for(model), dtype, target="tflite")
    assert model.to_bytes() == before
    for code, axis in [("CONV_2D", 0), ("DEPTHWISE_CONV_2D", 3), ("FULLY_CONNECTED", 0)]:
        x, weights, bias = only(quantized, code)[0].inputs
        assert (x.type, weights.type, bias.type) == (dtype.upper(), "INT8", bias_type)
        assert weights.quantization.axis == axis
        peaks = np.abs(np.moveaxis(weights.numpy().astype(int), axis, 0)).reshape(weights.shape[axis], -1).max(1)
        assert (peaks == 127).all()
        assert not any(weights.quantization.zero_point + bias.quantization.zero_point)
        assert dtype == "int8" or x.quantization.zero_point == [0]
        products = np.multiply(weights.quantization.scale, x.quantization.scale)
        np.testing.assert_allclose(bias.quantization.scale, products, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "target"), [("int16", "tflite-micro"), ("int16", None), ("int8", "onert-micro")])
def test_a_dense_layer_becomes_a_convolution_where_only_that_has_a_scale_for_each_channel(dtype, target):
    model = convnet()
    samples = samples_for(model, 4)
    quantized = circleopt.quantize(model, samples, dtype, target=target)
    assert not only(quantized, "FULLY_CONNECTED")
    assert len(only(quantized, "CONV_2D")[1].inputs[1].quantization.scale) == 10
    assert snr(circleopt.quantize(model, samples, dtype, target="tflite"), quantized, samples) > 40


def test_what_onert_micro_gets_wrong_in_8_bits_stays_in_float(res):
    model = build(lambda op, x: op("TANH", op("MUL", x, op("LOGISTIC", op("RELU", x)))), x=[1, 8])
    report = quantize_with_report(model, samples_for(model), target="onert-micro").report
    assert [op.code for op in report.float_operators] == ["LOGISTIC", "MUL", "TANH"]
    assert all("on onert-micro" in op.reason for op in report.float_operators)
    model = circleopt.load(res / "models/keyword.tflite")
    quantized, report = quantize_with_report(model, samples_for(model, 2), target="onert-micro")
    assert "GRU" in [op.code for op in report.float_operators] and only(quantized, "GRU")
    with pytest.raises(Error, match="onert-micro has no kernels for int16"):
        circleopt.quantize(model, samples_for(model, 2), "int16", target="onert-micro")


@both_runtimes
@pytest.mark.parametrize(
    ("dtype", "into", "out"),
    [("int8", "int8", "int8"), ("int8", "uint8", "uint8"), ("int8", "float32", "int8"), ("int16", np.int16, "float32")],
)
def test_types_of_inputs_and_outputs(dtype, into, out, runtime):
    model = build(lambda op, x: op("FULLY_CONNECTED", x, normal(8, 16), normal(8)), x=[1, 16])
    samples = samples_for(model)
    quantized = circleopt.quantize(model, samples, dtype, input_type=into, output_type=out)
    assert (quantized.inputs[0].dtype, quantized.outputs[0].dtype) == (into, out)
    assert snr(model, quantized, samples, runtime) > 33


@pytest.mark.parametrize(("mode", "runtime"), [("float32", litert), (None, Micro), ("dynamic", litert)])
def test_weights_alone_need_no_samples(mode, runtime):
    model = convnet()
    quantized = circleopt.quantize(model, activations=mode)
    assert len(quantized.to_bytes()) < 0.45 * len(model.to_bytes())
    assert 33 < snr(model, quantized, samples_for(model, 4), runtime) < 60


def test_weights_alone_of_an_embedding():
    model = circleopt.Model()
    b = model.main.builder()
    model.main.outputs = [b.op("GATHER", normal(200, 16), b.input("ids", [5], "int32"))]
    quantized = circleopt.quantize(model, activations="float32")
    assert [op.code for op in quantized.operators] == ["GATHER", "DEQUANTIZE"]
    assert 33 < snr(model, quantized, [[np.arange(5) * 40]], Micro) < 60


@both_runtimes
def test_a_constant_is_quantized_for_each_user_as_it_needs(runtime):
    def body(op, small, large):
        b = small.subgraph.builder()
        weights, bias = b.constant(normal(8, 8)), b.constant(normal(8) / 100)
        return [
            op("FULLY_CONNECTED", small, weights, bias),
            op("FULLY_CONNECTED", large, weights, bias),  # the bias at another scale
            op("MUL", large, weights),  # one scale, with a zero point
            op("ADD", small, bias),  # in 8 bits
            op("MAXIMUM", large, weights),  # at the scale of the result
            op("DIV", weights, op("ADD", op("ABS", large), 500.0)),  # in float
        ]

    model = build(body, small=[1, 8], large=[1, 8])
    samples = samples_for(model, gains=[0.01, 100])
    quantized, report = quantize_with_report(model, samples)
    assert [op.code for op in report.float_operators] == ["DIV"]
    first, second = only(quantized, "FULLY_CONNECTED")
    assert first.inputs[1] is second.inputs[1]
    assert first.inputs[2] is not second.inputs[2]
    assert snr(model, quantized, samples, runtime) > 30


@both_runtimes
def test_a_bias_far_larger_than_its_products_does_not_overflow(runtime):
    weights = normal(4, 8) * np.array([[1], [1e-9], [0], [1]])
    model = build(lambda op, x: op("FULLY_CONNECTED", x, weights, [0.0, 5.0, -5.0, 1.0]), x=[1, 8])
    samples = samples_for(model)
    assert snr(model, circleopt.quantize(model, samples), samples, runtime) > 35


@both_runtimes
def test_joining_a_wide_tensor_does_not_coarsen_the_other_users_of_a_narrow_one(runtime):
    model = build(lambda op, x, y: [op("CONCATENATION", x, y, axis=1), op("MUL", x, 2.0)], x=[1, 8], y=[1, 8])
    samples = samples_for(model, gains=[0.01, 100])
    assert snr(model, circleopt.quantize(model, samples), samples, runtime) > 35


def test_a_mask_before_softmax_does_not_take_all_the_steps():
    mask = np.where(np.arange(8) < 5, 0, -1e9)
    model = build(lambda op, x: op("SOFTMAX", op("ADD", x, mask), beta=1.0), x=[4, 8])
    samples = samples_for(model)
    assert snr(model, circleopt.quantize(model, samples), samples) > 27


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    "pole",
    [lambda op, x: op("LOG", x), lambda op, x: op("DIV", 1.0, op("SQRT", x))],
)
def test_the_guard_before_a_float_pole_is_not_rounded_away(pole, dtype):
    model = build(lambda op, x: op("MUL", pole(op, op("ADD", op("RELU", x), 1e-6)), 0.5), x=[1, 8])
    samples = [[np.float32([[-1, 1, 2, -2, 3, -3, 1, 0]])]]
    assert snr(model, quantize_with_report(model, samples, dtype).model, samples) > 30


def test_a_small_deviation_does_not_become_a_division_by_zero():
    def body(op, x):
        return op("DIV", x, op("ADD", op("SQRT", op("MEAN", op("SQUARE", x), [1], keep_dims=True)), 1e-9))

    model = build(body, x=[1, 64])
    samples = [[normal(1, 64) * gain] for gain in (1, 0.04)]
    quantized = quantize_with_report(model, samples).model
    assert np.isfinite(litert(quantized).run(samples[1])[0]).all()


def test_a_16_bit_rsqrt_near_zero_stays_in_float():
    model = build(lambda op, x: op("RSQRT", x), x=[1, 8])
    samples = [[np.geomspace(0.01, 10, 8, dtype="f")[None]]]
    assert snr(model, quantize_with_report(model, samples, "int16").model, samples) > 40


def test_indices_that_come_as_floats_are_not_rounded():
    def body(op, x):
        ids = op("CAST", op("RESHAPE", x, [4]), like=circleopt.TensorSpec("int32"))
        return op("GATHER", normal(1000, 4), ids)

    model = build(body, x=[1, 4])
    samples = [[np.float32([[0, 333, 334, 999]])]]
    assert snr(model, quantize_with_report(model, samples).model, samples) > 30


@both_runtimes
@pytest.mark.parametrize("port", ["float32", "int8"])
@pytest.mark.parametrize("form", ["alone", "named", "with zeros", "stacked"])
def test_state_is_fed_back_and_has_one_scale(form, port, runtime):
    model, frames = accumulator(), normal(60, 1, 8)
    samples = {
        "alone": iter(frames),
        "named": ({"x": frame} for frame in frames),
        "with zeros": ([frame, np.zeros((1, 8))] for frame in frames),
        "stacked": frames,
    }[form]
    quantized = circleopt.quantize(model, samples, state={"h": "next"}, input_type=port, output_type=port)
    going_in, coming_out = quantized.inputs[1], quantized.outputs[0]
    if port == "float32":
        going_in, coming_out = going_in.uses[0][0].output, coming_out.producer.inputs[0]
    assert going_in.quantization == coming_out.quantization
    assert ratio_db(stream(litert, model, frames), stream(runtime, quantized, frames)) > 35


def test_without_feedback_the_same_state_saturates():
    model, frames = accumulator(), normal(60, 1, 8)
    quantized = circleopt.quantize(model, [[frame, np.zeros((1, 8))] for frame in frames])
    assert ratio_db(stream(litert, model, frames), stream(litert, quantized, frames)) < 10


@pytest.mark.parametrize("gain", [0.05, 3])
def test_a_state_whose_operator_has_a_fixed_scale(gain):
    model = build(lambda op, x, h: op("TANH", op("ADD", x, op("MUL", h, 0.5))), x=[1, 8], h=[1, 8])
    frames = normal(40, 1, 8) * gain
    state = {"h": model.outputs[0].name}
    quantized = circleopt.quantize(model, frames, state=state, input_type="int8", output_type="int8")
    assert quantized.inputs[1].quantization == quantized.outputs[0].quantization
    assert ratio_db(stream(litert, model, frames), stream(litert, quantized, frames)) > 25


def test_every_sample_of_a_generator_counts_with_smoothing_too():
    model = build(lambda op, x: op("FULLY_CONNECTED", x, normal(8, 8), None), x=[1, 8])
    samples = [*samples_for(model, 5), [50 * normal(1, 8)]]
    for alpha in (None, 0.5):
        quantized, report = quantize_with_report(model, (sample for sample in samples), smooth=alpha)
        assert report.samples == 6
        assert quantized.to_bytes() == circleopt.quantize(model, samples, smooth=alpha).to_bytes()
        assert snr(model, quantized, samples[-1:]) > 30


@pytest.mark.parametrize("port", ["float32", "int8"])
def test_the_interface_and_the_metadata_survive(port):
    def body(op, b, a):
        total = op("ADD", a, b)
        return [total, a, op("TANH", total), total]

    model = build(body, b=[1, 8], a=[1, 8])
    (b, a), (total, _, bent, _) = model.inputs, model.outputs
    outputs = {"z": bent, "twice": total, "echo": a, "once": total}
    model.signatures = [Signature("run", model.main, {"first": a, "second": b}, outputs)]
    model.set_metadata("labels", b"yes\nno")
    samples = samples_for(model, gains=[1, 0.5])
    quantized = circleopt.load(circleopt.quantize(model, samples, input_type=port, output_type=port).to_bytes())

    def interface(m):
        (s,) = m.signatures
        ports = [(key, m.inputs.index(t)) for key, t in s.inputs.items()]
        ports += [(key, m.outputs.index(t)) for key, t in s.outputs.items()]
        return s.key, ports, [t.name for t in m.inputs + m.outputs], dict(m.metadata)

    assert interface(quantized) == interface(model)
    assert quantized.outputs[1] is quantized.inputs[1]
    assert snr(model, quantized, samples) > 30


def test_the_outputs_keep_their_nesting():
    b = circleopt.Builder()
    x = b.input("x", [1, 8])
    y = b.op("TANH", x)
    model = b.build({"pair": (y, y), "rest": [x, {"z": b.op("FULLY_CONNECTED", y, normal(3, 8), None)}]})
    quantized = circleopt.load(circleopt.quantize(model, samples_for(model), smooth=True).to_bytes())
    want, got = (circleopt.Interpreter(m)(x=normal(1, 8)) for m in (model, quantized))
    assert (list(got), type(got["pair"]), len(got["pair"])) == (["pair", "rest"], tuple, 2)
    assert ratio_db(want["rest"][1]["z"], got["rest"][1]["z"]) > 25


def two_signatures():
    """Two subgraphs on one buffer of weights."""
    model = build(lambda op, x: op("FULLY_CONNECTED", x, normal(64, 64), normal(64) / 99), x=[1, 64])
    other = model.add_subgraph("other")
    b = other.builder()
    other.outputs = [b.op("FULLY_CONNECTED", b.input("x", [1, 64]), normal(64, 64), normal(64) / 99)]
    model.signatures = [
        Signature(key, graph, {"x": graph.inputs[0]}, {"y": graph.outputs[0]})
        for key, graph in (("quiet", model.main), ("loud", other))
    ]
    circleopt._core.share_equal_data(model)
    return model, {"quiet": normal(16, 1, 64) / 100, "loud": normal(16, 1, 64) * 100}


@pytest.mark.parametrize("as_pairs", [False, True])
def test_each_signature_is_calibrated_on_its_own_samples(as_pairs):
    model, samples = two_signatures()
    given = ((key, {"x": x}) for key in samples for x in samples[key]) if as_pairs else samples
    quantized = circleopt.quantize(model, given)
    assert len({op.inputs[1].numpy().ctypes.data for op in only(quantized, "FULLY_CONNECTED")}) == 1
    for key in samples:
        comparison = circleopt.compare(model, quantized, samples[key], signature=key, runtime="litert")
        assert 33 < comparison.outputs[0].snr_db < 60


def test_a_signature_without_samples_stays_in_float():
    model, samples = two_signatures()
    with pytest.warns(FloatOperatorWarning, match="no sample reached it"):
        quantized = circleopt.quantize(model, samples["quiet"])
    assert circleopt.compare(model, quantized, samples["loud"], signature="loud").max_error == 0
    with pytest.raises(Error, match="signature 'loud' has no samples"):
        circleopt.quantize(model, samples["quiet"], input_type="int8")


@both_runtimes
def test_an_operator_left_in_float_is_reported(runtime):
    model = with_sine()
    samples = samples_for(model)
    with pytest.warns(FloatOperatorWarning, match="left in float: SIN .*no integer form"):
        quantized = circleopt.quantize(model, samples)
    assert float_operators(quantized) == ["QUANTIZE", "DEQUANTIZE", "SIN", "QUANTIZE", "DEQUANTIZE"]
    assert snr(model, quantized, samples, runtime) > 30


def test_operators_are_kept_in_float_by_code_or_by_name():
    model = with_sine()
    for name in ("TANH", model.outputs[0].name):
        report = quantize_with_report(model, samples_for(model), keep_float=name).report
        assert [(op.code, op.reason) for op in report.float_operators][1:] == [("TANH", "it was asked for")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": None}, "int8 activations need samples"),
        ({"samples": iter([])}, "there are no samples"),
        ({"samples": [[normal(1, 8)] * 2, [normal(1, 7)] * 2]}, "sample 1: "),
        ({"samples": [[np.full((1, 8), np.nan)] * 2]}, "the input 'x' holds NaN"),
        ({"samples": 3}, "not int"),
        ({"activations": "int4"}, "not 'int4'"),
        ({"input_type": "int16"}, "the inputs can be"),
        ({"state": {"g": "next"}}, "has no input 'g'"),
        ({"state": {"h": "nxt"}}, "has no output 'nxt'"),
        ({"state": ["h"]}, "state is a dict"),
        ({"state": {"h": "next"}, "input_type": "int8"}, "cannot come out as float32"),
        ({"smooth": 2}, "from 0 to 1"),
        ({"keep_float": ["SOFTMX"]}, "no operator or result 'SOFTMX'"),
        ({"activations": "dynamic", "target": "tflite-micro"}, "no kernels for dynamic"),
    ],
)
def test_bad_arguments(arguments, message):
    model = accumulator()
    with pytest.raises(Error, match=message):
        circleopt.quantize(model, **{"samples": samples_for(model, 2), **arguments})


def test_a_quantized_model_is_refused():
    model = convnet()
    samples = samples_for(model, 2)
    with pytest.raises(Error, match="quantized already"):
        circleopt.quantize(circleopt.quantize(model, samples), samples)


def test_command(cli, tmp_path):
    source, result, frames = tmp_path / "in.tflite", tmp_path / "out.tflite", tmp_path / "frames.npy"
    accumulator().save(source)
    np.save(frames, normal(30, 1, 8))
    done = cli("quantize", "--samples", frames, "--state", "h=next", "--io-type", "int8", source, result)
    assert done.status == 0
    assert "3 operators to int8 on 30 samples; 0 left in float" in done.out
    quantized = circleopt.load(result)
    assert quantized.inputs[1].quantization == quantized.outputs[0].quantization
    assert cli("quantize", source, result).status == 2

    with_sine().save(source)
    result.unlink()
    done = cli("quantize", "--samples", frames, "--strict", "--json", source, result)
    assert (done.status, result.exists()) == (1, False)
    assert [op["code"] for op in json.loads(done.out)["float_operators"]] == ["SIN"]


def test_compare_draws_the_error_by_layer(cli, tmp_path):
    pytest.importorskip("matplotlib")
    model, paths = convnet(), [tmp_path / name for name in ("float.tflite", "int8.tflite", "error.svg")]
    model.save(paths[0])
    circleopt.quantize(model, samples_for(model)).save(paths[1])
    assert cli("compare", *paths[:2], "--tolerance", "1", "--plot", paths[2]).status == 0
    assert all(op.code in paths[2].read_text() for op in model.operators[:2])
    assert "must end in .png" in cli("compare", *paths[:2], "--plot", "error.txt").err
