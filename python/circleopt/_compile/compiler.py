"""`compile` and its result."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._compare.compare import Settings, Subject, compare_each
from .._compare.comparison import Comparison
from .._core import Error, Model, PassInfo
from .._model.entries import all_entries, require_model
from .._optimize.pipeline import Pipeline
from .._optimize.report import Event, Report
from .._optimize.verification import VerificationError
from .._run.samples import Samples
from .._support.replay import Replay
from .._support.table import table
from .._support.wording import plural
from ..quantization import QuantizationReport, quantize_with_report
from .folder import write_folder
from .generation import Generated, generate
from .host import host_compiler, host_runtime
from .interface import check_name
from .picture import plot_arena

_TARGET = "c"
_SINGLE_BATCH = "dynamic_batch_to_single_batch"
_MAXIMUM_LISTED_LAYERS = 60


class Compiled:
    """What `compile` wrote, and what it costs. `str()` gives the report."""

    def __init__(
        self, model: Model, generated: Generated, report: Report, quantization: QuantizationReport | None
    ) -> None:
        self.model = model
        """The model that the code computes, after optimizing, streaming and quantizing."""
        self.report = report
        """What the passes did. Its `comparison` is what verification found, if that was asked for."""
        self.quantization = quantization
        """What quantization did, if it was asked for."""
        self.files: list[Path] = []
        """The files that were written."""
        self.layers = generated.layers
        """The flash, RAM and multiply-adds of each operator that takes any code or data."""
        self.buffers = generated.buffers
        """The place of each buffer in the arena, and its lifetime."""
        self.arena_bytes = generated.arena_bytes
        """NAME_ARENA_BYTES."""
        self.state_bytes = generated.state_bytes
        """The part of the arena that is kept from call to call."""
        self.flash_bytes = sum(layer.flash_bytes for layer in self.layers)
        """The weights and tables. The code comes on top, and depends on the compiler."""
        self.multiply_adds = sum(layer.multiply_adds for layer in self.layers)
        """In one call."""
        self._step_kinds = generated.step_kinds

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draws the arena over time, as .png, .svg or .pdf. It needs Matplotlib."""
        plot_arena(self.buffers, self._step_kinds, self.arena_bytes, path)

    def to_dict(self) -> dict[str, Any]:
        """The report as plain data, as `--json` prints it."""
        totals = ("arena_bytes", "state_bytes", "flash_bytes", "multiply_adds")
        return {
            "files": [os.fspath(path) for path in self.files],
            **{name: getattr(self, name) for name in totals},
            "layers": [layer._asdict() for layer in self.layers],
            "buffers": [buffer._asdict() for buffer in self.buffers],
            "quantization": self.quantization.to_dict() if self.quantization else None,
            **self.report.to_dict(),
        }

    def __str__(self) -> str:
        rows: list[list[object]] = [["layer", "result", "shape", "flash", "RAM", "multiply-adds"]]
        for layer in self.layers[:_MAXIMUM_LISTED_LAYERS]:
            name = layer.name if len(layer.name) <= 40 else "..." + layer.name[-37:]
            costs = (f"{cost:,}" for cost in (layer.flash_bytes, layer.ram_bytes, layer.multiply_adds))
            rows.append([layer.kind, name, list(layer.shape) if layer.name else "", *costs])
        if (unlisted := len(self.layers) - _MAXIMUM_LISTED_LAYERS) > 0:
            rows.append(["...", f"{unlisted:,} more; --json lists all", "", "", "", ""])
        rows.append(["total", "", "", f"{self.flash_bytes:,}", f"{self.arena_bytes:,}", f"{self.multiply_adds:,}"])
        lines = [*map(str, self.report.declined_loops), *([str(self.quantization)] if self.quantization else [])]
        lines += table(rows, "<<<>>>")
        state = f", of which {plural(self.state_bytes, 'byte')} are state" if self.state_bytes else ""
        lines.append(f"In bytes. Flash is weights and tables, without code. RAM is the arena{state}.")
        if self.report.comparison is not None:
            lines.append(self.report.verdict())
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)


def compile(
    model: Model,
    folder: str | os.PathLike[str],
    name: str = "model",
    *,
    passes: str | PassInfo | Iterable[str | PassInfo] = (),
    options: Mapping[str, object] | None = None,
    stream: bool = False,
    frames: int | None = None,
    optimize_for: str | None = None,
    activations: str | None = None,
    samples: Samples | None = None,
    input_type: str = "float32",
    output_type: str = "float32",
    keep_float: str | Iterable[str] = (),
    state: Mapping[str, str] | None = None,
    verify: bool = False,
    tolerance: float | None = None,
    seed: int = 0,
) -> Compiled:
    """Writes the model into `folder` as C99: NAME.h, NAME.c, the kernels that it uses, a self-test and CMakeLists.txt.

    It runs level 1, and the `passes` and `options` that `optimize` takes, such as {"input_shape": ...}. With `stream`,
    a call takes `frames` frames and keeps its state in the arena. The arena is as small as the planner can make it,
    unless `optimize_for` is "speed".

    `activations` quantizes: "int8" or "int16" on `samples`, or "float32" for int8 weights alone. `input_type`,
    `output_type`, `keep_float` and `state` are those of `quantize`.

    `verify` builds the code with the host's compiler and compares it with `model`, on `samples` if there are any. If
    they differ, it raises a VerificationError and writes nothing. What cannot be compiled is a TargetError.
    """
    check_name(name)
    if not isinstance(folder, str | os.PathLike):
        raise Error(f"the folder is given by its path, not by {folder!r}")
    _check_settings(
        activations, samples, {input_type, output_type} != {"float32"} or bool(keep_float or state), verify, tolerance
    )
    if verify:
        host_compiler()
    if isinstance(samples, Iterator):
        samples = Replay(samples)

    settings = {"frames": frames, "optimize_for": optimize_for, **(options or {})}
    named = [passes] if isinstance(passes, str | PassInfo) else list(passes)
    lowered = _main_alone(require_model(model))
    asked = Pipeline(named + ["stream"] * stream, 1, settings)
    if {"frames", "time_axis"} & set(asked.options) and "stream" not in asked.passes:
        raise Error("the frames and the time axis are for streaming: add --stream")
    pipeline = Pipeline(asked.passes + _default_batch(lowered, asked), 1, settings, _TARGET)
    report = pipeline.apply(lowered)
    quantization = None
    if activations is not None:
        # Generated code multiplies int8 weights as they are. It never makes a float copy of them.
        numbers = "dynamic" if activations == "float32" else activations
        lowered, quantization = quantize_with_report(
            lowered,
            None if numbers == "dynamic" else samples,
            numbers,
            input_type=input_type,
            output_type=output_type,
            keep_float=keep_float,
            state=state,
            target=_TARGET,
        )
    generated = generate(lowered, name, pipeline.options.get("optimize_for") != "speed")
    result = Compiled(lowered, generated, report, quantization)
    if verify:
        _verify(_with_input_shapes(model, pipeline), result, generated, Settings(samples, tolerance, seed))
    result.files = write_folder(Path(folder), generated.files)
    return result


def _check_settings(
    activations: str | None, samples: Samples | None, shapes_quantization: bool, verify: bool, tolerance: float | None
) -> None:
    if activations is None and shapes_quantization:
        raise Error("--io-type, --keep-float and --state are for quantization: add --activations")
    if activations is None and samples is not None and not verify:
        raise Error("samples are for quantization or verification: add --activations or --verify")
    if tolerance is not None and not verify:
        raise Error("a tolerance is for verification: add --verify")


def _main_alone(model: Model) -> Model:
    """A copy with no way in but subgraph 0."""
    copy = model.copy()
    if len(all_entries(model)) > 1:
        warnings.warn(
            "only subgraph 0 is compiled; in Python, signature.subgraph.extract() gives another as a model of its own",
            stacklevel=3,
        )
        copy.signatures = [signature for signature in copy.signatures if signature.subgraph is copy.main][:1]
    return copy


def _default_batch(model: Model, asked: Pipeline) -> list[str]:
    """The pass that sets an unknown batch to 1, unless the user chose the shapes."""
    is_unknown = any(tensor.shape[:1] == (-1,) for tensor in model.inputs)
    if not is_unknown or {_SINGLE_BATCH, "input_shape"} & set(asked.passes):
        return []
    warnings.warn(
        "the first dimension of an input is unknown, and was set to 1; --input_shape sets another", stacklevel=3
    )
    return [_SINGLE_BATCH]


def _with_input_shapes(original: Model, pipeline: Pipeline) -> Model:
    """A copy whose inputs have the shapes that the code was made for, so that both take the same samples."""
    shaped, reference = original.copy(), original.copy()
    options = {name: value for name, value in pipeline.options.items() if name == "input_shape"}
    Pipeline([name for name in pipeline.passes if name == _SINGLE_BATCH], 0, options).apply(shaped)
    for tensor, fixed in zip(reference.inputs, shaped.inputs, strict=True):
        if tensor.shape != fixed.shape:
            tensor.shape = fixed.shape
    return reference


def _verify(original: Model, result: Compiled, generated: Generated, settings: Settings) -> None:
    runtime = host_runtime(generated)
    code = Subject(result.model, runtime)

    def compare_with(reference: Model, what: str, settings: Settings) -> Comparison:
        (comparison,) = compare_each(Subject(reference), [code], settings)
        result.report.comparison = comparison
        if not comparison.ok:
            message = f"verification failed: the generated C differs from {what}: {comparison.summary()}"
            raise VerificationError(message, result.report)
        return comparison

    if result.quantization:  # the original bounds a quantized model only loosely
        compare_with(result.model, "the quantized model in our interpreter", Settings(seed=settings.seed))
    settings.reset = "changes_state" in result.report.effects.values()
    notes = compare_with(original, "the original", settings).notes
    result.report.events += [Event("warning", "", "", "", "", note, False) for note in notes]
    if wrong := runtime.start(result.model).self_test():
        raise VerificationError(
            f"verification failed: the self-test finds {plural(wrong, 'wrong value')}", result.report
        )
