"""Model -> recipe -> model must be the same model. The official bindings make the odd models, and judge."""

import io
import re
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import circleopt

ROOT = Path(__file__).resolve().parents[2]
MODELS = sorted(path for path in (ROOT / "res").rglob("*") if path.suffix in (".tflite", ".circle"))
RECIPES = sorted((ROOT / "res").rglob("*.recipe"))
KINDS = schema.TensorType


def rebuilt(model):
    recipe = circleopt.to_recipe(model)
    assert all(line.isprintable() or not line.isascii() for line in recipe.split("\n"))
    return circleopt.chef(recipe)


def assert_survives(file):
    model = circleopt.load(file)
    assert rebuilt(model).to_bytes() == model.to_bytes()


@pytest.mark.parametrize("path", MODELS + RECIPES, ids=lambda path: str(path.relative_to(ROOT / "res")))
def test_every_model_in_res(path):
    assert_survives(circleopt.chef(path).to_bytes() if path.suffix == ".recipe" else path.read_bytes())


def make(name, /, **fields):
    table = getattr(schema, name + "T")()
    for key, value in fields.items():
        assert hasattr(table, key), key
        setattr(table, key, value)
    return table


def file_of(tensors, data=(), operators=(), codes=(), more_graphs=(), **fields):
    graph = make("SubGraph", tensors=list(tensors), inputs=[], outputs=[0], operators=list(operators))
    buffers = [make("Buffer"), *(make("Buffer", data=np.frombuffer(item, np.uint8)) for item in data)]
    model = make(
        "Model", version=3, subgraphs=[graph, *more_graphs], buffers=buffers, operatorCodes=list(codes), **fields
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def first_data(model):
    read = schema.ModelT.InitFromPackedBuf(model.to_bytes(), 0)
    return bytes(read.buffers[read.subgraphs[0].tensors[0].buffer].data)


NOISE = np.random.default_rng(0).bytes(1 << 14)
EVERY_16_BITS = np.arange(1 << 16, dtype=np.uint16).tobytes()
ODD_FLOATS = np.uint32(
    [0, 1 << 31, 1, 0x7F7FFFFF, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x7F800001]
).tobytes()


@pytest.mark.parametrize(
    ("kind", "count", "data", "tag"),
    [
        ("FLOAT16", 1 << 16, EVERY_16_BITS, "explicit"),
        ("BFLOAT16", 1 << 16, EVERY_16_BITS, "explicit"),
        ("FLOAT32", 9, ODD_FLOATS, "explicit"),
        ("FLOAT32", 1 << 12, NOISE, "explicit"),
        ("FLOAT32", 4, ODD_FLOATS[-4:] * 4, "constant"),
        ("FLOAT64", 1 << 11, NOISE, "explicit"),
        ("COMPLEX128", 1 << 10, NOISE, "explicit"),
        ("INT64", 1 << 11, NOISE, "explicit"),
        ("UINT64", 1 << 11, NOISE, "explicit"),
        ("INT4", 1 << 15, NOISE, "explicit"),
        ("INT4", 1, b"\x3f", "bytes"),
        ("BOOL", 2, b"\1\0", "explicit"),
        ("BOOL", 2, b"\1\7", "bytes"),
        ("STRING", 2, np.int32([2, 16, 16, 20]).tobytes() + b'"\0\xff\\', "explicit"),
        ("STRING", 1, np.int32([1, 13, 14]).tobytes() + b"_a_", "bytes"),
        ("VARIANT", 1, NOISE, "bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_data_is_kept_bit_for_bit(kind, count, data, tag):
    model = circleopt.load(file_of([make("Tensor", type=getattr(KINDS, kind), shape=[count], buffer=1)], [data]))
    assert f'tag: "{tag}"' in circleopt.to_recipe(model)
    assert first_data(rebuilt(model)) == data


def test_names_stay_text():
    names = [
        b"a",
        b"a",
        None,
        b"",
        b"%0",
        b'" } operand { name: "',
        b"\xff\xc3",
        b"\\x41\n\r#\0001",
        "入力\u202e".encode(),
    ]
    operators = [make("Operator", inputs=[i, -1], outputs=[i + 1]) for i in range(len(names) - 1)]
    file = file_of([make("Tensor", name=name, shape=[1]) for name in names], [], operators, [make("OperatorCode")])
    graph = schema.ModelT.InitFromPackedBuf(rebuilt(circleopt.load(file)).to_bytes(), 0).subgraphs[0]
    assert [tensor.name for tensor in graph.tensors] == names
    assert [list(op.inputs) for op in graph.operators] == [[i, -1] for i in range(len(names) - 1)]
    assert_survives(file)


def test_all_else_that_a_file_holds():
    def quantized(details_type=0, details=None, **fields):
        parameters = make("QuantizationParameters", detailsType=details_type, details=details, **fields)
        return make("Tensor", type=KINDS.INT8, shape=[2], quantization=parameters)

    level = make("DimensionMetadata", format=1, arraySegmentsType=2, arrayIndicesType=3)
    level.arraySegments, level.arrayIndices = make("Uint16Vector", values=[0, 1, 1]), make("Uint8Vector", values=[2])
    levels = [make("DimensionMetadata", denseSize=2), level]
    tensors = [
        make("Tensor", shape=[7, 2], shapeSignature=[-1, 2], hasRank=True),
        make("Tensor", shape=[-1, 2]),
        make("Tensor", shape=[], hasRank=True, isVariable=True),
        make("Tensor", type=KINDS.VARIANT, variantTensors=[make("VariantSubType", shape=[-1], type=2, hasRank=True)]),
        make(
            "Tensor",
            shape=[2, 3],
            buffer=1,
            sparsity=make("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels),
        ),
        make("Tensor", shape=[1], buffer=1),
        quantized(),
        quantized(min=[-0.0], max=[np.inf], scale=[1e-42, 0.1], zeroPoint=[-(2**63), 1], quantizedDimension=3),
        quantized(1, make("CustomQuantization", custom=[0, 255])),
        quantized(2, make("BlockwiseQuantization", scales=5, zeroPoints=-1, blockSize=32)),
    ]
    custom = {"builtinCode": 32, "deprecatedBuiltinCode": 32}
    codes = [
        make("OperatorCode", customCode=b"Erf", version=7, **custom),
        make("OperatorCode", customCode=b"\xfe", **custom),
    ]
    codes += [make("OperatorCode", builtinCode=22, deprecatedBuiltinCode=22), make("OperatorCode")]
    operators = [
        make("Operator", inputs=[1], outputs=[0], intermediates=[6, 7], mutatingVariableInputs=[True]),
        make("Operator", opcodeIndex=1, inputs=[], outputs=[], customOptions=[0, 1, 34], debugMetadataIndex=0),
        make("Operator", opcodeIndex=2, builtinOptionsType=17, builtinOptions=make("ReshapeOptions", newShape=[])),
        make("Operator", opcodeIndex=2, builtinOptionsType=17, builtinOptions=make("ReshapeOptions")),
        make("Operator", opcodeIndex=2),
        make("Operator", opcodeIndex=3),
        make("Operator", opcodeIndex=3, builtinOptionsType=9, builtinOptions=make("SoftmaxOptions", beta=-0.0)),
    ]
    ports = [make("TensorMap", name=b"\xff", tensorIndex=1)]
    archive = io.BytesIO()
    archive.write(
        file_of(
            tensors,
            [np.float32(5).tobytes(), NOISE[:300], b"old"],
            operators,
            codes,
            [make("SubGraph", name=b"empty", debugMetadataIndex=2)],
            description=b'"quoted"\n',
            metadata=[make("Metadata", name=b"twice", buffer=2), make("Metadata", name=b"twice", buffer=0)],
            metadataBuffer=[3],
            signatureDefs=[make("SignatureDef", signatureKey=b"key", inputs=ports, outputs=ports * 2)],
        )
    )
    with zipfile.ZipFile(archive, "a") as appended:
        appended.writestr("labels.txt", "yes\nno")
    assert_survives(archive.getvalue())
    assert (
        zipfile.ZipFile(io.BytesIO(rebuilt(circleopt.load(archive.getvalue())).to_bytes())).read("labels.txt")
        == b"yes\nno"
    )


def option_tables():
    text = (ROOT / "schema" / "options.fbs").read_text()
    return [
        (name, re.findall(r"(\w+): (\S+?)(?: =|;)", body))
        for name, body in re.findall(r"table (\w+) {(.*?)}", text, re.S)
    ]


def test_every_option_of_every_table():
    scalars = {"bool": "true", "float": "-1.5e-07", "string": '"text"', "int": "1", "uint": "1", "ubyte": "200"}
    scalars |= {"long": str(-(2**40)), "CustomOptionsFormat": "0"}
    lines = ["graph { }"]
    for table, fields in option_tables():
        values = {name: scalars.get(kind.strip("[]"), "1") for name, kind in fields}
        options = " ".join(
            f"{name}: " + (f"[{values[name]}, {values[name]}]" if "[" in kind else values[name])
            for name, kind in fields
        )
        lines.append(f'operation {{ type: "Neg" builtin_options_type: {table} options {{ {options} }} }}')
    model = circleopt.chef("\n".join(lines))
    assert len(model.operators) > 150
    assert_survives(model.to_bytes("circle"))


def test_every_operator_has_a_recipe_form():
    enum = re.search(r"enum BuiltinOperator.*?}", (ROOT / "schema" / "enums.fbs").read_text(), re.S)[0]
    names = [
        name for name in re.findall(r"(\w+) =", enum) if name not in ("CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES")
    ]
    model = circleopt.chef("".join(f'operation {{ type: "{name}" builtin_options_type: NONE }}' for name in names))
    assert [op.code for op in rebuilt(model).operators] == names


def test_large_weights_become_gaussian_and_indices_never():
    weights = np.random.default_rng(0).normal(2, 0.25, 4000).astype(np.float32)
    tensors = [
        make("Tensor", name=b"weights", shape=[4000], buffer=1),
        make("Tensor", name=b"small", shape=[100], buffer=2),
        make("Tensor", name=b"indices", type=KINDS.INT32, shape=[200], buffer=3),
    ]
    model = circleopt.load(
        file_of(tensors, [weights.tobytes(), weights[:100].tobytes(), np.arange(200, dtype="i4").tobytes()])
    )
    similar, small, indices = (
        t.numpy() for t in circleopt.chef(circleopt.to_recipe(model, gaussian_above=100)).main.tensors
    )
    assert (similar.mean(), similar.std()) == pytest.approx((2, 0.25), abs=0.02) and not np.array_equal(
        similar, weights
    )
    assert np.array_equal(small, weights[:100]) and np.array_equal(indices, np.arange(200))
