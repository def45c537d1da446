"""The delegate inside LiteRT. Right answers come from NumPy, and for TFLite's LSTM from LiteRT's own kernel."""

import json
import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate
from flatbuffers import flexbuffers

import circleopt
from circleopt._core import simd_variants
from helpers.composite import LEFT_TO_LITERT, CompositeFile, made, to_bytes
from helpers.recurrent_layer import ACTIVATIONS, Layer, random_weights

SWEEP = int(os.environ.get("CIRCLEOPT_DELEGATE_SWEEP", "150"))


def start(content, delegate=None, **options):
    delegates = [delegate or load_delegate(circleopt.delegate_path())]
    return Interpreter(model_content=content, experimental_delegates=delegates, **options)


def run(interpreter, inputs):
    ports = interpreter.get_input_details()
    for port, array in zip(ports, inputs, strict=True):
        interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in zip(ports, inputs, strict=True):
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def is_delegated(content):
    interpreter = start(content, experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    return "DELEGATE" in [op["op_name"] for op in interpreter._get_ops_details()]


def assert_close(got, expected, tolerance=1e-5):
    for a, b in zip(got, expected, strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * np.abs(b).max(initial=1))


def random_layer(seed):
    choose = random.Random(seed).choice
    kind = choose(["RNN", "GRU", "LSTM"])
    types = ["float32", "float32", "float16", "int8", "int8_per_tensor"]
    return Layer(
        kind=kind,
        steps=choose([None, 1, 7]),
        batch=choose([None, 1, 1, 9]),
        features=choose([3, 17]),
        units=choose([4, 16, 37, 100]),
        gate_activation=choose(["sigmoid", "sigmoid", "hard_sigmoid_keras2", "hard_sigmoid_keras3"]),
        activation=choose(["tanh"] * 4 + list(ACTIVATIONS)),
        reset_after=choose([True, False]),
        cell_clip=choose([0, 0.5]),
        backward=choose([True, False]),
        time_major=choose([True, False]),
        mask=choose([None, "repeat", "zero"]),
        state=choose(["zeros", "given", "broadcast"]),
        input_weights=choose(types),
        recurrent_weights=choose(types),
        bias=choose([True, False]),
        outputs=choose([None, (0,), (1,), (0, 2) if kind == "LSTM" else None]),
        seed=seed,
    )


@pytest.mark.parametrize("variant", simd_variants())
def test_every_kind_of_layer_in_the_delegate_and_the_interpreter(variant):
    delegate = load_delegate(circleopt.delegate_path(), {"variant": variant})
    first = simd_variants().index(variant) * SWEEP // 4
    for layer in map(random_layer, range(first, first + SWEEP // 4)):
        inputs = layer.sample()
        got = run(start(CompositeFile(layer).to_bytes(), delegate), inputs)
        rounds_rows = "int8" in layer.input_weights + layer.recurrent_weights
        assert_close(got, layer.expected(inputs), 2e-2 if rounds_rows else 1e-5)
        assert_close(got, circleopt.Interpreter(layer.model(), variant=variant).run(inputs), 0)


@pytest.mark.parametrize("is_declared", [False, True])
def test_one_interpreter_serves_any_batch_and_length(is_declared):
    layer = Layer("LSTM", steps=None, batch=None, mask="repeat", state="given", backward=True)
    interpreter = start(CompositeFile(replace(layer, steps=5, batch=1) if is_declared else layer).to_bytes())
    for steps, batch in [(3, 1), (300, 2), (1, 70), (3, 1)]:
        inputs = layer.sample(steps=steps, batch=batch)
        assert_close(run(interpreter, inputs), layer.expected(inputs))


@pytest.mark.parametrize(("steps", "batch"), [(0, 2), (3, 0)])
def test_an_empty_input_leaves_the_state(steps, batch):
    content = CompositeFile(Layer(steps=None, batch=None, state="given", backward=True)).to_bytes()
    interpreter, state = start(content), np.ones((batch, 4), np.float32)
    interpreter.resize_tensor_input(0, [batch, steps, 3])
    interpreter.resize_tensor_input(1, state.shape)
    interpreter.allocate_tensors()
    if batch:  # LiteRT's Python interface can neither set nor get an empty tensor.
        interpreter.set_tensor(1, state)
    interpreter.invoke()
    sequence, final = interpreter.get_output_details()
    assert (list(sequence["shape"]), list(final["shape"])) == ([batch, steps, 4], [batch, 4])
    assert not batch or np.array_equal(interpreter.get_tensor(final["index"]), state)


def test_an_output_that_nothing_reads_is_not_written():
    layer = Layer("LSTM")
    file = CompositeFile(layer)
    file.graph.outputs = file.operator.outputs[1:2]
    assert_close(run(start(file.to_bytes()), layer.sample()), layer.expected(layer.sample())[1:2])


def test_stacked_layers_beside_xnnpack():
    layer = Layer(features=4, outputs=(0,))
    file = CompositeFile(layer)
    first, shape = file.operator, [2, 5, 4]
    second, third = (made("Operator", **vars(first)) for _ in range(2))
    second.inputs, second.outputs = [first.outputs[0], *first.inputs[1:]], [file.add(shape)]
    negation = made("Operator", opcodeIndex=1, inputs=second.outputs, outputs=[file.add(shape)])
    third.inputs, third.outputs = [negation.outputs[0], *first.inputs[1:]], [file.add(shape)]
    file.graph.operators, file.graph.outputs = [first, second, negation, third], third.outputs
    interpreter = start(file.to_bytes())
    expected = layer.expected([-layer.expected(layer.expected(layer.sample()))[0]])
    assert_close(run(interpreter, layer.sample()), expected)
    assert [op["op_name"] for op in interpreter._get_ops_details()].count("DELEGATE") == 4


def test_signatures_take_turns():
    layer = Layer(steps=None, batch=None, outputs=(0,))
    interpreter = start(CompositeFile(layer).to_bytes(signatures=2))
    runners = [interpreter.get_signature_runner(name) for name in "01"]
    for call, steps in enumerate([2, 9, 4, 1]):
        (x,) = layer.sample(steps=steps)
        assert_close(runners[call % 2](t0=x).values(), layer.expected([x]))


@pytest.mark.parametrize("threads", [1, 3])
def test_interpreters_on_several_threads_share_one_delegate(threads):
    delegate = load_delegate(circleopt.delegate_path())

    def work(seed):
        layer = Layer(steps=20, batch=12, features=40, units=64, seed=seed)
        interpreter = start(CompositeFile(layer).to_bytes(), delegate, num_threads=threads)
        expected = layer.expected(layer.sample())
        for _ in range(10):
            assert_close(run(interpreter, layer.sample()), expected)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def tflite_lstm(weights="float32", time_major=False, extra=(), **options):
    """`extra` numbers the optional operands to give. Float16 parameters pass through DEQUANTIZE."""
    file, rng, operators = CompositeFile(Layer()), np.random.default_rng(0), []
    file.tensors.clear()

    def parameter(array, scales=None):
        if weights != "float16":
            return file.constant(array, scales)
        stored, real = file.constant(array.astype(np.float16)), file.add(array.shape)
        operators.append(made("Operator", opcodeIndex=1, inputs=[stored], outputs=[real]))
        return real

    def vector():
        return parameter(rng.uniform(-1, 1, 20).astype(np.float32))

    operands = [file.add([3, 3, 7])]
    for matrix in [random_weights(rng, 20, depth, weights) for depth in [7] * 4 + [20] * 4]:
        operands.append(parameter(matrix.stored, matrix.scales))
    operands += [-1, -1, -1, *(vector() for _ in range(4)), -1, -1]
    operands += [*(file.add([3, 20], isVariable=True) for _ in range(2)), -1, -1, -1, -1]
    for position in extra:
        operands[position] = vector()
    settings = {"fusedActivationFunction": schema.ActivationFunctionType.TANH, "timeMajor": time_major, **options}
    lstm = made(
        "Operator",
        inputs=operands,
        outputs=[file.add([3, 3, 20])],
        builtinOptionsType=schema.BuiltinOptions.UnidirectionalSequenceLSTMOptions,
        builtinOptions=made("UnidirectionalSequenceLSTMOptions", **settings),
    )
    graph = made("SubGraph", tensors=file.tensors, inputs=[0], outputs=lstm.outputs, operators=[*operators, lstm])
    kinds = [schema.BuiltinOperator.UNIDIRECTIONAL_SEQUENCE_LSTM, schema.BuiltinOperator.DEQUANTIZE]
    codes = [made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code, version=3) for code in kinds]
    return to_bytes(made("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=file.buffers))


@pytest.mark.parametrize(
    ("arguments", "is_taken"),
    [
        ({}, True),
        ({"time_major": True, "cellClip": 0.3}, True),
        ({"fusedActivationFunction": schema.ActivationFunctionType.RELU}, True),
        ({"fusedActivationFunction": schema.ActivationFunctionType.NONE}, False),
        ({"fusedActivationFunction": schema.ActivationFunctionType.RELU_N1_TO_1}, False),
        ({"weights": "float16"}, True),
        ({"weights": "int8_per_tensor"}, True),
        ({"weights": "int8_per_tensor", "asymmetricQuantizeInputs": True}, True),
        ({"fusedActivationFunction": schema.ActivationFunctionType.RELU6}, False),
        ({"extra": [9, 10, 11]}, False),
        ({"extra": [20, 21, 22, 23]}, False),
    ],
    ids=str,
)
def test_tflites_lstm_keeps_its_state_as_in_litert(arguments, is_taken):
    content = tflite_lstm(**arguments)
    assert is_delegated(content) == is_taken
    ours, theirs = start(content), Interpreter(model_content=content)
    for call in range(4):
        if call == 3:
            ours.reset_all_variables()
            theirs.reset_all_variables()
        x = np.random.default_rng(call).normal(size=(3, 3, 7)).astype(np.float32)
        assert_close(run(ours, [x]), run(theirs, [x]), 1e-3 if "int8" in str(arguments) else 1e-5)


def test_bench_times_an_unconverted_lstm_with_the_delegate(cli, tmp_path):
    (tmp_path / "lstm.tflite").write_bytes(tflite_lstm())
    done = cli("bench", tmp_path / "lstm.tflite", "--seconds", "0.01", "--json")
    assert [row["runtime"] for row in json.loads(done.out)["runs"]] == ["litert", "litert-delegate", "circleopt"]


def edit(owner, **fields):
    """A damage that sets fields of the file's `options` or `operator`, or of the tensor that is operand `owner`."""

    def damage(file):
        target = getattr(file, owner) if isinstance(owner, str) else file.tensors[file.operator.inputs[owner]]
        for name, value in fields.items():
            setattr(target, name, value)

    return damage


def attribute(**changes):
    return lambda file: file.attributes.update(changes)


def quantization(**fields):
    return edit(1, quantization=made("QuantizationParameters", **fields))


UNKNOWN = {
    "another name": edit("options", name="circleopt.recurrent2"),
    "a newer version": edit("options", version=2),
    "an unknown attribute": attribute(peepholes=True),
    "a missing attribute": lambda file: file.attributes.pop("backward"),
    "an unknown cell": attribute(kind=3),
    "another cell's weights": attribute(kind=2),
    "an unknown activation": attribute(gate_activation=6),
    "a negative activation": attribute(candidate_activation=-1),
    "text for a number": attribute(kind="GRU"),
    "a flag of 2": attribute(backward=2),
    "a negative clip": attribute(cell_clip=-1.0),
    "a clip of NaN": attribute(cell_clip=float("nan")),
    "no mask, but a mode": attribute(mask=1),
    "more operands": attribute(operands=0b1111111),
    "no input": attribute(operands=0b1111110),
    "a cell state for a GRU": attribute(operands=0b1011111),
    "a final cell state for a GRU": attribute(outputs=0b101),
    "an unknown output": attribute(outputs=0b1001),
    "an integer input": edit(0, type=schema.TensorType.INT32),
    "an input of rank 2": edit(0, shape=[10, 3], shapeSignature=None),
    "transposed weights": edit(2, shape=[4, 12], shapeSignature=None),
    "weights of rank 1": edit(2, shape=[48], shapeSignature=None),
    "integer weights": edit(2, type=schema.TensorType.INT32),
    "weights that are no constant": edit(2, buffer=0, isVariable=True),
    "weights with no scale": edit(1, quantization=None),
    "a zero point": quantization(scale=[1.0], zeroPoint=[3]),
    "a scale for each column": quantization(scale=[1.0] * 3, zeroPoint=[0] * 3, quantizedDimension=1),
    "a bias of rank 2": edit(3, shape=[3, 4], shapeSignature=None),
    "a state of another type": edit(5, type=schema.TensorType.INT16),
}


@pytest.mark.parametrize("kind", UNKNOWN)
def test_what_it_does_not_know_is_left_to_litert(kind):
    file = CompositeFile(Layer(input_weights="int8", state="given"))
    assert is_delegated(file.to_bytes())
    UNKNOWN[kind](file)
    interpreter = start(file.to_bytes())
    interpreter.allocate_tensors()
    interpreter.invoke()
    assert interpreter.get_tensor(file.graph.outputs[0]).tolist() == [LEFT_TO_LITERT]


def test_damaged_attributes_are_refused_or_read_as_flexbuffers_reads_them():
    layer = Layer("LSTM", mask="zero", state="given")
    file, rng, taken = CompositeFile(layer), random.Random(0), 0
    whole = bytes(flexbuffers.Dumps(file.attributes))
    damaged = [whole[:size] for size in range(0, len(whole), 23)] + [whole[start:] for start in (1, 50, -3, -1)]
    for _ in range(SWEEP):
        changed = bytearray(whole)
        changed[-1 - rng.randrange(min(len(whole), 150))] = rng.choice([0, 1, 2, 255, rng.randrange(256)])
        damaged.append(bytes(changed))
    for attributes in damaged:
        got = run(start(file.to_bytes(attributes)), layer.sample())
        if got[0].tolist() != [LEFT_TO_LITERT]:
            taken += 1
            again = flexbuffers.Dumps(flexbuffers.Loads(attributes))
            assert_close(got, run(start(file.to_bytes(again)), layer.sample()), 0)
    assert 0 < taken < len(damaged) / 2


@pytest.mark.parametrize(
    ("position", "shape", "cause"),
    [
        (0, (2, 5, 4), "number of features"),
        (0, (2, 15), "three dimensions"),
        (1, (3, 4), "an initial state"),
        (2, (2, 6), "the mask"),
    ],
)
def test_a_resize_that_does_not_fit_is_an_error(position, shape, cause):
    layer = Layer(state="given", mask="zero")
    interpreter, inputs = start(CompositeFile(layer).to_bytes()), layer.sample()
    inputs[position] = np.zeros(shape, inputs[position].dtype)
    with pytest.raises(RuntimeError, match=cause):
        run(interpreter, inputs)
    assert_close(run(interpreter, layer.sample()), layer.expected(layer.sample()))


@pytest.mark.parametrize(("options", "cause"), [({"variant": "mmx"}, "which has .*reference"), ({"x": 1}, "no option")])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        load_delegate(circleopt.delegate_path(), options)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="not applicable: sanitizers enlarge it")
def test_the_library_is_small_and_links_neither_python_nor_litert():
    path = circleopt.delegate_path()
    assert Path(path).stat().st_size < 500_000
    imported = subprocess.check_output(["nm", "--dynamic", "--undefined-only", path], text=True)
    assert "malloc" in imported
    assert not [line for line in imported.splitlines() if "Py" in line or "tflite" in line.lower()]
