"""The GRU operator, in every variant, against onert-micro's recorded outputs and against NumPy."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import circleopt
from circleopt._core import simd_variants

RECORDED = sorted((Path(__file__).resolve().parents[2] / "res" / "gru-kernel").glob("*.circle"))
OPERANDS = ["x", "w", "bw", "u", "bu", "h"]
WEIGHTS = OPERANDS[1:5]

every_variant = pytest.mark.parametrize("variant", simd_variants())


def numpy_gru(x, w, bw, u, bu, h):
    states = []
    h = h.astype(np.float64)
    for features in x.astype(np.float64):
        az, ar, an = np.split(features @ w.T + bw, 3, axis=1)
        cz, cr, cn = np.split(h @ u.T + bu, 3, axis=1)
        z, r = (0.5 + 0.5 * np.tanh(gate / 2) for gate in (az + cz, ar + cr))
        h = z * h + (1 - z) * np.tanh(an + r * cn)
        states.append(h)
    return np.stack(states)


def shapes_of(steps, batch, inputs, units):
    shapes = [steps, batch, inputs], [3 * units, inputs], [3 * units], [3 * units, units], [3 * units], [batch, units]
    return dict(zip(OPERANDS, shapes, strict=True))


def random_operands(*sizes, seed=0):
    random = np.random.default_rng(seed)
    operands = {name: random.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes_of(*sizes).items()}
    for name in "wu":
        operands[name] *= 2 / np.sqrt(operands[name].shape[1])
    return operands


def gru_model(shapes, constants=None, options="return_sequences: true", types=None):
    """What is not among `constants` is an input of the model, and what has no shape is absent."""
    constants, types, recipe = constants or {}, types or {}, ""
    for name, shape in shapes.items():
        filler = f'filler {{ tag: "explicit" arg: {constants[name].ravel().tolist()} }}' if name in constants else ""
        recipe += f'operand {{ name: "{name}" type: {types.get(name, "FLOAT32")} shape {{ dim: {shape} }} {filler} }}\n'
    return circleopt.chef(f"""{recipe}
        operand {{ name: "y" type: FLOAT32 shape {{ dim: [-1, -1, -1] }} }}
        operation {{ type: "GRU" input: {[name if name in shapes else "" for name in OPERANDS]} output: "y"
                     options {{ {options} }} }}
        input: {[name for name in shapes if name not in constants]}
        output: "y"
    """)


def assert_close(got, expected):
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5, equal_nan=True)


def test_recordings_and_variants_are_there():
    assert len(RECORDED) == 9
    assert len(simd_variants()) >= 2
    assert simd_variants()[-1] == "reference"


@every_variant
@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_matches_onert_micro(path, variant):
    model = circleopt.load(path)
    interpreter = circleopt.Interpreter(model, variant=variant)
    with np.load(path.with_suffix(".npz")) as recorded:
        for sample in range(3):
            (y,) = interpreter.run([recorded[f"in{sample}_{index}"] for index in range(len(model.inputs))])
            assert_close(y, recorded[f"out{sample}_0"])


@every_variant
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1), (1, 1, 13, 37), (7, 3, 13, 37), (300, 1, 5, 17), (140, 1, 90, 40), (9, 71, 7, 33)], ids=str
)
def test_matches_numpy_with_new_weights_in_every_call(sizes, threads, variant):
    for option, steps in [("return_sequences: true", slice(None)), ("time_major: true", slice(-1, None))]:
        interpreter = circleopt.Interpreter(gru_model(shapes_of(*sizes), options=option), threads, variant)
        for seed in range(2):
            operands = random_operands(*sizes, seed=seed)
            assert_close(interpreter.run(operands)[0], numpy_gru(**operands)[steps])


@pytest.mark.parametrize("changing", WEIGHTS)
def test_one_changing_weight_among_constants_is_read_in_every_call(changing):
    sizes = (3, 2, 4, 5)
    constants = {name: value for name, value in random_operands(*sizes).items() if name != changing}
    interpreter = circleopt.Interpreter(gru_model(shapes_of(*sizes), constants))
    for seed in (1, 2):
        given = {changing: random_operands(*sizes, seed=seed)[changing]}
        assert_close(interpreter.run(given)[0], numpy_gru(**constants, **given))


@every_variant
@pytest.mark.parametrize("absent", ["bw", "bu"])
def test_constant_weights_serve_any_length_and_batch(absent, variant):
    weights = {name: value for name, value in random_operands(1, 1, 13, 37).items() if name in WEIGHTS}
    shapes = shapes_of(-1, -1, 13, 37)
    del shapes[absent], weights[absent]
    interpreter = circleopt.Interpreter(gru_model(shapes, weights), variant=variant)
    for seed, (steps, batch) in enumerate([(2, 1), (2, 1), (40, 9), (1, 2)]):
        given = {
            name: value for name, value in random_operands(steps, batch, 13, 37, seed=seed).items() if name in "xh"
        }
        assert_close(interpreter.run(given)[0], numpy_gru(**given, **weights, **{absent: 0}))


@every_variant
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, -1e4])
def test_extreme_input_reaches_only_its_own_row(value, variant):
    sizes = (5, 3, 4, 19)
    operands = random_operands(*sizes)
    operands["x"][2, 1, 0] = value
    (y,) = circleopt.Interpreter(gru_model(shapes_of(*sizes)), variant=variant).run(operands)
    assert np.isnan(y).sum() == (3 * 19 if np.isnan(value) else 0)
    with np.errstate(invalid="ignore"):
        assert_close(y, numpy_gru(**operands))


@every_variant
def test_no_steps_leave_the_state(variant):
    operands = random_operands(0, 2, 3, 5)
    (y,) = circleopt.Interpreter(gru_model(shapes_of(-1, 2, 3, 5), options=""), variant=variant).run(operands)
    np.testing.assert_array_equal(y, operands["h"][None])


@pytest.mark.parametrize(
    ("shapes", "more", "message"),
    [
        ({"w": [12, 4], "u": [12, 2]}, {}, r"\[3, 1, 2\].*\[12, 4\] and \[12, 2\]"),  # In the order of ONE's names.
        ({"x": [3, 2]}, {}, r"input must be .* not \[3, 2\]"),
        ({"u": [48]}, {}, r"\[12, 2\] and \[48\]"),
        ({"bu": [4]}, {}, r"operand 4 must be a bias of \[12\], not \[4\]"),
        ({"h": [2, 4]}, {}, r"state must have the size of \[1, 4\].*\[2, 4\]"),
        ({}, {"types": {"w": "INT8"}}, "operand 1 must be FLOAT32, not INT8"),
        ({}, {"options": "activation: RELU"}, "fused activation"),
    ],
)
def test_wrong_operands_are_named(shapes, more, message):
    model = gru_model(shapes_of(3, 1, 2, 4) | shapes, **more)
    with pytest.raises(circleopt.Error, match=message):
        circleopt.Interpreter(model).run([np.zeros(tensor.shape, tensor.dtype) for tensor in model.inputs])


def test_unknown_variant_lists_the_known_ones():
    with pytest.raises(circleopt.Error, match=r"'mmx'.*reference"):
        circleopt.Interpreter(circleopt.load(RECORDED[0]), variant="mmx")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_work_after_a_fork():
    sizes = (20, 16, 32, 64)
    operands = random_operands(*sizes)
    interpreter = circleopt.Interpreter(gru_model(shapes_of(*sizes)), threads=2)
    (expected,) = interpreter.run(operands)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            signal.alarm(60)
            status = int(not np.array_equal(interpreter.run(operands)[0], expected))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
