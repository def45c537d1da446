"""What a model is, in brief or in full, as plain data and as text."""

from collections import Counter
from typing import Any

from .. import _core
from .._core import Error, Model, Operator, Subgraph, Tensor, printable
from .._model.entries import all_entries, require_model
from .._model.streaming import get_streaming
from .._support.table import table
from .._support.wording import plural, quoted
from .deployment import survey, survey_lines


class Inspection(dict[str, Any]):
    """What `circleopt inspect --json` prints, as a dict. `print` gives the command's text."""

    @property
    def recurrent_layers(self) -> list[dict[str, Any]]:
        """Each layer's `kind`, `form`, sizes, `activations`, `mask` and `weights`, or the `reason` why it is none."""
        return list(self["recurrent_layers"])

    @property
    def targets(self) -> dict[str, dict[str, Any]]:
        """For each target, its `obstacles` and the `command` to use."""
        return dict(self["targets"])

    def __str__(self) -> str:
        return "\n".join(summary_lines(self))


def inspect(model: Model, *, try_commands: bool = True) -> Inspection:
    """The model's interface, operators, weights and recurrent layers, and the command that takes it to each target.

    Each command is tried on a copy of a model that is small enough. `try_commands=False` saves that time.
    """
    return Inspection(summarize(require_model(model), try_commands=try_commands))


def summarize(model: Model, path: str | None = None, try_commands: bool = True) -> dict[str, Any]:
    """`path` is the model's file, for the commands."""
    operators = Counter(op.code for op in model.operators)
    constants: Counter[str] = Counter()
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors:
            if tensor.is_constant:
                constants[tensor.type] += tensor.stored_bytes
    return {
        "format": model.format,
        "description": model.description,
        "entries": [
            {
                "signature": entry.key,
                "subgraph": entry.subgraph.index,
                "inputs": list(map(_port, entry.input_names, entry.inputs)),
                "outputs": list(map(_port, entry.output_names, entry.outputs)),
            }
            for entry in all_entries(model)
        ],
        "operators": dict(sorted(operators.items(), key=lambda item: (-item[1], item[0]))),
        "without_kernel": sorted(operators.keys() - set(_core.kernel_names())),
        "constant_bytes": dict(constants.most_common()),
        "metadata": {name: len(data) for name, data in model.metadata.items()},
        "subgraphs": [
            {"index": index, "name": subgraph.name, "operator_count": len(subgraph.operators)}
            for index, subgraph in enumerate(model.subgraphs)
        ],
        "streaming": _streaming(model),
        **survey(model, path, try_commands),
    }


def _streaming(model: Model) -> dict[str, Any] | None:
    try:
        streaming = get_streaming(model)
    except Error:  # running the model says what is wrong with the metadata
        return None
    if streaming is None:
        return None
    return streaming._asdict() | {"states": [[source.name, result.name] for source, result in streaming.states]}


def summary_lines(summary: dict[str, Any]) -> list[str]:
    total = sum(summary["operators"].values())
    lines = [
        f"{summary['format']} model, {plural(total, 'operator')} in {plural(len(summary['subgraphs']), 'subgraph')}"
    ]
    if summary["description"]:
        lines.append(f"'{printable(summary['description'])}'")

    def section(title: str, rows: list[tuple[object, ...]], align: str) -> None:
        lines.extend(["", title, *table(rows, align, "  ")] if rows else [])

    for entry in summary["entries"]:
        title = "subgraph 0" if entry["signature"] is None else f"signature {quoted(entry['signature'])}"
        ports = [(side[:-1], port) for side in ("inputs", "outputs") for port in entry[side]]
        section(title, [(side, p["name"], p["text"], _tensor_note(p)) for side, p in ports], "<<<<")
    if streaming := summary["streaming"]:
        lines += ["", f"streams: a call takes {streaming['frames']} of a clip's {streaming['clip_frames']} frames"]
        lines += [f"  {quoted(result)} feeds {quoted(source)}" for source, result in streaming["states"]]
    missing = summary["without_kernel"]
    rows = [
        (code, f"{n:,}", "the interpreter cannot run it" * (code in missing))
        for code, n in summary["operators"].items()
    ]
    section("operators", [*rows], "<><")
    if len(summary["subgraphs"]) > 1:
        section(
            "subgraphs",
            [(s["index"], s["name"], plural(s["operator_count"], "operator")) for s in summary["subgraphs"]],
            "><>",
        )
    section("constants", [(name, plural(size, "byte")) for name, size in summary["constant_bytes"].items()], "<>")
    section("metadata", [(name, plural(size, "byte")) for name, size in summary["metadata"].items()], "<>")
    return lines + survey_lines(summary)


def _tensor_note(port: dict[str, Any]) -> str:
    return "" if port["tensor"] == port["name"] else f"tensor {quoted(port['tensor'])}"


def _port(name: str, tensor: Tensor) -> dict[str, Any]:
    return {"name": name, "tensor": tensor.name, **_layout(tensor), "text": str(tensor)}


def _layout(tensor: Tensor) -> dict[str, Any]:
    q = tensor.quantization
    return {
        "type": tensor.type,
        "shape": list(tensor.shape) if tensor.is_ranked else None,
        "quantization": {"scale": q.scale, "zero_point": q.zero_point, "axis": q.axis} if q and q.scale else None,
    }


def graph_data(subgraph: Subgraph, indices: dict[Subgraph, int]) -> dict[str, Any]:
    """All of a subgraph but its constants' elements. Tensors are given by `id`, and subgraphs by `indices`."""

    def operator(op: Operator) -> dict[str, Any]:
        return {
            "code": op.code,
            "version": op.version,
            "inputs": [tensor and tensor.id for tensor in op.inputs],
            "outputs": [tensor.id for tensor in op.outputs],
            "options": dict(op.options),
            "callees": [indices[callee] for callee in op.callees],
        }

    return {
        "inputs": [tensor.id for tensor in subgraph.inputs],
        "outputs": [tensor.id for tensor in subgraph.outputs],
        "operators": list(map(operator, subgraph.operators)),
        "tensors": [
            {"id": t.id, "name": t.name, **_layout(t), "is_constant": t.is_constant, "is_variable": t.is_variable}
            for t in subgraph.tensors
        ],
    }
