"""Checking an optimization against the original, and finding the change that broke it."""

from collections.abc import Callable, Iterator

from .._compare.comparison import Comparison, compare
from .._core import Error, Model, Tensor
from .._model.entries import all_entries
from .._run.samples import Samples
from .._support.progress import Progress
from .pipeline import Pipeline
from .report import Event, Report

_TO_NHWC, _TO_NCHW = [0, 2, 3, 1], [0, 3, 1, 2]

Check = Callable[[Model, Report], Comparison]


class VerificationError(Error):
    """The optimized model does not compute what the original does. `report.comparison` has the figures."""

    exit_status = 1

    def __init__(self, message: str, report: Report | None = None, culprit: Event | None = None) -> None:
        super().__init__(message)
        self.report = report
        self.culprit = culprit
        """The first change after which the values differ."""


def verify_result(
    original: Model,
    result: Model,
    pipeline: Pipeline,
    report: Report,
    samples: Samples | None,
    tolerance: float | None,
    seed: int,
) -> None:
    """Sets `report.comparison`, and raises unless the values agree or a pass was meant to change them."""
    if isinstance(samples, Iterator):
        samples = list(samples)  # they may be needed many times

    def check(candidate: Model, its_report: Report) -> Comparison:
        effects = set(its_report.effects.values())
        reference, candidate = with_one_interface(original, candidate, its_report)
        if "changes_interface" not in effects and _interface(reference) != _interface(candidate):
            comparison = Comparison()
            comparison.problem = "the names, types, shapes or order of its inputs, outputs or signatures have changed"
            return comparison
        return compare(reference, candidate, samples, tolerance=tolerance, seed=seed, reset="changes_state" in effects)

    try:
        comparison = report.comparison = check(result, report)
    except Error as error:
        raise Error(f"cannot verify: {error}") from None
    if comparison.ok:
        return
    if not (own := check(original, Report([], (0, 0), (0, 0), {}))).ok:
        raise VerificationError(f"cannot verify, as the original fails against itself: {own.summary()}", report)
    suspects, suspects_report = pipeline, report
    meant = [name for name, effect in report.effects.items() if effect == "changes_values"]
    if meant and comparison.problem is None and not any(output.problem for output in comparison.outputs):
        # Those passes excuse no other: the rest must still keep the values.
        suspects = pipeline.without_effect("changes_values")
        candidate = original.copy()
        suspects_report = suspects.apply(candidate)
        comparison = check(candidate, suspects_report)
        if comparison.ok or "changes_values" in suspects_report.effects.values():
            return
    culprit = _first_bad_change(original, suspects, suspects_report, check)
    cause = f"the pass at fault is {culprit}" if culprit else "no pass is at fault: shape inference or lowering is"
    raise VerificationError(f"verification failed: {comparison.summary()}; {cause}", report, culprit)


def _first_bad_change(original: Model, pipeline: Pipeline, report: Report, check: Check) -> Event | None:
    """Bisects the number of changes that the optimizer may make."""
    good, bad = -1, len(report.changed)
    good_changes: list[Event] = []
    bad_changes = report.changed
    with Progress("finding the pass at fault", (bad + 1).bit_length()) as bar:
        while bad - good > 1:
            fuel = (good + bad) // 2
            candidate = original.copy()
            try:
                partial = pipeline.apply(candidate, fuel)
                is_bad = not check(candidate, partial).ok
            except Error:  # the target refuses a model that is half done
                good = fuel
                continue
            if is_bad:
                bad, bad_changes = fuel, partial.changed
            else:
                good, good_changes = fuel, partial.changed
            bar.advance()
    innocent = {str(event) for event in good_changes}
    rest = bad_changes[max(good, 0) :] or bad_changes
    return next((event for event in rest if str(event) not in innocent), rest[0] if rest else None)


def _interface(model: Model) -> list[object]:
    return [
        (
            entry.key,
            [(name, t.name, t.type, t.shape) for name, t in zip(entry.input_names, entry.inputs, strict=True)],
            [(name, t.name, t.type) for name, t in zip(entry.output_names, entry.outputs, strict=True)],
        )
        for entry in all_entries(model)
    ]


def with_one_interface(original: Model, result: Model, report: Report) -> tuple[Model, Model]:
    """Copies that take and give the same arrays, so that a pass which changes the interface can be checked."""
    if "changes_interface" not in report.effects.values():
        return original, result
    reference, result = original.copy(), result.copy()
    _follow_ends(reference, result)
    transposed = [side for side in ("input", "output") if f"nchw_to_nhwc_{side}_shape" in report.effects]
    if "input" in transposed:
        result.main.inputs = list(map(_nchw_input, result.inputs))
    if "output" in transposed:
        result.main.outputs = list(map(_nchw_output, result.outputs))
    if transposed:  # an edited signature lists new tensors under their own names
        keys = {all_entries(model)[0].key for model in (reference, result)}
        for model in (reference, result):
            model.signatures = [signature for signature in model.signatures if signature.key not in keys]
    their_entries = {entry.key: entry for entry in all_entries(result)}
    for entry in all_entries(reference):
        theirs = their_entries.get(entry.key, their_entries.get(None))
        for ours, narrowed in zip(entry.inputs, theirs.inputs if theirs else [], strict=False):
            if narrowed.is_ranked and ours.shape != narrowed.shape:
                ours.shape = narrowed.shape
    return reference, result


def _follow_ends(reference: Model, result: Model) -> None:
    """Gives `reference` the outputs that `result` has, where those are tensors of its own, and drops unused inputs."""
    by_name = {tensor.name: tensor for tensor in reversed(reference.main.tensors)}
    names = [tensor.name for tensor in result.outputs]
    if names == [tensor.name for tensor in reference.outputs] or not all(name in by_name for name in names):
        return
    reference.main.outputs = [by_name[name] for name in names]
    reference.main.remove_unused()
    kept = {tensor.name for tensor in result.inputs}
    reference.main.inputs = [t for t in reference.inputs if t.name in kept or t.uses or t.is_output]


def _nchw_input(nhwc: Tensor) -> Tensor:
    if len(nhwc.shape) != 4:
        return nhwc
    builder = nhwc.subgraph.builder(before=next(iter(nhwc.subgraph.operators), None))
    fresh = builder.input(nhwc.name, [nhwc.shape[axis] for axis in _TO_NCHW], nhwc.type)
    fresh.quantization = nhwc.quantization
    nhwc.replace_with(builder.transpose(fresh, _TO_NHWC))
    return fresh


def _nchw_output(nhwc: Tensor) -> Tensor:
    if len(nhwc.shape) != 4:
        return nhwc
    restored = nhwc.subgraph.builder().transpose(nhwc, _TO_NCHW)
    restored.name = nhwc.name
    return restored
