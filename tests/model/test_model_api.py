"""Loading, saving, walking and editing a model from Python."""

import copy
import gc
import pickle

import numpy as np
import pytest

import circleopt
from circleopt import Error, Interpreter
from helpers.small_models import chain, difference, floats, make, two_signatures


def test_loads_from_paths_and_every_kind_of_bytes(res):
    path = res / "models/keyword.tflite"
    data = path.read_bytes()
    sources = [path, str(path), data, bytearray(data), memoryview(b"x" + data)[1:]]
    assert len({circleopt.load(source).to_bytes() for source in sources}) == 1


def test_a_buffer_may_change_after_loading():
    data = bytearray(chain().to_bytes())
    model = circleopt.load(data)
    data[:] = bytes(len(data))
    assert model.operators[0].inputs[1].numpy() == 2


@pytest.mark.parametrize("source", [b"", b"not a model at all", "missing.tflite", "nul\0.tflite", 7, None, "."])
def test_what_is_not_a_model_is_an_error(source):
    with pytest.raises(Error):
        circleopt.load(source)


def test_the_suffix_or_the_argument_chooses_the_format(tmp_path):
    model = chain()
    assert model.save(tmp_path / "a.tflite") == (tmp_path / "a.tflite").stat().st_size
    model.save(tmp_path / "a.bin", "circle")
    assert [circleopt.load(tmp_path / name).format for name in ("a.tflite", "a.bin")] == ["tflite", "circle"]
    assert (model.to_bytes("tflite")[4:8], model.to_bytes("circle")[4:8]) == (b"TFL3", b"CIR0")
    with pytest.raises(Error, match=r"\.circle"):
        model.save(tmp_path / "a.onnx")


def test_models_and_results_pickle(res):
    model = circleopt.load(res / "models/keyword.tflite")
    assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()
    result = circleopt.optimize(model, verify=True)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_walking(res):
    model = circleopt.load(res / "models/keyword.tflite")
    loop = next(op for op in model.main.operators if op.code == "WHILE")
    matmul = next(op for op in loop.callees[1].operators if op.code == "FULLY_CONNECTED")
    assert matmul.options["fused_activation_function"] == "NONE"
    assert matmul.options["keep_num_dims"] is False
    assert matmul.output.producer is matmul
    assert (matmul, 1) in matmul.inputs[1].uses
    assert matmul.subgraph.model is model
    assert model.signatures[0].inputs["x"] is model.inputs[0]
    assert "FLOAT32[1, 49, 40]" in repr(model)
    with pytest.raises(TypeError):
        matmul.options["keep_num_dims"] = True


def test_constants_are_read_only_views_that_outlive_the_model(res):
    model = circleopt.load(res / "models/keyword.tflite")
    tensor = max((t for graph in model.subgraphs for t in graph.tensors), key=lambda t: t.stored_bytes)
    view = tensor.numpy()
    expected = view.copy()
    assert np.shares_memory(view, tensor.numpy())
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 1
    with pytest.raises(ValueError):
        view.setflags(write=True)
    del model, tensor
    gc.collect()
    assert np.array_equal(view, expected)


def test_handles_outlive_their_model_and_their_erasure():
    op = chain().operators[1]
    gc.collect()
    result = op.output
    result.replace_with(op.inputs[0])
    op.erase()
    assert (op.is_erased, result.is_erased, op.code, result.name) == (True, True, "TANH", "squashed")
    assert np.allclose(Interpreter(op.subgraph.model).run(floats([1, 2, 3])), [[3, 5, 7]])
    with pytest.raises(Error, match="erased"):
        op.set_input(0, None)
    with pytest.raises(Error, match="erased"):
        op.subgraph.builder().op("NEG", result)


def test_editing_options_and_constants():
    model = chain()
    twin = copy.deepcopy(model)
    multiply, _, add = model.operators
    multiply.set_input(1, model.main.builder().constant(0.0))
    add.set_input(1, model.main.builder().constant(-1.0))
    add.set_options(fused_activation_function="RELU")
    assert np.array_equal(Interpreter(circleopt.load(model.to_bytes())).run(floats([1, 2, 3])), [[[0, 0, 0]]])
    assert twin.to_bytes() == chain().to_bytes()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda m: m.operators[0].set_options(fused_activation_func="RELU"),
            "did you mean 'fused_activation_function'",
        ),
        (lambda m: m.operators[0].set_options(fused_activation_function=object()), "cannot be"),
        (lambda m: m.operators[0].set_input(0, chain().inputs[0]), "another subgraph or model"),
        (lambda m: m.operators[0].set_input(9, m.inputs[0]), "none at 9"),
        (lambda m: setattr(m.operators[0].inputs[1], "shape", (9,)), "make a new one"),
        (lambda m: setattr(m.operators[0].inputs[1], "type", "int64"), "make a new one"),
        (lambda m: setattr(m.main, "inputs", m.outputs), "cannot be an input"),
        (lambda m: setattr(m.main, "outputs", [None]), "not None"),
        (lambda m: m.main.builder(m.operators[0]).op("NEG", m.outputs[0]), "not yet computed"),
        (lambda m: m.main.builder().op("NEGG", m.inputs[0]), "did you mean 'NEG'"),
        (lambda m: m.main.builder().op("ADD", m.inputs[0], m.operators[0].output, axis=1), "no option"),
        (lambda m: m.main.builder().op_n("IF", m.inputs[0], outputs=1, callees=[m.main] * 2), "call itself"),
        (lambda m: m.inputs[0].numpy(), "not a constant"),
    ],
)
def test_a_wrong_edit_is_refused_and_changes_nothing(edit, message):
    model = chain()
    with pytest.raises(Error, match=message):
        edit(model)
    assert model.to_bytes() == chain().to_bytes()


def test_a_cycle_made_by_editing_stops_whatever_uses_the_model():
    model = chain()
    model.operators[0].set_input(0, model.outputs[0])
    for use in (Interpreter, circleopt.optimize, circleopt.Model.to_bytes, circleopt.Model.infer_shapes):
        with pytest.raises(Error, match="cycle"):
            use(model)


def test_an_output_keeps_its_name_whatever_replaces_it():
    model = difference()
    model.outputs[0].replace_with(model.inputs[1])
    model.main.remove_unused()
    assert [tensor.name for tensor in model.inputs + model.outputs] == ["p", "q", "y"]
    assert np.array_equal(Interpreter(model).run([floats([1, 2]), floats([3, 4])]), [[[3, 4]]])


def test_cutting_a_model_keeps_its_signature_in_step():
    model = chain()
    model.signatures = [circleopt.Signature("s", model.main, {"a": model.inputs[0]}, {"b": model.outputs[0]})]
    multiply, tanh, _ = model.operators
    multiply.erase()
    model.main.inputs, model.main.outputs = [multiply.output], [tanh.output]
    model.main.remove_unused()
    cut = circleopt.load(model.to_bytes())
    assert (list(cut.signatures[0].inputs), list(cut.signatures[0].outputs)) == (["scaled"], ["squashed"])
    assert len(cut.main.tensors) == 2
    assert np.allclose(Interpreter(cut).run({"scaled": floats([0, 1, 2])}), np.tanh([0, 1, 2]))


def test_a_subgraph_can_become_a_model():
    assert np.array_equal(Interpreter(two_signatures().subgraphs[1].extract()).run(floats(1, 2, 3)), [[3, 6, 9]])


@pytest.mark.parametrize(
    ("given", "dtype", "tensor_type"),
    [
        ([1, 2], None, "INT32"),
        (np.array([1, 2]), None, "INT64"),
        (np.array([[1.5, 2], [3, 4]], order="F"), None, "FLOAT32"),
        ([1.5], "float16", "FLOAT16"),
        ([-8, 7, 3], "INT4", "INT4"),
        ([b"", b"a\0b"], None, "STRING"),
        (np.zeros((0, 2), np.int8), None, "INT8"),
    ],
)
def test_constants_survive_a_file(given, dtype, tensor_type):
    model = circleopt.load(make(lambda b: b.constant(given, dtype)).to_bytes())
    assert model.outputs[0].type == tensor_type
    assert model.outputs[0].numpy().tolist() == np.array(given, object).tolist()


def test_quantized_operators_can_be_built():
    spec = circleopt.TensorSpec("int8", quantization=circleopt.Quantization([0.5], [3]))
    model = circleopt.load(make(lambda b, x: b.op("QUANTIZE", x, like=spec), x=[2]).to_bytes())
    assert model.outputs[0].quantization == circleopt.Quantization([0.5], [3])
    assert Interpreter(model).run(floats(1, -2))[0].tolist() == [5, -1]


def test_names_need_not_be_text():
    model = chain()
    name = b"\xff\x1b[31m".decode(errors="surrogateescape")
    model.inputs[0].name = name
    model.set_metadata(name, b"\0")
    model = circleopt.load(model.to_bytes())
    assert (model.inputs[0].name, model.metadata[name]) == (name, b"\0")
    assert Interpreter(model).run({name: floats([0, 0, 0])})[0].shape == (1, 3)
    assert r"\xff\x1b[31m" in repr(model)
