"""Every form of every cell, on the runtime that it is for, against NumPy."""

import os
import random

import numpy as np
import pytest

import circleopt
from helpers.deployed import RUNTIMES, assert_close, counts, on_litert, on_tflite_micro, within_onert_micro
from helpers.recurrent_layer import ACTIVATIONS, Layer

SWEEP = int(os.environ.get("CIRCLEOPT_SWEEP", 40))
MEMORY = {"optimize_for": "memory"}


def random_layer(seed, *, static):
    rng = random.Random(seed)
    kind = rng.choice(["RNN", "GRU", "GRU", "LSTM", "LSTM"])
    outputs = tuple(index for index in range(3 if kind == "LSTM" else 2) if rng.random() < 0.6)
    weights = ["float32"] * 4 + ["float16", "int8", "int8_per_tensor"]
    usual = rng.random() < 0.5
    return Layer(
        kind,
        steps=rng.choice([1, 2, 5, 13] + ([] if static else [67, None, None])),
        batch=rng.choice([1, 1, 3] + ([] if static else [None])),
        gate_activation="sigmoid" if usual else rng.choice([name for name in ACTIVATIONS if "sigmoid" in name]),
        activation="tanh" if usual else rng.choice(list(ACTIVATIONS)),
        reset_after=usual or rng.random() < 0.5,
        cell_clip=rng.choice([0, 0, 0.3]) if kind == "LSTM" else 0,
        backward=rng.random() < 0.5,
        time_major=rng.random() < 0.5,
        mask=rng.choice([None, None, "repeat", "zero"]),
        state=rng.choice(["zeros", "given", "broadcast"]),
        input_weights=rng.choice(weights),
        recurrent_weights=rng.choice(weights),
        bias=rng.random() < 0.8,
        outputs=outputs or (0,),
        seed=seed,
    )


def assert_computes(layer, model, run, samples=None):
    """Hybrid kernels round their inputs to 8 bits."""
    tolerance = 0.04 if "int8" in layer.input_weights + layer.recurrent_weights else 2e-5
    samples = samples or [layer.sample(0, steps=37, batch=2), layer.sample(1, steps=3, batch=1)]
    for sample, outputs in zip(samples, run(model, samples), strict=True):
        for got, expected in zip(outputs, layer.expected(sample), strict=True):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got, expected, atol=tolerance * max(1, np.abs(expected).max()))


def lowered(layer, target, passes=(), level=0, **options):
    return circleopt.optimize(layer.model(), passes, level=level, target=target, options=options).model


def in_our_interpreter(model, samples):
    interpreter = circleopt.Interpreter(circleopt.load(model.to_bytes("circle")))
    return [interpreter.run(sample) for sample in samples]


@pytest.mark.parametrize("seed", range(SWEEP))
def test_each_form_for_litert_is_right(seed):
    layer = random_layer(seed, static=False)
    level = seed % 2
    for model in (
        lowered(layer, "tflite", level=level),
        lowered(layer, "tflite", level=level, unroll_limit=60),
        lowered(layer, "tflite", level=level, **MEMORY),
        lowered(layer, "tflite-delegate", level=level),
    ):
        assert not counts(model).keys() & {"REVERSE_V2", "TRANSPOSE"}
        assert_computes(layer, model, on_litert)
        assert_computes(layer, model, lambda *given: on_litert(*given, "BUILTIN_WITHOUT_DEFAULT_DELEGATES"))


@pytest.mark.parametrize("seed", range(SWEEP))
def test_each_form_for_tflite_micro_is_right(seed):
    layer = random_layer(seed, static=True)
    unrolled = lowered(layer, "tflite-micro", level=seed % 2)
    assert not counts(unrolled).keys() & {"WHILE", "REVERSE_V2", "TRANSPOSE", "GATHER"}
    assert_computes(layer, unrolled, on_tflite_micro)
    compact = lowered(layer, "tflite-micro", level=seed % 2, **MEMORY)
    assert bool(counts(compact)["WHILE"]) == (layer.steps > 1)
    assert_computes(layer, compact, on_tflite_micro)


@pytest.mark.parametrize("seed", range(SWEEP))
def test_each_form_for_circle_is_right(seed):
    layer = random_layer(seed, static=False)
    assert_computes(layer, layer.model(), in_our_interpreter)
    layer = random_layer(seed, static=True)
    assert_computes(layer, lowered(layer, "onert-micro", level=seed % 2), within_onert_micro)


@pytest.mark.parametrize("seed", range(SWEEP // 2))
def test_a_composite_is_read_back_as_its_layer(seed):
    layer = random_layer(seed, static=True)
    stored = circleopt.load(lowered(layer, "tflite-delegate").to_bytes("tflite"))
    assert [op.code for op in stored.main.operators] == ["STABLEHLO_COMPOSITE"]
    again = circleopt.optimize(stored, target="tflite-micro").model
    assert counts(again) == counts(lowered(layer, "tflite-micro"))
    assert_computes(layer, again, on_tflite_micro)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(("batch", "time_major"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize(
    ("steps", "options"), [(5, {}), (5, MEMORY), (37, {"unroll_limit": 60}), (301, {}), (None, {})]
)
def test_a_reversal_of_the_sequence_goes_into_the_steps(steps, options, batch, time_major, backward):
    layer = Layer("GRU", steps, batch, backward=backward, time_major=time_major)
    axis = 0 if time_major else 1
    model = layer.model()
    sequence, state = model.main.outputs
    model.main.outputs = [model.main.builder().op("REVERSE_V2", sequence, [axis]), state]
    result = circleopt.optimize(model, target="tflite", options=options).model
    assert "REVERSE_V2" not in counts(result)
    sample = layer.sample(steps=37)
    sequence, state = layer.expected(sample)
    assert_close(on_litert(result, [sample]), [[np.flip(sequence, axis), state]])


@pytest.mark.parametrize("target", ["circle", "onert-micro"])
@pytest.mark.parametrize("state", ["zeros", "given", "broadcast"])
def test_circles_gru_gets_its_state_as_a_matrix(state, target):
    """ONE's compiler takes the number of units from the second dimension of the state."""
    layer = Layer("GRU", state=state)
    grus = [op for op in lowered(layer, target, level=1).operators if op.code == "GRU"]
    assert {op.inputs[5].shape for op in grus} == {(1, layer.units)}


@pytest.mark.parametrize(("kind", "steps", "units", "is_kept"), [("RNN", 40, 8, True), ("LSTM", 40, 128, False)])
def test_o1_keeps_unrolled_steps_that_a_loop_may_not_beat(kind, steps, units, is_kept):
    layer = Layer(kind, steps, batch=1, units=units, outputs=(0,))
    unrolled = lowered(layer, "tflite", ["unroll_while"])
    result = circleopt.optimize(unrolled, level=1, target="tflite", options={"unroll_limit": 60})
    assert any("a loop may be slower" in event.message for event in result.report.declined) == is_kept
    assert ("WHILE" not in counts(result.model)) == is_kept
    assert_computes(layer, result.model, on_litert)


def test_a_large_batch_projects_its_input_in_the_loop():
    layer = Layer("LSTM", steps=40, batch=32, units=64, mask="zero", outputs=(0, 2))
    model = lowered(layer, "tflite")
    assert "FULLY_CONNECTED" not in [op.code for op in model.main.operators]
    assert_computes(layer, model, on_litert)


@pytest.mark.parametrize("target", ["tflite", "tflite-micro", "onert-micro"])
def test_nan_under_the_mask_reaches_no_result(target):
    layer = Layer("LSTM", mask="repeat")
    x, mask = layer.sample()
    padded = np.where(mask[..., None], x, np.float32("nan"))
    assert_close(RUNTIMES[target](lowered(layer, target), [[padded, mask]]), [layer.expected([x, mask])])
