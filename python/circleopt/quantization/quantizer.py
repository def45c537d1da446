"""Post-training quantization, from the settings to the result."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from numpy.typing import DTypeLike

from .._core import Error, Model, Tensor, share_equal_data
from .._model.entries import all_entries, require_model
from .._model.streaming import get_streaming
from .._optimize.memory import Budget, build_within
from .._run.interpreter import Interpreter
from .checking import check_signal, verify_quantized
from .feeding import CalibrationSamples, Feed, State, find_links
from .integers import quantize_activations
from .operators import missing_form
from .preparation import Preparation
from .report import FloatOperatorWarning, QuantizationReport, QuantizationWarning
from .request import Request
from .selection import check_names, is_kept
from .smoothing import smooth_in_place
from .weights import quantize_weights


class Quantized(NamedTuple):
    """The quantized model, and the report on it."""

    model: Model
    report: QuantizationReport


def quantize(
    model: Model,
    samples: CalibrationSamples | None = None,
    activations: DTypeLike | None = "int8",
    *,
    input_type: DTypeLike = "float32",
    output_type: DTypeLike = "float32",
    state: State | None = None,
    smooth: float | bool | None = None,
    keep_float: str | Iterable[str] = (),
    target: str | None = None,
    passes: str | Iterable[str] = (),
    options: Mapping[str, object] | None = None,
    verify: bool = False,
    tolerance: float | None = None,
    runtime: str | None = None,
    timeout: float | None = None,
    arena_limit: int | None = None,
    flash_limit: int | None = None,
) -> Model:
    """A copy of `model` that follows TFLite's integer specification, with 8-bit weights scaled by channel.

    `activations` is "int8" or "int16"; or, for weights alone and with no samples, "float32" or "dynamic". `state` maps
    an input to the output that feeds it in the next call. `smooth` is SmoothQuant's alpha, or True for 0.5.
    `keep_float` holds operator codes and names of results. With no `target` the result is for LiteRT, and for TFLite
    Micro if that can run the model; a target that cannot is an Error.

    The arguments from `passes` on are those of `optimize`: for example `passes="stream"`, or
    `options={"optimize_for": "memory"}`. `verify` runs the result's bytes on the target's own runtime.

    An operator that is left in float gives a FloatOperatorWarning, and a signal that is lost a QuantizationWarning.
    """
    quantized, report = quantize_with_report(**locals())
    if report.float_operators or not report.quantized:
        warnings.warn(str(report), FloatOperatorWarning, stacklevel=2)
    for warning in report.warnings:
        warnings.warn(warning, QuantizationWarning, stacklevel=2)
    return quantized


def quantize_with_report(
    model: Model,
    samples: CalibrationSamples | None = None,
    activations: DTypeLike | None = "int8",
    *,
    input_type: DTypeLike = "float32",
    output_type: DTypeLike = "float32",
    state: State | None = None,
    smooth: float | bool | None = None,
    keep_float: str | Iterable[str] = (),
    target: str | None = None,
    passes: str | Iterable[str] = (),
    options: Mapping[str, object] | None = None,
    verify: bool = False,
    tolerance: float | None = None,
    runtime: str | None = None,
    timeout: float | None = None,
    arena_limit: int | None = None,
    flash_limit: int | None = None,
) -> Quantized:
    """As `quantize`, with a report in place of the warnings."""
    request = Request.of(activations, input_type, output_type, state, smooth, keep_float, target, passes, options)
    if not verify and any(value is not None for value in (tolerance, runtime, timeout)):
        raise Error("tolerance, runtime and timeout are for verification: add verify=True")
    job = _Job(require_model(model), samples, request)
    goal = request.pipeline.options.get("optimize_for")
    budget = Budget(arena_limit, flash_limit)
    quantized, (report, prepared), memory = build_within(model, request.pipeline.target, job.build, budget, goal)
    report.memory = memory
    if job.feed and request.is_integer:
        check_signal(prepared.model, quantized, job.feed, report)
    if verify:
        if job.feed and not job.feed.first_samples:  # weights alone need no calibration
            job.feed.run(Interpreter(prepared.model), lambda *_: None, "reading the samples")
        targets = [prepared.target]
        if request.pipeline.target is None:  # TFLite Micro runs no model of several signatures
            targets = [*targets * (len(all_entries(quantized)) == 1), "tflite"]
        verify_quantized(prepared.reference, quantized, targets, job.feed, report, runtime, tolerance, timeout)
    return Quantized(quantized, report)


class _Job:
    """Quantizes one model, in as many forms as its memory limits make it try."""

    def __init__(self, original: Model, samples: CalibrationSamples | None, request: Request) -> None:
        if samples is None and (request.is_integer or request.alpha is not None):
            needs = f"{request.activations} activations need" if request.is_integer else "smoothing needs"
            raise Error(f"{needs} samples of the model's inputs")
        if any(find_links(original, request.state).values()):
            if get_streaming(original) or "stream" in request.pipeline.passes:
                raise Error("a streaming model records its states itself, so none can be named")
            if request.input_type != request.output_type:
                raise Error(f"a state cannot come out as {request.output_type} and go in as {request.input_type}")
        self.feed: Feed | None = None
        """That of the first form."""
        self._original = original
        self._samples = samples
        self._request = request
        self._layered: tuple[Model, QuantizationReport] | None = None

    def build(self, settings: Mapping[str, object]) -> tuple[Model, tuple[QuantizationReport, Preparation]]:
        """Calibrates for the first form alone, since the samples may be a generator. The others lower it otherwise."""
        if "stream" in settings:
            raise Error("a streaming form needs a calibration of its own")
        request = replace(self._request, pipeline=self._request.pipeline.with_settings(settings))
        prepared = Preparation(self._original, request)
        if self._layered is None or not request.is_integer:
            self._layered = self._quantize(prepared, request)
        model, report = self._layered
        model = prepared.lower(model)
        share_equal_data(model)
        model.validate()
        return model, (replace(report, notes=[*prepared.notes, *report.notes]), prepared)

    def _quantize(self, prepared: Preparation, request: Request) -> tuple[Model, QuantizationReport]:
        model, kept = prepared.model, request.keep_float
        check_names(model, kept, self._original)
        report = QuantizationReport(request.activations)
        if self._samples is not None and self.feed is None:
            reader = model if get_streaming(model) else prepared.reference
            self.feed = Feed(reader, self._samples, request.state, keep=request.alpha is not None)
        if self.feed and request.alpha is not None:
            sources = _float_sources(model, request) if request.is_integer else None
            report.smoothed = smooth_in_place(model, self.feed, request.alpha, sources)
        if self.feed and request.is_integer:
            model = quantize_activations(model, self.feed, request, prepared.target, report)
        else:
            model = quantize_weights(model, prepared.target, request.activations == "dynamic", kept, report)
        if not report.quantized and any(t.is_quantized for op in self._original.operators for t in op.outputs):
            raise Error("the model is quantized already")
        return model, report


def _float_sources(model: Model, request: Request) -> set[Tensor]:
    """The tensors that will be there in float."""
    sources = {tensor for entry in all_entries(model) for tensor in entry.inputs if request.input_type == "float32"}
    for op in model.operators:
        if is_kept(op, request.keep_float) or missing_form(op, request.activations):
            sources.update(op.outputs)
    return sources
