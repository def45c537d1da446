"""A model's recurrent layers, what keeps it from each target, and the flags that take it there."""

from collections import Counter
from typing import Any

from .. import _core
from .._core import Error, Model, TargetError, printable
from .._optimize.optimizer import optimize
from .._support.table import table
from .memory import memory_forms, memory_lines

Json = dict[str, Any]

_MICROCONTROLLERS = ("onert-micro", "tflite-micro")
# Flags are tried on a copy before they are advised, unless that would be slow.
_MOST_TRIED_BYTES = 32 << 20
_MOST_TRIED_OPERATORS = 20_000
_OPERATORS_PER_STEP = 16  # of a typical cell


def survey(model: Model) -> Json:
    """`recurrent_layers`, and for each of `targets` its `obstacles`, the `flags` to use, and what they leave.

    `remaining` is empty if the flags were tried and give a model that the target runs, and None if they were not tried.
    """
    layers, obstacles = _core.survey(model)
    codes = Counter(op.code for op in model.operators)
    stored = sum(tensor.stored_bytes for graph in model.subgraphs for tensor in graph.tensors if tensor.is_constant)
    unrolled = sum((layer["steps"] or 1) * (_OPERATORS_PER_STEP + 2 * (layer["batch"] or 1)) for layer in layers)
    is_small = stored <= _MOST_TRIED_BYTES and codes.total() + unrolled <= _MOST_TRIED_OPERATORS
    for layer in layers:
        layer["passes"] = _passes_for(layer)
    targets = {}
    for target, found in obstacles.items():
        if target not in _MICROCONTROLLERS:  # lowering lets these through, since a user may bring their kernels
            found += [
                {"what": f"{printable(code)} needs TensorFlow's kernels", "count": codes[code]} for code in _flex(model)
            ]
        targets[target] = {"obstacles": found, **_route(model, target, layers, bool(found), is_small)}
        targets[target]["memory"] = memory_forms(model, target, is_small, bool(layers))
    return {"recurrent_layers": layers, "targets": targets}


def _flex(model: Model) -> list[str]:
    return sorted({op.code for op in model.operators if op.code.startswith("CUSTOM(Flex")})


def _passes_for(layer: Json) -> list[str]:
    """Those of which each would take the layer's loop away, or fuse its steps."""
    if layer["form"] == "operator":
        return []
    fusing = {"GRU": ["fuse_gru"], "LSTM": ["fuse_lstm"]}.get(layer["kind"], [])
    return fusing + ["unroll_while"] * (layer["form"] == "loop" and layer["steps"] is not None)


def _route(model: Model, target: str, layers: list[Json], is_blocked: bool, may_try: bool) -> Json:
    loops = [layer for layer in layers if layer["form"] == "loop"]
    others = [layer for layer in loops if layer["kind"] != "GRU"]
    passes, shapes = [], []
    if target in _MICROCONTROLLERS:
        unknown = [tensor for tensor in model.main.inputs if not tensor.is_ranked or -1 in tensor.shape]
        if any(not tensor.is_ranked or -1 in tensor.shape[1:] for tensor in unknown):
            shapes = [word for tensor in unknown for word in ("--input_shape", _shape_flag(tensor))]
        elif unknown:
            passes.append("dynamic_batch_to_single_batch")
    if len(others) < len(loops):
        passes.append("fuse_gru")
    if others and target in _MICROCONTROLLERS:
        passes.append("unroll_while")
    elif any("TensorList" in code for code in _flex(model)) and (others or not loops):
        passes.append("lower_tensor_list")
    flags = [*shapes, *(f"--{name}" for name in passes), "--target", target]
    if not is_blocked:
        return {"flags": flags if passes else [], "remaining": ""}
    if shapes or not may_try:
        return {"flags": flags, "remaining": None}
    try:
        left = _flex(optimize(model, passes, target=target).model)
    except Error as error:
        return {"flags": flags, "remaining": error.obstacles if isinstance(error, TargetError) else str(error)}
    return {"flags": flags, "remaining": ", ".join(left)}


def _shape_flag(tensor: _core.Tensor) -> str:
    sizes = [str(size) if size >= 0 else "N" if axis else "1" for axis, size in enumerate(tensor.shape)]
    return f"{printable(tensor.name)}={','.join(sizes) if tensor.is_ranked else 'SIZES'}"


def survey_lines(found: Json) -> list[str]:
    lines = []
    if layers := found["recurrent_layers"]:
        rows = [(*row, f"x{count}" * (count > 1)) for row, count in Counter(map(_layer_row, layers)).items()]
        heading = ("kind", "form", "steps", "batch", "inputs", "units", "flags", "")
        lines += ["", "recurrent layers", *table([heading, *rows], "<<>>>><<", "  ")]
        reasons = {layer["reason"]: layer["operator"] for layer in layers if layer["reason"]}
        lines += [f"  {printable(op)} is not a GRU because {printable(reason)}" for reason, op in reasons.items()]
    for name, target in found["targets"].items():
        lines += [
            "",
            f"target {name}",
            *(f"  {line}" for line in _target_lines(target) + memory_lines(target["memory"])),
        ]
    return lines


def _layer_row(layer: Json) -> tuple[str, ...]:
    sizes = ["?" if layer[key] is None else str(layer[key]) for key in ("steps", "batch", "inputs", "units")]
    return (layer["kind"], layer["form"], *sizes, " or ".join(f"--{name}" for name in layer["passes"]))


def _target_lines(target: Json) -> list[str]:
    flags, remaining = " ".join(target["flags"]), target["remaining"]
    if not target["obstacles"]:
        return ["nothing stands in the way" + (f"; faster with {flags}" if flags else "")]
    lines = [printable(item["what"]) + f" (x{item['count']})" * (item["count"] > 1) for item in target["obstacles"]]
    if remaining is None:
        return [*lines, f"try: {flags}"]
    return [*lines, f"even with {flags}: {printable(remaining)}" if remaining else f"use: {flags}"]
