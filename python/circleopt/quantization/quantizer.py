"""Post-training quantization, from the settings to the result."""

import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._core import Error, Model, Operator, Tensor, share_equal_data
from .._model.entries import all_entries, require_model
from .._support.wording import quoted
from .calibration import Statistics
from .feeding import CalibrationSamples, Feed, State, find_links
from .operators import is_real, missing_kernel
from .preparation import prepare
from .report import FloatOperator, FloatOperatorWarning, QuantizationReport
from .rewriting import Rewriter
from .scales import Scales
from .selection import Selection, check_names, is_kept
from .smoothing import check_alpha, smooth_in_place
from .weights import quantize_weights

_PORT_TYPES = {
    "int8": ("float32", "int8", "uint8"),
    "int16": ("float32", "int16"),
    "float32": ("float32",),
    "dynamic": ("float32",),
}
_TARGETS = ("tflite", "tflite-micro")
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")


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
) -> Model:
    """A copy of `model` that follows TFLite's integer specification, with 8-bit weights scaled by channel.

    `activations` is "int8" or "int16"; or, for weights alone and with no samples, "float32" or "dynamic". `state` maps
    an input to the output that feeds it in the next call. `smooth` is SmoothQuant's alpha, or True for 0.5.
    `keep_float` holds operator codes and names of results. `target` is "tflite" for LiteRT alone, or "tflite-micro" to
    fail unless that runs it too. An operator that is left in float gives a FloatOperatorWarning.
    """
    quantized, report = quantize_with_report(
        model,
        samples,
        activations,
        input_type=input_type,
        output_type=output_type,
        state=state,
        smooth=smooth,
        keep_float=keep_float,
        target=target,
    )
    if report.float_operators or not report.quantized:
        warnings.warn(str(report), FloatOperatorWarning, stacklevel=2)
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
) -> Quantized:
    """As `quantize`, with a report in place of the warning."""
    dtype = _choice("float32" if activations is None else activations, tuple(_PORT_TYPES), "activations")
    input_type = _choice(input_type, _PORT_TYPES[dtype], f"with {dtype} activations, the inputs")
    output_type = _choice(output_type, _PORT_TYPES[dtype], f"with {dtype} activations, the outputs")
    alpha = 0.5 if smooth is True else None if smooth is False else smooth
    if alpha is not None:
        check_alpha(alpha)
    is_integer = dtype in ("int8", "int16")
    if samples is None and (is_integer or alpha is not None):
        raise Error(f"{f'{dtype} activations need' if is_integer else 'smoothing needs'} samples of the model's inputs")
    state = {} if state is None else state
    if any(find_links(require_model(model), state).values()) and input_type != output_type:
        raise Error(f"a state cannot come out as {output_type} and go in as {input_type}")
    kept = [keep_float] if isinstance(keep_float, str) else list(keep_float)
    target = _target(target, dtype)

    work, notes = prepare(model, target, is_integer)
    check_names(work, kept, model)
    report = QuantizationReport(dtype, notes=notes)
    feed = None if samples is None else Feed(model, samples, state, keep=is_integer and alpha is not None)
    if feed and alpha is not None:
        sources = _float_sources(work, dtype, target, kept, input_type) if is_integer else None
        report.smoothed = smooth_in_place(work, feed, alpha, sources)
    if feed and is_integer:
        statistics = Statistics(work, feed, "calibrating")
        selection = Selection(work, statistics, dtype, target != "tflite", kept, input_type == "float32")
        _check_ports(work, statistics, input_type, output_type)
        floats = [op for op in work.operators if op in selection.floats and op.code not in _CONVERSIONS]
        report.float_operators = [FloatOperator.of(op, selection.floats[op]) for op in floats]
        report.samples, report.quantized = statistics.samples, len(selection.integers)
        scales = Scales(selection.integers, statistics, dtype, _states(work, state))
        Rewriter(work, statistics, scales, dtype).run(selection.integers, input_type, output_type)
    else:
        quantize_weights(work, dtype == "dynamic", kept, report)
    if not report.quantized and any(_is_integer(op) for op in model.operators):
        raise Error("the model is quantized already")
    share_equal_data(work)
    work.validate()
    return Quantized(work, report)


def _is_integer(op: Operator) -> bool:
    return any(tensor.is_quantized for tensor in op.outputs)


def _choice(given: object, choices: tuple[str, ...], what: str) -> str:
    name = np.dtype(given).name if isinstance(given, type | np.dtype) else str(given).lower()
    if name not in choices:
        raise Error(f"{what} can be {' or '.join(choices)}, not {name!r}")
    return name


def _target(given: str | None, dtype: str) -> str | None:
    target = None if given is None else _choice(str(given).replace("_", "-"), _TARGETS, "the target")
    if dtype == "dynamic" and target == "tflite-micro":
        raise Error("TFLite Micro has no kernels for dynamic activations; float32 ones also need no samples")
    return "tflite" if dtype == "dynamic" else target


def _float_sources(model: Model, dtype: str, target: str | None, kept: list[str], input_type: str) -> set[Tensor]:
    """The tensors that will be there in float."""
    sources = {tensor for entry in all_entries(model) for tensor in entry.inputs if input_type == "float32"}
    for op in model.operators:
        if is_kept(op, kept) or missing_kernel(op, dtype, target != "tflite"):
            sources.update(op.outputs)
    return sources


def _states(model: Model, state: State) -> list[list[Tensor]]:
    links = find_links(model, state)
    ports: dict[str, list[Tensor]] = {}
    for entry in all_entries(model):
        for name, (at, back) in links[entry.key].items():
            if is_real(entry.inputs[at]):
                ports.setdefault(name, []).extend([entry.inputs[at], entry.outputs[back]])
    return list(ports.values())


def _check_ports(model: Model, statistics: Statistics, input_type: str, output_type: str) -> None:
    """An integer port needs a range, and must not round an index."""
    for entry in all_entries(model):
        sides = ((input_type, entry.inputs, entry.input_names), (output_type, entry.outputs, entry.output_names))
        for dtype, tensors, names in sides:
            for tensor, name in zip(tensors, names, strict=True):
                if dtype == "float32" or not is_real(tensor):
                    continue
                seen = statistics.range_of(tensor)
                if seen is None:
                    place = f"the signature {quoted(entry.key or '')}"
                    raise Error(f"{quoted(name)} cannot be {dtype}, since {place} has no samples")
                if not seen.is_finite:
                    raise Error(f"{quoted(name)} cannot be {dtype}, since it held NaN or infinity")
                if tensor.is_input and any(op.code == "CAST" and not is_real(op.output) for op, _ in tensor.uses):
                    raise Error(f"{quoted(name)} cannot be {dtype}, since the model takes it for whole numbers")
