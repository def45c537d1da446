"""A model's recurrent layers, what keeps it from each target, and the one command that takes it there."""

import os
import shlex
from collections import Counter
from typing import Any

from .. import _core
from .._core import Error, Model, TargetError, printable
from .._optimize.memory import flags_of
from .._optimize.pipeline import Pipeline
from .layers import Json, layer_lines, passes_for
from .memory import memory_forms, memory_lines, microcontroller_settings

# A command is tried on a copy before it is advised, unless that would be slow.
_MAXIMUM_TRIED_BYTES = 32 << 20
_MAXIMUM_TRIED_OPERATORS = 20_000
_OPERATORS_PER_STEP = 16  # of a typical cell


def survey(model: Model, path: str | None, try_commands: bool) -> Json:
    """`recurrent_layers`, and for each of `targets` its `obstacles`, the `command` to use, and what that leaves.

    `remaining` is empty if the command gives a model that the target runs, and None if it was not tried.
    """
    layers, targets = _core.survey(model)
    codes = Counter(op.code for op in model.operators)
    stored = sum(tensor.stored_bytes for graph in model.subgraphs for tensor in graph.tensors if tensor.is_constant)
    unrolled = sum((layer["steps"] or 1) * (_OPERATORS_PER_STEP + 2 * (layer["batch"] or 1)) for layer in layers)
    is_small = stored <= _MAXIMUM_TRIED_BYTES and codes.total() + unrolled <= _MAXIMUM_TRIED_OPERATORS
    may_try = try_commands and is_small
    for layer in layers:
        layer["passes"] = passes_for(layer)
    found = {}
    for name, target in targets.items():
        obstacles = target["obstacles"]
        if target["dynamic_shapes"]:  # a full runtime, whose lowering lets these through for a user who has Flex
            obstacles += [
                {"what": f"{printable(code)} needs TensorFlow's kernels", "count": codes[code]} for code in _flex(model)
            ]
        flags, remaining = _route(model, name, target["dynamic_shapes"], bool(obstacles or layers), may_try)
        flags += ["--target", name]
        found[name] = {
            "obstacles": obstacles,
            "flags": flags,
            "command": _command(flags, path or f"model.{model.format}", target["format"]),
            "remaining": remaining,
            "memory": memory_forms(model, name, may_try, bool(layers)),
        }
    return {"recurrent_layers": layers, "targets": found}


def _flex(model: Model) -> list[str]:
    return sorted({op.code for op in model.operators if op.code.startswith("CUSTOM(Flex")})


def _route(
    model: Model, target: str, has_dynamic_shapes: bool, may_fail: bool, may_try: bool
) -> tuple[list[str], str | None]:
    """The flags for a target, and what they leave in its way."""
    unknown = [t for t in model.main.inputs if not has_dynamic_shapes and (not t.is_ranked or -1 in t.shape)]
    interface = {} if has_dynamic_shapes else microcontroller_settings(model)
    if any(not tensor.is_ranked or -1 in tensor.shape[1:] for tensor in unknown):
        interface.pop("dynamic_batch_to_single_batch", None)
        shapes = (word for tensor in unknown for word in ("--input_shape", _shape_flag(tensor)))
        return ["-O1", *flags_of(interface).split(), *shapes], None
    plain = ["-O1", *flags_of(interface).split()]
    if not may_fail or not may_try:
        return plain, None if may_fail else ""
    remaining = _remaining(model, target, interface)
    # A loop of ours stays within --unroll_limit, however many steps it has.
    compact = interface | {"optimize_for": "memory"}
    if remaining and not has_dynamic_shapes and not _remaining(model, target, compact):
        return ["-O1", *flags_of(compact).split()], ""
    return plain, remaining


def _remaining(model: Model, target: str, settings: dict[str, object]) -> str:
    candidate = model.copy()
    try:
        Pipeline(level=1, target=target).with_settings(settings).apply(candidate)
    except Error as error:
        return error.obstacles if isinstance(error, TargetError) else str(error)
    return ", ".join(_flex(candidate))


def _shape_flag(tensor: _core.Tensor) -> str:
    sizes = [str(size) if size >= 0 else "N" if axis else "1" for axis, size in enumerate(tensor.shape)]
    return f"{printable(tensor.name)}={','.join(sizes) if tensor.is_ranked else 'SIZES'}"


def _command(flags: list[str], path: str, file_format: str) -> str:
    """Quoted for a shell, since the names in it are the model's and the user's."""
    source = os.path.join(os.curdir, path) if path.startswith("-") else path
    stem = os.path.splitext(os.path.basename(path))[0].lstrip("-")
    return shlex.join(["circleopt", "optimize", *flags, source, f"{stem}.opt.{file_format}"])


def survey_lines(found: Json) -> list[str]:
    lines = layer_lines(found["recurrent_layers"])
    for name, target in found["targets"].items():
        details = _target_lines(target) + memory_lines(target["memory"])
        lines += ["", f"target {name}", *(f"  {line}" for line in details)]
    return lines


def _target_lines(target: dict[str, Any]) -> list[str]:
    lines = [printable(item["what"]) + f" (x{item['count']})" * (item["count"] > 1) for item in target["obstacles"]]
    remaining = target["remaining"]
    if remaining:
        return [*lines, f"even with {printable(shlex.join(target['flags']))}: {printable(remaining)}"]
    advice = f"{'try' if remaining is None else 'use'}: {printable(target['command'])}"
    return [*(lines or ["nothing stands in the way"]), advice]
