"""schema/ against the makers' Python bindings, field by field."""

import inspect
import re
from pathlib import Path

import pytest

tflite = pytest.importorskip("ai_edge_litert.schema_py_generated")
circle = pytest.importorskip("circle_schema.v0_10.circle")

SCHEMA = Path(__file__).resolve().parents[2] / "schema"
SCALARS = {"bool": "Bool", "byte": "Int8", "ubyte": "Uint8", "ushort": "Uint16", "int": "Int32", "uint": "Uint32"}
SCALARS |= {"long": "Int64", "ulong": "Uint64", "float": "Float32"}
# We still read the fields that the makers have retired, and the shared tables hold both dialects' fields.
RETIRED = {"ResizeBilinearOptions": {0, 1}, "SignatureDef": {3}}
NOT_IN_CIRCLE = {"FullyConnectedOptions": {5}, "SubGraph": {5}}
SYNONYMS = {"adjx": "adjointlhs", "adjy": "adjointrhs"}


def definitions(dialect):
    text = "".join((SCHEMA / f"{name}.fbs").read_text() for name in ("enums", "options", "common", dialect))
    text = re.sub(r"//.*|wire\.|\(force_align.*?\)", "", text)
    pattern = r"(enum|union|table) (\w+)(?: : (\w+))? \{(.*?)\}"
    return {name: (kind, base, body) for kind, name, base, body in re.findall(pattern, text, re.DOTALL)}


def values(body):
    return {name: int(number) for name, number in re.findall(r"(\w+) = (-?\d+)", body)}


def our_fields(body, defined):
    """By slot: name, type on the wire, and default. A vector's type is its elements'."""
    fields = []
    for name, vector, kind, default in re.findall(r"(\w+): (\[?)(\w+)\]?(?: = ([-\w]+))?", body):
        category, base, members = defined.get(kind, ("", kind, ""))
        name = name.replace("_", "")
        if category == "union":
            fields.append((name + "type", "Uint8", 0))
        number = (values(members) | {"": 0, "true": 1}).get(default, default)
        wire = SCALARS.get(base, "offset")
        fields.append((name, f"[{wire}]" if vector else wire, 0 if vector else float(number)))
    return dict(enumerate(fields))


def their_fields(module, table):
    fields = {}
    for name, function in vars(module).items():
        if not re.match(rf"{table}Add[A-Z]", name):
            continue
        field = name.removeprefix(table + "Add")
        call = re.search(r"Prepend(\w+)Slot\((\d+), .*, ([-\w.]+)\)", inspect.getsource(function))
        wire = call[1].replace("UOffsetTRelative", "offset")
        if hasattr(module, f"{table}Start{field}Vector"):
            getter = inspect.getsource(getattr(getattr(module, table), field))
            element = re.search(r"Get\(flatbuffers.number_types.(\w+)Flags", getter)
            wire = f"[{element[1] if element else 'offset'}]"
        fields[int(call[2])] = (SYNONYMS.get(field.lower(), field.lower()), wire, float(call[3]))
    return fields


def theirs(dialect):
    """The module that holds each of the makers' definitions."""
    if dialect == "tflite":
        classes = {name for name, value in vars(tflite).items() if inspect.isclass(value)}
        return {name: tflite for name in classes if not (name.endswith("T") and name[:-1] in classes)}
    return {name: module for name, module in vars(circle).items() if inspect.ismodule(module) and hasattr(module, name)}


@pytest.mark.parametrize(("dialect", "name"), [(d, name) for d in ("circle", "tflite") for name in sorted(theirs(d))])
def test_definition(dialect, name):
    defined, module = definitions(dialect), theirs(dialect)[name]
    kind, _, body = defined[name]
    if kind == "table":
        skipped = RETIRED.get(name, set()) | (NOT_IN_CIRCLE.get(name, set()) if dialect == "circle" else set())
        ours = {slot: field for slot, field in our_fields(body, defined).items() if slot not in skipped}
        assert ours == their_fields(module, name)
        return
    ours = values(body) | ({"NONE": 0} if kind == "union" else {})
    if (dialect, name) == ("tflite", "TensorType"):
        ours["UINT4"] = ours["TFLITE_UINT4"]
    wanted = {key: value for key, value in vars(getattr(module, name)).items() if not key.startswith("_")}
    assert {key: ours.get(key) for key in wanted} == wanted
