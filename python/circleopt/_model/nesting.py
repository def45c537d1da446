"""The lists, tuples and dicts in which a model's outputs are returned, and the metadata that stores them."""

from __future__ import annotations

import json
import math
import operator
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from .._core import Error, Model, Tensor, suggestion
from .._support.wording import quoted
from .entries import Entry, all_entries, find_entry

METADATA = "circleopt.output_nesting"
VERSION = 1

_DEEPEST = 64
_REMEDY = "circleopt.set_nesting(model, ...) gives it a new one, and None removes it"

Path = tuple[object, ...]
Node = Any  # as it is stored: an output's position, or {"list": [...]} and the like


def encode(nesting: object, position_of: Callable[[object, Path], int], path: Path = ()) -> Node:
    """`position_of` is called for each leaf in order, with the keys and indices that lead to it."""
    if len(path) > _DEEPEST:
        raise Error(f"the outputs are nested more than {_DEEPEST} deep, or contain themselves")

    def pairs(items: Iterable[tuple[object, object]]) -> list[Node]:
        return [[_encode_key(key), encode(item, position_of, (*path, key))] for key, item in items]

    if isinstance(nesting, Mapping):
        return {"dict": pairs(nesting.items())}
    if isinstance(nesting, tuple) and hasattr(nesting, "_fields"):
        return {"namedtuple": pairs(zip(nesting._fields, nesting, strict=True))}
    if isinstance(nesting, list | tuple):
        items = [encode(item, position_of, (*path, index)) for index, item in enumerate(nesting)]
        return {"list" if isinstance(nesting, list) else "tuple": items}
    return position_of(nesting, path)


def _encode_key(key: Any, depth: int = 0) -> object:
    if isinstance(key, tuple) and depth < _DEEPEST:
        return [_encode_key(part, depth + 1) for part in key]
    if key is None or isinstance(key, str | int) or (isinstance(key, float) and math.isfinite(key)):
        return key
    if hasattr(key, "__index__"):
        return operator.index(key)
    raise Error(f"a key of the outputs must be a string, a finite number, None or a tuple of those, not {key!r}")


def decode(node: Node, leaf_at: Callable[[int], object], depth: int = 0) -> Any:
    """The nesting, with `leaf_at(position)` for each leaf. A malformed one is a ValueError."""
    if type(node) is int:
        return leaf_at(node)
    if depth > _DEEPEST:
        raise ValueError(f"it is nested more than {_DEEPEST} deep")
    kind, items = next(iter(node.items())) if isinstance(node, dict) and len(node) == 1 else (None, None)
    if kind not in ("list", "tuple", "dict", "namedtuple") or not isinstance(items, list):
        raise ValueError("a node is neither a position nor a container")
    if kind in ("list", "tuple"):
        values = [decode(item, leaf_at, depth + 1) for item in items]
        return values if kind == "list" else tuple(values)
    if not all(isinstance(item, list) and len(item) == 2 for item in items):
        raise ValueError(f"an item of a {kind} is not a pair")
    named: dict[Any, object] = {_decode_key(key): decode(item, leaf_at, depth + 1) for key, item in items}
    if len(named) != len(items):
        raise ValueError("a key stands twice")
    if kind == "dict":
        return named
    fields: Any = namedtuple("Outputs", named, rename=True)  # type: ignore[misc]
    return fields(*named.values())


def _decode_key(key: object, depth: int = 0) -> object:
    if isinstance(key, dict) or depth > _DEEPEST:
        raise ValueError("a key is of no known kind")
    return tuple(_decode_key(part, depth + 1) for part in key) if isinstance(key, list) else key


def describe(path: Path) -> str:
    return "outputs" + "".join(f"[{step!r}]" for step in path)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`names`, with a number added to each that stands earlier or is taken."""
    wanted, given = list(names), set(taken)
    reserved, numbers = {*wanted, *given}, dict.fromkeys(wanted, 0)
    for index, name in enumerate(wanted):
        while wanted[index] in (reserved if wanted[index] != name else given):
            numbers[name] += 1
            wanted[index] = f"{name}_{numbers[name]}"
        given.add(wanted[index])
        reserved.add(wanted[index])
    return wanted


class _Outputs:
    """What an entry's outputs are called at one moment. Passes keep these names, so they show a change."""

    def __init__(self, entry: Entry) -> None:
        model = entry.subgraph.model
        self.label = None if entry.subgraph is model.main else entry.key
        self.keys = entry.output_names
        self.names = [tensor.name for tensor in entry.outputs]
        positions = {tensor: position for position, tensor in enumerate(entry.outputs)}
        self._tensor_count = len(positions)
        ports = next((s.outputs for s in model.signatures if s.key == entry.key), None)
        self._ports = {name: positions.get(tensor) for name, tensor in ports.items()} if ports else None

    def can_be_told_apart(self) -> bool:
        return self._identify(self.names) or self._identify(self.keys)

    def _identify(self, names: list[str]) -> bool:
        return len(set(names)) >= self._tensor_count

    def are_those_of(self, record: dict[str, Any]) -> bool:
        if self.names == record["tensors"] and self._identify(self.names):
            return True
        if self.keys != record["keys"] or not self._identify(self.keys):
            return False
        known = set(record["tensors"])  # tensors may be renamed, but not moved under each other's keys
        return all(new == old or new not in known for new, old in zip(self.names, record["tensors"], strict=True))

    def plain(self) -> Node:
        """A dict by the signature's keys, or else by the tensors' names."""
        ports = self._ports or {name: position for position, name in enumerate(distinct(self.names))}
        for name, position in ports.items():
            if position is None:
                raise Error(f"the signature's output {quoted(name)} is not an output of its subgraph")
        return {"dict": [list(port) for port in ports.items()]}


def _read(data: bytes | None) -> dict[str | None, dict[str, Any]]:
    """The records by signature; None is subgraph 0."""
    if data is None:
        return {}
    try:
        stored = json.loads(data)
        version = stored.get("version") if isinstance(stored, dict) else None
        if type(version) is not int or version < 1:
            raise ValueError("it has no version")
        if version > VERSION:
            raise Error(
                f"the metadata {METADATA} has version {version}, and this release reads up to {VERSION}: "
                "upgrade circleopt, or use Interpreter.run"
            )
        if not isinstance(stored.get("entries"), list):
            raise ValueError("it has no list of entries")
        records = {_checked(record)["signature"]: record for record in stored["entries"]}
        if len(records) != len(stored["entries"]):
            raise ValueError("a signature stands twice")
        return records
    except (ValueError, RecursionError) as error:
        reason = "it is nested too deep" if isinstance(error, RecursionError) else error
        raise Error(
            f"the metadata {METADATA} is malformed ({reason}); model.set_metadata({METADATA!r}, None) removes it"
        ) from None


def _checked(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict) or not {"signature", "tensors", "keys", "nesting"} <= record.keys():
        raise ValueError("an entry lacks a field")
    if not isinstance(record["signature"], str | None):
        raise ValueError("a signature's key is not a string")
    for names in (record["tensors"], record["keys"]):
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise ValueError("the outputs' names are not a list of strings")
    count = len(record["tensors"])
    if len(record["keys"]) != count:
        raise ValueError("an entry has more names of one kind than of the other")

    def check_position(position: int) -> None:
        if not 0 <= position < count:
            raise ValueError(f"it names position {position} among {count} outputs")

    decode(record["nesting"], check_position)
    return record


def _write(model: Model, records: Mapping[str | None, dict[str, Any]]) -> None:
    text = json.dumps({"version": VERSION, "entries": list(records.values())}, separators=(",", ":"))
    model.set_metadata(METADATA, text.encode() if records else None)


def _listed(names: Sequence[str]) -> str:
    # A name in the metadata may hold any surrogate, which `quoted` does not take.
    return ", ".join(quoted(name.encode(errors="backslashreplace").decode()) for name in names) or "none"


class Nestings:
    """Those of a model as it is now. A fault in one is raised only when it is asked for."""

    def __init__(self, model: Model) -> None:
        self._data = model.metadata.get(METADATA)
        entries = all_entries(model)
        self._outputs = {entry.key: _Outputs(entry) for entry in entries}
        self._outputs[None] = self._outputs[entries[0].key]
        self._nodes: dict[str | None, Node] = {}

    def node(self, signature: str | None) -> Node:
        if signature not in self._nodes:
            if signature not in self._outputs:
                keys = [key for key in self._outputs if key is not None]
                raise Error(f"the model has no signature {quoted(str(signature))}; it has {_listed(keys)}")
            outputs = self._outputs[signature]
            record = _read(self._data).get(outputs.label)
            if record and not outputs.are_those_of(record):
                raise Error(
                    f"the model's nesting was made for the outputs {_listed(record['tensors'])}, "
                    f"and they are now {_listed(outputs.names)}; {_REMEDY}"
                )
            self._nodes[signature] = record["nesting"] if record else outputs.plain()
        return self._nodes[signature]


def get_nesting(model: Model, signature: str | None = None) -> Any:
    """What calling an Interpreter of the model returns, with the output tensors in the place of arrays."""
    outputs = find_entry(model, signature).outputs
    return decode(Nestings(model).node(signature), outputs.__getitem__)


def set_nesting(model: Model, nesting: object, signature: str | None = None) -> None:
    """Stores in `model` the lists, tuples and dicts that calling an Interpreter of it returns. None removes them.

    A leaf is one of the outputs: the tensor, its key in the signature, its name or its position.
    """
    entry = find_entry(model, signature)
    outputs = _Outputs(entry)
    records = _read(model.metadata.get(METADATA))

    def position_of(leaf: Any, path: Path) -> int:
        hint = ""
        if isinstance(leaf, Tensor):
            if leaf in entry.outputs:
                return entry.outputs.index(leaf)
        elif isinstance(leaf, str):
            for names in (outputs.keys, outputs.names):
                if len({tensor for tensor, name in zip(entry.outputs, names, strict=True) if name == leaf}) == 1:
                    return names.index(leaf)
            hint = suggestion(leaf, outputs.keys)
        elif isinstance(leaf, Integral) and not isinstance(leaf, bool) and 0 <= int(leaf) < len(entry.outputs):
            return int(leaf)
        raise Error(f"{describe(path)} is {leaf!r}, which is not one of the outputs {_listed(outputs.keys)}{hint}")

    records.pop(outputs.label, None)
    if nesting is not None:
        if not outputs.can_be_told_apart():
            raise Error(f"a nesting needs outputs with names of their own, and these are {_listed(outputs.names)}")
        node = encode(nesting, position_of)
        records[outputs.label] = {
            "signature": outputs.label,
            "tensors": outputs.names,
            "keys": outputs.keys,
            "nesting": node,
        }
    _write(model, records)


def drop_stale(model: Model) -> bool:
    """Removes the nestings whose outputs have changed, and says if there were any. What it cannot read stays."""
    try:
        records = _read(model.metadata.get(METADATA))
    except Error:
        return False
    now = {outputs.label: outputs for outputs in map(_Outputs, all_entries(model))}
    kept = {label: record for label, record in records.items() if label in now and now[label].are_those_of(record)}
    if len(kept) < len(records):
        _write(model, kept)
    return len(kept) < len(records)
