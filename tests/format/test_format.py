"""Reading and writing: nothing is lost, and what cannot be kept is refused by name. The makers' bindings judge."""

import io
import struct
import zipfile

import numpy as np
import pytest

import circleopt

flatbuffers = pytest.importorskip("flatbuffers")
schema = pytest.importorskip("ai_edge_litert.schema_py_generated")
circle = pytest.importorskip("circle_schema.v0_10.circle")


def make(kind, **fields):
    made = getattr(schema, kind + "T")()
    for name, value in fields.items():
        assert hasattr(made, name)
        setattr(made, name, value)
    return made


def small_model():
    """y = x + c, and a second subgraph that nothing calls."""
    tensors = [make("Tensor", name=name, shape=[2], buffer=int(name == "c")) for name in "xcy"]
    add = make("Operator", inputs=[0, 1], outputs=[2])
    graphs = [
        make("SubGraph", tensors=tensors, inputs=[0], outputs=[2], operators=[add]),
        make("SubGraph", name="spare"),
    ]
    buffers = [make("Buffer"), make("Buffer", data=np.float32([1, 2]).view("u1"))]
    return make("Model", version=3, operatorCodes=[make("OperatorCode")], subgraphs=graphs, buffers=buffers)


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def through(data, *formats):
    for name in formats:
        data = circleopt.load(data).to_bytes(name)
    return data


def plain(value):
    if isinstance(value, list | np.ndarray):
        return [plain(item) for item in value]
    if hasattr(value, "__dict__"):
        return {name: plain(field) for name, field in vars(value).items()}
    return value


def unpack(data):
    return schema.ModelT.InitFromPackedBuf(data, 0)


def filled(table):
    """Every field away from its default."""
    options, reader = make(table), getattr(schema, table)
    for name, default in vars(options).items():
        if isinstance(default, bool):
            value = not default
        elif default is not None:
            value = 0.25 if isinstance(default, float) else 2 if default == 1 else 1
        else:
            value = [1, 1] if hasattr(reader, name[0].upper() + name[1:] + "Length") else "text"
        setattr(options, name, 0 if name == "compositeAttributesFormat" else value)
    return options


TABLES = [(u, t) for u in ("BuiltinOptions", "BuiltinOptions2") for t in vars(getattr(schema, u)) if t.endswith("ions")]


@pytest.mark.parametrize(("union", "table"), TABLES)
def test_every_option_survives(union, table):
    model, field = small_model(), "b" + union[1:]
    op = model.subgraphs[0].operators[0]
    setattr(op, field, filled(table))
    setattr(op, field + "Type", getattr(getattr(schema, union), table))
    formats = ["tflite"] if table == "FullyConnectedOptions" else ["circle", "tflite"]  # Circle has no quant_spec
    got, want = (unpack(data).subgraphs[0].operators[0] for data in (through(pack(model), *formats), pack(model)))
    assert plain(got) == plain(want)


def test_what_the_dialects_number_differently():
    model = small_model()
    graph = model.subgraphs[0]
    graph.debugMetadataIndex = 7
    graph.tensors[0].type = schema.TensorType.UINT4
    details = make("BlockwiseQuantization", scales=1, zeroPoints=-1, blockSize=32)
    graph.tensors[0].quantization = make("QuantizationParameters", detailsType=2, details=details)
    as_circle = circle.Model.Model.GetRootAs(through(pack(model), "circle")).Subgraphs(0)
    tensor = as_circle.Tensors(0)
    assert (as_circle.DebugMetadataIndex(), tensor.Type(), tensor.Quantization().DetailsType()) == (7, -1, 3)
    assert plain(unpack(through(pack(model), "circle", "tflite")).subgraphs[0]) == plain(
        unpack(pack(model)).subgraphs[0]
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"type": schema.TensorType.INT2}, "INT2"),
        ({"externalBuffer": 1}, "external_buffer"),
        (
            {"quantization": make("QuantizationParameters", detailsType=3, details=make("MultiAxisQuantization"))},
            "MultiAxis",
        ),
    ],
)
def test_what_circle_cannot_hold_is_refused_by_name(fields, named):
    model = small_model()
    vars(model.subgraphs[0].tensors[0]).update(fields)
    assert plain(unpack(through(pack(model), "tflite")).subgraphs[0]) == plain(unpack(pack(model)).subgraphs[0])
    with pytest.raises(circleopt.Error, match=f"Circle cannot hold.*{named}"):
        through(pack(model), "circle")


def test_a_field_from_a_newer_schema_is_refused():
    class NewerOptions:
        def Pack(self, builder):
            builder.StartObject(3)
            builder.PrependInt32Slot(2, 1, 0)
            return builder.EndObject()

    model = small_model()
    op = model.subgraphs[0].operators[0]
    op.builtinOptionsType, op.builtinOptions = schema.BuiltinOptions.AddOptions, NewerOptions()
    with pytest.raises(circleopt.Error, match="AddOptions has a field in slot 2"):
        circleopt.load(pack(model))


def call_itself(model):
    op = model.subgraphs[0].operators[0]
    op.builtinOptionsType, op.builtinOptions = schema.BuiltinOptions.CallOptions, make("CallOptions")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: setattr(m.subgraphs[0].operators[0], "inputs", [0, 9]), "tensor index 9"),
        (lambda m: setattr(m.subgraphs[0].operators[0], "opcodeIndex", 4), "operator code index 4"),
        (lambda m: setattr(m.subgraphs[0].operators[0], "inputs", [0, 2]), "cycle"),
        (lambda m: setattr(m.subgraphs[0].tensors[1], "buffer", 5), "buffer index 5"),
        (lambda m: setattr(m.subgraphs[0].tensors[1], "shape", [3]), "holds 8 bytes"),
        (lambda m: setattr(m.subgraphs[0].tensors[0], "shape", [2**30] * 3), "too many elements"),
        (lambda m: setattr(m.operatorCodes[0], "builtinCode", 999), "operator code 999"),
        (lambda m: setattr(m, "subgraphs", []), "no subgraph"),
        (lambda m: setattr(m, "buffers", [make("Buffer"), make("Buffer", offset=10**6, size=8)]), "truncated"),
        (call_itself, "calls itself"),
    ],
)
def test_a_damaged_model_names_the_cause(damage, cause):
    model = small_model()
    damage(model)
    with pytest.raises(circleopt.Error, match=cause):
        circleopt.load(pack(model))


def test_every_truncation_is_an_error():
    data = pack(small_model())
    for size in range(len(data) - 3):  # the last bytes are padding
        with pytest.raises(circleopt.Error):
            circleopt.load(data[:size])


def test_data_after_the_flatbuffer_stays_there_aligned():
    model = small_model()
    model.buffers[1] = make("Buffer", offset=1024, size=8)
    saved = through(pack(model).ljust(1024, b"\0") + np.float32([3, 4]).tobytes(), "circle", "tflite")
    buffer = unpack(saved).buffers[1]
    assert (buffer.offset % 16, buffer.size) == (0, 8)
    assert np.frombuffer(saved, "f", 2, buffer.offset).tolist() == [3, 4]


def test_an_appended_archive_still_opens():
    file = io.BytesIO(pack(small_model()))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "yes\nno\n")
    saved = through(file.getvalue(), "circle", "tflite")
    assert zipfile.ZipFile(io.BytesIO(saved)).read("labels.txt") == b"yes\nno\n"
    (directory,) = struct.unpack("<I", saved[-6:-2])
    assert saved[directory : directory + 4] == b"PK\1\2", "offsets count from the start of the file"


def test_metadata_with_indices_is_kept_until_the_graph_changes():
    model = small_model()
    model.metadata = [make("Metadata", name="OfflineMemoryAllocation", buffer=1)]
    assert unpack(through(pack(model), "tflite")).metadata
    result = circleopt.optimize(circleopt.load(pack(model)))  # removes the spare subgraph
    assert not result.model.metadata
    assert "OfflineMemoryAllocation" in result.report.warnings[0].message


def test_dead_subgraphs_go_and_the_rest_are_renumbered():
    model = small_model()
    model.subgraphs += [make("SubGraph", name=name) for name in ("called", "dead too", "signed")]
    model.signatureDefs = [make("SignatureDef", signatureKey="key", subgraphIndex=4)]
    op = model.subgraphs[0].operators[0]
    op.builtinOptions2Type = schema.BuiltinOptions2.StablehloCustomCallOptions
    op.builtinOptions2 = make("StablehloCustomCallOptions", calledComputations=[2])
    saved = unpack(circleopt.optimize(circleopt.load(pack(model)), ["remove_deadgraph"]).model.to_bytes("tflite"))
    assert [graph.name for graph in saved.subgraphs] == [None, b"called", b"signed"]
    assert list(saved.subgraphs[0].operators[0].builtinOptions2.calledComputations) == [1]
    assert saved.signatureDefs[0].subgraphIndex == 2
